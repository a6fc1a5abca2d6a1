//! Merges the events of all endpoints into one order in which every message is sent before it is received.
//!
//! Every prefix of that order is a consistent cut. Timestamps order the events that are causally concurrent.

use super::event::{AuditFailure, EventKind, RecordedEvent, StepLocation};
use super::replay::NodeHistory;
use crate::family::Family;
use crate::report::{AuditReport, InconclusiveReason, ViolationKind, format_address};
use foldhash::{HashMap, HashSet};
use rpstar_models::Monitor;
use rpstar_properties::PropertyViolation;
use rpstar_protocol::{Address, ServerId};
use rpstar_runtime::recording::{Recording, Timestamp};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

type Histories<'a, F> = BTreeMap<Address, NodeHistory<'a, F>>;

/// The stores and the history at the current cut.
struct Cut<F: Family> {
    config: F::Config,
    stores: Vec<F::Store>,
    monitor: Monitor,
    check_count: u64,
}

impl<F: Family> Cut<F> {
    /// Builds the cut before every event. `largest` is the recording with the most nodes in its settings.
    fn build_initial(largest: &Recording, histories: &mut Histories<F>) -> Result<Self, InconclusiveReason> {
        let events = histories.values().flat_map(|history| &history.events);
        let mut senders = events.filter_map(RecordedEvent::get_received_message).map(|message| message.sender);
        if let Some(sender) = senders.find(|sender| !histories.contains_key(sender)) {
            return Err(InconclusiveReason::MissingRecording(sender));
        }
        let take_initial_store = |node| {
            let store = histories.get_mut(&node).and_then(|history| history.initial_store.take());
            store.ok_or(InconclusiveReason::MissingRecording(node))
        };
        let nodes = (0..largest.settings.nodes.len() as u32).map(|id| Address::Server(ServerId(id)));
        let stores = nodes.map(take_initial_store).collect::<Result<Vec<_>, _>>()?;
        let config = F::build_replay_config(&largest.settings, largest.safeguards);
        let (history, ambiguous_keys) = F::create_history(&config, &Vec::from_iter(&stores));
        let monitor = Monitor::new(history, ambiguous_keys);
        Ok(Self { config, stores, monitor, check_count: 0 })
    }

    fn apply_event(&mut self, address: Address, kind: EventKind<F>) -> Result<(), PropertyViolation> {
        let store = if let Address::Server(id) = address { self.stores.get_mut(id.index()) } else { None };
        let (history_events, has_changed) = match (kind, store) {
            (EventKind::StoreReplaced(new), Some(store)) => {
                (F::derive_loss_events(&std::mem::replace(store, *new)), true)
            }
            (EventKind::Step { changes, history_events, .. }, store) => {
                if let Some(store) = store {
                    changes.iter().for_each(|change| F::apply(store, change));
                }
                (history_events, !changes.is_empty())
            }
            _ => return Ok(()),
        };
        history_events.iter().try_for_each(|event| self.monitor.record_event(event))?;
        if self.monitor.count_step(has_changed) { self.check_stores() } else { Ok(()) }
    }

    fn check_stores(&mut self) -> Result<(), PropertyViolation> {
        self.check_count += 1;
        self.monitor.check_invariants::<F>(&self.config, &Vec::from_iter(&self.stores))
    }
}

/// The priority of an endpoint's next event: earliest first.
fn get_priority<F: Family>(histories: &Histories<F>, address: Address) -> Option<Reverse<(Timestamp, Address)>> {
    Some(Reverse((histories.get(&address)?.events.front()?.timestamp, address)))
}

fn report_property_violation(location: StepLocation, violation: PropertyViolation) -> AuditFailure {
    location.report_violation(ViolationKind::Property(violation), Vec::new())
}

pub fn validate_cuts<F: Family>(
    largest: &Recording,
    mut histories: Histories<F>,
    report: &mut AuditReport,
) -> Result<(), AuditFailure> {
    let mut cut =
        Cut::build_initial(largest, &mut histories).map_err(|reason| report.inconclusive_reason = Some(reason)).ok();
    let mut ready = BinaryHeap::from_iter(histories.keys().filter_map(|&address| get_priority(&histories, address)));
    let mut sent = HashSet::default();
    let mut blocked_by_sender = HashMap::<_, Vec<_>>::default();
    let mut last_location = None;
    let mut last_timestamp = Timestamp(0);
    while let Some(Reverse((_, address))) = ready.pop() {
        let received = histories[&address].events.front().and_then(RecordedEvent::get_received_message);
        let received = received.filter(|message| histories.contains_key(&message.sender));
        if let Some(message) = received
            && !message.digests.iter().any(|&digest| sent.contains(&(message.sender, digest)))
        {
            blocked_by_sender.entry(message.sender).or_default().push(address);
            continue;
        }
        let Some(event) = histories.get_mut(&address).and_then(|history| history.events.pop_front()) else { continue };
        // The earliest event that is ready goes first, so time runs backwards only where it contradicts causality.
        if event.timestamp < std::mem::replace(&mut last_timestamp, event.timestamp) {
            report.inconclusive_reason.get_or_insert(InconclusiveReason::ClockSkew(address));
        }
        if let EventKind::Sent(digest) = event.kind {
            sent.insert((address, digest));
            let unblocked = blocked_by_sender.remove(&address).into_iter().flatten();
            ready.extend(unblocked.filter_map(|recipient| get_priority(&histories, recipient)));
        }
        if let Some(cut) = &mut cut {
            cut.apply_event(address, event.kind)
                .map_err(|violation| report_property_violation(event.location, violation))?;
        }
        report.message_count += u64::from(received.is_some());
        last_location = Some(event.location);
        ready.extend(get_priority(&histories, address));
    }
    // The earliest blocked event is the cause: the others may only be waiting for its endpoint.
    let blocked_events = histories.values().filter_map(|history| history.events.front());
    if let Some(event) = blocked_events.min_by_key(|event| event.timestamp) {
        let sender = event.get_received_message().map(|message| format_address(message.sender));
        let context = Vec::from_iter(sender.map(|sender| format!("its recorded sender is {sender}")));
        return Err(event.location.report_violation(ViolationKind::ReceivedWithoutSend, context));
    }
    if let Some((mut cut, location)) = cut.zip(last_location) {
        cut.check_stores().map_err(|violation| report_property_violation(location, violation))?;
        report.cut_count = cut.check_count;
        let unvalidated = InconclusiveReason::from_unvalidated_keys(cut.monitor.skipped_keys().len());
        report.inconclusive_reason = report.inconclusive_reason.take().or(unvalidated);
    }
    Ok(())
}
