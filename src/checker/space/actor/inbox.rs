//! The messages in flight to one actor, in canonical order.

use super::system::NetworkKind;
use crate::storage::interner::Code;
use serde::{Deserialize, Serialize};

/// An interned input to some actor, or message in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InputId(pub Code);

/// Sorted by id or, on an ordered network, by link and then in send order.
pub type Inbox = Box<[InputId]>;

pub fn add<S: Ord>(inbox: &mut Vec<InputId>, message: InputId, network_kind: NetworkKind, link: impl Fn(InputId) -> S) {
    let index = match (network_kind, inbox.binary_search(&message)) {
        (NetworkKind::Queues, _) => inbox.partition_point(|&queued| link(queued) <= link(message)),
        (NetworkKind::Set, Ok(_)) => return,
        (_, Ok(index) | Err(index)) => index,
    };
    inbox.insert(index, message);
}

pub fn remove(inbox: &mut Vec<InputId>, message: InputId) {
    if let Some(index) = inbox.iter().position(|&queued| queued == message) {
        inbox.remove(index);
    }
}

/// The distinct messages that could be delivered next.
pub fn list_deliverable<S: PartialEq>(
    inbox: &[InputId],
    network_kind: NetworkKind,
    link: impl Fn(InputId) -> S,
) -> impl Iterator<Item = InputId> {
    let is_same_run =
        move |&a: &InputId, &b: &InputId| if network_kind == NetworkKind::Queues { link(a) == link(b) } else { a == b };
    inbox.chunk_by(is_same_run).map(|run| run[0])
}
