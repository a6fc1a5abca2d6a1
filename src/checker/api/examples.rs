//! Finds, within the model's own faults, the examples that a proof by over-approximation lacks.

use super::pass::Pass;
use crate::limits::monitor::Poller;
use crate::report::reductions::Reductions;
use crate::report::{Outcome, Report};
use crate::search::random_walk::RandomWalker;
use crate::space::merged::Inconclusive;
use crate::space::prepared::Checkable;

/// The number of random steps after which the search for examples gives up.
const MAX_WALK_STEPS: usize = 200_000;
/// The same, once only optional properties lack an example.
const MAX_OPTIONAL_WALK_STEPS: usize = 20_000;
/// A small proof means few distinct runs, so the walks take at most this many steps for each of its transitions.
const WALK_STEPS_PER_TRANSITION: usize = 200;

/// Walks the unreduced model at random. A reachability claim with an example holds. A liveness claim whose trigger
/// has none becomes unknown, since it may be vacuous.
pub fn find_examples<M: Checkable>(
    pass: &Pass<M>,
    proved: &mut Report<M>,
    poller: &Poller,
) -> Result<(), Inconclusive> {
    let exact = Pass { reductions: Reductions::default(), ..pass.clone() }.compile().map_err(|_| Inconclusive)?;
    let targets = exact.target_claims.iter().copied().zip(exact.goals.target_tests);
    let triggers = exact.liveness_claims.iter().copied().zip(exact.goals.liveness.iter().map(|&(trigger, _)| trigger));
    let verdicts = &mut proved.verdicts;
    let targets = targets.filter(|&(index, _)| verdicts[index].outcome == Outcome::Unknown);
    let triggers = triggers.filter(|&(index, _)| verdicts[index].outcome == Outcome::Holds && !verdicts[index].vacuous);
    let mut tests = Vec::from_iter(targets.chain(triggers));
    tests.iter().for_each(|&(index, _)| verdicts[index].outcome = Outcome::Holds);
    let mut walker = RandomWalker::new(exact.encoding, &exact.initial);
    let get_step_limit =
        |&(index, _): &(usize, _)| if verdicts[index].is_optional { MAX_OPTIONAL_WALK_STEPS } else { MAX_WALK_STEPS };
    let max_step_count = (proved.transitions as usize + 1).saturating_mul(WALK_STEPS_PER_TRANSITION);
    let mut step_count = 0;
    while step_count < tests.iter().map(get_step_limit).max().unwrap_or(0).min(max_step_count) && poller.poll().is_ok()
    {
        step_count += walker.walk(exact.goals.boundary, &mut tests);
    }
    tests.iter().for_each(|&(index, _)| verdicts[index].outcome = Outcome::Unknown);
    Ok(())
}
