//! Evaluates a family's one list of invariants: all of them for a monitor, or one at a time for the checker.

use rpstar_properties::{History, Property, PropertyViolation};
use rpstar_protocol::Key;
use std::borrow::Borrow;

/// The part of a state that an invariant reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InvariantInputs {
    Stores,
    StoresAndHistory,
    History,
}

/// Receives the invariants that [`Family::check_invariants`](super::Family::check_invariants) declares, and runs
/// those that are selected until one is violated.
pub struct Invariants<'a> {
    history: Option<&'a History>,
    is_selected: &'a mut dyn FnMut(Property, InvariantInputs) -> bool,
    violation: Option<PropertyViolation>,
}

impl<'a> Invariants<'a> {
    /// Runs `declare`. `history` must be given if `is_selected` selects an invariant that reads it.
    pub(crate) fn find_violation(
        history: Option<&'a History>,
        is_selected: &'a mut dyn FnMut(Property, InvariantInputs) -> bool,
        declare: impl FnOnce(&mut Self),
    ) -> Option<PropertyViolation> {
        let mut invariants = Self { history, is_selected, violation: None };
        declare(&mut invariants);
        invariants.violation
    }

    fn should_run(&mut self, property: Property, inputs: InvariantInputs) -> bool {
        self.violation.is_none() && (self.is_selected)(property, inputs)
    }

    fn get_history(&self) -> &'a History {
        self.history.expect("a selected invariant reads the history")
    }

    /// An invariant of the stores alone.
    pub fn check_stores(&mut self, property: Property, holds: impl FnOnce() -> bool) {
        if self.should_run(property, InvariantInputs::Stores) && !holds() {
            self.violation = Some(property.into());
        }
    }

    /// An invariant of the history alone.
    pub fn check_history(&mut self, property: Property, holds: impl FnOnce(&'a History) -> bool) {
        if self.should_run(property, InvariantInputs::History) && !holds(self.get_history()) {
            self.violation = Some(property.into());
        }
    }

    /// An invariant of the stores and the history. `find_key` returns the key for which it is violated.
    pub fn check_keys<K: Borrow<Key>>(&mut self, property: Property, find_key: impl FnOnce(&'a History) -> Option<K>) {
        if self.should_run(property, InvariantInputs::StoresAndHistory) {
            self.violation = find_key(self.get_history()).map(|key| PropertyViolation::at(property, key.borrow()));
        }
    }
}
