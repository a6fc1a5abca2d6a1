//! A CL that has lost its disk serves nothing until it has every version that it might have
//! acknowledged, and every copy that is missing without it. It reads the whole table from N − R + 1
//! others, which first log its incarnation.
//!
//! With R disks lost there is no such quorum, and it waits. If the operator accepts the loss, it reads from all other
//! CLs instead, including the replacements whose loss has been accepted too.

use super::Step;
use crate::machine::Effect;
use crate::moulinette::reports::{self, NewestEntry, Reports};
use crate::moulinette::{
    Change, Detail, Entry, Incarnation, Message, Nonce, Page, Phase, Readiness, ReplacementToken, Report, Span, Timer,
};
use crate::safeguard::Safeguard;
use crate::types::{Range, ServerId};
use alloc::collections::BTreeMap;

/// The phase of a catch-up or of a join. After a crash it begins again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CatchUp {
    Announcing(Announcement),
    Reading { unread: Range, reports: Reports },
}

/// An incarnation that a replacement or an added CL is writing to its peers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Announcement {
    pub nonce: Nonce,
    pub incarnation: Incarnation,
    /// It is the CL's own, not a predecessor's.
    pub is_chosen: bool,
    /// The peers that have logged it.
    pub acknowledgements: BTreeMap<ServerId, Readiness>,
}

impl CatchUp {
    pub fn has_reply_from(&self, server: ServerId) -> bool {
        match self {
            Self::Announcing(it) => it.acknowledgements.get(&server).is_some_and(|&it| it > Readiness::CatchingUp),
            Self::Reading { reports, .. } => reports.contains_key(&server),
        }
    }

    pub fn discard_replies(&mut self, is_discarded: impl Fn(ServerId) -> bool) {
        match self {
            Self::Announcing(announcement) => announcement.acknowledgements.retain(|&it, _| !is_discarded(it)),
            Self::Reading { reports, .. } => reports.retain(|&it, _| !is_discarded(it)),
        }
    }
}

impl Step<'_> {
    pub(super) fn begin_catch_up(&mut self) {
        if self.config.has(Safeguard::LoggedIncarnations) {
            self.begin_announcement(self.server.store.incarnations().of(self.server.id), false);
        } else {
            self.request_next_page(Range::ALL);
        }
    }

    pub(super) fn accept_loss(&mut self, token: ReplacementToken) {
        if token.0 == self.server.store.boots() && !self.server.is_loss_accepted {
            self.server.is_loss_accepted = true;
            // The lost disks may have been the only ones to log a change of membership.
            self.learn_epoch(&self.config.build_membership().into());
            self.effects.push(Effect::CancelTimer(Timer::CatchUp));
            self.send_catch_up_request();
            self.try_finish_announcement();
        }
    }

    pub(super) fn get_readiness(&self) -> Readiness {
        match self.server.store.phase() {
            Phase::CatchingUp if self.server.is_loss_accepted => Readiness::LossAccepted,
            Phase::CatchingUp => Readiness::CatchingUp,
            Phase::Joining => Readiness::Joining,
            Phase::Serving | Phase::Leaving | Phase::Retired => Readiness::Serving,
        }
    }

    /// Whether a reply with `readiness` counts towards [`Self::is_catch_up_quorum`].
    pub(super) fn is_witness(&self, readiness: Readiness) -> bool {
        readiness >= if self.server.is_loss_accepted { Readiness::LossAccepted } else { Readiness::Joining }
    }

    pub(super) fn is_catch_up_quorum(&self, witness_count: usize) -> bool {
        let members = self.members();
        witness_count >= if self.server.is_loss_accepted { self.count_peers() } else { members.read_quorum() }
    }

    pub(super) fn count_peers(&self) -> usize {
        self.members().count() - usize::from(self.members().contains(self.server.id))
    }

    pub(super) fn request_next_page(&mut self, unread: Range) {
        if unread.is_empty() || !self.config.has(Safeguard::CatchUp) || self.is_catch_up_quorum(0) {
            return self.finish_catch_up();
        }
        self.server.catch_up = Some(CatchUp::Reading { unread, reports: Reports::new() });
        self.send_catch_up_request();
    }

    pub(super) fn finish_catch_up(&mut self) {
        self.server.catch_up = None;
        self.server.is_loss_accepted = false;
        self.log(Change::CaughtUp);
        self.effects.push(Effect::CancelTimer(Timer::CatchUp));
        self.resume_phase();
    }

    pub(super) fn on_catch_up_timeout(&mut self) {
        self.send_catch_up_request();
        // The reply of a retired CL counts for no quorum, but may have shown that none is needed.
        if self.is_catch_up_quorum(0) && self.config.has(Safeguard::RecountPeers) {
            match &self.server.catch_up {
                Some(CatchUp::Reading { .. }) => self.finish_catch_up(),
                _ => self.try_finish_announcement(),
            }
        }
    }

    fn send_catch_up_request(&mut self) {
        let Some(CatchUp::Reading { unread, .. }) = &self.server.catch_up else { return self.send_announcement() };
        let request = Message::CatchUp(self.server.store.incarnations().of(self.server.id), unread.clone());
        self.effects.extend([Effect::Multicast(request), Effect::SetTimer(Timer::CatchUp)]);
    }

    pub(super) fn on_catch_up(&mut self, from: ServerId, incarnation: Incarnation, range: Range) {
        let readiness = self.get_readiness();
        if readiness > Readiness::CatchingUp {
            self.learn_incarnation(from, incarnation);
            self.send(from, Message::Supply(self.read_span(Span::Range(range), Detail::Values), readiness));
        }
    }

    pub(super) fn on_supply(&mut self, from: ServerId, Report { span, page, view }: Report, readiness: Readiness) {
        let id = self.server.id;
        let Some(CatchUp::Reading { unread, .. }) = &self.server.catch_up else { return };
        let is_requested = span == Span::Range(unread.clone())
            && view.incarnations.of(id) == self.server.store.incarnations().of(id)
            && self.is_witness(readiness);
        if !is_requested || !self.learn_view(from, &view) || !self.check_epoch(from, &view.epoch) {
            return;
        }
        let Some(CatchUp::Reading { reports, .. }) = &mut self.server.catch_up else { return };
        reports.insert(from, page);
        let Some(CatchUp::Reading { reports, .. }) = &self.server.catch_up else { return };
        if !self.is_catch_up_quorum(reports.len()) {
            return;
        }
        let Page { items, through } = reports::merge_newest(reports, self.members());
        let has_bare_stub = items.iter().any(|(_, newest)| !newest.entry.is_copy());
        if has_bare_stub && !self.server.store.has_unverified_stubs() && self.config.has(Safeguard::ScrubStubs) {
            self.log(Change::Unverified(true));
        }
        for (key, newest) in items {
            let entry = if self.needs_copy(&newest) { newest.entry } else { Entry::stub(newest.entry.version) };
            self.accept_entry(&key, entry);
        }
        self.request_next_page(Range { low: through, ..Range::ALL });
    }

    fn needs_copy(&self, newest: &NewestEntry) -> bool {
        let config = self.config;
        if self.is_pinned(&newest.entry) {
            return true;
        } else if newest.replicas.len() < config.redundancy {
            // A stub asserts that R CLs have held the version, and its CL acknowledges older writes on that basis.
            return config.has(Safeguard::CopyRareVersions);
        }
        let copy_count = newest.replicas.iter().filter(|server| newest.holders.contains(server)).count();
        copy_count < config.redundancy && config.has(Safeguard::RestoreCopies)
    }
}
