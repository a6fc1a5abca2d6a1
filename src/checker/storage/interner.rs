//! Interns values by equality, so that a weak `Hash` costs time but never merges two values.

use super::sync::Mutex;
use hashbrown::{Equivalent, HashTable, hash_table::Entry};
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, Hash};
use std::sync::PoisonError;

/// The index of an interned value. Codes are dense, and depend on thread timing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Code(pub u32);

impl Code {
    /// A placeholder for missing entries in a list of codes.
    pub const UNKNOWN: Self = Self(u32::MAX);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

const SHARDS: usize = if cfg!(rpstar_loom) { 2 } else { 32 };

/// Each code with half of its value's hash, so that growing never rehashes a value.
#[repr(align(64))]
struct Shard(Mutex<HashTable<(u32, Code)>>);

pub struct Interner<T> {
    values: boxcar::Vec<T>,
    shards: Box<[Shard]>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        let shards = (0..SHARDS).map(|_| Shard(Mutex::new(HashTable::new()))).collect();
        Self { values: boxcar::Vec::new(), shards }
    }
}

impl<T> Interner<T> {
    pub fn intern(&self, value: T) -> Code
    where
        T: Hash + PartialEq,
    {
        self.find_or_add(value, |new, old| new == old, |new| new)
    }

    /// Clones `value` only if it is new.
    pub fn intern_cloned(&self, value: &T) -> Code
    where
        T: Clone + Hash + PartialEq,
    {
        self.find_or_add(value, |new, old| *new == old, T::clone)
    }

    /// Interns a borrowed value, which is copied only if it is new.
    pub fn intern_ref<'a, Q>(&self, value: &'a Q) -> Code
    where
        Q: Hash + Equivalent<T> + ?Sized,
        T: From<&'a Q>,
    {
        self.find_or_add(value, |new, old| (*new).equivalent(old), T::from)
    }

    fn find_or_add<Q: Hash>(&self, value: Q, equal: impl Fn(&Q, &T) -> bool, own: impl FnOnce(Q) -> T) -> Code {
        let hash = foldhash::quality::FixedState::default().hash_one(&value);
        let short = (hash >> 32) as u32;
        let spread = |short: u32| u64::from(short) << 32 | u64::from(short);
        // A model's `eq` may panic under the lock, which leaves the table consistent.
        let shard = self.shards[hash as usize % SHARDS].0.lock();
        let mut shard = shard.unwrap_or_else(PoisonError::into_inner);
        let same = |&(old, code): &(u32, Code)| old == short && equal(&value, self.get(code));
        match shard.entry(spread(short), same, |&(old, _)| spread(old)) {
            Entry::Occupied(entry) => entry.get().1,
            Entry::Vacant(entry) => {
                let index = self.values.push(own(value));
                let code = Code(u32::try_from(index).expect("fewer than 2^32 distinct values"));
                entry.insert((short, code));
                code
            }
        }
    }

    #[inline]
    pub fn get(&self, code: Code) -> &T {
        &self.values[code.index()]
    }

    pub fn len(&self) -> usize {
        self.values.count()
    }

    /// The value that was interned last.
    pub fn get_newest(&self) -> &T {
        &self.values[self.len() - 1]
    }
}
