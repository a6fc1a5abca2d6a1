//! Builds a `stateright::Path` from steps that were already taken.

use stateright::{Model, Path};
use std::cell::RefCell;
use std::vec::IntoIter;

/// A model that offers only the next recorded step.
struct Recording<State, Action> {
    initial_state: State,
    steps: RefCell<std::iter::Zip<IntoIter<Action>, IntoIter<State>>>,
}

impl<State: Clone, Action> Model for Recording<State, Action> {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![self.initial_state.clone()]
    }

    fn actions(&self, _: &State, _: &mut Vec<Action>) {}

    fn next_state(&self, _: &State, _: Action) -> Option<State> {
        None
    }

    fn next_steps(&self, _: &State) -> Vec<(Action, State)> {
        Vec::from_iter(self.steps.borrow_mut().next())
    }
}

/// `states` has the initial state, and the result of each of `actions`. On the real model,
/// `Path::from_actions` would compute every successor of every state again.
pub fn build_path<State: Clone + PartialEq, Action: Clone + PartialEq>(
    states: Vec<State>,
    actions: Vec<Action>,
) -> Option<Path<State, Action>> {
    let mut states = states.into_iter();
    let initial_state = states.next()?;
    let recording = Recording { initial_state, steps: RefCell::new(actions.clone().into_iter().zip(states)) };
    Path::from_actions(&recording, recording.initial_state.clone(), &actions)
}
