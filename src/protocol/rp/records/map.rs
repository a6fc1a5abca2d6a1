//! A bucket's ordered map.
//!
//! In a large bucket a request's time goes to cache misses. So adjacent records are contiguous
//! in leaves, under a small tree: a get misses at its leaf and its record, and a scan reads straight on.

use super::leaf::{LEAF_BYTES, Leaf, PREFIX, Pair};
use super::page::PageRecords;
use crate::types::{
    Bound, Key, LEAF_KEYS, LeafIndex, PREFETCHED_LEAVES, Range, Record, Size, Tag, Value, prefetch_slice,
};
use alloc::vec::Vec;
use core::hash::{Hash, Hasher};
use serde::de::{SeqAccess, Visitor};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::Bytes;

/// Records, in order of key. Two are equal if they hold the same, whatever their leaves.
#[derive(Clone, Default)]
pub struct Records {
    /// A clone shares the leaves until they are written, so a snapshot copies no record.
    leaves: LeafIndex<Leaf>,
    len: usize,
    bytes: usize,
}

impl Records {
    /// The record count.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A key's value.
    pub fn get(&self, key: &Key) -> Option<&[u8]> {
        let leaf = self.find_leaf(key)?;
        Some(leaf.record(leaf.find(key.bytes())?).1)
    }

    fn find_leaf(&self, key: &Key) -> Option<&Leaf> {
        Some(self.leaves.get(self.leaves.find(key.bytes())?))
    }

    /// The values of `keys`. It first loads their records into the CPU cache, in passes whose misses overlap.
    pub(in crate::rp) fn get_many<'a>(
        &'a self,
        keys: impl Iterator<Item = &'a Key>,
    ) -> impl Iterator<Item = Option<&'a [u8]>> {
        let keys = Vec::from_iter(keys.map(Key::bytes));
        let leaves = self.leaves.find_many(&keys);
        leaves.iter().for_each(|leaf| leaf.prefetch_header());
        let mut leaves = leaves.into_iter();
        let lookups = Vec::from_iter(keys.into_iter().map(|key| (key, leaves.next(), Tag::of(key))));
        for (leaf, tag) in lookups.iter().filter_map(|&(_, leaf, tag)| Some((leaf?, tag))) {
            leaf.tags.list_matches(tag).for_each(|index| prefetch_slice(&leaf.bytes[leaf.get_byte_range(index)]));
        }
        lookups.into_iter().map(|(key, leaf, tag)| Some(leaf?.record(leaf?.find_tagged(key, tag)?).1))
    }

    /// A copy of each record.
    pub fn iter(&self) -> impl Iterator<Item = Record> {
        self.pairs().map(|(key, value)| (key.into(), value.into()))
    }

    /// The bytes of all keys and values.
    pub(in crate::rp) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(in crate::rp) fn pairs(&self) -> impl Iterator<Item = Pair<'_>> {
        self.leaves.iter().flat_map(|leaf| leaf.records(0..leaf.len()))
    }

    /// Each leaf that has records in `range`, with their indices.
    fn list_slices<'a>(&'a self, range: &'a Range) -> impl Iterator<Item = (&'a Leaf, core::ops::Range<usize>)> {
        let leaves = self.leaves.iter_range(range);
        leaves.clone().take(PREFETCHED_LEAVES).for_each(|leaf| leaf.prefetch_header());
        leaves.clone().take(PREFETCHED_LEAVES).for_each(|leaf| prefetch_slice(&leaf.bytes));
        let mut low = &range.low;
        let mut leaves = leaves.peekable();
        let slices = core::iter::from_fn(move || {
            let leaf = &**leaves.next()?;
            let start = leaf.count_keys_through_bound(core::mem::replace(&mut low, &Bound::Bottom));
            // Only the last leaf can have keys above the range.
            let high = if leaves.peek().is_some() { &Bound::Top } else { &range.high };
            Some((leaf, start..leaf.count_keys_through_bound(high)))
        });
        slices.filter(|(_, indices)| !indices.is_empty())
    }

    pub(in crate::rp) fn within<'a>(&'a self, range: &'a Range) -> impl Iterator<Item = Pair<'a>> {
        self.list_slices(range).flat_map(|(leaf, indices)| leaf.records(indices))
    }

    /// The first records of `range` that fit `limit`, and whether there are more. One record always fits.
    pub(in crate::rp) fn read_page(&self, range: &Range, limit: Size) -> (PageRecords, bool) {
        let mut slices = Vec::with_capacity(PREFETCHED_LEAVES);
        let mut size = Size::default();
        for (leaf, indices) in self.list_slices(range) {
            let byte_count = leaf.get_bytes(&indices).len() - PREFIX * indices.len();
            if size.items + indices.len() <= limit.items && size.bytes + byte_count <= limit.bytes {
                size = Size { items: size.items + indices.len(), bytes: size.bytes + byte_count };
                slices.push((leaf, indices));
                continue;
            }
            let fits = |&index: &usize| {
                size.items += 1;
                size.bytes += leaf.get_byte_range(index).len() - PREFIX;
                size.items == 1 || size.items <= limit.items && size.bytes <= limit.bytes
            };
            let end = indices.start + indices.clone().take_while(fits).count();
            slices.push((leaf, indices.start..end));
            if end < indices.end {
                return (PageRecords::from_slices(&slices), true);
            }
        }
        (PageRecords::from_slices(&slices), false)
    }

    pub(in crate::rp) fn write(&mut self, key: &Key, value: Option<&Value>) {
        self.write_bytes(key, value.map(Value::bytes));
    }

    fn write_bytes(&mut self, key: &Key, value: Option<&[u8]>) {
        let key = key.bytes();
        let Some(position) = self.leaves.find(key).or_else(|| value.map(|_| self.leaves.create_first_leaf())) else {
            return;
        };
        let leaf = self.leaves.get_mut(position);
        let found = leaf.find(key);
        if let Some(index) = found {
            let old = leaf.record(index).1.len();
            let end = leaf.get_byte_range(index).end;
            if let Some(value) = value.filter(|value| value.len() == old) {
                return leaf.bytes[end - old..end].copy_from_slice(value);
            }
            leaf.remove(index);
            (self.len, self.bytes) = (self.len - 1, self.bytes - key.len() - old);
        }
        let Some(value) = value else {
            if leaf.len() == 0 {
                self.leaves.remove(position);
            }
            return;
        };
        let index = found.unwrap_or_else(|| leaf.count_keys_through(key));
        leaf.insert(index, (key, value));
        (self.len, self.bytes) = (self.len + 1, self.bytes + key.len() + value.len());
        if leaf.len() == LEAF_KEYS || leaf.len() > 1 && leaf.bytes.len() >= LEAF_BYTES {
            let upper = leaf.split_off(leaf.tags.choose_split(index));
            self.leaves.insert_after(position, upper.record(0).0.into(), upper);
        }
    }

    /// Drops the records above `last`.
    pub(in crate::rp) fn truncate(&mut self, last: &Key) {
        let Some(position) = self.leaves.find(last.bytes()) else { return };
        self.leaves.truncate_after(position);
        let leaf = self.leaves.get_mut(position);
        leaf.split_off(leaf.count_keys_through(last.bytes()));
        let leaves = self.leaves.iter();
        self.len = leaves.clone().map(|leaf| leaf.len()).sum();
        self.bytes = leaves.map(|leaf| leaf.bytes.len()).sum::<usize>() - PREFIX * self.len;
    }
}

impl PartialEq for Records {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.pairs().eq(other.pairs())
    }
}

impl Eq for Records {}

impl Hash for Records {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.len.hash(hasher);
        self.pairs().for_each(|pair| pair.hash(hasher));
    }
}

impl core::fmt::Debug for Records {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Records {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut records = to.serialize_seq(Some(self.len))?;
        self.pairs().try_for_each(|(key, value)| records.serialize_element(&(Bytes::new(key), Bytes::new(value))))?;
        records.end()
    }
}

impl<'de> Deserialize<'de> for Records {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Records {
    type Value = Self;

    fn expecting(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("records")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut records: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = records.next_element::<Record>()? {
            self.write(&key, Some(&value));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;
    use crate::types::test_support::{build_proptest_config, generate_key};
    use alloc::collections::BTreeMap;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(build_proptest_config())]

        #[test]
        fn records_are_a_map(
            writes in prop::collection::vec((generate_key(), prop::sample::select(&[None, Some(0), Some(3), Some(3), Some(900), Some(9000)][..]), any::<u8>()), 0..900),
            (low, high, last) in (generate_key(), generate_key(), generate_key()),
        ) {
            let (mut records, mut map) = (Records::default(), BTreeMap::<Vec<u8>, Vec<u8>>::new());
            let mut snapshot = (records.clone(), map.clone());
            for (number, (key, len, byte)) in writes.into_iter().enumerate() {
                let value = len.map(|len| alloc::vec![byte; len]);
                prop_assert_eq!(records.get(&key).map(<[u8]>::to_vec), map.remove(key.bytes()));
                records.write_bytes(&key, value.as_deref());
                map.extend(value.map(|value| (key.bytes().to_vec(), value)));
                if number == 300 {
                    snapshot = (records.clone(), map.clone());
                } else if number == 500 {
                    records.truncate(&last);
                    map.retain(|key, _| key[..] <= *last.bytes());
                }
            }
            prop_assert!(snapshot.0.pairs().eq(snapshot.1.iter().map(|(key, value)| (&key[..], &value[..]))));
            let pairs = || map.iter().map(|(key, value)| (&key[..], &value[..]));
            prop_assert!(records.pairs().eq(pairs()));
            prop_assert_eq!((records.len(), records.bytes()), (map.len(), pairs().map(|(k, v)| k.len() + v.len()).sum()));
            let range = Range { low: Bound::Key(low.clone()), high: Bound::Key(high.clone()) };
            let limit = Size { items: 40, bytes: 20_000 };
            let (page, is_truncated) = records.read_page(&range, limit);
            let count = limit.count_fitting(records.within(&range).map(|(key, value)| key.len() + value.len()));
            prop_assert!(page.pairs().eq(records.within(&range).take(count)));
            prop_assert_eq!(is_truncated, records.within(&range).count() > count);
            let keys = Vec::from_iter(map.keys().map(|key| Key::from(&key[..])).chain([low.clone(), high.clone()]));
            prop_assert!(records.get_many(keys.iter()).eq(keys.iter().map(|key| records.get(key))));
            prop_assert!(records.within(&range).eq(pairs().filter(|(key, _)| low.bytes() < *key && *key <= high.bytes())));
        }
    }
}
