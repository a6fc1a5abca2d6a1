//! The properties of the servers' durable states, taken together.

use crate::history::History;
use rpstar_protocol::rp::{
    Config, Content, HandOverId, Header, Iam, Item, Level, Limits, Node, Outbox, Rp, State, Store, plan_removal,
};
use rpstar_protocol::{Bound, Key, NodeReport, Plan, Protocol, Range, RangeVersion, Record, ServerId, Value};

/// Keeps the check of `status` linear in the servers of a large simulation.
const MAX_TESTED_OUTAGES: usize = 6;

/// Every server's store, in order.
pub struct File<'a> {
    stores: Vec<&'a Store>,
}

/// A node that serves, or one that exists only in an outbox so far.
#[derive(Clone, Copy)]
enum Holder<'a> {
    Active(ServerId, &'a Node),
    HandOver(&'a Outbox),
}

impl<'a> Holder<'a> {
    fn address(self) -> ServerId {
        match self {
            Self::Active(id, _) => id,
            Self::HandOver(outbox) => outbox.to,
        }
    }

    fn header(self) -> &'a Header {
        match self {
            Self::Active(_, node) => &node.header,
            Self::HandOver(outbox) => outbox.header(),
        }
    }

    fn version(self) -> RangeVersion {
        match self {
            Self::Active(_, node) => node.version,
            Self::HandOver(outbox) => outbox.version(),
        }
    }

    fn is_registering(self) -> bool {
        match self {
            Self::Active(_, node) => node.registering,
            Self::HandOver(_) => true,
        }
    }

    /// One of the two iterators is empty.
    fn records(self) -> impl Iterator<Item = Record> {
        let (bucket, items) = match self {
            Self::Active(_, Node { content: Content::Bucket(bucket), .. }) => (Some(bucket), &[][..]),
            Self::Active(..) => (None, &[][..]),
            Self::HandOver(outbox) => (None, &outbox.items[..]),
        };
        let sent =
            items.iter().filter_map(|item| if let Item::Record(record) = item { Some(record.clone()) } else { None });
        bucket.into_iter().flat_map(|bucket| bucket.records().iter()).chain(sent)
    }

    fn value(self, key: &Key) -> Option<Value> {
        match self {
            Self::Active(_, Node { content: Content::Bucket(bucket), .. }) => {
                bucket.records().get(key).map(Value::from)
            }
            _ => self.records().find(|(held, _)| held == key).map(|(_, value)| value),
        }
    }

    fn entries(self) -> Vec<Iam> {
        let entry = |item: &Item| if let Item::Entry(entry) = item { Some(entry.clone()) } else { None };
        match self {
            Self::Active(_, Node { content: Content::Index(entries), .. }) => entries.entries().collect(),
            Self::Active(..) => Vec::new(),
            Self::HandOver(outbox) => outbox.items.iter().filter_map(entry).collect(),
        }
    }
}

/// The items that have an address, of some that are sorted by it.
fn find_by_address<T>(sorted: &[T], address: ServerId, address_of: fn(&T) -> ServerId) -> impl Iterator<Item = &T> {
    let from = &sorted[sorted.partition_point(|item| address_of(item) < address)..];
    from.iter().take_while(move |item| address_of(item) == address)
}

/// Whether an index node of `range` may have `entry`. Only a range that has grown may lie under several.
pub fn belongs_under(entry: &Iam, range: &Range) -> bool {
    range.encloses(&entry.range) || entry.version != RangeVersion::INITIAL && range.intersection(&entry.range).is_some()
}

/// Whether `ranges` cover every key exactly once, and none is empty.
fn tiles_all_keys<'a>(ranges: impl Iterator<Item = &'a Range>) -> bool {
    let mut ranges = Vec::from_iter(ranges);
    ranges.sort();
    let end = ranges
        .iter()
        .try_fold(&Bound::Bottom, |reached, range| (range.low == *reached && !range.is_empty()).then_some(&range.high));
    end == Some(&Bound::Top)
}

impl<'a> File<'a> {
    /// The file that these stores make.
    pub fn new(stores: impl IntoIterator<Item = &'a Store>) -> Self {
        Self { stores: stores.into_iter().collect() }
    }

    /// The buckets and index nodes that serve.
    pub fn nodes(&self) -> impl Iterator<Item = (ServerId, &'a Node)> + Clone {
        self.list_stores().filter_map(|(id, store)| Some((id, store.node()?)))
    }

    /// The entries of the index and of a new image. They may name nodes that no longer exist.
    pub fn list_known_entries(&self) -> impl Iterator<Item = Iam> {
        let listed = self.nodes().flat_map(|(id, node)| Holder::Active(id, node).entries());
        listed.chain([Iam::new(ServerId(0), Range::ALL)])
    }

    /// Each server with its store.
    pub fn list_stores(&self) -> impl Iterator<Item = (ServerId, &'a Store)> + Clone {
        (0..).map(ServerId).zip(self.stores.iter().copied())
    }

    /// The outboxes that hold the only copy of a node.
    fn hand_overs(&self) -> impl Iterator<Item = &'a Outbox> + Clone {
        self.list_stores().filter_map(|(source, store)| {
            let outbox = store.outbox().filter(|_| !store.node().is_some_and(Node::serves_outbox))?;
            (!self.stores[outbox.to.index()].has_installed(HandOverId { source, attempt: outbox.attempt }))
                .then_some(outbox)
        })
    }

    fn holders(&self, level: Level) -> impl Iterator<Item = Holder<'a>> + Clone {
        let active = self.nodes().map(|(id, node)| Holder::Active(id, node));
        active.chain(self.hand_overs().map(Holder::HandOver)).filter(move |holder| holder.header().level == level)
    }

    fn is_tiled(&self, level: Level) -> bool {
        tiles_all_keys(self.holders(level).map(|holder| &holder.header().range))
    }

    /// [`OneOwner`](crate::Property::OneOwner).
    pub fn has_one_owner_per_key(&self) -> bool {
        self.is_tiled(Level::BUCKET)
    }

    /// [`RecordsInRange`](crate::Property::RecordsInRange).
    pub fn has_records_in_range(&self) -> bool {
        self.holders(Level::BUCKET).all(|bucket| bucket.records().all(|(key, _)| bucket.header().range.contains(&key)))
    }

    /// The address and range of each node and hand-over of `level`.
    pub fn list_ranges(&self, level: Level) -> Vec<(ServerId, &'a Range)> {
        self.holders(level).map(|holder| (holder.address(), &holder.header().range)).collect()
    }

    /// The address of each bucket or hand-over that owns `key`, with the value that it stores.
    pub fn list_values(&self, key: &Key) -> Vec<(ServerId, Option<Value>)> {
        let owners = self.holders(Level::BUCKET).filter(|holder| holder.header().range.contains(key));
        owners.map(|owner| (owner.address(), owner.value(key))).collect()
    }

    /// The records of the buckets and hand-overs.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.holders(Level::BUCKET).flat_map(Holder::records)
    }

    /// The key for which [`NoLostWrite`](crate::Property::NoLostWrite) fails.
    pub fn find_lost_write<'h>(&self, history: &'h History) -> Option<&'h Key> {
        let mut buckets: Vec<_> = self.holders(Level::BUCKET).collect();
        buckets.sort_by_key(|bucket| &bucket.header().range);
        // Keys come in order, so the buckets that lie below one are never needed again.
        let mut rest = &buckets[..];
        history.find_lost_write(|key, value| {
            rest = &rest[rest.iter().take_while(|bucket| bucket.header().range.high.is_below(key)).count()..];
            let begun = rest.iter().take_while(|bucket| bucket.header().range.low.is_below(key));
            let mut owners = begun.filter(|bucket| bucket.header().range.contains(key)).peekable();
            owners.peek().is_none() && value.is_none() || owners.any(|owner| owner.value(key).as_ref() == value)
        })
    }

    fn build_reports(&self, config: &Config) -> Vec<Option<NodeReport>> {
        self.stores.iter().map(|store| Some(Rp::build_report(store, config))).collect()
    }

    /// [`StatusTruthful`](crate::Property::StatusTruthful), with every server up, and with each of the first nodes down.
    /// A false alarm fails too.
    pub fn is_status_truthful(&self, config: &Config) -> bool {
        let mut reports = self.build_reports(config);
        let mut is_truthful_without = |down: Option<ServerId>| {
            let withheld = down.and_then(|id| reports[id.index()].take());
            let status = Rp::evaluate_status(config, &reports);
            if let Some(id) = down {
                reports[id.index()] = withheld;
            }
            let buckets = self.nodes().filter(|(id, node)| Some(*id) != down && node.header.level == Level::BUCKET);
            let is_served = tiles_all_keys(buckets.clone().map(|(_, node)| &node.header.range));
            let is_full = |(_, node): (ServerId, &Node)| matches!(&node.content, Content::Bucket(it) if it.records().len() >= config.limits.hard_cap.items);
            status.can_lose == 0
                && is_served == status.is_serving()
                && !(status.problems.is_empty() && buckets.clone().any(is_full))
        };
        is_truthful_without(None) && self.nodes().take(MAX_TESTED_OUTAGES).all(|(id, _)| is_truthful_without(Some(id)))
    }

    /// The server for which [`CommandsTruthful`](crate::Property::CommandsTruthful) fails.
    pub fn find_misreported_removal(&self, config: &Config) -> Option<ServerId> {
        let reports = self.build_reports(config);
        let is_misreported = |&(id, store): &(ServerId, &Store)| {
            let is_needed = store.node().is_some() || store.outbox().is_some() || store.reservation().is_some();
            (is_needed || !store.is_leaving) == (plan_removal(config, id, &reports) == Ok(Plan::Done))
        };
        self.list_stores().find(is_misreported).map(|(id, _)| id)
    }

    /// With no hand-over open, a server that `remove-node` refuses for lack of room although a spare or its neighbour
    /// can take its node, or the reverse. Only the leftmost node of a level moves to a spare.
    pub fn find_wrong_refusal(&self, config: &Config) -> Option<ServerId> {
        if self.stores.iter().any(|store| store.outbox().is_some() || store.reservation().is_some()) {
            return None;
        }
        let reports = self.build_reports(config);
        let has_spare = self.stores.iter().any(|store| store.node().is_none() && !store.is_leaving);
        let get_size = |id: ServerId| reports[id.index()].as_ref().map_or((0, 0), |it| (it.records, it.bytes));
        let is_wrong = |&(id, node): &(ServerId, &Node)| {
            let Header { level, range, .. } = &node.header;
            let is_leftmost = range.low == Bound::Bottom;
            let can_take = |(other_id, other): (ServerId, &Node)| {
                let Range { low, high } = &other.header.range;
                let is_adjacent = if is_leftmost { *low == range.high } else { *high == range.low };
                let [(count, bytes), (other_count, other_bytes)] = [id, other_id].map(get_size);
                let cap = config.limits.hard_cap;
                let fits = count + other_count <= cap.items as u64 && bytes + other_bytes <= cap.bytes as u64;
                other.header.level == *level && is_adjacent && (fits || count == 0 || other_count == 0)
            };
            match plan_removal(config, id, &reports) {
                Ok(Plan::Send(messages)) if messages.is_empty() => true,
                plan => plan.is_ok() != (is_leftmost && has_spare || self.nodes().any(can_take)),
            }
        };
        self.nodes().find(is_wrong).map(|(id, _)| id)
    }

    /// [`IndexCovers`](crate::Property::IndexCovers).
    pub fn index_covers(&self) -> bool {
        let mut level = Level::BUCKET;
        while self.holders(level.above()).next().is_some() {
            if !self.is_tiled(level.above()) || !self.is_indexed(level) {
                return false;
            }
            level = level.above();
        }
        self.holders(level).count() == 1
    }

    /// Each entry above `level` names the node that begins where it does, and reaches at least as far, unless a newer
    /// range is on its way to replace it. Each node of `level` has such an entry, or is on its way to one.
    fn is_indexed(&self, level: Level) -> bool {
        let names = |entry: &Iam, child: Holder| {
            let range = &child.header().range;
            entry.address == child.address() && entry.range.low == range.low && entry.range.high >= range.high
        };
        let mut children: Vec<_> = self.holders(level).collect();
        children.sort_by_key(|child| child.address());
        let is_valid = |entry: &Iam, parent_range: &Range| {
            find_by_address(&children, entry.address, |it| it.address()).any(|&child| names(entry, child))
                || self.is_being_replaced(entry, level, parent_range)
        };
        let mut listed = Vec::new();
        for parent in self.holders(level.above()) {
            let range = &parent.header().range;
            let entries = parent.entries();
            let begins_right = entries.first().is_some_and(|first| first.range.low <= range.low);
            if !begins_right || !entries.iter().all(|entry| belongs_under(entry, range) && is_valid(entry, range)) {
                return false;
            }
            listed.extend(entries);
        }
        listed.sort_by_key(|entry| entry.address);
        let is_listed =
            |child: Holder| find_by_address(&listed, child.address(), |it| it.address).any(|entry| names(entry, child));
        children.iter().all(|&child| child.is_registering() || is_listed(child))
    }

    /// Whether the node of `level` that holds the first key of `entry` in `parent_range` is registering a newer range.
    pub fn is_being_replaced(&self, entry: &Iam, level: Level, parent_range: &Range) -> bool {
        let low = (&entry.range.low).max(&parent_range.low);
        let mut owners =
            self.holders(level).filter(|it| it.header().range.low <= *low && *low < it.header().range.high);
        owners.any(|owner| owner.is_registering() && owner.version() > entry.version)
    }

    /// Whether some server can take a new node.
    pub fn has_spare(&self) -> bool {
        self.stores.iter().any(|store| store.is_free() && !store.is_leaving)
    }

    /// Whether a server is reserved, a hand-over is open, or a node is overfull while a spare is free.
    pub fn is_splitting(&self, limits: &Limits) -> bool {
        self.stores.iter().any(|store| store.reservation().is_some() || store.outbox().is_some())
            || self.has_spare() && self.nodes().any(|(_, node)| node.is_overfull(limits))
    }

    /// A server that [`ServersReclaimed`](crate::Property::ServersReclaimed) waits for.
    pub fn find_unreclaimed_server(&self) -> Option<ServerId> {
        let is_unreclaimed = |(_, store): &(ServerId, &Store)| {
            store.node().is_some_and(Node::is_drained) || store.is_leaving && !store.is_free()
        };
        self.list_stores().find(is_unreclaimed).map(|(id, _)| id)
    }

    /// The level of each node that is on its way to its left neighbour.
    pub fn list_merging_levels(&self) -> impl Iterator<Item = Level> {
        self.stores.iter().filter_map(|store| match &store.state {
            State::Vacating(outbox) if outbox.header().range.low != Bound::Bottom => Some(outbox.header().level),
            _ => None,
        })
    }

    /// How many nodes are overfull or handing over.
    pub fn count_splitters(&self, limits: &Limits) -> usize {
        self.nodes().filter(|(_, node)| node.outbox.is_some() || node.is_overfull(limits)).count()
    }

    /// The header of each node that is being handed over, beside that of its splitter.
    pub fn outboxes(&self) -> impl Iterator<Item = (&'a Header, &'a Header)> {
        self.nodes().filter_map(|(_, node)| Some((node.outbox.as_ref()?.header(), &node.header)))
    }

    /// Whether some node's registration is not acknowledged yet.
    pub fn is_registering(&self) -> bool {
        self.nodes().any(|(_, node)| node.registering)
    }

    /// Whether some bucket has evicted a caller.
    pub fn has_evicted(&self) -> bool {
        self.nodes().any(|(_, node)| matches!(&node.content, Content::Bucket(bucket) if bucket.has_evicted()))
    }
}
