//! The level-synchronous loop of a plain search.
//!
//! A level is split into chunks, and a batch of chunks passes three phases: expansion in parallel,
//! lookup in parallel, and numbering in order. No result depends on the number of threads.

use super::chunk::{Batch, Chunk, FairnessTest, Interruption};
use super::explored::{ExploredStates, Summary};
use super::grading::GradingCheck;
use super::identity::{StateIdentity, StorageMode};
use super::lookup::{insert_candidates, resolve_edges};
use super::options::PlainOptions;
use super::tree::{Link, MAX_ACTION_COUNT, MAX_CHUNK_LEN, SearchTree, Snapshot, UNEXPLORED};
use super::visited::{Shard, create_shards, get_shard_index};
use crate::failure::{Cause, catch};
use crate::limits::Limit;
use crate::limits::monitor::LimitMonitor;
use crate::property::claim::{Claim, Kind};
use crate::report::{Ending, Frontier};
use crate::search::graph::EdgeLog;
use crate::space::prepared::{PreparedModel, Searchable};
use crate::space::traits::StepEncoding;
use crate::storage::parallel::for_each_mut;
use crate::storage::store::{MAX_CAPACITY, Span, StateId};
use stateright::Model;
use std::ops::Range;
use std::sync::Arc;

const TRANSITIONS_PER_CHUNK: usize = 4096;
/// A batch has between these many chunks for each thread. Larger batches start threads less often.
const CHUNKS_PER_THREAD: Range<usize> = 16..64;
/// A batch has one chunk for this many stored states, which keeps its buffers near one byte a state.
const STATES_PER_CHUNK: usize = 150_000;
/// The assumed size of a state that owns heap memory.
const HEAP_STATE_BYTES: usize = 512;
/// A level becomes a snapshot if that takes at most this much, or two bytes for each stored state.
const FREE_SNAPSHOT_BYTES: usize = 2 << 20;
/// So does any level after one that needed more replayed steps than this for each state.
const MAX_REPLAY_STEPS: usize = 8;
/// A search can continue depth-first while it has this many states. The visited set is copied then.
const DFS_STATE_COUNTS: Range<usize> = 1 << 16..1 << 20;
/// Smaller levels are cheap as snapshots.
const MIN_DFS_LEVEL_LEN: usize = 1 << 11;
/// With more steps from each state, replay is a small part of the work.
const MAX_DFS_FAN_OUT: usize = 24;

/// The parameters of a plain search.
pub struct PlainSearch<'a, M: Model> {
    pub prepared: &'a PreparedModel<M>,
    pub options: &'a PlainOptions<M>,
    pub monitor: &'a LimitMonitor,
    pub liveness_claims: Vec<&'a Claim<M>>,
    /// Labels actions, for fairness.
    pub encoding: Arc<dyn StepEncoding<M>>,
    pub is_fair: FairnessTest<'a, M>,
    pub thread_count: usize,
    pub max_depth: Option<usize>,
}

pub struct Bfs<'a, M: Searchable> {
    pub search: &'a PlainSearch<'a, M>,
    pub explored: ExploredStates<'a, M>,
    pub shards: Vec<Shard>,
    pub edges: EdgeLog,
    grading: GradingCheck,
    /// For each claim, the states that violate or satisfy it, in breadth-first order.
    pub discoveries: Vec<Vec<StateId>>,
    /// The first id of each level.
    pub level_starts: Vec<usize>,
    pub initial_count: usize,
    transition_count: u64,
    outside_count: u64,
    /// The depth of the level that is being expanded.
    pub depth: usize,
    /// The ids of that level which are not expanded yet.
    pub frontier: Range<usize>,
    level_end: usize,
    /// The sizes of the level before, and of that level.
    pub level_lens: [usize; 2],
    /// The level's states so far, if it becomes a snapshot.
    level_states: Option<Vec<M::State>>,
    level_replay_steps: usize,
    pub open_claims: Vec<usize>,
    /// A limit has kept a state out of the tree.
    cut: Option<Limit>,
}

impl<'a, M: Searchable> Bfs<'a, M> {
    pub fn new(search: &'a PlainSearch<'a, M>, mode: StorageMode) -> Result<Self, Limit> {
        let PlainSearch { prepared, options, .. } = *search;
        let claims = &prepared.claims;
        Ok(Self {
            search,
            explored: ExploredStates {
                model: &prepared.model,
                identity: StateIdentity::new(prepared, options.representative, mode),
                tree: SearchTree::new(),
                snapshots: vec![Snapshot { first_id: 1, depth: 0, states: Vec::new() }],
                initial_states: Vec::new(),
                tags: Vec::new(),
                first_tag_id: 1,
            },
            shards: create_shards(!search.liveness_claims.is_empty()).map_err(|_| search.monitor.memory_limit())?,
            edges: EdgeLog::default(),
            grading: GradingCheck::new(search.liveness_claims.len()),
            discoveries: vec![Vec::new(); claims.len()],
            level_starts: vec![1],
            initial_count: 0,
            transition_count: 0,
            outside_count: 0,
            depth: 0,
            frontier: 1..1,
            level_end: 1,
            level_lens: [0; 2],
            level_states: None,
            level_replay_steps: 0,
            open_claims: Vec::from_iter((0..claims.len()).filter(|&index| claims[index].kind() != Kind::Liveness)),
            cut: None,
        })
    }

    pub fn summarize(&self, ending: Ending) -> Summary {
        let ExploredStates { tree, identity, .. } = &self.explored;
        let is_level_done = self.frontier.is_empty() && self.initial_count > 0;
        Summary {
            ending,
            state_count: tree.state_count(),
            transition_count: self.transition_count,
            outside_count: self.outside_count,
            depth: self.depth + usize::from(tree.id_bound() > self.level_end),
            frontier: Frontier {
                exhaustive_depth: if is_level_done { Some(self.depth) } else { self.depth.checked_sub(1) },
                states: (tree.id_bound() - self.frontier.start) as u64,
                growth_factor: self.level_lens[1] as f64 / self.level_lens[0].max(1) as f64,
            },
            fingerprint_bits: (!identity.is_exact()).then_some(u128::BITS),
        }
    }

    /// Returns `None` at the start of a level from which the search `may_continue_depth_first`, and should.
    pub fn run(&mut self, may_continue_depth_first: bool) -> Result<Option<Ending>, Interruption> {
        let fail = |cause| Interruption::Failure { cause, id: UNEXPLORED, action_index: None };
        catch(|| self.insert_initial_states()).map_err(|message| fail(Cause::Panic(message)))??;
        let mut chunks = Vec::new();
        let mut chunk_len = 1;
        let mut fan_out = 0;
        loop {
            let level_len = self.frontier.len();
            self.level_lens = [self.level_lens[1], level_len];
            if may_continue_depth_first && fan_out <= MAX_DFS_FAN_OUT && self.is_suited_to_dfs() {
                return Ok(None);
            }
            let earlier_transitions = self.transition_count;
            while !self.frontier.is_empty() {
                if let Some(ending) = self.process_batch(&mut chunks, chunk_len)? {
                    self.store_snapshot();
                    return Ok(Some(ending));
                }
            }
            self.store_snapshot();
            if self.explored.tree.id_bound() == self.level_end {
                return Ok(Some(self.cut.map_or(Ending::Exhausted, Ending::Cut)));
            }
            fan_out = ((self.transition_count - earlier_transitions) as usize).div_ceil(level_len);
            chunk_len = (TRANSITIONS_PER_CHUNK / fan_out).clamp(1, MAX_CHUNK_LEN);
            self.begin_level(level_len);
        }
    }

    /// Whether all that remains is to show that no violation exists, in a way that no order of visits affects.
    fn is_suited_to_dfs(&self) -> bool {
        let PlainSearch { prepared, options, liveness_claims, max_depth, .. } = self.search;
        let is_example = |index: usize| prepared.claims[index].kind() == Kind::Reachability;
        DFS_STATE_COUNTS.contains(&self.explored.tree.state_count())
            && self.frontier.len() >= MIN_DFS_LEVEL_LEN.max(self.depth)
            && self.depth > 0
            && self.explored.identity.mode() == StorageMode::Fingerprints
            && options.representative.is_none()
            && (liveness_claims.is_empty() || self.grading.is_passed() && max_depth.is_none())
            && (0..prepared.claims.len()).all(|index| is_example(index) || self.discoveries[index].is_empty())
            && !(0..prepared.claims.len()).all(is_example)
            && !options.is_finished(&prepared.claims, is_example)
    }

    fn get_remaining_states(&self) -> usize {
        let state_count = self.explored.tree.state_count();
        self.search.monitor.get_remaining_states(state_count).min(MAX_CAPACITY - state_count)
    }

    fn insert_initial_states(&mut self) -> Result<(), Interruption> {
        let PlainSearch { prepared, monitor, .. } = *self.search;
        let fail = |cause| Interruption::Failure { cause, id: UNEXPLORED, action_index: None };
        self.explored.initial_states = prepared.model.init_states();
        let initial_count = self.explored.initial_states.len();
        if initial_count > MAX_ACTION_COUNT {
            return Err(fail(Cause::TooMany { what: "initial states", limit: MAX_ACTION_COUNT }));
        }
        for index in 0..initial_count {
            monitor.poll(|| index, 0).map_err(Interruption::Limit)?;
            let mut state = self.explored.initial_states[index].clone();
            self.explored.identity.normalize(&mut state);
            self.explored.identity.check_symmetry(&state).map_err(fail)?;
            if !prepared.boundary.holds(&prepared.model, &state) {
                self.outside_count += 1;
                continue;
            }
            let key = self.explored.identity.compute_key(&state)?;
            let remaining_states = self.get_remaining_states();
            let shard = &mut self.shards[get_shard_index(key.fingerprint)];
            if !shard.insert(key.fingerprint).map_err(|_| Interruption::Limit(monitor.memory_limit()))? {
                continue;
            }
            if remaining_states == 0 {
                return Err(Interruption::Limit(Limit::States(self.explored.tree.state_count() as u64)));
            }
            if !self.search.liveness_claims.is_empty() {
                *shard.get_id_mut(key.fingerprint) = self.explored.tree.id_bound() as u32;
            }
            self.explored.tree.append(UNEXPLORED, [Link::new(0, index)].into_iter());
            self.explored.tags.push(key.tag);
            self.explored.snapshots[0].states.push(state);
            self.level_end += 1;
        }
        self.initial_count = self.explored.tree.state_count();
        self.frontier.end = self.level_end;
        Ok(())
    }

    fn begin_level(&mut self, previous_len: usize) {
        let explored = &mut self.explored;
        self.depth += 1;
        self.frontier = self.level_end..explored.tree.id_bound();
        self.level_starts.push(self.frontier.start);
        self.level_end = self.frontier.end;
        if explored.identity.mode() == StorageMode::Exact {
            explored.snapshots[0].depth = self.depth;
            return;
        }
        explored.tags.drain(..self.frontier.start - explored.first_tag_id);
        explored.first_tag_id = self.frontier.start;
        let state_bytes = size_of::<M::State>() + if std::mem::needs_drop::<M::State>() { HEAP_STATE_BYTES } else { 0 };
        let is_small = self.frontier.len() * state_bytes <= FREE_SNAPSHOT_BYTES.max(2 * explored.tree.state_count());
        let is_replay_slow = std::mem::take(&mut self.level_replay_steps) > MAX_REPLAY_STEPS * previous_len;
        self.level_states = (is_small || is_replay_slow).then(|| Vec::with_capacity(self.frontier.len()));
    }

    fn store_snapshot(&mut self) {
        let Some(states) = self.level_states.take() else { return };
        if self.search.liveness_claims.is_empty() {
            self.explored.snapshots.clear();
        }
        self.explored.snapshots.push(Snapshot { first_id: self.level_starts[self.depth], depth: self.depth, states });
    }

    /// Returns the ending, if the search is to stop within the level.
    fn process_batch(
        &mut self,
        buffers: &mut Vec<Chunk<M::State>>,
        chunk_len: usize,
    ) -> Result<Option<Ending>, Interruption> {
        let PlainSearch { prepared, options, monitor, thread_count, is_fair, .. } = *self.search;
        let max_chunk_count = (self.explored.tree.state_count() / STATES_PER_CHUNK)
            .clamp(CHUNKS_PER_THREAD.start * thread_count, CHUNKS_PER_THREAD.end * thread_count);
        let chunk_count = self.frontier.len().div_ceil(chunk_len).min(max_chunk_count);
        buffers.resize_with(buffers.len().max(chunk_count), Chunk::new);
        let chunks = &mut buffers[..chunk_count];
        for (chunk, start) in chunks.iter_mut().zip(self.frontier.clone().step_by(chunk_len)) {
            chunk.reset(start as u32..self.frontier.end.min(start + chunk_len) as u32);
        }
        let batch = Batch {
            prepared,
            options,
            monitor,
            explored: &self.explored,
            depth: self.depth,
            open_claims: &self.open_claims,
            liveness_claims: &self.search.liveness_claims,
            is_fair,
            keeps_states: self.level_states.is_some(),
            expands: self.cut.is_none() || !self.search.liveness_claims.is_empty(),
        };
        let thread_count = thread_count.min(chunk_count.div_ceil(2));
        for_each_mut(chunks, thread_count, &|chunk| batch.expand_chunk(chunk));
        if chunks.iter().any(|chunk| matches!(chunk.interruption, Some(Interruption::NeedsExactStorage))) {
            return Err(Interruption::NeedsExactStorage);
        }
        insert_candidates(&mut self.shards, chunks, thread_count)
            .map_err(|_| Interruption::Limit(monitor.memory_limit()))?;

        let mut ending = None;
        let mut committed_count = 0;
        while committed_count < chunk_count && ending.is_none() {
            ending = self.commit_chunk(&mut chunks[committed_count])?;
            committed_count += 1;
        }
        if !self.search.liveness_claims.is_empty() {
            let chunks = &mut chunks[..committed_count];
            resolve_edges(&mut self.shards, chunks, thread_count);
            for chunk in chunks.iter().filter(|chunk| !chunk.nodes.is_empty()) {
                self.edges.append(Span::from_range(chunk.ids.clone()), &chunk.nodes, &chunk.targets);
                self.grading.record_nodes(&chunk.nodes, &chunk.targets, self.level_end);
            }
        }
        self.explored.identity.thin_samples(self.explored.tree.state_count());
        Ok(ending)
    }

    /// Records a chunk's discoveries, and numbers its new states.
    fn commit_chunk(&mut self, chunk: &mut Chunk<M::State>) -> Result<Option<Ending>, Interruption> {
        let has_discovery = self.record_discoveries(&mut chunk.discoveries);
        chunk.interruption.take().map_or(Ok(()), Err)?;
        self.frontier.start = chunk.ids.end as usize;
        self.level_replay_steps += chunk.replay_step_count;
        if let Some(states) = &mut self.level_states {
            states.append(&mut chunk.states);
        }
        if self.cut.is_none() {
            self.transition_count += chunk.transition_count;
            self.outside_count += chunk.outside_count;
        }
        let remaining_states = self.get_remaining_states();
        let mut ending = None;
        if self.search.max_depth == Some(self.depth) && !chunk.children.is_empty() {
            chunk.children.clear();
            self.cut = Some(Limit::Depth(self.depth));
        } else if chunk.children.len() > remaining_states {
            chunk.children.truncate(remaining_states);
            ending = Some(Ending::Cut(Limit::States((self.explored.tree.state_count() + remaining_states) as u64)));
        }
        let ExploredStates { tree, tags, .. } = &mut self.explored;
        chunk.first_child_id = tree.id_bound();
        tree.append(StateId(chunk.ids.start), chunk.children.iter().map(|&(link, _)| link));
        tags.extend(chunk.children.iter().map(|&(_, tag)| tag));
        let has_work = self.frontier.start < tree.id_bound();
        Ok(ending.or_else(|| self.find_early_ending(has_discovery).filter(|_| has_work)))
    }

    /// Returns whether some claim got a new discovery.
    fn record_discoveries(&mut self, found: &mut Vec<(usize, StateId)>) -> bool {
        let mut has_discovery = false;
        for (index, id) in found.drain(..) {
            let known = &mut self.discoveries[index];
            // A path that extends a counterexample shows nothing new.
            let is_known = |ancestor| known.binary_search(&ancestor).is_ok();
            if !self.open_claims.contains(&index) || self.explored.tree.list_ancestors(id).any(is_known) {
                continue;
            }
            known.push(id);
            has_discovery = true;
            let is_safety = self.search.prepared.claims[index].kind() == Kind::Safety;
            if !is_safety || known.len() >= self.search.options.counterexamples_per_property {
                self.open_claims.retain(|&open| open != index);
            }
        }
        has_discovery
    }

    fn find_early_ending(&self, has_discovery: bool) -> Option<Ending> {
        let PlainSearch { prepared, options, monitor, liveness_claims, .. } = self.search;
        let claims = &prepared.claims;
        let is_discovered = |index: usize| !self.discoveries[index].is_empty();
        if has_discovery && self.open_claims.is_empty() && liveness_claims.is_empty() {
            return Some(Ending::Decided);
        }
        if has_discovery
            && options.is_finished(claims, |index| is_discovered(index) && !self.open_claims.contains(&index))
        {
            return Some(Ending::Cut(Limit::Discoveries));
        }
        let is_violated =
            || (0..claims.len()).any(|index| is_discovered(index) && claims[index].kind() == Kind::Safety);
        monitor.check_violation_limit(self.explored.tree.state_count()).filter(|_| is_violated()).map(Ending::Cut)
    }
}
