//! Takes over from the breadth-first search, and raises the depth bound until no state is left at it.

use super::frontier::{ActionPath, Block, FrontierWriter};
use super::replay::PathReplayer;
use super::schedule::Schedule;
use super::worker::{Counts, Iteration, SharedCount, Stop, Worker};
use crate::failure::catch;
use crate::limits::Limit;
use crate::plain::bfs::{Bfs, PlainSearch};
use crate::plain::explored::{ExploredStates, Summary};
use crate::report::{Ending, Frontier};
use crate::search::graph::EdgeLog;
use crate::space::prepared::Searchable;
use crate::storage::depth_table::{DepthTable, STORED_BITS, get_key};
use crate::storage::parallel::for_each_mut;
use crate::storage::store::StateId;
use std::sync::Mutex;

/// An iteration that multiplies the states by more than this may never end.
const MAX_GROWTH: usize = 128;

pub struct DfsResult {
    /// `None` if the breadth-first search must start again.
    pub summary: Option<Summary>,
    /// Each a claim's index, and a path to a state that violates or satisfies it.
    pub discoveries: Vec<(usize, ActionPath)>,
}

struct Dfs<'a, 'b, M: Searchable> {
    search: &'a PlainSearch<'a, M>,
    explored: &'b mut ExploredStates<'a, M>,
    table: DepthTable,
    workers: Vec<Worker<M::State>>,
    roots: Mutex<Vec<Block>>,
    root_depth: u16,
    open_claims: Vec<usize>,
    discoveries: Vec<(usize, ActionPath)>,
    summary: Summary,
    /// The sizes of the level before the roots', and of theirs.
    level_lens: [usize; 2],
}

/// Continues the search from the start of the current level of `bfs`, whose visited set it takes.
pub fn run_dfs<M: Searchable>(bfs: &mut Bfs<M>) -> DfsResult {
    let mut dfs = match Dfs::take_over(bfs) {
        Ok(dfs) => dfs,
        Err(stop) => {
            let summary = if let Stop::Limit(limit) = stop { Some(bfs.summarize(Ending::Cut(limit))) } else { None };
            return DfsResult { summary, discoveries: Vec::new() };
        }
    };
    let ending = match dfs.run() {
        Ok(ending) => ending,
        Err(Stop::Limit(limit)) => Ending::Cut(limit),
        Err(Stop::Violation(index, path)) => return DfsResult { summary: None, discoveries: vec![(index, path)] },
        Err(Stop::NeedsBfs) => return DfsResult { summary: None, discoveries: Vec::new() },
    };
    dfs.collect_examples();
    let is_level_done = matches!(ending, Ending::Cut(Limit::Depth(_)));
    let frontier = Frontier {
        exhaustive_depth: Some(usize::from(dfs.root_depth) - usize::from(!is_level_done)),
        states: if is_level_done { 0 } else { dfs.level_lens[1] as u64 },
        growth_factor: dfs.level_lens[1] as f64 / dfs.level_lens[0].max(1) as f64,
    };
    let summary = Summary { ending, frontier, fingerprint_bits: Some(STORED_BITS), ..dfs.summary };
    DfsResult { summary: Some(summary), discoveries: dfs.discoveries }
}

/// The paths to the states of the current level. The tree has no keys, so each state is rebuilt.
fn encode_level<M: Searchable>(bfs: &Bfs<M>) -> Result<Vec<Block>, Stop> {
    let mut writer = FrontierWriter::default();
    let mut replayer = PathReplayer::new();
    let mut actions = Vec::new();
    for id in bfs.frontier.clone().map(|index| StateId(index as u32)) {
        bfs.search.monitor.poll(|| bfs.explored.tree.state_count(), bfs.depth).map_err(Stop::Limit)?;
        let path = bfs.explored.tree.get_path(id);
        let state = replayer.rebuild_state(&bfs.explored, &path, &mut actions).ok_or(Stop::NeedsBfs)?;
        let key = bfs.explored.identity.recompute_key(&state, bfs.explored.get_tag(id))?;
        writer.push(get_key(key.fingerprint.bits()), &path[..bfs.depth], path[bfs.depth]);
    }
    Ok(writer.take_blocks())
}

/// Whether both threads are done. One's violation takes precedence over another's limit.
fn merge_results(first: Result<bool, Stop>, second: Result<bool, Stop>) -> Result<bool, Stop> {
    match (first, second) {
        (Err(violation @ Stop::Violation(..)), _) | (_, Err(violation @ Stop::Violation(..))) => Err(violation),
        (first, second) => Ok(first? & second?),
    }
}

/// Keeps one shortest path for each claim's index.
fn retain_shortest(examples: &mut Vec<(usize, ActionPath)>) {
    examples.sort_by_key(|(index, path)| (*index, path.len()));
    examples.dedup_by_key(|(index, _)| *index);
}

impl<'a, 'b, M: Searchable> Dfs<'a, 'b, M> {
    fn take_over(bfs: &'b mut Bfs<'a, M>) -> Result<Self, Stop> {
        let root_depth = u16::try_from(bfs.depth).map_err(|_| Stop::NeedsBfs)?;
        let roots = catch(|| encode_level(bfs)).unwrap_or(Err(Stop::NeedsBfs))?;
        let table = DepthTable::with_capacity(2 * bfs.explored.tree.state_count());
        let table = table.map_err(|_| Stop::Limit(bfs.search.monitor.memory_limit()))?;
        // No later insertion is at so small a depth, so the true depths of the earlier levels are not needed.
        for shard in bfs.shards.drain(..) {
            shard.list_fingerprints().for_each(|fingerprint| _ = table.insert(fingerprint, root_depth));
        }
        bfs.explored.snapshots.clear();
        bfs.edges = EdgeLog::default();
        Ok(Self {
            search: bfs.search,
            table,
            workers: Vec::from_iter((0..bfs.search.thread_count).map(|_| Worker::new())),
            roots: Mutex::new(roots),
            root_depth,
            open_claims: bfs.open_claims.clone(),
            discoveries: Vec::new(),
            summary: bfs.summarize(Ending::Exhausted),
            level_lens: bfs.level_lens,
            explored: &mut bfs.explored,
        })
    }

    fn run(&mut self) -> Result<Ending, Stop> {
        let mut schedule = Schedule::new::<M::State>();
        loop {
            let depth_room = self.search.max_depth.map_or(usize::MAX, |limit| limit - usize::from(self.root_depth));
            let growth_factor = self.level_lens[1] as f64 / self.level_lens[0] as f64;
            let level_count = schedule.get_increment(growth_factor).min(depth_room.max(1));
            let earlier_state_count = self.summary.state_count;
            let root_count = self.level_lens[1];
            let counts = self.run_iteration(level_count)?;
            if counts.refutes_grading(self.search) {
                return Err(Stop::NeedsBfs);
            }
            if depth_room == 0 && counts.level_lens[1] > 0 {
                self.summary.state_count = earlier_state_count;
                return Ok(Ending::Cut(Limit::Depth(self.root_depth.into())));
            }
            self.summary.transition_count += counts.transitions;
            self.summary.outside_count += counts.outside;
            for &len in &counts.level_lens[1..] {
                if len == 0 {
                    return Ok(Ending::Exhausted);
                }
                self.level_lens = [self.level_lens[1], len as usize];
                self.root_depth += 1;
                self.summary.depth = self.root_depth.into();
            }
            // Long paths that share few states are cheaper to replay from the breadth-first search's snapshots.
            if self.workers.iter().map(|worker| worker.replayer.step_count).sum::<u64>()
                > 2 * self.summary.transition_count
            {
                return Err(Stop::NeedsBfs);
            }
            let expanded_count = self.summary.state_count - earlier_state_count + root_count - self.level_lens[1];
            schedule.record_iteration(&counts, expanded_count, self.root_depth);
            self.collect_examples();
        }
    }

    /// Expands the states of `level_count` levels, from the roots' on. Those of the next level become the roots.
    fn run_iteration(&mut self, level_count: usize) -> Result<Counts, Stop> {
        let PlainSearch { monitor, thread_count, .. } = *self.search;
        let depth_bound = self.root_depth.checked_add(level_count as u16).ok_or(Stop::NeedsBfs)?;
        let mut total = Counts { level_lens: vec![0; level_count + 1], ..Counts::default() };
        self.workers.iter_mut().for_each(|worker| worker.counts = total.clone());
        // Which states lie within the user's limit is defined by the breadth-first order.
        let state_limit = monitor.get_remaining_states(0).min(MAX_GROWTH * self.summary.state_count);
        loop {
            let iteration = Iteration {
                search: self.search,
                explored: self.explored,
                table: &self.table,
                open_claims: &self.open_claims,
                roots: &self.roots,
                root_depth: self.root_depth,
                depth_bound,
                state_count: SharedCount(self.summary.state_count.into()),
                max_state_count: self.table.capacity().min(state_limit + 1),
                is_stopped: false.into(),
            };
            for_each_mut(&mut self.workers, thread_count, &|worker| worker.resume(&iteration));
            self.summary.state_count = iteration.state_count.0.into_inner();
            let results = self.workers.iter_mut().map(|worker| std::mem::replace(&mut worker.result, Ok(false)));
            let is_done = results.fold(Ok(true), merge_results)?;
            if self.summary.state_count > state_limit {
                return Err(Stop::NeedsBfs);
            }
            if is_done {
                break;
            }
            let poll = || monitor.poll(|| self.summary.state_count, self.root_depth.into());
            self.table.grow(thread_count, monitor, &poll).map_err(Stop::Limit)?;
            self.explored.identity.thin_samples(self.summary.state_count);
        }
        self.roots = Mutex::new(Vec::from_iter(self.workers.iter_mut().flat_map(|worker| worker.writer.take_blocks())));
        for Worker { counts, .. } in &self.workers {
            total.level_lens.iter_mut().zip(&counts.level_lens).for_each(|(total, len)| *total += len);
            total.transitions += counts.transitions;
            total.outside += counts.outside;
            total.has_unequal_paths |= counts.has_unequal_paths;
            total.repeated_steps += counts.repeated_steps;
        }
        Ok(total)
    }

    /// After a whole iteration, the shortest path that any thread has found is a shortest one.
    fn collect_examples(&mut self) {
        let mut examples = Vec::from_iter(self.workers.iter_mut().flat_map(|worker| worker.examples.drain(..)));
        retain_shortest(&mut examples);
        self.open_claims.retain(|open| examples.iter().all(|(index, _)| index != open));
        self.discoveries.append(&mut examples);
    }
}
