//! Hints for the checker's reductions. A wrong one costs time, never a verdict.

use super::actor::{ActorMessage, ModelActor};
use crate::family::{ActorState, Family, ScriptPosition};
use rpstar_checker::faulty::MergeHint;
use std::hash::BuildHasher;

fn belongs_to_open_request<F: Family>(position: &ScriptPosition, message: &F::Message) -> bool {
    let ScriptPosition::Waiting(index, ..) = position else { return false };
    F::get_request_id(message).is_some_and(|id| id.sequence.0 == *index as u64)
}

/// Whether the sender of `message`, in `state`, will ignore the answer to it.
pub fn is_abandoned<F: Family>(actor: &ModelActor<F>, state: &ActorState<F>, message: &ActorMessage<F>) -> bool {
    let (ActorState::Client(client, position), ActorMessage::Protocol(message)) = (state, message) else {
        return false;
    };
    // While a request is open, any answer to it may report a replacement.
    let may_report_replacement =
        actor.model.create_replacement.is_some() && belongs_to_open_request::<F>(position, message);
    !may_report_replacement && F::IS_ABANDONED.is_some_and(|is_abandoned| is_abandoned(client, message))
}

/// Whether the recipient of `message`, if it ignores it in `state`, always will.
pub fn is_dead<F: Family>(actor: &ModelActor<F>, state: &ActorState<F>, message: &ActorMessage<F>) -> bool {
    let ActorMessage::Protocol(message) = message else { return false };
    match state {
        ActorState::Lost => true,
        ActorState::Server(server) => actor.model.is_dead_at_server.unwrap_or(F::is_dead_at_server)(server, message),
        ActorState::Client(..) if actor.model.repeats_last_request => false,
        ActorState::Client(client, position) => {
            !belongs_to_open_request::<F>(position, message) || F::is_dead_at_client(client, message)
        }
    }
}

/// A collision only merges more states.
pub fn compute_merge_key<F: Family>(state: &ActorState<F>) -> u64 {
    let hasher = foldhash::quality::FixedState::default();
    match state {
        ActorState::Lost => 0,
        ActorState::Server(server) => hasher.hash_one(F::get_server_merge_key(server)),
        ActorState::Client(client, position) => hasher.hash_one((F::get_client_merge_key(client), position)),
    }
}

pub fn get_merge_hint<F: Family>(message: &ActorMessage<F>) -> MergeHint {
    if let ActorMessage::Protocol(message) = message { F::get_merge_hint(message) } else { MergeHint::Pooled }
}
