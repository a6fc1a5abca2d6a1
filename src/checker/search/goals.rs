//! What a search looks for.

use crate::property::proposition::{PropositionSet, PropositionTest};

/// The tests that a search evaluates, and its bounds.
#[derive(Clone)]
pub struct SearchGoals {
    /// The first state to pass each of these is a discovery.
    pub target_tests: Vec<PropositionTest>,
    /// The indices in `target_tests` of the tests that are safety violations.
    pub violations: Vec<usize>,
    /// Each liveness claim's trigger and goal.
    pub liveness: Vec<(PropositionTest, PropositionTest)>,
    pub boundary: PropositionTest,
    pub max_states: usize,
    pub max_depth: usize,
}

impl SearchGoals {
    pub fn collect_liveness_propositions(&self) -> PropositionSet {
        self.liveness.iter().map(|(trigger, goal)| trigger.propositions() | goal.propositions()).collect()
    }

    /// The propositions of the target tests and of the boundary.
    pub fn collect_target_propositions(&self) -> PropositionSet {
        self.target_tests.iter().chain([&self.boundary]).map(|test| test.propositions()).collect()
    }
}
