//! The kinds of model that a search accepts.

use super::traits::{Encoding, StepEncoding};
use crate::property::claim::{Claim, Fairness, Kind};
use crate::property::condition::Condition;
use crate::property::proposition::{AtomicProposition, PropositionSet, ReadScope, Reads};
use crate::report::reductions::Reductions;
use stateright::Model;
use stateright::actor::Id;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The bounds of stateright's own `spawn_bfs`, under one name.
pub trait Searchable:
    Model<State: Clone + Hash + PartialEq + Send + Sync, Action: Clone + PartialEq> + Send + Sync + 'static
{
}

impl<M> Searchable for M where
    M: Model<State: Clone + Hash + PartialEq + Send + Sync, Action: Clone + PartialEq> + Send + Sync + 'static
{
}

/// A model made of actors: stateright's `ActorModel`, or [`Faulty`](crate::faulty::Faulty).
pub trait Checkable: Searchable {
    #[doc(hidden)]
    fn prepare(self) -> PreparedModel<Self>;
    #[doc(hidden)]
    fn encode(config: EncodingConfig<Self>) -> Arc<dyn Encoding<Self>>;
}

pub(crate) type FairnessRule<M> = Arc<dyn Fn(&<M as Model>::Action) -> Fairness + Send + Sync>;

pub type InitialStates<'a, M> = Box<dyn Iterator<Item = <M as Model>::State> + 'a>;

/// The parameters of an encoding.
pub struct EncodingConfig<M: Model> {
    pub model: Arc<M>,
    pub(crate) propositions: Vec<AtomicProposition<M>>,
    pub fairness: FairnessRule<M>,
    pub reductions: Reductions,
    /// No message that one of these propositions observes is dropped or sent early.
    pub(crate) protected: PropositionSet,
    /// Whether another process or a later run will read the codes.
    pub logs_interning: bool,
}

/// A model with its claims, its fairness and the adapters for its kind.
pub struct PreparedModel<M: Model> {
    pub(crate) model: Arc<M>,
    pub(crate) claims: Vec<Claim<M>>,
    pub(crate) boundary: Condition<M>,
    pub(crate) fairness: FairnessRule<M>,
    pub(crate) generate_initial_states: fn(&M) -> InitialStates<'_, M>,
    /// The hint that can be enforced in place of the given one, if any.
    pub(crate) widen_hint: fn(&Reads) -> Option<Reads>,
    pub(crate) encode_steps: fn(EncodingConfig<M>) -> Arc<dyn StepEncoding<M>>,
    /// Present if stateright's own state identity is wrong for this kind of model.
    pub(crate) identity_fix: Option<StateIdentityFix<M>>,
    pub(crate) endpoints: Option<EndpointAccessors<M>>,
    /// The reductions that the model itself allows.
    pub(crate) reducible: Reductions,
    /// The transitions of the model's own search for each one of its over-approximation.
    pub(crate) work_ratio: u64,
    /// Present if the model's network heals.
    pub(crate) create_heal_action: Option<fn(&M) -> M::Action>,
    /// The properties cover only the runs that stay within the boundary, rather than being unknown for the others.
    pub(crate) is_boundary_assumed: bool,
}

/// Accessors for the actors that take part in an actor system's steps.
pub(crate) struct EndpointAccessors<M: Model> {
    pub count: fn(&M) -> usize,
    pub of_step: fn(&M, &M::Action) -> StepEndpoints,
}

impl<M: Model> Clone for EndpointAccessors<M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Model> Copy for EndpointAccessors<M> {}

#[derive(Clone, Copy)]
pub(crate) struct StepEndpoints {
    /// A message's sender.
    pub from: Option<Id>,
    pub at: Option<Id>,
    pub is_fault: bool,
    pub is_lost: bool,
}

pub(crate) struct StateIdentityFix<M: Model> {
    /// Clears the fields that are not part of the state.
    pub normalize: fn(&mut M::State),
    /// Hashes what the state's own `Hash` omits.
    pub hash_more: fn(&M::State, &mut dyn Hasher),
}

impl<M: Searchable> PreparedModel<M> {
    /// Takes the model's own properties and boundary, and makes every action weakly fair.
    pub(crate) fn new(model: M, encode_steps: fn(EncodingConfig<M>) -> Arc<dyn StepEncoding<M>>) -> Self {
        Self {
            claims: model.properties().into_iter().map(Claim::from).collect(),
            model: Arc::new(model),
            boundary: Condition::new(M::within_boundary),
            fairness: Arc::new(|_| Fairness::Weak),
            generate_initial_states: |model| Box::new(model.init_states().into_iter()),
            widen_hint: |_| None,
            encode_steps,
            identity_fix: None,
            endpoints: None,
            reducible: Reductions::default(),
            work_ratio: 1,
            create_heal_action: None,
            is_boundary_assumed: false,
        }
    }

    /// The reductions that preserve the claims at the indices `claims`.
    pub(crate) fn select_reductions(&self, claims: &[usize]) -> Reductions {
        let claims = claims.iter().map(|&number| &self.claims[number]);
        let conditions = claims.clone().flat_map(|claim| [&claim.trigger, &claim.condition]).chain([&self.boundary]);
        if conditions.flat_map(Condition::scopes).any(ReadScope::has_whole_network) {
            return Reductions::default();
        }
        // Dropping a message or sending it early could move a state across such a boundary.
        if self.boundary.scopes().any(|scope| *scope == ReadScope::AnyInbox) {
            return Reductions::default();
        }
        let checks_liveness = claims.clone().any(|claim| claim.kind() == Kind::Liveness);
        let is_healing_fair = |create: fn(&M) -> M::Action| (self.fairness)(&create(&self.model)) != Fairness::Unfair;
        if checks_liveness && !self.create_heal_action.is_none_or(is_healing_fair) {
            return Reductions::default();
        }
        Reductions { moot_losses: self.reducible.moot_losses && !checks_liveness, ..self.reducible }
    }
}
