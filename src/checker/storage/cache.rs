//! A thread-local direct-mapped cache: one probe, no lock, and a bounded size.

use super::layout::are_words_equal;
use super::pages::{Words, prefetch};

/// Maps keys of a fixed number of words to one word. A new entry evicts the entry in its bucket.
pub struct Cache {
    /// Each bucket is a key followed by its value.
    buckets: Words,
    key_words: usize,
    bits: u32,
    max_bits: u32,
    evictions: usize,
}

/// Marks an unused bucket, so it is never cached as a value.
const VACANT: u64 = u64::MAX;
const INITIAL_BITS: u32 = 6;
/// The cache doubles once it has evicted an entry for each this many buckets.
const BUCKETS_PER_EVICTION: usize = 16;

/// Packs two 32-bit values into one word of a key or a value.
#[inline(always)]
pub fn join_words(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The offset of the bucket of `key`, in a table of 2 to the power of `bits` buckets.
#[inline(always)]
pub fn get_bucket_offset(key: &[u64], bits: u32) -> usize {
    let mix = |hash: u64, word: &u64| (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (key.iter().fold(0, mix) >> (64 - bits)) as usize * (key.len() + 1)
}

impl Cache {
    pub fn new(key_words: usize, max_bits: u32) -> Self {
        let buckets = Words::filled(VACANT, (key_words + 1) << INITIAL_BITS);
        Self { buckets, key_words, bits: INITIAL_BITS, max_bits, evictions: 0 }
    }

    #[inline(always)]
    fn get_offset(&self, key: &[u64]) -> usize {
        get_bucket_offset(key, self.bits)
    }

    #[inline(always)]
    pub fn get(&self, key: &[u64]) -> Option<u64> {
        let (value, is_hit) = self.probe(key);
        is_hit.then_some(value)
    }

    /// The value in the bucket of `key`, and whether it is that key's.
    #[inline(always)]
    pub fn probe(&self, key: &[u64]) -> (u64, bool) {
        let bucket = &self.buckets[self.get_offset(key)..][..key.len() + 1];
        let value = bucket[key.len()];
        (value, are_words_equal(bucket, key) & (value != VACANT))
    }

    #[inline(always)]
    pub fn prefetch(&self, key: &[u64]) {
        prefetch(self.buckets.as_ptr().wrapping_add(self.get_offset(key)));
    }

    pub fn put(&mut self, key: &[u64], value: u64) {
        if self.bits < self.max_bits && self.evictions > (1 << self.bits) / BUCKETS_PER_EVICTION {
            self.grow();
        }
        let start = self.get_offset(key);
        let bucket = &mut self.buckets[start..][..key.len() + 1];
        self.evictions += usize::from(bucket[key.len()] != VACANT);
        bucket.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
        bucket[key.len()] = value;
    }

    fn grow(&mut self) {
        self.bits += 1;
        self.evictions = 0;
        let old = std::mem::replace(&mut self.buckets, Words::filled(VACANT, (self.key_words + 1) << self.bits));
        for bucket in old.chunks_exact(self.key_words + 1).filter(|bucket| bucket[self.key_words] != VACANT) {
            let start = self.get_offset(&bucket[..self.key_words]);
            self.buckets[start..][..bucket.len()].copy_from_slice(bucket);
        }
    }

    /// Clears the cache, and sets the key length to `key_words`.
    pub fn reset(&mut self, key_words: usize) {
        if std::mem::replace(&mut self.key_words, key_words) == key_words {
            self.buckets.fill(VACANT);
        } else {
            self.buckets = Words::filled(VACANT, (key_words + 1) << self.bits);
        }
    }
}
