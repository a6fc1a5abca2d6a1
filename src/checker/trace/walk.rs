//! Replays the model through the explored states.
//!
//! Reported paths are built by the model's own `actions` and `next_state`. Among equally good steps the model's
//! first is taken, so no path depends on thread timing.

use crate::failure::catch;
use crate::liveness::walker::Walker;
use crate::search::explored::ShortestPaths;
use crate::space::prepared::Searchable;
use crate::space::traits::{FairnessConstraint, StepEncoding};
use crate::storage::store::StateId;
use stateright::Path;

pub struct Walk<'a, M: Searchable> {
    model: &'a M,
    encoding: &'a dyn StepEncoding<M>,
    find: &'a dyn Fn(&M::State) -> Option<StateId>,
    is_reduced: bool,
    /// The first state and the current one.
    ends: Option<(M::State, M::State)>,
    actions: Vec<M::Action>,
    last_constraint: Option<FairnessConstraint>,
}

impl<'a, M: Searchable> Walk<'a, M> {
    pub fn new(
        model: &'a M,
        encoding: &'a dyn StepEncoding<M>,
        find: &'a dyn Fn(&M::State) -> Option<StateId>,
        is_reduced: bool,
    ) -> Self {
        Self { model, encoding, find, is_reduced, ends: None, actions: Vec::new(), last_constraint: None }
    }

    pub fn into_path(self) -> Option<Path<M::State, M::Action>> {
        Path::from_actions(self.model, self.ends?.0, &self.actions)
    }

    fn locate(&self, state: &M::State, accept: &dyn Fn(StateId) -> bool) -> Option<StateId> {
        (self.find)(state).filter(|&id| accept(id))
    }

    /// The fairness constraint of the step by `action` from the current state to `next`.
    fn get_constraint(&self, action: &M::Action, next: &M::State) -> Option<FairnessConstraint> {
        let current = &self.ends.as_ref()?.1;
        // An exact encoding also omits what is not part of the state, such as an `ActorModel`'s last message.
        let encode = |state| self.encoding.encode(state);
        let is_stuttering = || current == next || !self.is_reduced && encode(current) == encode(next);
        self.encoding.get_constraint(self.encoding.label(action))?.for_step(is_stuttering)
    }

    fn advance(&mut self, constraint: Option<FairnessConstraint>, accept: &dyn Fn(StateId) -> bool) -> Option<StateId> {
        let steps = self.model.next_steps(&self.ends.as_ref()?.1).into_iter();
        let (id, action, state) = steps
            .filter(|(action, next)| constraint.is_none() || self.get_constraint(action, next) == constraint)
            .find_map(|(action, state)| Some((self.locate(&state, accept)?, action, state)))?;
        self.last_constraint = self.get_constraint(&action, &state);
        self.actions.push(action);
        self.arrive(id, state)
    }

    /// The steps from `state`, without those that panic: the path to a failure ends in a state that has such a step.
    fn list_steps(&self, state: &M::State) -> std::vec::IntoIter<(M::Action, M::State)> {
        let mut actions = Vec::new();
        self.model.actions(state, &mut actions);
        let apply = |action: M::Action| Some((action.clone(), catch(|| self.model.next_state(state, action)).ok()??));
        Vec::from_iter(actions.into_iter().filter_map(apply)).into_iter()
    }

    /// Moves to `state`, and then takes the steps that a reduction took there implicitly.
    fn arrive(&mut self, id: StateId, mut state: M::State) -> Option<StateId> {
        let is_implied = |before: &M::State, action: &M::Action, after: &M::State| {
            self.encoding.is_implied(before, action, after) && self.locate(after, &|other| other == id).is_some()
        };
        let mut implied = Vec::new();
        while self.is_reduced
            && let Some((action, after)) =
                self.list_steps(&state).find(|(action, after)| is_implied(&state, action, after))
        {
            implied.push(action);
            state = after;
        }
        self.actions.extend(implied);
        self.ends.as_mut()?.1 = state;
        Some(id)
    }
}

impl<M: Searchable> Walker for Walk<'_, M> {
    fn step(&mut self, accept: &dyn Fn(StateId) -> bool) -> Option<StateId> {
        if self.ends.is_some() {
            return self.advance(None, accept);
        }
        let mut initial = self.encoding.generate_initial_states(self.model);
        let (id, state) = initial.find_map(|state| Some((self.locate(&state, accept)?, state)))?;
        self.ends = Some((state.clone(), state.clone()));
        self.arrive(id, state)
    }

    fn take_fair_step(&mut self, constraint: FairnessConstraint, accept: &dyn Fn(StateId) -> bool) -> Option<StateId> {
        self.advance(Some(constraint), accept)
    }

    fn list_constraints(&self) -> Vec<FairnessConstraint> {
        let steps = self.ends.iter().flat_map(|(_, current)| self.model.next_steps(current));
        steps.filter_map(|(action, next)| self.get_constraint(&action, &next)).collect()
    }

    fn last_constraint(&self) -> Option<FairnessConstraint> {
        self.last_constraint
    }

    fn step_count(&self) -> usize {
        self.actions.len()
    }
}

impl ShortestPaths {
    /// Replays one of the paths, and returns its last state.
    pub fn replay(&self, walker: &mut dyn Walker) -> Option<StateId> {
        let step = |_, layer: &Vec<StateId>| walker.step(&|id| layer.binary_search(&id).is_ok());
        self.layers.iter().try_fold(StateId(0), step)
    }
}
