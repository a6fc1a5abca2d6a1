//! The exit codes.

use rpstar_runtime::RequestError;

/// How a command ended. Users script against the numbers.
#[derive(Clone, Copy, Debug)]
pub enum Exit {
    Done = 0,
    /// Or a key is absent, a condition failed, or the file is full.
    Violated = 1,
    BadInput = 2,
    NoAnswer = 3,
}

impl From<&RequestError> for Exit {
    fn from(error: &RequestError) -> Self {
        match error {
            RequestError::Full => Self::Violated,
            RequestError::CallerEvicted | RequestError::NoAnswer { .. } | RequestError::Socket(_) => Self::NoAnswer,
            _ => Self::BadInput,
        }
    }
}
