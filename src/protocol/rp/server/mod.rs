//! A server: a spare until a split makes it a bucket or an index node, and again once a neighbour has absorbed that.

mod bucket;
mod callers;
mod format_1;
mod node;
mod progress;
mod receiver;
mod registration;
mod routing;
mod search;
mod sender;
mod serving;
mod store;

pub use bucket::Bucket;
pub use format_1::Format1Store;
pub use node::{Content, HandOverId, Node, Outbox};
pub use store::{Change, State, Store};

use super::{Config, Message, Query, Request, RouteDirection, Rp, Timer};
use crate::machine::{Effect, Effects, Input, Machine};
use crate::safeguard::Safeguard;
use crate::types::{Address, Bound, ServerId};
use sender::Receiver;

/// The state machine of one server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Server {
    id: ServerId,
    store: Store,
    search: search::Search,
    incoming: Option<receiver::Incoming>,
}

impl Server {
    pub(super) fn recover(id: ServerId, store: Store, config: &Config, effects: &mut Effects<Rp>) -> Self {
        let mut server = Self { id, store, search: search::Search::default(), incoming: None };
        let mut step = Step { server: &mut server, config, effects };
        if config.has(Safeguard::ResendHandOver) {
            step.send_pull();
            step.resend_offer();
        }
        if config.has(Safeguard::ResendRegistration) {
            step.send_registration();
        }
        step.start_hand_over_if_needed();
        server
    }

    /// Prefetches the records that `messages` access into the CPU cache.
    pub fn prefetch_messages<'a>(&'a self, messages: impl Iterator<Item = &'a Message>) {
        if let Some(Node { content: Content::Bucket(bucket), header, .. }) = self.store.node() {
            let list_keys = |message: &'a Message| match message {
                Message::Request(Request { query: Query::Scan(range, _), .. }) => {
                    [&range.low, &range.high].map(|bound| if let Bound::Key(key) = bound { Some(key) } else { None })
                }
                Message::Request(request) => [request.query.key(), None],
                _ => [None; 2],
            };
            drop(
                bucket
                    .records
                    .get_many(messages.flat_map(list_keys).flatten().filter(|key| header.range.contains(key))),
            );
        }
    }

    /// Whether a message is a multicast for other servers. A driver need not deliver such a one.
    #[inline]
    pub fn ignores(&self, message: &Message) -> bool {
        let Message::Request(Request { direction: RouteDirection::Multicast, query, .. }) = message else {
            return false;
        };
        self.store.node().is_none_or(|node| !query.overlaps(&node.header.range))
    }

    /// Its durable state, without the two marks that only wait for an acknowledgement: a node's outbox, and that it is
    /// registering.
    pub fn get_core(&self) -> impl core::hash::Hash {
        let mut store = self.store.clone();
        if let State::Active(node) = &mut store.state {
            node.outbox = None;
            node.registering = false;
        }
        store
    }

    /// The durable state.
    pub fn store(&self) -> &Store {
        &self.store
    }
}

impl Machine<Rp> for Server {
    fn step(&mut self, config: &Config, input: Input<Rp>, effects: &mut Effects<Rp>) {
        let mut step = Step { server: self, config, effects };
        match input {
            _ if config.retired.contains(&step.server.id) => {}
            Input::Message(_, message) if step.server.ignores(&message) => {}
            Input::Message(_, Message::Request(request)) => step.on_request(request),
            Input::Message(_, Message::Leave) => step.on_leave(),
            Input::Message(Address::Server(from), message) => step.on_peer_message(from, message),
            Input::Timer(Timer::Offer) => step.on_offer_timeout(),
            Input::Timer(Timer::Pull) => step.send_pull(),
            Input::Timer(Timer::Register) => step.send_registration(),
            Input::Timer(Timer::Search) => step.repeat_search(),
            Input::Message(..) | Input::Timer(_) | Input::Request(..) | Input::Batch(..) | Input::Choice(_) => {}
        }
    }
}

/// A server in the middle of a step.
struct Step<'a> {
    server: &'a mut Server,
    config: &'a Config,
    effects: &'a mut Effects<Rp>,
}

impl Step<'_> {
    fn on_peer_message(&mut self, from: ServerId, message: Message) {
        let to_id = |attempt| HandOverId { source: from, attempt };
        match message {
            Message::Offer(attempt) => self.on_offer(to_id(attempt)),
            Message::InUse => self.on_in_use(from),
            Message::Pull(attempt, offset) => self.on_pull(from, Receiver::Spare, attempt, offset),
            Message::PullMerge(attempt, offset) => self.on_pull(from, Receiver::LeftNeighbour, attempt, offset),
            Message::Invite => self.on_invite(from),
            Message::OfferMerge(offer) => self.on_merge_offer(from, &offer),
            Message::Chunk(chunk) => self.on_chunk(to_id(chunk.attempt), chunk),
            Message::Abort(attempt) => self.on_abort(to_id(attempt)),
            Message::Installed(attempt) => self.on_installed(from, attempt),
            Message::Register(registration) => self.on_register(registration),
            Message::Registered => self.on_registered(from),
            Message::RegisterChecked(checked) => self.on_checked_register(*checked),
            Message::Listed(listing) => self.on_listed(listing),
            Message::Request(_) | Message::Reply(_) | Message::Leave => {}
        }
    }

    fn node(&self) -> Option<&Node> {
        self.server.store.node()
    }

    /// The only way in which durable state changes.
    fn log(&mut self, change: Change) {
        self.server.store.apply(&change);
        self.effects.push(Effect::Persist(change));
    }

    fn send(&mut self, to: ServerId, message: Message) {
        self.effects.push(Effect::Send(Address::Server(to), message));
    }

    fn set_timer_under(&mut self, safeguard: Safeguard, timer: Timer) {
        if self.config.has(safeguard) {
            self.effects.push(Effect::SetTimer(timer));
        }
    }

    fn cancel_timer(&mut self, timer: Timer) {
        self.effects.push(Effect::CancelTimer(timer));
    }
}
