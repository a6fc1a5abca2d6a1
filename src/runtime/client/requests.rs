//! The requests in flight. Each request or batch occupies a slot, which the machine sees as a caller.

use super::scan_buffer::ScanBuffer;
use crate::error::RequestError;
use rpstar_protocol::{
    Bound, CallerId, Key, MAX_KEY_BYTES, MAX_VALUE_BYTES, Operation, Outcome, Record, RequestId, Sequence,
};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The maximum number of requests that a client has in flight.
pub const MAX_IN_FLIGHT: usize = 4096;
/// Adding a longer duration to an `Instant` could overflow.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

/// Identifies a request. A client numbers its requests from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(pub u64);

/// The progress of a request.
#[derive(Debug)]
pub enum Event {
    /// A scan's next records, in key order.
    Records(Token, Vec<Record>),
    /// A request has completed, as done, found, absent or present, or it has failed.
    Done(Token, Result<Outcome, RequestError>),
}

impl Event {
    /// The request that it is about.
    pub fn token(&self) -> Token {
        let (Self::Records(token, _) | Self::Done(token, _)) = self;
        *token
    }
}

pub enum Target {
    Key { key: Key, is_write: bool },
    Scan(Box<ScanBuffer>),
}

pub struct PendingRequest {
    pub id: RequestId,
    pub token: Token,
    pub target: Target,
    /// When it started, or last made progress.
    pub progress_time: Instant,
}

/// A request, or the requests of a batch by their index.
#[derive(Default)]
struct Caller {
    first_sequence: u64,
    requests: Vec<Option<PendingRequest>>,
    pending_count: usize,
}

pub struct RequestTable {
    pub timeout: Duration,
    pub quiet: Duration,
    /// Random. Slot n is the caller `first_caller + n`.
    first_caller: CallerId,
    max_batch_len: usize,
    callers: Vec<Caller>,
    /// The slot that was freed last is reused first, so buckets have few callers to remember.
    free_slots: Vec<usize>,
    pending_count: usize,
    next_token: Token,
    last_sequence: Sequence,
    events: VecDeque<Event>,
    /// The number of [`Event::Done`] in `events`.
    done_count: usize,
}

fn check_size(operation: &Operation) -> Result<(), RequestError> {
    let get_bound_len = |bound: &Bound| if let Bound::Key(key) = bound { key.bytes().len() } else { 0 };
    let (key_len, value_len) = match operation {
        Operation::Get(key) => (key.bytes().len(), 0),
        Operation::Write(write) => (write.key.bytes().len(), write.value().map_or(0, |value| value.bytes().len())),
        Operation::Scan(range, _) => (get_bound_len(&range.low).max(get_bound_len(&range.high)), 0),
    };
    match () {
        () if key_len > MAX_KEY_BYTES => Err(RequestError::KeyTooLong(key_len)),
        () if value_len > MAX_VALUE_BYTES => Err(RequestError::ValueTooLong(value_len)),
        () => Ok(()),
    }
}

impl RequestTable {
    pub fn new(first_caller: CallerId, max_batch_len: usize) -> Self {
        Self {
            timeout: Duration::from_secs(5),
            quiet: Duration::from_millis(50),
            first_caller,
            max_batch_len,
            callers: Vec::new(),
            free_slots: Vec::new(),
            pending_count: 0,
            next_token: Token(0),
            last_sequence: Sequence(0),
            events: VecDeque::new(),
            done_count: 0,
        }
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout.min(MAX_TIMEOUT);
    }

    pub fn set_quiet(&mut self, quiet: Duration) {
        self.quiet = quiet.min(MAX_TIMEOUT);
    }

    pub fn has_pending(&self) -> bool {
        self.pending_count > 0
    }

    pub fn in_flight(&self) -> usize {
        self.pending_count + self.done_count
    }

    /// Returns an id that is later than every earlier one of `caller`, with room for a batch after it.
    pub fn allocate_id(&mut self, caller: CallerId) -> RequestId {
        self.last_sequence.0 += self.max_batch_len as u64;
        RequestId { caller, sequence: self.last_sequence }
    }

    /// Adds a request to the batch of the caller of `batch`, or else gives it a free caller.
    #[inline]
    pub fn insert(
        &mut self,
        operation: &Operation,
        batch: Option<RequestId>,
        now: Instant,
    ) -> Result<(RequestId, Token), RequestError> {
        check_size(operation)?;
        if self.in_flight() >= MAX_IN_FLIGHT {
            return Err(RequestError::TooManyInFlight(MAX_IN_FLIGHT));
        }
        let first_id = batch.unwrap_or_else(|| self.allocate_caller());
        let slot = self.get_slot(first_id);
        let caller = &mut self.callers[slot];
        let id = first_id.offset_by(caller.requests.len());
        let token = self.next_token;
        self.next_token.0 += 1;
        let target = match operation {
            Operation::Get(key) => Target::Key { key: key.clone(), is_write: false },
            Operation::Write(write) => Target::Key { key: write.key.clone(), is_write: true },
            Operation::Scan(range, termination) => Target::Scan(Box::new(ScanBuffer::new(range, *termination))),
        };
        caller.requests.push(Some(PendingRequest { id, token, target, progress_time: now }));
        caller.pending_count += 1;
        self.pending_count += 1;
        Ok((id, token))
    }

    fn allocate_caller(&mut self) -> RequestId {
        let slot = self.free_slots.pop().unwrap_or(self.callers.len());
        self.callers.resize_with(self.callers.len().max(slot + 1), Caller::default);
        let id = self.allocate_id(CallerId(self.first_caller.0.wrapping_add(slot as u64)));
        self.callers[slot].first_sequence = id.sequence.0;
        id
    }

    /// Gives scan `id` a new id, and returns that.
    pub fn renumber(&mut self, id: RequestId) -> RequestId {
        let new_id = self.allocate_id(id.caller);
        if let Some(request) = self.get_mut(id) {
            request.id = new_id;
            let slot = self.get_slot(id);
            self.callers[slot].first_sequence = new_id.sequence.0;
        }
        new_id
    }

    fn get_slot(&self, id: RequestId) -> usize {
        id.caller.0.wrapping_sub(self.first_caller.0) as usize
    }

    #[inline]
    fn get_entry(&mut self, id: RequestId) -> Option<&mut Option<PendingRequest>> {
        let slot = self.get_slot(id);
        let caller = self.callers.get_mut(slot)?;
        caller.requests.get_mut(id.sequence.0.checked_sub(caller.first_sequence)? as usize)
    }

    #[inline]
    pub fn get_mut(&mut self, id: RequestId) -> Option<&mut PendingRequest> {
        self.get_entry(id)?.as_mut()
    }

    /// Whether the caller of `id` has a request.
    pub fn is_caller_busy(&self, id: RequestId) -> bool {
        self.callers[self.get_slot(id)].pending_count > 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &PendingRequest> {
        self.callers.iter().flat_map(|caller| caller.requests.iter().flatten())
    }

    pub fn extend_deadlines(&mut self, extension: Duration) {
        let requests = self.callers.iter_mut().flat_map(|caller| caller.requests.iter_mut().flatten());
        requests.for_each(|request| request.progress_time += extension);
    }

    #[inline]
    pub fn remove(&mut self, id: RequestId) -> Option<Token> {
        let token = self.get_entry(id)?.take()?.token;
        let slot = self.get_slot(id);
        let caller = &mut self.callers[slot];
        caller.pending_count -= 1;
        self.pending_count -= 1;
        if caller.pending_count == 0 {
            caller.requests.clear();
            self.free_slots.push(slot);
        }
        Some(token)
    }

    #[inline]
    pub fn complete(&mut self, id: RequestId, result: Result<Outcome, RequestError>) {
        if let Some(token) = self.remove(id) {
            self.events.push_back(Event::Done(token, result));
            self.done_count += 1;
        }
    }

    pub fn deliver_records(&mut self, token: Token, records: Vec<Record>) {
        self.events.extend((!records.is_empty()).then_some(Event::Records(token, records)));
    }

    pub fn event_count(&self) -> usize {
        self.events.len()
    }

    /// Removes the first event that satisfies `predicate`.
    pub fn take_event(&mut self, predicate: impl Fn(&Event) -> bool) -> Option<Event> {
        let event = if predicate(self.events.front()?) {
            self.events.pop_front()
        } else {
            self.events.remove(self.events.iter().position(predicate)?)
        };
        self.done_count -= usize::from(matches!(event, Some(Event::Done(..))));
        event
    }
}
