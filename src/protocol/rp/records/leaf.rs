//! Adjacent records of a bucket, contiguous in memory.

use crate::types::{Bound, LEAF_KEYS, LeafTags, Tag, prefetch, prefetch_slice};
use alloc::vec::Vec;

/// A leaf splits at this size too. An overwrite during a compaction copies its whole leaf.
pub const LEAF_BYTES: usize = 4 << 10;
/// A leaf has no spare capacity for records of this size, since it splits after a few.
const LARGE_RECORD_BYTES: usize = LEAF_BYTES / 8;
/// A record is the length of its key in this many bytes, its key and its value.
pub const PREFIX: usize = 2;

pub type Pair<'a> = (&'a [u8], &'a [u8]);

#[inline]
pub fn split_record(record: &[u8]) -> Pair<'_> {
    record[PREFIX..].split_at(u16::from_le_bytes([record[0], record[1]]).into())
}

pub fn append_record(bytes: &mut Vec<u8>, (key, value): Pair) {
    bytes.extend(u16::try_from(key.len()).expect("drivers enforce MAX_KEY_BYTES").to_le_bytes());
    bytes.extend_from_slice(key);
    bytes.extend_from_slice(value);
}

#[derive(Clone)]
pub struct Leaf {
    pub bytes: Vec<u8>,
    pub tags: LeafTags,
    /// Where each record begins, and then where the last ends.
    pub starts: [u32; LEAF_KEYS + 1],
}

impl Default for Leaf {
    fn default() -> Self {
        Self { bytes: Vec::new(), tags: LeafTags::default(), starts: [0; LEAF_KEYS + 1] }
    }
}

impl Leaf {
    #[inline]
    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn get_byte_range(&self, index: usize) -> core::ops::Range<usize> {
        self.starts[index] as usize..self.starts[index + 1] as usize
    }

    #[inline]
    pub fn record(&self, index: usize) -> Pair<'_> {
        split_record(&self.bytes[self.get_byte_range(index)])
    }

    pub fn get_bytes(&self, indices: &core::ops::Range<usize>) -> &[u8] {
        &self.bytes[self.starts[indices.start] as usize..self.starts[indices.end] as usize]
    }

    pub fn records(&self, indices: core::ops::Range<usize>) -> impl Iterator<Item = Pair<'_>> + Clone {
        indices.map(|index| self.record(index))
    }

    pub fn prefetch_header(&self) {
        prefetch(&self.bytes);
        prefetch_slice(core::slice::from_ref(&self.tags));
        prefetch_slice(&self.starts);
    }

    /// How many records have keys up to `bound`.
    pub fn count_keys_through_bound(&self, bound: &Bound) -> usize {
        match bound {
            Bound::Bottom => 0,
            Bound::Key(key) if self.len() > 0 && self.record(self.len() - 1).0 > key.bytes() => {
                self.count_keys_through(key.bytes())
            }
            Bound::Key(_) | Bound::Top => self.len(),
        }
    }

    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.find_tagged(key, Tag::of(key))
    }

    pub fn find_tagged(&self, key: &[u8], tag: Tag) -> Option<usize> {
        self.tags.list_matches(tag).find(|&index| self.record(index).0 == key)
    }

    /// How many records have keys up to this one.
    pub fn count_keys_through(&self, key: &[u8]) -> usize {
        let indices: [u8; LEAF_KEYS] = core::array::from_fn(|index| index as u8);
        indices[..self.len()].partition_point(|&index| self.record(index.into()).0 <= key)
    }

    pub fn remove(&mut self, index: usize) {
        let span = self.get_byte_range(index);
        (index + 1..self.len()).for_each(|next| self.starts[next] = self.starts[next + 1] - span.len() as u32);
        self.bytes.drain(span);
        self.tags.remove(index);
    }

    pub fn insert(&mut self, index: usize, (key, value): Pair) {
        let start = self.starts[index] as usize;
        let size = PREFIX + key.len() + value.len();
        let end = self.bytes.len();
        if self.bytes.capacity() < end + size {
            self.bytes.reserve_exact(size + if size < LARGE_RECORD_BYTES { end / 2 } else { 0 });
        }
        append_record(&mut self.bytes, (key, value));
        self.bytes[start..].rotate_right(size);
        (index..=self.len()).rev().for_each(|old| self.starts[old + 1] = self.starts[old] + size as u32);
        self.tags.insert(index, Tag::of(key));
    }

    pub fn split_off(&mut self, index: usize) -> Self {
        let start = self.starts[index];
        let mut upper =
            Self { bytes: self.bytes.split_off(start as usize), tags: self.tags.split_off(index), ..Self::default() };
        (0..=upper.len()).for_each(|offset| upper.starts[offset] = self.starts[index + offset] - start);
        if self.bytes.len() < index * LARGE_RECORD_BYTES {
            self.bytes.shrink_to(self.bytes.len() * 3 / 2);
        } else {
            // Shrinking in place may free nothing.
            self.bytes = self.bytes.clone();
        }
        upper
    }
}
