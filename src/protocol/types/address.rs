//! The ids of servers and clients.

use core::fmt;
use serde::{Deserialize, Serialize};

/// A server's index in the cluster's node list, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ServerId(pub u32);

impl ServerId {
    /// The id as a `usize` index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A client's reply address. Only the driver interprets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClientId(pub u64);

/// A sender or a recipient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Address {
    /// A server.
    Server(ServerId),
    /// A client.
    Client(ClientId),
}

impl Address {
    /// The sender of an operator's commands. They are idempotent, and get no reply.
    pub const OPERATOR: Self = Self::Client(ClientId(u64::MAX));
}
