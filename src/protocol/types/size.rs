//! The bounds on messages and tables.

use serde::{Deserialize, Serialize};

/// An amount of records, or of other items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Size {
    /// The item count.
    pub items: usize,
    /// The bytes of their keys and values.
    pub bytes: usize,
}

impl Size {
    /// How many items of these sizes fit, in order. One always does.
    pub(crate) fn count_fitting(self, sizes: impl Iterator<Item = usize>) -> usize {
        let totals = sizes.scan(0, |total, size| {
            *total += size;
            Some(*total)
        });
        totals
            .enumerate()
            .take_while(|&(before, total)| before == 0 || before < self.items && total <= self.bytes)
            .count()
    }
}
