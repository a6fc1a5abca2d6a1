//! Handler results as codes: the expander's only interface to a model.

use super::inbox::{self, Inbox, InputId};
use super::system::{NetworkKind, StepKind};
use crate::failure::Cause;
use crate::space::traits::{FairnessConstraint, Label};
use crate::storage::interner::{Code, Interner};
use stateright::actor::Id;
use std::sync::Arc;

/// The effect of one input on an actor in one state.
#[derive(Clone, PartialEq)]
pub struct Step {
    pub local: Code,
    /// Each sent message, with the index of its recipient's inbox.
    pub sends: Vec<(usize, InputId)>,
    /// The events to record in the history, if any.
    pub events: Option<Code>,
    pub no_op: bool,
}

/// Sorts by recipient, and each recipient's messages too unless it `keeps_send_order`.
pub fn sort_sends(sends: &mut [(usize, InputId)], keeps_send_order: bool) {
    sends.sort_by_key(|&(recipient, message)| (recipient, (!keeps_send_order).then_some(message)));
}

/// `None` if the input is not enabled.
pub type StepResult = Result<Option<Arc<Step>>, Cause>;

/// The steps that an environment enables.
#[derive(Clone, Copy)]
pub struct EnvironmentRules {
    pub network_kind: NetworkKind,
    pub renumbers: bool,
    /// The environment after each enabled kind of step.
    pub after: [Option<Code>; StepKind::ALL.len()],
}

/// Any method may be slow, so threads cache the results.
pub trait Handlers: Send + Sync {
    fn inboxes(&self, recipient: usize) -> &Interner<Inbox>;
    /// A message's sender and recipient.
    fn get_link(&self, message: InputId) -> (Id, Id);
    /// The index of the inbox that receives `message`.
    fn get_inbox_index(&self, message: InputId) -> usize;
    fn get_rules(&self, environment: Code, idle: bool) -> EnvironmentRules;
    /// The inputs other than messages that `actor` can receive in state `local`, each with its kind of step.
    fn list_local_inputs(&self, actor: usize, local: Code) -> Vec<(StepKind, InputId)>;
    fn step(&self, local: Code, input: InputId) -> StepResult;
    /// The number of distinct arguments of `step` so far.
    fn count_steps(&self) -> usize;
    /// The same as `step`, for a caller that memoizes the result itself and selects the calls that are repeated.
    fn run_step(&self, local: Code, input: InputId, checks_determinism: bool) -> Result<Option<Step>, Cause>;
    fn record(&self, history: Code, events: Code) -> Result<Code, Cause>;
    fn renumber_local(&self, actor: usize, local: Code) -> Result<Code, Cause>;
    fn get_constraint(&self, label: Label) -> Option<FairnessConstraint>;
    /// Whether environment `larger` enables every sequence of steps that `smaller` does.
    fn covers_environment(&self, larger: Code, smaller: Code) -> bool;
    /// The placeholder input in the label of `Heal`.
    fn get_placeholder_input(&self) -> InputId;
}

pub fn get_action_index(kind: StepKind, input: InputId) -> usize {
    input.0.index() * StepKind::ALL.len() + kind as usize
}

pub fn parse_label(label: Label) -> (StepKind, InputId) {
    let input = label.action() / StepKind::ALL.len();
    let kind = label.action() % StepKind::ALL.len();
    (StepKind::ALL[kind], InputId(Code(input as u32)))
}

/// A change to a slot whose result depends on the slot's old value.
#[derive(Clone, Copy)]
pub enum Update {
    Add(InputId, NetworkKind),
    Remove(InputId),
    Record(Code),
    Renumber { actor: usize },
}

impl Update {
    pub fn to_bits(self) -> u32 {
        let (operand, operation) = match self {
            Self::Add(message, network_kind) => (message.0, network_kind as u32),
            Self::Remove(message) => (message.0, 3),
            Self::Record(events) => (events, 4),
            Self::Renumber { actor } => (Code(actor as u32), 5),
        };
        assert!(operand.0 < 1 << 29, "too many distinct messages");
        operand.0 << 3 | operation
    }

    pub fn from_bits(bits: u32) -> Self {
        let operand = Code(bits >> 3);
        match bits % 8 {
            3 => Self::Remove(InputId(operand)),
            4 => Self::Record(operand),
            5 => Self::Renumber { actor: operand.index() },
            network_kind => Self::Add(
                InputId(operand),
                [NetworkKind::Queues, NetworkKind::Bag, NetworkKind::Set][network_kind as usize],
            ),
        }
    }

    pub fn apply(self, old: Code, handlers: &dyn Handlers, scratch: &mut Vec<InputId>) -> Result<Code, Cause> {
        let message = match self {
            Self::Record(events) => return handlers.record(old, events),
            Self::Renumber { actor } => return handlers.renumber_local(actor, old),
            Self::Add(message, _) | Self::Remove(message) => message,
        };
        let inboxes = handlers.inboxes(handlers.get_inbox_index(message));
        scratch.clear();
        scratch.extend(inboxes.get(old));
        match self {
            Self::Add(_, network_kind) => {
                inbox::add(scratch, message, network_kind, |message| handlers.get_link(message))
            }
            _ => inbox::remove(scratch, message),
        }
        Ok(if scratch.len() == inboxes.get(old).len() { old } else { inboxes.intern_ref(&scratch[..]) })
    }
}
