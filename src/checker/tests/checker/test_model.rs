//! A plain model made of function pointers, so that the engine is compiled once for all its tests.

use rpstar_checker::Search;
use stateright::{Model, Property};
use std::hash::{Hash, Hasher};

/// `Hash` skips `hidden`, which `PartialEq` compares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub counts: Vec<u32>,
    pub hidden: u32,
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.counts.hash(hasher);
    }
}

/// Counters that go up to `limit`. An action is the index of the counter to increment.
#[derive(Clone)]
pub struct Counters {
    pub counter_count: usize,
    pub limit: u32,
    /// In the initial state at each index, all counters have that value.
    pub initial_count: u32,
    pub reorder_actions: fn(&mut [usize]),
    /// Runs after the counter with this index was incremented.
    pub after_step: fn(&mut State, usize),
    pub boundary: fn(&State) -> bool,
    pub properties: Vec<Property<Self>>,
}

pub type Predicate = fn(&Counters, &State) -> bool;

impl Counters {
    pub fn new(counter_count: usize, limit: u32) -> Self {
        Self {
            counter_count,
            limit,
            initial_count: 1,
            reorder_actions: |_| {},
            after_step: |_, _| {},
            boundary: |_| true,
            properties: Vec::new(),
        }
    }

    pub fn always(mut self, name: &'static str, condition: Predicate) -> Self {
        self.properties.push(Property::always(name, condition));
        self
    }

    pub fn sometimes(mut self, name: &'static str, condition: Predicate) -> Self {
        self.properties.push(Property::sometimes(name, condition));
        self
    }

    pub fn eventually(mut self, name: &'static str, condition: Predicate) -> Self {
        self.properties.push(Property::eventually(name, condition));
        self
    }

    /// The search is not repeated exactly, so that its report is that of the fingerprints.
    pub fn into_search(self) -> Search<Self> {
        Search::plain(self).threads(2).max_states(1_000_000).exact_up_to(0)
    }

    pub fn into_exact_search(self) -> Search<Self> {
        self.into_search().exact()
    }
}

pub fn sort_counts(state: &State) -> State {
    let mut sorted = state.clone();
    sorted.counts.sort_unstable();
    sorted
}

pub fn sum_counts(state: &State) -> u32 {
    state.counts.iter().sum()
}

impl Model for Counters {
    type State = State;
    type Action = usize;

    fn init_states(&self) -> Vec<State> {
        Vec::from_iter(
            (0..self.initial_count).map(|count| State { counts: vec![count; self.counter_count], hidden: 0 }),
        )
    }

    fn actions(&self, _: &State, actions: &mut Vec<usize>) {
        actions.extend(0..self.counter_count);
        (self.reorder_actions)(actions);
    }

    fn next_state(&self, state: &State, index: usize) -> Option<State> {
        let mut next = (state.counts[index] < self.limit).then(|| state.clone())?;
        next.counts[index] += 1;
        (self.after_step)(&mut next, index);
        Some(next)
    }

    fn within_boundary(&self, state: &State) -> bool {
        (self.boundary)(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        self.properties.clone()
    }
}
