//! Reorders a scan's pages, which arrive from many buckets concurrently, into key order.

use rpstar_protocol::{Bound, Key, Range, Record, Termination};
use std::collections::BTreeMap;

/// With more than this buffered out of order, the scan continues with only its first gap.
const MAX_BUFFERED_BYTES: usize = if cfg!(test) { 100 } else { 32 << 20 };

pub struct ScanBuffer {
    pub termination: Termination,
    /// The undelivered part of the range that the machine was given.
    pub requested: Range,
    /// The end of the user's range.
    end: Bound,
    /// The pages that wait for lower keys, by their first key.
    pages: BTreeMap<Key, Vec<Record>>,
    buffered_bytes: usize,
}

fn count_bytes(records: &[Record]) -> usize {
    records.iter().map(|(key, value)| size_of::<Record>() + key.bytes().len() + value.bytes().len()).sum()
}

impl ScanBuffer {
    pub fn new(range: &Range, termination: Termination) -> Self {
        Self {
            termination,
            requested: range.clone(),
            end: range.high.clone(),
            pages: BTreeMap::new(),
            buffered_bytes: 0,
        }
    }

    pub fn insert(&mut self, records: Vec<Record>) {
        if let Some((first, _)) = records.first() {
            self.buffered_bytes += count_bytes(&records);
            self.pages.insert(first.clone(), records);
        }
    }

    /// Removes and returns the records up to `through`, all of which must have arrived.
    pub fn take_through(&mut self, through: Bound) -> Vec<Record> {
        let ready = Range::new(&Bound::Bottom, &through);
        let mut records: Vec<Record> = Vec::new();
        let mut is_sorted = true;
        while let Some(entry) = self.pages.first_entry().filter(|entry| ready.contains(entry.key())) {
            let mut page = entry.remove();
            self.buffered_bytes -= count_bytes(&page);
            self.insert(page.split_off(page.partition_point(|(key, _)| ready.contains(key))));
            match records.last() {
                // A page can enclose a smaller one that arrived before it.
                Some(last) => {
                    is_sorted &= page.first().is_none_or(|first| last < first);
                    records.extend(page);
                }
                None => records = page,
            }
        }
        if !is_sorted {
            records.sort();
        }
        self.requested.low = through;
        records
    }

    /// If too much is buffered, discards it and returns the range to request instead.
    pub fn narrow_range(&mut self, first_gap: Range) -> Option<Range> {
        (self.buffered_bytes > MAX_BUFFERED_BYTES).then(|| {
            self.pages.clear();
            self.buffered_bytes = 0;
            self.requested = first_gap;
            self.requested.clone()
        })
    }

    /// Returns the rest of the user's range, if any, once the requested range is delivered.
    pub fn widen_range(&mut self) -> Option<Range> {
        self.requested.high = self.end.clone();
        (!self.requested.is_empty()).then(|| self.requested.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_page(keys: &str) -> Vec<Record> {
        keys.bytes().map(|key| ([key][..].into(), "".into())).collect()
    }

    #[test]
    fn records_are_delivered_in_order_and_an_overflow_narrows_the_range() {
        let mut buffer = ScanBuffer::new(&Range::ALL, Termination::Deterministic);
        let to_bound = |key: &str| Bound::Key(key.into());
        [build_page("c"), build_page("adx"), build_page("yz")].into_iter().for_each(|page| buffer.insert(page));
        assert_eq!(buffer.take_through(to_bound("f")), build_page("acd"));
        let gap = Range { low: to_bound("f"), high: to_bound("m") };
        assert_eq!(buffer.narrow_range(gap.clone()), Some(gap));
        buffer.insert(build_page("g"));
        assert_eq!(buffer.take_through(to_bound("m")), build_page("g"));
        assert_eq!(buffer.widen_range(), Some(Range { low: to_bound("m"), high: Bound::Top }));
        assert_eq!((buffer.take_through(Bound::Top), buffer.widen_range()), (Vec::new(), None));
    }
}
