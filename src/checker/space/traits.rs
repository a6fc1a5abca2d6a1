//! The search's interface to a model: its successor function and its propositions, on packed states.

pub use super::label::Label;
use super::merged::{LocalComponents, MergedSpace};
use super::translation::CodeTranslator;
use crate::failure::Cause;
use crate::limits::Limit;
use crate::limits::monitor::Poller;
use crate::property::claim::Fairness;
use crate::property::proposition::PropositionSet;
use crate::report::Growth;
use crate::report::reductions::{ReductionEffect, Reductions};
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use crate::storage::layout::{Layout, Overflow};
use std::sync::Arc;

/// A class of actions, one of which a fair run must take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FairnessConstraint {
    pub class: Label,
    pub fairness: Fairness,
}

impl FairnessConstraint {
    /// The constraint as it applies to one step. As in TLA+, a step that leaves the state unchanged neither enables
    /// nor satisfies strong fairness.
    pub fn for_step(self, is_stuttering: impl FnOnce() -> bool) -> Option<Self> {
        (self.fairness != Fairness::Strong || !is_stuttering()).then_some(self)
    }
}

/// The steps from one or more states.
#[derive(Default)]
pub struct Successors {
    pub states: Vec<u64>,
    pub labels: Vec<Label>,
    /// Self-loops, which need no lookup in the visited set.
    pub loops: Vec<Label>,
    /// For each source state, its number of entries in `labels`.
    pub degrees: Vec<usize>,
}

impl Successors {
    pub fn clear(&mut self) {
        self.states.clear();
        self.labels.clear();
        self.loops.clear();
        self.degrees.clear();
    }
}

/// A failure of model code in some state.
#[derive(Clone, Debug)]
pub struct ModelError {
    pub cause: Cause,
    pub label: Option<Label>,
}

impl ModelError {
    pub fn of_step(cause: Cause, label: Label) -> Box<Self> {
        Box::new(Self { cause, label: Some(label) })
    }
}

impl From<Cause> for Box<ModelError> {
    fn from(cause: Cause) -> Self {
        Box::new(ModelError { cause, label: None })
    }
}

pub enum ExpansionError {
    Overflow,
    ModelError(Box<ModelError>),
}

impl From<Overflow> for ExpansionError {
    fn from(_: Overflow) -> Self {
        Self::Overflow
    }
}

impl From<Box<ModelError>> for ExpansionError {
    fn from(fault: Box<ModelError>) -> Self {
        Self::ModelError(fault)
    }
}

/// Assigns fairness constraints to labelled actions.
pub trait ConstraintSource: Send + Sync {
    fn get_constraint(&self, label: Label) -> Option<FairnessConstraint>;
}

/// A model whose states are vectors of codes, one for each slot.
pub trait Space: ConstraintSource {
    /// The number of distinct values of each slot so far.
    fn slot_sizes(&self) -> Vec<usize>;
    fn describe_growth(&self, slot: usize) -> Option<Growth>;
    fn create_expander(self: Arc<Self>) -> Box<dyn Expander>;
    fn create_labeler(self: Arc<Self>) -> Box<dyn StateLabeler>;
}

/// One thread's successor function.
pub trait Expander: Send {
    fn set_layout(&mut self, layout: &Layout);
    /// Appends the steps from `states` to `out`. After an error, `out` is invalid.
    fn expand(&mut self, states: &[u64], out: &mut Successors) -> Result<(), ExpansionError>;
    /// Makes all later labels identify their actions, even where that is slow.
    fn name_actions(&mut self) {}
}

/// One thread's evaluator of propositions.
pub trait StateLabeler: Send {
    fn set_layout(&mut self, layout: &Layout);
    /// The subset of `requested` that holds in `state`.
    fn label_state(&mut self, state: &[u64], requested: PropositionSet) -> Result<PropositionSet, Box<ModelError>>;
    /// Appends the labels of `states`, each of `words` words, to `out`. It stops before a state that fails.
    fn label_states(&mut self, states: &[u64], words: usize, requested: PropositionSet, out: &mut Vec<PropositionSet>) {
        out.extend(states.chunks_exact(words).map_while(|state| self.label_state(state, requested).ok()));
    }
}

/// One thread's view of a monotone transition system, in which a state that covers another simulates it.
///
/// States are unpacked vectors of codes. A *silent* step is folded into the next step of the same actor, so an
/// expansion also visits the silent closure of its state.
pub trait MonotoneExpander: Send {
    /// The slots in which two comparable states are equal.
    fn list_key_slots(&self) -> Vec<usize>;
    /// Whether `larger` covers `smaller`, given that their key slots are equal.
    fn covers(&mut self, larger: &[Code], smaller: &[Code]) -> bool;
    fn count_messages(&mut self, state: &[Code]) -> u32;
    /// The number of distinct handler calls of all threads.
    fn count_handler_calls(&self) -> usize;
    /// The subset of `requested` that holds in `state`.
    fn label_state(&mut self, state: &[Code], requested: PropositionSet) -> Result<PropositionSet, Box<ModelError>>;
    /// Replaces `state` by its successor under `Heal`.
    fn heal(&mut self, state: &mut [Code]);
    /// Appends the successors of `state` to `out`. With `counts`, it also counts the actions, and may omit
    /// successors that an earlier such call returned.
    fn expand(
        &mut self,
        state: &[Code],
        out: &mut Vec<Code>,
        counts: Option<&mut StepCounts>,
    ) -> Result<(), Box<ModelError>>;
    /// Each actor's other states in the silent closure of the last expansion, as pairs of slot and code.
    fn list_silent_states(&self, out: &mut Vec<(usize, Code)>);
    /// The silent states that the last expansion passed on the way to `target`.
    fn get_silent_route(&self, target: RouteTarget) -> Vec<Vec<Code>>;
}

#[derive(Clone, Copy)]
pub enum RouteTarget {
    /// The source of the successor at this index.
    Successor(usize),
    /// The state at this index of `list_silent_states`.
    SilentState(usize),
    /// The state in which the expansion failed.
    Error,
}

/// The steps that a thread has taken.
#[derive(Default)]
pub struct StepCounts {
    pub transitions: u64,
    /// How often each action was taken and had an effect.
    pub actions: Vec<u64>,
}

impl StepCounts {
    pub fn add(&mut self, successors: &Successors) {
        for labels in [&successors.labels, &successors.loops] {
            self.transitions += labels.len() as u64;
            for label in labels {
                *get_or_grow(&mut self.actions, label.action(), || 0) += u64::from(!label.is_ignored());
            }
        }
    }
}

/// Numbers the states and actions of any model, for the replay of a path and for fairness.
pub trait StepEncoding<M: stateright::Model>: ConstraintSource {
    /// The codes of the state that represents `state` in the search.
    fn encode(&self, state: &M::State) -> Vec<Code>;

    /// The model's initial states, one at a time if it can build them so.
    fn generate_initial_states<'a>(&self, model: &'a M) -> Box<dyn Iterator<Item = M::State> + 'a> {
        Box::new(model.init_states().into_iter())
    }

    /// Whether a step between two states with the same encoding is one that a reduction takes implicitly. No
    /// infinite run consists only of such steps.
    fn is_implied(&self, _before: &M::State, _: &M::Action, _after: &M::State) -> bool {
        false
    }

    fn label(&self, action: &M::Action) -> Label;
}

/// Maps between a [`Space`] and the actor system that it represents.
pub trait Encoding<M: stateright::Model>: StepEncoding<M> + Space {
    /// After a search: the reductions that proved sound, and their effect.
    fn validate_reductions(
        &self,
        checks_liveness: bool,
        poller: &Poller,
    ) -> Result<(Reductions, ReductionEffect), Limit>;

    /// `None` unless the network is unreliable. A step that changes what `visible` reads is never silent.
    fn create_monotone_expander(self: Arc<Self>, visible: PropositionSet) -> Option<Box<dyn MonotoneExpander>>;

    /// `visible` are the propositions of safety and reachability, and `of_liveness` those of liveness. No set of
    /// one actor's states may exceed `max_states`.
    fn create_merged_space(
        self: Arc<Self>,
        visible: PropositionSet,
        of_liveness: PropositionSet,
        max_states: usize,
    ) -> Box<dyn MergedSpace>;

    /// The same encoding, with the same codes, in which the history stays at code 0. Also returns the history's slot.
    fn without_history(self: Arc<Self>) -> (Arc<dyn Encoding<M>>, usize);

    /// `None` if [`Self::restrict_to_cycles`] would be unsound. It requires a complete antichain search, with these
    /// `healed` states.
    fn find_local_components(&self, healed: &[Vec<Code>], poller: &Poller) -> Result<Option<LocalComponents>, Limit>;

    /// The same encoding, in which only steps that can lie on a cycle are exact. With `sink_label`, all other steps
    /// lead to one state, in which those propositions hold.
    fn restrict_to_cycles(
        self: Arc<Self>,
        components: LocalComponents,
        sink_label: Option<PropositionSet>,
    ) -> Arc<dyn Encoding<M>>;

    /// As `encode`, and records the state for the translator. The initial states must be passed in the model's order.
    fn encode_initial_state(&self, state: &M::State) -> Vec<Code>;

    fn translator(self: Arc<Self>) -> Arc<dyn CodeTranslator>;
    fn action(&self, label: Label) -> M::Action;
}
