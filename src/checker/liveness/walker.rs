//! The interface through which a counterexample is replayed on the model.

use crate::space::traits::FairnessConstraint;
use crate::storage::store::StateId;

/// A replay on the model, with the model's types erased.
pub trait Walker {
    /// Moves to the first state that `accept` accepts: an initial state on the first call, then a successor.
    fn step(&mut self, accept: &dyn Fn(StateId) -> bool) -> Option<StateId>;
    /// Takes the first step that satisfies `constraint` and whose target `accept` accepts.
    fn take_fair_step(&mut self, constraint: FairnessConstraint, accept: &dyn Fn(StateId) -> bool) -> Option<StateId>;
    /// The fairness constraints of the steps enabled in the current state, in the model's order.
    fn list_constraints(&self) -> Vec<FairnessConstraint>;
    /// The fairness constraint that the last step satisfied.
    fn last_constraint(&self) -> Option<FairnessConstraint>;
    fn step_count(&self) -> usize;
}
