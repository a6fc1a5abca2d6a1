//! The log of the calls into a model that a search's codes and transitions depend on.
//!
//! Another process or a later run repeats these calls to learn what each code represents, and to confirm that its
//! own model behaves the same. No value is serialized, so a model needs no serde.

use super::inbox::InputId;
use crate::space::traits::Label;
use crate::storage::interner::Code;
use crate::storage::layout::hash_words;
use crate::storage::mutex::lock;
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};
use std::sync::Mutex;

/// A call into the model, with its arguments.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum InternLogEntry {
    Start,
    EnvironmentRules(Code, bool),
    LocalInputs(usize, Code),
    Step(Code, InputId),
    Record(Code, Code),
    Renumber(usize, Code),
    Fairness(Label),
    Observers(InputId),
    DropDead(Code, InputId),
    DropAbandoned(Code, InputId),
}

#[derive(Default)]
struct LogContents {
    /// Each entry follows those that create its arguments.
    entries: Vec<InternLogEntry>,
    recorded: HashSet<InternLogEntry>,
    /// The distinct codes in the initial states, in order of occurrence. Each has the index of its table.
    initial_codes: Vec<(usize, Code)>,
    recorded_codes: HashSet<(usize, Code)>,
    initial_digest: u64,
}

/// Records nothing unless it is enabled.
pub struct InternLog(Option<Mutex<LogContents>>);

impl InternLog {
    pub fn new(is_enabled: bool) -> Self {
        let intern_log = Self(is_enabled.then(Mutex::default));
        intern_log.record(InternLogEntry::Start);
        intern_log
    }

    /// Must be called before the entry's results are used.
    pub fn record(&self, entry: InternLogEntry) {
        if let Some(LogContents { entries, recorded, .. }) = self.0.as_ref().map(lock).as_deref_mut() {
            entries.extend(recorded.insert(entry).then_some(entry));
        }
    }

    /// Records the result of `Start`, which is too costly to repeat outside the limits of a search.
    pub fn record_initial_state(&self, codes: Vec<(usize, Code)>, digest: u64) {
        if let Some(contents) = self.0.as_ref().map(lock).as_deref_mut() {
            contents.initial_codes.extend(codes.into_iter().filter(|&code| contents.recorded_codes.insert(code)));
            contents.initial_digest = hash_words([contents.initial_digest, digest]);
        }
    }

    pub fn list_initial_codes(&self) -> Vec<(usize, Code)> {
        self.0.as_ref().map_or_else(Vec::new, |contents| lock(contents).initial_codes.clone())
    }

    pub fn get_initial_digest(&self) -> u64 {
        self.0.as_ref().map_or(0, |contents| lock(contents).initial_digest)
    }

    /// The entries from index `start` on.
    pub fn list_entries(&self, start: usize) -> Vec<InternLogEntry> {
        self.0.as_ref().map_or_else(Vec::new, |contents| lock(contents).entries[start..].to_vec())
    }
}
