//! The stored states, by id, in segments of 32-bit units.

use super::archive::{self, Archived, SEGMENT_LEN};
use super::ids::{SPAN_LEN, StateId};
use super::layout::{Layout, with_constant_width};
use super::pages::Pages;
use super::pages::prefetch;
use super::parallel;
use super::sync::AtomicU32;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

type Segment = Pages<AtomicU32>;

#[derive(Default)]
pub struct Records {
    segments: Vec<Segment>,
    /// The number of leading segments that are [archives](archive).
    archived: usize,
    /// The last archive was no smaller than its segment.
    is_dense: bool,
    units: usize,
    /// The capacity of a segment, in records.
    segment_len: usize,
    /// The directory that holds the segments, if they are spilled.
    spill: Option<PathBuf>,
}

impl Records {
    pub fn is_spilled(&self) -> bool {
        self.spill.is_some()
    }

    /// The first id whose record is not archived.
    #[inline(always)]
    pub fn get_first_uncompressed(&self) -> StateId {
        StateId((self.archived * SEGMENT_LEN) as u32)
    }

    #[inline(always)]
    fn locate(&self, id: StateId) -> (&[AtomicU32], usize) {
        (&self.segments[id.index() / SEGMENT_LEN], id.index() % SEGMENT_LEN)
    }

    #[inline(always)]
    fn get_archived(&self, id: StateId) -> Option<Archived<'_>> {
        let (archive, at) = self.locate(id);
        (id < self.get_first_uncompressed()).then_some(Archived { archive, units: self.units, at })
    }

    #[inline(always)]
    pub fn prefetch(&self, id: StateId) {
        let (segment, at) = self.locate(id);
        match self.get_archived(id) {
            Some(record) => record.prefetch(),
            None => prefetch(segment.as_ptr().wrapping_add(at * self.units)),
        }
    }

    /// Like `is_equal`, after `prefetch`. For an archived record it only prefetches the values and returns
    /// `false`.
    #[inline(always)]
    pub fn is_equal_if_uncompressed(&self, id: StateId, state: &[u64]) -> bool {
        let Some(record) = self.get_archived(id) else { return self.is_equal(id, state) };
        (0..self.units).for_each(|unit| prefetch(record.get_unit(unit)));
        false
    }

    #[inline(always)]
    pub fn read(&self, id: StateId, words: usize, mut take: impl FnMut(usize, u64)) {
        let (segment, at) = self.locate(id);
        let units = self.units;
        if let Some(record) = self.get_archived(id) {
            for word in 0..words {
                let high = if 2 * word + 1 < units { record.get_unit(2 * word + 1).load(Relaxed) } else { 0 };
                take(word, u64::from(high) << 32 | u64::from(record.get_unit(2 * word).load(Relaxed)));
            }
        } else {
            let record = &segment[at * units..][..2 * words];
            let last_mask = u64::MAX >> (units % 2 * 32);
            for word in 0..words {
                let low = u64::from(record[2 * word].load(Relaxed));
                let high = u64::from(record[2 * word + 1].load(Relaxed));
                take(word, (high << 32 | low) & if word + 1 == words { last_mask } else { u64::MAX });
            }
        }
    }

    #[inline(always)]
    pub fn is_equal(&self, id: StateId, state: &[u64]) -> bool {
        let mut difference = 0;
        self.read(id, state.len(), |word, stored| difference |= stored ^ state[word]);
        difference == 0
    }

    /// The record must not be archived.
    #[inline(always)]
    pub fn write(&self, id: StateId, state: &[u64]) {
        let (segment, at) = self.locate(id);
        write(segment, self.units, at, state);
    }

    fn allocate_segment(&self, len: usize) -> io::Result<Segment> {
        // One spare unit lets the last record be read in whole words.
        self.spill.as_ref().map_or_else(|| Pages::new(len + 1), |directory| Pages::on_disk(len + 1, directory))
    }

    fn build_segment(&self, units: impl ExactSizeIterator<Item = u32>) -> io::Result<Segment> {
        let segment = self.allocate_segment(units.len())?;
        segment.iter().zip(units).for_each(|(to, unit)| to.store(unit, Relaxed));
        Ok(segment)
    }

    fn build_archive(&self, plain: &Segment, units: usize, buffer: &mut Vec<u32>) -> io::Result<Segment> {
        archive::compress(plain, units, buffer);
        self.build_segment(buffer.iter().copied())
    }

    /// Moves the segments to files in `directory`, one at a time.
    pub fn spill(&mut self, directory: PathBuf) -> io::Result<()> {
        self.spill = Some(directory);
        for number in 0..self.segments.len() {
            self.segments[number] = self.build_segment(self.segments[number].iter().map(|unit| unit.load(Relaxed)))?;
        }
        Ok(())
    }

    /// Archives the segments that lie wholly below `bound`, for as long as that saves memory.
    pub fn archive_below(&mut self, bound: usize, threads: usize) {
        while self.archived < bound / SEGMENT_LEN && !self.is_dense {
            let numbers = (self.archived..bound / SEGMENT_LEN).take(2 * threads);
            let archives = Vec::from_iter(numbers.map(|number| (number, OnceLock::new())));
            parallel::for_each(&mut vec![Vec::new(); threads], &archives, |buffer, (number, made)| {
                made.get_or_init(|| self.build_archive(&self.segments[*number], self.units, buffer));
            });
            for (number, made) in archives {
                let smaller = made.into_inner().and_then(Result::ok).filter(|it| it.len() < SEGMENT_LEN * self.units);
                self.is_dense = smaller.is_none();
                let Some(smaller) = smaller else { return };
                self.segments[number] = smaller;
                self.archived = number + 1;
            }
        }
    }

    /// Repacks the first `used` records into the `new` layout, and allocates `capacity` records. After an error
    /// the records are invalid.
    pub fn refit(&mut self, [old, new]: [&Layout; 2], used: usize, capacity: usize, threads: usize) -> io::Result<()> {
        let segment_len = capacity.min(SEGMENT_LEN);
        if old != new || segment_len != self.segment_len {
            // Only one segment at a time exists twice.
            for number in 0..self.segments.len() {
                let plain = self.allocate_segment(segment_len * new.units)?;
                self.repack(number * SEGMENT_LEN..used.min((number + 1) * SEGMENT_LEN), [old, new], &plain, threads);
                self.segments[number] = if number < self.archived {
                    self.build_archive(&plain, new.units, &mut Vec::new())?
                } else {
                    plain
                };
            }
        }
        self.units = new.units;
        self.segment_len = segment_len;
        self.is_dense = false;
        while self.segments.len() < capacity.div_ceil(SEGMENT_LEN) {
            self.segments.push(self.allocate_segment(segment_len * new.units)?);
        }
        Ok(())
    }

    fn repack(&self, ids: Range<usize>, [old, new]: [&Layout; 2], to: &Segment, threads: usize) {
        let columns = |layout: &Layout| vec![[0; SPAN_LEN]; layout.words];
        let mut buffers = vec![(columns(old), columns(new), vec![0; new.words]); threads];
        let starts = Vec::from_iter(ids.clone().step_by(SPAN_LEN));
        parallel::for_each(&mut buffers, &starts, |(before, after, state), &start| {
            let ids = start..ids.end.min(start + SPAN_LEN);
            with_constant_width!(old.words, |words| for (row, id) in ids.clone().enumerate() {
                self.read(StateId(id as u32), words, |word, bits| before[word][row] = bits);
            });
            new.repack(old, before, after);
            with_constant_width!(new.words, |words| for (row, id) in ids.enumerate() {
                (0..words).for_each(|word| state[word] = after[word][row]);
                write(to, new.units, id % SEGMENT_LEN, &state[..words]);
            });
        });
    }
}

#[inline(always)]
fn write(segment: &[AtomicU32], units: usize, at: usize, state: &[u64]) {
    let record = &segment[at * units..][..2 * state.len()];
    for (word, &bits) in state.iter().enumerate() {
        record[2 * word].store(bits as u32, Relaxed);
        if word + 1 < state.len() || units.is_multiple_of(2) {
            record[2 * word + 1].store((bits >> 32) as u32, Relaxed);
        }
    }
}
