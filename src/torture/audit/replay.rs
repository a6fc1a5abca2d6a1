//! Replays one endpoint's recordings, and extracts the events from which consistent cuts are built.

use super::durability::DurabilityTracker;
use super::event::{AuditFailure, EventKind, ReceivedMessage, RecordedEvent, StepLocation};
use super::machine::ReplayedMachine;
use crate::family::Family;
use crate::report::{ViolationKind, format_address, truncate_text};
use rpstar_models::{format_input, recover_server};
use rpstar_protocol::{Address, Effects, Input, ServerId};
use rpstar_runtime::recording::{Digest, Entry, Recording, Timestamp};
use std::collections::VecDeque;

const MAX_CONTEXT_CHARACTERS: usize = 600;

/// All runs of a node, or the single run of a client, without the steps that crashes undid.
pub struct NodeHistory<'a, F: Family> {
    pub initial_store: Option<F::Store>,
    pub events: VecDeque<RecordedEvent<'a, F>>,
    durability: DurabilityTracker<F>,
}

impl<F: Family> Default for NodeHistory<'_, F> {
    fn default() -> Self {
        Self { initial_store: None, events: VecDeque::new(), durability: DurabilityTracker::new(None) }
    }
}

fn compare_effects<F: Family>(
    recorded: &Effects<F>,
    replayed: &Effects<F>,
    location: StepLocation,
    describe_input: impl Fn() -> String,
) -> Result<(), AuditFailure> {
    let mut indices = 0..recorded.len().max(replayed.len());
    let Some(index) = indices.find(|&index| recorded.get(index) != replayed.get(index)) else { return Ok(()) };
    let format_effect =
        |effects: &Effects<F>| effects.get(index).map_or("nothing".to_owned(), |effect| format!("{effect:?}"));
    let context = [
        describe_input(),
        format!("recorded: {}", format_effect(recorded)),
        format!("replayed: {}", format_effect(replayed)),
    ];
    let context = context.map(|line| truncate_text(&line, MAX_CONTEXT_CHARACTERS));
    Err(location.report_violation(ViolationKind::ReplayMismatch, context.into()))
}

fn get_received_message<F: Family>(recipient: Address, input: &Input<F>) -> Option<ReceivedMessage> {
    let Input::Message(sender, message) = input else { return None };
    if *sender == Address::OPERATOR {
        return None;
    }
    let digests = [Some(recipient), None].map(|destination| Digest::of_message::<F>(destination, message));
    Some(ReceivedMessage { sender: *sender, digests })
}

impl<'a, F: Family> NodeHistory<'a, F> {
    pub fn replay_recording(&mut self, recording: &'a Recording, step_count: &mut u64) -> Result<(), AuditFailure> {
        let address = recording.address;
        let mut config = F::build_replay_config(&recording.settings, recording.safeguards);
        let mut location = StepLocation { recording, step_number: 0 };
        let mut machine = ReplayedMachine::<F>::new(address, &config);
        for entry in recording.entries::<F>()? {
            let (timestamp, entry) = entry?;
            let mut effects = Vec::new();
            let (received, history_events) = match (entry, address, &mut machine) {
                (Entry::Started(store, recorded), Address::Server(id), ReplayedMachine::Unstarted) => {
                    self.replay_restart(id, &store, timestamp, location)?;
                    let (server, events) = recover_server(&config, id, store, &mut effects);
                    machine = ReplayedMachine::Server(id, server);
                    compare_effects(&recorded, &effects, location, || "the node starts".to_owned())?;
                    (None, events)
                }
                (Entry::Step(input, recorded), ..) => {
                    location.step_number += 1;
                    *step_count += 1;
                    let events = machine.replay_step(&config, &input, location.step_number, &mut effects);
                    let describe_input = || format_input(&config, address, &input, format_address);
                    compare_effects(&recorded, &effects, location, describe_input)?;
                    let events =
                        events.ok_or_else(|| location.report_violation(ViolationKind::ReplayMismatch, Vec::new()))?;
                    (get_received_message(address, &input), events)
                }
                (Entry::Reconfigured(text), ..) => {
                    let settings = Recording::parse_settings(&recording.file, &text)?;
                    config = F::build_replay_config(&settings, recording.safeguards);
                    continue;
                }
                (Entry::ReportReceived(id, report), _, ReplayedMachine::Client { client, .. }) => {
                    F::apply_report(client, id, &report);
                    continue;
                }
                (entry, ..) => {
                    self.replay_driver_entry(entry, timestamp, location)?;
                    continue;
                }
            };
            let changes = self.durability.record_step(location.step_number, self.events.len(), &effects);
            let kind = EventKind::Step { received, changes, history_events };
            self.events.push_back(RecordedEvent { timestamp, location, kind });
        }
        Ok(())
    }

    fn replay_driver_entry(
        &mut self,
        entry: Entry<F>,
        timestamp: Timestamp,
        location: StepLocation<'a>,
    ) -> Result<(), AuditFailure> {
        match entry {
            Entry::Compacting(snapshot) => self.durability.record_compaction(snapshot),
            Entry::Synced(snapshot, byte_count) => self.durability.record_sync(snapshot, byte_count),
            Entry::Sent(message) => {
                self.durability.record_send(message, location)?;
                self.events.push_back(RecordedEvent { timestamp, location, kind: EventKind::Sent(message) });
            }
            _ => return Err(location.report_violation(ViolationKind::ReplayMismatch, Vec::new())),
        }
        Ok(())
    }

    /// Discards the steps that the last crash undid. None of their messages had been sent.
    fn replay_restart(
        &mut self,
        id: ServerId,
        recovered: &F::Store,
        timestamp: Timestamp,
        location: StepLocation<'a>,
    ) -> Result<(), AuditFailure> {
        let previous = std::mem::replace(&mut self.durability, DurabilityTracker::new(Some(recovered.clone())));
        let Some(durable) = previous.get_durable_store() else {
            self.initial_store = Some(recovered.clone());
            return Ok(());
        };
        let is_replaced = F::is_replacement(id, recovered, durable);
        let first_undone = if is_replaced {
            previous.get_first_unsynced_event()
        } else {
            previous.find_first_undone_event(recovered).map_err(|kind| location.report_violation(kind, Vec::new()))?
        };
        // Messages of earlier steps may have been sent while the undone steps ran.
        let undone = self.events.split_off(first_undone.unwrap_or(self.events.len()));
        self.events.extend(undone.into_iter().filter(|event| matches!(event.kind, EventKind::Sent(_))));
        if is_replaced {
            let kind = EventKind::StoreReplaced(Box::new(recovered.clone()));
            self.events.push_back(RecordedEvent { timestamp, location, kind });
        }
        Ok(())
    }
}
