//! State ids, and ranges of them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StateId(pub u32);

impl StateId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A range of state ids: the unit that a thread fills and later expands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Span {
    pub fn from_range(ids: std::ops::Range<u32>) -> Self {
        Self { start: ids.start, end: ids.end }
    }

    pub fn of(id: StateId) -> Self {
        Self { start: id.0, end: id.0 + 1 }
    }

    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    pub fn ids(self) -> impl DoubleEndedIterator<Item = StateId> + Clone {
        (self.start..self.end).map(StateId)
    }
}

pub const SPAN_LEN: usize = if cfg!(rpstar_loom) { 2 } else { 256 };
