//! Checks the safety properties along one long run, simulated or real.

use super::definition::Family;
use super::invariants::Invariants;
use crate::workload::MAX_OPEN_REQUESTS;
use rpstar_properties::{Event, History, PropertyViolation};
use rpstar_protocol::Key;
use std::collections::BTreeSet;

/// An invariant check costs about one step for each item that it reads. So a system with fewer items than this is
/// checked after every change, and a large one after twice as many steps as it has items.
const SMALL_SYSTEM_ITEMS: u64 = 64;

/// Records every event of a run, and periodically checks the invariants of all stores.
pub struct Monitor {
    history: History,
    skipped_keys: BTreeSet<Key>,
    steps_since_check: u64,
    steps_between_checks: u64,
}

impl Monitor {
    /// A monitor that starts from `history`, and does not check requests for `skipped_keys`.
    pub fn new(history: History, skipped_keys: Vec<Key>) -> Self {
        Self {
            history,
            skipped_keys: skipped_keys.into_iter().collect(),
            steps_since_check: 0,
            steps_between_checks: 0,
        }
    }

    /// The history so far.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The keys whose requests are not checked.
    pub fn skipped_keys(&self) -> &BTreeSet<Key> {
        &self.skipped_keys
    }

    /// Fails if `event` violates a property.
    pub fn record_event(&mut self, event: &Event) -> Result<(), PropertyViolation> {
        let key = match event {
            Event::Invoked(_, operation) => operation.key(),
            Event::Received(_, (key, _)) => Some(key),
            _ => None,
        };
        if let Some(key) = key {
            if matches!(event, Event::Invoked(..)) && self.history.count_open_requests(key) >= MAX_OPEN_REQUESTS {
                self.history.forget(key);
                self.skipped_keys.insert(key.clone());
            }
            if self.skipped_keys.contains(key) {
                return Ok(());
            }
        }
        self.history.record(event).map_or(Ok(()), Err)
    }

    /// Counts a step, and returns whether [`Self::check_invariants`] is due.
    pub fn count_step(&mut self, changed_a_store: bool) -> bool {
        self.steps_since_check += 1;
        changed_a_store && self.steps_since_check > self.steps_between_checks
    }

    /// Fails if `stores`, a consistent snapshot of all servers, violate an invariant.
    pub fn check_invariants<F: Family>(
        &mut self,
        config: &F::Config,
        stores: &[&F::Store],
    ) -> Result<(), PropertyViolation> {
        let stored_items: usize = stores.iter().map(|store| 1 + F::count_records(store)).sum();
        let item_count = stored_items.max(self.history.key_count()) as u64;
        self.steps_since_check = 0;
        self.steps_between_checks = (item_count / SMALL_SYSTEM_ITEMS).pow(2).min(2 * item_count);
        Invariants::find_violation(Some(&self.history), &mut |_, _| true, |it| F::check_invariants(config, stores, it))
            .map_or(Ok(()), Err)
    }
}
