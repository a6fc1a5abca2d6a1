//! Seeded random walks, which find deep examples of reachability properties far sooner than breadth-first search.

use crate::property::proposition::PropositionTest;
use crate::space::traits::{Expander, Space, StateLabeler, Successors};
use crate::storage::interner::Code;
use crate::storage::layout::Layout;
use std::sync::Arc;

const MAX_WALK_LEN: usize = 400;

pub struct RandomWalker {
    expander: Box<dyn Expander>,
    labeler: Box<dyn StateLabeler>,
    /// The packed initial states.
    initial: Vec<Vec<u64>>,
    random: fastrand::Rng,
}

impl RandomWalker {
    pub fn new(space: Arc<dyn Space>, initial: &[Vec<Code>]) -> Self {
        let layout = Layout::of_widths(&vec![32; initial[0].len()]);
        let mut expander = space.clone().create_expander();
        let mut labeler = space.create_labeler();
        expander.set_layout(&layout);
        labeler.set_layout(&layout);
        let pack = |codes: &Vec<Code>| {
            let mut state = vec![0; layout.words];
            layout.pack(codes.iter().copied(), &mut state).expect("every code fits 32 bits");
            state
        };
        Self { expander, labeler, initial: initial.iter().map(pack).collect(), random: fastrand::Rng::with_seed(0) }
    }

    /// Takes one walk, and removes from `tests` those that a state on it passes. Returns the walk's length. A failure
    /// of the model ends the walk, and is left to the search to report.
    pub fn walk(&mut self, boundary: PropositionTest, tests: &mut Vec<(usize, PropositionTest)>) -> usize {
        let requested =
            tests.iter().map(|&(_, test)| test).chain([boundary]).map(PropositionTest::propositions).collect();
        let mut state = self.initial[self.random.usize(..self.initial.len())].clone();
        let mut successors = Successors::default();
        for len in 1..MAX_WALK_LEN {
            match self.labeler.label_state(&state, requested) {
                Ok(holding) if boundary.passes(holding) => tests.retain(|(_, test)| !test.passes(holding)),
                _ => return len,
            }
            successors.clear();
            if self.expander.expand(&state, &mut successors).is_err() || successors.labels.is_empty() {
                return len;
            }
            let start = self.random.usize(..successors.labels.len()) * state.len();
            let words = state.len();
            state.copy_from_slice(&successors.states[start..start + words]);
        }
        MAX_WALK_LEN
    }
}
