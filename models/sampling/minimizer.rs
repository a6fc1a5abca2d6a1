//! Minimises a counterexample by delta debugging: it removes steps for as long as the violation remains.

use super::execution::{Counterexample, Executor, StepResult, copy_prefix};
use crate::family::Family;
use crate::model::{Model, ModelAction};
use rpstar_checker::faulty::Action;
use rpstar_checker::{Run, Tail};

/// Minimisation stops after executing this many steps. A step count, unlike a timeout, is deterministic.
const STEP_BUDGET: usize = 500_000;

/// A failing run. Its first `scheduled_steps` are chosen explicitly, and the rest are its fair suffix.
pub struct FailingRun<F: Family> {
    pub run: Run<Model<F>>,
    pub scheduled_steps: usize,
    pub counterexample: Counterexample<F>,
}

impl<F: Family> FailingRun<F> {
    /// The first violated property, or `None` for a failure of the model.
    pub fn get_property_name(&self) -> Option<&'static str> {
        if let Counterexample::Violation(names, _) = &self.counterexample { names.first().copied() } else { None }
    }

    /// The actions that reproduce it, with the one that fails.
    fn list_schedule(&self) -> Vec<ModelAction<F>> {
        match &self.counterexample {
            Counterexample::Violation(_, Tail::DeadEnd | Tail::Cycle { .. }) => {
                self.run.actions[..self.scheduled_steps].to_vec()
            }
            Counterexample::Violation(_, Tail::Unsafe) => self.run.actions.clone(),
            Counterexample::Failure(action, _) => self.run.actions.iter().chain(action.as_deref()).cloned().collect(),
        }
    }
}

/// Whether `enabled` can stand in for `scheduled`. Removing other steps can make a timeout early, or no longer early.
fn is_equivalent<F: Family>(scheduled: &ModelAction<F>, enabled: &ModelAction<F>) -> bool {
    match (scheduled, enabled) {
        (
            Action::Timeout(id, timer) | Action::EarlyTimeout(id, timer),
            Action::Timeout(other_id, other_timer) | Action::EarlyTimeout(other_id, other_timer),
        ) => id == other_id && timer == other_timer,
        _ => scheduled == enabled,
    }
}

struct Minimizer<'a, F: Family> {
    executor: &'a Executor<'a, F>,
    property: Option<&'static str>,
    /// The longest fair suffix, which only a liveness violation needs.
    max_suffix_steps: usize,
    remaining_steps: usize,
    best: FailingRun<F>,
    schedule: Vec<ModelAction<F>>,
}

impl<F: Family> Minimizer<'_, F> {
    /// Skips each action that is not enabled.
    fn execute_schedule(&self, run: &mut Run<Model<F>>, schedule: &[ModelAction<F>]) -> StepResult<(), F> {
        for scheduled in schedule {
            let actions = self.executor.list_actions(run)?;
            if let Some((index, action)) = actions.iter().find(|(_, enabled)| is_equivalent(scheduled, enabled)) {
                self.executor.try_step(run, *index, action)?;
            }
        }
        Ok(())
    }

    /// Keeps `schedule` if it still violates the property.
    fn try_schedule(&mut self, schedule: &[ModelAction<F>]) -> bool {
        if self.remaining_steps == 0 {
            return false;
        }
        let mut run = copy_prefix(&self.best.run, 0);
        let result = self.execute_schedule(&mut run, schedule);
        let scheduled_steps = run.actions.len();
        let result = result.and_then(|()| self.executor.run_fair_suffix(&mut run, self.max_suffix_steps));
        self.remaining_steps =
            self.remaining_steps.saturating_sub(schedule.len() + run.actions.len() - scheduled_steps);
        let counterexample = match (result, self.property) {
            (Err(Counterexample::Violation(names, tail)), Some(name)) if names.contains(&name) => {
                Counterexample::Violation(vec![name], tail)
            }
            (Err(failure @ Counterexample::Failure(..)), None) => failure,
            _ => return false,
        };
        self.best = FailingRun { run, scheduled_steps, counterexample };
        self.schedule = self.best.list_schedule();
        true
    }

    /// Tries to remove each run of `length` consecutive steps.
    fn remove_chunks(&mut self, length: usize) {
        let mut end = self.schedule.len();
        while end > 0 {
            let start = end.saturating_sub(length);
            self.try_schedule(&[&self.schedule[..start], &self.schedule[end..]].concat());
            end = start.min(self.schedule.len());
        }
    }

    /// Tries to make each duplication an ordinary delivery.
    fn remove_duplications(&mut self) {
        for index in (0..self.schedule.len()).rev() {
            if let Some(Action::Duplicate(envelope)) = self.schedule.get(index) {
                let mut schedule = self.schedule.clone();
                schedule[index] = Action::Deliver(envelope.clone());
                self.try_schedule(&schedule);
            }
        }
    }

    /// The fair suffix goes round its cycle several times. This cuts the run at the first fair cycle.
    fn shorten_cycle(&mut self) {
        let (Counterexample::Violation(_, Tail::Cycle { .. }), Some(name)) = (&self.best.counterexample, self.property)
        else {
            return;
        };
        let states = &self.best.run.states;
        let cycles =
            (1..states.len()).filter_map(|end| Some((states[..end].iter().position(|it| *it == states[end])?, end)));
        let shortest = cycles.map(|(start, end)| (copy_prefix(&self.best.run, end), Tail::Cycle { start })).find(|(run, tail)| {
            matches!(self.executor.check_run(run, *tail), Err(Counterexample::Violation(names, _)) if names.contains(&name))
        });
        if let Some((run, tail)) = shortest {
            self.best.run = run;
            self.best.counterexample = Counterexample::Violation(vec![name], tail);
        }
    }
}

/// Removes scheduled steps from `failing` until no single one can be removed.
pub fn minimize_run<F: Family>(
    executor: &Executor<F>,
    failing: FailingRun<F>,
    max_suffix_steps: usize,
) -> FailingRun<F> {
    let needs_suffix =
        matches!(failing.counterexample, Counterexample::Violation(_, Tail::DeadEnd | Tail::Cycle { .. }));
    let mut minimizer = Minimizer {
        executor,
        property: failing.get_property_name(),
        max_suffix_steps: if needs_suffix { max_suffix_steps } else { 0 },
        remaining_steps: STEP_BUDGET,
        schedule: failing.list_schedule(),
        best: failing,
    };
    loop {
        let previous_length = minimizer.schedule.len();
        let lengths = std::iter::successors(Some(previous_length), |&length| (length > 1).then(|| length.div_ceil(2)));
        lengths.for_each(|length| minimizer.remove_chunks(length));
        minimizer.remove_duplications();
        if minimizer.schedule.len() == previous_length {
            minimizer.shorten_cycle();
            return minimizer.best;
        }
    }
}
