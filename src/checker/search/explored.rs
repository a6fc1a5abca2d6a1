//! The explored states by level, and the reconstruction of paths to them.
//!
//! No state stores a parent pointer. A path is reconstructed by expanding the levels again, from the goal back
//! to the start, which costs time only when there is a path to report.

use super::distributed::group::ProcessGroup;
use super::graph::EdgeLog;
use super::totals::Totals;
use super::worker::{Worker, label_within_boundary};
use crate::limits::Limit;
use crate::limits::monitor::Deadline;
use crate::property::proposition::PropositionTest;
use crate::space::traits::{Label, ModelError, Space};
use crate::space::translation::{CodeTranslator, Translation};
use crate::storage::interner::Code;
use crate::storage::layout::Layout;
use crate::storage::parallel;
use crate::storage::store::{Span, StateId, Store};
use hashbrown::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

const INITIAL_CAPACITY: usize = 1 << 12;
/// Below this state count, archiving saves too little memory to justify its time.
const ARCHIVED_FROM: usize = 4_000_000;

pub struct ExploredSpace {
    pub space: Arc<dyn Space>,
    pub store: Store,
    pub workers: Vec<Worker>,
    /// The end of each level, as an index into the store's spans.
    pub level_ends: Vec<usize>,
    /// Stops the reconstruction of a path.
    pub deadline: Option<Deadline>,
    boundary: PropositionTest,
    /// An allocation failed while the store was being rebuilt.
    lost: bool,
}

/// Some states of one level, unless the deadline has passed.
pub type Selection = Result<Vec<StateId>, Limit>;

/// Returns for each of some packed states whether it is selected.
type MarkStates<'a> = dyn Fn(&mut Worker, &Store, &[u64]) -> Vec<bool> + Sync + 'a;

/// All shortest paths to a set of goals, as the sorted states at each depth.
pub struct ShortestPaths {
    pub layers: Vec<Vec<StateId>>,
}

impl ExploredSpace {
    pub fn new(
        space: Arc<dyn Space>,
        capacity: usize,
        threads: usize,
        boundary: PropositionTest,
    ) -> std::io::Result<Self> {
        let store = Store::new(Layout::fitting(&space.slot_sizes()), capacity.max(INITIAL_CAPACITY))?;
        let workers = (0..threads).map(|_| Worker::new(&space)).collect();
        let mut explored =
            Self { space, store, workers, level_ends: Vec::new(), deadline: None, boundary, lost: false };
        explored.broadcast_layout();
        Ok(explored)
    }

    /// Creates the first level from the initial states that this process owns, and returns it.
    pub fn seed(&mut self, initial: &[Vec<Code>], group: Option<&ProcessGroup>) -> Vec<Span> {
        let layout = self.store.layout();
        let worker = &mut self.workers[0];
        let mut states = vec![0; initial.len() * layout.words];
        for (codes, state) in initial.iter().zip(states.chunks_exact_mut(layout.words)) {
            layout.pack(codes.iter().copied(), state).expect("the layout fits every code");
        }
        if let Some(group) = group {
            let mut partitioner = group.create_partitioner();
            partitioner.partition(layout, &states);
            states = partitioner.partitions.swap_remove(group.rank());
        }
        self.store.allow(usize::MAX);
        self.store
            .insert_all(&mut worker.allocator, &states, &mut Vec::new())
            .expect("the store has capacity for the initial states");
        self.store.collect(&mut worker.allocator);
        self.begin_level()
    }

    pub fn broadcast_layout(&mut self) {
        for worker in &mut self.workers {
            worker.expander.set_layout(self.store.layout());
            worker.labeler.set_layout(self.store.layout());
            worker.successor_cache.clear();
        }
    }

    pub fn mark_states_lost(&mut self) {
        self.lost = true;
    }

    pub fn is_lost(&self) -> bool {
        self.lost
    }

    /// The state counts of the previous level, of the current one, and of the next one so far.
    pub fn count_last_levels(&self) -> [usize; 3] {
        let previous = self.depth().checked_sub(1).map_or(&[][..], |depth| self.level(depth));
        let next = &self.store.spans()[self.level_ends[self.depth()]..];
        [previous, self.level(self.depth()), next].map(|spans| spans.iter().map(|span| span.len()).sum())
    }

    /// Starts a level with the states found since the previous one, and returns it.
    pub fn begin_level(&mut self) -> Vec<Span> {
        self.level_ends.push(self.store.spans().len());
        // Nearly all steps lead to the previous, the current or the next level.
        let first = self.level(self.depth().saturating_sub(1)).iter().filter_map(|span| span.ids().next()).min();
        if let Some(first) = first.filter(|first| first.index() >= ARCHIVED_FROM) {
            self.store.archive_below(first, self.workers.len());
        }
        self.level(self.depth()).to_vec()
    }

    pub fn depth(&self) -> usize {
        self.level_ends.len() - 1
    }

    pub fn level(&self, depth: usize) -> &[Span] {
        let start = depth.checked_sub(1).map_or(0, |before| self.level_ends[before]);
        &self.store.spans()[start..self.level_ends[depth]]
    }

    pub fn count_transitions(&self) -> u64 {
        self.workers.iter().map(|worker| worker.counters.steps.transitions).sum()
    }

    pub fn totals(&self) -> Totals {
        let counters = || self.workers.iter().map(|worker| &worker.counters);
        Totals {
            outside: counters().map(|counters| counters.outside).sum(),
            label_checksum: counters().map(|counters| counters.label_checksum).fold(0, u64::wrapping_add),
            ..Totals::sum_steps(counters().map(|counters| &counters.steps))
        }
    }

    /// Adds the counters of another process or of a checkpoint.
    pub fn add(&mut self, totals: &Totals, translator: &dyn CodeTranslator, translation: &Translation) {
        let counters = &mut self.workers[0].counters;
        counters.outside += totals.outside;
        counters.label_checksum = counters.label_checksum.wrapping_add(totals.label_checksum);
        totals.add_steps_to(&mut counters.steps, translator, translation);
    }

    /// The states of the last level in which model code failed.
    pub fn list_errors(&self) -> impl Iterator<Item = (StateId, &ModelError)> {
        self.workers.iter().flat_map(|worker| &worker.counters.errors).map(|(id, error)| (*id, &**error))
    }

    pub fn edges(&self) -> impl Iterator<Item = &EdgeLog> {
        self.workers.iter().map(|worker| &worker.edges)
    }

    pub fn take_edges(&mut self) -> Vec<EdgeLog> {
        self.workers.iter_mut().map(|worker| std::mem::take(&mut worker.edges)).collect()
    }

    fn pack(&self, codes: &[Code]) -> Option<Vec<u64>> {
        let mut state = vec![0; self.store.layout().words];
        self.store.layout().pack(codes.iter().copied(), &mut state).ok().map(|()| state)
    }

    pub fn find(&self, codes: Vec<Code>) -> Option<StateId> {
        self.store.find(&self.pack(&codes)?)
    }

    pub fn codes(&self, id: StateId) -> Vec<Code> {
        let mut state = Vec::new();
        self.store.read(Span::of(id), &mut state);
        self.store.layout().unpack(&state).collect()
    }

    /// Appends the steps from the expanded state `id`, with labels that identify their actions.
    pub fn steps(&mut self, id: StateId, out: &mut Vec<(Label, Option<StateId>)>) {
        let Worker { expander, sources, successors, .. } = &mut self.workers[0];
        sources.clear();
        self.store.read(Span::of(id), sources);
        successors.clear();
        expander.name_actions();
        // The first expansion succeeded. If this one fails, the replay reports it.
        let _ = expander.expand(sources, successors);
        let targets = successors.states.chunks_exact(sources.len()).map(|state| self.store.find(state));
        out.extend(successors.labels.iter().copied().zip(targets));
        out.extend(successors.loops.iter().map(|&label| (label, Some(id))));
    }

    /// The states at `depth` that pass `test`.
    pub fn find_passing(&mut self, depth: usize, test: PropositionTest) -> Selection {
        let boundary = self.boundary;
        self.select(depth, &|worker, store, states| {
            let passes = |state| {
                let holding = label_within_boundary(&mut *worker.labeler, state, boundary, test.propositions());
                matches!(holding, Ok(Some(holding)) if test.passes(holding))
            };
            states.chunks_exact(store.layout().words).map(passes).collect()
        })
    }

    /// The shortest paths to `goals`, which all lie at `depth`.
    pub fn find_shortest_paths(&mut self, depth: usize, goals: Vec<StateId>) -> Result<ShortestPaths, Limit> {
        let mut layers = vec![goals];
        for depth in (0..depth).rev() {
            let mut targets = Vec::new();
            layers[layers.len() - 1].iter().for_each(|&id| self.store.read(Span::of(id), &mut targets));
            layers.push(self.select_predecessors(depth, &targets)?);
        }
        layers.reverse();
        layers.iter_mut().for_each(|layer| layer.sort_unstable());
        Ok(ShortestPaths { layers })
    }

    /// The states at `depth` with a step to `target`, which may belong to another process.
    pub fn find_predecessors(&mut self, depth: usize, target: &[Code]) -> Selection {
        self.pack(target).map_or(Ok(Vec::new()), |target| self.select_predecessors(depth, &target))
    }

    /// The states at `depth`, within the boundary, with a step to one of the packed `targets`.
    fn select_predecessors(&mut self, depth: usize, targets: &[u64]) -> Selection {
        let boundary = self.boundary;
        let words = self.store.layout().words;
        // The targets are usually few, so unlike the store this set stays in the CPU cache.
        let targets = HashSet::from_iter(targets.chunks_exact(words));
        self.select(depth, &|worker, _, states| {
            let mut is_selected = mark_predecessors(worker, states, words, &targets);
            for (is_selected, state) in is_selected.iter_mut().zip(states.chunks_exact(words)).filter(|it| *it.0) {
                let holding = label_within_boundary(&mut *worker.labeler, state, boundary, boundary.propositions());
                *is_selected = matches!(holding, Ok(Some(_)));
            }
            is_selected
        })
    }

    fn select(&mut self, depth: usize, mark: &MarkStates) -> Selection {
        let spans = self.level(depth).to_vec();
        let store = &self.store;
        let mut workers: Vec<_> = self.workers.iter_mut().map(|worker| (worker, Vec::new())).collect();
        let check_deadline = || self.deadline.map_or(Ok(()), Deadline::check);
        let unfinished = parallel::until_break(&mut workers, &spans, |(worker, kept), &span| {
            if check_deadline().is_err() {
                return ControlFlow::Break(());
            }
            let mut states = Vec::new();
            store.read(span, &mut states);
            kept.extend(span.ids().zip(mark(worker, store, &states)).filter(|it| it.1).map(|(id, _)| id));
            ControlFlow::Continue(())
        });
        unfinished.iter().try_for_each(|_| check_deadline())?;
        Ok(workers.into_iter().flat_map(|(_, kept)| kept).collect())
    }
}

/// For each of the packed `states`, whether it has a step to one of `targets`. One whose expansion fails has none.
fn mark_predecessors(worker: &mut Worker, states: &[u64], words: usize, targets: &HashSet<&[u64]>) -> Vec<bool> {
    worker.successors.clear();
    match worker.expander.expand(states, &mut worker.successors) {
        Ok(()) => {
            let mut is_target = worker.successors.states.chunks_exact(words).map(|state| targets.contains(state));
            let has_target = |&degree| is_target.by_ref().take(degree).fold(false, |any, is_target| any | is_target);
            worker.successors.degrees.iter().map(has_target).collect()
        }
        Err(_) if states.len() == words => vec![false],
        Err(_) => {
            states.chunks_exact(words).flat_map(|state| mark_predecessors(worker, state, words, targets)).collect()
        }
    }
}
