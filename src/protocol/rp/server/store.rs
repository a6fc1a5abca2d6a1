//! A server's durable state, and the changes that are its log.

use super::node::{Content, HandOverId, Node, Outbox};
use crate::rp::{Attempt, BatchIndex, Header, Iam, Item, Level, SavedResult};
use crate::types::{Bound, Key, Range, RangeVersion, ServerId, Value};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// What survives a crash.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Store {
    /// What the server is now.
    pub state: State,
    /// It gives up its node, and takes no other.
    pub is_leaving: bool,
    pub(super) history: HandOverHistory,
}

/// What a server is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    /// A free spare.
    Free,
    /// A spare that is reserved for a hand-over.
    Reserved(HandOverId),
    /// A bucket or an index node.
    Active(Box<Node>),
    /// A former node, whose outbox has yet to arrive.
    Vacating(Outbox),
}

/// What keeps late messages of a server's former nodes and merges from having an effect.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct HandOverHistory {
    /// The first attempt of its next node.
    next_attempt: Attempt,
    /// The last attempt that it has installed from each source, apart from the origin of its current node.
    installed: BTreeMap<ServerId, Attempt>,
}

impl HandOverHistory {
    fn record_install(&mut self, id: HandOverId) {
        let last = self.installed.entry(id.source).or_insert(id.attempt);
        *last = id.attempt.max(*last);
    }

    /// A source has one outbox at a time, so its attempts before the last installed one are over too.
    pub fn has_finished(&self, id: HandOverId) -> bool {
        self.installed.get(&id.source).is_some_and(|last| id.attempt <= *last)
    }
}

/// An entry of the log. Applying one needs no configuration, so a log keeps its meaning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// A record is set or removed.
    Write(Key, Option<Value>),
    /// A write's result is saved.
    Save(SavedResult),
    /// The caller with the oldest stamp is evicted.
    Evict,
    /// A spare is reserved for a split, or a node for a merge.
    Reserve(HandOverId),
    /// The reservation ends.
    Release,
    /// It becomes the node that these items make.
    Install(HandOverId, Vec<Item>),
    /// An attempt is abandoned before it has changed anything.
    Abandon,
    /// What lies above a bound is copied to the outbox.
    Copy {
        /// The new node's λ.
        above: Bound,
        /// The spare.
        to: ServerId,
        /// The table of callers is copied too.
        with_callers: bool,
    },
    /// The node deletes what it copied to the outbox.
    Shrink,
    /// A root puts its new parent in the outbox.
    MakeParent {
        /// The root's own server.
        child: ServerId,
        /// The spare.
        to: ServerId,
    },
    /// The outbox has arrived.
    DropOutbox,
    /// An index node lists a node of the level below.
    List(Iam),
    /// The node is listed by this index node.
    Registered(ServerId),
    /// A write of a batch sets or removes a record.
    BatchWrite(BatchIndex, Key, Option<Value>),
    /// The whole node goes to the outbox.
    Vacate {
        /// The left neighbour, or a spare.
        to: ServerId,
        /// The version of the range in the outbox.
        version: RangeVersion,
        /// The table of callers goes too.
        with_callers: bool,
    },
    /// The node absorbs the right neighbour that these items make, and its range gets this version.
    Absorb(HandOverId, Vec<Item>, RangeVersion),
    /// The server begins to leave the file.
    Leave,
}

impl Store {
    /// What a server holds in a new file: bucket 0 has every key, and the others are spares.
    pub fn initial(id: ServerId) -> Self {
        let header = Header { level: Level::BUCKET, range: Range::ALL, parent: None, right: None };
        let state = if id == ServerId(0) { State::Active(Box::new(Node::new(header, None))) } else { State::Free };
        Self { state, is_leaving: false, history: HandOverHistory::default() }
    }

    /// The node, if it has one.
    pub fn node(&self) -> Option<&Node> {
        if let State::Active(node) = &self.state { Some(node) } else { None }
    }

    /// Whether it is a spare that is not reserved.
    pub fn is_free(&self) -> bool {
        matches!(self.state, State::Free)
    }

    /// The hand-over that it sends.
    pub fn outbox(&self) -> Option<&Outbox> {
        if let State::Vacating(outbox) = &self.state { Some(outbox) } else { self.node()?.outbox.as_ref() }
    }

    /// The hand-over that it is reserved to receive.
    pub fn reservation(&self) -> Option<HandOverId> {
        if let State::Reserved(id) = self.state { Some(id) } else { self.node()?.absorbing }
    }

    /// Whether it has installed hand-over `id`, or a later one of the same source.
    pub fn has_installed(&self, id: HandOverId) -> bool {
        self.node().is_some_and(|node| node.origin == Some(id)) || self.history.has_finished(id)
    }

    /// Whether it has given up a node, so that stale pointers may lead to it.
    pub fn has_vacated(&self) -> bool {
        self.history.next_attempt > Attempt(0)
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        match (change, &mut self.state) {
            (Change::Leave, _) => self.is_leaving = true,
            (Change::Install(id, items), _) => self.install(*id, items),
            (Change::Vacate { to, version, with_callers }, State::Active(node)) => {
                let items = node.copy_items(&node.header.range.low, *version, *with_callers);
                let outbox = node.create_outbox(*to, items);
                self.history.next_attempt = node.attempt;
                node.origin.into_iter().for_each(|origin| self.history.record_install(origin));
                self.state = State::Vacating(outbox);
            }
            (Change::Absorb(id, items, version), State::Active(node)) => {
                node.absorb(items, *version);
                self.history.record_install(*id);
            }
            (_, State::Active(node)) => apply_to_node(node, change),
            (Change::Reserve(id), _) => self.state = State::Reserved(*id),
            (Change::Release | Change::DropOutbox, _) => self.state = State::Free,
            _ => {}
        }
    }

    fn install(&mut self, id: HandOverId, items: &[Item]) {
        let Some(mut node) = Node::assemble(id, items) else { return };
        node.attempt = self.history.next_attempt;
        // With the initial version, an image could not distinguish this node from the server's former one.
        if self.has_vacated() {
            node.version = node.version.max(RangeVersion::INITIAL.next());
        }
        self.state = State::Active(Box::new(node));
    }
}

fn apply_to_node(node: &mut Node, change: &Change) {
    match (change, &mut node.content) {
        (Change::Write(key, value) | Change::BatchWrite(_, key, value), Content::Bucket(bucket)) => {
            bucket.records.write(key, value.as_ref())
        }
        (Change::Save(saved), Content::Bucket(bucket)) => bucket.callers.save(saved),
        (Change::Evict, Content::Bucket(bucket)) => bucket.callers.evict_oldest(),
        (Change::List(entry), Content::Index(entries)) => {
            entries.merge(entry);
            if entry.version != RangeVersion::INITIAL {
                entries.retain_overlapping(&node.header.range);
            }
        }
        (Change::Reserve(id), _) => node.absorbing = Some(*id),
        (Change::Release, _) => node.absorbing = None,
        (Change::Abandon, _) => node.attempt.0 += 1,
        (Change::Copy { above, to, with_callers }, _) => {
            let items = node.copy_items(above, node.version.after_split(), *with_callers);
            node.outbox = Some(node.create_outbox(*to, items));
        }
        (Change::Shrink, _) => node.shrink(),
        (Change::MakeParent { child, to }, _) => {
            let header = Header { level: node.header.level.above(), range: Range::ALL, parent: None, right: None };
            let items = vec![Item::Header(Box::new(header)), Item::Entry(node.build_iam(*child))];
            node.outbox = Some(node.create_outbox(*to, items));
            node.header.parent = Some(*to);
        }
        (Change::DropOutbox, _) => node.outbox = None,
        (Change::Registered(parent), _) => {
            node.header.parent = Some(*parent);
            node.registering = false;
        }
        _ => {}
    }
}
