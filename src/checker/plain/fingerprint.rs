//! 128-bit fingerprints of what a value's `Hash` writes.

use std::hash::{Hash, Hasher};

/// Digits of pi and e. The two halves of a fingerprint share no constant.
const LANE_SEEDS: [u64; 2] = [0x243f_6a88_85a3_08d3, 0xb7e1_5162_8aed_2a6a];
const LANE_FACTORS: [u64; 2] = [0xa409_3822_299f_31d1, 0xbf71_5880_9cf4_f3c7];

/// Never zero, which marks an empty slot of the visited set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(u128);

impl Fingerprint {
    #[inline]
    pub fn of(value: &impl Hash) -> Self {
        let mut hasher = FingerprintHasher::new();
        value.hash(&mut hasher);
        hasher.to_fingerprint()
    }

    #[inline]
    pub fn bits(self) -> u128 {
        self.0
    }

    /// Bits that select neither the shard nor the slot.
    #[inline]
    pub fn checksum(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// Two lanes of the folded multiplication of foldhash and wyhash. Two of their hashers would be too large to stay in
/// registers. Most of what a state writes is small, such as lengths and discriminants, so several writes are first
/// packed into one word.
pub struct FingerprintHasher {
    lanes: [u64; 2],
    /// A one bit, followed by the writes that the lanes have not received.
    pending: u64,
}

#[inline(always)]
fn multiply_folded(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    product as u64 ^ (product >> 64) as u64
}

impl FingerprintHasher {
    #[inline]
    pub fn new() -> Self {
        Self { lanes: LANE_SEEDS, pending: 1 }
    }

    #[inline]
    pub fn to_fingerprint(&self) -> Fingerprint {
        let mut last = Self { ..*self };
        last.absorb(self.pending, 0);
        last.absorb(0, 0);
        Fingerprint((u128::from(last.lanes[0]) << 64 | u128::from(last.lanes[1])).max(1))
    }

    #[inline(always)]
    fn absorb(&mut self, first: u64, second: u64) {
        let mix = |lane: usize| multiply_folded(self.lanes[lane] ^ first, LANE_FACTORS[lane] ^ second);
        self.lanes = [mix(0), mix(1)];
    }

    /// `large_value` is zero, or a write that is too large to pack.
    #[inline(always)]
    fn flush(&mut self, large_value: u64) {
        self.absorb(self.pending, large_value);
        self.pending = 1;
    }

    #[inline(always)]
    fn pack(&mut self, value: u8) {
        if self.pending >> (u64::BITS - u8::BITS) != 0 {
            self.flush(0);
        }
        self.pending = self.pending << u8::BITS | u64::from(value);
    }
}

impl Hasher for FingerprintHasher {
    #[inline(always)]
    fn write_u8(&mut self, value: u8) {
        self.pack(value);
    }

    #[inline(always)]
    fn write_u16(&mut self, value: u16) {
        self.write_u64(value.into());
    }

    #[inline(always)]
    fn write_u32(&mut self, value: u32) {
        self.write_u64(value.into());
    }

    #[inline(always)]
    fn write_u64(&mut self, value: u64) {
        if value <= u8::MAX.into() { self.pack(value as u8) } else { self.flush(value) }
    }

    #[inline(always)]
    fn write_usize(&mut self, value: usize) {
        self.write_u64(value as u64);
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks::<8>();
        let (pairs, odd_word) = words.as_chunks::<2>();
        // The lanes receive the words after every earlier write and the length, so that neither can pass for the other.
        if words.is_empty() {
            self.pack(bytes.len() as u8)
        } else {
            self.flush(bytes.len() as u64)
        }
        pairs.iter().for_each(|&[first, second]| self.absorb(u64::from_le_bytes(first), u64::from_le_bytes(second)));
        odd_word.iter().for_each(|&word| self.absorb(u64::from_le_bytes(word), 0));
        rest.iter().for_each(|&byte| self.pack(byte));
    }

    fn finish(&self) -> u64 {
        self.to_fingerprint().bits() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn each_half_keeps_similar_values_apart() {
        let values =
            (0..1u32 << 16).map(|bits| (vec![bits as u8 & 3; bits as usize >> 2 & 15], Some(bits >> 6), bits & 3));
        let fingerprints = Vec::from_iter(values.map(|value| Fingerprint::of(&value).bits()));
        let halves = fingerprints.iter().flat_map(|&bits| [bits as u64, (bits >> 64) as u64]);
        assert_eq!(HashSet::<u64>::from_iter(halves).len(), 2 << 16);
    }

    #[test]
    fn the_words_of_a_slice_differ_from_large_integers() {
        // A large integer that follows a flush reaches the lanes as the words 1 and itself.
        let in_slice = (u64::MAX, vec![1u64, 1000], 0u64, 0u8);
        let as_integer = (u64::MAX, 1000u64, 2u8, 16u8, 0u64, 0u8);
        assert_ne!(Fingerprint::of(&in_slice), Fingerprint::of(&as_integer));
    }

    #[test]
    fn sparse_words_collide_in_no_32_bits_more_often_than_random_ones() {
        // Each value has three of 192 bits set. Random values would have 157 collisions, give or take 13.
        let triples = (0..192).flat_map(|a| (0..a).flat_map(move |b| (0..b).map(move |c| [a, b, c])));
        let to_words = |bits: [usize; 3]| {
            [0, 1, 2].map(|word| bits.iter().map(|bit| u64::from(bit / 64 == word) << (bit % 64)).sum::<u64>())
        };
        let fingerprints = Vec::from_iter(triples.map(|bits| Fingerprint::of(&to_words(bits)).bits()));
        for shift in [0, 32, 48, 64, 96] {
            let mut parts = Vec::from_iter(fingerprints.iter().map(|bits| (bits >> shift) as u32));
            parts.sort_unstable();
            let collision_count = parts.windows(2).filter(|pair| pair[0] == pair[1]).count();
            assert!(collision_count < 220, "{collision_count} collisions at bit {shift}");
        }
    }
}
