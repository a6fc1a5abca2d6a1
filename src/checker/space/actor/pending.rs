//! Successors under construction, as the reductions see them.

use crate::space::traits::ExpansionError;
use crate::storage::interner::Code;
use crate::storage::layout::{Field, Layout, Overflow, are_words_equal};

/// Applies reductions to successors before they are stored.
pub trait SuccessorReducer: Send {
    fn set_layout(&mut self, layout: &Layout);
    /// The arguments have the format of the fields of [`PendingSuccessors`].
    fn reduce(&mut self, sources: &[u64], successors: &mut [u64]) -> Result<(), ExpansionError>;
}

/// The index of a pending successor in its batch.
pub type PendingSuccessor = u32;

pub struct PendingSuccessors<'a> {
    pub words: usize,
    pub sources: &'a [u64],
    /// For each successor, its source and label in one word, and then its packed state.
    pub successors: &'a mut [u64],
}

impl PendingSuccessors<'_> {
    #[inline(always)]
    pub fn get(&self, successor: PendingSuccessor, field: Field) -> Code {
        field.get(&self.successors[successor as usize * (1 + self.words) + 1..][..self.words])
    }

    #[inline(always)]
    pub fn set(&mut self, successor: PendingSuccessor, field: Field, old: Code, new: Code) -> Result<(), Overflow> {
        field.replace(&mut self.successors[successor as usize * (1 + self.words) + 1..][..self.words], old, new)
    }

    /// Sets `changes` to the index of each successor that differs from its source, followed by the XOR of the
    /// two.
    #[inline(always)]
    pub fn list_changes(&self, changes: &mut Vec<u64>) {
        let words = self.words;
        let mut len = 0;
        changes.resize(self.successors.len(), 0);
        for (number, successor) in self.successors.chunks_exact(1 + words).enumerate() {
            let source = &self.sources[(successor[0] >> 32) as usize * words..][..words];
            let change = &mut changes[len..][..1 + words];
            change[0] = number as u64;
            (0..words).for_each(|word| change[1 + word] = successor[1 + word] ^ source[word]);
            len += (1 + words) * usize::from(!are_words_equal(&successor[1..], source));
        }
        changes.truncate(len);
    }
}

/// A branch-free `filter_map`: sets `kept` to the values for which `map` returns `true`.
#[inline(always)]
pub fn filter_map_into<I, T: Copy + Default, E>(
    kept: &mut Vec<T>,
    items: impl ExactSizeIterator<Item = I>,
    mut map: impl FnMut(I) -> Result<(T, bool), E>,
) -> Result<(), E> {
    kept.resize(items.len(), T::default());
    let entries = &mut kept[..];
    let mut len = 0;
    for item in items {
        let is_kept;
        (entries[len], is_kept) = map(item)?;
        len += usize::from(is_kept);
    }
    kept.truncate(len);
    Ok(())
}
