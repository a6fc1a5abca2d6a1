//! Partitions a thread's successors by owning process.

use crate::space::translation::CodeTranslator;
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use crate::storage::layout::{Layout, with_constant_width};
use std::sync::Arc;

pub struct Partitioner {
    translator: Arc<dyn CodeTranslator>,
    /// For each slot, its codes' fingerprints.
    fingerprints: Vec<Vec<u64>>,
    sums: Vec<u64>,
    /// The unsent states of each process, including this one.
    pub partitions: Vec<Vec<u64>>,
}

impl Partitioner {
    pub fn new(translator: Arc<dyn CodeTranslator>, size: usize) -> Self {
        Self { translator, fingerprints: Vec::new(), sums: Vec::new(), partitions: vec![Vec::new(); size] }
    }

    pub fn partition(&mut self, layout: &Layout, states: &[u64]) {
        self.fingerprints.resize(layout.fields.len(), Vec::new());
        self.sums.clear();
        self.sums.resize(states.len() / layout.words, 0);
        with_constant_width!(layout.words, |words| {
            for (slot, (field, known)) in layout.fields.iter().zip(&mut self.fingerprints).enumerate() {
                for (state, sum) in states.chunks_exact(words).zip(&mut self.sums) {
                    let code = field.get(state);
                    *sum = sum.wrapping_add(match known.get(code.index()) {
                        Some(&fingerprint @ 1..) => fingerprint,
                        _ => cache_fingerprint(known, code, self.translator.fingerprint(slot, code)),
                    });
                }
            }
            for (state, sum) in states.chunks_exact(words).zip(&self.sums) {
                let owner = ((sum >> 32) * self.partitions.len() as u64) >> 32;
                self.partitions[owner as usize].extend_from_slice(&state[..words]);
            }
        });
    }
}

#[cold]
fn cache_fingerprint(known: &mut Vec<u64>, code: Code, fingerprint: u64) -> u64 {
    *get_or_grow(known, code.index(), || 0) = fingerprint;
    fingerprint
}
