//! A client: it sends each request until it has the answer, and learns from every reply.

mod addressing;
mod batch;
mod image;
mod published_image;
mod row;
mod scan;
mod tickets;

pub use image::Image;
pub use row::Row;

use super::{Answer, BatchAnswer, Clock, Config, Iam, Message, Query, Reply, Rp, Timer};
use crate::machine::{Effect, Effects, Input, Machine};
use crate::safeguard::Safeguard;
use crate::types::{CallerId, ClientId, Key, Operation, Outcome, Range, RequestId, Write};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use batch::Batch;
use scan::Scan;
use tickets::Tickets;

/// The state machine of one client. It has one request or batch in flight for each of its callers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Client {
    id: ClientId,
    image: Image,
    tickets: Tickets,
    pending: BTreeMap<CallerId, Box<(RequestId, Stage)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    /// A write that waits for its ticket.
    Unticketed(Write),
    /// A get or a write, which a retry repeats unchanged.
    Sent(Query),
    Scanning(Scan),
    Batched(Batch),
}

impl Client {
    /// A client with a new image, which asks for a ticket before it writes.
    pub fn new(id: ClientId, config: &Config) -> Self {
        Self { id, image: Image::new(config), tickets: Tickets::none(), pending: BTreeMap::new() }
    }

    /// A client with a new image, which knows that no bucket's clock is above `clock`.
    pub fn with_ticket(id: ClientId, config: &Config, clock: Clock) -> Self {
        Self { tickets: Tickets::fresh(clock), ..Self::new(id, config) }
    }

    /// Its image of the file.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// Applies the range that a bucket reported for itself, as any reply of that bucket would.
    pub fn learn(&mut self, node: Iam) {
        self.image.learn(node);
    }

    /// The first part of a caller's range query that no page has covered.
    pub fn get_first_gap(&self, caller: CallerId) -> Option<Range> {
        if let (_, Stage::Scanning(scan)) = &**self.pending.get(&caller)? { scan.get_first_gap() } else { None }
    }

    /// The highest clock that it has received.
    pub fn clock(&self) -> Clock {
        self.tickets.clock()
    }
}

impl Machine<Rp> for Client {
    fn step(&mut self, config: &Config, input: Input<Rp>, effects: &mut Effects<Rp>) {
        let mut step = Step { client: self, config, effects };
        match input {
            Input::Request(id, operation) => step.begin(id, operation),
            Input::Batch(id, operations) => step.begin_batch(id, operations),
            Input::Message(_, Message::Reply(reply)) => step.on_reply(reply),
            Input::Timer(Timer::Retry(caller)) => step.retry(caller),
            Input::Timer(Timer::Quiet(caller)) => step.complete(caller, Outcome::Done),
            Input::Timer(Timer::Ticket) => step.client.tickets.expire(),
            Input::Message(..) | Input::Timer(_) | Input::Choice(_) => {}
        }
    }
}

/// A client in the middle of a step.
struct Step<'a> {
    client: &'a mut Client,
    config: &'a Config,
    effects: &'a mut Effects<Rp>,
}

impl Step<'_> {
    fn begin(&mut self, id: RequestId, operation: Operation) {
        self.complete(id.caller, Outcome::Unknown);
        let stage = match operation {
            Operation::Get(key) => Stage::Sent(Query::Get(key)),
            Operation::Write(write) if self.needs_ticket(&write.key) => Stage::Unticketed(write),
            Operation::Write(write) => Stage::Sent(Query::Write(write, self.client.clock())),
            Operation::Scan(range, termination) => return self.begin_scan(id, &range, termination),
        };
        self.enter_stage(id, stage);
    }

    fn needs_ticket(&self, key: &Key) -> bool {
        let uses_tickets = self.config.has(Safeguard::ExactlyOnce) && self.config.has(Safeguard::Tickets);
        uses_tickets && self.client.tickets.is_stale_for(key)
    }

    fn enter_stage(&mut self, id: RequestId, stage: Stage) {
        self.client.pending.insert(id.caller, Box::new((id, stage)));
        self.retry(id.caller);
    }

    fn retry(&mut self, caller: CallerId) {
        let Some((id, stage)) = self.client.pending.get(&caller).map(Box::as_ref) else { return };
        let id = *id;
        match stage {
            Stage::Unticketed(write) => self.send(id, Query::Ticket(write.key.clone())),
            Stage::Sent(query) => self.send(id, query.clone()),
            Stage::Scanning(scan) => scan.list_gaps().into_iter().for_each(|gap| self.send(id, gap)),
            Stage::Batched(batch) => self.send(id, batch.build_query()),
        }
        self.await_reply(caller);
    }

    fn await_reply(&mut self, caller: CallerId) {
        if self.config.has(Safeguard::RetryRequests) {
            self.effects.push(Effect::SetTimer(Timer::Retry(caller)));
        }
    }

    fn on_reply(&mut self, Reply { id, answer, path }: Reply) {
        self.client.image.adjust(&path);
        let Some((_, stage)) =
            self.client.pending.get(&id.caller).map(Box::as_ref).filter(|(pending, _)| *pending == id)
        else {
            return;
        };
        if let Answer::Ticket(clock)
        | Answer::Written(_, clock)
        | Answer::Batch(BatchAnswer { clock: Some(clock), .. }) = answer
        {
            let bucket = path.last().map(|bucket| &bucket.node.range);
            self.client.tickets.record_clock(clock, bucket, self.effects);
        }
        match (answer, stage) {
            (Answer::Read(outcome) | Answer::Written(outcome, _), Stage::Sent(_)) => self.complete(id.caller, outcome),
            (Answer::Ticket(_), Stage::Unticketed(write)) => {
                self.enter_stage(id, Stage::Sent(Query::Write(write.clone(), self.client.clock())));
            }
            (Answer::Page(page), Stage::Scanning(_)) => self.on_page(id, page),
            (Answer::Batch(answer), Stage::Batched(_)) => self.on_batch_answer(id, answer),
            _ => {}
        }
    }

    /// Ends every open request of `caller` with `outcome`.
    fn complete(&mut self, caller: CallerId, outcome: Outcome) {
        let Some((id, stage)) = self.client.pending.remove(&caller).map(|open| *open) else { return };
        let timer = if let Stage::Scanning(scan) = &stage { scan.get_timer(caller) } else { Timer::Retry(caller) };
        self.effects.push(Effect::CancelTimer(timer));
        match stage {
            Stage::Batched(batch) => {
                self.effects.extend(batch.list_open_ids(id).map(|id| Effect::Complete(id, outcome.clone())))
            }
            _ => self.effects.push(Effect::Complete(id, outcome)),
        }
    }
}
