//! Requests to a store, and their outcomes.

use super::bytes::{Key, Value};
use super::range::Range;
use core::fmt;
use serde::{Deserialize, Serialize};

/// One source of requests, with at most one request or batch in flight. The driver picks it at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallerId(pub u64);

/// Numbers a caller's requests, in ascending order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Sequence(pub u64);

/// Identifies a request and all of its retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestId {
    /// The caller.
    pub caller: CallerId,
    /// The caller's sequence number.
    pub sequence: Sequence,
}

impl RequestId {
    /// The id of the request at `index` of the batch that has this id.
    #[must_use]
    pub fn offset_by(self, index: usize) -> Self {
        Self { sequence: Sequence(self.sequence.0 + index as u64), ..self }
    }
}

/// The most requests in one batch of RP\*, or of a script.
pub const MAX_BATCH_LEN: usize = 64;

/// A key and its value.
pub type Record = (Key, Value);

/// How a client detects the end of a range query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Termination {
    /// The replies cover the range.
    #[default]
    Deterministic,
    /// Only buckets with records reply, and none has for a while. Keys may be missed.
    Probabilistic,
}

/// What a write does to its key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum WriteKind {
    /// Sets the value.
    Put(Value),
    /// Sets it if the key is absent.
    Insert(Value),
    /// Sets it if the key is present.
    Update(Value),
    /// Removes the key.
    Delete,
}

/// A change to one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Write {
    /// The key.
    pub key: Key,
    /// The change.
    pub kind: WriteKind,
}

impl Write {
    /// The key's value after the write succeeds.
    pub fn value(&self) -> Option<&Value> {
        match &self.kind {
            WriteKind::Put(value) | WriteKind::Insert(value) | WriteKind::Update(value) => Some(value),
            WriteKind::Delete => None,
        }
    }
}

/// A user's request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operation {
    /// The slides' search.
    Get(Key),
    /// An insert, update, put or delete.
    Write(Write),
    /// A range query.
    Scan(Range, Termination),
}

impl Operation {
    /// The key of a get or a write.
    pub fn key(&self) -> Option<&Key> {
        match self {
            Self::Get(key) | Self::Write(Write { key, .. }) => Some(key),
            Self::Scan(..) => None,
        }
    }

    /// Whether it reads or writes `key`.
    pub fn concerns(&self, key: &Key) -> bool {
        self.key() == Some(key) || matches!(self, Self::Scan(range, _) if range.contains(key))
    }
}

/// How a request ended.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Outcome {
    /// A write took effect, or a range query is complete.
    Done,
    /// A get's value.
    Found(Value),
    /// A get, update or delete found no such key.
    Absent,
    /// An insert found the key there already.
    Present,
    /// The bucket is at its hard cap, and no spare is left.
    Full,
    /// The write may or may not have taken effect.
    Unknown,
    /// The Moulinette cannot insert or update, since its CLs do not agree on an order of writes.
    NeedsConsensus,
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.kind {
            WriteKind::Put(value) => write!(f, "put {key} {value}"),
            WriteKind::Insert(value) => write!(f, "insert {key} {value}"),
            WriteKind::Update(value) => write!(f, "update {key} {value}"),
            WriteKind::Delete => write!(f, "del {key}"),
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Get(key) => write!(f, "get {key}"),
            Self::Write(write) => write.fmt(f),
            Self::Scan(range, _) => write!(f, "scan {range}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("done"),
            Self::Found(value) => write!(f, "found {value}"),
            Self::Absent => f.write_str("absent"),
            Self::Present => f.write_str("already present"),
            Self::Full => f.write_str("full"),
            Self::Unknown => f.write_str("outcome unknown"),
            Self::NeedsConsensus => {
                f.write_str("refused: a conditional put needs consensus, which the Moulinette lacks")
            }
        }
    }
}
