//! The results of a torture run and of an audit.

mod counts;
mod inconclusive;
mod text;
mod violation;

pub use counts::TortureCounts;
pub use inconclusive::InconclusiveReason;
pub use text::{format_address, truncate_text};
pub use violation::{Violation, ViolationKind};

use std::path::PathBuf;

/// The result of a torture run.
#[derive(Debug, Default)]
pub struct TortureReport {
    /// The requests, faults and datagrams of all trials.
    pub counts: TortureCounts,
    /// The first violation.
    pub violation: Option<Violation>,
    /// Why the run does not pass even without a violation.
    pub inconclusive_reason: Option<InconclusiveReason>,
    /// The directory of the last trial's cluster, if it was kept.
    pub kept_directory: Option<PathBuf>,
}

/// The result of an audit.
#[derive(Debug, Default)]
pub struct AuditReport {
    /// The recordings: one for each run of a node or a client.
    pub recording_count: usize,
    /// The steps that were replayed.
    pub step_count: u64,
    /// The received messages that were matched with a send.
    pub message_count: u64,
    /// The consistent cuts on which the stores were checked.
    pub cut_count: u64,
    /// The first violation.
    pub violation: Option<Violation>,
    /// Why the recordings do not pass even without a violation.
    pub inconclusive_reason: Option<InconclusiveReason>,
}
