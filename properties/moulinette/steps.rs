//! Derives history events from a machine's step.

use super::messages::is_vouch;
use crate::history::CopyEvent;
use crate::history::Event;
use rpstar_protocol::moulinette::{Change, Client, Command, Config, Message, Moulinette, Store};
use rpstar_protocol::{Address, Effect, Effects, Input, Machine, Outcome, ServerId};

/// The events of a step of CL `id`.
pub fn derive_server_events(
    config: &Config,
    id: ServerId,
    input: Option<&Input<Moulinette>>,
    effects: &[Effect<Moulinette>],
) -> Vec<Event> {
    let mut events = Vec::new();
    let is_vouched = matches!(input, Some(Input::Message(_, message)) if is_vouch(message));
    if let Some(Input::Message(_, Message::Command(Command::AcceptLoss(_)))) = input {
        events.push(CopyEvent::LossAccepted(config.redundancy));
    }
    for effect in effects {
        match effect {
            Effect::Multicast(Message::Probe(_, copies)) => {
                events.extend(copies.iter().map(|(key, _)| CopyEvent::Deleting(id, key.clone())));
            }
            Effect::Persist(Change::Drop(key, version)) => {
                events.extend((!is_vouched).then(|| CopyEvent::Deleting(id, key.clone())));
                events.push(CopyEvent::Dropped(id, key.clone(), *version));
            }
            Effect::Persist(Change::Purge(key, version)) => events.push(CopyEvent::Purged(key.clone(), *version)),
            Effect::Send(Address::Server(leader), Message::Appoint(nonce, census)) => {
                events.push(CopyEvent::Appointed { term: (id, *nonce), leader: *leader, census: *census });
            }
            _ => {}
        }
    }
    events.into_iter().map(Event::Moulinette).collect()
}

/// Steps a client, and returns the events other than those that its user sees.
pub fn step_client(
    client: &mut Client,
    config: &Config,
    input: Input<Moulinette>,
    effects: &mut Effects<Moulinette>,
) -> Vec<Event> {
    let mut writes = Vec::new();
    if let Input::Message(_, Message::Written(attempt, ..)) = &input {
        writes.extend(client.list_pending_writes(attempt.request.caller).map(|(key, version)| (key.clone(), version)));
    }
    client.step(config, input, effects);
    if !effects.iter().any(|effect| matches!(effect, Effect::Complete(_, Outcome::Done))) {
        return Vec::new();
    }
    writes.into_iter().map(|(key, version)| Event::Moulinette(CopyEvent::Acknowledged(key, version))).collect()
}

/// The events of losing a store.
pub fn derive_loss_events(store: &Store) -> Vec<Event> {
    let copies = store.entries().iter().filter(|(_, entry)| entry.is_copy());
    copies.map(|(key, entry)| Event::Moulinette(CopyEvent::Lost(key.clone(), entry.version))).collect()
}
