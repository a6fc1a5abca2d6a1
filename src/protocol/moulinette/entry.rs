//! Entries, their versions, and pages of them.

use crate::types::{Bound, CallerId, Key, Outcome, RequestId, Sequence, ServerId, Size, Value};
use alloc::collections::binary_heap::PeekMut;
use alloc::collections::{BTreeMap, BinaryHeap};
use alloc::vec::Vec;
use core::cmp::Reverse;
use serde::{Deserialize, Serialize};

/// Orders the writes to one key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version {
    /// One more than the highest that its writer read.
    pub number: u64,
    /// Distinguishes two writers that read the same version.
    pub writer: Option<RequestId>,
}

impl Version {
    const RECOVERY_WRITER: RequestId = RequestId { caller: CallerId(u64::MAX), sequence: Sequence(u64::MAX) };

    /// The version of the tombstone that replaces this lost one. It is below that of any put that has read this one.
    pub(super) fn to_recovery(self) -> Self {
        Self { writer: Some(Self::RECOVERY_WRITER), ..self }
    }

    /// Whether it is that of a tombstone that has replaced a lost version.
    pub fn is_recovery(self) -> bool {
        self == self.to_recovery()
    }
}

/// What a CL stores for a version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Content {
    /// No copy: records only that R other CLs have held one.
    Stub,
    /// A copy of a revocation.
    Tombstone,
    /// A copy of a value.
    Value(Value),
    /// Only in a report: a copy whose value is left out.
    Omitted,
}

/// The source's ACE. Of two entries for one key, the greater is the one to keep.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Entry {
    /// Its version.
    pub version: Version,
    /// Its content.
    pub content: Content,
}

impl Entry {
    /// Whether it is more than a stub.
    pub fn is_copy(&self) -> bool {
        self.content != Content::Stub
    }

    /// Whether it is a value or a tombstone.
    pub(super) fn has_content(&self) -> bool {
        matches!(self.content, Content::Value(_) | Content::Tombstone)
    }

    /// What a get returns for it, if it has content.
    pub(super) fn to_outcome(&self) -> Option<Outcome> {
        self.has_content().then(|| self.value().cloned().map_or(Outcome::Absent, Outcome::Found))
    }

    /// Its value, if it has one.
    pub fn value(&self) -> Option<&Value> {
        if let Content::Value(value) = &self.content { Some(value) } else { None }
    }

    /// Whether it should replace `held`.
    pub(super) fn supersedes(&self, held: Option<&Self>) -> bool {
        held.is_none_or(|held| (self.version, self.is_copy()) > (held.version, held.is_copy()))
    }

    /// Becomes equal to `other`, and reuses the memory of its value if it can.
    pub(super) fn assign(&mut self, other: &Self) {
        self.version = other.version;
        match (&mut self.content, &other.content) {
            (Content::Value(own), Content::Value(value)) => own.assign(value),
            (own, content) => *own = content.clone(),
        }
    }

    /// The stub of `version`.
    pub fn stub(version: Version) -> Self {
        Self { version, content: Content::Stub }
    }

    /// The tombstone with `version`.
    pub fn tombstone(version: Version) -> Self {
        Self { version, content: Content::Tombstone }
    }
}

/// An entry with its key.
pub type Item = (Key, Entry);

/// The source's count of copies on one CL. Above 1, it asks for the entry to be spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Counter(pub u32);

impl Counter {
    /// A single copy.
    pub const ONE: Self = Self(1);
}

/// A copy, as a census lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CopyMetadata {
    /// Its version.
    pub version: Version,
    /// Its counter.
    pub counter: Counter,
}

/// All of a CL's items from some key up to a bound.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Page<T> {
    /// The items, in key order.
    pub items: Vec<(Key, T)>,
    /// The bound.
    pub through: Bound,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { items: Vec::new(), through: Bound::Top }
    }
}

impl<T> Page<T> {
    /// Bounds the keys scanned for each item of a page, and so the duration of a step.
    const SCANNED_KEYS_PER_ITEM: usize = 64;

    /// The first page of `candidates`, which end at `end`. `pick` returns a key's item, and its
    /// size in bytes without the key.
    pub(super) fn of<'a, C>(
        candidates: impl Iterator<Item = (&'a Key, C)>,
        end: &Bound,
        limit: Size,
        pick: impl Fn(&Key, C) -> Option<(T, usize)>,
    ) -> Self {
        let mut items = Vec::with_capacity(candidates.size_hint().1.unwrap_or(0).min(limit.items));
        let mut bytes = 0;
        let mut candidates = candidates.enumerate().peekable();
        while let Some((scanned_count, (key, candidate))) = candidates.next() {
            if let Some((item, size)) = pick(key, candidate) {
                bytes += key.bytes().len() + size;
                items.push((key.clone(), item));
            }
            let is_full = items.len() >= limit.items || bytes >= limit.bytes;
            if (is_full || scanned_count / Self::SCANNED_KEYS_PER_ITEM >= limit.items) && candidates.peek().is_some() {
                return Self { items, through: Bound::Key(key.clone()) };
            }
        }
        Self { items, through: end.clone() }
    }

    /// Merges several CLs' pages up to their lowest bound. `combine` receives each key's items in the
    /// order of `pages`.
    pub(super) fn merge<'a, U>(
        pages: impl Iterator<Item = (ServerId, &'a Self)> + Clone,
        combine: impl Fn(&[(ServerId, &'a T)]) -> U,
    ) -> Page<U>
    where
        T: 'a,
    {
        let through = pages.clone().map(|(_, page)| &page.through).min().cloned().unwrap_or(Bound::Top);
        let runs = pages.map(|(server, page)| (server, page.items.iter().map(|(key, item)| (key, item))));
        let mut items = Vec::new();
        merge_runs(runs, |key| !through.is_below(key), |key, versions| items.push((key.clone(), combine(versions))));
        Page { items, through }
    }
}

/// Merges runs that are sorted by key, while `is_included` holds. `visit` receives each key's items in the order of
/// `runs`.
#[inline]
pub(super) fn merge_runs<K: Ord + Copy, T>(
    runs: impl Iterator<Item = (ServerId, impl Iterator<Item = (K, T)>)>,
    is_included: impl Fn(K) -> bool,
    mut visit: impl FnMut(K, &[(ServerId, T)]),
) {
    let mut runs = Vec::from_iter(runs.map(|(server, run)| (server, run.peekable())));
    let first_keys = runs.iter_mut().enumerate().filter_map(|(index, (_, run))| Some(Reverse((run.peek()?.0, index))));
    let mut heads = BinaryHeap::from_iter(first_keys);
    let mut versions = Vec::new();
    while let Some(&Reverse((key, _))) = heads.peek().filter(|head| is_included(head.0.0)) {
        versions.clear();
        while let Some(mut head) = heads.peek_mut().filter(|head| versions.is_empty() || head.0.0 == key) {
            let Reverse((_, index)) = *head;
            let (server, run) = &mut runs[index];
            versions.extend(run.next().map(|(_, item)| (*server, item)));
            match run.peek() {
                Some(&(next_key, _)) => *head = Reverse((next_key, index)),
                None => drop(PeekMut::pop(head)),
            }
        }
        visit(key, &versions);
    }
}

/// Counts how often a CL has been given a new, empty store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

/// The latest known incarnation of each CL that has been replaced.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Incarnations(pub(super) BTreeMap<ServerId, Incarnation>);

impl Incarnations {
    /// The incarnation of `server`.
    pub fn of(&self, server: ServerId) -> Incarnation {
        self.0.get(&server).copied().unwrap_or_default()
    }

    /// The CLs that have been replaced.
    pub fn servers(&self) -> impl Iterator<Item = ServerId> {
        self.0.keys().copied()
    }

    /// The incarnations that are higher than in `known`.
    pub(super) fn list_newer_than(&self, known: &Self) -> Vec<(ServerId, Incarnation)> {
        self.0.iter().map(|(&server, &it)| (server, it)).filter(|&(server, it)| it > known.of(server)).collect()
    }
}
