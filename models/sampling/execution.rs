//! Executes one run step by step, and checks its properties.

use crate::family::Family;
use crate::model::{Model, ModelAction, ModelState};
use rpstar_checker::faulty::Action;
use rpstar_checker::{Cause, Inspector, Run, Tail};
use stateright::Model as _;
use std::hash::BuildHasher;

/// The fair suffix ends when it visits a state this often, by when its cycle has taken every recurring action.
const VISITS_PER_CYCLE: usize = 4;

/// The model, and the inspector that evaluates its properties and catches its panics.
pub struct Executor<'a, F: Family> {
    pub model: &'a Model<F>,
    pub inspector: &'a Inspector<Model<F>>,
}

/// Why a run is a counterexample.
pub enum Counterexample<F: Family> {
    /// It violates these properties if it continues as the tail says.
    Violation(Vec<&'static str>, Tail),
    /// The model's own code fails: in this action, or else in a property.
    Failure(Option<Box<ModelAction<F>>>, Cause),
}

pub type StepResult<T, F> = Result<T, Counterexample<F>>;

/// Whether no fairness constraint requires `action`.
pub fn is_fault<F: Family>(action: &ModelAction<F>) -> bool {
    matches!(
        action,
        Action::Drop(_) | Action::Duplicate(_) | Action::EarlyTimeout(..) | Action::Crash(_) | Action::Lose(_)
    )
}

pub fn copy_prefix<F: Family>(run: &Run<Model<F>>, step_count: usize) -> Run<Model<F>> {
    Run {
        states: run.states[..=step_count].to_vec(),
        actions: run.actions[..step_count].to_vec(),
        indices: run.indices[..=step_count].to_vec(),
    }
}

impl<F: Family> Executor<'_, F> {
    pub fn list_actions(&self, run: &Run<Model<F>>) -> StepResult<Vec<(usize, ModelAction<F>)>, F> {
        let actions = self.inspector.list_actions(run.last()).map_err(|cause| Counterexample::Failure(None, cause))?;
        Ok(actions.into_iter().enumerate().collect())
    }

    /// Appends `action` and checks safety. Returns false if it is disabled, or leaves the state constraint.
    pub fn try_step(&self, run: &mut Run<Model<F>>, index: usize, action: &ModelAction<F>) -> StepResult<bool, F> {
        match self.inspector.apply_action(run.last(), action) {
            Err(cause) => Err(Counterexample::Failure(Some(Box::new(action.clone())), cause)),
            Ok(Some(state)) if self.model.within_boundary(&state) => {
                run.push(index, action.clone(), state);
                self.check_safety(run.last()).map(|()| true)
            }
            Ok(_) => Ok(false),
        }
    }

    pub fn check_safety(&self, state: &ModelState<F>) -> StepResult<(), F> {
        self.check_run(&Run { states: vec![state.clone()], actions: Vec::new(), indices: vec![0] }, Tail::Unsafe)
    }

    pub fn check_run(&self, run: &Run<Model<F>>, tail: Tail) -> StepResult<(), F> {
        match self.inspector.find_violated_properties(run, tail) {
            Ok(violated) if violated.is_empty() => Ok(()),
            Ok(violated) => Err(Counterexample::Violation(violated, tail)),
            Err(cause) => Err(Counterexample::Failure(None, cause)),
        }
    }

    /// Continues `run` with no faults, always taking the enabled action that has waited longest, and checks liveness
    /// at a dead end or a cycle. Returns false if it reaches neither within `max_steps`.
    pub fn run_fair_suffix(&self, run: &mut Run<Model<F>>, max_steps: usize) -> StepResult<bool, F> {
        let mut queue: Vec<ModelAction<F>> = vec![Action::Heal];
        let mut visits = foldhash::HashMap::<u64, Vec<usize>>::default();
        for _ in 0..max_steps {
            let previous_visits =
                visits.entry(foldhash::quality::FixedState::default().hash_one(run.last())).or_default();
            previous_visits.push(run.actions.len());
            if previous_visits.len() == VISITS_PER_CYCLE {
                return self.check_run(run, Tail::Cycle { start: previous_visits[0] }).map(|()| true);
            }
            let mut candidates = self.list_actions(run)?;
            candidates.retain(|(_, action)| !is_fault(action));
            for (_, action) in &candidates {
                if !queue.contains(action) {
                    queue.push(action.clone());
                }
            }
            candidates.sort_by_cached_key(|(_, action)| queue.iter().position(|queued| queued == action));
            let mut is_dead_end = true;
            for (index, action) in &candidates {
                if self.try_step(run, *index, action)? {
                    queue.retain(|queued| queued != action);
                    is_dead_end = false;
                    break;
                }
            }
            if is_dead_end {
                return self.check_run(run, Tail::DeadEnd).map(|()| true);
            }
        }
        Ok(false)
    }
}
