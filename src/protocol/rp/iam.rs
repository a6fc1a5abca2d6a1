//! What a node has held, and when.

use crate::types::{Range, RangeVersion, ServerId};
use serde::{Deserialize, Serialize};

/// A server with the version of its range. It is encoded as one integer, which with the initial version is the
/// server's id alone, as in format 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "u128", into = "u128")]
pub(super) struct Owner {
    pub address: ServerId,
    pub version: RangeVersion,
}

impl From<Owner> for u128 {
    fn from(owner: Owner) -> Self {
        Self::from(owner.version.0) << u32::BITS | Self::from(owner.address.0)
    }
}

impl From<u128> for Owner {
    fn from(packed: u128) -> Self {
        Self { address: ServerId(packed as u32), version: RangeVersion((packed >> u32::BITS) as u64) }
    }
}

/// An image adjustment message: a node and a range that it has held.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(Owner, Range)", into = "(Owner, Range)")]
pub struct Iam {
    /// The node's server.
    pub address: ServerId,
    /// Its range.
    pub range: Range,
    /// The version of that range.
    pub version: RangeVersion,
}

impl Iam {
    /// One with the initial version.
    pub fn new(address: ServerId, range: Range) -> Self {
        Self { address, range, version: RangeVersion::INITIAL }
    }

    pub(super) fn owner(&self) -> Owner {
        Owner { address: self.address, version: self.version }
    }
}

impl From<Iam> for (Owner, Range) {
    fn from(iam: Iam) -> Self {
        (iam.owner(), iam.range)
    }
}

impl From<(Owner, Range)> for Iam {
    fn from((Owner { address, version }, range): (Owner, Range)) -> Self {
        Self { address, range, version }
    }
}
