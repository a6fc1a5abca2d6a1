//! A lock-free map from fingerprints to the smallest depth at which each was inserted.
//!
//! An entry is two words, each of which is set once from zero: the fingerprint's high half, and then its low half, in
//! which the depth replaces 16 bits. The thread that sets the second word has inserted the entry. No other memory is
//! published through the table, so relaxed ordering suffices.

#![cfg_attr(rpstar_loom, allow(clippy::modulo_one, clippy::useless_vec, reason = "a segment then has one bucket"))]

use super::pages::{Bucket, HUGE_PAGE_BYTES, Pages, prefetch};
use super::parallel::for_each_mut;
use super::sync::AtomicU64;
use crate::limits::Limit;
use crate::limits::monitor::LimitMonitor;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

/// The bits of a fingerprint that an entry holds.
pub const STORED_BITS: u32 = u128::BITS - u16::BITS;
const BUCKET_LEN: usize = 4;
/// A segment is one huge page, so that a prefetch does not wait for a page walk.
const SEGMENT_LEN: usize = if cfg!(rpstar_loom) { 1 } else { HUGE_PAGE_BYTES / size_of::<Bucket>() };
const MAX_LOAD: f64 = 0.82;
/// Small steps keep the load high.
const GROWTH_FACTOR: f64 = 1.3;
/// Up to this many segments time matters more than memory, so the table doubles if the memory limit allows.
const MAX_DOUBLED_SEGMENTS: usize = 56;
/// Growth frees the old segments after each thread has built this many new ones.
const SEGMENTS_PER_THREAD: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Insertion {
    New,
    /// The entry had this greater depth.
    Lowered(u16),
    /// The entry has this depth, which is at most the given one.
    Known(u16),
    Full,
}

/// The segments divide the keys into equal ranges, in order. A probe wraps around within its segment.
pub struct DepthTable {
    segments: Vec<Pages<Bucket>>,
}

/// The first word of a fingerprint's entry, which selects its segment and its bucket.
#[inline]
pub fn get_key(fingerprint: u128) -> u64 {
    ((fingerprint >> 64) as u64).max(1)
}

/// The index of the segment of `key`, and that of its first bucket there.
#[inline]
fn locate_key(key: u64, segment_count: usize) -> (usize, usize) {
    let bucket_index = ((u128::from(key) * (segment_count * SEGMENT_LEN) as u128) >> 64) as usize;
    (bucket_index / SEGMENT_LEN, bucket_index % SEGMENT_LEN)
}

#[inline]
fn list_probes(home: usize) -> impl Iterator<Item = usize> {
    (home..home + SEGMENT_LEN).map(|index| index % SEGMENT_LEN)
}

fn get_capacity(segment_count: usize) -> usize {
    ((segment_count * SEGMENT_LEN * BUCKET_LEN) as f64 * MAX_LOAD) as usize
}

impl DepthTable {
    pub fn with_capacity(capacity: usize) -> io::Result<Self> {
        let segments = (0..=capacity / get_capacity(1)).map(|_| Pages::new(SEGMENT_LEN));
        Ok(Self { segments: segments.collect::<io::Result<_>>()? })
    }

    /// The number of entries from which the table should grow.
    pub fn capacity(&self) -> usize {
        get_capacity(self.segments.len())
    }

    #[inline]
    fn list_buckets(&self, key: u64) -> impl Iterator<Item = &Bucket> {
        let (segment_index, home) = locate_key(key, self.segments.len());
        let segment = &self.segments[segment_index][..SEGMENT_LEN];
        list_probes(home).map(|index| &segment[index])
    }

    #[inline]
    pub fn prefetch(&self, key: u64) {
        self.list_buckets(key).take(2).for_each(|bucket| prefetch(bucket));
    }

    /// `depth` is not zero.
    #[inline(always)]
    pub fn insert(&self, fingerprint: u128, depth: u16) -> Insertion {
        let key = get_key(fingerprint);
        let value = fingerprint as u64 & !u64::from(u16::MAX) | u64::from(depth);
        for Bucket { keys, values } in self.list_buckets(key) {
            // A mask avoids a mispredicted branch for each slot.
            let is_candidate = |slot: usize| u32::from([key, 0].contains(&keys[slot].load(Relaxed))) << slot;
            let mut candidates: u32 = (0..BUCKET_LEN).map(is_candidate).sum();
            while candidates != 0 {
                let slot = candidates.trailing_zeros() as usize % BUCKET_LEN;
                candidates &= candidates - 1;
                if set_if_zero(&keys[slot], key).is_some_and(|stored| stored != key) {
                    continue;
                }
                let Some(stored) = set_if_zero(&values[slot], value) else { return Insertion::New };
                if stored >> u16::BITS == value >> u16::BITS {
                    let stored = if stored > value { values[slot].fetch_min(value, Relaxed) } else { stored };
                    return if stored > value {
                        Insertion::Lowered(stored as u16)
                    } else {
                        Insertion::Known(stored as u16)
                    };
                }
            }
        }
        Insertion::Full
    }

    /// Whether some entry with this key has this depth.
    pub fn has_depth(&self, key: u64, depth: u16) -> bool {
        let entries = self.list_buckets(key).flat_map(|bucket| bucket.keys.iter().zip(&bucket.values));
        let mut entries = entries.take_while(|(stored, _)| stored.load(Relaxed) != 0);
        entries.any(|(stored, value)| stored.load(Relaxed) == key && value.load(Relaxed) as u16 == depth)
    }

    /// Takes little more memory than the grown table does. After an error, the table is unusable.
    pub fn grow(
        &mut self,
        thread_count: usize,
        monitor: &LimitMonitor,
        poll: &dyn Fn() -> Result<(), Limit>,
    ) -> Result<(), Limit> {
        let old_count = self.segments.len();
        let reserve = |count: usize| monitor.reserve((count - old_count) * HUGE_PAGE_BYTES).map(|()| count);
        let min_count = (old_count as f64 * GROWTH_FACTOR).ceil() as usize;
        let preferred_count = MAX_DOUBLED_SEGMENTS.min(2 * old_count).max(min_count);
        let new_count = reserve(preferred_count).or_else(|_| reserve(min_count))?;
        let mut old_segments = Vec::from_iter(self.segments.drain(..).map(Some));
        // The old segment that holds the first key of a new one.
        let get_source = |index: usize| index * old_count / new_count;
        while self.segments.len() < new_count {
            poll()?;
            let indices = self.segments.len()..new_count.min(self.segments.len() + SEGMENTS_PER_THREAD * thread_count);
            let jobs = indices.clone().map(|index| Ok((index, Pages::new(SEGMENT_LEN)?)));
            let mut jobs = jobs.collect::<io::Result<Vec<_>>>().map_err(|_| monitor.memory_limit())?;
            for_each_mut(&mut jobs, thread_count, &|(index, segment)| {
                let sources = &old_segments[get_source(*index)..old_count.min(get_source(*index + 1) + 1)];
                fill_segment(segment, *index, new_count, sources);
            });
            self.segments.extend(jobs.into_iter().map(|(_, segment)| segment));
            old_segments[get_source(indices.start)..get_source(indices.end)].fill_with(|| None);
        }
        Ok(())
    }
}

/// Returns the word's value, unless this call has set it.
#[inline(always)]
fn set_if_zero(word: &AtomicU64, value: u64) -> Option<u64> {
    match word.load(Relaxed) {
        0 => word.compare_exchange(0, value, Relaxed, Relaxed).err(),
        stored => Some(stored),
    }
}

/// Copies the entries that belong in the segment at `index` of `segment_count`.
fn fill_segment(segment: &[Bucket], index: usize, segment_count: usize, sources: &[Option<Pages<Bucket>>]) {
    let mut lens = vec![0u8; SEGMENT_LEN];
    for bucket in sources.iter().flatten().flat_map(|source| source.iter()) {
        for (key, value) in bucket.keys.iter().zip(&bucket.values) {
            let key = key.load(Relaxed);
            let (segment_index, home) = locate_key(key, segment_count);
            if segment_index == index && key != 0 {
                let target = list_probes(home).find(|&target| usize::from(lens[target]) < BUCKET_LEN);
                let target = target.expect("fingerprints spread evenly, so a segment of the grown table has room");
                let slot = usize::from(lens[target]);
                segment[target].keys[slot].store(key, Relaxed);
                segment[target].values[slot].store(value.load(Relaxed), Relaxed);
                lens[target] += 1;
            }
        }
    }
}

#[cfg(all(test, not(rpstar_loom)))]
mod tests {
    use super::*;

    #[test]
    fn entries_keep_their_smallest_depth_through_growth() {
        let monitor = LimitMonitor::start(Default::default(), None, None);
        // Each two fingerprints share a key.
        let fingerprint =
            |number: u64| u128::from(fastrand::Rng::with_seed(number / 2).u64(..)) << 64 | u128::from(number) << 16;
        let mut table = DepthTable::with_capacity(0).unwrap();
        for number in 0..400_000 {
            if number as usize >= table.capacity() {
                table.grow(1, &monitor, &|| Ok(())).unwrap();
            }
            assert_eq!(table.insert(fingerprint(number), 7), Insertion::New);
        }
        for fingerprint in (0..400_000).map(fingerprint) {
            let insertions = [8, 7, 3, 5].map(|depth| table.insert(fingerprint, depth));
            assert_eq!(
                insertions,
                [Insertion::Known(7), Insertion::Known(7), Insertion::Lowered(7), Insertion::Known(3)]
            );
            assert_eq!([3, 5].map(|depth| table.has_depth(get_key(fingerprint), depth)), [true, false]);
        }
    }

    #[test]
    fn a_full_segment_refuses_an_entry() {
        let table = DepthTable::with_capacity(0).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let insertions = std::iter::repeat_with(|| table.insert(random.u128(..), 1));
        assert_eq!(insertions.take_while(|&insertion| insertion != Insertion::Full).count(), SEGMENT_LEN * BUCKET_LEN);
    }
}
