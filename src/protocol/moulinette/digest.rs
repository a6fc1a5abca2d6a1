//! Digests of a CL's copies, with which a leader detects changes without listing them.

use super::entry::CopyMetadata;
use crate::types::{Key, ServerId};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

/// One of 256 parts of the table, by the hash of the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Shard(pub u8);

impl Shard {
    pub(super) fn of(key: &Key) -> Self {
        Self(xxh64(key.bytes(), 0) as u8)
    }

    /// Where new copies of the shard's keys start on the ring of CLs, so that they spread evenly.
    pub(super) fn get_ring_start(self) -> ServerId {
        ServerId(self.0.into())
    }
}

/// For each shard in which a CL holds copies, in order, a hash of their keys, versions and counters.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digests(Vec<(Shard, u64)>);

impl Digests {
    /// The index of `shard`, or where to insert it.
    fn find(&self, shard: Shard) -> Result<usize, usize> {
        // A large table has every shard.
        match self.0.get(usize::from(shard.0)) {
            Some(&(found, _)) if found == shard => Ok(shard.0.into()),
            _ => self.0.binary_search_by_key(&shard, |&(shard, _)| shard),
        }
    }

    fn get(&self, shard: Shard) -> Option<u64> {
        self.find(shard).ok().map(|index| self.0[index].1)
    }

    /// Adds a copy, or removes it.
    pub(super) fn toggle(&mut self, key: &Key, CopyMetadata { version, counter }: CopyMetadata) {
        let writer = version.writer.map_or([0; 3], |id| [1, id.caller.0, id.sequence.0]);
        let numbers = [version.number, counter.0.into(), writer[0], writer[1], writer[2]].map(u64::to_le_bytes);
        let shard = Shard::of(key);
        let index = self.find(shard).unwrap_or_else(|index| {
            self.0.insert(index, (shard, 0));
            index
        });
        self.0[index].1 ^= xxh64(key.bytes(), xxh64(numbers.as_flattened(), 0));
        if self.0[index].1 == 0 {
            self.0.remove(index);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn remove_shards(&mut self, is_removed: impl Fn(&Shard) -> bool) {
        self.0.retain(|(shard, _)| !is_removed(shard));
    }

    pub(super) fn list_differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Shard> {
        self.0.iter().chain(&other.0).map(|&(shard, _)| shard).filter(|&shard| self.get(shard) != other.get(shard))
    }
}
