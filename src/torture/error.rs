//! The crate's error type.

use rpstar_protocol::ProtocolName;
use rpstar_runtime::recording::RecordingError;
use std::path::PathBuf;

/// Why a torture run or an audit could not be carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error(transparent)]
    Cluster(#[from] rpstar_runtime::Error),
    #[error("cannot create the directory {directory:?}: {source}")]
    Directory { directory: PathBuf, source: std::io::Error },
    #[error("none of the chosen faults applies to {0}")]
    NoApplicableFault(ProtocolName),
    #[error("a system call failed: {0}")]
    System(#[from] std::io::Error),
}
