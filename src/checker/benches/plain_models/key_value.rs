//! Nested `Vec`, `BTreeMap` and `BTreeSet`: a primary sends versioned writes to replicas, which keep the newest.

use stateright::{Model, Property};
use std::collections::{BTreeMap, BTreeSet};

const REPLICA_COUNT: usize = 2;
const WRITES_PER_KEY: [u32; 2] = [6, 5];

#[derive(Clone, Copy)]
pub struct KeyValue;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Update {
    replica: usize,
    key: usize,
    version: u32,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct State {
    primary: BTreeMap<usize, u32>,
    replicas: Vec<BTreeMap<usize, u32>>,
    in_flight: BTreeSet<Update>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Write(usize),
    Deliver(Update),
}

impl Model for KeyValue {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![State {
            primary: BTreeMap::new(),
            replicas: vec![BTreeMap::new(); REPLICA_COUNT],
            in_flight: BTreeSet::new(),
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let keys = (0..WRITES_PER_KEY.len()).filter(|key| state.primary.get(key) != Some(&WRITES_PER_KEY[*key]));
        actions.extend(keys.map(Action::Write));
        actions.extend(state.in_flight.iter().copied().map(Action::Deliver));
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut next = state.clone();
        match action {
            Action::Write(key) => {
                let version = next.primary.entry(key).or_default();
                *version += 1;
                next.in_flight.extend((0..REPLICA_COUNT).map(|replica| Update { replica, key, version: *version }));
            }
            Action::Deliver(update) => {
                next.in_flight.remove(&update);
                let version = next.replicas[update.replica].entry(update.key).or_default();
                *version = update.version.max(*version);
            }
        }
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("replicas converge", |_, state: &State| {
            !state.in_flight.is_empty() || state.replicas.iter().all(|replica| *replica == state.primary)
        })]
    }
}

impl super::Benchmark for KeyValue {
    fn is_goal(&self, state: &State) -> bool {
        state.replicas.iter().all(|replica| replica.values().eq(&WRITES_PER_KEY))
    }
}
