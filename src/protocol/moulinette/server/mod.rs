//! A CL.

mod catch_up;
mod census;
mod collection;
mod digest_cache;
mod election;
mod hand_over;
mod incarnation;
mod leader;
mod membership;
mod nonces;
mod orders;
mod progress;
mod random_order;
mod redundancy;
mod release;
mod scrub;
mod serving;
mod transfer;

use super::{Change, Config, Leadership, Message, Moulinette, Nonce, Phase, Purpose, Store, Timer};
use crate::machine::{Effect, Effects, Input, Machine};
use crate::safeguard::Safeguard;
use crate::types::{Address, Key, ServerId};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

/// The state machine of one CL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Server {
    id: ServerId,
    store: Store,
    nonce_counts: nonces::NonceCounts,
    /// The term of the election that it has begun, until it appoints a leader.
    election: Option<Nonce>,
    leader: Option<leader::Leader>,
    /// For each CL, the nonce of the last of its orders that this one acted on.
    last_executed: BTreeMap<ServerId, Nonce>,
    /// The shards that it found healthy in its last redundancy round.
    digest_cache: Option<digest_cache::DigestCache>,
    transfers: BTreeMap<Purpose, transfer::Transfer>,
    releases: BTreeMap<Key, release::Release>,
    catch_up: Option<catch_up::CatchUp>,
    /// The operator has allowed its catch-up to proceed without a quorum.
    is_loss_accepted: bool,
    hand_over: Option<hand_over::HandOver>,
    scrub: Option<scrub::Scrub>,
    /// For each CL that scrubs, its last inspection.
    watches: BTreeMap<ServerId, scrub::Watch>,
    retention: collection::Retention,
}

impl Server {
    pub(super) fn recover(id: ServerId, store: Store, config: &Config, effects: &mut Effects<Moulinette>) -> Self {
        let mut server = Self {
            id,
            store,
            nonce_counts: nonces::NonceCounts::new(config),
            election: None,
            leader: None,
            last_executed: BTreeMap::new(),
            digest_cache: None,
            transfers: BTreeMap::new(),
            releases: BTreeMap::new(),
            catch_up: None,
            is_loss_accepted: false,
            hand_over: None,
            scrub: None,
            watches: BTreeMap::new(),
            retention: collection::Retention::default(),
        };
        server.run_step(config, effects, |step| {
            if config.has(Safeguard::DurableNonces) {
                step.log(Change::Boot);
            }
            step.resume_phase();
        });
        server
    }

    /// The durable state.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Whether it is running the rounds.
    pub fn is_leader(&self) -> bool {
        self.leader.is_some()
    }

    /// Whether it is catching up without a quorum.
    pub fn is_loss_accepted(&self) -> bool {
        self.is_loss_accepted
    }

    /// Whether `nonce` is that of its open announcement, hand-over or scrub, which may need a reply again.
    pub fn is_polling(&self, nonce: Nonce) -> bool {
        matches!(&self.catch_up, Some(catch_up::CatchUp::Announcing(it)) if it.nonce == nonce)
            || self.hand_over.as_ref().is_some_and(|it| it.nonce == nonce)
            || self.scrub.as_ref().is_some_and(|it| it.nonce == nonce)
    }

    /// The part of its state on which safety depends. The rest only gives and follows advice.
    pub fn get_core(&self) -> impl core::hash::Hash {
        let releases = Vec::from_iter(self.releases.iter().map(|(key, release)| (key, release.nonce)));
        let repairs = (&self.catch_up, self.is_loss_accepted, &self.hand_over, &self.scrub, &self.watches);
        (self.store.get_core(), self.election, releases, repairs, &self.retention)
    }

    fn stop_tasks(&mut self) {
        self.election = None;
        self.leader = None;
        self.digest_cache = None;
        self.transfers.clear();
        self.releases.clear();
        self.hand_over = None;
        self.scrub = None;
    }

    fn run_step(&mut self, config: &Config, effects: &mut Effects<Moulinette>, action: impl FnOnce(&mut Step)) {
        let mut step = Step { server: self, config, effects, loopback: VecDeque::new() };
        action(&mut step);
        step.process_loopback();
        // Any step may end a scrub or overwrite the last lost key.
        step.follow_departure();
    }
}

impl Machine<Moulinette> for Server {
    fn step(&mut self, config: &Config, input: Input<Moulinette>, effects: &mut Effects<Moulinette>) {
        self.run_step(config, effects, |step| match input {
            Input::Message(_, Message::Command(command)) => step.on_command(command),
            Input::Message(_, Message::Gossip(epoch)) => step.learn_epoch(&epoch),
            Input::Message(Address::Server(from), message) => step.on_peer_message(from, message),
            Input::Timer(Timer::CatchUp) => step.on_catch_up_timeout(),
            Input::Timer(Timer::Retention) => step.on_retention_timeout(),
            _ if step.server.store.is_catching_up() => {}
            Input::Message(client, Message::Read(attempt, span, detail, epoch)) => {
                step.on_read(client, attempt, span, detail, epoch.as_deref());
            }
            _ if step.server.store.phase() == Phase::Joining => {}
            Input::Message(client, Message::Write(attempt, items, read_at)) => {
                step.on_write(client, attempt, items, read_at);
            }
            Input::Timer(Timer::HandOver) => step.on_hand_over_timeout(),
            _ if step.server.store.phase() != Phase::Serving => {}
            Input::Timer(Timer::Election) => step.on_interval(),
            Input::Timer(Timer::Census) => step.on_census_timeout(),
            Input::Timer(Timer::Pause) => step.begin_round(),
            Input::Timer(Timer::NextPage) => step.begin_next_census(),
            Input::Timer(Timer::Release) => step.server.releases.clear(),
            Input::Timer(Timer::Scrub) => step.send_inspection(),
            Input::Choice(server) => step.on_choice(server),
            Input::Message(..) | Input::Timer(_) | Input::Request(..) | Input::Batch(..) => {}
        });
    }
}

/// A CL in the middle of a step.
struct Step<'a> {
    server: &'a mut Server,
    config: &'a Config,
    effects: &'a mut Effects<Moulinette>,
    /// Messages from a leader to itself, handled within the same step.
    loopback: VecDeque<Message>,
}

impl Step<'_> {
    fn start_participating(&mut self) {
        match &self.config.leadership {
            Leadership::Elected => self.reset_interval(),
            Leadership::Appointed { leaders, .. } if leaders.contains(&self.server.id) => self.start_leading(),
            Leadership::Appointed { .. } => {}
        }
    }

    fn process_loopback(&mut self) {
        while let Some(message) = self.loopback.pop_front() {
            self.on_peer_message(self.server.id, message);
        }
    }

    fn on_peer_message(&mut self, from: ServerId, message: Message) {
        match (message, self.server.store.phase()) {
            (Message::Announce(nonce, incarnation), _) => self.on_announce(from, nonce, incarnation),
            (Message::Announced(nonce, view, readiness), _) => self.on_announced(from, nonce, &view, readiness),
            (Message::CatchUp(incarnation, range), _) => self.on_catch_up(from, incarnation, range),
            (Message::Supply(report, readiness), _) => self.on_supply(from, report, readiness),
            (_, Phase::CatchingUp | Phase::Joining) => {}
            (Message::Inspect(nonce, pass, stubs), _) => self.on_inspect(from, nonce, pass, stubs),
            (message, Phase::Serving) => self.on_round_message(from, message),
            (Message::Vouch(nonce, keys, view), _) => self.on_hand_over_vouch(from, nonce, &keys, &view),
            (Message::Taken(nonce, ..), _) => self.on_hand_over_taken(from, nonce),
            (Message::Ask(..), _) => self.send(from, Message::Gossip(self.epoch().clone())),
            (_, Phase::Leaving | Phase::Retired) => {}
        }
    }

    /// Handles the messages that only a serving CL takes.
    fn on_round_message(&mut self, from: ServerId, message: Message) {
        match message {
            Message::Elect(term) => self.on_elect(from, term),
            Message::Volunteer(term, census) => self.appoint(from, term, census),
            Message::Appoint(_, census) => self.on_appoint(census),
            Message::Ask(nonce, query, epoch) => self.on_ask(from, nonce, &query, &epoch),
            Message::Answer(nonce, answer) => self.on_answer(from, nonce, *answer),
            Message::Order(nonce, order) => self.on_order(from, nonce, order),
            Message::Offer(nonce, purpose, items, read_at) => self.on_offer(from, nonce, purpose, items, read_at),
            Message::Taken(nonce, purpose, taken) => self.on_taken(nonce, purpose, taken),
            Message::Probe(nonce, copies) => self.on_probe(from, nonce, copies),
            Message::Vouch(nonce, keys, view) => self.on_vouch(from, nonce, keys, &view),
            Message::HandOver(nonce, copies, view) => self.on_hand_over(from, nonce, copies, &view),
            Message::Inspected { nonce, pass, missing, boot, epoch } => {
                self.on_inspected(from, (nonce, pass), &missing, boot, &epoch);
            }
            _ => {}
        }
    }

    /// The only way in which durable state changes.
    fn log(&mut self, change: Change) {
        self.server.store.apply(&change);
        self.effects.push(Effect::Persist(change));
    }

    fn send(&mut self, to: ServerId, message: Message) {
        if to == self.server.id {
            self.loopback.push_back(message);
        } else {
            self.effects.push(Effect::Send(Address::Server(to), message));
        }
    }
}
