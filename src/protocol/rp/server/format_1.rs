//! A store as format 1 encodes it, in snapshots and recordings.

use super::node::{Content, HandOverId, Node, Outbox};
use super::store::{HandOverHistory, State, Store};
use crate::rp::{Attempt, Header};
use crate::types::RangeVersion;
use alloc::boxed::Box;
use serde::Deserialize;

/// A [`Store`] of format 1.
#[derive(Deserialize)]
pub struct Format1Store(OldState);

#[derive(Deserialize)]
enum OldState {
    Free,
    Reserved(HandOverId),
    Active(Box<OldNode>),
}

#[derive(Deserialize)]
struct OldNode {
    header: Header,
    content: Content,
    origin: Option<HandOverId>,
    registering: bool,
    attempt: Attempt,
    outbox: Option<Outbox>,
}

impl From<Format1Store> for Store {
    fn from(Format1Store(old): Format1Store) -> Self {
        let state = match old {
            OldState::Free => State::Free,
            OldState::Reserved(id) => State::Reserved(id),
            OldState::Active(node) => {
                let OldNode { header, content, origin, registering, attempt, outbox } = *node;
                let version = RangeVersion::INITIAL;
                State::Active(Box::new(Node {
                    header,
                    content,
                    origin,
                    registering,
                    attempt,
                    outbox,
                    version,
                    absorbing: None,
                }))
            }
        };
        Self { state, is_leaving: false, history: HandOverHistory::default() }
    }
}
