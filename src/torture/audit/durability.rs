//! Tracks which changes of one run are durable, and therefore which messages may be sent.

use super::event::{AuditFailure, StepLocation};
use crate::family::Family;
use crate::report::ViolationKind;
use foldhash::HashMap;
use rpstar_protocol::{Effect, Effects};
use rpstar_runtime::recording::{Digest, get_logged_size};
use std::collections::VecDeque;

/// A step whose changes are not known to be durable.
struct UnsyncedStep<F: Family> {
    /// The step's index among its node's events.
    event_index: usize,
    /// The log offset after its changes.
    end_offset: usize,
    changes: Vec<F::Change>,
}

/// A message that a step has produced and the driver has not sent.
struct QueuedMessage {
    step_number: u64,
    /// The log offset that must be durable before it is sent.
    required_offset: usize,
}

pub struct DurabilityTracker<F: Family> {
    /// The store with every synced change. A client has none.
    durable_store: Option<F::Store>,
    unsynced_steps: VecDeque<UnsyncedStep<F>>,
    written_offset: usize,
    synced_offset: usize,
    /// Each snapshot that is being written, with the log offset that it covers.
    snapshots: VecDeque<(Digest, usize)>,
    queued_messages: HashMap<Digest, VecDeque<QueuedMessage>>,
}

impl<F: Family> DurabilityTracker<F> {
    pub fn new(durable_store: Option<F::Store>) -> Self {
        Self {
            durable_store,
            unsynced_steps: VecDeque::new(),
            written_offset: 0,
            synced_offset: 0,
            snapshots: VecDeque::new(),
            queued_messages: HashMap::default(),
        }
    }

    /// Returns the changes among `effects`.
    pub fn record_step(&mut self, step_number: u64, event_index: usize, effects: &Effects<F>) -> Vec<F::Change> {
        let get_change =
            |effect: &Effect<F>| if let Effect::Persist(change) = effect { Some(change.clone()) } else { None };
        let changes = Vec::from_iter(effects.iter().filter_map(get_change));
        self.written_offset += changes.iter().map(get_logged_size::<F>).sum::<usize>();
        if !changes.is_empty() {
            let step = UnsyncedStep { event_index, end_offset: self.written_offset, changes: changes.clone() };
            self.unsynced_steps.push_back(step);
        }
        for effect in effects {
            let digest = match effect {
                Effect::Send(destination, message) | Effect::SendLater(destination, message) => {
                    Digest::of_message::<F>(Some(*destination), message)
                }
                Effect::Multicast(message) => Digest::of_message::<F>(None, message),
                _ => continue,
            };
            let message = QueuedMessage { step_number, required_offset: self.written_offset };
            self.queued_messages.entry(digest).or_default().push_back(message);
        }
        changes
    }

    pub fn record_compaction(&mut self, snapshot: Digest) {
        self.snapshots.push_back((snapshot, self.written_offset));
    }

    /// Records that `snapshot`, if any, and then `byte_count` further bytes of changes became durable.
    pub fn record_sync(&mut self, snapshot: Option<Digest>, byte_count: usize) {
        if let Some(index) = self.snapshots.iter().position(|&(digest, _)| Some(digest) == snapshot) {
            self.synced_offset = self.snapshots[index].1;
            self.snapshots.drain(..=index);
        }
        self.synced_offset = self.synced_offset.saturating_add(byte_count);
        while let Some(step) = self.unsynced_steps.pop_front_if(|step| step.end_offset <= self.synced_offset) {
            if let Some(store) = &mut self.durable_store {
                step.changes.iter().for_each(|change| F::apply(store, change));
            }
        }
    }

    /// Fails unless a step produced `message` and every change before it is durable.
    pub fn record_send(&mut self, message: Digest, location: StepLocation) -> Result<(), AuditFailure> {
        let mut queue = self.queued_messages.remove(&message).unwrap_or_default();
        let Some(QueuedMessage { step_number, required_offset }) = queue.pop_front() else {
            return Err(location.report_violation(ViolationKind::SentWithoutStep, Vec::new()));
        };
        if !queue.is_empty() {
            self.queued_messages.insert(message, queue);
        }
        if required_offset > self.synced_offset {
            let producer = StepLocation { step_number, ..location };
            return Err(producer.report_violation(ViolationKind::SentBeforeSync, Vec::new()));
        }
        Ok(())
    }

    pub fn get_durable_store(&self) -> Option<&F::Store> {
        self.durable_store.as_ref()
    }

    /// The index of the first event whose changes are not known to be durable.
    pub fn get_first_unsynced_event(&self) -> Option<usize> {
        self.unsynced_steps.front().map(|step| step.event_index)
    }

    /// The index of the first event that a crash undid, given the store that the next run `recovered`.
    pub fn find_first_undone_event(self, recovered: &F::Store) -> Result<Option<usize>, ViolationKind> {
        let mut store = self.durable_store.ok_or(ViolationKind::ChangesLost)?;
        for step in self.unsynced_steps {
            if store == *recovered {
                return Ok(Some(step.event_index));
            }
            step.changes.iter().for_each(|change| F::apply(&mut store, change));
        }
        if store == *recovered { Ok(None) } else { Err(ViolationKind::ChangesLost) }
    }
}
