//! Chooses the steps of a random run.
//!
//! Uniform choices would spend every fault budget at the start, and would almost never delay a message for long. So
//! each seed draws its own fault rate, and slows one actor at a time.

use super::execution::{Executor, StepResult, is_fault};
use crate::family::Family;
use crate::model::{Model, ModelAction};
use fastrand::Rng;
use rpstar_checker::Run;
use rpstar_checker::faulty::{Action, Network};
use stateright::actor::Id;

const NORMAL_WEIGHT: u64 = 1 << 20;
/// An action of the slow actor is this many times less likely.
const SLOWDOWN: u64 = 32;
/// So is a repeated delivery on the unreliable network, where old messages would otherwise crowd out new ones.
const REDELIVERY_SLOWDOWN: u64 = 16;

struct RandomScheduler<F: Family> {
    rng: Rng,
    fault_weight: u64,
    /// The unreliable network heals after this many steps.
    heal_step: usize,
    /// The slow actor changes once in this many steps, on average.
    slow_period: u32,
    slow_actor: Id,
    taken_actions: foldhash::HashSet<ModelAction<F>>,
}

impl<F: Family> RandomScheduler<F> {
    fn compute_weight(&self, action: &ModelAction<F>, network: Network) -> u64 {
        let is_slow = match action {
            Action::Heal => return 0,
            _ if is_fault(action) => return self.fault_weight,
            Action::BudgetedTimeout(..) => return self.fault_weight * 4,
            Action::Deliver(envelope) => envelope.src == self.slow_actor || envelope.dst == self.slow_actor,
            Action::Choose(id, ..) => *id == self.slow_actor,
            _ => false,
        };
        let is_redelivery = network == Network::Unreliable && self.taken_actions.contains(action);
        NORMAL_WEIGHT / if is_slow { SLOWDOWN } else { 1 } / if is_redelivery { REDELIVERY_SLOWDOWN } else { 1 }
    }

    /// Returns false if no action is enabled.
    fn take_step(&mut self, executor: &Executor<F>, run: &mut Run<Model<F>>) -> StepResult<bool, F> {
        if self.rng.u32(..self.slow_period) == 0 {
            self.slow_actor = Id::from(self.rng.usize(..=run.last().actors.len()));
        }
        let network = run.last().faults.network;
        let mut candidates = executor.list_actions(run)?;
        if run.actions.len() >= self.heal_step && network == Network::Unreliable {
            candidates.retain(|(_, action)| *action == Action::Heal);
            return executor.try_step(run, candidates[0].0, &Action::Heal);
        }
        let mut weights = Vec::from_iter(candidates.iter().map(|(_, action)| self.compute_weight(action, network)));
        while let total @ 1.. = weights.iter().sum::<u64>() {
            let mut remaining = self.rng.u64(..total);
            let is_drawn = |weight: &u64| remaining.checked_sub(*weight).map(|rest| remaining = rest).is_none();
            let drawn = weights.iter().position(is_drawn).expect("the draw is below the total weight");
            let (index, action) = &candidates[drawn];
            if executor.try_step(run, *index, action)? {
                self.taken_actions.extend((network == Network::Unreliable).then(|| action.clone()));
                return Ok(true);
            }
            weights[drawn] = 0;
        }
        Ok(false)
    }
}

/// Extends `run` by random steps: until none is enabled, or for a random number of at most `max_steps`.
pub fn run_random_prefix<F: Family>(
    executor: &Executor<F>,
    run: &mut Run<Model<F>>,
    mut rng: Rng,
    max_steps: usize,
) -> StepResult<(), F> {
    let step_limit = max_steps.div_ceil(1 << rng.u32(..5));
    let mut scheduler = RandomScheduler {
        fault_weight: NORMAL_WEIGHT >> rng.u32(2..10),
        heal_step: rng.usize(..=step_limit),
        slow_period: 4 << rng.u32(..5),
        slow_actor: Id::from(rng.usize(..=run.last().actors.len())),
        taken_actions: foldhash::HashSet::default(),
        rng,
    };
    while run.actions.len() < step_limit && scheduler.take_step(executor, run)? {}
    Ok(())
}
