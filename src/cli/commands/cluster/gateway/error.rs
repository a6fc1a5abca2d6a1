//! Errors of the gateway itself, and those that it replies with.

use crate::error::Error;
use crate::exit::Exit;
use rpstar_runtime::{Key, RequestError};
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

pub const MAX_PASSWORD_BYTES: usize = 1024;

/// Why the gateway cannot start.
#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    #[error("the first line of {0:?} must be a password of 1 to {MAX_PASSWORD_BYTES} bytes")]
    InvalidPassword(PathBuf),
    #[error("cannot listen at {address}: {source}")]
    Tcp { address: SocketAddr, source: io::Error },
    #[error("cannot listen at {path:?}: {source}; `--socket` names another path")]
    Unix { path: PathBuf, source: io::Error },
}

impl From<GatewayError> for Error {
    fn from(error: GatewayError) -> Self {
        Self::Command { source: Box::new(error), exit: Exit::BadInput }
    }
}

/// An error reply. Its first word is the error code that Redis clients match on.
#[derive(Debug, thiserror::Error)]
pub enum ReplyError {
    #[error("ERR Protocol error: {0}")]
    Protocol(&'static str),
    #[error("ERR Protocol error: a request has at most {max} {unit}")]
    TooLarge { max: usize, unit: &'static str },
    #[error("ERR max number of clients reached")]
    TooManyConnections,
    #[error("ERR unknown command '{0}': the gateway supports GET, SET, DEL, EXISTS, MGET, SCAN and PING")]
    UnknownCommand(Key),
    #[error("ERR wrong number of arguments for '{0}' command")]
    Arity(Key),
    #[error("ERR syntax error: {0}")]
    Syntax(&'static str),
    #[error("ERR transactions are not supported; every command is refused until EXEC or DISCARD")]
    InTransaction,
    #[error("EXECABORT Transaction discarded: transactions are not supported")]
    TransactionAborted,
    #[error("ERR invalid cursor: it has expired, or is from another run of the gateway")]
    InvalidCursor,
    #[error("NOAUTH Authentication required.")]
    NotAuthenticated,
    #[error("WRONGPASS invalid username-password pair")]
    WrongPassword,
    #[error("ERR AUTH called without any password configured")]
    NoPassword,
    #[error("NOPROTO unsupported protocol version: expected 2 or 3")]
    ProtocolVersion,
    #[error("{code} {0}", code = get_error_code(.0))]
    Request(#[from] RequestError),
    #[error("UNAVAILABLE not executed, since an earlier request for this key in the pipeline got no answer")]
    Skipped,
    #[error("UNAVAILABLE {0}")]
    Connect(#[from] rpstar_runtime::Error),
}

/// Whether a write that failed with `error` may still take effect.
pub fn is_outcome_unknown(error: &RequestError) -> bool {
    matches!(Exit::from(error), Exit::NoAnswer)
}

fn get_error_code(error: &RequestError) -> &'static str {
    if is_outcome_unknown(error) { "UNAVAILABLE" } else { "ERR" }
}
