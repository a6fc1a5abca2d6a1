//! One step of a trace. Its structure identifies it; its text is only for readers.

use crate::family::{Family, ModelConfig};
use crate::model::{ActorMessage, ActorTimer, Choice, ModelAction};
use rpstar_checker::faulty::Action;
use rpstar_protocol::{Address, Input};
use serde::{Deserialize, Serialize};
use stateright::actor::Envelope;

/// One step of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Its index among the actions that the model enables in that state, or its number in a simulated run.
    pub action: usize,
    /// What identifies it. Format 1 has none, nor has a fault in a simulated run.
    #[serde(flatten)]
    pub input: Option<StepInput>,
    /// The step, as text.
    pub text: String,
    /// Its effects, as text.
    pub results: Vec<String>,
}

/// The actor and input of a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepInput {
    #[serde(skip_serializing_if = "Option::is_none")]
    actor: Option<Endpoint>,
    input: InputKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Endpoint>,
    /// The message, timer, request or choice in postcard's encoding, in which renaming a field changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Endpoint {
    Server(u32),
    Client(u64),
}

impl From<Address> for Endpoint {
    fn from(address: Address) -> Self {
        match address {
            Address::Server(id) => Self::Server(id.0),
            Address::Client(id) => Self::Client(id.0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum InputKind {
    Request,
    RepeatRequest,
    Choice,
    Command,
    Deliver,
    Duplicate,
    Drop,
    Timeout,
    EarlyTimeout,
    Crash,
    LoseDisk,
    Heal,
}

fn encode_payload(payload: &impl Serialize) -> Option<String> {
    postcard::to_stdvec(payload).ok().map(hex::encode)
}

impl StepInput {
    fn new(actor: Address, input: InputKind, message: Option<String>) -> Self {
        Self { actor: Some(actor.into()), input, from: None, message }
    }

    pub(crate) fn from_input<F: Family>(actor: Address, input: &Input<F>) -> Self {
        match input {
            Input::Message(from, message) => {
                Self { from: Some((*from).into()), ..Self::new(actor, InputKind::Deliver, encode_payload(message)) }
            }
            Input::Timer(timer) => Self::new(actor, InputKind::Timeout, encode_payload(timer)),
            Input::Request(_, operation) => Self::new(actor, InputKind::Request, encode_payload(operation)),
            Input::Batch(_, operations) => Self::new(actor, InputKind::Request, encode_payload(operations)),
            Input::Choice(server) => Self::new(actor, InputKind::Choice, encode_payload(server)),
        }
    }

    pub(crate) fn from_action<F: Family>(model: &ModelConfig<F>, action: &ModelAction<F>) -> Self {
        let create = |id, kind, message| Self::new(model.get_address(id), kind, message);
        let from_envelope = |kind, Envelope { src, dst, msg }: &Envelope<ActorMessage<F>>| {
            let payload = if let ActorMessage::Protocol(message) = msg { encode_payload(message) } else { None };
            Self { from: Some(model.get_address(*src).into()), ..create(*dst, kind, payload) }
        };
        match action {
            Action::Deliver(envelope) => from_envelope(InputKind::Deliver, envelope),
            Action::Duplicate(envelope) => from_envelope(InputKind::Duplicate, envelope),
            Action::Drop(envelope) => from_envelope(InputKind::Drop, envelope),
            Action::Choose(id, _, Choice::Request(it)) => create(*id, InputKind::Request, encode_payload(it)),
            Action::Choose(id, _, Choice::Server(it)) => create(*id, InputKind::Choice, encode_payload(it)),
            Action::Choose(id, _, Choice::Command) => create(*id, InputKind::Command, None),
            Action::Timeout(id, timer) | Action::BudgetedTimeout(id, timer) | Action::EarlyTimeout(id, timer) => {
                let is_early = matches!(action, Action::EarlyTimeout(..));
                match timer {
                    ActorTimer::Machine(it) if is_early => create(*id, InputKind::EarlyTimeout, encode_payload(it)),
                    ActorTimer::Machine(it) => create(*id, InputKind::Timeout, encode_payload(it)),
                    ActorTimer::RepeatRequest => create(*id, InputKind::RepeatRequest, None),
                }
            }
            Action::Crash(id) => create(*id, InputKind::Crash, None),
            Action::Lose(id) => create(*id, InputKind::LoseDisk, None),
            Action::Heal => Self { actor: None, input: InputKind::Heal, from: None, message: None },
        }
    }
}
