//! The error that ends a search without a result.

use crate::failure::Cause;
use crate::limits::Limit;

/// The reason why a search was aborted.
#[derive(Debug)]
pub enum Abort {
    Cut(Limit),
    Failed(Cause),
}

impl From<Limit> for Abort {
    fn from(limit: Limit) -> Self {
        Self::Cut(limit)
    }
}

impl From<Cause> for Abort {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause)
    }
}
