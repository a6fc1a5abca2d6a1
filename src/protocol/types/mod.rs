//! The plain data that every family shares.

mod address;
mod bytes;
mod leaf_index;
mod leaf_tags;
mod operation;
mod ord_map;
mod prefetch;
mod range;
mod size;
#[cfg(test)]
pub(crate) mod test_support;

pub use address::{Address, ClientId, ServerId};
pub(crate) use bytes::KeyRef;
pub use bytes::{Key, MAX_KEY_BYTES, MAX_VALUE_BYTES, Value};
pub(crate) use leaf_index::{LeafIndex, PREFETCHED_LEAVES};
pub(crate) use leaf_tags::{LEAF_KEYS, LeafTags, Tag};
pub use operation::{
    CallerId, MAX_BATCH_LEN, Operation, Outcome, Record, RequestId, Sequence, Termination, Write, WriteKind,
};
pub use ord_map::OrdMap;
pub(crate) use prefetch::{prefetch, prefetch_slice};
pub(crate) use range::RangeSet;
pub use range::{Bound, Range, RangeVersion};
pub use size::Size;
