//! A CL's epoch, and the phases that follow from it.
//!
//! A CL merges every epoch that it receives. A quorum counts only replies of one epoch, and whoever collects one sends
//! the epoch to the CLs that lack it.

use super::{Server, Step};
use crate::machine::Effect;
use crate::membership::{Departure, Membership};
use crate::moulinette::view::Members;
use crate::moulinette::{Change, Command, Config, Epoch, Message, Phase, Timer};
use crate::safeguard::Safeguard;
use crate::types::ServerId;

impl Server {
    /// Whether it is serving, has no loss to report, and knows of R other CLs that are not leaving.
    pub fn can_leave(&self, config: &Config) -> bool {
        let members = Members::new(config, &self.store.view().epoch.membership);
        self.store.phase() == Phase::Serving
            && !self.must_report_loss(config)
            && members.list_active(self.id).count() > config.redundancy
    }

    /// Only a CL that has read a stub with no copy in a catch-up scrubs it, and `status` uses only serving CLs' reports.
    fn must_report_loss(&self, config: &Config) -> bool {
        (self.store.has_unverified_stubs() || !self.store.lost_keys().is_empty())
            && config.has(Safeguard::ScrubBeforeLeaving)
    }
}

impl Step<'_> {
    pub(super) fn epoch(&self) -> &Epoch {
        &self.server.store.view().epoch
    }

    pub(super) fn members(&self) -> Members<'_> {
        Members::new(self.config, &self.epoch().membership)
    }

    /// Starts whatever the logged phase calls for.
    pub(super) fn resume_phase(&mut self) {
        match self.server.store.phase() {
            Phase::Serving if self.get_departure_phase().is_some() => self.follow_departure(),
            Phase::Serving => self.start_serving(),
            Phase::CatchingUp => self.begin_catch_up(),
            Phase::Joining => self.begin_join(),
            Phase::Leaving => self.begin_hand_over(),
            Phase::Retired => {}
        }
    }

    fn start_serving(&mut self) {
        // From now on the operator's list may grow, and an added CL counts only once it announces itself.
        if self.epoch().membership.initial_count == 0 && self.config.has(Safeguard::AnnounceJoin) {
            self.learn_epoch(&Membership::new(self.config.servers).into());
        }
        self.retain_tombstones();
        self.begin_scrub();
        self.start_participating();
    }

    pub(super) fn learn_member(&mut self, server: ServerId) {
        self.learn_epoch(&Membership { id_count: server.0 + 1, ..Membership::default() }.into());
    }

    pub(super) fn learn_epoch(&mut self, epoch: &Epoch) {
        let Some(merged) = self.epoch().merge(epoch) else { return };
        self.log(Change::Epoch(merged));
        if let Some(catch_up) = self.server.catch_up.as_mut().filter(|_| self.config.has(Safeguard::SameEpoch)) {
            catch_up.discard_replies(|_| true);
        }
        self.follow_departure();
    }

    /// Whether a reply of `from`, whose `epoch` has been merged, counts towards a quorum.
    pub(super) fn check_epoch(&mut self, from: ServerId, epoch: &Epoch) -> bool {
        let is_behind = epoch != self.epoch() && self.config.has(Safeguard::SameEpoch);
        if is_behind {
            self.send(from, Message::Gossip(self.epoch().clone()));
        }
        !is_behind && self.members().contains(from)
    }

    pub(super) fn on_command(&mut self, command: Command) {
        match (command, self.server.store.phase()) {
            (Command::Leave, _) if self.server.can_leave(self.config) => self.record_departure(Departure::Leaving),
            (Command::AcceptLoss(token), Phase::CatchingUp) => self.accept_loss(token),
            (Command::Clear(keys), Phase::Serving) => self.clear_lost_keys(keys),
            _ => {}
        }
    }

    pub(super) fn record_departure(&mut self, departure: Departure) {
        let departures = [(self.server.id, departure)].into();
        self.learn_epoch(&Membership { departures, ..Membership::default() }.into());
    }

    /// The phase that its departure calls for, unless it is in that one.
    fn get_departure_phase(&self) -> Option<Phase> {
        match (self.epoch().membership.departures.get(&self.server.id)?, self.server.store.phase()) {
            (Departure::Leaving, Phase::Serving) if !self.server.must_report_loss(self.config) => Some(Phase::Leaving),
            (Departure::Retired, Phase::Serving | Phase::Leaving) => Some(Phase::Retired),
            _ => None,
        }
    }

    /// A replacement learns from its peers that its predecessor was leaving, and resumes the removal.
    pub(super) fn follow_departure(&mut self) {
        let Some(phase) = self.get_departure_phase() else { return };
        self.log(Change::Phase(phase));
        self.server.stop_tasks();
        let timers = [
            Timer::Election,
            Timer::Census,
            Timer::Pause,
            Timer::NextPage,
            Timer::Release,
            Timer::HandOver,
            Timer::Scrub,
            Timer::Retention,
        ];
        self.effects.extend(timers.map(Effect::CancelTimer));
        self.resume_phase();
    }
}
