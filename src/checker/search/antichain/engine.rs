//! Expands the antichain in batches, in an order that makes most expanded states maximal.
//!
//! A batch is all queued nodes of the highest priority. Threads expand it against a read-only store, and the
//! surviving successors are then inserted. The maximal elements of a set do not depend on the order of insertion, and
//! priorities depend only on content, so counts and verdicts are the same for any number of threads.

use super::store::{AntichainStore, NodeId};
use crate::limits::Limit;
use crate::limits::monitor::LimitMonitor;
use crate::property::proposition::{PropositionSet, PropositionTest};
use crate::report::{Ending, Frontier};
use crate::search::bfs::LevelSummary;
use crate::search::goals::SearchGoals;
use crate::search::totals::Totals;
use crate::space::traits::{ModelError, MonotoneExpander, StepCounts};
use crate::storage::interner::Code;
use crate::storage::parallel;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// The number of nodes that a thread takes at a time.
pub const JOB_LEN: usize = 16;
/// The maximum number of nodes expanded between two insertion phases, which bounds the buffered successors.
const MAX_PHASE_LEN: usize = 1 << 13;

/// For the limit after a violation, a node or a handler call counts as this many states of a breadth-first search.
/// With unbounded messages, a few nodes can take minutes.
const RELATIVE_COST: usize = 16;
const GROWTH_SAMPLE_LEN: usize = 1 << 20;

/// Shallow groups come first, so that a group's larger message sets are found before its successors are expanded.
/// Within a depth, larger message sets come first, since they cover the successors of smaller ones.
type Priority = (u32, Reverse<u32>);

/// A node that passes a target test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Discovery {
    /// It is the node's healed successor that passes.
    pub is_healed: bool,
    pub node: NodeId,
}

/// The part of a search's state that is not in its store or its workers.
#[derive(Clone, Serialize, Deserialize)]
pub struct AntichainProgress {
    queue: BTreeMap<Priority, Vec<NodeId>>,
    /// The unexpanded nodes of the current batch.
    batch: Vec<NodeId>,
    /// The first node that the current batch created.
    first_new: NodeId,
    /// The number of nodes that were queued while each depth was the greatest.
    level_lens: Vec<u64>,
    pub discoveries: Vec<Option<Discovery>>,
    pub outside: u64,
}

pub struct AntichainWorker {
    pub expander: Box<dyn MonotoneExpander>,
    pub steps: StepCounts,
    pub successors: Vec<Code>,
    /// The successors that no stored node covers, and their parents.
    candidates: Vec<Code>,
    parents: Vec<NodeId>,
    pub outside: Vec<NodeId>,
    pub discoveries: Vec<(usize, Discovery)>,
    error: Option<(NodeId, Box<ModelError>)>,
}

/// The undecided target tests, each with its index, and the propositions that they and the boundary need.
pub struct OpenTests {
    tests: Vec<(usize, PropositionTest)>,
    boundary: PropositionTest,
    requested: PropositionSet,
    of_network: PropositionSet,
}

impl AntichainWorker {
    /// Records the discoveries in a node, and returns whether it is inside the boundary.
    pub fn label_node(&mut self, node: NodeId, state: &[Code], open: &OpenTests) -> Result<bool, Box<ModelError>> {
        let mut label = |requested| self.expander.label_state(state, requested);
        let holding = match label(open.requested) {
            Ok(holding) => holding,
            // A condition may be undefined outside the boundary.
            Err(_) if !open.boundary.passes(label(open.boundary.propositions())?) => return Ok(false),
            Err(error) => return Err(error),
        };
        if !open.boundary.passes(holding) {
            return Ok(false);
        }
        // A proposition about the network is false when no message is in flight.
        let healed = PropositionSet(holding.0 & !open.of_network.0);
        for &(index, test) in &open.tests {
            if let Some(position) = [holding, healed].into_iter().position(|holding| test.passes(holding)) {
                self.discoveries.push((index, Discovery { is_healed: position == 1, node }));
            }
        }
        Ok(true)
    }

    fn visit(&mut self, node: NodeId, store: &AntichainStore, open: &OpenTests) -> Result<(), Box<ModelError>> {
        let state = store.get_state(node);
        if !self.label_node(node, state, open)? {
            self.outside.push(node);
            return Ok(());
        }
        self.successors.clear();
        self.expander.expand(state, &mut self.successors, Some(&mut self.steps))?;
        for successor in self.successors.chunks_exact(store.width) {
            if !store.is_covered(successor, &mut *self.expander) {
                self.candidates.extend(successor);
                self.parents.push(node);
            }
        }
        Ok(())
    }
}

pub struct AntichainSearch {
    pub store: AntichainStore,
    pub workers: Vec<AntichainWorker>,
    pub progress: AntichainProgress,
    pub goals: SearchGoals,
    /// The propositions that test for the presence of a message.
    of_network: PropositionSet,
    /// A node in which the model failed.
    pub error: Option<(NodeId, Box<ModelError>)>,
    /// End at the first violation, instead of deciding the other target tests too.
    pub stops_at_violation: bool,
}

impl AntichainSearch {
    /// `expanders` has one entry for each thread.
    pub fn new(
        expanders: Vec<Box<dyn MonotoneExpander>>,
        initial: &[Vec<Code>],
        goals: SearchGoals,
        of_network: PropositionSet,
    ) -> Self {
        let create_worker = |expander| AntichainWorker {
            expander,
            steps: StepCounts::default(),
            successors: Vec::new(),
            candidates: Vec::new(),
            parents: Vec::new(),
            outside: Vec::new(),
            discoveries: Vec::new(),
            error: None,
        };
        let mut workers = Vec::from_iter(expanders.into_iter().map(create_worker));
        let mut store = AntichainStore::new(initial[0].len(), workers[0].expander.list_key_slots());
        for state in initial {
            store.insert(state, NodeId::NONE, 0, NodeId(0), &mut *workers[0].expander);
        }
        let progress = AntichainProgress {
            queue: BTreeMap::new(),
            batch: Vec::new(),
            first_new: NodeId(0),
            level_lens: vec![0],
            discoveries: vec![None; goals.target_tests.len()],
            outside: 0,
        };
        Self { store, workers, progress, goals, of_network, error: None, stops_at_violation: false }
    }

    /// The number of nodes that were maximal at the end of the batch that created them.
    pub fn count_states(&self) -> usize {
        self.progress.level_lens.iter().sum::<u64>() as usize
    }

    pub fn count_transitions(&self) -> u64 {
        self.workers.iter().map(|worker| worker.steps.transitions).sum()
    }

    pub fn get_totals(&self) -> Totals {
        Totals { outside: self.progress.outside, ..Totals::sum_steps(self.workers.iter().map(|worker| &worker.steps)) }
    }

    /// The greatest depth of any batch so far.
    pub fn get_depth(&self) -> usize {
        self.progress.level_lens.len() - 1
    }

    pub fn is_violated(&self) -> bool {
        self.goals.violations.iter().any(|&index| self.progress.discoveries[index].is_some())
    }

    /// A depth is first reached only when the queue has nothing shallower. By then every node that was created
    /// before the previous depth was reached is expanded or covered, so by induction the search is exhaustive to the
    /// previous depth.
    pub fn get_frontier(&self) -> Frontier {
        let AntichainProgress { queue, batch, level_lens, .. } = &self.progress;
        let queued = queue.values().flatten().chain(batch).filter(|&&id| self.store.get_info(id).is_maximal);
        let get_len = |back: usize| level_lens.len().checked_sub(back).map_or(1, |depth| level_lens[depth].max(1));
        Frontier {
            exhaustive_depth: self.get_depth().checked_sub(1),
            states: queued.count() as u64,
            growth_factor: get_len(2) as f64 / get_len(3) as f64,
        }
    }

    /// The slots that took new values in the last quarter of the nodes, the one with the most values first.
    pub fn list_growing_slots(&self) -> Vec<usize> {
        let len = self.store.id_bound().0;
        let find_maxima = |ids: std::ops::Range<u32>| {
            // Codes are dense and ascending, so a sample approximates the number of values.
            let sample = ids.step_by(1 + len as usize / GROWTH_SAMPLE_LEN).map(|id| self.store.get_state(NodeId(id)));
            let mut maxima = vec![Code(0); self.store.width];
            sample.for_each(|state| {
                maxima.iter_mut().zip(state).for_each(|(maximum, &code)| *maximum = code.max(*maximum))
            });
            maxima
        };
        let split = len - len / 4;
        let earlier = find_maxima(0..split);
        let later = find_maxima(split..len);
        let mut slots = Vec::from_iter((0..self.store.width).filter(|&slot| later[slot] > earlier[slot]));
        slots.sort_by_key(|&slot| Reverse(later[slot]));
        slots
    }

    /// The target tests without a discovery, and those at the indices that `is_reopened` accepts.
    pub fn list_open_tests(&self, is_reopened: impl Fn(usize) -> bool) -> OpenTests {
        let tests = self.goals.target_tests.iter().copied().enumerate();
        let tests = Vec::from_iter(
            tests.filter(|&(index, _)| self.progress.discoveries[index].is_none() || is_reopened(index)),
        );
        let boundary = self.goals.boundary;
        let requested =
            tests.iter().map(|&(_, test)| test).chain([boundary]).map(PropositionTest::propositions).collect();
        OpenTests { tests, boundary, requested, of_network: self.of_network }
    }

    /// Does a bounded amount of work. Returns the ending once there is one.
    pub fn advance(&mut self, monitor: &LimitMonitor) -> Option<Ending> {
        if self.error.is_some() {
            return Some(Ending::Failed);
        }
        if self.progress.batch.is_empty()
            && let Some(ending) = self.start_batch(monitor)
        {
            return Some(ending);
        }
        let stored = self.count_states() + (self.store.id_bound().0 - self.progress.first_new.0) as usize;
        let Some(remaining) = self.goals.max_states.checked_sub(stored) else {
            return Some(Ending::Cut(Limit::States(self.goals.max_states as u64)));
        };
        // Shorter phases near the state limit keep the overshoot small.
        self.run_phase((remaining / 8).clamp(1, MAX_PHASE_LEN), monitor).err().map(Ending::Cut)
    }

    /// Calls `on_batch` between two batches, where the counts do not depend on the threads.
    pub(super) fn report_batch(&self, on_batch: &mut dyn FnMut(LevelSummary) -> bool) -> bool {
        self.progress.batch.is_empty() && self.error.is_none() && {
            let depths = Vec::from_iter(self.progress.discoveries.iter().map(|it| it.map(|_| self.get_depth())));
            on_batch(LevelSummary {
                is_shrinking: false,
                states: self.count_states(),
                transitions: self.count_transitions(),
                depths: &depths,
            })
        }
    }

    /// Queues the nodes that the last batch created, and takes the next batch unless the search has ended.
    fn start_batch(&mut self, monitor: &LimitMonitor) -> Option<Ending> {
        let store = &self.store;
        let progress = &mut self.progress;
        for id in (progress.first_new.0..store.id_bound().0).map(NodeId).filter(|&id| store.get_info(id).is_maximal) {
            let message_count = self.workers[0].expander.count_messages(store.get_state(id));
            let priority = (store.get_info(id).depth, Reverse(message_count));
            progress.queue.entry(priority).or_default().push(id);
            *progress.level_lens.last_mut().expect("there is a level 0") += 1;
        }
        progress.first_new = store.id_bound();
        let is_decided =
            self.goals.liveness.is_empty() && !progress.discoveries.is_empty() && !progress.discoveries.contains(&None);
        while let Some(mut entry) = self.progress.queue.first_entry() {
            entry.get_mut().retain(|&id| self.store.get_info(id).is_maximal);
            if !entry.get().is_empty() {
                break;
            }
            entry.remove();
        }
        let cost = self.count_states().max(self.workers[0].expander.count_handler_calls()) * RELATIVE_COST;
        match monitor.check_violation_limit(cost).filter(|_| self.is_violated()) {
            _ if self.progress.queue.is_empty() => return Some(Ending::Exhausted),
            _ if is_decided || self.stops_at_violation && self.is_violated() => return Some(Ending::Decided),
            Some(limit) => return Some(Ending::Cut(limit)),
            None => {}
        }
        let progress = &mut self.progress;
        let depth;
        ((depth, _), progress.batch) = progress.queue.pop_first()?;
        progress.level_lens.resize(progress.level_lens.len().max(depth as usize + 1), 0);
        None
    }

    /// Expands up to `len` nodes of the batch, and stores their successors.
    fn run_phase(&mut self, len: usize, monitor: &LimitMonitor) -> Result<(), Limit> {
        let open = self.list_open_tests(|_| false);
        let state_count = self.count_states();
        let depth = self.get_depth();
        let Self { store, workers, progress, .. } = self;
        monitor.reserve(store.estimate_growth(8 * len))?;
        let nodes = progress.batch.split_off(progress.batch.len().saturating_sub(len));
        let jobs = Vec::from_iter(nodes.chunks(JOB_LEN));
        let unfinished = parallel::until_break(workers, &jobs, |worker, job| {
            if monitor.poll(|| state_count, depth).is_err() {
                return ControlFlow::Break(());
            }
            for &node in *job {
                if let Err(error) = worker.visit(node, store, &open) {
                    worker.error.get_or_insert((node, error));
                }
            }
            ControlFlow::Continue(())
        });
        nodes.iter().for_each(|&node| store.get_info_mut(node).is_expanded = true);
        for &node in unfinished.iter().copied().copied().flatten() {
            store.get_info_mut(node).is_expanded = false;
            progress.batch.push(node);
        }
        for worker in workers {
            for (state, parent) in worker.candidates.chunks_exact(store.width).zip(worker.parents.drain(..)) {
                let depth = store.get_info(parent).depth + 1;
                store.insert(state, parent, depth, progress.first_new, &mut *worker.expander);
            }
            worker.candidates.clear();
            progress.outside += worker.outside.len() as u64;
            worker.outside.drain(..).for_each(|node| store.get_info_mut(node).is_outside = true);
            for (index, discovery) in worker.discoveries.drain(..) {
                progress.discoveries[index].get_or_insert(discovery);
            }
            self.error = self.error.take().or(worker.error.take());
        }
        if unfinished.is_empty() || self.error.is_some() { Ok(()) } else { monitor.poll(|| state_count, depth) }
    }
}
