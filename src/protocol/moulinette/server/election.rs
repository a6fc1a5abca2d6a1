//! The election: whichever neighbour answers first leads. Leaders of different terms may overlap.

use super::Step;
use super::nonces::Sequence;
use crate::machine::Effect;
use crate::moulinette::{Leadership, Message, Nonce, Timer};
use crate::safeguard::Safeguard;
use crate::types::{Address, ServerId};
use alloc::vec::Vec;

impl Step<'_> {
    pub(super) fn reset_interval(&mut self) {
        if self.config.leadership == Leadership::Elected {
            self.effects.push(Effect::SetTimer(Timer::Election));
        }
    }

    pub(super) fn on_interval(&mut self) {
        self.reset_interval();
        if let Some(unanswered) = self.server.election.filter(|_| self.config.has(Safeguard::LeadAlone)) {
            return self.appoint(self.server.id, unanswered, self.peek_census_nonce());
        }
        let term = self.take_nonce(Sequence::Election);
        self.server.election = Some(term);
        let neighbours = self.members().list_active(self.server.id).skip(1).take(self.config.neighbours);
        for neighbour in Vec::from_iter(neighbours) {
            self.send(neighbour, Message::Elect(term));
        }
    }

    pub(super) fn on_elect(&mut self, initiator: ServerId, term: Nonce) {
        self.reset_interval();
        self.effects
            .push(Effect::SendLater(Address::Server(initiator), Message::Volunteer(term, self.peek_census_nonce())));
    }

    pub(super) fn on_appoint(&mut self, census: Option<Nonce>) {
        // Leading uses that nonce up, and a restart changes it, so a duplicate never matches.
        if census == self.peek_census_nonce() {
            self.start_leading();
        }
    }

    /// It is sent even to the initiator itself, so that every appointment can be seen.
    pub(super) fn appoint(&mut self, leader: ServerId, term: Nonce, census: Option<Nonce>) {
        if self.server.election.take_if(|open| *open == term).is_some() {
            self.effects.push(Effect::Send(Address::Server(leader), Message::Appoint(term, census)));
        }
    }
}
