//! What the requests for one key allow it to hold.

use super::register::{Access, Completion, Register};
use rpstar_protocol::{Outcome, RequestId, Value, Write};

/// Whether a delete reports that its key was absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DeleteSemantics {
    ReportsAbsence,
    Blind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Registers {
    all: Register,
    /// Knows only which writes were acknowledged, so a stale read does not count as a lost write.
    writes: Register,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum KeyHistory {
    /// No request is open and the value is certain, as it is for most keys of a long run.
    Settled(Option<Value>),
    Unsettled(Box<Registers>),
}

impl KeyHistory {
    pub fn is_linearizable(&self) -> bool {
        !matches!(self, Self::Unsettled(registers) if !registers.all.is_consistent())
    }

    /// How many requests are open.
    pub fn count_open(&self) -> usize {
        if let Self::Unsettled(registers) = self { registers.all.count_open() } else { 0 }
    }

    pub fn is_open_write(&self, id: RequestId) -> bool {
        matches!(self, Self::Unsettled(registers) if registers.writes.is_open(id))
    }

    /// The values that its acknowledged and open writes allow.
    pub fn values(&self) -> impl Iterator<Item = Option<&Value>> {
        let (settled, writes) = match self {
            Self::Settled(value) => (Some(value.as_ref()), None),
            Self::Unsettled(registers) => (None, Some(&registers.writes)),
        };
        settled.into_iter().chain(writes.into_iter().flat_map(Register::values))
    }

    /// With no `write`, it is a get.
    pub fn invoke(&mut self, id: RequestId, write: Option<&Write>, deletes: DeleteSemantics) {
        if let Self::Settled(value) = self {
            let register = Register::new(value.take());
            *self = Self::Unsettled(Box::new(Registers { all: register.clone(), writes: register }));
        }
        let Self::Unsettled(registers) = self else { return };
        let Some(write) = write else { return registers.all.invoke(id, Access::Read) };
        let is_blind = deletes == DeleteSemantics::Blind && write.value().is_none();
        registers.all.invoke(id, if is_blind { Access::Assign(None) } else { Access::Write(write.kind.clone()) });
        registers.writes.invoke(id, Access::Assign(write.value().cloned()));
    }

    pub fn complete(&mut self, id: RequestId, outcome: &Outcome) {
        let Self::Unsettled(registers) = self else { return };
        let (all, writes) = match outcome {
            Outcome::Unknown => (Completion::Unknown, Completion::Unknown),
            Outcome::Full | Outcome::NeedsConsensus => (Completion::HadNoEffect, Completion::HadNoEffect),
            Outcome::Done => (Completion::TookEffect(outcome), Completion::TookEffect(outcome)),
            Outcome::Found(_) | Outcome::Absent | Outcome::Present => {
                (Completion::TookEffect(outcome), Completion::HadNoEffect)
            }
        };
        registers.all.complete(id, &all);
        registers.writes.complete(id, &writes);
        if let Some(value) = registers.all.get_unique_value().filter(|_| registers.all == registers.writes) {
            *self = Self::Settled(value.clone());
        }
    }
}
