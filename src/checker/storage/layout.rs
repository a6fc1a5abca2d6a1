//! Packs a state's codes, one for each slot, into as few bits as they need.

use super::dense_map::get_or_grow;
use super::interner::Code;
use serde::{Deserialize, Serialize};

/// The position of one slot's code. A field never straddles two words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    word: u16,
    shift: u8,
    bits: u8,
}

/// A code no longer fits its field, so the layout must widen.
#[derive(Debug)]
pub struct Overflow;

impl Field {
    #[inline(always)]
    fn max(self) -> u64 {
        (1 << self.bits) - 1
    }

    #[inline(always)]
    pub fn get(self, state: &[u64]) -> Code {
        Code((state[usize::from(self.word)] >> self.shift & self.max()) as u32)
    }

    #[inline(always)]
    pub fn replace(self, state: &mut [u64], old: Code, new: Code) -> Result<(), Overflow> {
        if u64::from(new.0) > self.max() {
            return Err(Overflow);
        }
        state[usize::from(self.word)] ^= u64::from(old.0 ^ new.0) << self.shift;
        Ok(())
    }

    #[inline(always)]
    pub fn to_bits(self) -> u32 {
        u32::from(self.word) << 16 | u32::from(self.shift) << 8 | u32::from(self.bits)
    }

    #[inline(always)]
    pub fn from_bits(raw: u32) -> Self {
        Self { word: (raw >> 16) as u16, shift: (raw >> 8) as u8, bits: raw as u8 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub fields: Vec<Field>,
    /// The number of 64-bit words in a working state.
    pub words: usize,
    /// The number of 32-bit units in a stored state: the last word may be half empty.
    pub units: usize,
}

fn count_bits(values: usize) -> u8 {
    values.next_power_of_two().trailing_zeros().min(32) as u8
}

impl Layout {
    /// A layout for slots that have `sizes` distinct values now and had `earlier` at the previous call. A change
    /// repacks every state, so growing slots get spare bits.
    pub fn refit(&self, sizes: &[usize], earlier: &[usize]) -> Self {
        let expected: Vec<usize> =
            (sizes.iter().zip(earlier)).map(|(&now, &then)| now + (now - then).min(now / 2)).collect();
        let tightest = Self::fitting(&expected);
        if self.fits(&expected) && self.units <= tightest.units { self.clone() } else { tightest }
    }

    /// Whether every code fits, for slots with `sizes` distinct values.
    pub fn fits(&self, sizes: &[usize]) -> bool {
        self.fields.iter().zip(sizes).all(|(field, &size)| count_bits(size) <= field.bits)
    }

    /// The smallest layout for slots with `expected` distinct values. Spare bits go to the fullest fields.
    pub fn fitting(expected: &[usize]) -> Self {
        let mut bits = Vec::from_iter(expected.iter().map(|&size| count_bits(size)));
        let mut layout = Self::of_widths(&bits);
        let mut open = Vec::from_iter(0..bits.len());
        let fullness = |slot: usize, bits: &[u8]| (expected[slot] as u128) << 32 >> bits[slot];
        while let Some(position) = (0..open.len()).max_by_key(|&position| fullness(open[position], &bits)) {
            let slot = open[position];
            bits[slot] += 1;
            let wider = Self::of_widths(&bits);
            if bits[slot] <= 32 && wider.units <= layout.units {
                layout = wider;
            } else {
                bits[open.swap_remove(position)] -= 1;
            }
        }
        layout
    }

    /// Assigns each field, widest first, to the first word with enough free bits.
    pub fn of_widths(bits: &[u8]) -> Self {
        let mut widest_first = Vec::from_iter(0..bits.len());
        widest_first.sort_by_key(|&slot| std::cmp::Reverse(bits[slot]));
        let mut fields = vec![Field::default(); bits.len()];
        let mut used = vec![0];
        for slot in widest_first {
            let word = used.iter().position(|used| used + bits[slot] <= 64).unwrap_or(used.len());
            let used_bits = get_or_grow(&mut used, word, || 0);
            fields[slot] = Field { word: word as u16, shift: *used_bits % 64, bits: bits[slot] };
            *used_bits += bits[slot];
        }
        let words = used.len();
        Self { fields, words, units: 2 * words - usize::from(used[words - 1] <= 32) }
    }

    pub fn pack(&self, codes: impl IntoIterator<Item = Code>, state: &mut [u64]) -> Result<(), Overflow> {
        state.fill(0);
        let mut fields = self.fields.iter().zip(codes);
        fields.try_for_each(|(field, code)| field.replace(state, Code(0), code))
    }

    /// Moves many states from an `old` layout whose codes all fit this one. Each column holds one
    /// word of every state, so that the loop over them is vectorised.
    pub fn repack<const N: usize>(&self, old: &Self, before: &[[u64; N]], after: &mut [[u64; N]]) {
        after.fill([0; N]);
        for (from, to) in old.fields.iter().zip(&self.fields) {
            let pairs = before[usize::from(from.word)].iter().zip(&mut after[usize::from(to.word)]);
            pairs.for_each(|(before, after)| *after |= (before >> from.shift & from.max()) << to.shift);
        }
    }

    pub fn unpack<'a>(&'a self, state: &'a [u64]) -> impl Iterator<Item = Code> + 'a {
        self.fields.iter().map(|field| field.get(state))
    }

    /// The bits that `slots` occupy.
    pub fn mask(&self, slots: impl IntoIterator<Item = usize>) -> Vec<u64> {
        let mut mask = vec![0; self.words];
        for field in slots.into_iter().map(|slot| self.fields[slot]) {
            mask[usize::from(field.word)] |= field.max() << field.shift;
        }
        mask
    }
}

/// Runs `$body` with `$words` bound to the words in a state. The common widths become constants,
/// so that the loops over a state's words in an `#[inline(always)]` body unroll.
macro_rules! with_constant_width {
    ($width:expr, |$words:ident| $body:expr) => {
        match $width {
            1 => {
                let $words = 1;
                $body
            }
            2 => {
                let $words = 2;
                $body
            }
            3 => {
                let $words = 3;
                $body
            }
            $words => $body,
        }
    };
}
pub(crate) use with_constant_width;

#[inline(always)]
pub fn hash_words(words: impl IntoIterator<Item = u64>) -> u64 {
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let mix = |hash: u64, word: u64| fold(hash ^ word, 0x9e37_79b9_7f4a_7c15);
    fold(words.into_iter().fold(0x243f_6a88_85a3_08d3, mix), 0xd6e8_feb8_6659_fd93)
}

/// Slice equality without the call to `memcmp`.
#[inline(always)]
pub fn are_words_equal(a: &[u64], b: &[u64]) -> bool {
    (0..a.len().min(b.len())).fold(0, |difference, word| difference | (a[word] ^ b[word])) == 0
}

#[cfg(all(test, not(rpstar_loom)))]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::storage::create_seeded_config())]

        #[test]
        fn every_code_survives_packing(slots in prop::collection::vec((0..=32u32, any::<u32>()), 1..40)) {
            let codes: Vec<Code> =
                slots.iter().map(|&(bits, raw)| Code((u64::from(raw) >> (32 - bits)) as u32)).collect();
            let sizes: Vec<usize> = codes.iter().map(|code| code.index() + 1).collect();
            let layout = Layout::fitting(&sizes);
            let mut state = vec![0; layout.words];
            layout.pack(codes.iter().copied(), &mut state).unwrap();
            prop_assert_eq!(layout.unpack(&state).collect::<Vec<_>>(), codes);
            prop_assert!(layout.units.is_multiple_of(2) || state[layout.words - 1] >> 32 == 0);
        }
    }
}
