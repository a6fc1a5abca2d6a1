//! Decides when two states are the same: by fingerprint, checked against equality, or by equality alone.

use super::fingerprint::{Fingerprint, FingerprintHasher};
use crate::space::prepared::{PreparedModel, Searchable};
use crate::storage::interner::{Code, Interner};
use hashbrown::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

/// Every state of a search that is no larger than this is compared by equality.
const MAX_INITIAL_SAMPLES: usize = 1 << 14;
/// A larger search keeps about this many samples, but at least one for each `MAX_SAMPLE_INTERVAL` states.
const LATER_SAMPLE_COUNT: usize = 1 << 12;
const MAX_SAMPLE_INTERVAL: usize = 1 << 10;
const SAMPLE_SHARD_COUNT: usize = 16;

pub type Representative<M> = fn(&<M as stateright::Model>::State) -> <M as stateright::Model>::State;

/// How a search stores its states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageMode {
    /// A fingerprint for each state, which is rebuilt by replay when it is needed.
    Fingerprints,
    /// Each state itself. It assumes nothing of `Hash`, or of the order of `Model::actions`.
    Exact,
}

/// Evidence that [`StorageMode::Fingerprints`] is unsound for the model: unequal states with one
/// fingerprint, or a replay that gives another state.
pub struct NeedsExactStorage;

/// What the search keeps of a state.
#[derive(Clone, Copy)]
pub struct StateKey {
    pub fingerprint: Fingerprint,
    /// The state's code in exact mode, and otherwise a checksum for its replay.
    pub tag: u32,
}

pub struct StateIdentity<'a, M: Searchable> {
    pub prepared: &'a PreparedModel<M>,
    pub is_actor_system: bool,
    pub representative: Option<Representative<M>>,
    /// Present in exact mode.
    interner: Option<Interner<M::State>>,
    /// The first state seen of each fingerprint whose checksum has no bit of `sample_mask`.
    samples: [Mutex<HashMap<Fingerprint, M::State>>; SAMPLE_SHARD_COUNT],
    sample_mask: u32,
}

impl<'a, M: Searchable> StateIdentity<'a, M> {
    pub fn new(prepared: &'a PreparedModel<M>, representative: Option<Representative<M>>, mode: StorageMode) -> Self {
        let interner = (mode == StorageMode::Exact).then(Interner::default);
        let is_actor_system = prepared.endpoints.is_some();
        Self { prepared, is_actor_system, representative, interner, samples: Default::default(), sample_mask: 0 }
    }

    pub fn mode(&self) -> StorageMode {
        if self.interner.is_some() { StorageMode::Exact } else { StorageMode::Fingerprints }
    }

    /// Whether every state so far was compared by equality.
    pub fn is_exact(&self) -> bool {
        self.sample_mask == 0
    }

    /// The state with this tag, in exact mode.
    pub fn get_stored_state(&self, tag: u32) -> Option<&M::State> {
        self.interner.as_ref().map(|interner| interner.get(Code(tag)))
    }

    #[inline]
    pub fn normalize(&self, state: &mut M::State) {
        if let Some(fix) = &self.prepared.identity_fix {
            (fix.normalize)(state);
        }
    }

    /// The key of a normalized state. Symmetric states share a fingerprint.
    #[inline(always)]
    pub fn compute_key(&self, state: &M::State) -> Result<StateKey, NeedsExactStorage> {
        if self.is_actor_system || self.representative.is_some() || self.interner.is_some() {
            return self.compute_general_key(state);
        }
        self.check_fingerprint(Fingerprint::of(state), state)
    }

    /// The key of a state that the search has kept with `tag`. Fails if a replay has given another state.
    #[inline(always)]
    pub fn recompute_key(&self, state: &M::State, tag: u32) -> Result<StateKey, NeedsExactStorage> {
        if self.interner.is_some() && self.representative.is_none() {
            return Ok(StateKey { fingerprint: Fingerprint::of(&Code(tag)), tag });
        }
        let key = self.compute_key(state)?;
        if key.tag == tag || self.interner.is_some() { Ok(key) } else { Err(NeedsExactStorage) }
    }

    #[inline(never)]
    fn compute_general_key(&self, state: &M::State) -> Result<StateKey, NeedsExactStorage> {
        let representative = self.representative.map(|representative| representative(state));
        if let Some(interner) = &self.interner {
            let code = interner.intern_cloned(state);
            let class = representative.map_or(code, |representative| interner.intern(representative));
            return Ok(StateKey { fingerprint: Fingerprint::of(&class), tag: code.0 });
        }
        let state = representative.as_ref().unwrap_or(state);
        let mut hasher = FingerprintHasher::new();
        state.hash(&mut hasher);
        self.prepared.identity_fix.iter().for_each(|fix| (fix.hash_more)(state, &mut hasher));
        self.check_fingerprint(hasher.to_fingerprint(), state)
    }

    #[inline(always)]
    fn check_fingerprint(&self, fingerprint: Fingerprint, state: &M::State) -> Result<StateKey, NeedsExactStorage> {
        if fingerprint.checksum() & self.sample_mask == 0 {
            self.compare_with_sample(fingerprint, state)?;
        }
        Ok(StateKey { fingerprint, tag: fingerprint.checksum() })
    }

    #[cold]
    fn compare_with_sample(&self, fingerprint: Fingerprint, state: &M::State) -> Result<(), NeedsExactStorage> {
        let shard = &self.samples[fingerprint.bits() as usize % SAMPLE_SHARD_COUNT];
        let mut shard = shard.lock().unwrap_or_else(PoisonError::into_inner);
        match shard.get(&fingerprint) {
            Some(sample) if sample != state => return Err(NeedsExactStorage),
            Some(_) => {}
            None => drop(shard.insert(fingerprint, state.clone())),
        }
        Ok(())
    }

    /// Lowers the sampling rate as the search grows, so that the samples take little memory.
    pub fn thin_samples(&mut self, state_count: usize) {
        let mask =
            (state_count.div_ceil(LATER_SAMPLE_COUNT).next_power_of_two().clamp(1, MAX_SAMPLE_INTERVAL) - 1) as u32;
        if self.interner.is_none() && state_count > MAX_INITIAL_SAMPLES && mask != self.sample_mask {
            self.sample_mask = mask;
            for shard in &mut self.samples {
                let shard = shard.get_mut().unwrap_or_else(PoisonError::into_inner);
                shard.retain(|fingerprint, _| fingerprint.checksum() & mask == 0);
                shard.shrink_to_fit();
            }
        }
    }
}
