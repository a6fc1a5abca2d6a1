//! Dictionary compression of a full segment to about half its size, with random access to each record.
//!
//! Adjacent states in the queue differ in few slots. So a block of 256 records lists the distinct values of each
//! unit once, and a record stores one byte for each unit.
//!
//! An archive consists of the offset of each list, then the bytes, then the lists.

use super::pages::prefetch;
use super::sync::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The number of records in a full segment.
pub const SEGMENT_LEN: usize = cfg_select! {
    rpstar_loom => 8,
    test => 1 << 10,
    _ => 1 << 19,
};
const BLOCK_LEN: usize = 256;
const BLOCKS: usize = SEGMENT_LEN.div_ceil(BLOCK_LEN);
/// Large enough that two values of a block seldom collide.
const LOOKUP_BITS: u32 = 12;

/// Sets `archive` to the compressed form of the records in `plain`.
pub fn compress(plain: &[AtomicU32], units: usize, archive: &mut Vec<u32>) {
    let bytes = BLOCKS * units;
    let lists = (BLOCKS + SEGMENT_LEN / 4) * units;
    archive.clear();
    archive.resize(lists, 0);
    // The lookup table only suggests a list index, so it is never cleared. A miss lists a value twice.
    let mut lookup = [0u8; 1 << LOOKUP_BITS];
    let mut list = [0; BLOCK_LEN];
    let mut indices = vec![0u8; BLOCK_LEN * units];
    for (number, block) in plain.chunks_exact(BLOCK_LEN * units).take(BLOCKS).enumerate() {
        for unit in 0..units {
            let mut len = 0u16;
            for at in (unit..block.len()).step_by(units) {
                let value = block[at].load(Relaxed);
                let index = &mut lookup[(value.wrapping_mul(0x9e37_79b1) >> (32 - LOOKUP_BITS)) as usize];
                let is_listed = (u16::from(*index) < len) & (list[usize::from(*index)] == value);
                *index = std::hint::select_unpredictable(is_listed, *index, len as u8);
                list[usize::from(*index)] = value;
                indices[at] = *index;
                len += u16::from(!is_listed);
            }
            archive[number * units + unit] = u32::try_from(archive.len()).expect("a state has few units");
            archive.extend(&list[..usize::from(len)]);
        }
        let words = archive[bytes + number * indices.len() / 4..].iter_mut();
        words.zip(indices.as_chunks().0).for_each(|(word, four)| *word = u32::from_le_bytes(*four));
    }
}

/// One record of an archive.
#[derive(Clone, Copy)]
pub struct Archived<'a> {
    pub archive: &'a [AtomicU32],
    pub units: usize,
    pub at: usize,
}

impl<'a> Archived<'a> {
    #[inline(always)]
    fn locate_unit(self, unit: usize) -> [&'a AtomicU32; 2] {
        let Self { archive, units, at } = self;
        [&archive[at / BLOCK_LEN * units + unit], &archive[BLOCKS * units + (at * units + unit) / 4]]
    }

    /// Prefetches what `get_unit` reads.
    #[inline(always)]
    pub fn prefetch(self) {
        self.locate_unit(0).into_iter().for_each(|word| prefetch(word));
    }

    #[inline(always)]
    pub fn get_unit(self, unit: usize) -> &'a AtomicU32 {
        let [start, bytes] = self.locate_unit(unit).map(|word| word.load(Relaxed));
        let index = (bytes >> ((self.at * self.units + unit) % 4 * 8)) as u8;
        &self.archive[start as usize + usize::from(index)]
    }
}
