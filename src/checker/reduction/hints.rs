//! What the reductions need to know of a model, in codes.

use crate::property::proposition::PropositionSet;
use crate::space::actor::inbox::InputId;
use crate::space::actor::system::MergeHint;
use crate::storage::interner::Code;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputKind {
    Message,
    Timer,
    Choice,
}

/// What a step does outside its actor. Many steps share one.
#[derive(PartialEq, Eq, Hash)]
pub struct StepOutput {
    /// Each sent message, with the index of its recipient's inbox.
    pub sends: Vec<(usize, InputId)>,
    pub events: Option<Code>,
}

/// A memoized step of one actor.
pub struct LocalStep {
    pub actor: usize,
    pub source: Code,
    pub target: Code,
    pub input: InputId,
    pub kind: InputKind,
    pub output: Arc<StepOutput>,
}

pub trait ReductionHints: Send + Sync {
    /// The model's unvalidated hint that the recipient, in state `local`, will always ignore `message`.
    fn is_dead(&self, local: Code, message: InputId) -> bool;
    /// The model's unvalidated hint that the sender, in state `sender`, will ignore every reply to `message`.
    fn is_abandoned(&self, sender: Code, message: InputId) -> bool;
    /// Whether `is_abandoned` can return `true`.
    fn has_abandoned_hint(&self) -> bool;
    /// The network propositions that `message` satisfies. One that panics counts as satisfied.
    fn find_observing_propositions(&self, message: InputId) -> PropositionSet;
    /// The model's hint of which states of `actor` state merging keeps apart.
    fn compute_merge_key(&self, actor: usize, local: Code) -> Option<u64>;
    fn get_merge_hint(&self, message: InputId) -> MergeHint;
    fn erase_crash_budget(&self, environment: Code) -> Code;
    /// The number of distinct states that `actor` has had.
    fn count_locals(&self, actor: usize) -> usize;
    /// Every timer that has been set, other than budgeted timers.
    fn list_timers(&self) -> Vec<InputId>;
    /// Each actor, source and target state of the steps so far that can happen while a message is in flight.
    fn list_local_edges(&self) -> Vec<(usize, Code, Code)>;
}
