//! A node's event loop: it steps the machine on datagrams and timers, submits the changes to the log writer, and sends
//! the envelopes once those are durable.

use super::metrics::SharedNodeMetrics;
use super::rollback::RollbackDetector;
use super::stalls::StallDetector;
use super::startup::check_membership;
use super::stepper::{OutgoingBatch, Stepper};
use crate::config::REFRESH_INTERVAL;
use crate::error::Error;
use crate::family::Family;
use crate::status::{Status, Warning, WarningKind};
use crate::storage::{CommitQueue, CompactionPolicy, MetadataChange};
use crate::transport::{Endpoint, Envelope, Heartbeat, Peer};
use rpstar_protocol::{Address, Input, NodeReport, Role, ServerId};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// The envelopes that are read before any is handled.
const BATCH_ENVELOPES: usize = 64;
/// Replies are submitted after this many requests or bytes, so that their clients work while the node does.
const BATCH_REPLIES: usize = 128;
const BATCH_BYTES: usize = 60_000;
/// With this much waiting for the disk, the node reads no more datagrams.
const MAX_HELD_BYTES: usize = 2 << 20;
const MAX_DEFERRED_ENVELOPES: usize = 64;
const MAX_FREE_BATCHES: usize = 32;
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);

pub struct HeldBatch {
    outgoing: OutgoingBatch,
    /// The memory of the envelopes and of the changes submitted with them.
    byte_count: usize,
    receive_time: Instant,
}

pub struct Driver<'a, F: Family> {
    id: ServerId,
    stepper: Stepper<F>,
    endpoint: &'a mut Endpoint,
    detector: RollbackDetector,
    queue: CommitQueue<HeldBatch>,
    metrics: &'a SharedNodeMetrics,
    compaction_policy: CompactionPolicy,
    inbox: Vec<(Peer, Envelope<F::Message>)>,
    /// The envelopes that are handled once `deferral_barrier` is durable.
    deferred: Vec<(Peer, Envelope<F::Message>)>,
    deferral_barrier: u64,
    held_bytes: usize,
    free_batches: Vec<OutgoingBatch>,
    /// The time at the start of this iteration of the loop.
    now: Instant,
    last_heartbeat: Option<Instant>,
    /// Whether a witness may lack the current position.
    needs_heartbeat: bool,
    /// The submission counts at the last tick and at the last sync of the commit marker.
    tick_submission: u64,
    marker_submission: u64,
    retry_count: u64,
    /// The node's address in `cluster.toml` when it started.
    initial_address: Option<SocketAddr>,
    logged_role: Option<Role>,
    stall_detector: StallDetector,
    warnings: Vec<Warning>,
}

impl<'a, F: Family> Driver<'a, F> {
    pub fn new(
        id: ServerId,
        stepper: Stepper<F>,
        endpoint: &'a mut Endpoint,
        detector: RollbackDetector,
        queue: CommitQueue<HeldBatch>,
        metrics: &'a SharedNodeMetrics,
    ) -> Self {
        Self {
            id,
            stepper,
            initial_address: endpoint.cluster().get_address(id),
            endpoint,
            detector,
            queue,
            metrics,
            compaction_policy: CompactionPolicy::new(),
            inbox: Vec::new(),
            deferred: Vec::new(),
            deferral_barrier: 0,
            held_bytes: 0,
            free_batches: Vec::new(),
            now: Instant::now(),
            last_heartbeat: None,
            needs_heartbeat: true,
            tick_submission: 0,
            marker_submission: 0,
            retry_count: 0,
            logged_role: None,
            stall_detector: StallDetector::default(),
            warnings: Vec::new(),
        }
    }

    pub fn serve(&mut self, should_stop: impl Fn() -> bool) -> Result<(), Error> {
        let mut next_tick = Instant::now();
        while !should_stop() {
            self.now = Instant::now();
            if self.now >= next_tick {
                self.tick()?;
                next_tick = self.now + REFRESH_INTERVAL;
            }
            if self.held_bytes > MAX_HELD_BYTES {
                self.endpoint.pause(REFRESH_INTERVAL)?;
                self.release();
                continue;
            }
            self.handle_datagrams()?;
            self.stepper.fire_timers(self.now);
            self.stepper.recorder.check_health()?;
            self.submit();
            if self.needs_heartbeat && self.last_heartbeat.is_none_or(|time| self.now >= time + HEARTBEAT_INTERVAL) {
                self.announce_position();
            }
            self.release();
            self.handle_deferred()?;
            let deadline = self.stepper.get_next_deadline().map_or(next_tick, |it| it.min(next_tick));
            self.endpoint.wait(self.now, deadline)?;
        }
        self.submit();
        self.announce_position();
        Ok(())
    }

    pub fn close_queue(&self) {
        self.queue.close();
    }

    /// Sends what the log writer's last commits have released.
    pub fn send_released(&mut self) {
        self.release();
        self.endpoint.flush();
    }

    fn handle_datagrams(&mut self) -> Result<(), Error> {
        let mut inbox = std::mem::take(&mut self.inbox);
        for _ in 0..BATCH_ENVELOPES {
            if !self.endpoint.receive(self.now, &mut inbox) || inbox.len() >= BATCH_ENVELOPES {
                break;
            }
        }
        if inbox.len() > 1 {
            F::prefetch_messages(&self.stepper.server, inbox.iter().filter_map(|(_, envelope)| envelope.message()));
        }
        for (sender, envelope) in inbox.drain(..) {
            if envelope.message().is_some_and(F::is_deferred_during_sync)
                && self.deferred.len() < MAX_DEFERRED_ENVELOPES
            {
                if self.deferred.is_empty() {
                    self.deferral_barrier = self.queue.barrier();
                }
                self.deferred.push((sender, envelope));
                continue;
            }
            self.handle_envelope(sender, envelope)?;
            let outgoing = &self.stepper.outgoing;
            if outgoing.bytes.len() >= BATCH_BYTES || outgoing.reply_counts.get_total() >= BATCH_REPLIES {
                self.submit();
                self.send_released();
            }
        }
        self.inbox = inbox;
        Ok(())
    }

    fn handle_deferred(&mut self) -> Result<(), Error> {
        if self.deferred.is_empty() || !self.queue.is_durable(self.deferral_barrier) {
            return Ok(());
        }
        self.send_released();
        for (sender, envelope) in std::mem::take(&mut self.deferred) {
            self.handle_envelope(sender, envelope)?;
        }
        self.submit();
        // A write that changes nothing has no sync to wake the loop.
        self.release();
        Ok(())
    }

    #[inline]
    fn handle_envelope(&mut self, sender: Peer, envelope: Envelope<F::Message>) -> Result<(), Error> {
        self.retry_count += u64::from(matches!(envelope, Envelope::Retry(_)));
        let (message, client) = match (envelope, sender) {
            (Envelope::Message(message) | Envelope::Retry(message), Peer::Client(client))
            | (Envelope::Forwarded(client, message), _) => (message, Some(client)),
            (Envelope::Message(message), _) => (message, None),
            (Envelope::Heartbeat(heartbeat), Peer::Node(id)) => return self.handle_heartbeat(id, &heartbeat),
            (Envelope::Command(message), _) => {
                self.stepper.step(Input::Message(Address::OPERATOR, message), None, self.now);
                return Ok(());
            }
            (Envelope::StatusRequest(poll_id), _) => {
                let status = Envelope::<()>::Status(poll_id, Box::new(self.build_status()));
                self.stepper.outgoing.push(sender, &status);
                return Ok(());
            }
            _ => return Ok(()),
        };
        if let Some(address) = sender.to_address() {
            self.stepper.handle_message(address, message, client, self.now);
        }
        Ok(())
    }

    fn build_status(&self) -> Status {
        Status {
            report: F::build_report(F::store(&self.stepper.server), &self.stepper.config),
            since_leadership: self.stepper.last_leadership.map(|time| self.now - time),
            refused: self.endpoint.traffic.refused,
            warnings: self.warnings.clone(),
        }
    }

    fn handle_heartbeat(&mut self, sender: ServerId, heartbeat: &Heartbeat) -> Result<(), Error> {
        if let Some(address) = heartbeat.address {
            self.endpoint.record_address(sender, address, self.now);
        }
        let result = self.detector.handle_heartbeat(sender, heartbeat);
        if result.map_err(|error| self.endpoint.cluster().wrap_store_error(self.id, error))? {
            self.send_heartbeat(sender, false);
        }
        Ok(())
    }

    /// A heartbeat is held like any envelope, so the position in it is durable when it leaves.
    fn send_heartbeat(&mut self, recipient: ServerId, expects_reply: bool) {
        let heartbeat = self.detector.build_heartbeat(recipient, self.initial_address, expects_reply);
        self.stepper.outgoing.push(Peer::Node(recipient), &Envelope::<()>::Heartbeat(Box::new(heartbeat)));
    }

    fn announce_position(&mut self) {
        let witnesses = self.detector.list_outdated_witnesses();
        self.needs_heartbeat = !witnesses.is_empty();
        for witness in witnesses {
            self.last_heartbeat = Some(self.now);
            self.send_heartbeat(witness, true);
            if !self.detector.has_answered(witness) {
                self.endpoint.probe_wire_format(witness);
            }
        }
        self.submit();
    }

    fn submit(&mut self) {
        let Stepper { changes, outgoing, .. } = &mut self.stepper;
        if changes.is_empty() && outgoing.is_empty() && self.detector.pending_changes.is_empty() {
            return;
        }
        let has_changes = !changes.is_empty();
        if has_changes {
            self.detector.advance();
            self.needs_heartbeat = true;
        }
        self.queue.submit(&self.detector.pending_changes, changes);
        let byte_count = changes.len() + outgoing.bytes.capacity();
        let outgoing = std::mem::replace(outgoing, self.free_batches.pop().unwrap_or_default());
        self.queue.hold(HeldBatch { outgoing, byte_count, receive_time: self.now });
        self.held_bytes += byte_count;
        self.detector.pending_changes.clear();
        changes.clear();
        changes.shrink_to(MAX_HELD_BYTES);
        if has_changes {
            self.poll_compaction();
        }
    }

    /// Every change must have been submitted.
    fn poll_compaction(&mut self) {
        if self.compaction_policy.poll(self.queue.get_stats(), self.detector.position().sequence, self.now) {
            self.queue.request_compaction((self.detector.metadata().clone(), F::store(&self.stepper.server).clone()));
        }
    }

    fn release(&mut self) {
        while let Some(HeldBatch { mut outgoing, byte_count, receive_time }) = self.queue.release() {
            self.metrics.record_replies(&outgoing.reply_counts, receive_time);
            outgoing.drain(|recipient, envelope| {
                self.stepper.recorder.record_sent::<F>(recipient, envelope);
                // The node is about to stop, and an audit could not explain an unrecorded message.
                if self.stepper.recorder.check_health().is_ok() {
                    self.endpoint.send(recipient, envelope);
                }
            });
            self.held_bytes -= byte_count;
            if self.free_batches.len() < MAX_FREE_BATCHES && outgoing.bytes.capacity() <= 4 * BATCH_BYTES {
                self.free_batches.push(outgoing);
            }
        }
    }

    /// Runs the periodic tasks.
    fn tick(&mut self) -> Result<(), Error> {
        self.endpoint.refresh(self.now)?;
        let settings = self.endpoint.cluster().settings();
        if settings.nodes.len() > self.detector.metadata().identity.node_count
            || settings.retired != self.detector.retired
        {
            tracing::info!(
                node = self.id.0,
                nodes = settings.nodes.len() - settings.retired.len(),
                "the nodes have changed"
            );
            self.detector.retired = settings.retired.clone();
            self.detector.apply(MetadataChange::NodeCount(settings.nodes.len()));
            self.stepper.reconfigure(settings);
            self.needs_heartbeat = true;
        }
        self.submit();
        self.poll_compaction();
        // The next commit would sync the commit marker, but an idle node has none.
        let submission = self.queue.submission_count();
        if submission == self.tick_submission && submission != self.marker_submission {
            self.queue.request_marker_sync();
            self.marker_submission = submission;
        }
        self.tick_submission = submission;
        self.update_warnings()?;
        self.report_state();
        Ok(())
    }

    fn update_warnings(&mut self) -> Result<(), Error> {
        let mut warnings = self.endpoint.list_warnings(self.now);
        let cluster = self.endpoint.cluster();
        check_membership(cluster, &warnings)?;
        let tasks = F::list_pending_tasks(&self.stepper.server, &self.stepper.config);
        self.metrics.lock().set_pending_tasks(&tasks);
        let mut own_warnings = self.stall_detector.find_stalls(tasks, self.now);
        own_warnings.extend(self.queue.get_stats().has_compaction_failed.then_some(WarningKind::CompactionFailed));
        if let (Some(bound), Some(configured)) = (self.initial_address, cluster.get_address(self.id))
            && bound != configured
            && cluster.options().listen_address.is_none()
        {
            own_warnings.push(WarningKind::StaleBinding { bound, configured });
        }
        warnings.extend(own_warnings.into_iter().map(|kind| Warning { node: self.id, kind }));
        for warning in warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            tracing::warn!(node = self.id.0, "{warning}");
        }
        self.warnings = warnings;
        Ok(())
    }

    fn report_state(&mut self) {
        let NodeReport { role, records, .. } = self.build_status().report;
        let mut metrics = self.metrics.lock();
        metrics.traffic = self.endpoint.traffic;
        metrics.log = self.queue.get_stats();
        metrics.step_count = self.stepper.step_count;
        metrics.timeout_count = self.stepper.timeout_count;
        metrics.retry_count = self.retry_count;
        metrics.record_count = records;
        metrics.under_replicated_count = F::count_under_replicated(&self.stepper.server) as u64;
        metrics.warning_count = self.warnings.len() as u64;
        drop(metrics);
        if self.logged_role.as_ref().is_none_or(|logged| logged.to_string() != role.to_string()) {
            tracing::info!(node = self.id.0, role = role.to_string(), records, "role");
            self.logged_role = Some(role);
        }
    }
}
