//! A bucket's records, and the limits on them.

use super::callers::Callers;
use crate::rp::{Page, Records};
use crate::types::{Bound, Key, Range, Record, Size};
use serde::{Deserialize, Serialize};

/// The records of a range, and the last results of those who wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bucket {
    pub(super) records: Records,
    pub(super) callers: Callers,
}

impl Bucket {
    /// The records.
    pub fn records(&self) -> &Records {
        &self.records
    }

    /// Whether the table of callers has ever evicted one.
    pub fn has_evicted(&self) -> bool {
        self.callers.floor().is_some()
    }

    /// A single record cannot be split, however large.
    pub(super) fn exceeds(&self, limit: Size) -> bool {
        self.records.len() > limit.items || self.records.bytes() > limit.bytes && self.records.len() > 1
    }

    /// Whether a new record of `record_bytes` fits under `cap`.
    pub(in crate::rp) fn has_room(&self, cap: Size, record_bytes: usize) -> bool {
        self.records.len() < cap.items && self.records.bytes() + record_bytes <= cap.bytes
    }

    /// Whether a write would make the bucket grow beyond `cap`.
    pub(super) fn would_exceed(&self, cap: Size, key: &Key, old: Option<&[u8]>, new: Option<&[u8]>) -> bool {
        let bytes = |value: Option<&[u8]>| value.map_or(0, |value| key.bytes().len() + value.len());
        let added = bytes(new).saturating_sub(bytes(old));
        old.is_none() && new.is_some() && self.records.len() >= cap.items
            || added > 0 && self.records.bytes() + added > cap.bytes
    }

    /// Slide 8's Cm. Of two middle keys it is the lower.
    pub(super) fn middle_key(&self) -> Option<Key> {
        self.records.pairs().nth(self.records.len().checked_sub(1)? / 2).map(|(key, _)| key.into())
    }

    pub(super) fn within<'a>(&'a self, range: &'a Range) -> impl Iterator<Item = Record> {
        self.records.within(range).map(|(key, value)| (key.into(), value.into()))
    }

    /// The first records of `range`. A truncated page ends at its last key.
    pub(super) fn read_page(&self, range: &Range, limit: Size) -> Page {
        let (records, is_truncated) = self.records.read_page(range, limit);
        let (high, more_through) = match is_truncated.then(|| records.pairs().last()).flatten() {
            Some((last, _)) => (Bound::Key(last.into()), Some(range.high.clone())),
            None => (range.high.clone(), None),
        };
        Page { covered: Range { low: range.low.clone(), high }, records, more_through }
    }
}
