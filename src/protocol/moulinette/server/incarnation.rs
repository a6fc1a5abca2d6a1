//! A replacement derives its incarnation from what its peers have logged, so no clock orders them.
//!
//! An incarnation is replicated like an entry: R − 1 other CLs log it before its CL serves, so any
//! N − R + 1 serving CLs include one that has it. A replacement reads the highest, writes it back,
//! and takes the next. The write-back ensures that no peer has logged a higher one for a predecessor
//! that never served, which would make clients discard this CL's replies.
//!
//! An added CL announces itself in the same way. It accepts nothing until R others have logged that it is a member, so
//! any quorum of the old members includes one that reports the new membership.

use super::Step;
use super::catch_up::{Announcement, CatchUp};
use super::nonces::Sequence;
use crate::machine::Effect;
use crate::moulinette::{Change, Incarnation, Message, Nonce, Phase, Readiness, Timer, View};
use crate::safeguard::Safeguard;
use crate::types::{Range, ServerId};
use alloc::collections::BTreeMap;

impl Step<'_> {
    pub(super) fn begin_join(&mut self) {
        self.learn_member(self.server.id);
        if self.config.has(Safeguard::AnnounceJoin) {
            self.begin_announcement(Incarnation::default(), true);
        } else {
            self.finish_catch_up();
        }
    }

    pub(super) fn begin_announcement(&mut self, incarnation: Incarnation, is_chosen: bool) {
        let announcement = Announcement {
            nonce: self.take_nonce(Sequence::Confirmation),
            incarnation,
            is_chosen,
            acknowledgements: BTreeMap::new(),
        };
        self.server.catch_up = Some(CatchUp::Announcing(announcement));
        self.send_announcement();
    }

    pub(super) fn send_announcement(&mut self) {
        if let Some(CatchUp::Announcing(Announcement { nonce, incarnation, .. })) = self.server.catch_up {
            let announce = Message::Announce(nonce, incarnation);
            self.effects.extend([Effect::Multicast(announce), Effect::SetTimer(Timer::CatchUp)]);
        }
    }

    /// A CL that is catching up acknowledges too: its disk keeps what it logs.
    pub(super) fn on_announce(&mut self, from: ServerId, nonce: Nonce, incarnation: Incarnation) {
        self.learn_incarnation(from, incarnation);
        if self.config.has(Safeguard::AnnounceJoin) {
            self.learn_member(from);
        }
        let mut view = self.server.store.view().clone();
        // Until it has an incarnation it answers with its predecessor's, or two replacements would each discard the
        // other's replies as superseded. Its successor still outranks it.
        if let Some(CatchUp::Announcing(own)) = &self.server.catch_up
            && own.incarnation > view.incarnations.of(self.server.id)
        {
            view.incarnations.0.insert(self.server.id, own.incarnation);
        }
        self.send(from, Message::Announced(nonce, view, self.get_readiness()));
    }

    pub(super) fn on_announced(&mut self, from: ServerId, nonce: Nonce, view: &View, readiness: Readiness) {
        let is_open = matches!(&self.server.catch_up, Some(CatchUp::Announcing(open)) if open.nonce == nonce);
        if !is_open || !self.learn_view(from, view) || !self.check_epoch(from, &view.epoch) {
            return;
        }
        let Some(CatchUp::Announcing(announcement)) = &mut self.server.catch_up else { return };
        let logged = view.incarnations.of(self.server.id);
        if logged > announcement.incarnation {
            return self.begin_announcement(logged, false);
        }
        announcement.acknowledgements.insert(from, readiness);
        self.try_finish_announcement();
    }

    pub(super) fn try_finish_announcement(&mut self) {
        let Some(CatchUp::Announcing(announcement)) = &self.server.catch_up else { return };
        let id = self.server.id;
        let redundancy = self.config.redundancy;
        let replies = announcement.acknowledgements.values().copied();
        // An added CL may lose its disk before it has joined, so its replacement joins too.
        let is_joined =
            replies.clone().filter(|&it| it != Readiness::Joining).count() >= redundancy.min(self.count_peers());
        if self.server.store.phase() == Phase::Joining {
            // Only a serving CL is certain to have passed on the horizon.
            if is_joined && replies.clone().any(|it| it == Readiness::Serving) {
                self.finish_catch_up();
            }
            return;
        }
        if announcement.acknowledgements.len() + 1 < redundancy
            || !self.is_catch_up_quorum(replies.filter(|&it| self.is_witness(it)).count())
            || !is_joined && self.epoch().membership.is_added(id)
        {
            return;
        }
        if !announcement.is_chosen {
            let next = Incarnation(announcement.incarnation.0.saturating_add(1));
            self.log(Change::Learn(id, next));
            // Otherwise the CLs that supply the table, which log it first, are enough.
            if self.members().read_quorum() + 1 < redundancy {
                return self.begin_announcement(next, true);
            }
        }
        self.request_next_page(Range::ALL);
    }

    /// Logs the epoch and the incarnations of other CLs that `from` has reported, and returns whether its own
    /// incarnation is current.
    pub(super) fn learn_view(&mut self, from: ServerId, View { incarnations, epoch, .. }: &View) -> bool {
        if incarnations.of(from) < self.server.store.incarnations().of(from) {
            return false;
        }
        let id = self.server.id;
        for server in incarnations.servers().filter(|&server| server != id) {
            self.learn_incarnation(server, incarnations.of(server));
        }
        self.learn_epoch(epoch);
        true
    }

    /// Logs that `server` was replaced, and discards the replies of its predecessor.
    pub(super) fn learn_incarnation(&mut self, server: ServerId, incarnation: Incarnation) {
        if incarnation <= self.server.store.incarnations().of(server) {
            return;
        }
        self.log(Change::Learn(server, incarnation));
        self.server.catch_up.iter_mut().for_each(|catch_up| catch_up.discard_replies(|it| it == server));
        self.server.hand_over.iter_mut().for_each(|hand_over| hand_over.discard_voucher(server));
        if self.config.has(Safeguard::VoucherIncarnations) {
            self.server.releases.values_mut().for_each(|release| _ = release.vouchers.remove(&server));
        }
    }
}
