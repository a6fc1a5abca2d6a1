//! Explains the violations of the properties of requests, from a run's events.

use super::violation_context::NumberedEvent;
use crate::names::join_strings;
use rpstar_properties::{Event, Property};
use rpstar_protocol::{Key, Operation, Outcome, Record, RequestId, Value};

/// An explanation names at most this many other requests.
const MAX_LISTED_REQUESTS: usize = 4;

/// One request, with the step of each of its events.
pub struct LoggedRequest<'a> {
    pub id: RequestId,
    pub operation: &'a Operation,
    invoked_at: u64,
    pub completion: Option<(u64, &'a Outcome)>,
    executed_at: Vec<u64>,
    pub received: Vec<(u64, &'a Record)>,
}

impl LoggedRequest<'_> {
    /// Such as "client 0's put e 1".
    pub fn format_subject(&self) -> String {
        format!("client {}'s {}", self.id.caller.0, self.operation)
    }

    /// Its result and step, as a clause.
    pub fn format_status(&self) -> String {
        let client = self.id.caller.0;
        match (self.operation, self.completion) {
            (_, None) => format!("{} has been open since step {}", self.format_subject(), self.invoked_at),
            (Operation::Get(key), Some((step, Outcome::Found(value)))) => {
                format!("client {client} read {key} = {value} at step {step}")
            }
            (Operation::Get(key), Some((step, Outcome::Absent))) => {
                format!("client {client} read {key} = absent at step {step}")
            }
            (Operation::Write(_), Some((step, Outcome::Done))) => {
                format!("{} was acknowledged at step {step}", self.format_subject())
            }
            (_, Some((step, outcome))) => format!("{} returned \"{outcome}\" at step {step}", self.format_subject()),
        }
    }

    fn is_acknowledged_write(&self) -> bool {
        matches!((self.operation, self.completion), (Operation::Write(_), Some((_, Outcome::Done))))
    }
}

/// The requests of a run, in order of invocation.
pub struct RequestLog<'a>(Vec<LoggedRequest<'a>>);

impl<'a> RequestLog<'a> {
    pub fn new(events: &'a [NumberedEvent]) -> Self {
        let mut requests = Vec::new();
        for &(step, ref event) in events {
            if let Event::Invoked(id, operation) = event {
                let request = LoggedRequest {
                    id: *id,
                    operation,
                    invoked_at: step,
                    completion: None,
                    executed_at: Vec::new(),
                    received: Vec::new(),
                };
                requests.push(request);
            }
            let (Event::Completed(id, _) | Event::Executed(id) | Event::Received(id, _)) = event else { continue };
            match (requests.iter_mut().rfind(|request| request.id == *id), event) {
                (Some(request), Event::Completed(_, outcome)) => request.completion = Some((step, outcome)),
                (Some(request), Event::Received(_, record)) => request.received.push((step, record)),
                (Some(request), _) => request.executed_at.push(step),
                (None, _) => {}
            }
        }
        Self(requests)
    }

    /// The request that completed at `step`.
    pub fn find_completed(&self, step: u64) -> Option<&LoggedRequest<'a>> {
        self.0.iter().find(|request| request.completion.is_some_and(|(completed_at, _)| completed_at == step))
    }

    /// What determines the value of `key` for a request that is invoked at step `since`: the last acknowledged write
    /// before it or else the initial value, and the requests that overlap with or follow that write.
    fn format_key_history(
        &self,
        key: &Key,
        since: u64,
        initial: Option<&Value>,
        include: impl Fn(&LoggedRequest) -> bool,
    ) -> String {
        let requests = self.0.iter().filter(|request| request.operation.key() == Some(key) && include(request));
        let get_end = |request: &LoggedRequest| request.completion.map_or(u64::MAX, |(step, _)| step);
        let earlier_writes = requests.clone().filter(|it| it.is_acknowledged_write() && get_end(it) < since);
        let last_write_start = earlier_writes.map(|request| request.invoked_at).max();
        let mut relevant = Vec::from_iter(requests.filter(|request| Some(get_end(request)) >= last_write_start));
        relevant.sort_by_key(|request| get_end(request));
        let initial = last_write_start.is_none().then(|| match initial {
            Some(value) => format!("{key} was {value} initially"),
            None => format!("{key} was absent initially"),
        });
        let listed = relevant.iter().take(MAX_LISTED_REQUESTS).map(|request| request.format_status());
        let omitted = relevant.len().saturating_sub(MAX_LISTED_REQUESTS);
        let omitted = (omitted > 0).then(|| format!("{omitted} more requests concern {key}"));
        join_strings(initial.into_iter().chain(listed).chain(omitted), ", and ")
    }

    /// The writes that determine the value of `key` after `step`.
    pub fn format_writes(&self, key: &Key, step: u64, initial: Option<&Value>) -> String {
        self.format_key_history(key, step + 1, initial, |request| matches!(request.operation, Operation::Write(_)))
    }

    /// Explains a violation of `property` at `step`, if it is a property of requests.
    pub fn explain_violation(
        &self,
        property: Property,
        key: Option<&Key>,
        step: u64,
        initial: Option<&Value>,
    ) -> Option<String> {
        match property {
            Property::Linearizable => {
                let request = self.find_completed(step)?;
                let others = self.format_key_history(key?, request.invoked_at, initial, |other| other.id != request.id);
                Some(format!("{}, but {others}", request.format_status()))
            }
            Property::WritesRunOnce => self.0.iter().find_map(|request| {
                let [first, second, ..] = request.executed_at[..] else { return None };
                Some(format!("{} took effect at step {first}, and again at step {second}", request.format_subject()))
            }),
            Property::ScanNoRepeats | Property::ScanValuesReal => {
                let key = key?;
                let is_last_record = |&(at, (received, _)): &(u64, &Record)| at == step && received == key;
                let scan = self.0.iter().find(|request| request.received.iter().any(is_last_record))?;
                let records = scan.received.iter().filter(|(_, (received, _))| received == key);
                let records = records.map(|(at, (_, value))| format!("{key} = {value} at step {at}"));
                let text = format!("{} returned {}", scan.format_subject(), join_strings(records, ", and then "));
                Some(match property {
                    Property::ScanNoRepeats => text,
                    _ => format!("{text}, but {}", self.format_writes(key, scan.invoked_at, initial)),
                })
            }
            Property::ScanComplete => {
                let scan = self.find_completed(step)?;
                let writes = self.format_writes(key?, scan.invoked_at, initial);
                Some(format!("{} ended at step {step} without {}, but {writes}", scan.format_subject(), key?))
            }
            Property::RequestsAnswered | Property::ScansEnd => {
                let is_scan = property == Property::ScansEnd;
                let is_open = |it: &&LoggedRequest| it.completion.is_none() && it.operation.key().is_none() == is_scan;
                let request = self.0.iter().find(is_open)?;
                Some(format!("{}, invoked at step {}, never completes", request.format_subject(), request.invoked_at))
            }
            _ => None,
        }
    }
}
