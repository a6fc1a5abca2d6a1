//! Classifies and checks single steps of the model.

use super::fingerprint::Fingerprint;
use super::identity::{NeedsExactStorage, StateIdentity, StateKey};
use crate::failure::Cause;
use crate::property::claim::{Claim, Kind};
use crate::space::prepared::{PreparedModel, Searchable};

/// Determinism and symmetry are checked in one of this many states.
pub const SPOT_CHECK_INTERVAL: usize = 256;

pub enum Step {
    /// It leads to a state outside the boundary.
    Outside,
    /// It leaves the state unchanged.
    Loop,
    Successor(StateKey),
}

impl<M: Searchable> StateIdentity<'_, M> {
    /// Normalizes `next`, which is a successor of `state`.
    #[inline(always)]
    pub fn classify_step(
        &self,
        state: &M::State,
        fingerprint: Fingerprint,
        next: &mut M::State,
    ) -> Result<Step, NeedsExactStorage> {
        let PreparedModel { model, boundary, .. } = self.prepared;
        self.normalize(next);
        // A plain model's boundary is its own method, which can be inlined.
        let is_inside = if self.is_actor_system { boundary.holds(model, next) } else { model.within_boundary(next) };
        if !is_inside {
            return Ok(Step::Outside);
        }
        let key = self.compute_key(next)?;
        if key.fingerprint != fingerprint {
            return Ok(Step::Successor(key));
        }
        // A step that changes only what `Hash` skips is the most common sign of a weak one.
        if self.representative.is_some() || *next == *state { Ok(Step::Loop) } else { Err(NeedsExactStorage) }
    }

    /// Fails if the step is not deterministic, or if its result differs from its representative in a condition.
    #[cold]
    pub fn check_step(&self, state: &M::State, action: &M::Action) -> Result<(), Cause> {
        let next = self.prepared.model.next_state(state, action.clone());
        if next != self.prepared.model.next_state(state, action.clone()) {
            return Err(Cause::NotDeterministic { handler: "`next_state`".to_owned() });
        }
        next.map_or(Ok(()), |next| self.check_symmetry(&next))
    }

    /// Fails if a property or the boundary has another value in the representative of `state`.
    pub fn check_symmetry(&self, state: &M::State) -> Result<(), Cause> {
        let PreparedModel { model, boundary, claims, .. } = self.prepared;
        let Some(representative) = self.representative.map(|representative| representative(state)) else {
            return Ok(());
        };
        let is_inside = boundary.holds(model, state);
        if is_inside != boundary.holds(model, &representative) {
            return Err(Cause::NotSymmetric("within_boundary"));
        }
        let differs =
            |claim: &&Claim<M>| claim.condition.holds(model, state) != claim.condition.holds(model, &representative);
        let mut claims = claims.iter().filter(|claim| is_inside && claim.kind() != Kind::Liveness);
        claims.find(differs).map_or(Ok(()), |claim| Err(Cause::NotSymmetric(claim.name)))
    }
}
