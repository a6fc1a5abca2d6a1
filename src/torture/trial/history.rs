//! Validates the history of requests and responses that the clients of a real cluster observed.

use crate::harness::Observation;
use crate::report::{Violation, ViolationKind, truncate_text};
use rpstar_models::Monitor;
use rpstar_properties::{Event, History, Property, PropertyViolation};
use rpstar_protocol::{Key, Record, RequestId};
use std::collections::{BTreeMap, BTreeSet};

const MAX_CONTEXT_LINES: usize = 20;
const MAX_EVENT_CHARACTERS: usize = 100;
const MAX_VALUE_CHARACTERS: usize = 40;

fn format_observation((time, event): &Observation) -> String {
    let (RequestId { caller, sequence }, description) = match event {
        Event::Invoked(id, operation) => (id, format!("begins: {operation}")),
        Event::Received(id, (key, value)) => (id, format!("returns {key}={value}")),
        Event::Completed(id, outcome) => (id, format!("ends: {outcome}")),
        other => return format!("{other:?}"),
    };
    let description = truncate_text(&description, MAX_EVENT_CHARACTERS);
    format!("{:.6} s: client {}, request {} {description}", time.as_secs_f64(), caller.0, sequence.0)
}

/// Formats the last observations of the gets and writes of `key`.
fn format_key_context(observations: &[Observation], key: &Key) -> Vec<String> {
    let mut request_ids = BTreeSet::new();
    let relevant = Vec::from_iter(observations.iter().filter(|(_, event)| match event {
        Event::Invoked(id, operation) => operation.key() == Some(key) && request_ids.insert(*id),
        Event::Completed(id, _) => request_ids.contains(id),
        _ => false,
    }));
    relevant[relevant.len().saturating_sub(MAX_CONTEXT_LINES)..].iter().copied().map(format_observation).collect()
}

fn locate_violation(violation: PropertyViolation, location: String, observations: &[Observation]) -> Violation {
    let context = violation.key.as_ref().map_or_else(Vec::new, |key| format_key_context(observations, key));
    Violation { kind: ViolationKind::Property(violation), location, context }
}

/// Validates `observations`, and then the `final_records` that a scan returned after them. Returns the number of keys
/// that had too many concurrent requests to be validated.
pub fn validate_history(
    initial_history: History,
    observations: &[Observation],
    final_records: Option<&[Record]>,
) -> Result<usize, Violation> {
    let mut monitor = Monitor::new(initial_history, Vec::new());
    for (index, observation) in observations.iter().enumerate() {
        let locate = |violation| locate_violation(violation, format_observation(observation), &observations[..=index]);
        monitor.record_event(&observation.1).map_err(locate)?;
    }
    if let Some(final_records) = final_records {
        let stored = BTreeMap::from_iter(final_records.iter().map(|(key, value)| (key, value)));
        if let Some(key) = monitor.history().find_lost_write(|key, value| stored.get(key).copied() == value) {
            let actual = stored.get(key).map_or("nothing".to_owned(), ToString::to_string);
            let location = format!("reading back found {}", truncate_text(&actual, MAX_VALUE_CHARACTERS));
            return Err(locate_violation(PropertyViolation::at(Property::NoLostWrite, key), location, observations));
        }
    }
    Ok(monitor.skipped_keys().len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use rpstar_protocol::{CallerId, Operation, Outcome, Range, Sequence, Termination, Write, WriteKind};
    use std::time::Duration;

    type Request = (Operation, Option<Outcome>);

    fn build_put(key: &str, value: &str) -> Operation {
        Operation::Write(Write { key: key.into(), kind: WriteKind::Put(value.into()) })
    }

    fn build_get(returned_value: &str) -> Request {
        (Operation::Get("a".into()), Some(Outcome::Found(returned_value.into())))
    }

    /// Requests 0 to 2 put a=1, a=2 and b=3, and `requests` follow sequentially. A scan returns only `a`.
    fn validate_requests(requests: &[Request], final_value_of_a: &str) -> Result<usize, Violation> {
        let preload =
            [build_put("a", "1"), build_put("a", "2"), build_put("b", "3")].map(|put| (put, Some(Outcome::Done)));
        let mut events = Vec::new();
        for ((operation, outcome), number) in preload.iter().chain(requests).zip(0..) {
            let id = RequestId { caller: CallerId(number), sequence: Sequence(number) };
            events.push(Event::Invoked(id, operation.clone()));
            events.extend(operation.key().is_none().then(|| Event::Received(id, ("a".into(), "2".into()))));
            events.extend(outcome.clone().map(|outcome| Event::Completed(id, outcome)));
        }
        let observations = Vec::from_iter(events.into_iter().map(|event| (Duration::ZERO, event)));
        let final_records = [("a".into(), final_value_of_a.into()), ("b".into(), "3".into())];
        validate_history(History::of_file([]), &observations, Some(&final_records))
    }

    #[track_caller]
    fn assert_violation(result: Result<usize, Violation>, property: Property, key: &str, location: &str) {
        let violation = result.unwrap_err();
        assert_eq!(violation.kind, ViolationKind::Property(PropertyViolation::at(property, &key.into())));
        assert!(violation.location.contains(location), "{violation:?}");
        assert!(violation.context.iter().any(|line| line.contains("put")), "{violation:?}");
    }

    #[test]
    fn lost_write_is_detected_and_located() {
        assert_eq!(validate_requests(&[], "2"), Ok(0));
        assert_violation(validate_requests(&[], "1"), Property::NoLostWrite, "a", "found 1");
    }

    #[test]
    fn stale_read_is_detected_and_located() {
        let result = validate_requests(&[build_get("1")], "2");
        assert_violation(result, Property::Linearizable, "a", "request 3 ends: found 1");
    }

    #[test]
    fn incomplete_scan_is_detected_and_located() {
        let scan = (Operation::Scan(Range::ALL, Termination::Deterministic), Some(Outcome::Done));
        assert_violation(validate_requests(&[scan], "2"), Property::ScanComplete, "b", "request 3 ends");
    }

    #[test]
    fn write_with_unknown_outcome_takes_effect_late_or_never_but_is_not_undone() {
        let unknown = (build_put("a", "9"), None);
        assert_eq!(validate_requests(&[unknown.clone(), build_get("2")], "2"), Ok(0));
        assert_eq!(validate_requests(&[unknown.clone(), build_get("2"), build_get("9")], "9"), Ok(0));
        let result = validate_requests(&[unknown, build_get("9"), build_get("2")], "2");
        assert_violation(result, Property::Linearizable, "a", "request 5");
    }

    #[test]
    fn key_with_too_many_pending_writes_is_counted_and_not_validated() {
        assert_eq!(validate_requests(&vec![(build_put("a", "9"), None); 40], "1"), Ok(1));
    }
}
