//! The interface through which the liveness analysis reads a search's result.

use crate::search::explored::ExploredSpace;
use crate::search::graph::EdgeLog;
use crate::space::traits::{FairnessConstraint, Label};
use crate::storage::store::StateId;

pub trait GraphSource {
    /// An exclusive upper bound on the state ids.
    fn id_bound(&self) -> usize;
    fn list_initial_states(&self) -> Vec<StateId>;
    fn take_edge_logs(&mut self) -> Vec<EdgeLog>;
    /// Appends the steps from the expanded state `id`, self-loops included, with labels that identify their actions.
    fn list_steps(&mut self, id: StateId, out: &mut Vec<(Label, Option<StateId>)>);
    fn get_constraint(&self, label: Label) -> Option<FairnessConstraint>;
}

impl GraphSource for ExploredSpace {
    fn id_bound(&self) -> usize {
        self.store.id_bound()
    }

    fn list_initial_states(&self) -> Vec<StateId> {
        self.level(0).iter().flat_map(|span| span.ids()).collect()
    }

    fn take_edge_logs(&mut self) -> Vec<EdgeLog> {
        self.take_edges()
    }

    fn list_steps(&mut self, id: StateId, out: &mut Vec<(Label, Option<StateId>)>) {
        self.steps(id, out);
    }

    fn get_constraint(&self, label: Label) -> Option<FairnessConstraint> {
        self.space.get_constraint(label)
    }
}
