//! The state that all connections share, and the execution of their requests on the cluster.

use super::command::{Credentials, DEFAULT_USER, ScanCommand};
use super::cursors::CursorTable;
use super::error::{ReplyError, is_outcome_unknown};
use foldhash::{HashMap, HashMapExt};
use rpstar_runtime::{Bound, Client, Cluster, Event, Key, Operation, Outcome, ProtocolName, RequestError, Termination};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use subtle::ConstantTimeEq;

const MAX_OPERATIONS_IN_FLIGHT: usize = 1024;

pub type OperationResult = Result<Outcome, Rc<ReplyError>>;

pub struct Backend {
    cluster: Cluster,
    timeout: Duration,
    password: Option<String>,
    /// The last client to be returned is reused first, so that the nodes have few callers to remember.
    idle_clients: Mutex<Vec<Client>>,
    cursors: Mutex<CursorTable>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Backend {
    pub fn new(cluster: Cluster, timeout: Duration, password: Option<String>) -> Self {
        Self { cluster, timeout, password, idle_clients: Mutex::default(), cursors: Mutex::new(CursorTable::new()) }
    }

    pub fn requires_password(&self) -> bool {
        self.password.is_some()
    }

    pub fn verify_credentials(&self, credentials: &Credentials) -> Result<(), ReplyError> {
        let expected = self.password.as_ref().ok_or(ReplyError::NoPassword)?;
        let is_valid = bool::from(expected.as_bytes().ct_eq(credentials.password)) && credentials.user == DEFAULT_USER;
        if is_valid { Ok(()) } else { Err(ReplyError::WrongPassword) }
    }

    /// Whether a delete's outcome says if the key was present.
    pub fn reports_absent_deletes(&self) -> bool {
        match self.cluster.settings().protocol {
            ProtocolName::RpN | ProtocolName::RpC | ProtocolName::RpS | ProtocolName::Custom(_) => true,
            ProtocolName::Moulinette => false,
        }
    }

    /// Lends a pooled client to `action`. If that fails, the client may have requests in flight, and is dropped.
    fn with_client<T>(&self, action: impl FnOnce(&mut Client) -> Result<T, RequestError>) -> Result<T, ReplyError> {
        let idle_client = lock(&self.idle_clients).pop();
        let mut client = idle_client.map_or_else(|| Client::connect(self.cluster.clone()), Ok)?;
        client.set_timeout(self.timeout);
        let result = action(&mut client)?;
        lock(&self.idle_clients).push(client);
        Ok(result)
    }

    /// Returns each operation's result. Operations on one key take effect in order, and others concurrently.
    pub fn execute_batch(&self, operations: &[Operation]) -> Vec<OperationResult> {
        self.with_client(|client| execute_on_client(client, operations))
            .unwrap_or_else(|error| vec![Err(Rc::new(error)); operations.len()])
    }

    /// Returns the next cursor, which is 0 at the end, and a page of keys.
    pub fn scan_keys(
        &self,
        ScanCommand { cursor, mut range, count }: ScanCommand,
    ) -> Result<(u64, Vec<Key>), ReplyError> {
        if cursor != 0 {
            let last_key = lock(&self.cursors).get_last_key(cursor).ok_or(ReplyError::InvalidCursor)?;
            range.low = range.low.max(Bound::Key(last_key));
        }
        if range.is_empty() {
            return Ok((0, Vec::new()));
        }
        let keys: Vec<Key> = self.with_client(|client| {
            client.scan(range, Termination::Deterministic)?.take(count).map(|record| Ok(record?.0)).collect()
        })?;
        let last_key = keys.get(count - 1).cloned();
        Ok((last_key.map_or(0, |key| lock(&self.cursors).issue_cursor(key)), keys))
    }
}

/// Returns, for each operation, the index of the next one on its key, and the indices of the first on each key.
fn link_operations(operations: &[Operation]) -> (Vec<Option<usize>>, VecDeque<usize>) {
    let mut successors = vec![None; operations.len()];
    let mut first_indices = VecDeque::with_capacity(operations.len());
    let mut last_indices = HashMap::with_capacity(operations.len());
    for (index, operation) in operations.iter().enumerate() {
        match last_indices.insert(operation.key(), index) {
            Some(previous) => successors[previous] = Some(index),
            None => first_indices.push_back(index),
        }
    }
    (successors, first_indices)
}

fn execute_on_client(client: &mut Client, operations: &[Operation]) -> Result<Vec<OperationResult>, RequestError> {
    let (successors, mut ready) = link_operations(operations);
    let is_get = |index: usize| matches!(operations[index], Operation::Get(_));
    // An operation keeps this result if its predecessor's outcome is unknown: it could otherwise take effect first.
    let mut results = vec![Err(Rc::new(ReplyError::Skipped)); operations.len()];
    let mut in_flight = HashMap::with_capacity(operations.len().min(MAX_OPERATIONS_IN_FLIGHT));
    loop {
        while in_flight.len() < MAX_OPERATIONS_IN_FLIGHT
            && let Some(index) = ready.pop_front()
        {
            in_flight.insert(client.submit(operations[index].clone())?, index);
        }
        let Some(Event::Done(token, result)) = client.next_event()? else { return Ok(results) };
        let Some(mut index) = in_flight.remove(&token) else { continue };
        let is_unknown = result.as_ref().is_err_and(is_outcome_unknown);
        let result = result.map_err(|error| Rc::new(error.into()));
        // Consecutive gets of a key had all arrived before this one began, so its result is valid for each.
        while let Some(next) = successors[index].filter(|&next| is_get(index) && is_get(next)) {
            results[index] = result.clone();
            index = next;
        }
        results[index] = result;
        ready.extend(successors[index].filter(|_| !is_unknown));
    }
}
