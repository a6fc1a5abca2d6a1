//! Results that are neither a pass nor a violation.

use super::text::format_address;
use rpstar_models::MAX_OPEN_REQUESTS;
use rpstar_protocol::Address;
use rpstar_runtime::RequestError;

/// Why a run without a violation does not pass.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum InconclusiveReason {
    #[error("the run was interrupted")]
    Interrupted,
    #[error("too few requests were answered for a verdict")]
    TooFewResponses,
    #[error("no split or round happened")]
    NoSplitOrRound,
    #[error("the records could not be read back: {0}")]
    ReadBackFailed(RequestError),
    #[error(
        "{0} keys were not validated: they had more than {MAX_OPEN_REQUESTS} concurrent requests, or began with too few copies"
    )]
    UnvalidatedKeys(usize),
    #[error("{} took part with no recording, so the properties were not checked", format_address(*.0))]
    MissingRecording(Address),
    #[error("{} ran at least once with no recording, so its runs cannot be connected", format_address(*.0))]
    UnrecordedRun(Address),
    #[error("the clock of {} is behind that of an event's cause, so the order in real time is unknown", format_address(*.0))]
    ClockSkew(Address),
}

impl InconclusiveReason {
    pub(crate) fn from_unvalidated_keys(key_count: usize) -> Option<Self> {
        (key_count > 0).then_some(Self::UnvalidatedKeys(key_count))
    }
}
