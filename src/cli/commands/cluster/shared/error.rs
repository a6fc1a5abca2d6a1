//! Errors of the cluster commands that are not the runtime's.

use super::backup_file::BackupFileError;
use crate::error::Error;
use crate::exit::Exit;
use rpstar_runtime::{Key, MAX_VALUE_BYTES, Outcome, RequestError};
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("`{key}` is {outcome}")]
    ConditionFailed { key: Key, outcome: Outcome },
    #[error("{node_count} ports from {first_port} up go past 65535")]
    PortOverflow { first_port: u16, node_count: u16 },
    #[error("a value has at most {MAX_VALUE_BYTES} bytes, but standard input has more")]
    StdinValueTooLong,
    #[error("`--prefix` is empty, which would delete every key")]
    EmptyPrefix,
    #[error("cannot read {path:?}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("cannot write {path:?}: {source}")]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("{0:?} must name a regular file, not a directory, a pipe or a device")]
    NotARegularFile(PathBuf),
    #[error("cannot restore {path:?}: {source}")]
    InvalidBackup { path: PathBuf, source: BackupFileError },
    #[error("`restore` needs an empty cluster, but this one holds a value of `{0}` that the backup does not")]
    ClusterNotEmpty(Key),
    #[error("{source}\n  {applied_count} records were {verb}. Run the command again to finish.")]
    Unfinished { verb: &'static str, applied_count: u64, source: RequestError },
}

impl From<CommandError> for Error {
    fn from(error: CommandError) -> Self {
        let exit = match &error {
            CommandError::ConditionFailed { .. } => Exit::Violated,
            CommandError::Unfinished { source, .. } => source.into(),
            _ => Exit::BadInput,
        };
        Self::Command { source: Box::new(error), exit }
    }
}
