//! Replays a route, which is a sequence of encoded states, as a path of the model.

use super::walk::Walk;
use crate::failure::{Cause, catch};
use crate::liveness::walker::Walker;
use crate::property::claim::{Claim, TemporalOperator};
use crate::report::PathOf;
use crate::space::prepared::Searchable;
use crate::space::traits::StepEncoding;
use crate::storage::interner::Code;
use crate::storage::store::StateId;

/// Runs a replay, which returns `None` if the model does not reproduce what the search found.
pub fn run_replay<T>(replay: impl FnOnce() -> Option<T>) -> Result<T, Cause> {
    catch(replay).map_err(Cause::Panic)?.ok_or(Cause::DoesNotReplay)
}

/// An id for a state of `route`. Ids count down from the maximum, so that they differ from those of stored states.
pub fn locate_in_route(route: &[Vec<Code>], codes: &[Code]) -> Option<StateId> {
    route.iter().position(|state| state == codes).map(|index| StateId(u32::MAX - index as u32))
}

/// Moves `walker`, which locates states by [`locate_in_route`], along `route`.
pub fn follow_route(route: &[Vec<Code>], walker: &mut dyn Walker) -> Option<()> {
    route.iter().try_for_each(|state| {
        let expected = locate_in_route(route, state)?;
        walker.step(&|id| id == expected).map(drop)
    })
}

pub fn replay_route<M: Searchable>(
    model: &M,
    encoding: &dyn StepEncoding<M>,
    route: &[Vec<Code>],
    is_reduced: bool,
) -> Result<PathOf<M>, Cause> {
    let locate = |state: &M::State| locate_in_route(route, &encoding.encode(state));
    let mut walk = Walk::new(model, encoding, &locate, is_reduced);
    run_replay(|| follow_route(route, &mut walk).and_then(|()| walk.into_path()))
}

/// Confirms that `path` ends in a counterexample or an example of `claim`, and prunes it if it `is_reduced`.
pub fn confirm_discovery<M: Searchable>(
    model: &M,
    claim: &Claim<M>,
    path: PathOf<M>,
    is_reduced: bool,
) -> Result<PathOf<M>, Cause> {
    let is_goal =
        |state: &M::State| claim.condition.holds(model, state) == (claim.operator == TemporalOperator::Sometimes);
    run_replay(|| {
        let path = Some(path).filter(|path| is_goal(path.last_state()))?;
        if is_reduced { prune(model, path, is_goal) } else { Some(path) }
    })
}

/// Removes each step that the final condition does not need. A reduced path has many.
fn prune<M: Searchable>(model: &M, path: PathOf<M>, is_goal: impl Fn(&M::State) -> bool) -> Option<PathOf<M>> {
    let states = path.clone().into_states();
    let mut actions = path.into_actions();
    let step = |state: M::State, action: &M::Action| {
        let mut enabled = Vec::new();
        model.actions(&state, &mut enabled);
        let next = enabled.contains(action).then(|| model.next_state(&state, action.clone()))?;
        next.filter(|next| model.within_boundary(next))
    };
    for index in (0..actions.len()).rev() {
        if actions[index + 1..].iter().try_fold(states[index].clone(), step).is_some_and(|end| is_goal(&end)) {
            actions.remove(index);
        }
    }
    PathOf::<M>::from_actions(model, states[0].clone(), &actions)
}
