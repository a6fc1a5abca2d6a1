//! Converts the entries of a format 1 recording, whose stores and messages are a family's format 1 types.

use super::format::{Digest, Entry};
use crate::family::Family;
use foldhash::HashMap;
use rpstar_protocol::{
    Address, Effect, Effects, Input, NodeReport, Operation, Outcome, Record, RequestId, Role, ServerId,
};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(bound = "")]
pub enum OldInput<F: Family> {
    Message(Address, F::Format1Message),
    Timer(F::Timer),
    Request(RequestId, Operation),
    Choice(ServerId),
}

#[derive(Deserialize)]
#[serde(bound = "")]
pub enum OldEffect<F: Family> {
    Persist(F::Change),
    Send(Address, F::Format1Message),
    SendLater(Address, F::Format1Message),
    Multicast(F::Format1Message),
    SetTimer(F::Timer),
    CancelTimer(F::Timer),
    Choose(Vec<ServerId>),
    Yield(RequestId, Vec<Record>),
    Complete(RequestId, Outcome),
}

#[derive(Deserialize)]
#[serde(bound = "")]
pub enum OldEntry<F: Family> {
    Started(F::Format1Store, Vec<OldEffect<F>>),
    Step(OldInput<F>, Vec<OldEffect<F>>),
    Reconfigured(String),
    RoleReceived(ServerId, Role),
    Compacting(Digest),
    Synced(Option<Digest>, usize),
    Sent(Digest),
}

/// Converts the entries of one recording, in order.
#[derive(Default)]
pub struct Converter {
    /// For the digest of each message that a step has produced, the digest of its conversion.
    digests: HashMap<Digest, Digest>,
}

impl Converter {
    pub fn convert_entry<F: Family>(&mut self, entry: OldEntry<F>) -> Entry<F> {
        match entry {
            OldEntry::Started(store, effects) => Entry::Started(store.into(), self.convert_effects(effects)),
            OldEntry::Step(input, effects) => Entry::Step(convert_input(input), self.convert_effects(effects)),
            OldEntry::Reconfigured(settings) => Entry::Reconfigured(settings),
            OldEntry::RoleReceived(id, role) => Entry::ReportReceived(id, NodeReport::new(role)),
            OldEntry::Compacting(snapshot) => Entry::Compacting(snapshot),
            OldEntry::Synced(snapshot, byte_count) => Entry::Synced(snapshot, byte_count),
            OldEntry::Sent(digest) => Entry::Sent(self.digests.get(&digest).copied().unwrap_or(digest)),
        }
    }

    fn convert_message<F: Family>(&mut self, recipient: Option<Address>, old: F::Format1Message) -> F::Message {
        let old_digest = Digest::of_encodable(recipient, &old);
        let message = old.into();
        self.digests.insert(old_digest, Digest::of_message::<F>(recipient, &message));
        message
    }

    fn convert_effects<F: Family>(&mut self, effects: Vec<OldEffect<F>>) -> Effects<F> {
        let convert_effect = |effect| match effect {
            OldEffect::Persist(change) => Effect::Persist(change),
            OldEffect::Send(to, message) => Effect::Send(to, self.convert_message::<F>(Some(to), message)),
            OldEffect::SendLater(to, message) => Effect::SendLater(to, self.convert_message::<F>(Some(to), message)),
            OldEffect::Multicast(message) => Effect::Multicast(self.convert_message::<F>(None, message)),
            OldEffect::SetTimer(timer) => Effect::SetTimer(timer),
            OldEffect::CancelTimer(timer) => Effect::CancelTimer(timer),
            OldEffect::Choose(options) => Effect::Choose(options),
            OldEffect::Yield(id, records) => Effect::Yield(id, records),
            OldEffect::<F>::Complete(id, outcome) => Effect::Complete(id, outcome),
        };
        effects.into_iter().map(convert_effect).collect()
    }
}

fn convert_input<F: Family>(input: OldInput<F>) -> Input<F> {
    match input {
        OldInput::Message(from, message) => Input::Message(from, message.into()),
        OldInput::Timer(timer) => Input::Timer(timer),
        OldInput::Request(id, operation) => Input::Request(id, operation),
        OldInput::Choice(server) => Input::Choice(server),
    }
}
