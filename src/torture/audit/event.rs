//! The events that replay extracts from recordings, and their locations.

use crate::family::Family;
use crate::report::{Violation, ViolationKind, format_address};
use rpstar_properties::Event;
use rpstar_protocol::Address;
use rpstar_runtime::recording::{Digest, Recording, RecordingError, Timestamp};

/// Why an audit ended early.
pub enum AuditFailure {
    Violation(Violation),
    Unreadable(RecordingError),
}

impl From<RecordingError> for AuditFailure {
    fn from(error: RecordingError) -> Self {
        Self::Unreadable(error)
    }
}

/// A step of a recording. Steps are numbered from 1; a node's start is step 0.
#[derive(Clone, Copy)]
pub struct StepLocation<'a> {
    pub recording: &'a Recording,
    pub step_number: u64,
}

impl StepLocation<'_> {
    pub fn report_violation(self, kind: ViolationKind, context: Vec<String>) -> AuditFailure {
        let Recording { address, file, .. } = self.recording;
        let location = format!("step {} of {}, in {}", self.step_number, format_address(*address), file.display());
        AuditFailure::Violation(Violation { kind, location, context })
    }
}

/// The message that a step consumed.
#[derive(Clone, Copy)]
pub struct ReceivedMessage {
    pub sender: Address,
    /// Its digest as a unicast and as a multicast: the recipient cannot distinguish the two.
    pub digests: [Digest; 2],
}

pub enum EventKind<F: Family> {
    Sent(Digest),
    Step { received: Option<ReceivedMessage>, changes: Vec<F::Change>, history_events: Vec<Event> },
    StoreReplaced(Box<F::Store>),
}

pub struct RecordedEvent<'a, F: Family> {
    pub timestamp: Timestamp,
    pub location: StepLocation<'a>,
    pub kind: EventKind<F>,
}

impl<F: Family> RecordedEvent<'_, F> {
    pub fn get_received_message(&self) -> Option<ReceivedMessage> {
        if let EventKind::Step { received, .. } = &self.kind { *received } else { None }
    }
}
