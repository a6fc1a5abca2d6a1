//! Validates a recorded run: first each endpoint's recordings, then all of them in one causal order.

mod cuts;
mod durability;
mod event;
mod machine;
mod replay;

use crate::error::Error;
use crate::family::Family;
use crate::report::ViolationKind::{ChangesLost, Property, ReceivedWithoutSend};
use crate::report::{AuditReport, InconclusiveReason, Violation};
use event::AuditFailure;
use replay::NodeHistory;
use rpstar_protocol::{Address, ProtocolName};
use rpstar_runtime::recording::Recording;
use std::collections::BTreeMap;
use std::path::Path;

/// [`validate_recordings`] for one family.
pub type Validator = fn(&[Recording], &mut AuditReport) -> Result<(), AuditFailure>;

pub fn audit_directory(directory: &Path, get_validator: fn(ProtocolName) -> Validator) -> Result<AuditReport, Error> {
    let recordings = Recording::find_all(directory)?;
    let mut report = AuditReport { recording_count: recordings.len(), ..AuditReport::default() };
    let unrecorded_node = Recording::find_unrecorded_node(directory)?.map(Address::Server);
    report.inconclusive_reason = unrecorded_node.map(InconclusiveReason::UnrecordedRun);
    match get_validator(recordings[0].settings.protocol)(&recordings, &mut report) {
        Ok(()) => Ok(report),
        // The missing run may have made the changes, or sent the message.
        Err(AuditFailure::Violation(Violation { kind: ChangesLost | ReceivedWithoutSend | Property(_), .. }))
            if unrecorded_node.is_some() =>
        {
            Ok(report)
        }
        Err(AuditFailure::Violation(violation)) => Ok(AuditReport { violation: Some(violation), ..report }),
        Err(AuditFailure::Unreadable(error)) => Err(error.into()),
    }
}

pub fn validate_recordings<F: Family>(recordings: &[Recording], report: &mut AuditReport) -> Result<(), AuditFailure> {
    let mut histories = BTreeMap::new();
    for recording in recordings {
        let history = histories.entry(recording.address).or_insert_with(NodeHistory::<F>::default);
        history.replay_recording(recording, &mut report.step_count)?;
    }
    let largest = recordings.iter().max_by_key(|recording| recording.settings.nodes.len()).unwrap_or(&recordings[0]);
    cuts::validate_cuts(largest, histories, report)
}
