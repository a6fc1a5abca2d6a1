//! Intervals of keys.

use super::bytes::{Key, MAX_KEY_BYTES};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Bound::{Excluded, Unbounded};
use serde::{Deserialize, Serialize};

/// An end of a range.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Bound {
    /// −∞.
    Bottom,
    /// A key.
    Key(Key),
    /// +∞.
    Top,
}

impl Bound {
    /// Whether `key` lies above it.
    #[inline]
    pub fn is_below(&self, key: &Key) -> bool {
        match self {
            Self::Bottom => true,
            Self::Key(bound) => bound < key,
            Self::Top => false,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bottom => f.write_str("−∞"),
            Self::Key(key) => key.fmt(f),
            Self::Top => f.write_str("+∞"),
        }
    }
}

/// The keys above `low`, up to and including `high`: the slides' (λ, Λ].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Range {
    /// λ, which lies outside.
    pub low: Bound,
    /// Λ, which lies inside.
    pub high: Bound,
}

impl Range {
    /// Every key.
    pub const ALL: Self = Self { low: Bound::Bottom, high: Bound::Top };

    /// (`low`, `high`].
    pub fn new(low: &Bound, high: &Bound) -> Self {
        Self { low: low.clone(), high: high.clone() }
    }

    /// The keys, of at most [`MAX_KEY_BYTES`], that begin with `prefix`.
    pub fn with_prefix(prefix: &[u8]) -> Self {
        let last_with = |start: &[u8]| {
            let mut key = start.to_vec();
            key.resize(MAX_KEY_BYTES.max(start.len()), u8::MAX);
            Bound::Key(key[..].into())
        };
        let low = match prefix.split_last() {
            None => return Self::ALL,
            Some((0, start)) => Bound::Key(start.into()),
            Some((last, start)) => last_with(&[start, &[last - 1]].concat()),
        };
        Self { low, high: last_with(prefix) }
    }

    /// Whether `low >= high`.
    pub fn is_empty(&self) -> bool {
        self.low >= self.high
    }

    /// Whether `key` lies in it.
    #[inline]
    pub fn contains(&self, key: &Key) -> bool {
        self.low.is_below(key) && !self.high.is_below(key)
    }

    /// Whether all of `other` lies in it.
    pub fn encloses(&self, other: &Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// The intersection, unless it is empty.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let low = (&self.low).max(&other.low);
        let high = (&self.high).min(&other.high);
        (low < high).then(|| Self::new(low, high))
    }

    /// The part of `map` that lies in it.
    pub fn of<'a, T>(&'a self, map: &'a BTreeMap<Key, T>) -> impl Iterator<Item = (&'a Key, &'a T)> + Clone {
        let start = if let Bound::Key(low) = &self.low { Excluded(low) } else { Unbounded };
        map.range((start, Unbounded)).take_while(|(key, _)| self.contains(key))
    }

    /// The keys below it, and those above.
    pub fn outside(&self) -> [Self; 2] {
        [Self::new(&Bound::Bottom, &self.low), Self::new(&self.high, &Bound::Top)]
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}]", self.low, self.high)
    }
}

/// Orders the RP\* nodes that have held a key, on one level.
///
/// A range has the initial version until a merge or a reused server touches it. Until then it has only shrunk, so the
/// smaller range is the newer. From then on each change raises the version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RangeVersion(pub u64);

impl RangeVersion {
    /// The version of a range that has only been split.
    pub const INITIAL: Self = Self(0);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The version of both halves after a split.
    pub(crate) fn after_split(self) -> Self {
        if self == Self::INITIAL { self } else { self.next() }
    }
}

/// Disjoint ranges: each one's `low`, by its `high`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct RangeSet(BTreeMap<Bound, Bound>);

impl RangeSet {
    pub fn of(range: &Range) -> Self {
        Self((!range.is_empty()).then(|| (range.high.clone(), range.low.clone())).into_iter().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<Range> {
        self.0.first_key_value().map(|(high, low)| Range::new(low, high))
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.0.range(Bound::Key(key.clone())..).next().is_some_and(|(_, low)| low.is_below(key))
    }

    fn find_overlapping<'a>(&'a self, range: &'a Range) -> impl Iterator<Item = Range> + 'a {
        let from_low = self.0.range((Excluded(&range.low), Unbounded));
        from_low.take_while(|(_, low)| **low < range.high).map(|(high, low)| Range::new(low, high))
    }

    /// The parts of the set that lie in `range`.
    pub fn within(&self, range: &Range) -> Vec<Range> {
        self.find_overlapping(range).filter_map(|member| member.intersection(range)).collect()
    }

    /// Removes `range`, and returns the parts of it that were in the set.
    pub fn remove(&mut self, range: &Range) -> Vec<Range> {
        let removed = self.within(range);
        for part in &removed {
            let (high, low) = self.0.range(&part.high..).next().expect("a part lies in a member");
            let member = Range::new(low, high);
            self.0.remove(&member.high);
            let rest = part.outside().into_iter().filter_map(|side| side.intersection(&member));
            self.0.extend(rest.map(|rest| (rest.high, rest.low)));
        }
        removed
    }
}
