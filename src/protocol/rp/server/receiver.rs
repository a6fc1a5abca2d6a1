//! The receiver's side of a hand-over. A spare or a left neighbour reserves itself, pulls the chunks and installs them.

use super::node::get_version;
use super::search::Goal;
use super::{Change, HandOverId, Node, State, Step};
use crate::rp::{Chunk, Item, MergeOffer, Message, Timer};
use crate::safeguard::Safeguard;
use crate::types::ServerId;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

/// The part of a hand-over that has arrived. After a crash it is pulled again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Incoming {
    id: HandOverId,
    pub items: Vec<Item>,
    /// Chunks that arrived out of order, by offset.
    early: BTreeMap<usize, Vec<Item>>,
}

impl Step<'_> {
    /// Answers an offer that it has accepted before. Returns whether it has.
    fn answer_repeated_offer(&mut self, id: HandOverId) -> bool {
        let store = &self.server.store;
        let is_installed = match self.config.has(Safeguard::RememberHandOvers) {
            true => store.has_installed(id),
            false => store.node().is_some_and(|node| node.origin == Some(id)),
        };
        let is_reserved = store.reservation() == Some(id);
        if is_installed {
            self.confirm_install(id);
        } else if is_reserved {
            self.send_pull();
        }
        is_installed || is_reserved
    }

    /// A spare that is reserved for another split does not reply, since it may yet be freed.
    pub(super) fn on_offer(&mut self, id: HandOverId) {
        if self.answer_repeated_offer(id) {
            return;
        }
        match self.server.store.state {
            State::Reserved(_) if self.config.has(Safeguard::ReserveSpare) => {}
            State::Reserved(_) | State::Free if !self.is_leaving() => self.reserve(id),
            _ => self.send(id.source, Message::InUse),
        }
    }

    pub(super) fn on_merge_offer(&mut self, source: ServerId, offer: &MergeOffer) {
        let id = HandOverId { source, attempt: offer.attempt };
        if self.answer_repeated_offer(id) {
        } else if self.node().is_some_and(|node| self.can_absorb(node, source, offer)) {
            self.reserve(id);
        } else if !offer.is_invited {
            self.send(source, Message::InUse);
        }
    }

    fn can_absorb(&self, node: &Node, source: ServerId, offer: &MergeOffer) -> bool {
        let header = &node.header;
        let is_neighbour = (header.right, header.level, &header.range.high) == (Some(source), offer.level, &offer.low);
        let is_needed = !offer.is_invited || matches!(self.get_goal(), Some(Goal::Absorb | Goal::Move));
        is_neighbour && is_needed && node.is_idle() && self.config.limits.can_merge(node.get_size(), offer.size)
    }

    fn reserve(&mut self, id: HandOverId) {
        self.log(Change::Reserve(id));
        self.send_pull();
    }

    pub(super) fn send_pull(&mut self) {
        let Some(id) = self.server.store.reservation() else { return };
        // A server retires with no outbox.
        if self.config.retired.contains(&id.source) {
            return self.on_abort(id);
        }
        let incoming = self.server.incoming.as_ref().filter(|incoming| incoming.id == id);
        let offset = incoming.map_or(0, |incoming| incoming.items.len());
        let create_pull = if self.node().is_some() { Message::PullMerge } else { Message::Pull };
        self.send(id.source, create_pull(id.attempt, offset));
        self.set_timer_under(Safeguard::ResendHandOver, Timer::Pull);
    }

    pub(super) fn on_abort(&mut self, id: HandOverId) {
        if self.server.store.reservation() == Some(id) {
            self.log(Change::Release);
            self.cancel_timer(Timer::Pull);
            self.start_hand_over_if_needed();
        }
    }

    fn accepts(&self, id: HandOverId) -> bool {
        match self.node() {
            _ if self.server.store.reservation() == Some(id) => true,
            Some(node) if node.origin == Some(id) => !self.config.has(Safeguard::InstallOnce),
            _ => !self.config.has(Safeguard::ReserveSpare),
        }
    }

    pub(super) fn on_chunk(&mut self, id: HandOverId, chunk: Chunk) {
        if !self.accepts(id) {
            return;
        }
        let mut incoming = (self.server.incoming.take().filter(|incoming| incoming.id == id)).unwrap_or(Incoming {
            id,
            items: Vec::new(),
            early: BTreeMap::new(),
        });
        let previous_count = incoming.items.len();
        if chunk.offset >= previous_count {
            incoming.early.insert(chunk.offset, chunk.items);
        }
        while let Some(next) = incoming.early.remove(&incoming.items.len()) {
            incoming.items.extend(next);
        }
        let received_count = incoming.items.len();
        if received_count >= chunk.total {
            return self.install(id, incoming.items);
        }
        self.server.incoming = Some(incoming);
        if previous_count < chunk.window_end && chunk.window_end <= received_count {
            self.send_pull();
        }
    }

    fn install(&mut self, id: HandOverId, items: Vec<Item>) {
        match self.node().filter(|node| node.absorbing == Some(id)) {
            Some(node) => {
                let version = self.raise_version(node.version).max(get_version(&items));
                self.log(Change::Absorb(id, items, version));
                self.evict_excess_callers();
                self.reset_search();
            }
            None => self.log(Change::Install(id, items)),
        }
        self.cancel_timer(Timer::Pull);
        self.confirm_install(id);
        self.send_registration();
        self.start_hand_over_if_needed();
    }

    fn confirm_install(&mut self, id: HandOverId) {
        self.send(id.source, Message::Installed(id.attempt));
    }
}
