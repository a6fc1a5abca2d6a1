//! Proves liveness without the edges, so that the search can continue depth-first.
//!
//! # Soundness
//!
//! A graph is *graded* if every step that changes the state leads one level deeper. It then has no cycle, so each run
//! of a finite graph ends by stuttering in a state where no fair action changes it. If every such state meets a goal,
//! the goal holds from some point on in every fair run, which satisfies each temporal operator.
//!
//! The breadth-first search checks this of its levels here, and the depth-first search of the later ones. At the first
//! exception, the analysis of the whole graph decides instead.

use crate::search::graph::Node;
use crate::storage::store::StateId;

pub struct GradingCheck {
    is_refuted: bool,
    /// For each liveness claim, whether its trigger has held, so that the claim is not vacuous.
    is_triggered: Vec<bool>,
}

impl GradingCheck {
    pub fn new(claim_count: usize) -> Self {
        Self { is_refuted: false, is_triggered: vec![false; claim_count] }
    }

    /// Checks expanded states, and the `targets` of their steps. The next level starts at id `next_level_start`.
    pub fn record_nodes(&mut self, nodes: &[Node], targets: &[StateId], next_level_start: usize) {
        // A state outside the boundary has the lowest id.
        self.is_refuted = self.is_refuted || targets.iter().any(|target| target.index() < next_level_start);
        for (claim, is_triggered) in self.is_triggered.iter_mut().enumerate() {
            self.is_refuted = self.is_refuted || nodes.iter().any(|it| it.may_stutter() && !it.meets_goal(claim));
            *is_triggered = *is_triggered || nodes.iter().any(|node| node.is_triggered(claim));
        }
    }

    /// Whether every claim holds, and none vacuously, unless a later level has an exception.
    pub fn is_passed(&self) -> bool {
        !self.is_refuted && self.is_triggered.iter().all(|&is_triggered| is_triggered)
    }
}
