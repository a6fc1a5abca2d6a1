//! The visited set. It stores every state in full, so hash collisions never merge states.
//!
//! Records are in discovery order, so they are also the search's queue, and their indices are the nodes of the
//! liveness graph.

pub use super::ids::{SPAN_LEN, Span, StateId};
use super::layout::{Layout, hash_words, with_constant_width};
use super::parallel;
use super::records::Records;
use super::sync::AtomicU64;
use super::table::Table;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

pub const MAX_CAPACITY: usize = u32::MAX as usize - 1;
/// The prefetch distance for table lines, in probes.
const LOOKAHEAD: usize = 24;
/// Small enough that the prefetched lines and records stay in the L1 cache.
const PROBE_BATCH_LEN: usize = 128;

/// The store has no free id for a new state.
#[derive(Debug)]
pub struct Full;

/// The ids that one thread has reserved, and the spans that it has filled.
#[derive(Default)]
pub struct IdAllocator {
    open: Span,
    reserved_end: u32,
    filled: Vec<Span>,
    hashes: Vec<u64>,
}

/// Aligned so that it shares no cache line with the fields that every probe reads.
#[repr(align(128))]
struct NextId(AtomicU64);

pub struct Store {
    layout: Layout,
    records: Records,
    table: Table,
    capacity: usize,
    /// The current exclusive upper bound on allocated ids.
    limit: usize,
    next_id: NextId,
    /// Every stored state. Ids between spans were reserved but not used.
    spans: Vec<Span>,
    len: usize,
}

impl Store {
    pub fn new(layout: Layout, capacity: usize) -> io::Result<Self> {
        let mut store = Self {
            records: Records::default(),
            table: Table::new(0)?,
            layout: layout.clone(),
            capacity: 0,
            limit: 0,
            next_id: NextId(AtomicU64::new(0)),
            spans: Vec::new(),
            len: 0,
        };
        store.rebuild(layout, capacity, 1)?;
        Ok(store)
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// An exclusive upper bound on the allocated ids.
    pub fn id_bound(&self) -> usize {
        self.next_id.0.load(Relaxed) as usize
    }

    /// Allows at most `states` more insertions.
    pub fn allow(&mut self, states: usize) {
        self.limit = self.capacity.min(self.id_bound().saturating_add(states));
    }

    /// The additional bytes that `rebuild` would allocate.
    pub fn estimate_rebuild_bytes(&self, layout: &Layout, capacity: usize) -> usize {
        let wider = layout.units.saturating_sub(self.layout.units) * size_of::<u32>();
        Table::estimate_bytes(capacity) - Table::estimate_bytes(self.capacity)
            + if self.records.is_spilled() { 0 } else { wider * self.len }
    }

    /// The bytes that the store would occupy when full at `capacity`.
    pub fn estimate_bytes(&self, capacity: usize) -> usize {
        Table::estimate_bytes(capacity) + capacity * self.layout.units * size_of::<u32>()
    }

    /// Moves the records to files in `directory`. Only the table stays in memory.
    pub fn spill(&mut self, directory: PathBuf) -> io::Result<()> {
        self.records.spill(directory)
    }

    /// Compresses the states below `bound`, which makes them slower to read.
    pub fn archive_below(&mut self, bound: StateId, threads: usize) {
        self.records.archive_below(bound.index(), threads);
    }

    /// Stores the distinct `states` of a checkpoint under the ids of `span`.
    pub fn restore(&mut self, span: Span, states: &[u64]) {
        span.ids().zip(states.chunks_exact(self.layout.words)).for_each(|(id, state)| self.records.write(id, state));
        self.index(span, &mut Default::default());
        self.next_id.0.store(self.id_bound().max(span.end as usize) as u64, Relaxed);
        self.len += span.len();
        self.spans.push(span);
    }

    /// Appends the states of `span` to `out`.
    pub fn read(&self, span: Span, out: &mut Vec<u64>) {
        let start = out.len();
        out.resize(start + span.len() * self.layout.words, 0);
        with_constant_width!(self.layout.words, |words| {
            for (id, state) in span.ids().zip(out[start..].chunks_exact_mut(words)) {
                self.records.read(id, words, |word, bits| state[word] = bits);
            }
        });
    }

    /// Looks a state up while no thread inserts.
    pub fn find(&self, state: &[u64]) -> Option<StateId> {
        self.table.find(hash_words(state.iter().copied()), |id| self.records.is_equal(id, state))
    }

    /// Stores those of `states` that are new, and sets `ids` to the id of each.
    pub fn insert_all(&self, allocator: &mut IdAllocator, states: &[u64], ids: &mut Vec<StateId>) -> Result<(), Full> {
        let mut hashes = std::mem::take(&mut allocator.hashes);
        let result = with_constant_width!(self.layout.words, |words| {
            self.insert_in_stages(words, allocator, states, &mut hashes, ids)
        });
        allocator.hashes = hashes;
        result
    }

    /// A probe misses the CPU cache twice, at the table and at the record, so each stage prefetches what the
    /// next one reads.
    #[inline(always)]
    fn insert_in_stages(
        &self,
        words: usize,
        allocator: &mut IdAllocator,
        states: &[u64],
        hashes: &mut Vec<u64>,
        ids: &mut Vec<StateId>,
    ) -> Result<(), Full> {
        let count = states.len() / words;
        let state = |at: usize| &states[at * words..][..words];
        hashes.clear();
        hashes.extend((0..count).map(|at| hash_words(state(at).iter().copied())));
        hashes.iter().take(LOOKAHEAD).for_each(|&hash| self.table.prefetch(hash));
        ids.resize(count, StateId(0));
        let any_plain = self.records.get_first_uncompressed();
        let mut has_candidate = [false; PROBE_BATCH_LEN];
        let mut unknown = [0; PROBE_BATCH_LEN];
        for start in (0..count).step_by(PROBE_BATCH_LEN) {
            let batch = start..count.min(start + PROBE_BATCH_LEN);
            for at in batch.clone() {
                self.table.prefetch(hashes[(at + LOOKAHEAD).min(count - 1)]);
                let candidate = self.table.find_candidate(hashes[at]);
                has_candidate[at - start] = candidate.is_some();
                ids[at] = candidate.unwrap_or(any_plain);
                self.records.prefetch(ids[at]);
            }
            let mut unknowns = 0;
            for at in batch {
                unknown[unknowns] = at;
                unknowns += usize::from(
                    !(has_candidate[at - start] & self.records.is_equal_if_uncompressed(ids[at], state(at))),
                );
            }
            for &at in &unknown[..unknowns] {
                ids[at] = self.insert(allocator, hashes[at], state(at))?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn insert(&self, allocator: &mut IdAllocator, hash: u64, state: &[u64]) -> Result<StateId, Full> {
        let is_match = |id| self.records.is_equal(id, state);
        if allocator.open.end == allocator.reserved_end && !self.reserve_ids(allocator) {
            return self.table.find(hash, is_match).ok_or(Full);
        }
        let new = StateId(allocator.open.end);
        self.records.write(new, state);
        let id = self.table.find_or_insert(hash, new, is_match);
        allocator.open.end += u32::from(id == new);
        Ok(id)
    }

    #[cold]
    fn reserve_ids(&self, allocator: &mut IdAllocator) -> bool {
        let limit = self.limit as u64;
        let advance = |start: u64| (start < limit).then(|| limit.min(start + SPAN_LEN as u64));
        let Ok(start) = self.next_id.0.fetch_update(Relaxed, Relaxed, advance) else {
            return false;
        };
        allocator.filled.push(allocator.open);
        allocator.open = Span { start: start as u32, end: start as u32 };
        allocator.reserved_end = limit.min(start + SPAN_LEN as u64) as u32;
        true
    }

    /// Commits the spans that `allocator` filled, and reclaims its unused ids if they are the highest.
    pub fn collect(&mut self, allocator: &mut IdAllocator) {
        if allocator.reserved_end as usize == self.id_bound() {
            self.next_id.0.store(allocator.open.end.into(), Relaxed);
        }
        allocator.filled.push(std::mem::take(&mut allocator.open));
        allocator.reserved_end = 0;
        for span in allocator.filled.drain(..).filter(|span| span.len() > 0) {
            self.len += span.len();
            self.spans.push(span);
        }
    }

    /// Changes the layout and capacity, preserving ids. Every allocator must have been collected. After an
    /// error, lookups are invalid.
    pub fn rebuild(&mut self, layout: Layout, capacity: usize, threads: usize) -> io::Result<()> {
        // The table is rebuilt from the records, so the old and new tables never coexist.
        self.table = Table::new(0)?;
        self.records.refit([&self.layout, &layout], self.id_bound(), capacity, threads)?;
        self.table = Table::new(capacity)?;
        self.layout = layout;
        self.capacity = capacity;
        self.table.prefault(threads);
        parallel::for_each(&mut vec![Default::default(); threads], &self.spans, |buffers, &span| {
            self.index(span, buffers)
        });
        Ok(())
    }

    /// Inserts the records of `span`, which are not in the table, while no thread does lookups.
    fn index(&self, span: Span, [states, hashes]: &mut [Vec<u64>; 2]) {
        states.clear();
        hashes.clear();
        self.read(span, states);
        with_constant_width!(self.layout.words, |words| {
            hashes.extend(states.chunks_exact(words).map(|state| hash_words(state.iter().copied())));
        });
        hashes.iter().take(LOOKAHEAD).for_each(|&hash| self.table.prefetch(hash));
        for (at, id) in span.ids().enumerate() {
            self.table.prefetch(hashes[(at + LOOKAHEAD).min(hashes.len() - 1)]);
            self.table.insert_distinct(hashes[at], id);
        }
    }
}

#[cfg(all(test, not(rpstar_loom)))]
mod tests {
    use super::super::archive::SEGMENT_LEN;
    use super::super::interner::Code;
    use super::*;
    use proptest::prelude::*;

    const STATES: u32 = 5 * SEGMENT_LEN as u32;

    /// Distinct states whose slots change once every `period` states.
    fn states(layout: &Layout, period: u32) -> Vec<u64> {
        let mut states = vec![0; STATES as usize * layout.words];
        for (number, state) in (0..STATES).zip(states.chunks_exact_mut(layout.words)) {
            let slow = (0..).map(|slot: u32| (number / period + slot).wrapping_mul(0x9e37_79b1) >> 12);
            layout.pack([number % period].into_iter().chain(slow).map(Code), state).unwrap();
        }
        states
    }

    fn assert_states_intact(store: &Store, period: u32) {
        let states = states(store.layout(), period);
        let mut read = Vec::new();
        let mut ids = Vec::new();
        store.spans().iter().for_each(|&span| store.read(span, &mut read));
        store.insert_all(&mut IdAllocator::default(), &states, &mut ids).unwrap();
        assert_eq!((read, ids), (states, Vec::from_iter((0..STATES).map(StateId))));
    }

    proptest! {
            #![proptest_config(ProptestConfig { cases: 40, ..crate::storage::create_seeded_config() })]

            #[test]
            fn states_stay_whole_when_archived_widened_and_spilled(slots in 2..12usize, period in prop_oneof![Just(1), 4..40u32]) {
                let mut store = Store::new(Layout::fitting(&vec![1 << 20; slots]), STATES as usize).unwrap();
    let mut allocator = IdAllocator::default();
    let directory = tempfile::tempdir().unwrap();
                store.allow(usize::MAX);
                store.insert_all(&mut allocator, &states(store.layout(), period), &mut Vec::new()).unwrap();
                store.collect(&mut allocator);
                store.archive_below(StateId(STATES - 1), 2);
                prop_assert_eq!(store.records.get_first_uncompressed().index(), if period == 1 && slots > 2 { 0 } else { 4 * SEGMENT_LEN });
                assert_states_intact(&store, period);
                store.rebuild(Layout::fitting(&vec![1 << 27; slots]), 2 * STATES as usize, 2).unwrap();
                assert_states_intact(&store, period);
                store.spill(directory.path().to_owned()).unwrap();
                assert_states_intact(&store, period);
            }
        }
}
