//! A bucket or an index node, and the hand-overs that make one.

use super::bucket::Bucket;
use crate::rp::{Attempt, Directory, Header, Iam, Item, Level, Limits};
use crate::types::{Bound, Range, RangeVersion, ServerId, Size};
use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// Identifies one attempt at a split or a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HandOverId {
    /// The server that gives up keys.
    pub source: ServerId,
    /// Which of its attempts this is.
    pub attempt: Attempt,
}

/// A bucket or an index node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    /// Its level, range and neighbours.
    pub header: Header,
    /// What it holds.
    pub content: Content,
    /// The hand-over that made it. The first bucket has none.
    pub origin: Option<HandOverId>,
    /// It has a parent, and the registration of its range is not acknowledged yet.
    pub registering: bool,
    /// Its next split or merge.
    pub attempt: Attempt,
    /// A new node that it is handing over.
    pub outbox: Option<Outbox>,
    /// The version of its range.
    pub version: RangeVersion,
    /// The merge in which it is reserved to absorb its right neighbour.
    pub absorbing: Option<HandOverId>,
}

/// What a node holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Content {
    /// Records.
    Bucket(Bucket),
    /// The nodes of the level below.
    Index(Directory),
}

/// A node on its way to another server. It never changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Outbox {
    /// A spare, or the left neighbour.
    pub to: ServerId,
    /// The split or merge.
    pub attempt: Attempt,
    /// The node: its header, then the rest.
    pub items: Vec<Item>,
}

impl Outbox {
    /// The node's header.
    pub fn header(&self) -> &Header {
        match self.items.first() {
            Some(Item::Header(header)) => header,
            _ => unreachable!("an outbox is made header first"),
        }
    }

    /// The version of the node's range.
    pub fn version(&self) -> RangeVersion {
        get_version(&self.items)
    }
}

pub(super) fn get_version(items: &[Item]) -> RangeVersion {
    if let Some(Item::Version(version)) = items.get(1) { *version } else { RangeVersion::INITIAL }
}

impl Node {
    pub(super) fn new(header: Header, origin: Option<HandOverId>) -> Self {
        let content = match header.level {
            Level::BUCKET => Content::Bucket(Bucket::default()),
            _ => Content::Index(Directory::default()),
        };
        Self {
            registering: header.parent.is_some(),
            header,
            content,
            origin,
            attempt: Attempt(0),
            outbox: None,
            version: RangeVersion::INITIAL,
            absorbing: None,
        }
    }

    pub(super) fn assemble(origin: HandOverId, items: &[Item]) -> Option<Self> {
        let Item::Header(header) = items.first()? else { return None };
        let mut node = Self { version: get_version(items), ..Self::new((**header).clone(), Some(origin)) };
        node.add_items(items);
        Some(node)
    }

    /// Extends its range over that of its right neighbour, which `items` describe.
    pub(super) fn absorb(&mut self, items: &[Item], version: RangeVersion) {
        let Some(Item::Header(header)) = items.first() else { return };
        self.header.range.high = header.range.high.clone();
        self.header.right = header.right;
        self.version = version;
        self.registering = self.header.parent.is_some();
        self.absorbing = None;
        self.add_items(items);
        // A newer entry may have cut off the part of an older one that lay in the range.
        if let Content::Index(entries) = &mut self.content {
            entries.retain_overlapping(&self.header.range);
        }
    }

    fn add_items(&mut self, items: &[Item]) {
        for item in items {
            match (item, &mut self.content) {
                (Item::Record((key, value)), Content::Bucket(bucket)) => bucket.records.write(key, Some(value)),
                (Item::Floor(floor), Content::Bucket(bucket)) => bucket.callers.raise_floor(*floor),
                (Item::Caller(saved), Content::Bucket(bucket)) => bucket.callers.save(saved),
                (Item::Entry(entry), Content::Index(entries)) => entries.merge(entry),
                _ => {}
            }
        }
    }

    /// Its IAM, as the node of server `address`.
    pub fn build_iam(&self, address: ServerId) -> Iam {
        Iam { address, range: self.header.range.clone(), version: self.version }
    }

    /// The size of its records.
    pub(super) fn get_size(&self) -> Size {
        match &self.content {
            Content::Bucket(bucket) => Size { items: bucket.records.len(), bytes: bucket.records.bytes() },
            Content::Index(_) => Size::default(),
        }
    }

    /// Whether it takes part in no hand-over.
    pub(super) fn is_idle(&self) -> bool {
        self.outbox.is_none() && self.absorbing.is_none()
    }

    /// Whether it holds more than it should.
    pub fn is_overfull(&self, limits: &Limits) -> bool {
        match &self.content {
            Content::Bucket(bucket) => bucket.exceeds(limits.bucket),
            Content::Index(entries) => entries.entries().len() > limits.index_entries,
        }
    }

    /// Whether it has a neighbour and holds nothing of its own: no record, or only a child that the neighbour lists too.
    pub fn is_drained(&self) -> bool {
        let range = &self.header.range;
        let holds_nothing = match &self.content {
            Content::Bucket(bucket) => bucket.records.is_empty(),
            Content::Index(entries) => {
                entries.entries().len() == 1 && entries.entries().all(|entry| !range.encloses(&entry.range))
            }
        };
        holds_nothing && *range != Range::ALL
    }

    /// Whether it still serves what it has copied to its outbox, as only a published node does.
    pub fn serves_outbox(&self) -> bool {
        let overlaps = |new: &Header| new.level == self.header.level && new.range.low < self.header.range.high;
        self.outbox.as_ref().is_some_and(|outbox| overlaps(outbox.header()))
    }

    /// Where it would split. An index node of n entries keeps ⌊n/2⌋.
    pub(super) fn find_split_bound(&self) -> Option<Bound> {
        match &self.content {
            Content::Bucket(bucket) => bucket.middle_key().map(Bound::Key),
            Content::Index(entries) => entries.entries().nth(entries.entries().len() / 2).map(|entry| entry.range.low),
        }
    }

    /// Uses up the current attempt.
    pub(super) fn create_outbox(&mut self, to: ServerId, items: Vec<Item>) -> Outbox {
        let attempt = self.attempt;
        self.attempt.0 += 1;
        Outbox { to, attempt, items }
    }

    /// Slide 8, steps 3 and 4: a node of `version` with what lies above `above`.
    pub(super) fn copy_items(&self, above: &Bound, version: RangeVersion, with_callers: bool) -> Vec<Item> {
        let range = Range::new(above, &self.header.range.high);
        let mut items = vec![Item::Header(Box::new(Header { range: range.clone(), ..self.header }))];
        items.extend((version != RangeVersion::INITIAL).then_some(Item::Version(version)));
        match &self.content {
            Content::Bucket(bucket) => {
                items.extend(bucket.within(&range).map(Item::Record));
                items.extend(bucket.callers.items().filter(|_| with_callers));
            }
            Content::Index(entries) => {
                items.extend(entries.entries().filter(|entry| entry.range.high > *above).map(Item::Entry));
            }
        }
        items
    }

    /// Slide 8, steps 5 and 6.
    pub(super) fn shrink(&mut self) {
        let Some(outbox) = &self.outbox else { return };
        let middle = &outbox.header().range.low;
        match (&mut self.content, middle) {
            (Content::Bucket(bucket), Bound::Key(middle)) => bucket.records.truncate(middle),
            (Content::Bucket(_), _) => unreachable!("a bucket splits at one of its keys"),
            (Content::Index(entries), _) => entries.truncate(middle),
        }
        self.header.range.high = middle.clone();
        self.header.right = Some(outbox.to);
        self.version = outbox.version();
    }
}
