//! A copy-on-write ordered map.

use super::bytes::Key;
use super::leaf_index::{LeafIndex, PREFETCHED_LEAVES};
use super::leaf_tags::{LEAF_KEYS, LeafTags, Tag};
use super::prefetch::{prefetch, prefetch_slice};
use super::range::{Bound, Range};
use alloc::vec::Vec;
use core::fmt;
use core::hash::{Hash, Hasher};
use serde::de::{MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A leaf's capacity grows by this many items.
const CAPACITY_STEP: usize = 4;

#[derive(Clone)]
struct Leaf<T> {
    tags: LeafTags,
    items: Vec<(Key, T)>,
}

impl<T> Default for Leaf<T> {
    fn default() -> Self {
        Self { tags: LeafTags::default(), items: Vec::new() }
    }
}

impl<T> Leaf<T> {
    #[inline]
    fn find(&self, key: &Key, tag: Tag) -> Option<usize> {
        self.tags.list_matches(tag).find(|&index| self.items[index].0 == *key)
    }

    /// An item can span more than one cache line.
    fn prefetch_items(&self) {
        for item in &self.items {
            prefetch(&item.0);
            prefetch(&item.1);
        }
    }

    fn prefetch_header(&self) {
        prefetch(&self.items);
        prefetch(&self.tags);
    }

    /// How many items have keys up to `bound`.
    fn count_keys_through(&self, bound: &Bound) -> usize {
        match self.items.last() {
            Some((last, _)) if bound.is_below(last) => self.items.partition_point(|(key, _)| !bound.is_below(key)),
            _ => self.items.len(),
        }
    }
}

/// A map in key order. A clone shares the leaves until they are written. Two are equal if they hold the same items,
/// whatever their leaves.
#[derive(Clone)]
pub struct OrdMap<T> {
    leaves: LeafIndex<Leaf<T>>,
    len: usize,
}

impl<T> Default for OrdMap<T> {
    fn default() -> Self {
        Self { leaves: LeafIndex::default(), len: 0 }
    }
}

impl<T: Clone> OrdMap<T> {
    /// The item count.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no item.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The value of `key`.
    pub fn get(&self, key: &Key) -> Option<&T> {
        let leaf = self.leaves.get(self.leaves.find(key.bytes())?);
        Some(&leaf.items[leaf.find(key, Tag::of(key.bytes()))?].1)
    }

    /// The items of those `keys` that it has. It loads them into the CPU cache in passes whose misses overlap.
    pub(crate) fn get_many<'k>(&self, keys: impl Iterator<Item = &'k Key> + Clone) -> Vec<(&Key, &T)> {
        let leaves = self.leaves.find_many(&Vec::from_iter(keys.clone().map(Key::bytes)));
        leaves.iter().for_each(|leaf| leaf.prefetch_header());
        let lookups = Vec::from_iter(leaves.into_iter().zip(keys).map(|(leaf, key)| (leaf, key, Tag::of(key.bytes()))));
        for &(leaf, _, tag) in &lookups {
            leaf.tags.list_matches(tag).for_each(|index| prefetch_slice(&leaf.items[index..=index]));
        }
        let mut items = Vec::with_capacity(lookups.len());
        let found = lookups.into_iter().filter_map(|(leaf, key, tag)| leaf.items.get(leaf.find(key, tag)?));
        items.extend(found.map(|(key, value)| (key, value)));
        items
    }

    /// The items, in key order.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &T)> + Clone {
        let items = self.leaves.iter().flat_map(|leaf| {
            leaf.prefetch_items();
            &leaf.items
        });
        items.map(|(key, value)| (key, value))
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl Iterator<Item = &Key> + Clone {
        self.iter().map(|(key, _)| key)
    }

    /// The values, in key order.
    pub fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.iter().map(|(_, value)| value)
    }

    /// Sets the value of `key`, and returns the previous one.
    pub(crate) fn insert(&mut self, key: &Key, value: T) -> Option<T> {
        self.upsert(key, value, core::mem::replace, |value| value)
    }

    /// Passes `input` to `update` if `key` has a value, and returns the result. Otherwise it inserts `create(input)`.
    pub(crate) fn upsert<I, R>(
        &mut self,
        key: &Key,
        input: I,
        update: impl FnOnce(&mut T, I) -> R,
        create: impl FnOnce(I) -> T,
    ) -> Option<R> {
        let position = self.leaves.find(key.bytes()).unwrap_or_else(|| self.leaves.create_first_leaf());
        let leaf = self.leaves.get_mut(position);
        let tag = Tag::of(key.bytes());
        if let Some(index) = leaf.find(key, tag) {
            return Some(update(&mut leaf.items[index].1, input));
        }
        leaf.prefetch_items();
        let index = leaf.items.partition_point(|(other, _)| other < key);
        if leaf.items.len() == leaf.items.capacity() {
            leaf.items.reserve_exact(leaf.items.len().clamp(1, CAPACITY_STEP));
        }
        leaf.items.insert(index, (key.clone(), create(input)));
        leaf.tags.insert(index, tag);
        self.len += 1;
        if leaf.items.len() == LEAF_KEYS {
            let split = leaf.tags.choose_split(index);
            let upper = Leaf { tags: leaf.tags.split_off(split), items: leaf.items.split_off(split) };
            leaf.items.shrink_to_fit();
            self.leaves.insert_after(position, upper.items[0].0.clone(), upper);
        }
        None
    }

    /// Removes `key`, and returns its value.
    pub(crate) fn remove(&mut self, key: &Key) -> Option<T> {
        let position = self.leaves.find(key.bytes())?;
        let index = self.leaves.get(position).find(key, Tag::of(key.bytes()))?;
        let leaf = self.leaves.get_mut(position);
        let (_, value) = leaf.items.remove(index);
        leaf.tags.remove(index);
        self.len -= 1;
        if leaf.items.is_empty() {
            self.leaves.remove(position);
        } else if leaf.items.len() * 4 <= leaf.items.capacity() {
            leaf.items.shrink_to_fit();
        }
        Some(value)
    }
}

impl Range {
    /// Like [`Self::of`], for a copy-on-write map.
    pub fn of_ord_map<'a, T: Clone>(&'a self, map: &'a OrdMap<T>) -> impl Iterator<Item = (&'a Key, &'a T)> + Clone {
        let leaves = map.leaves.iter_range(self);
        leaves.clone().take(PREFETCHED_LEAVES).for_each(|leaf| leaf.prefetch_header());
        leaves.clone().take(PREFETCHED_LEAVES).for_each(|leaf| leaf.prefetch_items());
        let mut later_leaves = leaves.clone().skip(PREFETCHED_LEAVES);
        let mut low = &self.low;
        let items = leaves.flat_map(move |leaf| {
            later_leaves.next().into_iter().for_each(|later| later.prefetch_items());
            &leaf.items[leaf.count_keys_through(core::mem::replace(&mut low, &Bound::Bottom))
                ..leaf.count_keys_through(&self.high)]
        });
        items.map(|(key, value)| (key, value))
    }
}

impl<T: Clone + PartialEq> PartialEq for OrdMap<T> {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.iter().eq(other.iter())
    }
}

impl<T: Clone + Eq> Eq for OrdMap<T> {}

impl<T: Clone + Hash> Hash for OrdMap<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.len.hash(hasher);
        self.iter().for_each(|item| item.hash(hasher));
    }
}

impl<T: Clone + fmt::Debug> fmt::Debug for OrdMap<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<T: Clone + Serialize> OrdMap<T> {
    /// Serializes the map, and calls `prefetch_next` before each item.
    pub(crate) fn serialize_with_prefetch<S: Serializer>(
        &self,
        to: S,
        mut prefetch_next: impl FnMut(),
    ) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(Some(self.len))?;
        self.iter().inspect(|_| prefetch_next()).try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }
}

impl<T: Clone + Serialize> Serialize for OrdMap<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.serialize_with_prefetch(to, || ())
    }
}

impl<'de, T: Clone + Deserialize<'de>> Deserialize<'de> for OrdMap<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de, T: Clone + Deserialize<'de>> Visitor<'de> for OrdMap<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = items.next_entry()? {
            self.insert(&key, value);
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
        fn it_equals_a_b_tree_map_and_a_clone_keeps_its_items(
            writes in prop::collection::vec((generate_key(), prop::option::weighted(0.8, any::<u8>())), 0..900),
            (low, high) in (generate_key(), generate_key()),
        ) {
            let mut map = OrdMap::default();
            let mut expected = BTreeMap::new();
            let mut snapshot = (map.clone(), expected.clone());
            for (number, (key, value)) in writes.iter().enumerate() {
                prop_assert_eq!(map.get(key), expected.get(key));
                match *value {
                    Some(value) => prop_assert_eq!(map.insert(key, value), expected.insert(key.clone(), value)),
                    None => prop_assert_eq!(map.remove(key), expected.remove(key)),
                }
                if number == 300 {
                    snapshot = (map.clone(), expected.clone());
                }
            }
            let keys = writes.iter().map(|(key, _)| key);
            let found = Vec::from_iter(keys.clone().filter_map(|key| expected.get_key_value(key)));
            prop_assert_eq!(map.get_many(keys), found);
            let range = Range { low: Bound::Key(low), high: Bound::Key(high) };
            prop_assert!(range.of_ord_map(&map).eq(range.of(&expected)));
            // This empties whole leaves and inner nodes.
            expected.retain(|key, _| !range.contains(key) || map.remove(key).is_none());
            for (map, expected) in [(map, expected), snapshot] {
                prop_assert!(map.iter().eq(&expected));
                prop_assert!(expected.iter().all(|(key, value)| map.get(key) == Some(value)));
                prop_assert_eq!(map.len(), expected.len());
            }
        }
    }
}
