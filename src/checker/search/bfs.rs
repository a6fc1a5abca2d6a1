//! Level-synchronous breadth-first search, so that every discovery has minimal depth.
//!
//! A level is processed in phases. Between two phases no worker runs, and the search can write a checkpoint or
//! exchange states with other processes.

use super::abort::Abort;
use super::bfs_checkpoint::{BfsSummary, Position};
use super::capacity::CapacityManager;
use super::checkpoint::Checkpointer;
use super::distributed::batches::{ReceivedBatches, StateBatch};
use super::distributed::group::ProcessGroup;
use super::explored::ExploredSpace;
use super::goals::SearchGoals;
use super::worker::{LevelGoals, RetryReason};
use crate::failure::{Cause, CheckpointProblem};
use crate::limits::Limit;
use crate::limits::monitor::LimitMonitor;
use crate::property::proposition::PropositionTest;
use crate::report::{Ending, Frontier, Growth};
use crate::space::traits::Space;
use crate::storage::interner::Code;
use crate::storage::parallel;
use crate::storage::store::{SPAN_LEN, Span};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The number of spans that a process expands between two exchanges, which bounds the states in transit.
const SPANS_PER_EXCHANGE: usize = 96;
/// The path to a violation is found by expanding the levels before it again. That takes at most this many times as
/// long as the search did, which is reserved from the time limit.
const PATH_COST_FACTOR: f64 = 1.5;

/// Thread count, limit monitor, checkpointer and process group of one search.
pub struct SearchContext<'a> {
    pub threads: usize,
    pub monitor: &'a LimitMonitor,
    pub checkpointer: Option<Checkpointer>,
    pub group: Option<ProcessGroup>,
}

pub struct SearchResult {
    pub explored: ExploredSpace,
    pub group: Option<ProcessGroup>,
    pub ending: Ending,
    /// The state count, summed over all processes.
    pub states: usize,
    /// The depth at which each target test first passed.
    pub depths: Vec<Option<usize>>,
    pub growth: Vec<Growth>,
    pub frontier: Option<Frontier>,
}

/// The status of one process, or of all, after a phase.
#[derive(Clone, Serialize, Deserialize)]
struct Status {
    states: usize,
    depths: Vec<Option<usize>>,
    limit: Option<Limit>,
    depth: usize,
    /// The state counts of the previous, the current and the next level.
    level_lens: [usize; 3],
    unexpanded_len: usize,
    has_error: bool,
    is_lost: bool,
}

impl Status {
    fn merge(self, other: Self) -> Self {
        Self {
            states: self.states + other.states,
            depths: self.depths.iter().zip(other.depths).map(|(own, other)| own.or(other)).collect(),
            limit: self.limit.or(other.limit),
            depth: self.depth,
            level_lens: std::array::from_fn(|index| self.level_lens[index] + other.level_lens[index]),
            unexpanded_len: self.unexpanded_len + other.unexpanded_len,
            has_error: self.has_error || other.has_error,
            is_lost: self.is_lost || other.is_lost,
        }
    }

    fn has_unexpanded(&self) -> bool {
        self.unexpanded_len > 0
    }

    fn has_next_level(&self) -> bool {
        self.level_lens[2] > 0
    }

    fn get_frontier(&self) -> Frontier {
        let [previous, current, next] = self.level_lens;
        let [earlier, later] = if self.has_unexpanded() { [previous, current] } else { [current, next] };
        Frontier {
            exhaustive_depth: self.depth.checked_sub(self.has_unexpanded().into()),
            states: (self.unexpanded_len + next) as u64,
            growth_factor: later as f64 / earlier.max(1) as f64,
        }
    }

    fn get_ending(&self, goals: &SearchGoals, monitor: &LimitMonitor) -> Option<Ending> {
        let is_decided = goals.liveness.is_empty() && !self.depths.is_empty() && !self.depths.contains(&None);
        let is_violated = goals.violations.iter().any(|&index| self.depths[index].is_some());
        // A distributed search checks its state limit only here.
        let too_many = (self.states > goals.max_states).then_some(Limit::States(goals.max_states as u64));
        match self.limit.or(too_many) {
            None if self.has_unexpanded() => None,
            _ if self.has_error => Some(Ending::Failed),
            Some(limit) => Some(Ending::Cut(limit)),
            None if !self.has_next_level() => Some(Ending::Exhausted),
            None if is_decided => Some(Ending::Decided),
            None if self.depth >= goals.max_depth => Some(Ending::Cut(Limit::Depth(goals.max_depth))),
            None => monitor.check_violation_limit(self.states).filter(|_| is_violated).map(Ending::Cut),
        }
    }
}

struct Bfs<'a> {
    explored: ExploredSpace,
    position: Position,
    capacity_manager: CapacityManager<'a>,
    goals: &'a SearchGoals,
    checkpointer: Option<Checkpointer>,
    group: Option<ProcessGroup>,
}

/// The progress of a search after a level.
pub struct LevelSummary<'a> {
    /// The next level is smaller than this one, so the search is probably past its middle.
    pub is_shrinking: bool,
    pub states: usize,
    pub transitions: u64,
    pub depths: &'a [Option<usize>],
}

/// `on_level` returns whether it has decided, by other means, the liveness claims and every target test that
/// has no discovery.
pub fn search(
    space: Arc<dyn Space>,
    initial: Vec<Vec<Code>>,
    goals: &SearchGoals,
    context: SearchContext,
    on_level: &mut dyn FnMut(LevelSummary) -> bool,
) -> Result<SearchResult, Abort> {
    let monitor = context.monitor;
    let mut bfs = Bfs::start(space, &initial, goals, context)?;
    drop(initial);
    let mut last_grown = vec![(0, 0); bfs.capacity_manager.layout_sizes.len()];
    let start_time = Instant::now();
    let mut discovery_times = Vec::new();
    let (ending, status) = loop {
        let depth = bfs.explored.depth();
        let status = bfs.run_phase()?;
        let violation_count = goals.violations.iter().filter(|&&index| status.depths[index].is_some()).count();
        discovery_times.resize(violation_count, start_time.elapsed());
        monitor.set_reserved_time(discovery_times.iter().sum::<Duration>().mul_f64(PATH_COST_FACTOR));
        bfs.check_storage()?;
        for (last, size) in last_grown.iter_mut().zip(bfs.explored.space.slot_sizes()) {
            if size > last.1 {
                *last = (depth, size);
            }
        }
        let mut ending = status.get_ending(goals, monitor);
        if ending.is_none() && !status.has_unexpanded() {
            let summary = LevelSummary {
                is_shrinking: status.level_lens[2] < status.level_lens[1],
                states: status.states,
                transitions: bfs.explored.count_transitions(),
                depths: &status.depths,
            };
            ending = on_level(summary).then_some(Ending::Decided);
        }
        // A checkpoint would record the failing states as expanded.
        let may_save = |checkpointer: &&mut Checkpointer| {
            !status.has_error && !status.is_lost && (ending.is_some() || checkpointer.due <= Instant::now())
        };
        if let Some(checkpointer) = bfs.checkpointer.as_mut().filter(may_save) {
            checkpointer.save_bfs(&bfs.explored, &bfs.position)?;
        }
        let is_level_done = !status.has_unexpanded() && !status.has_error && status.limit.is_none();
        if is_level_done && status.has_next_level() && depth < goals.max_depth {
            bfs.position.unexpanded = bfs.explored.begin_level();
        }
        if let Some(ending) = ending {
            break (ending, status);
        }
    };
    monitor.set_reserved_time(Duration::ZERO);
    let Bfs { mut explored, group, .. } = bfs;
    explored.deadline = monitor.get_deadline();
    if status.is_lost {
        explored.mark_states_lost();
    }
    let growth = if let Ending::Cut(_) = ending { find_growing_slots(&explored, &last_grown) } else { Vec::new() };
    let frontier = matches!(ending, Ending::Cut(_)).then(|| status.get_frontier());
    // The level after the depth limit is stored, but not checked.
    let states = status.states - if status.depth >= goals.max_depth { status.level_lens[2] } else { 0 };
    Ok(SearchResult { explored, group, ending, states, depths: status.depths, growth, frontier })
}

/// The slots that took new values in the last quarter of the search, largest first.
fn find_growing_slots(explored: &ExploredSpace, last_grown: &[(usize, usize)]) -> Vec<Growth> {
    let recent_depth = explored.depth() - explored.depth().div_ceil(4);
    let slots = (0..last_grown.len()).filter(|&slot| last_grown[slot].0 >= recent_depth && last_grown[slot].1 > 1);
    let mut growth: Vec<_> = slots.filter_map(|slot| explored.space.describe_growth(slot)).collect();
    growth.sort_by_key(|growth| std::cmp::Reverse(growth.distinct));
    growth
}

impl<'a> Bfs<'a> {
    fn start(
        space: Arc<dyn Space>,
        initial: &[Vec<Code>],
        goals: &'a SearchGoals,
        context: SearchContext<'a>,
    ) -> Result<Self, Abort> {
        let SearchContext { threads, monitor, mut checkpointer, group } = context;
        let start_time = Instant::now();
        let saved = checkpointer.as_mut().map(Checkpointer::find::<BfsSummary>).transpose()?.flatten();
        let spill = checkpointer.as_ref().map(|checkpointer| checkpointer.directory().to_owned());
        let mut capacity_manager = CapacityManager {
            monitor,
            layout_sizes: space.slot_sizes(),
            spill,
            prefers_low_memory: group.is_some(),
            storage_error: None,
        };
        let mut explored = ExploredSpace::new(space, 2 * initial.len(), threads, goals.boundary)
            .map_err(|_| monitor.memory_limit())?;
        explored
            .workers
            .iter_mut()
            .for_each(|worker| worker.partitioner = group.as_ref().map(ProcessGroup::create_partitioner));
        let is_resumed = saved.is_some();
        let position = match checkpointer.as_mut().zip(saved) {
            Some((checkpointer, saved)) => {
                let capacity = saved.summary.id_bound() + saved.summary.id_bound() / 8 + explored.store.capacity();
                if let Err(limit) = monitor.reserve(explored.store.estimate_bytes(capacity)) {
                    capacity_manager.spill_states(&mut explored, limit)?;
                }
                capacity_manager.rebuild(&mut explored, capacity)?;
                checkpointer.restore_bfs(saved, &mut explored)?
            }
            None => Position {
                unexpanded: explored.seed(initial, group.as_ref()),
                depths: vec![None; goals.target_tests.len()],
            },
        };
        let mut bfs = Self { explored, position, capacity_manager, goals, checkpointer, group };
        if is_resumed {
            bfs.validate_labels()?;
            monitor.exclude_time(start_time.elapsed());
        }
        Ok(bfs)
    }

    /// Evaluates the conditions again on every state that a checkpoint has expanded. A condition is a closure, and
    /// may depend on settings that the identity of the search does not cover.
    fn validate_labels(&mut self) -> Result<(), Cause> {
        let last_depth = self.explored.depth();
        // A discovery in a span that was interrupted is not covered by the checksum, so it must be made again.
        self.position.depths.iter_mut().filter(|depth| **depth == Some(last_depth)).for_each(|depth| *depth = None);
        let unexpanded = HashSet::<&Span>::from_iter(&self.position.unexpanded);
        let checksum = AtomicU64::new(0);
        for depth in 0..=last_depth {
            let level_goals = self.get_level_goals(depth);
            let spans =
                Vec::from_iter(self.explored.level(depth).iter().copied().filter(|it| !unexpanded.contains(it)));
            let ExploredSpace { store, workers, .. } = &mut self.explored;
            workers.iter_mut().for_each(|worker| worker.counters.found.clear());
            parallel::for_each(workers, &spans, |worker, &span| {
                checksum.fetch_add(worker.relabel(store, span, &level_goals), Relaxed);
            });
        }
        match self.checkpointer.as_ref().filter(|_| checksum.into_inner() != self.explored.totals().label_checksum) {
            Some(checkpointer) => Err(checkpointer.wrap_error(CheckpointProblem::OtherSearch)),
            None => Ok(()),
        }
    }

    /// Fails if the states could not be spilled or repacked, which must not pass for a search that can be resumed.
    fn check_storage(&mut self) -> Result<(), Cause> {
        match self.checkpointer.as_ref().zip(self.capacity_manager.storage_error.take()) {
            Some((checkpointer, error)) => Err(checkpointer.wrap_error(error)),
            None => Ok(()),
        }
    }

    fn get_level_goals(&self, depth: usize) -> LevelGoals {
        let goals = self.goals;
        let target_tests = goals.target_tests.iter().copied().enumerate();
        let target_tests: Vec<_> =
            target_tests.filter(|&(index, _)| self.position.depths[index].is_none_or(|it| it >= depth)).collect();
        let liveness = goals.liveness.iter().flat_map(|&(trigger, goal)| [trigger, goal]);
        let requested =
            target_tests.iter().map(|&(_, test)| test).chain(liveness).map(PropositionTest::propositions).collect();
        LevelGoals { requested, target_tests, boundary: goals.boundary, liveness: goals.liveness.clone() }
    }

    fn run_phase(&mut self) -> Result<Status, Abort> {
        let Position { unexpanded, .. } = &mut self.position;
        let mut spans = unexpanded
            .split_off(self.group.as_ref().map_or(0, |_| unexpanded.len().saturating_sub(SPANS_PER_EXCHANGE)));
        let mut limit = self.visit(&mut spans).err();
        self.position.unexpanded.extend(spans);
        let depth = self.explored.depth();
        let explored = &mut self.explored;
        for index in explored.workers.iter_mut().flat_map(|worker| worker.counters.found.drain(..)) {
            self.position.depths[index] = Some(depth);
        }
        if let Some(group) = &mut self.group {
            let received = group.exchange_batches()?;
            limit = limit.or(self.store_received(&received)?);
        }
        let explored = &self.explored;
        let mut status = Status {
            states: explored.store.len(),
            depths: self.position.depths.clone(),
            limit,
            depth,
            level_lens: explored.count_last_levels(),
            unexpanded_len: self.position.unexpanded.iter().map(|span| span.len()).sum(),
            has_error: explored.list_errors().next().is_some(),
            is_lost: explored.is_lost(),
        };
        if let Some(group) = &mut self.group {
            status = group.gather(status)?.into_iter().reduce(Status::merge).ok_or(Limit::ProcessLost)?;
            self.position.depths.clone_from(&status.depths);
            self.capacity_manager.monitor.set_remote_state_count(status.states - explored.store.len());
        }
        Ok(status)
    }

    /// Expands `spans`, leaving in it those that a limit or a due checkpoint interrupts.
    fn visit(&mut self, spans: &mut Vec<Span>) -> Result<(), Limit> {
        let depth = self.explored.depth();
        let level_goals = self.get_level_goals(depth);
        let monitor = self.capacity_manager.monitor;
        // Guarantees progress however soon the checkpoint is due.
        let deadline = self
            .checkpointer
            .as_ref()
            .map(|checkpointer| checkpointer.due.max(Instant::now() + LimitMonitor::POLL_INTERVAL));
        let is_paused = || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        while !spans.is_empty() && !is_paused() {
            let ExploredSpace { store, workers, .. } = &mut self.explored;
            let left = self.group.as_ref().map_or(self.goals.max_states.saturating_sub(store.len()), |_| usize::MAX);
            store.allow(left);
            // Near the state limit, several threads would only reserve each other's last ids.
            let threads = if left < SPAN_LEN * workers.len() { 1 } else { workers.len() };
            let unexpanded = parallel::until_break(&mut workers[..threads], spans, |worker, &span| {
                if monitor.poll(|| store.id_bound(), depth).is_err() || is_paused() {
                    return ControlFlow::Break(());
                }
                worker.retry_reason = worker.visit(store, span, &level_goals).err();
                worker.retry_reason.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
            });
            *spans = unexpanded.into_iter().copied().collect();
            let retry_reasons = self.collect();
            if spans.is_empty() {
                break;
            }
            if let Err(limit) = monitor.poll(|| self.explored.store.len(), depth) {
                self.capacity_manager.spill_states(&mut self.explored, limit)?;
            }
            if left == 0 && retry_reasons == [RetryReason::Full] {
                return Err(Limit::States(self.explored.store.len() as u64));
            }
            self.capacity_manager
                .ensure_capacity(&mut self.explored, retry_reasons.contains(&RetryReason::Overflow))?;
        }
        Ok(())
    }

    /// Collects the workers' output before the layout can change, and returns their retry reasons.
    fn collect(&mut self) -> Vec<RetryReason> {
        let ExploredSpace { store, workers, .. } = &mut self.explored;
        for worker in workers.iter_mut() {
            store.collect(&mut worker.allocator);
            let partitions = worker.partitioner.iter_mut().flat_map(|partitioner| &mut partitioner.partitions);
            for (partition, batches) in partitions.zip(self.group.iter_mut().flat_map(|group| &mut group.batches)) {
                batches.extend(
                    (!partition.is_empty())
                        .then(|| StateBatch { layout: store.layout().clone(), states: std::mem::take(partition) }),
                );
            }
        }
        workers.iter_mut().filter_map(|worker| worker.retry_reason.take()).collect()
    }

    /// Stores the received states. Returns the limit that prevented it, if any.
    fn store_received(&mut self, received: &ReceivedBatches) -> Result<Option<Limit>, Cause> {
        let mut fragments = received.split_into_fragments(self.explored.workers.len());
        let mut overflowed = !self.explored.store.layout().fits(&self.explored.space.slot_sizes());
        while !fragments.is_empty() && !self.explored.is_lost() {
            if let Err(limit) =
                self.capacity_manager.ensure_capacity(&mut self.explored, std::mem::take(&mut overflowed))
            {
                return Ok(Some(limit));
            }
            let (ExploredSpace { store, workers, .. }, Some(group)) = (&mut self.explored, &self.group) else { break };
            store.allow(usize::MAX);
            let unexpanded = parallel::until_break(workers, &fragments, |worker, &fragment| {
                let states = received
                    .unpack(fragment, group.rank(), &group.translations, store.layout())
                    .ok_or(RetryReason::Overflow);
                worker.retry_reason = states.and_then(|states| worker.store_received(store, &states)).err();
                worker.retry_reason.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
            });
            fragments = unexpanded.into_iter().copied().collect();
            if self.collect().contains(&RetryReason::Overflow) {
                return Err(Cause::ProcessesDiffer);
            }
        }
        Ok(None)
    }
}
