//! The parts of a batch: many gets and writes of one caller, in one message.

use super::saved_result::{BatchIndex, Clock};
use crate::types::{Key, Outcome, Value, WriteKind};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// What one request of a batch does with its key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    /// Reads its value.
    Get,
    /// Reads the clock of its bucket.
    Ticket,
    /// Writes it. Each write has its own ticket, so none waits for another's bucket.
    Write(WriteKind, Clock),
}

/// One request of a batch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BatchQuery {
    /// Its position in the batch.
    pub index: BatchIndex,
    /// Its key.
    pub key: Key,
    /// Its operation.
    pub access: Access,
}

/// A bucket's answers to some requests of a batch.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BatchAnswer {
    /// The results of gets.
    pub values: Vec<(BatchIndex, Option<Value>)>,
    /// The results of writes.
    pub outcomes: Vec<(BatchIndex, Outcome)>,
    /// The requests for a ticket that `clock` answers.
    pub ticketed: Vec<BatchIndex>,
    /// The bucket's clock, unless it answers only gets.
    pub clock: Option<Clock>,
}
