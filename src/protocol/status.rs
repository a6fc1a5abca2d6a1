//! Each server's report, and the cluster status that an operator is shown.

use crate::membership::Membership;
use crate::types::{Key, Range, RangeVersion, ServerId};
use alloc::vec::Vec;
use core::fmt;
use serde::{Deserialize, Serialize};

/// A server's role in its cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// An RP\* server with no node.
    Spare,
    /// An RP\* bucket.
    Bucket(Range),
    /// An RP\*S index node, with its level above the buckets.
    Index(Range, u32),
    /// A Moulinette CL, with its load: its copies of values and of tombstones.
    Cl(u64),
    /// A replaced CL that does not serve yet.
    CatchingUp,
    /// A server of a user's protocol.
    Server,
    /// An added server that accepts no data yet.
    Joining,
    /// A server that is handing its data over.
    Leaving,
    /// A server that has handed its data over, and can be stopped.
    Retired,
}

impl Role {
    /// The name used in JSON and in text.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Spare => "spare",
            Self::Bucket(_) => "bucket",
            Self::Index(..) => "index",
            Self::Cl(_) => "cl",
            Self::CatchingUp => "catching-up",
            Self::Server => "server",
            Self::Joining => "joining",
            Self::Leaving => "leaving",
            Self::Retired => "retired",
        }
    }

    /// The keys that an RP\* node covers.
    pub fn range(&self) -> Option<&Range> {
        if let Self::Bucket(range) | Self::Index(range, _) = self { Some(range) } else { None }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.range().map_or(Ok(()), |range| write!(f, " {range}"))
    }
}

/// A summary of one server's durable state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeReport {
    /// Its role.
    pub role: Role,
    /// The version of the range in `role`.
    pub range_version: RangeVersion,
    /// The live values that it holds.
    pub records: u64,
    /// The bytes of a bucket's keys and values.
    pub bytes: u64,
    /// It is at its hard cap, so it does not accept every insert.
    pub is_full: bool,
    /// What only a Moulinette CL reports.
    pub table: Option<TableReport>,
}

impl NodeReport {
    /// The report of a server that has nothing but `role`.
    pub fn new(role: Role) -> Self {
        Self { role, range_version: RangeVersion::INITIAL, records: 0, bytes: 0, is_full: false, table: None }
    }
}

/// What a CL knows of its table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableReport {
    /// The CLs.
    pub membership: Membership,
    /// Identifies this run of the CL on this store.
    pub boot: u64,
    /// It has stubs of which it has not yet found a copy.
    pub has_unverified_stubs: bool,
    /// The number of its stubs of which no CL has a copy.
    pub lost_count: u64,
    /// The first page of their keys.
    pub lost_keys: Vec<Key>,
}

/// A multi-step operation of a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Task {
    /// An overfull node looks for a spare, or hands its upper half over.
    Split,
    /// An empty or leaving node hands all of its range over, or invites its neighbour to.
    Merge,
    /// A reserved server pulls a node.
    HandOver,
    /// A new RP\*S node registers in the index.
    Registration,
    /// A replaced CL reads the table.
    CatchUp,
    /// A leader collects the replies to a census.
    Census,
    /// A CL offers entries that lack copies.
    Dedup,
    /// A CL offers entries to a less loaded CL.
    Balance,
    /// An added CL announces itself.
    Join,
    /// A server that is leaving hands its data over.
    Removal,
    /// A CL looks for copies of its stubs.
    Scrub,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Split => "split",
            Self::Merge => "merge",
            Self::HandOver => "hand-over",
            Self::Registration => "registration",
            Self::CatchUp => "catch-up",
            Self::Census => "census",
            Self::Dedup => "dedup",
            Self::Balance => "balance",
            Self::Join => "join",
            Self::Removal => "removal",
            Self::Scrub => "scrub",
        })
    }
}

/// A task that waits for other servers. It is stalled while `task` and `progress` stay the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingTask {
    /// The task.
    pub task: Task,
    /// The servers whose replies it awaits.
    pub awaited: Vec<ServerId>,
    /// An opaque marker that changes whenever the task advances.
    pub progress: u64,
}

/// A reason why a cluster does not serve every request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// No bucket that answers owns this range.
    UnownedRange(Range),
    /// Two buckets both own this range.
    Overlap([ServerId; 2], Range),
    /// This bucket is at its hard cap.
    Full(ServerId, Range),
    /// Too few CLs serve.
    NoQuorum {
        /// The CLs that answer and are not catching up.
        serving: usize,
        /// The CLs that a request needs.
        required: usize,
    },
    /// At least this many keys have a stub, and no copy on any CL.
    LostKeys(u64),
    /// Some keys may have no copy: a CL is still looking for one.
    UnverifiedStubs,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnownedRange(range) => write!(f, "no node that answers owns the range {range}"),
            Self::Overlap([first, second], range) => write!(f, "nodes {first} and {second} both own the range {range}"),
            Self::Full(id, range) => write!(f, "node {id} is full, so inserts into {range} need a spare node"),
            Self::NoQuorum { serving, required } => write!(f, "requests need {required} serving nodes, not {serving}"),
            Self::LostKeys(count) => write!(
                f,
                "no node has the value of at least {count} {}; `rpstar recover --accept-loss` lists and clears them",
                if *count == 1 { "key" } else { "keys" }
            ),
            Self::UnverifiedStubs => {
                f.write_str("some keys may have no value on any node; every node must be up to decide that")
            }
        }
    }
}

/// The status of a cluster. With no problem, every key is served and writable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterStatus {
    /// The disks, whichever they are, that can be lost with every acknowledged write still read.
    pub can_lose: usize,
    /// Why some requests fail.
    pub problems: Vec<Problem>,
}

impl ClusterStatus {
    /// Whether a get of any key returns its latest value.
    pub fn is_serving(&self) -> bool {
        self.problems.iter().all(|problem| matches!(problem, Problem::Full(..)))
    }
}

/// The next step of an operator's command, which is computed again from each round of reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Plan<M> {
    /// Send these messages, if any, as [`Address::OPERATOR`](crate::Address::OPERATOR), and ask again.
    Send(Vec<(ServerId, M)>),
    /// The operation is complete.
    Done,
}

/// Why an operator's command cannot proceed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum Refusal {
    #[error("this protocol does not support the command")]
    Unsupported,
    #[error(
        "node {0} does not answer: start it, after `rpstar replace-node {0}` if it is a CL that has lost its store"
    )]
    NodeDown(ServerId),
    #[error("{remaining} serving nodes would remain, but `redundancy` is {redundancy}")]
    TooFewNodes { remaining: usize, redundancy: usize },
    #[error("no other node has room for what node {0} holds: run `rpstar add-node` first, and start the new node")]
    NoRoom(ServerId),
    #[error("{0}")]
    Unhealthy(Problem),
}
