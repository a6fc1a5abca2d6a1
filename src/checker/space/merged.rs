//! The search's interface to state merging.

use super::label::Label;
use crate::failure::Cause;
use crate::limits::Limit;
use crate::limits::monitor::Poller;
use crate::property::proposition::PropositionSet;
use crate::storage::interner::Code;

/// A proof by state merging ended without a result. The model's own search decides.
pub struct Inconclusive;

impl From<Limit> for Inconclusive {
    fn from(_: Limit) -> Self {
        Self
    }
}

/// The failing step may be one that no real run takes.
impl From<Cause> for Inconclusive {
    fn from(_: Cause) -> Self {
        Self
    }
}

/// For each actor and each of its states, the index of its strongly connected component.
pub struct LocalComponents(pub Vec<Vec<u32>>);

impl LocalComponents {
    /// A state that was unknown to the analysis is a component of its own.
    #[inline]
    pub fn get_component(&self, actor: usize, local: Code) -> u32 {
        self.0[actor].get(local.index()).copied().unwrap_or(local.0)
    }
}

/// The states from which a search for liveness violations starts.
pub struct CycleRoots {
    pub components: LocalComponents,
    pub states: Vec<Vec<Code>>,
}

/// Identifies a *product*: the model's states in a merged state that the conditions can distinguish, with no message in
/// flight. The ids are dense.
#[derive(Clone, Copy)]
pub struct ProductId(pub usize);

/// A transition system whose states each stand for a set of the model's states. A state is a fixed number of codes.
pub trait MergedSpace: Send {
    /// The merged state that includes the model's `state`.
    fn summarize(&mut self, state: &[Code], poller: &Poller) -> Result<Vec<Code>, Inconclusive>;
    /// A hash of the parts in which merged states should not differ. A collision only merges more.
    fn compute_key(&mut self, state: &[Code]) -> u64;
    /// Whether `smaller` may be merged into `larger`.
    fn can_absorb(&mut self, larger: &[Code], smaller: &[Code]) -> bool;
    /// Extends `larger` to include `smaller`, and returns whether it changed.
    fn absorb(&mut self, larger: &mut [Code], smaller: &[Code], poller: &Poller) -> Result<bool, Inconclusive>;
    /// Merges into `state` the successors that it can absorb, and lists the others in `out`. Returns whether `state`
    /// changed.
    fn expand(&mut self, state: &mut [Code], out: &mut Vec<Code>, poller: &Poller) -> Result<bool, Inconclusive>;
    /// The product of `state`. If it is new, appends the codes of each of its states to `out`.
    fn find_or_add_product(&mut self, state: &[Code], out: &mut Vec<Code>) -> Result<ProductId, Inconclusive>;
    /// The network propositions that some message so far satisfies.
    fn get_observers(&self) -> PropositionSet;
    /// The work so far, in units of about one cache miss.
    fn get_work(&self) -> u64;
    fn count_handler_calls(&self) -> u64;
    /// The label of each distinct step that had an effect.
    fn list_labels(&self) -> Vec<Label>;
    /// After a complete search: proves that no dropped message could have had an effect.
    fn validate(&self, thread_count: usize, poller: &Poller) -> Result<(), Inconclusive>;
    /// After `validate`: the roots within `states`, which are all the states of the search.
    fn find_cycle_roots(
        &mut self,
        states: &[&[Code]],
        keeps_history: bool,
        max_states: usize,
        poller: &Poller,
    ) -> Result<CycleRoots, Inconclusive>;
}
