//! A row of a bucket's table of callers.

use crate::types::{MAX_BATCH_LEN, Outcome, RequestId};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// A bucket's logical clock, which each write advances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Clock(pub u64);

/// A request's position in its batch, below [`MAX_BATCH_LEN`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BatchIndex(pub u8);

impl BatchIndex {
    fn mask(self) -> u64 {
        const { assert!(MAX_BATCH_LEN <= u64::BITS as usize) };
        1u64.unbounded_shl(self.0.into())
    }
}

/// A caller's last write or batch at a bucket.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SavedResult {
    /// Its id.
    pub id: RequestId,
    /// Its result.
    pub outcome: SavedOutcome,
    /// The bucket's clock just after it.
    pub stamp: Clock,
}

/// The result of a write or a batch. Format 1 saved an [`Outcome`], so the variants keep its positions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum SavedOutcome {
    /// [`Outcome::Done`].
    Done,
    /// The results of a batch's writes.
    Batch(BatchOutcomes),
    /// [`Outcome::Absent`].
    Absent,
    /// [`Outcome::Present`].
    Present,
    /// [`Outcome::Full`].
    Full,
}

impl SavedOutcome {
    pub(super) fn from_write(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Absent => Self::Absent,
            Outcome::Present => Self::Present,
            Outcome::Full => Self::Full,
            _ => Self::Done,
        }
    }

    /// The result of a single write.
    pub(super) fn to_outcome(&self) -> Outcome {
        match self {
            Self::Done => Outcome::Done,
            Self::Batch(_) => Outcome::Unknown,
            Self::Absent => Outcome::Absent,
            Self::Present => Outcome::Present,
            Self::Full => Outcome::Full,
        }
    }
}

/// The results of those writes of a batch that have reached a bucket.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BatchOutcomes {
    /// A bit for each write that took effect.
    done: u64,
    /// The others, by index.
    refused: Vec<(BatchIndex, Outcome)>,
}

impl BatchOutcomes {
    pub(super) fn get(&self, index: BatchIndex) -> Option<Outcome> {
        if self.done & index.mask() != 0 {
            return Some(Outcome::Done);
        }
        self.find_refusal(index).ok().map(|position| self.refused[position].1.clone())
    }

    fn find_refusal(&self, index: BatchIndex) -> Result<usize, usize> {
        self.refused.binary_search_by_key(&index, |(index, _)| *index)
    }

    pub(super) fn insert(&mut self, index: BatchIndex, outcome: &Outcome) {
        if *outcome == Outcome::Done {
            self.done |= index.mask();
        } else if let Err(position) = self.find_refusal(index) {
            self.refused.insert(position, (index, outcome.clone()));
        }
    }

    pub(super) fn extend(&mut self, other: &Self) {
        self.done |= other.done;
        other.refused.iter().for_each(|(index, outcome)| self.insert(*index, outcome));
    }
}
