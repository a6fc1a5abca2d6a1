//! Translation of codes, which differ between processes and between runs.

use super::label::Label;
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use crate::storage::layout::Layout;

/// The amount of the log and of each table that has been exported.
#[derive(Default)]
pub struct ExportOffset(pub Vec<usize>);

/// For each table, the local code of each remote code. The slots' tables come first.
#[derive(Default)]
pub struct Translation(Vec<Vec<Code>>);

impl Translation {
    #[inline]
    pub fn get(&self, table: usize, remote: Code) -> Option<Code> {
        self.0.get(table)?.get(remote.index()).copied().filter(|&local| local != Code::UNKNOWN)
    }

    /// Fails if `remote` is already mapped to another code.
    pub fn insert(&mut self, table: usize, remote: Code, local: Code) -> Option<()> {
        let code = get_or_grow(get_or_grow(&mut self.0, table, Vec::new), remote.index(), || Code::UNKNOWN);
        [Code::UNKNOWN, local].contains(&std::mem::replace(code, local)).then_some(())
    }

    /// Sets `out` to the remote `states` in local codes and in the `local` layout, which must fit every known
    /// code.
    pub fn repack(&self, remote: &Layout, states: &[u64], local: &Layout, out: &mut Vec<u64>) -> Option<()> {
        out.clear();
        out.resize(states.len() / remote.words * local.words, 0);
        for (slot, (from, to)) in remote.fields.iter().zip(&local.fields).enumerate() {
            let codes = self.0.get(slot)?;
            for (state, packed) in states.chunks_exact(remote.words).zip(out.chunks_exact_mut(local.words)) {
                to.replace(packed, Code(0), *codes.get(from.get(state).index()).filter(|&&it| it != Code::UNKNOWN)?)
                    .ok()?;
            }
        }
        Some(())
    }
}

/// Except for `fingerprint`, it is used only while no worker runs.
pub trait CodeTranslator: Send + Sync {
    /// Defines every code created since `offset`, and advances `offset`.
    fn export(&self, offset: &mut ExportOffset) -> Vec<u8>;
    /// Fails if `definitions` do not match this model.
    fn import(&self, definitions: &[u8], translation: &mut Translation) -> Option<()>;
    fn translate_action(&self, label: Label, translation: &Translation) -> Option<Label>;
    /// A hash of the initial states, in order.
    fn get_initial_digest(&self) -> u64;
    /// A hash of the value itself, which is the same in every process of one build.
    fn fingerprint(&self, slot: usize, code: Code) -> u64;
}
