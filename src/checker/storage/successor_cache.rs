//! A thread-local cache of recently generated successors.
//!
//! Steps commute, so adjacent states in the queue share more than half of their successors. Those never reach
//! the store, whose probes miss the CPU cache.

use super::cache::get_bucket_offset;
use super::layout::{are_words_equal, with_constant_width};
use super::pages::prefetch;
use super::store::StateId;

/// Small enough for a core's L2 cache.
const BITS: u32 = if cfg!(test) { 3 } else { 13 };
/// The prefetch distance, in states.
const LOOKAHEAD: usize = 16;
/// The minimum number of recent fresh states whose ids are retained.
const KEPT_IDS: usize = 4 << BITS;

/// Fresh states are numbered in order, from 1.
#[derive(Default)]
pub struct SuccessorCache {
    /// Each bucket is a state followed by its sequence number.
    buckets: Vec<u64>,
    /// Sequence numbers up to this one are invalid.
    invalidated: u64,
    last: u64,
    /// The sequence number of each state in the last call of `filter_duplicates`.
    numbers: Vec<u64>,
    /// The ids of the sequence numbers after `invalidated`.
    ids: Vec<StateId>,
}

impl SuccessorCache {
    /// Must be called when the layout changes, or when fresh states could not be stored.
    pub fn clear(&mut self) {
        self.invalidated = self.last;
        self.ids.clear();
    }

    /// Removes the recently seen states from `states`.
    pub fn filter_duplicates(&mut self, words: usize, states: &mut Vec<u64>) {
        if self.buckets.len() != (words + 1) << BITS {
            self.buckets = vec![0; (words + 1) << BITS];
        }
        self.numbers.resize(states.len() / words, 0);
        let fresh = with_constant_width!(words, |words| self.move_fresh_forward(words, states));
        states.truncate(fresh * words);
    }

    #[inline(always)]
    fn move_fresh_forward(&mut self, words: usize, states: &mut [u64]) -> usize {
        let buckets = &mut self.buckets[..];
        let invalidated = self.invalidated;
        let last = self.last;
        let mut fresh = 0;
        for (at, number) in self.numbers.iter_mut().enumerate() {
            if let Some(later) = states.get((at + LOOKAHEAD) * words..(at + LOOKAHEAD + 1) * words) {
                prefetch(buckets.as_ptr().wrapping_add(get_bucket_offset(later, BITS)));
            }
            let state = &states[at * words..][..words];
            let (seen, old) = buckets[get_bucket_offset(state, BITS)..][..words + 1].split_at_mut(words);
            let is_known = are_words_equal(seen, state) & (old[0] > invalidated);
            *number = std::hint::select_unpredictable(is_known, old[0], last + 1 + fresh as u64);
            old[0] = *number;
            seen.copy_from_slice(state);
            states[fresh * words..][..words].copy_from_slice(seen);
            fresh += usize::from(!is_known);
        }
        self.last += fresh as u64;
        fresh
    }

    /// Expands the ids of the fresh states to the ids of all states passed to `filter_duplicates`. Call it after
    /// every such call, or never.
    pub fn expand_ids(&mut self, ids: &mut Vec<StateId>) {
        self.ids.append(ids);
        ids.extend(self.numbers.iter().map(|number| self.ids[(number - self.invalidated - 1) as usize]));
        if self.ids.len() > 2 * KEPT_IDS {
            self.invalidated += self.ids.drain(..self.ids.len() - KEPT_IDS).len() as u64;
        }
    }
}

#[cfg(all(test, not(rpstar_loom)))]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::HashSet;

    proptest! {
            #![proptest_config(crate::storage::create_seeded_config())]

            #[test]
            fn only_stored_states_are_left_out_and_each_gets_its_id(
                words in 1..5usize,
                batches in prop::collection::vec((prop::collection::vec(0..12u64, 0..90), prop::bool::weighted(0.8)), 1..12),
            ) {
    let mut recent = SuccessorCache::default();
    let mut stored = HashSet::new();
                let id = |&value: &u64| StateId(value as u32);
                for (values, has_capacity) in batches {
                    let state = |&value| (1..=words).map(move |word| if word == words { value } else { 0 });
                    let mut states = Vec::from_iter(values.iter().flat_map(state));
                    recent.filter_duplicates(words, &mut states);
                    if !has_capacity {
                        recent.clear();
                        continue;
                    }
                    let mut ids = Vec::from_iter(states.iter().skip(words - 1).step_by(words).map(id));
                    stored.extend(ids.iter().copied());
                    recent.expand_ids(&mut ids);
                    prop_assert!(ids.iter().all(|id| stored.contains(id)));
                    prop_assert_eq!(ids, Vec::from_iter(values.iter().map(id)));
                }
            }
        }
}
