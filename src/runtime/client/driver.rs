//! Drives a client machine: its messages, its timers, and the request timeouts that the machine does not model.

use super::open_batch::OpenBatch;
use super::requests::{PendingRequest, RequestTable, Target, Token};
use crate::common::{TimerPolicy, Timers, encode_into, generate_random_u64};
use crate::config::Cluster;
use crate::error::{Error, RequestError};
use crate::family::Family;
use crate::recording::{Entry, Recorder};
use crate::status::{Status, Warning, WarningKind};
use crate::transport::{Endpoint, Envelope, Peer, PollId};
use rpstar_protocol::{
    Address, Bound, CallerId, Effect, Effects, Input, NodeReport, Operation, Outcome, Plan, Range, Refusal, RequestId,
    Role, ServerId, Termination,
};
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

const MAX_DATAGRAMS_PER_POLL: usize = 128;
/// The lower bound of [`Driver::FLUSH_LEN`].
const MIN_FLUSH_LEN: usize = 128;
/// How often timeouts are checked. A request that is older makes the client poll the nodes' status.
const TIMEOUT_CHECK_INTERVAL: Duration = Duration::from_millis(50);
const STATUS_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A node whose last status is older counts as silent.
const STATUS_TTL: Duration = Duration::from_secs(1);

/// A [`Driver`] with its family erased.
pub trait DynDriver: Send {
    fn local_address(&self) -> io::Result<SocketAddr>;
    fn requests(&mut self) -> &mut RequestTable;
    fn submit(&mut self, operation: Operation) -> Result<Token, RequestError>;
    fn cancel(&mut self, token: Token);
    /// Waits for datagrams or a timer, and handles them.
    fn poll(&mut self) -> io::Result<()>;
    fn get_status(&mut self, timeout: Duration) -> io::Result<Vec<Option<Status>>>;
    fn list_warnings(&mut self) -> Vec<Warning>;
    /// Sends the next step of `procedure`, or returns true if it is complete.
    fn advance_procedure(&mut self, procedure: Procedure, reports: &[Option<NodeReport>]) -> Result<bool, Refusal>;
}

/// An operator's command that running nodes carry out.
#[derive(Clone, Copy)]
pub enum Procedure {
    Removal(ServerId),
    Recovery,
}

enum StatusReply {
    Running(Box<Status>),
    /// The node waits for these nodes to confirm its store.
    Starting(Vec<ServerId>),
}

pub struct Driver<F: Family> {
    client: F::Client,
    config: F::Config,
    effects: Effects<F>,
    timers: Timers<F::Timer>,
    requests: RequestTable,
    open_batch: OpenBatch,
    endpoint: Endpoint,
    recorder: Recorder,
    encode_buffer: Vec<u8>,
    inbox: Vec<(Peer, Envelope<F::Message>)>,
    unflushed_count: usize,
    /// The scans that may have records to deliver, each with whether the machine has completed it.
    updated_scans: Vec<(RequestId, bool)>,
    status_replies: BTreeMap<ServerId, (Instant, StatusReply)>,
    last_status_poll: Option<Instant>,
    poll_id: PollId,
    now: Instant,
    next_timeout_check: Instant,
}

impl<F: Family> Driver<F> {
    /// Requests are flushed, and replies returned, after this many, so that the client and the node work concurrently.
    const FLUSH_LEN: usize = if F::MAX_BATCH_LEN > MIN_FLUSH_LEN { F::MAX_BATCH_LEN } else { MIN_FLUSH_LEN };

    pub fn new(cluster: Cluster) -> Result<Self, Error> {
        let config = F::build_config(cluster.settings());
        let (endpoint, id) = Endpoint::bind_client(cluster)?;
        let now = Instant::now();
        Ok(Self {
            client: F::new_client(id, &config),
            config,
            effects: Vec::new(),
            timers: Timers::new(),
            requests: RequestTable::new(CallerId(generate_random_u64()?), F::MAX_BATCH_LEN),
            open_batch: OpenBatch::default(),
            recorder: Recorder::create(Address::Client(id), endpoint.cluster())?,
            endpoint,
            encode_buffer: Vec::new(),
            inbox: Vec::new(),
            unflushed_count: 0,
            updated_scans: Vec::new(),
            status_replies: BTreeMap::new(),
            last_status_poll: None,
            poll_id: PollId::default(),
            now,
            next_timeout_check: now,
        })
    }

    fn send(&mut self, recipient: Peer, envelope: &Envelope<F::Message>) {
        self.encode_buffer.clear();
        encode_into(&mut self.encode_buffer, envelope);
        self.recorder.record_sent::<F>(recipient, &self.encode_buffer);
        self.endpoint.send(recipient, &self.encode_buffer);
    }

    fn get_timer_policy(&self, timer: &F::Timer) -> TimerPolicy {
        F::get_timer_policy(timer, self.endpoint.cluster().settings(), self.requests.quiet)
    }

    fn step(&mut self, input: Input<F>) {
        let is_retry =
            matches!(&input, Input::Timer(timer) if matches!(self.get_timer_policy(timer), TimerPolicy::Backoff(_)));
        let wrap = |message| if is_retry { Envelope::Retry(message) } else { Envelope::Message(message) };
        let mut effects = std::mem::take(&mut self.effects);
        self.recorder.step(&mut self.client, &self.config, input, &mut effects);
        for effect in effects.drain(..) {
            match effect {
                Effect::Send(Address::Server(id), message) => self.send(Peer::Node(id), &wrap(message)),
                Effect::Multicast(message) => self.send(Peer::AllNodes, &wrap(message)),
                Effect::SetTimer(timer) => {
                    let policy = self.get_timer_policy(&timer);
                    self.timers.set(timer, policy, self.now);
                }
                Effect::CancelTimer(timer) => self.timers.cancel(&timer),
                Effect::Yield(id, records) => {
                    if let Some(PendingRequest { target: Target::Scan(buffer), progress_time, .. }) =
                        self.requests.get_mut(id)
                    {
                        buffer.insert(records);
                        *progress_time = self.now;
                        self.updated_scans.push((id, false));
                    }
                }
                Effect::Complete(id, outcome) => match self.requests.get_mut(id) {
                    Some(PendingRequest { target: Target::Scan(_), .. }) => self.updated_scans.push((id, true)),
                    _ => self.requests.complete(id, RequestError::check_outcome(outcome)),
                },
                Effect::Send(..) | Effect::SendLater(..) | Effect::Persist(_) | Effect::Choose(_) => {}
            }
        }
        self.effects = effects;
        while let Some((id, is_complete)) = self.updated_scans.pop() {
            self.advance_scan(id, is_complete);
        }
    }

    fn advance_scan(&mut self, id: RequestId, is_complete: bool) {
        let Some(PendingRequest { target: Target::Scan(buffer), token, progress_time, .. }) = self.requests.get_mut(id)
        else {
            return;
        };
        let gap = F::get_first_gap(&self.client, id.caller).filter(|_| !is_complete);
        let through = gap.as_ref().map_or(&buffer.requested.high, |gap| &gap.low).clone();
        if through != buffer.requested.low {
            *progress_time = self.now;
        }
        let token = *token;
        let termination = buffer.termination;
        let records = buffer.take_through(through);
        let next_range = if is_complete { buffer.widen_range() } else { gap.and_then(|gap| buffer.narrow_range(gap)) };
        self.requests.deliver_records(token, records);
        match next_range {
            Some(range) => {
                let new_id = self.requests.renumber(id);
                self.step(Input::Request(new_id, Operation::Scan(range, termination)));
            }
            None if is_complete => self.requests.complete(id, Ok(Outcome::Done)),
            None => {}
        }
    }

    fn submit_open_batch(&mut self) {
        self.open_batch.take_input().into_iter().for_each(|input| self.step(input));
    }

    /// Stops the retries of request `id`, unless others of its batch are pending. A caller's next request replaces its
    /// last, and a scan of the empty range completes at once.
    fn abandon_request(&mut self, id: RequestId) {
        if self.requests.is_caller_busy(id) {
            return;
        }
        let id = self.requests.allocate_id(id.caller);
        self.step(Input::Request(
            id,
            Operation::Scan(Range::new(&Bound::Top, &Bound::Top), Termination::Deterministic),
        ));
    }

    /// Reads the clock. No datagram was read while the user's code ran, so that time does not count towards a timeout.
    fn update_clock(&mut self) {
        let now = Instant::now();
        if now > self.now + TIMEOUT_CHECK_INTERVAL {
            self.requests.extend_deadlines(now - self.now);
        }
        self.now = now;
    }

    fn fire_timers(&mut self) {
        while let Some(timer) = self.timers.pop_expired(self.now) {
            self.step(Input::Timer(timer));
        }
    }

    fn handle_datagrams(&mut self) {
        let mut inbox = std::mem::take(&mut self.inbox);
        let mut is_drained = false;
        let max_event_count = self.requests.event_count() + Self::FLUSH_LEN;
        for _ in 0..MAX_DATAGRAMS_PER_POLL {
            is_drained = !self.endpoint.receive(self.now, &mut inbox);
            for (sender, envelope) in inbox.drain(..) {
                let Peer::Node(id) = sender else { continue };
                match envelope {
                    Envelope::Message(message) => self.step(Input::Message(Address::Server(id), message)),
                    Envelope::Status(poll_id, status) if poll_id == self.poll_id => {
                        self.recorder.record(|| Entry::<F>::ReportReceived(id, status.report.clone()));
                        F::apply_report(&mut self.client, id, &status.report);
                        self.status_replies.insert(id, (self.now, StatusReply::Running(status)));
                    }
                    Envelope::Starting(poll_id, awaited) if poll_id == self.poll_id => {
                        _ = self.status_replies.insert(id, (self.now, StatusReply::Starting(awaited)))
                    }
                    _ => {}
                }
            }
            if is_drained || self.requests.event_count() >= max_event_count {
                break;
            }
        }
        self.inbox = inbox;
        // A reply that is queued in the socket must be read before its timer fires.
        if is_drained || self.now >= self.next_timeout_check {
            self.fire_timers();
        }
    }

    /// Requests every node's status, unless that was done within `interval`.
    fn poll_statuses(&mut self, interval: Duration) {
        let elapsed = self.last_status_poll.map(|time| self.now - time);
        if elapsed.is_some_and(|elapsed| elapsed < interval) {
            return;
        }
        self.last_status_poll = Some(self.now);
        for id in self.endpoint.cluster().node_ids() {
            self.send(Peer::Node(id), &Envelope::StatusRequest(self.poll_id));
            if elapsed.is_some() && !self.status_replies.contains_key(&id) {
                self.endpoint.probe_wire_format(id);
            }
        }
    }

    fn check_timeouts(&mut self) -> io::Result<()> {
        let now = self.now;
        let interval = TIMEOUT_CHECK_INTERVAL.min(self.requests.timeout / 4);
        self.next_timeout_check = now + interval;
        if self.endpoint.refresh(now)? {
            self.recorder.record(|| Entry::<F>::Reconfigured(self.endpoint.cluster().settings().to_toml()));
            self.config = F::build_config(self.endpoint.cluster().settings());
        }
        let find_older_than = |age| self.requests.iter().filter(move |request| request.progress_time + age <= now);
        let has_slow_request = find_older_than(interval).next().is_some();
        let overdue = Vec::from_iter(find_older_than(self.requests.timeout).map(|request| request.id));
        // The replies route an RP* client around a node that is down.
        if has_slow_request {
            self.poll_statuses(STATUS_POLL_INTERVAL);
        }
        for id in overdue {
            // A page with no records is progress too.
            self.advance_scan(id, false);
            if let Some(error) = self.build_timeout_error(id) {
                self.requests.complete(id, Err(error));
                self.abandon_request(id);
            }
        }
        Ok(())
    }

    fn get_recent_reply(&self, id: ServerId) -> Option<&StatusReply> {
        self.status_replies.get(&id).filter(|(time, _)| *time + STATUS_TTL > self.now).map(|(_, reply)| reply)
    }

    fn get_recent_role(&self, id: ServerId) -> Option<&Role> {
        if let StatusReply::Running(status) = self.get_recent_reply(id)? { Some(&status.report.role) } else { None }
    }

    /// Returns `None` if request `id` is not overdue.
    fn build_timeout_error(&mut self, id: RequestId) -> Option<RequestError> {
        let node_ids = self.endpoint.cluster().node_ids();
        let warnings = self.list_warnings();
        // A warning explains a node's silence better than the word does.
        let is_silent = |id: &ServerId| {
            self.get_recent_role(*id).is_none_or(|role| *role == Role::CatchingUp)
                && warnings.binary_search_by_key(id, |warning| warning.node).is_err()
        };
        let silent = node_ids.clone().filter(is_silent).collect();
        let roles = node_ids.filter_map(|id| self.get_recent_role(id));
        let served =
            Vec::from_iter(roles.filter(|role| matches!(role, Role::Bucket(_))).filter_map(Role::range).cloned());
        let cutoff = self.now.checked_sub(self.requests.timeout);
        let (range, is_write) = match &self.requests.get_mut(id).filter(|it| Some(it.progress_time) <= cutoff)?.target {
            Target::Key { key, is_write } => {
                // The nearest bounds of the buckets that are up.
                let bounds = served.iter().flat_map(|range| [&range.low, &range.high]);
                let low = bounds.clone().filter(|bound| bound.is_below(key)).max().unwrap_or(&Bound::Bottom);
                let high = bounds.filter(|bound| !bound.is_below(key)).min().unwrap_or(&Bound::Top);
                (Range::new(low, high), *is_write)
            }
            Target::Scan(buffer) => {
                (F::get_first_gap(&self.client, id.caller).unwrap_or_else(|| buffer.requested.clone()), false)
            }
        };
        Some(RequestError::NoAnswer { range: Box::new(range), silent, warnings, is_write })
    }

    fn poll_until(&mut self, deadline: Instant) -> io::Result<()> {
        self.recorder.check_health()?;
        self.update_clock();
        self.submit_open_batch();
        self.endpoint.wait(self.now, self.timers.next_deadline().map_or(deadline, |it| it.min(deadline)))?;
        self.now = Instant::now();
        self.unflushed_count = 0;
        self.handle_datagrams();
        if self.now >= self.next_timeout_check { self.check_timeouts() } else { Ok(()) }
    }
}

impl<F: Family> DynDriver for Driver<F> {
    fn local_address(&self) -> io::Result<SocketAddr> {
        self.endpoint.local_address()
    }

    fn requests(&mut self) -> &mut RequestTable {
        &mut self.requests
    }

    fn submit(&mut self, operation: Operation) -> Result<Token, RequestError> {
        let is_batched = F::MAX_BATCH_LEN > 1 && operation.key().is_some();
        let batch = self.open_batch.id.filter(|_| is_batched);
        // The requests of a batch share its start time.
        if batch.is_none() {
            self.update_clock();
        }
        // A ticket may have expired while the client was idle.
        if !self.requests.has_pending() {
            self.fire_timers();
        }
        let (id, token) = self.requests.insert(&operation, batch, self.now)?;
        self.unflushed_count += 1;
        if !is_batched {
            self.step(Input::Request(id, operation));
        } else if self.open_batch.push::<F>(id, operation) {
            self.update_clock();
            self.submit_open_batch();
        }
        if self.unflushed_count >= Self::FLUSH_LEN {
            self.endpoint.flush();
            self.unflushed_count = 0;
        }
        Ok(token)
    }

    fn cancel(&mut self, token: Token) {
        self.submit_open_batch();
        let id = self.requests.iter().find(|request| request.token == token).map(|request| request.id);
        if let Some(id) = id {
            self.requests.remove(id);
            self.abandon_request(id);
        }
        while self.requests.take_event(|event| event.token() == token).is_some() {}
    }

    fn poll(&mut self) -> io::Result<()> {
        self.poll_until(self.next_timeout_check)
    }

    fn get_status(&mut self, timeout: Duration) -> io::Result<Vec<Option<Status>>> {
        self.update_clock();
        self.submit_open_batch();
        self.check_timeouts()?;
        let start_time = self.now;
        let node_ids = self.endpoint.cluster().node_ids();
        self.poll_id.0 += 1;
        self.status_replies.clear();
        self.last_status_poll = None;
        let is_running = |reply: Option<&(_, _)>| matches!(reply, Some((_, StatusReply::Running(_))));
        while self.now - start_time < timeout && !node_ids.clone().all(|id| is_running(self.status_replies.get(&id))) {
            self.poll_statuses(TIMEOUT_CHECK_INTERVAL);
            self.poll_until(self.last_status_poll.unwrap_or(self.now) + TIMEOUT_CHECK_INTERVAL)?;
        }
        let get_status = |id| match self.status_replies.get(&id)? {
            (_, StatusReply::Running(status)) => Some((**status).clone()),
            (_, StatusReply::Starting(_)) => None,
        };
        Ok((0..self.endpoint.cluster().settings().nodes.len() as u32).map(ServerId).map(get_status).collect())
    }

    fn advance_procedure(&mut self, procedure: Procedure, reports: &[Option<NodeReport>]) -> Result<bool, Refusal> {
        let plan = match procedure {
            Procedure::Removal(id) => F::plan_removal(&self.config, id, reports)?,
            Procedure::Recovery => F::plan_recovery(&self.config, reports)?,
        };
        let Plan::Send(messages) = plan else { return Ok(true) };
        messages.into_iter().for_each(|(id, message)| self.send(Peer::Node(id), &Envelope::Command(message)));
        self.endpoint.flush();
        Ok(false)
    }

    fn list_warnings(&mut self) -> Vec<Warning> {
        let mut warnings = self.endpoint.list_warnings(self.now);
        for &node in self.status_replies.keys() {
            if let Some(StatusReply::Starting(awaited)) = self.get_recent_reply(node) {
                warnings.push(Warning { node, kind: WarningKind::Starting(awaited.clone()) });
            }
        }
        warnings.sort_by_key(|warning| warning.node);
        warnings
    }
}
