//! A small `Copy` state: dining philosophers, of whom the last takes the forks in the opposite order.

use stateright::{Model, Property};

const COUNT: usize = 13;

#[derive(Clone, Copy)]
pub struct Philosophers;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Phase {
    Thinking,
    Hungry,
    HasFirstFork,
    Eating,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct State {
    phases: [Phase; COUNT],
    /// A bit for each fork that is held.
    forks: u16,
}

impl Model for Philosophers {
    type State = State;
    type Action = usize;

    fn init_states(&self) -> Vec<State> {
        vec![State { phases: [Phase::Thinking; COUNT], forks: 0 }]
    }

    fn actions(&self, _: &State, actions: &mut Vec<usize>) {
        actions.extend(0..COUNT);
    }

    fn next_state(&self, state: &State, index: usize) -> Option<State> {
        let [first, second] = if index + 1 < COUNT { [1 << index, 2 << index] } else { [1, 1 << index] };
        let mut next = *state;
        (next.phases[index], next.forks) = match state.phases[index] {
            Phase::Thinking => (Phase::Hungry, state.forks),
            Phase::Hungry if state.forks & first == 0 => (Phase::HasFirstFork, state.forks | first),
            Phase::HasFirstFork if state.forks & second == 0 => (Phase::Eating, state.forks | second),
            Phase::Eating => (Phase::Thinking, state.forks & !(first | second)),
            Phase::Hungry | Phase::HasFirstFork => return None,
        };
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("no neighbours eat together", |_, state: &State| {
            (0..COUNT).all(|index| [state.phases[index], state.phases[(index + 1) % COUNT]] != [Phase::Eating; 2])
        })]
    }
}

impl super::Benchmark for Philosophers {
    fn is_goal(&self, state: &State) -> bool {
        state.phases.contains(&Phase::Eating)
    }
}
