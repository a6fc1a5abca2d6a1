//! The source's side of a hand-over: it cuts when a reserved receiver pulls, and serves the chunks.

use super::search::Goal;
use super::{Change, Node, Step};
use crate::rp::{Attempt, Chunk, Item, Message, Timer, Variant};
use crate::safeguard::Safeguard;
use crate::types::RangeVersion;
use crate::types::ServerId;
use alloc::vec::Vec;

/// What a server that pulls is reserved as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Receiver {
    Spare,
    LeftNeighbour,
}

impl Step<'_> {
    /// After the cut, an offer again makes the receiver pull, or say that it has installed.
    pub(super) fn resend_offer(&mut self) {
        let Some((to, attempt)) = self.server.store.outbox().map(|outbox| (outbox.to, outbox.attempt)) else { return };
        // A server retires with no reservation.
        if self.config.retired.contains(&to) {
            return self.on_installed(to, attempt);
        }
        self.send(to, Message::Offer(attempt));
        self.set_timer_under(Safeguard::ResendHandOver, Timer::Offer);
    }

    pub(super) fn on_offer_timeout(&mut self) {
        self.resend_offer();
        self.ask_next_candidate(true);
    }

    pub(super) fn on_pull(&mut self, from: ServerId, receiver: Receiver, attempt: Attempt, offset: usize) {
        match self.node().filter(|node| node.attempt == attempt) {
            // An attempt that is not used up is never aborted, and the receiver pulls again. A node waits only for its
            // right neighbour, so there is no deadlock.
            Some(node) if self.holds_range(node) || node.outbox.is_some() => return,
            Some(_) => self.cut_or_abandon(from, receiver),
            None => {}
        }
        match self.get_outbox_items(from, attempt) {
            Some(items) => {
                let window = self.build_window(items, attempt, offset);
                window.into_iter().for_each(|chunk| self.send(from, Message::Chunk(chunk)));
            }
            None if self.config.has(Safeguard::FreeSpares) => self.send(from, Message::Abort(attempt)),
            None => {}
        }
    }

    fn get_outbox_items(&self, receiver: ServerId, attempt: Attempt) -> Option<&[Item]> {
        let outbox = self.server.store.outbox().filter(|outbox| outbox.attempt == attempt)?;
        (outbox.to == receiver || !self.config.has(Safeguard::OneSparePerSplit)).then_some(&outbox.items)
    }

    pub(super) fn raise_version(&self, version: RangeVersion) -> RangeVersion {
        if self.config.has(Safeguard::RangeVersions) { version.next() } else { version }
    }

    /// A cut is irreversible. Either way the attempt is used up, so a late abort of it
    /// cannot free the receiver of a later one.
    fn cut_or_abandon(&mut self, to: ServerId, receiver: Receiver) {
        let config = self.config;
        let Some(node) = self.node() else { return };
        let with_callers = config.has(Safeguard::CopyCallers);
        let is_whole = receiver == Receiver::LeftNeighbour || self.get_goal() == Some(Goal::Move);
        let is_needed = node.is_overfull(&config.limits) || !config.has(Safeguard::RecheckOverfull);
        let is_root = config.variant == Variant::S && node.header.parent.is_none();
        match node.find_split_bound().filter(|_| is_needed) {
            _ if is_whole => {
                self.log(Change::Vacate { to, version: self.raise_version(node.version), with_callers });
                self.cancel_timer(Timer::Register);
                self.reset_search();
            }
            None => {
                self.log(Change::Abandon);
                self.cancel_search();
                return self.start_hand_over_if_needed();
            }
            Some(_) if is_root => self.log(Change::MakeParent { child: self.server.id, to }),
            Some(above) => {
                self.log(Change::Copy { above, to, with_callers });
                if config.has(Safeguard::CutBeforeCopy) {
                    self.log(Change::Shrink);
                }
            }
        }
        self.server.search.finish();
        self.set_timer_under(Safeguard::ResendHandOver, Timer::Offer);
    }

    fn build_window(&self, items: &[Item], attempt: Attempt, mut offset: usize) -> Vec<Chunk> {
        let limits = &self.config.limits;
        let total = items.len();
        let mut chunks = Vec::new();
        while offset < total && chunks.len() < limits.window {
            let count = limits.chunk.count_fitting(items[offset..].iter().map(Item::size));
            chunks.push(Chunk { attempt, offset, window_end: total, total, items: items[offset..][..count].to_vec() });
            offset += count;
        }
        chunks.iter_mut().for_each(|chunk| chunk.window_end = offset);
        chunks
    }

    pub(super) fn on_installed(&mut self, receiver: ServerId, attempt: Attempt) {
        if self.get_outbox_items(receiver, attempt).is_none() {
            return;
        }
        if self.node().is_some_and(Node::serves_outbox) {
            self.log(Change::Shrink);
        }
        self.log(Change::DropOutbox);
        self.cancel_timer(Timer::Offer);
        self.start_hand_over_if_needed();
    }
}
