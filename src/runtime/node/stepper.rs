//! Steps a server machine, and collects its effects: changes for the log, and outgoing envelopes.

use super::metrics::ReplyCounts;
use crate::common::{TimerPolicy, Timers, encode_into};
use crate::config::Settings;
use crate::family::Family;
use crate::recording::{Entry, Recorder};
use crate::transport::{ClientAddress, Envelope, Peer};
use rpstar_protocol::{Address, Effect, Effects, Input, ServerId};
use serde::Serialize;
use std::time::{Duration, Instant};

const MAX_SEND_DELAY_MICROS: u64 = 10_000;
/// A node counts as busy for this long after a client's request.
const BUSY_PERIOD: Duration = Duration::from_millis(2);
const MAX_POSTPONED_MESSAGES: usize = 16;

/// Encoded envelopes that wait for the same commit.
#[derive(Default)]
pub struct OutgoingBatch {
    pub bytes: Vec<u8>,
    /// Each envelope's recipient and end offset.
    ends: Vec<(Peer, usize)>,
    pub reply_counts: ReplyCounts,
}

impl OutgoingBatch {
    pub fn push(&mut self, recipient: Peer, envelope: &Envelope<impl Serialize>) {
        encode_into(&mut self.bytes, envelope);
        self.ends.push((recipient, self.bytes.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn drain(&mut self, mut send: impl FnMut(Peer, &[u8])) {
        let mut start = 0;
        for (recipient, end) in self.ends.drain(..) {
            send(recipient, &self.bytes[start..end]);
            start = end;
        }
        self.bytes.clear();
        self.reply_counts = ReplyCounts::default();
    }
}

pub struct Stepper<F: Family> {
    pub server: F::Server,
    /// The encoded changes that have not been submitted.
    pub changes: Vec<u8>,
    pub outgoing: OutgoingBatch,
    pub recorder: Recorder,
    pub step_count: u64,
    /// The number of retransmission timers that have expired.
    pub timeout_count: u64,
    pub last_leadership: Option<Instant>,
    pub config: F::Config,
    settings: Settings,
    effects: Effects<F>,
    timers: Timers<F::Timer>,
    delayed: Vec<(Instant, ServerId, F::Message)>,
    /// The received messages that are background work, each with its deadline and sender.
    postponed: Vec<(Instant, Address, F::Message)>,
    last_client_step: Option<Instant>,
}

impl<F: Family> Stepper<F> {
    pub fn recover(id: ServerId, store: F::Store, settings: &Settings, recorder: Recorder) -> Self {
        let config = F::build_config(settings);
        let mut effects = Vec::new();
        let recorded_store = recorder.is_enabled().then(|| store.clone());
        let server = F::recover(id, store, &config, &mut effects);
        if let Some(store) = recorded_store {
            recorder.record(|| Entry::Started(store, effects.clone()));
        }
        let mut stepper = Self {
            server,
            changes: Vec::new(),
            outgoing: OutgoingBatch::default(),
            recorder,
            step_count: 0,
            timeout_count: 0,
            last_leadership: None,
            config,
            settings: settings.clone(),
            effects,
            timers: Timers::new(),
            delayed: Vec::new(),
            postponed: Vec::new(),
            last_client_step: None,
        };
        stepper.apply_effects(None, Instant::now());
        stepper
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        self.recorder.record(|| Entry::<F>::Reconfigured(settings.to_toml()));
        self.config = F::build_config(settings);
        self.settings = settings.clone();
    }

    pub fn get_next_deadline(&self) -> Option<Instant> {
        let postponed = self.postponed.iter().map(|&(deadline, ..)| deadline);
        self.delayed.iter().map(|&(deadline, ..)| deadline).chain(postponed).chain(self.timers.next_deadline()).min()
    }

    pub fn fire_timers(&mut self, now: Instant) {
        while let Some(timer) = self.timers.pop_expired(now) {
            self.timeout_count += u64::from(matches!(self.get_timer_policy(&timer), TimerPolicy::Backoff(_)));
            self.step(Input::Timer(timer), None, now);
        }
        for (_, recipient, message) in self.delayed.extract_if(.., |(deadline, ..)| *deadline <= now) {
            self.outgoing.push(Peer::Node(recipient), &Envelope::Message(message));
        }
        for (_, sender, message) in Vec::from_iter(self.postponed.extract_if(.., |(deadline, ..)| *deadline <= now)) {
            self.step(Input::Message(sender, message), None, now);
        }
    }

    /// Steps `message`, unless it is background work that yields to the node's clients for a moment.
    #[inline]
    pub fn handle_message(
        &mut self,
        sender: Address,
        message: F::Message,
        client: Option<ClientAddress>,
        now: Instant,
    ) {
        if client.is_some() {
            self.last_client_step = Some(now);
        } else if let Some(delay) = F::get_background_delay(&self.server, &message, &self.settings)
            && self.last_client_step.is_some_and(|time| now < time + BUSY_PERIOD)
            && self.postponed.len() < MAX_POSTPONED_MESSAGES
        {
            return self.postponed.push((now + delay, sender, message));
        }
        self.step(Input::Message(sender, message), client, now);
    }

    /// `client` is the client whose request caused `input`, if any.
    pub fn step(&mut self, input: Input<F>, client: Option<ClientAddress>, now: Instant) {
        self.step_count += 1;
        self.recorder.step(&mut self.server, &self.config, input, &mut self.effects);
        self.apply_effects(client, now);
    }

    fn get_timer_policy(&self, timer: &F::Timer) -> TimerPolicy {
        F::get_timer_policy(timer, &self.settings, Duration::ZERO)
    }

    /// A machine replies to a client in the step that handles its request, so no table of clients is needed.
    fn apply_effects(&mut self, client: Option<ClientAddress>, now: Instant) {
        let wrap_for_node = |message| match client {
            Some(client) => Envelope::Forwarded(client, message),
            None => Envelope::Message(message),
        };
        let mut choice = None;
        let mut effects = std::mem::take(&mut self.effects);
        for effect in effects.drain(..) {
            match effect {
                Effect::Persist(change) => encode_into(&mut self.changes, &change),
                Effect::Send(Address::Client(id), message) | Effect::SendLater(Address::Client(id), message) => {
                    if let Some(client) = client.filter(|client| client.id == id) {
                        F::classify_reply(&message, |kind, outcome| {
                            self.outgoing.reply_counts.increment(kind, outcome)
                        });
                        self.outgoing.push(Peer::Client(client), &Envelope::Message(message));
                    }
                }
                Effect::Send(Address::Server(id), message) => {
                    self.outgoing.push(Peer::Node(id), &wrap_for_node(message))
                }
                Effect::SendLater(Address::Server(id), message) => {
                    self.delayed.push((
                        now + Duration::from_micros(fastrand::u64(..MAX_SEND_DELAY_MICROS)),
                        id,
                        message,
                    ));
                }
                Effect::Multicast(message) => self.outgoing.push(Peer::AllNodes, &wrap_for_node(message)),
                Effect::SetTimer(timer) => {
                    let policy = self.get_timer_policy(&timer);
                    self.timers.set(timer, policy, now);
                }
                Effect::CancelTimer(timer) => self.timers.cancel(&timer),
                Effect::Choose(options) => choice = fastrand::choice(options),
                Effect::Yield(..) | Effect::Complete(..) => {}
            }
        }
        self.effects = effects;
        if F::is_leader(&self.server) {
            self.last_leadership = Some(now);
        }
        if let Some(choice) = choice {
            self.step(Input::Choice(choice), None, now);
        }
    }
}

#[cfg(all(test, not(rpstar_loom)))]
mod tests {
    use super::*;
    use rpstar_protocol::moulinette::{CensusQuery, Epoch, Incarnation, Message, Moulinette, Nonce, Store};
    use rpstar_protocol::{Bound, ClientId, ProtocolName};

    #[test]
    fn a_listing_is_postponed_only_while_clients_are_served_and_is_then_answered() {
        let address = ([127, 0, 0, 1], 1).into();
        let settings = Settings::new(ProtocolName::Moulinette, vec![address; 2]);
        let mut stepper = Stepper::<Moulinette>::recover(ServerId(0), Store::default(), &settings, Recorder::default());
        let nonce = Nonce { incarnation: Incarnation(0), boot: 1, count: 0 };
        let listing = Message::Ask(nonce, CensusQuery::List(Bound::Bottom, None), Epoch::default());
        let leader = Address::Server(ServerId(1));
        let client = ClientAddress { id: ClientId(1), address };
        let take_reply_count = |stepper: &mut Stepper<_>| std::mem::take(&mut stepper.outgoing).ends.len();
        let now = Instant::now();

        stepper.handle_message(leader, listing.clone(), None, now);
        assert_eq!(take_reply_count(&mut stepper), 1);

        stepper.handle_message(Address::Client(client.id), Message::Gossip(Epoch::default()), Some(client), now);
        (0..=MAX_POSTPONED_MESSAGES).for_each(|_| stepper.handle_message(leader, listing.clone(), None, now));
        assert_eq!(take_reply_count(&mut stepper), 1, "only the listing beyond the limit is answered at once");

        let deadline = stepper.get_next_deadline().unwrap();
        assert!(deadline <= now + Duration::from_millis(10));
        stepper.fire_timers(deadline);
        assert_eq!(take_reply_count(&mut stepper), MAX_POSTPONED_MESSAGES);
    }
}
