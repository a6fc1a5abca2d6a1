//! The messages of RP\*.

use super::batch::{BatchAnswer, BatchQuery};
use super::iam::Iam;
use super::records::PageRecords;
use super::saved_result::{Clock, SavedResult};
use crate::types::{
    Bound, ClientId, Key, Outcome, Range, RangeVersion, Record, RequestId, ServerId, Size, Termination, Write,
};
use alloc::boxed::Box;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// A node's height in the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Level(pub u32);

impl Level {
    /// The level of the buckets.
    pub const BUCKET: Self = Self(0);

    /// The level of its nodes' parents.
    #[must_use]
    pub fn above(self) -> Self {
        Self(self.0 + 1)
    }

    /// The level of its nodes' children. The buckets have none, and stay.
    pub(super) fn below(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// Numbers a server's splits and merges, abandoned ones included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attempt(pub u64);

/// A node on a request's path. A list of these is an IA-tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PathNode {
    /// The node's level.
    pub level: Level,
    /// The node itself.
    pub node: Iam,
    /// If it is an index node, its entries near the request.
    pub entries: Vec<Iam>,
}

/// The operation that a request asks a bucket to run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Query {
    /// A key's value.
    Get(Key),
    /// The clock of a key's bucket.
    Ticket(Key),
    /// A write, with its ticket: the highest clock that its client had received when it first sent it.
    Write(Write, Clock),
    /// The records in a range.
    Scan(Range, Termination),
    /// Some requests of a batch, in order.
    Batch(Vec<BatchQuery>),
}

impl Query {
    /// Its key, if it has exactly one.
    pub(super) fn key(&self) -> Option<&Key> {
        match self {
            Self::Get(key) | Self::Ticket(key) | Self::Write(Write { key, .. }, _) => Some(key),
            Self::Scan(..) | Self::Batch(_) => None,
        }
    }

    /// The part that concerns `range`, if any does.
    #[inline]
    pub(super) fn within(&self, range: &Range) -> Option<Self> {
        match self {
            Self::Scan(asked, termination) => Some(Self::Scan(asked.intersection(range)?, *termination)),
            Self::Batch(queries) => {
                let part = Vec::from_iter(queries.iter().filter(|query| range.contains(&query.key)).cloned());
                (!part.is_empty()).then_some(Self::Batch(part))
            }
            _ => self.overlaps(range).then(|| self.clone()),
        }
    }

    /// Whether some of it concerns `range`.
    #[inline]
    pub(super) fn overlaps(&self, range: &Range) -> bool {
        match self {
            Self::Get(key) | Self::Ticket(key) | Self::Write(Write { key, .. }, _) => range.contains(key),
            Self::Scan(asked, _) => asked.intersection(range).is_some(),
            Self::Batch(queries) => queries.iter().any(|query| range.contains(&query.key)),
        }
    }

    /// Whether all of it concerns `range`.
    #[inline]
    pub(super) fn lies_in(&self, range: &Range) -> bool {
        match self {
            Self::Scan(asked, _) => !asked.is_empty() && range.encloses(asked),
            Self::Batch(queries) => queries.iter().all(|query| range.contains(&query.key)),
            _ => self.overlaps(range),
        }
    }

    /// Its first key, or the lower end of its range.
    pub(super) fn get_first_bound(&self) -> Bound {
        match self {
            Self::Get(key) | Self::Ticket(key) | Self::Write(Write { key, .. }, _) => Bound::Key(key.clone()),
            Self::Scan(range, _) => range.low.clone(),
            Self::Batch(queries) => queries.first().map_or(Bound::Bottom, |query| Bound::Key(query.key.clone())),
        }
    }
}

/// The direction in which a request reached a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RouteDirection {
    /// To every server at once.
    Multicast,
    /// From the client, or from a node below.
    Up,
    /// From an index node above, or a left sibling.
    Down,
    /// From each server to the next, beginning at this one, because a pointer led to a node that is gone.
    Seek(ServerId),
}

/// A client's request, on its way to the buckets that it concerns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Request {
    /// Its id.
    pub id: RequestId,
    /// Where the reply goes.
    pub client: ClientId,
    /// Its operation.
    pub query: Query,
    /// The direction of its last hop.
    pub direction: RouteDirection,
    /// How many servers have forwarded it.
    pub hops: u32,
    /// The last of those servers.
    pub path: Vec<PathNode>,
}

/// A bucket's reply to a range query.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Page {
    /// The interval of which `records` are all the records.
    pub covered: Range,
    /// The records, in order.
    pub records: PageRecords,
    /// If the page was truncated, where the bucket's share of the query ends.
    pub more_through: Option<Bound>,
}

/// A bucket's result for a [`Query`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Answer {
    /// To a get.
    Read(Outcome),
    /// To a request for a ticket.
    Ticket(Clock),
    /// To a write, with a newer ticket.
    Written(Outcome, Clock),
    /// To a range query.
    Page(Page),
    /// To some requests of a batch.
    Batch(BatchAnswer),
}

/// A bucket's reply.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Reply {
    /// The request's id.
    pub id: RequestId,
    /// The answer.
    pub answer: Answer,
    /// The request's path, and last the bucket itself.
    pub path: Vec<PathNode>,
}

/// All of a new node but its records, callers and entries.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Header {
    /// Its level.
    pub level: Level,
    /// Its range.
    pub range: Range,
    /// In RP\*S, a hint: a server that has been its parent, or its splitter's. A root has none.
    pub parent: Option<ServerId>,
    /// The node that holds the keys just above its range.
    pub right: Option<ServerId>,
}

/// An element of a new node's state.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Item {
    /// The first element.
    Header(Box<Header>),
    /// A bucket's record.
    Record(Record),
    /// The stamp of the last caller that a bucket evicted.
    Floor(Clock),
    /// A row of a bucket's table of callers.
    Caller(SavedResult),
    /// An index node's entry.
    Entry(Iam),
    /// The version of its range, unless that is the initial one. It follows the header.
    Version(RangeVersion),
}

impl Item {
    /// About how many bytes it takes.
    pub(super) fn size(&self) -> usize {
        const NUMBERS: usize = 24;
        let bound = |bound: &Bound| if let Bound::Key(key) = bound { key.bytes().len() } else { 0 };
        let range = |range: &Range| NUMBERS + bound(&range.low) + bound(&range.high);
        match self {
            Self::Header(header) => range(&header.range),
            Self::Record((key, value)) => key.bytes().len() + value.bytes().len(),
            Self::Floor(_) | Self::Caller(_) | Self::Version(_) => NUMBERS,
            Self::Entry(entry) => range(&entry.range),
        }
    }
}

/// Consecutive items of a hand-over.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Chunk {
    /// The split or merge.
    pub attempt: Attempt,
    /// How many items come before these.
    pub offset: usize,
    /// Where the chunks sent along with this one end.
    pub window_end: usize,
    /// How many items there are in all.
    pub total: usize,
    /// The items.
    pub items: Vec<Item>,
}

/// A new node's notice to the index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Registration {
    /// The new node.
    pub node: Iam,
    /// The node that it was split from.
    pub splitter: ServerId,
}

/// A registration that only the index nodes of the right level accept. A range that has grown may need several.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CheckedRegistration {
    /// The node.
    pub registration: Registration,
    /// The node's level.
    pub level: Level,
    /// The part of its range up to here is listed.
    pub listed_through: Bound,
    /// The first index node that has listed it.
    pub parent: Option<ServerId>,
    /// The direction of its last hop.
    pub direction: RouteDirection,
}

/// The acknowledgement of a [`CheckedRegistration`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Listing {
    /// The node's level.
    pub level: Level,
    /// The node's λ.
    pub low: Bound,
    /// The version of the range that is listed.
    pub version: RangeVersion,
    /// The index node that covers its first key.
    pub parent: ServerId,
}

/// A node's offer of all that it holds to its left neighbour.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MergeOffer {
    /// The merge.
    pub attempt: Attempt,
    /// The node's level.
    pub level: Level,
    /// The node's λ.
    pub low: Bound,
    /// Its records.
    pub size: Size,
    /// It answers an invitation, which may be out of date.
    pub is_invited: bool,
}

/// An RP\* message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Message {
    /// To a server, from a client or another server.
    Request(Request),
    /// From a bucket to a client.
    Reply(Reply),
    /// An overfull node asks a server to be its spare.
    Offer(Attempt),
    /// The server refuses an offer.
    InUse,
    /// A reserved spare asks for the items from this offset.
    Pull(Attempt, usize),
    /// Consecutive items of the hand-over.
    Chunk(Chunk),
    /// The attempt is over or is another's, so the reservation ends.
    Abort(Attempt),
    /// The new node is durable and serving.
    Installed(Attempt),
    /// To the parent, and from there to the right.
    Register(Registration),
    /// From the index node that holds the entry.
    Registered,
    /// To the parent hint, and from there to the index nodes that cover the node.
    RegisterChecked(Box<CheckedRegistration>),
    /// From the last of those index nodes.
    Listed(Listing),
    /// A leftmost node asks its right neighbour to offer a merge.
    Invite,
    /// To the server that may be the sender's left neighbour.
    OfferMerge(MergeOffer),
    /// A reserved left neighbour asks for the items from this offset.
    PullMerge(Attempt, usize),
    /// From the operator: the server is to give up its node, and take no other.
    Leave,
}

impl Message {
    /// The registration that it carries.
    pub fn registration(&self) -> Option<&Registration> {
        match self {
            Self::Register(registration) => Some(registration),
            Self::RegisterChecked(checked) => Some(&checked.registration),
            _ => None,
        }
    }
}
