//! Which node of one level holds which range: an index node's entries, or a level of an image.
//!
//! For each key the higher [`RangeVersion`] wins. Among entries of the initial version, a node's λ never changes and
//! its Λ only shrinks, so an entry is known by its λ and the smaller Λ is the newer. No order of merging the entries
//! replaces a newer one with an older.

use super::batch::BatchQuery;
use super::iam::{Iam, Owner};
use super::message::Query;
use crate::types::{Bound, Key, Range, RangeSet, RangeVersion, ServerId, Write};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// Each node's owner and Λ, by its λ. Entries never overlap, but may leave gaps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Directory(BTreeMap<Bound, (Owner, Bound)>);

/// The result of looking up a query in a directory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Location {
    Listed(ServerId),
    /// In a gap, right of this node if of any.
    After(Option<ServerId>),
}

fn to_iam((low, (owner, high)): (&Bound, &(Owner, Bound))) -> Iam {
    (*owner, Range::new(low, high)).into()
}

impl Directory {
    /// The entries, in order.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Iam> {
        self.0.iter().map(to_iam)
    }

    /// The last entry that begins below `bound`.
    pub(super) fn find_entry_before(&self, bound: &Bound) -> Option<Iam> {
        self.0.range(..bound).next_back().map(to_iam)
    }

    /// At most `count` consecutive entries, with the one that holds `bound` near their middle.
    pub(super) fn list_entries_around(&self, bound: &Bound, count: usize) -> impl Iterator<Item = Iam> {
        let after = self.0.range(bound..).take(count / 2).count();
        let first = self.0.range(..bound).rev().take(count - after).last().map_or(bound, |(low, _)| low);
        self.0.range(first..).take(count).map(to_iam)
    }

    /// The entries that begin in `range`, after the last that begins below it.
    fn list_entries_from<'a>(&'a self, range: &'a Range) -> impl Iterator<Item = (&'a Bound, &'a (Owner, Bound))> {
        let first = self.0.range(..&range.low).next_back().map_or(&range.low, |(first, _)| first);
        self.0.range(first..).take_while(|(low, _)| **low < range.high)
    }

    pub(super) fn merge(&mut self, iam: &Iam) {
        // Most replies repeat a known entry.
        if self.0.get(&iam.range.low).is_some_and(|(owner, high)| *owner == iam.owner() && *high == iam.range.high) {
        } else if iam.version == RangeVersion::INITIAL {
            self.keep_smallest(iam);
        } else {
            self.overwrite_older(iam);
        }
    }

    fn keep_smallest(&mut self, iam: &Iam) {
        let Range { low, high } = &iam.range;
        let mut high = high;
        if self.0.range(..=low).next_back().is_some_and(|(_, (owner, end))| owner.version > iam.version && end > low) {
            return;
        }
        // The node's own entry, if it has one, ends no later than the next begins.
        if let Some((next_low, (_, known_high))) = self.0.range(low..).next() {
            high = high.min(if next_low == low { known_high } else { next_low });
        }
        let high = high.clone();
        self.0.insert(low.clone(), (iam.owner(), high));
        if let Some((_, (_, left_high))) = self.0.range_mut(..low).next_back().filter(|(_, (_, high))| high > low) {
            *left_high = low.clone();
        }
    }

    fn overwrite_older(&mut self, iam: &Iam) {
        let mut newest_parts = RangeSet::of(&iam.range);
        for entry in Vec::from_iter(self.list_entries_from(&iam.range).map(to_iam)) {
            if entry.version > iam.version {
                newest_parts.remove(&entry.range);
            } else {
                self.0.remove(&entry.range.low);
                // An entry of the initial version is known by its λ, so what it had above `iam` becomes a gap.
                let [below, above] = iam.range.outside();
                let sides = [below].into_iter().chain((entry.version != RangeVersion::INITIAL).then_some(above));
                let rest = sides.filter_map(|side| side.intersection(&entry.range));
                self.0.extend(rest.map(|part| (part.low, (entry.owner(), part.high))));
            }
        }
        self.0.extend(newest_parts.within(&iam.range).into_iter().map(|part| (part.low, (iam.owner(), part.high))));
    }

    /// Drops the entries from `bound` up.
    pub(super) fn truncate(&mut self, bound: &Bound) {
        self.0.split_off(bound);
    }

    /// Drops the entries that have no key in `range`.
    pub(super) fn retain_overlapping(&mut self, range: &Range) {
        self.0.retain(|low, (_, high)| *low < range.high && *high > range.low);
    }

    fn locate_key(&self, key: &Key) -> Location {
        match self.0.range(..Bound::Key(key.clone())).next_back() {
            Some((_, (owner, high))) if !high.is_below(key) => Location::Listed(owner.address),
            left => Location::After(left.map(|(_, (owner, _))| owner.address)),
        }
    }

    /// Calls `visit` with each part of `query` and its location.
    pub(super) fn locate(&self, query: Query, visit: &mut dyn FnMut(Query, Location)) {
        match query {
            Query::Scan(ref range, _) => self.locate_range(range, &query, visit),
            Query::Batch(queries) => self.locate_batch(queries, visit),
            Query::Get(ref key) | Query::Ticket(ref key) | Query::Write(Write { ref key, .. }, _) => {
                let location = self.locate_key(key);
                visit(query, location);
            }
        }
    }

    fn locate_range(&self, range: &Range, query: &Query, visit: &mut dyn FnMut(Query, Location)) {
        let mut visit_part = |from, through, location| {
            if let Some(part) = query.within(&Range::new(from, through)) {
                visit(part, location);
            }
        };
        let mut left = None;
        let mut reached = &Bound::Bottom;
        for (low, (owner, high)) in self.list_entries_from(range) {
            visit_part(reached, low, Location::After(left));
            visit_part(low, high, Location::Listed(owner.address));
            (left, reached) = (Some(owner.address), high);
        }
        visit_part(reached, &Bound::Top, Location::After(left));
    }

    fn locate_batch(&self, queries: Vec<BatchQuery>, visit: &mut dyn FnMut(Query, Location)) {
        let first_entry = queries.first().and_then(|query| self.find_entry_before(&Bound::Key(query.key.clone())));
        if let Some(entry) = first_entry.filter(|entry| queries.iter().all(|query| entry.range.contains(&query.key))) {
            return visit(Query::Batch(queries), Location::Listed(entry.address));
        }
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        queries.into_iter().for_each(|query| parts.entry(self.locate_key(&query.key)).or_default().push(query));
        parts.into_iter().for_each(|(location, part)| visit(Query::Batch(part), location));
    }
}
