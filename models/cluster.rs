//! Servers and one client in one process, under a schedule that the caller chooses.

use rpstar_protocol::{
    Address, CallerId, ClientId, Effect, Input, Machine, Operation, Outcome, Protocol, Record, RequestId, Sequence,
    ServerId,
};
use std::collections::VecDeque;

/// Far more steps than a request, with all the work that it triggers, should take.
const MAX_STEPS: usize = 1_000_000;

/// The next step of a schedule. An index counts the messages in flight, oldest first.
#[derive(Clone, Copy, Debug)]
pub enum ScheduleStep {
    /// A message is delivered.
    Deliver(usize),
    /// A message is delivered, and stays in flight.
    Duplicate(usize),
    /// A message is lost.
    Drop(usize),
    /// The oldest timer fires.
    Timeout,
    /// A server restarts from its log.
    Crash(ServerId),
}

/// The result of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// Its outcome.
    pub outcome: Outcome,
    /// A range query's records, in order.
    pub records: Vec<Record>,
}

/// The machines reached a deadlock or a livelock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the servers never finished the request")]
pub struct Stalled;

/// A running cluster.
pub struct Cluster<P: Protocol> {
    config: P::Config,
    /// A stopped server is `None`.
    servers: Vec<Option<P::Server>>,
    /// The result of applying each server's logged changes.
    stores: Vec<P::Store>,
    client: P::Client,
    in_flight: VecDeque<(Address, Address, P::Message)>,
    timers: VecDeque<(Address, P::Timer)>,
    sequence: Sequence,
    outcome: Option<Outcome>,
    records: Vec<Record>,
    messages_sent: u64,
}

impl<P: Protocol> Cluster<P> {
    /// The id that its client must have. It collides with no client or caller of a scenario.
    pub const CLIENT: ClientId = ClientId(u64::MAX);

    /// Starts a server on each of `stores`.
    pub fn new(config: P::Config, stores: Vec<P::Store>, client: P::Client) -> Self {
        let mut cluster = Self {
            config,
            servers: vec![None; stores.len()],
            stores,
            client,
            in_flight: VecDeque::new(),
            timers: VecDeque::new(),
            sequence: Sequence(0),
            outcome: None,
            records: Vec::new(),
            messages_sent: 0,
        };
        (0..cluster.stores.len()).for_each(|id| cluster.start_server(ServerId(id as u32)));
        cluster
    }

    /// Restarts every server with `config`.
    pub fn reconfigure(&mut self, config: P::Config) {
        self.config = config;
        (0..self.stores.len()).for_each(|id| self.start_server(ServerId(id as u32)));
    }

    /// Each server's durable state.
    pub fn stores(&self) -> &[P::Store] {
        &self.stores
    }

    /// The client.
    pub fn client(&self) -> &P::Client {
        &self.client
    }

    /// Replaces the client, and returns the previous one.
    pub fn replace_client(&mut self, client: P::Client) -> P::Client {
        std::mem::replace(&mut self.client, client)
    }

    /// The number of messages sent so far. A multicast counts as one.
    pub fn messages_sent(&self) -> u64 {
        self.messages_sent
    }

    /// Runs a request with no faults, and then runs until the servers are idle.
    pub fn run_request(&mut self, operation: Operation) -> Result<Response, Stalled> {
        let response = self.run_request_with_schedule(operation, |_| ScheduleStep::Deliver(0))?;
        self.run_until_idle()?;
        Ok(response)
    }

    /// Runs until a request completes. `choose_step` receives the number of messages in flight.
    pub fn run_request_with_schedule(
        &mut self,
        operation: Operation,
        mut choose_step: impl FnMut(usize) -> ScheduleStep,
    ) -> Result<Response, Stalled> {
        self.sequence.0 += 1;
        let id = RequestId { caller: CallerId(Self::CLIENT.0), sequence: self.sequence };
        self.step_machine(Address::Client(Self::CLIENT), Input::Request(id, operation));
        self.run_until(|cluster| cluster.outcome.is_some(), &mut choose_step)?;
        self.records.sort();
        Ok(Response { outcome: self.outcome.take().ok_or(Stalled)?, records: std::mem::take(&mut self.records) })
    }

    /// Runs with no faults until no message is in flight and no server has a timer but periodic ones.
    pub fn run_until_idle(&mut self) -> Result<(), Stalled> {
        let is_idle = |cluster: &Self| {
            cluster.in_flight.is_empty()
                && cluster
                    .timers
                    .iter()
                    .all(|(owner, timer)| matches!(owner, Address::Client(_)) || P::is_periodic(timer))
        };
        self.run_until(is_idle, &mut |_| ScheduleStep::Deliver(0))
    }

    /// Fires `count` timers, and delivers all messages after each.
    pub fn fire_timers(&mut self, count: usize) -> Result<(), Stalled> {
        (0..count).try_for_each(|_| {
            self.execute_step(ScheduleStep::Timeout);
            self.run_until(|cluster| cluster.in_flight.is_empty(), &mut |_| ScheduleStep::Deliver(0))
        })
    }

    fn run_until(
        &mut self,
        is_done: fn(&Self) -> bool,
        choose_step: &mut dyn FnMut(usize) -> ScheduleStep,
    ) -> Result<(), Stalled> {
        for _ in 0..MAX_STEPS {
            match self.in_flight.len() {
                _ if is_done(self) => return Ok(()),
                0 if self.timers.is_empty() => break,
                0 => self.execute_step(ScheduleStep::Timeout),
                in_flight => self.execute_step(choose_step(in_flight)),
            }
        }
        Err(Stalled)
    }

    fn execute_step(&mut self, step: ScheduleStep) {
        let envelope = match step {
            ScheduleStep::Deliver(index) => self.in_flight.remove(index),
            ScheduleStep::Duplicate(index) => self.in_flight.get(index).cloned(),
            ScheduleStep::Drop(index) => return drop(self.in_flight.remove(index)),
            ScheduleStep::Timeout => {
                let oldest = self.timers.pop_front();
                return oldest.into_iter().for_each(|(owner, timer)| self.step_machine(owner, Input::Timer(timer)));
            }
            ScheduleStep::Crash(id) => return self.start_server(id),
        };
        if let Some((from, to, message)) = envelope {
            self.step_machine(to, Input::Message(from, message));
        }
    }

    /// Stops server `id`, and returns its store, which the caller may replace.
    pub fn stop_server(&mut self, id: ServerId) -> &mut P::Store {
        self.timers.retain(|(owner, _)| *owner != Address::Server(id));
        self.servers[id.index()] = None;
        &mut self.stores[id.index()]
    }

    /// Starts or restarts server `id` from its store.
    pub fn start_server(&mut self, id: ServerId) {
        let store = self.stop_server(id).clone();
        let mut effects = Vec::new();
        self.servers[id.index()] = Some(P::recover(id, store, &self.config, &mut effects));
        self.apply_effects(Address::Server(id), effects);
    }

    fn step_machine(&mut self, actor: Address, input: Input<P>) {
        let mut effects = Vec::new();
        match actor {
            Address::Server(id) => {
                if let Some(server) = &mut self.servers[id.index()] {
                    server.step(&self.config, input, &mut effects);
                }
            }
            Address::Client(_) => self.client.step(&self.config, input, &mut effects),
        }
        self.apply_effects(actor, effects);
    }

    fn apply_effects(&mut self, actor: Address, effects: Vec<Effect<P>>) {
        for effect in effects {
            let is_send = matches!(effect, Effect::Send(..) | Effect::SendLater(..) | Effect::Multicast(_));
            self.messages_sent += u64::from(is_send);
            if let Effect::SetTimer(timer) | Effect::CancelTimer(timer) = &effect {
                self.timers.retain(|(owner, running)| (*owner, running) != (actor, timer));
            }
            match (effect, actor) {
                (Effect::Persist(change), Address::Server(id)) => P::apply(&mut self.stores[id.index()], &change),
                (Effect::Send(to, message) | Effect::SendLater(to, message), _) => {
                    self.in_flight.push_back((actor, to, message))
                }
                (Effect::Multicast(message), _) => {
                    let servers = (0..self.stores.len() as u32).map(|id| Address::Server(ServerId(id)));
                    self.in_flight.extend(servers.filter(|&to| to != actor).map(|to| (actor, to, message.clone())));
                }
                (Effect::Choose(options), _) => self.step_machine(actor, Input::Choice(options[0])),
                (Effect::SetTimer(timer), _) => self.timers.push_back((actor, timer)),
                (Effect::Yield(_, records), _) => self.records.extend(records),
                (Effect::Complete(_, outcome), _) => self.outcome = Some(outcome),
                (Effect::Persist(_) | Effect::CancelTimer(_), _) => {}
            }
        }
    }
}
