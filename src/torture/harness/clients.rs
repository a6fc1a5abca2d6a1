//! Clients that write, read and scan, and log every invocation and response.

use crate::report::TortureCounts;
use fastrand::Rng;
use foldhash::HashMap;
use rpstar_models::workload::Workload;
use rpstar_properties::Event;
use rpstar_protocol::{
    CallerId, Key, Operation, Outcome, Range, Record, RequestId, Sequence, Termination, Write, WriteKind,
};
use rpstar_runtime::{Client, RequestError};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// New keys are introduced evenly over the trial, so that splits are too.
const KEYS_PER_TRIAL: f64 = 160.0;
const REQUESTS_IN_FLIGHT: usize = 3;
const MAX_THINK_TIME_MICROS: u64 = 3000;
/// One put in this many has a value that is larger than a datagram.
const LARGE_VALUE_PERIOD: u32 = 50;
const LARGE_VALUE_BYTES: usize = 3000;
/// The keys of one page in this many are then deleted, so that whole buckets become empty.
const DELETED_PAGE_PERIOD: u32 = 150;
const BACKUP_CALLER: CallerId = CallerId(u64::MAX);

/// A client's event, with the time since the trial started. A write whose outcome is unknown never completes, so it
/// may take effect at any later time, or never.
pub type Observation = (Duration, Event);

/// The events of all clients. One mutex guards it, so its order is consistent with real time.
pub struct OperationLog {
    pub observations: Vec<Observation>,
    pub counts: TortureCounts,
    workload: Workload,
    pending_counts: HashMap<Key, usize>,
    keys_to_delete: Vec<Key>,
    start_time: Instant,
    duration: Duration,
    rng: Rng,
}

impl OperationLog {
    pub fn new(has_conditional_writes: bool, duration: Duration, mut rng: Rng) -> Self {
        Self {
            observations: Vec::new(),
            counts: TortureCounts::default(),
            workload: Workload::new(rng.fork(), has_conditional_writes),
            pending_counts: HashMap::default(),
            keys_to_delete: Vec::new(),
            start_time: Instant::now(),
            duration,
            rng,
        }
    }

    fn record_event(&mut self, event: Event) {
        self.observations.push((self.start_time.elapsed(), event));
    }

    fn generate_request(&mut self, caller: CallerId) -> (RequestId, Operation) {
        let expected_key_count = KEYS_PER_TRIAL * self.start_time.elapsed().div_duration_f64(self.duration);
        let new_key_period = if f64::from(self.workload.key_count) < expected_key_count { 2 } else { u32::MAX };
        let count_pending = |key: &Key| self.pending_counts.get(key).copied().unwrap_or(0);
        let mut operation = match self.keys_to_delete.pop().filter(|key| count_pending(key) == 0) {
            Some(key) => Operation::Write(Write { key, kind: WriteKind::Delete }),
            None => self.workload.generate_mixed_operation(count_pending, new_key_period),
        };
        if let Operation::Write(Write { kind: WriteKind::Put(value), .. }) = &mut operation
            && self.rng.u32(..LARGE_VALUE_PERIOD) == 0
        {
            *value = [value.bytes(), &[b'.'; LARGE_VALUE_BYTES]].concat()[..].into();
        }
        if let Some(key) = operation.key() {
            *self.pending_counts.entry(key.clone()).or_default() += 1;
        }
        let id = RequestId { caller, sequence: Sequence(self.observations.len() as u64) };
        self.record_event(Event::Invoked(id, operation.clone()));
        (id, operation)
    }

    /// Logs the start of a backup, as a scan of every key.
    pub fn begin_backup(&mut self) -> RequestId {
        let id = RequestId { caller: BACKUP_CALLER, sequence: Sequence(self.observations.len() as u64) };
        self.record_event(Event::Invoked(id, Operation::Scan(Range::ALL, Termination::Deterministic)));
        id
    }

    pub fn end_backup(&mut self, id: RequestId, records: Vec<Record>) {
        records.into_iter().for_each(|record| self.record_event(Event::Received(id, record)));
        self.record_event(Event::Completed(id, Outcome::Done));
    }

    fn record_page(&mut self, id: RequestId, records: Vec<Record>) {
        if self.rng.u32(..DELETED_PAGE_PERIOD) == 0 {
            self.keys_to_delete.extend(records.iter().map(|(key, _)| key.clone()));
        }
        records.into_iter().for_each(|record| self.record_event(Event::Received(id, record)));
    }

    fn record_result(&mut self, id: RequestId, operation: &Operation, result: Result<Outcome, RequestError>) {
        let outcome = match result {
            Err(RequestError::Full) => Outcome::Full,
            result => result.unwrap_or(Outcome::Unknown),
        };
        *match operation {
            _ if outcome == Outcome::Unknown => &mut self.counts.unanswered,
            Operation::Get(_) => &mut self.counts.reads,
            Operation::Write(_) => &mut self.counts.writes,
            Operation::Scan(..) => &mut self.counts.scans,
        } += 1;
        if outcome != Outcome::Unknown || !matches!(operation, Operation::Write(_)) {
            if let Some(pending_count) = operation.key().and_then(|key| self.pending_counts.get_mut(key)) {
                *pending_count -= 1;
            }
            self.record_event(Event::Completed(id, outcome));
        }
    }
}

pub fn lock_log(log: &Mutex<OperationLog>) -> MutexGuard<'_, OperationLog> {
    log.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Submits requests until `should_stop` is set, and then waits for those in flight.
pub fn run_client(
    caller: CallerId,
    client: &mut Client,
    log: &Mutex<OperationLog>,
    should_stop: &AtomicBool,
) -> std::io::Result<()> {
    let mut in_flight = HashMap::<_, (RequestId, Operation)>::default();
    // Every other client submits its requests together, which makes batches.
    let refill_threshold = if caller.0.is_multiple_of(2) { REQUESTS_IN_FLIGHT } else { 1 };
    let mut is_refilling = true;
    loop {
        is_refilling = in_flight.len() < if is_refilling { REQUESTS_IN_FLIGHT } else { refill_threshold };
        if is_refilling && !should_stop.load(Relaxed) {
            std::thread::sleep(Duration::from_micros(fastrand::u64(..MAX_THINK_TIME_MICROS)));
            let (id, operation) = lock_log(log).generate_request(caller);
            in_flight.insert(client.submit(operation.clone()).map_err(std::io::Error::other)?, (id, operation));
            continue;
        }
        match client.next_event()? {
            Some(rpstar_runtime::Event::Records(token, records)) => {
                lock_log(log).record_page(in_flight[&token].0, records);
            }
            Some(rpstar_runtime::Event::Done(token, result)) => {
                let (id, operation) = in_flight.remove(&token).expect("a request completes once");
                lock_log(log).record_result(id, &operation, result);
            }
            None => return Ok(()),
        }
    }
}
