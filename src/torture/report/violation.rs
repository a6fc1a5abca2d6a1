//! Violations that a real run can have.

use rpstar_properties::PropertyViolation;
use rpstar_protocol::{Key, ServerId};

/// A behavior that no correct cluster has. A variant's serialized name is the name of its check.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum ViolationKind {
    #[error(
        "{} is violated{}: {}",
        .0.property.name(),
        .0.key.as_ref().map_or_else(String::new, |key| format!(" for `{key}`")),
        .0.property.statement()
    )]
    Property(PropertyViolation),
    #[error("the state machine does not take this step as it was recorded")]
    #[strum(serialize = "steps-agree")]
    ReplayMismatch,
    #[error("a message was received that had not been sent")]
    #[strum(serialize = "messages-real")]
    ReceivedWithoutSend,
    #[error("a message was sent that no step had produced")]
    #[strum(serialize = "messages-real")]
    SentWithoutStep,
    #[error("a message was sent before the preceding changes were durable")]
    #[strum(serialize = "durable-before-sent")]
    SentBeforeSync,
    #[error("a node started on a store that its last recorded run did not produce, as if changes had been lost")]
    #[strum(serialize = "restarts-keep-changes")]
    ChangesLost,
    #[error("`status` says that every key is served, but a scan gets no answer although the faults have ended")]
    #[strum(serialize = "status-truthful")]
    UnreadableWhileServing,
    #[error("node {0} exited unexpectedly")]
    #[strum(serialize = "nodes-stay-up")]
    UnexpectedExit(ServerId),
    #[error("node {0} started with a cluster.toml that lacks the nodes that were added since")]
    #[strum(serialize = "settings-current")]
    StaleSettingsAccepted(ServerId),
    #[error("`rpstar {name}` failed although every node was up: {message}")]
    #[strum(serialize = "commands-finish")]
    CommandFailed { name: String, message: String },
    #[error("`rpstar {name}` is not atomic when one of its writes or syncs fails; {problem}")]
    #[strum(serialize = "commands-atomic")]
    PartialCommand { name: String, problem: String },
}

impl ViolationKind {
    /// The name of the violated property or check.
    pub fn get_check_name(&self) -> &'static str {
        if let Self::Property(violation) = self { violation.property.name() } else { self.into() }
    }

    /// The key for which a property is violated.
    pub fn get_key(&self) -> Option<&Key> {
        if let Self::Property(violation) = self { violation.key.as_ref() } else { None }
    }
}

/// A violation and its location.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The check that failed.
    pub kind: ViolationKind,
    /// The request, or the file and step number.
    pub location: String,
    /// The preceding events, one on each line.
    pub context: Vec<String>,
}
