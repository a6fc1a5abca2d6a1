//! A growing log: a leader appends commands, and each follower copies one entry at a time.

use stateright::{Model, Property};

const FOLLOWER_COUNT: usize = 2;
const MAX_LOG_LEN: usize = 14;

#[derive(Clone, Copy)]
pub struct ReplicatedLog;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Command {
    Increment,
    Reset,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct State {
    leader: Vec<Command>,
    followers: [Vec<Command>; FOLLOWER_COUNT],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Append(Command),
    Replicate(usize),
}

impl Model for ReplicatedLog {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![State::default()]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if state.leader.len() < MAX_LOG_LEN {
            actions.extend([Command::Increment, Command::Reset].map(Action::Append));
        }
        let lagging = (0..FOLLOWER_COUNT).filter(|&index| state.followers[index].len() < state.leader.len());
        actions.extend(lagging.map(Action::Replicate));
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut next = state.clone();
        match action {
            Action::Append(command) => next.leader.push(command),
            Action::Replicate(index) => next.followers[index].push(state.leader[state.followers[index].len()]),
        }
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("logs match", |_, state: &State| {
            state.followers.iter().all(|log| state.leader.starts_with(log))
        })]
    }
}

impl super::Benchmark for ReplicatedLog {
    fn is_goal(&self, state: &State) -> bool {
        state.followers.iter().all(|log| log.len() == MAX_LOG_LEN)
    }
}
