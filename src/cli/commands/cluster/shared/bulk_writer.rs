//! Sends a long sequence of writes through a bounded window, in constant memory.

use foldhash::{HashMap, HashSet};
use rpstar_runtime::{Client, Event, Key, Operation, Outcome, RequestError, Token, Write};

const MAX_WRITES_IN_FLIGHT: usize = 1024;
/// More would overflow a node's socket buffer.
const MAX_BYTES_IN_FLIGHT: usize = 512 << 10;

struct PendingWrite {
    position: u64,
    key: Key,
    byte_count: usize,
}

/// The result of a sequence of writes.
#[derive(Default)]
pub struct BulkResult {
    /// The writes that took effect.
    pub applied_count: u64,
    /// The position of the last write that was sent.
    pub last_sent_position: u64,
    /// The failed write with the lowest position. Every earlier one has completed.
    pub failure: Option<(u64, RequestError)>,
}

/// Writes of one key take effect in the order of their submission. Nothing is sent after a write has failed.
pub struct BulkWriter {
    client: Client,
    pending: HashMap<Token, PendingWrite>,
    pending_keys: HashSet<Key>,
    pending_bytes: usize,
    result: BulkResult,
}

impl BulkWriter {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            pending: HashMap::default(),
            pending_keys: HashSet::default(),
            pending_bytes: 0,
            result: BulkResult::default(),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.result.failure.is_some()
    }

    /// Sends `write` once the window has room. `position` identifies it in the result, and must ascend.
    pub fn submit(&mut self, position: u64, write: Write) {
        let key = write.key.clone();
        self.wait_while(|writer| {
            writer.pending.len() >= MAX_WRITES_IN_FLIGHT
                || writer.pending_bytes > MAX_BYTES_IN_FLIGHT
                || writer.pending_keys.contains(&key)
        });
        if self.has_failed() {
            return;
        }
        let byte_count = key.bytes().len() + write.value().map_or(0, |value| value.bytes().len());
        match self.client.submit(Operation::Write(write)) {
            Ok(token) => {
                self.pending_keys.insert(key.clone());
                self.pending.insert(token, PendingWrite { position, key, byte_count });
                self.pending_bytes += byte_count;
                self.result.last_sent_position = position;
            }
            Err(error) => self.record_failure(position, error),
        }
    }

    /// Waits for every write in flight.
    pub fn flush(&mut self) {
        self.wait_while(|writer| !writer.pending.is_empty());
    }

    pub fn finish(mut self) -> BulkResult {
        self.flush();
        self.result
    }

    fn record_failure(&mut self, position: u64, error: RequestError) {
        if self.result.failure.as_ref().is_none_or(|(first_position, _)| position < *first_position) {
            self.result.failure = Some((position, error));
        }
    }

    fn wait_while(&mut self, must_wait: impl Fn(&Self) -> bool) {
        while must_wait(self) {
            match self.client.next_event() {
                Ok(Some(Event::Done(token, result))) => self.complete_write(token, result),
                Ok(Some(Event::Records(..)) | None) => return,
                Err(error) => {
                    let first_position = self.pending.values().map(|write| write.position).min();
                    return self.record_failure(first_position.unwrap_or_default(), error.into());
                }
            }
        }
    }

    fn complete_write(&mut self, token: Token, result: Result<Outcome, RequestError>) {
        let Some(write) = self.pending.remove(&token) else { return };
        self.pending_keys.remove(&write.key);
        self.pending_bytes -= write.byte_count;
        match result {
            Ok(outcome) => self.result.applied_count += u64::from(outcome == Outcome::Done),
            Err(error) => self.record_failure(write.position, error),
        }
    }
}
