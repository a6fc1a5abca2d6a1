//! The public client.

use super::driver::{Driver, DynDriver, Procedure};
use super::requests::{Event, Token};
use crate::config::Cluster;
use crate::error::{Error, RequestError};
use crate::family::Family;
use crate::status::{Status, Warning};
use rpstar_protocol::{
    Key, NodeReport, Operation, Outcome, Range, Record, Refusal, Termination, Value, Write, WriteKind,
};
use std::io;
use std::time::Duration;

/// A connection to a cluster.
///
/// [`get`](Self::get) and the similar methods block until their reply arrives. For speed, [`submit`](Self::submit) many
/// requests and take their [`next_event`](Self::next_event)s. Requests that are in flight together
/// take effect in any order.
pub struct Client(Box<dyn DynDriver>);

impl Client {
    pub(crate) fn connect_family<F: Family>(cluster: Cluster) -> Result<Self, Error> {
        Ok(Self(Box::new(Driver::<F>::new(cluster)?)))
    }

    /// The address that it has bound.
    pub fn address(&self) -> io::Result<std::net::SocketAddr> {
        self.0.local_address()
    }

    /// Sets how long a request, or a scan's next page, may take. The default is 5 seconds.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.0.requests().set_timeout(timeout);
    }

    /// Sets the time without replies that ends a probabilistic scan. The default is 50 milliseconds.
    pub fn set_quiet(&mut self, quiet: Duration) {
        self.0.requests().set_quiet(quiet);
    }

    /// Starts a request. It may not be sent until the client next waits.
    pub fn submit(&mut self, operation: Operation) -> Result<Token, RequestError> {
        self.0.submit(operation)
    }

    /// The number of submitted requests whose [`Event::Done`] has not been returned.
    pub fn in_flight(&mut self) -> usize {
        self.0.requests().in_flight()
    }

    /// Waits for the next event of any request. Returns `None` if no request is in flight.
    pub fn next_event(&mut self) -> io::Result<Option<Event>> {
        self.wait_for_event(|_| true)
    }

    /// Cancels a request. A write may still take effect.
    pub fn cancel(&mut self, token: Token) {
        self.0.cancel(token);
    }

    fn wait_for_event(&mut self, predicate: impl Fn(&Event) -> bool) -> io::Result<Option<Event>> {
        loop {
            match self.0.requests().take_event(&predicate) {
                None if self.0.requests().has_pending() => self.0.poll()?,
                event => return Ok(event),
            }
        }
    }

    /// Makes a request for one key, and waits for its outcome.
    pub fn request(&mut self, operation: Operation) -> Result<Outcome, RequestError> {
        let token = self.submit(operation)?;
        loop {
            if let Some(Event::Done(_, result)) = self.wait_for_event(|event| event.token() == token)? {
                return result;
            }
        }
    }

    /// A key's value.
    pub fn get(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Value>, RequestError> {
        let outcome = self.request(Operation::Get(key.as_ref().into()))?;
        Ok(if let Outcome::Found(value) = outcome { Some(value) } else { None })
    }

    /// Sets a key's value, durably.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<(), RequestError> {
        self.request(Operation::Write(Write { key: key.as_ref().into(), kind: WriteKind::Put(value.as_ref().into()) }))
            .map(drop)
    }

    /// Removes a key. It returns false only if the key is known to have been absent, which the
    /// Moulinette never knows.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> Result<bool, RequestError> {
        let key = Key::from(key.as_ref());
        Ok(self.request(Operation::Write(Write { key, kind: WriteKind::Delete }))? == Outcome::Done)
    }

    /// The records of a range, in key order. If an error ends it, those before are complete.
    pub fn scan(&mut self, range: Range, termination: Termination) -> Result<Scan<'_>, RequestError> {
        let token = Some(self.submit(Operation::Scan(range, termination))?);
        Ok(Scan { client: self, token, records: Vec::new().into_iter() })
    }

    /// Each node's status, or `None` for one that has not replied within `timeout`.
    pub fn get_status(&mut self, timeout: Duration) -> io::Result<Vec<Option<Status>>> {
        self.0.get_status(timeout)
    }

    /// What this client has recently observed that keeps it from using a node, such as an outdated `cluster.toml`.
    pub fn list_warnings(&mut self) -> Vec<Warning> {
        self.0.list_warnings()
    }

    pub(crate) fn advance_procedure(
        &mut self,
        procedure: Procedure,
        reports: &[Option<NodeReport>],
    ) -> Result<bool, Refusal> {
        self.0.advance_procedure(procedure, reports)
    }
}

/// A scan in progress. Dropping it cancels it.
pub struct Scan<'a> {
    client: &'a mut Client,
    token: Option<Token>,
    records: std::vec::IntoIter<Record>,
}

impl Iterator for Scan<'_> {
    type Item = Result<Record, RequestError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(record) = self.records.next() {
                return Some(Ok(record));
            }
            let token = self.token.take()?;
            match self.client.wait_for_event(|event| event.token() == token).transpose()? {
                Ok(Event::Records(_, records)) => (self.token, self.records) = (Some(token), records.into_iter()),
                Ok(Event::Done(_, result)) => return result.err().map(Err),
                Err(error) => return Some(Err(error.into())),
            }
        }
    }
}

impl Drop for Scan<'_> {
    fn drop(&mut self) {
        self.token.into_iter().for_each(|token| self.client.cancel(token));
    }
}
