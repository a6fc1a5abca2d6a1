//! One thread's depth-first search from the roots of an iteration. It is suspended while the visited set grows.

use super::frontier::{ActionPath, Block, BlockReader, FrontierWriter};
use super::replay::PathReplayer;
use crate::failure::catch;
use crate::limits::Limit;
use crate::plain::bfs::PlainSearch;
use crate::plain::explored::ExploredStates;
use crate::plain::fingerprint::Fingerprint;
use crate::plain::identity::{NeedsExactStorage, StateKey};
use crate::plain::step::{SPOT_CHECK_INTERVAL, Step};
use crate::plain::tree::MAX_ACTION_COUNT;
use crate::property::claim::Kind;
use crate::space::prepared::Searchable;
use crate::storage::depth_table::{DepthTable, Insertion, get_key};
use crate::storage::mutex::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const STATES_BETWEEN_POLLS: usize = 32;
/// A successor awaits its lookup while its bucket is prefetched. An allocator caches only a few freed blocks, so at most
/// this many wait if they own heap memory.
const MAX_PENDING_HEAP_STATES: usize = 2;
/// With more successors than this for each new state, it costs less to drop those that own heap memory at once, look them
/// up together, and compute the new ones again.
const DROPPED_SUCCESSORS_PER_STATE: usize = 8;
/// The increment was far too large if a thread repeats this many steps more than it takes for the first time.
const MAX_EXCESS_REPEATS: u64 = 1 << 20;

/// Why the depth-first search stops early.
pub enum Stop {
    Limit(Limit),
    /// The claim at this index is violated at the end of the path.
    Violation(usize, ActionPath),
    /// The breadth-first search either does not have the problem, or reports it.
    NeedsBfs,
}

impl From<NeedsExactStorage> for Stop {
    fn from(_: NeedsExactStorage) -> Self {
        Self::NeedsBfs
    }
}

/// Aligned so that it shares no cache line with the fields that every step reads.
#[repr(align(128))]
pub struct SharedCount(pub AtomicUsize);

/// What the threads share between two suspensions.
pub struct Iteration<'a, M: Searchable> {
    pub search: &'a PlainSearch<'a, M>,
    pub explored: &'a ExploredStates<'a, M>,
    pub table: &'a DepthTable,
    pub open_claims: &'a [usize],
    pub roots: &'a Mutex<Vec<Block>>,
    pub root_depth: u16,
    pub depth_bound: u16,
    pub state_count: SharedCount,
    /// The threads are suspended at this many states.
    pub max_state_count: usize,
    pub is_stopped: AtomicBool,
}

/// One thread's counts for one iteration.
#[derive(Clone, Default)]
pub struct Counts {
    /// The change in the number of states at each distance from the roots.
    pub level_lens: Vec<isize>,
    pub transitions: u64,
    pub outside: u64,
    /// The steps from states that were expanded before, at a greater depth.
    pub repeated_steps: u64,
    /// Some state was reached on paths of different lengths.
    pub has_unequal_paths: bool,
}

impl Counts {
    /// Whether `search` has liveness claims, which [`crate::plain::grading`] then cannot prove.
    pub fn refutes_grading<M: Searchable>(&self, search: &PlainSearch<M>) -> bool {
        !search.liveness_claims.is_empty() && (self.has_unequal_paths || self.outside > 0)
    }
}

struct Node<State> {
    state: State,
    fingerprint: Fingerprint,
    action_index: u32,
    depth: u16,
    is_first_visit: bool,
}

#[repr(align(128))]
pub struct Worker<State> {
    reader: BlockReader,
    pub replayer: PathReplayer<State>,
    pub writer: FrontierWriter,
    /// The path to the state that is being expanded. The parent of each node of `stack` is on it.
    path: ActionPath,
    stack: Vec<Node<State>>,
    /// The number of nodes on top of `stack` that are yet to be looked up.
    pending_count: usize,
    /// The fingerprint and the action index of each successor that was dropped before its lookup.
    dropped: Vec<(Fingerprint, u32)>,
    /// The successors since the last poll.
    successor_count: usize,
    drops_successors: bool,
    unreported_state_count: usize,
    pub counts: Counts,
    /// Each a reachability claim's index, and the shortest path on which this thread has satisfied it.
    pub examples: Vec<(usize, ActionPath)>,
    /// `Ok(true)` once no root is left.
    pub result: Result<bool, Stop>,
}

impl<State: Clone> Worker<State> {
    pub fn new() -> Self {
        Self {
            reader: BlockReader::default(),
            replayer: PathReplayer::new(),
            writer: FrontierWriter::default(),
            path: Vec::new(),
            stack: Vec::new(),
            pending_count: 0,
            dropped: Vec::new(),
            successor_count: 0,
            drops_successors: false,
            unreported_state_count: 0,
            counts: Counts::default(),
            examples: Vec::new(),
            result: Ok(false),
        }
    }

    pub fn resume<M: Searchable<State = State>>(&mut self, iteration: &Iteration<M>) {
        self.result = catch(|| self.visit_states(iteration)).unwrap_or(Err(Stop::NeedsBfs));
        iteration.state_count.0.fetch_add(std::mem::take(&mut self.unreported_state_count), Relaxed);
        iteration.is_stopped.fetch_or(self.result.is_err(), Relaxed);
    }

    fn visit_states<M: Searchable<State = State>>(&mut self, iteration: &Iteration<M>) -> Result<bool, Stop> {
        let mut actions = Vec::new();
        loop {
            let added_count = std::mem::take(&mut self.unreported_state_count);
            let state_count = iteration.state_count.0.fetch_add(added_count, Relaxed) + added_count;
            self.drops_successors =
                std::mem::take(&mut self.successor_count) > DROPPED_SUCCESSORS_PER_STATE * added_count;
            iteration.search.monitor.poll(|| state_count, iteration.root_depth.into()).map_err(Stop::Limit)?;
            if state_count >= iteration.max_state_count || iteration.is_stopped.load(Relaxed) {
                return Ok(false);
            }
            if self.counts.repeated_steps > self.counts.transitions + MAX_EXCESS_REPEATS
                || self.counts.refutes_grading(iteration.search)
            {
                return Err(Stop::NeedsBfs);
            }
            for _ in 0..STATES_BETWEEN_POLLS {
                if !self.visit_next_state(iteration, &mut actions)? {
                    return Ok(true);
                }
            }
        }
    }

    #[inline(never)]
    fn push_root<M: Searchable<State = State>>(
        &mut self,
        iteration: &Iteration<M>,
        actions: &mut Vec<M::Action>,
    ) -> Result<(), Stop> {
        let Iteration { explored, table, root_depth: depth, .. } = *iteration;
        let key = loop {
            match self.reader.read_state(depth.into()) {
                Some(key) if table.has_depth(key, depth) => break key,
                // The last iteration later reached this state on a shorter path, and expanded it.
                Some(_) => {}
                None => match lock(iteration.roots).pop() {
                    Some(block) => self.reader.open(block, table),
                    None => return Ok(()),
                },
            }
        };
        self.path.clone_from(&self.reader.path);
        let state = self.replayer.rebuild_state(explored, &self.path, actions).ok_or(Stop::NeedsBfs)?;
        let fingerprint = explored.identity.compute_key(&state)?.fingerprint;
        if get_key(fingerprint.bits()) != key {
            return Err(Stop::NeedsBfs);
        }
        let action_index = self.path[usize::from(depth)];
        self.stack.push(Node { state, fingerprint, action_index, depth, is_first_visit: true });
        Ok(())
    }

    /// Returns whether there was one.
    #[inline(always)]
    fn visit_next_state<M: Searchable<State = State>>(
        &mut self,
        iteration: &Iteration<M>,
        actions: &mut Vec<M::Action>,
    ) -> Result<bool, Stop> {
        self.look_up_pending(iteration)?;
        if self.stack.is_empty() {
            self.push_root(iteration, actions)?;
        }
        let Some(node) = self.stack.pop() else { return Ok(false) };
        self.path.truncate(node.depth.into());
        self.path.push(node.action_index);
        // At the user's depth limit, one successor that is new shows that the limit cuts the search.
        let is_cut = iteration.search.max_depth == Some(node.depth.into()) && self.counts.level_lens[1] > 0;
        if !is_cut {
            self.expand_state(iteration, &node, actions)?;
        }
        for &index in iteration.open_claims {
            let claim = &iteration.search.prepared.claims[index];
            if claim.condition.holds(iteration.explored.model, &node.state) == (claim.kind() == Kind::Reachability) {
                self.record_discovery(index, claim.kind())?;
            }
        }
        if !self.dropped.is_empty() {
            self.look_up_dropped(iteration, &node, actions)?;
        }
        Ok(true)
    }

    #[inline(always)]
    fn expand_state<M: Searchable<State = State>>(
        &mut self,
        iteration: &Iteration<M>,
        node: &Node<State>,
        actions: &mut Vec<M::Action>,
    ) -> Result<(), Stop> {
        let Iteration { search, explored, table, .. } = *iteration;
        explored.model.actions(&node.state, actions);
        let is_spot_checked = (node.fingerprint.bits() as usize).is_multiple_of(SPOT_CHECK_INTERVAL);
        let is_faulty = |action| explored.identity.check_step(&node.state, action).is_err();
        if actions.len() > MAX_ACTION_COUNT || is_spot_checked && actions.iter().any(is_faulty) {
            return Err(Stop::NeedsBfs);
        }
        let mut step_count = 0;
        let mut must_meet_goals = !search.liveness_claims.is_empty();
        for (action, action_index) in actions.drain(..).zip(0..) {
            let is_first_fair = must_meet_goals && (search.is_fair)(&action);
            // Moving a state that was just written would stall until those writes complete.
            let mut next = explored.model.next_state(&node.state, action);
            let Some(state) = &mut next else { continue };
            step_count += 1;
            match explored.identity.classify_step(&node.state, node.fingerprint, state)? {
                Step::Loop => {}
                Step::Outside => self.counts.outside += u64::from(node.is_first_visit),
                Step::Successor(StateKey { fingerprint, .. }) => {
                    must_meet_goals &= !is_first_fair;
                    self.successor_count += 1;
                    if std::mem::needs_drop::<State>() && self.drops_successors {
                        self.dropped.push((fingerprint, action_index));
                        continue;
                    }
                    table.prefetch(get_key(fingerprint.bits()));
                    if std::mem::needs_drop::<State>() && self.pending_count == MAX_PENDING_HEAP_STATES {
                        self.look_up_pending(iteration)?;
                    }
                    let Some(state) = next else { continue };
                    let depth = node.depth + 1;
                    self.stack.push(Node { state, fingerprint, action_index, depth, is_first_visit: true });
                    self.pending_count += 1;
                }
            }
        }
        self.dropped.iter().for_each(|(fingerprint, _)| table.prefetch(get_key(fingerprint.bits())));
        *(if node.is_first_visit { &mut self.counts.transitions } else { &mut self.counts.repeated_steps }) +=
            step_count;
        if must_meet_goals && !search.liveness_claims.iter().all(|it| it.condition.holds(explored.model, &node.state)) {
            return Err(Stop::NeedsBfs);
        }
        Ok(())
    }

    /// Records a successor of the last state of `path`. If it is to be expanded in this iteration, returns whether that is
    /// for the first time.
    #[inline(always)]
    fn insert_successor<M: Searchable>(
        &mut self,
        iteration: &Iteration<M>,
        fingerprint: Fingerprint,
        action_index: u32,
    ) -> Result<Option<bool>, Stop> {
        let Iteration { table, root_depth, depth_bound, .. } = *iteration;
        let depth = self.path.len() as u16;
        let is_first_visit = match table.insert(fingerprint.bits(), depth) {
            Insertion::Known(old_depth) => {
                self.counts.has_unequal_paths |= old_depth != depth;
                return Ok(None);
            }
            Insertion::New => {
                self.unreported_state_count += 1;
                true
            }
            Insertion::Lowered(old_depth) => {
                self.counts.has_unequal_paths = true;
                self.counts.level_lens[usize::from(old_depth - root_depth)] -= 1;
                old_depth == depth_bound
            }
            Insertion::Full => return Err(Stop::NeedsBfs),
        };
        self.counts.level_lens[usize::from(depth - root_depth)] += 1;
        if depth == depth_bound {
            self.writer.push(get_key(fingerprint.bits()), &self.path, action_index);
        }
        Ok((depth < depth_bound).then_some(is_first_visit))
    }

    /// Keeps only those pending nodes that are to be expanded in this iteration.
    #[inline(always)]
    fn look_up_pending<M: Searchable>(&mut self, iteration: &Iteration<M>) -> Result<(), Stop> {
        let first_index = self.stack.len() - std::mem::take(&mut self.pending_count);
        let mut kept_count = first_index;
        for index in first_index..self.stack.len() {
            let Node { fingerprint, action_index, .. } = self.stack[index];
            let Some(is_first_visit) = self.insert_successor(iteration, fingerprint, action_index)? else { continue };
            self.stack[index].is_first_visit = is_first_visit;
            if kept_count < index {
                self.stack.swap(kept_count, index);
            }
            kept_count += 1;
        }
        self.stack.truncate(kept_count);
        Ok(())
    }

    /// Computes again, and pushes, those dropped successors of `parent` that are to be expanded in this iteration.
    #[inline(always)]
    fn look_up_dropped<M: Searchable<State = State>>(
        &mut self,
        iteration: &Iteration<M>,
        parent: &Node<State>,
        actions: &mut Vec<M::Action>,
    ) -> Result<(), Stop> {
        let ExploredStates { model, identity, .. } = iteration.explored;
        for index in 0..self.dropped.len() {
            let (fingerprint, action_index) = self.dropped[index];
            let Some(is_first_visit) = self.insert_successor(iteration, fingerprint, action_index)? else { continue };
            if actions.is_empty() {
                model.actions(&parent.state, actions);
            }
            let action = actions.get(action_index as usize).cloned();
            let mut state = action.and_then(|it| model.next_state(&parent.state, it)).ok_or(Stop::NeedsBfs)?;
            identity.normalize(&mut state);
            if identity.compute_key(&state)?.fingerprint != fingerprint {
                return Err(Stop::NeedsBfs);
            }
            self.stack.push(Node { state, fingerprint, action_index, depth: parent.depth + 1, is_first_visit });
        }
        actions.clear();
        self.dropped.clear();
        Ok(())
    }

    #[cold]
    fn record_discovery(&mut self, claim_index: usize, kind: Kind) -> Result<(), Stop> {
        match self.examples.iter_mut().find(|(index, _)| *index == claim_index) {
            _ if kind == Kind::Safety => return Err(Stop::Violation(claim_index, self.path.clone())),
            Some((_, path)) if path.len() <= self.path.len() => {}
            Some((_, path)) => path.clone_from(&self.path),
            None => self.examples.push((claim_index, self.path.clone())),
        }
        Ok(())
    }
}
