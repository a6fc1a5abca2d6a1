//! The table that lets a bucket run each write exactly once.
//!
//! The table has a cap, so it evicts. Each write's stamp is above its ticket, and the floor is the
//! last stamp evicted. A write of an unknown caller whose ticket is at least the floor therefore
//! cannot have run before. Neither does a caller's row prove that a later write has not run: the row may be
//! from another part of the same batch, or from a bucket that this one has absorbed.

use crate::rp::{Clock, Item, SavedOutcome, SavedResult};
use crate::types::CallerId;
use alloc::collections::btree_map::Entry;
use alloc::collections::{BTreeMap, BTreeSet};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Callers {
    last: BTreeMap<CallerId, SavedResult>,
    by_stamp: BTreeSet<(Clock, CallerId)>,
    floor: Option<Clock>,
}

impl Callers {
    pub fn len(&self) -> usize {
        self.last.len()
    }

    pub fn last_write(&self, caller: CallerId) -> Option<&SavedResult> {
        self.last.get(&caller)
    }

    /// The highest stamp given so far.
    pub fn clock(&self) -> Clock {
        self.by_stamp.last().map(|(stamp, _)| *stamp).max(self.floor).unwrap_or_default()
    }

    pub fn floor(&self) -> Option<Clock> {
        self.floor
    }

    pub fn raise_floor(&mut self, floor: Clock) {
        self.floor = self.floor.max(Some(floor));
    }

    /// Keeps a caller's later request, and unites the parts of one batch.
    pub fn save(&mut self, saved: &SavedResult) {
        let caller = saved.id.caller;
        let row = match self.last.entry(caller) {
            Entry::Vacant(entry) => entry.insert(saved.clone()),
            Entry::Occupied(entry) if entry.get().id > saved.id => return,
            Entry::Occupied(entry) => {
                let row = entry.into_mut();
                self.by_stamp.remove(&(row.stamp, caller));
                match (&mut row.outcome, &saved.outcome) {
                    _ if row.id < saved.id => *row = saved.clone(),
                    (SavedOutcome::Batch(outcomes), SavedOutcome::Batch(more)) => outcomes.extend(more),
                    _ => {}
                }
                row.stamp = row.stamp.max(saved.stamp);
                row
            }
        };
        self.by_stamp.insert((row.stamp, caller));
    }

    pub fn evict_oldest(&mut self) {
        if let Some((stamp, caller)) = self.by_stamp.pop_first() {
            self.last.remove(&caller);
            self.raise_floor(stamp);
        }
    }

    pub fn items(&self) -> impl Iterator<Item = Item> {
        self.floor.map(Item::Floor).into_iter().chain(self.last.values().cloned().map(Item::Caller))
    }
}
