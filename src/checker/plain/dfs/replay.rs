//! Rebuilds states from their paths. Consecutive paths share most of their states, which are cached.

use super::frontier::{ActionPath, count_shared};
use crate::plain::explored::ExploredStates;
use crate::space::prepared::Searchable;

pub struct PathReplayer<State> {
    path: ActionPath,
    /// The state after each entry of `path`.
    states: Vec<State>,
    pub step_count: u64,
}

impl<State: Clone> PathReplayer<State> {
    pub fn new() -> Self {
        Self { path: Vec::new(), states: Vec::new(), step_count: 0 }
    }

    /// Returns `None` if the model no longer takes one of the steps. `actions` is an empty buffer.
    pub fn rebuild_state<M: Searchable<State = State>>(
        &mut self,
        explored: &ExploredStates<M>,
        path: &[u32],
        actions: &mut Vec<M::Action>,
    ) -> Option<State> {
        let shared_len = count_shared(&self.path, &path[..path.len() - 1]);
        self.path.truncate(shared_len);
        self.states.truncate(shared_len);
        loop {
            let index = path[self.path.len()];
            let mut state = match self.states.last() {
                None => explored.initial_states[index as usize].clone(),
                Some(parent) => {
                    explored.model.actions(parent, actions);
                    let action = actions.drain(..).nth(index as usize)?;
                    explored.model.next_state(parent, action)?
                }
            };
            explored.identity.normalize(&mut state);
            self.step_count += 1;
            if self.path.len() + 1 == path.len() {
                return Some(state);
            }
            self.path.push(index);
            self.states.push(state);
        }
    }
}
