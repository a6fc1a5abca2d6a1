//! A lock-free index from a state's hash to its id.
//!
//! An entry is reserved by compare-and-swap and tagged afterwards. Every thread tries the untagged entries in
//! the same order and compares with their contents, so two threads that insert the same state get the same id.

use super::ids::StateId;
use super::pages::Pages;
use super::pages::{Line, prefetch};
use super::parallel;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const LANES: usize = 12;
/// At a higher load, too many probes overflow into a second line.
const STATES_PER_LINE: usize = 10;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

pub struct Table {
    lines: Pages<Line>,
}

#[inline(always)]
fn get_tag(hash: u64) -> u8 {
    (hash as u8).max(1)
}

/// The lanes of a line that have some tag: the top bit of a byte for each.
struct Lanes(u128);

impl Lanes {
    #[inline(always)]
    fn tagged(tags: [u64; 2], tag: u8) -> Self {
        const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
        let match_bytes = |word: u64| {
            let difference = word ^ u64::from_ne_bytes([tag; 8]);
            !(((difference & LOW) + LOW) | difference | LOW)
        };
        Self(u128::from(match_bytes(tags[1]) as u32) << 64 | u128::from(match_bytes(tags[0])))
    }
}

impl Iterator for Lanes {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lane = (self.0 != 0).then(|| self.0.trailing_zeros() as usize / 8)?;
        self.0 &= self.0 - 1;
        Some(lane)
    }
}

impl Line {
    #[inline(always)]
    fn load_tags(&self) -> [u64; 2] {
        [self.tags[0].load(Acquire), self.tags[1].load(Acquire)]
    }

    /// An entry holds its id plus one, since zero means free.
    #[inline(always)]
    fn find(&self, tags: [u64; 2], hash: u64, is_match: impl Fn(StateId) -> bool) -> Option<StateId> {
        Lanes::tagged(tags, get_tag(hash))
            .map(|lane| StateId(self.entries[lane].load(Relaxed) - 1))
            .find(|&id| is_match(id))
    }
}

impl Table {
    fn count_lines(capacity: usize) -> usize {
        capacity.div_ceil(STATES_PER_LINE).max(1)
    }

    pub fn estimate_bytes(capacity: usize) -> usize {
        Self::count_lines(capacity) * size_of::<Line>()
    }

    /// A table for at most `capacity` states.
    pub fn new(capacity: usize) -> std::io::Result<Self> {
        Ok(Self { lines: Pages::new(Self::count_lines(capacity))? })
    }

    /// Writes to each page of an empty table. A page that is read first is mapped twice, and the second mapping
    /// causes a TLB shootdown on every other thread.
    pub fn prefault(&self, threads: usize) {
        let chunks = Vec::from_iter(self.lines.chunks(HUGE_PAGE / size_of::<Line>()));
        parallel::for_each(&mut vec![(); threads], &chunks, |(), lines| {
            lines.iter().step_by(PAGE / size_of::<Line>()).for_each(|line| line.tags[0].store(0, Relaxed));
        });
    }

    #[inline(always)]
    fn get_home_line(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.lines.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn get_next_line(&self, line: usize) -> usize {
        if line + 1 == self.lines.len() { 0 } else { line + 1 }
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch(&self.lines[self.get_home_line(hash)]);
    }

    /// The most likely id for `hash`. If there is none, prefetches the next line of the probe sequence. It has
    /// no unpredictable branch.
    #[inline(always)]
    pub fn find_candidate(&self, hash: u64) -> Option<StateId> {
        let line = &self.lines[self.get_home_line(hash)];
        let tags = line.load_tags();
        let lanes = Lanes::tagged(tags, get_tag(hash)).0;
        let is_full = tags[1] >> (8 * (LANES - 9)) != 0;
        prefetch(std::ptr::from_ref(line).wrapping_add(usize::from(is_full & (lanes == 0))));
        let lane = (lanes.trailing_zeros() as usize / 8).min(LANES - 1);
        let entry = line.entries[lane].load(Relaxed);
        std::hint::select_unpredictable(lanes == 0, 0, entry).checked_sub(1).map(StateId)
    }

    /// Looks a state up while no thread inserts.
    #[inline(always)]
    pub fn find(&self, hash: u64, is_match: impl Fn(StateId) -> bool) -> Option<StateId> {
        let mut at = self.get_home_line(hash);
        loop {
            let tags = self.lines[at].load_tags();
            let found = self.lines[at].find(tags, hash, &is_match);
            if found.is_some() || Lanes::tagged(tags, 0).next().is_some() {
                return found;
            }
            at = self.get_next_line(at);
        }
    }

    /// Inserts a state that is not in the table, while other threads only do the same. The tag can then reserve
    /// the entry, which takes one locked instruction instead of two.
    #[inline(always)]
    pub fn insert_distinct(&self, hash: u64, id: StateId) {
        let mut at = self.get_home_line(hash);
        loop {
            let line = &self.lines[at];
            let tags = line.load_tags();
            let Some(lane) = Lanes::tagged(tags, 0).next() else {
                at = self.get_next_line(at);
                continue;
            };
            let old = tags[lane / 8];
            let tag = u64::from(get_tag(hash)) << (lane % 8 * 8);
            if line.tags[lane / 8].compare_exchange(old, old | tag, Relaxed, Relaxed).is_ok() {
                return line.entries[lane].store(id.0 + 1, Relaxed);
            }
        }
    }

    /// Returns the state's existing id, or inserts `new`, whose record must already be written.
    #[inline(always)]
    pub fn find_or_insert(&self, hash: u64, new: StateId, is_match: impl Fn(StateId) -> bool) -> StateId {
        let mut at = self.get_home_line(hash);
        loop {
            let line = &self.lines[at];
            let tags = line.load_tags();
            if let Some(old) = line.find(tags, hash, &is_match) {
                return old;
            }
            for lane in Lanes::tagged(tags, 0) {
                match line.entries[lane].compare_exchange(0, new.0 + 1, AcqRel, Acquire) {
                    Ok(_) => {
                        let tag = u64::from(get_tag(hash)) << (lane % 8 * 8);
                        line.tags[lane / 8].fetch_or(tag, Release);
                        return new;
                    }
                    Err(existing) if is_match(StateId(existing - 1)) => return StateId(existing - 1),
                    Err(_) => {}
                }
            }
            at = self.get_next_line(at);
        }
    }
}
