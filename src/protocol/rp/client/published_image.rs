//! The image as the slides update it, rule for rule. Its result depends on the order of replies.

use super::row::Row;
use crate::rp::{Iam, Level, PathNode, Query};
use crate::types::{Bound, Range, ServerId};
use alloc::collections::BTreeSet;
use alloc::vec::Vec;

/// Slide 15's table T.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table(BTreeSet<Row>);

impl Table {
    pub fn new() -> Self {
        Self([Row { high: Bound::Top, address: Some(ServerId(0)) }].into())
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.0.iter()
    }

    /// Slide 16.
    pub fn address(&self, query: &Query, visit: &mut dyn FnMut(Query, Option<ServerId>)) {
        let mut low = &Bound::Bottom;
        for row in self.rows().chain([&Row { high: Bound::Top, address: None }]) {
            if let Some(part) = query.within(&Range::new(low, &row.high)) {
                visit(part, row.address);
            }
            low = &row.high;
        }
    }

    fn has_bound(&self, bound: &Bound) -> bool {
        self.rows().any(|row| row.high == *bound)
    }

    fn take(&mut self, predicate: impl Fn(&Row) -> bool) -> Option<Row> {
        let row = self.rows().find(|row| predicate(row))?.clone();
        self.0.take(&row)
    }

    /// Slide 19. Rule 1 refers to any address, and rule 2 to the IAM's.
    pub fn apply_iam(&mut self, Iam { address, range, .. }: &Iam) {
        let new = Row { high: range.high.clone(), address: Some(*address) };
        if range.low != Bound::Bottom && !self.has_bound(&range.low) {
            self.0.insert(Row { high: range.low.clone(), address: None });
        }
        let outdated = self.take(|row| row.address == new.address && row.high > new.high);
        if outdated.is_some_and(|row| row.high == Bound::Top) {
            self.0.insert(Row { high: Bound::Top, address: None });
        }
        self.take(|row| row.address.is_none() && row.high == new.high);
        self.0.insert(new);
    }

    /// Slide 37: the index nodes, from the bottom up.
    pub fn apply_ia_tree(&mut self, tree: &[PathNode]) {
        let mut nodes: Vec<&PathNode> = tree.iter().collect();
        nodes.sort_by_key(|node| node.level);
        for node in nodes {
            for entry in &node.entries {
                let new = Row { high: entry.range.high.clone(), address: Some(entry.address) };
                let applies = if !self.has_bound(&new.high) {
                    true
                } else if node.level == Level::BUCKET.above() {
                    self.remove_rows_for_bucket(&new)
                } else {
                    self.remove_rows_for_index_node(&new, &entry.range.low, &node.node.range.high)
                };
                self.0.extend(applies.then_some(new));
            }
        }
    }

    /// Slide 38, where T has the bound already.
    fn remove_rows_for_bucket(&mut self, new: &Row) -> bool {
        self.take(|row| row.address == new.address && row.high != new.high).is_some()
            || self.take(|row| row.high == new.high && row.address != new.address).is_some()
    }

    /// Slide 39, where T has the bound already.
    fn remove_rows_for_index_node(&mut self, new: &Row, entry_low: &Bound, node_high: &Bound) -> bool {
        let predecessor = self.rows().map(|row| &row.high).filter(|high| **high < new.high).max();
        new.high == *node_high
            && new.high != Bound::Top
            && predecessor.unwrap_or(&Bound::Bottom) <= entry_low
            && self.take(|row| row.high == new.high && row.address != new.address).is_some()
    }
}
