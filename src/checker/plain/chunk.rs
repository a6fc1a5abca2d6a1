//! Evaluates and expands a chunk of consecutive states. This is the only phase that runs the model.

use super::explored::ExploredStates;
use super::fingerprint::Fingerprint;
use super::identity::NeedsExactStorage;
use super::options::PlainOptions;
use super::step::{SPOT_CHECK_INTERVAL, Step};
use super::tree::{Link, MAX_ACTION_COUNT, UNEXPLORED};
use super::visited::{SHARD_COUNT, get_shard_index};
use crate::failure::{Cause, catch};
use crate::limits::Limit;
use crate::limits::monitor::LimitMonitor;
use crate::property::claim::{Claim, Kind};
use crate::search::graph::Node;
use crate::space::prepared::{PreparedModel, Searchable};
use crate::storage::store::StateId;
use std::ops::Range;

const RECENT_SLOTS_PER_STATE: usize = 8;
const STATES_BETWEEN_POLLS: usize = 8;
/// Determinism and symmetry are checked in every state with an id below this.
const SPOT_CHECKED_IDS: usize = 1 << 12;

/// A successor that is yet to be looked up.
#[derive(Clone, Copy)]
#[repr(Rust, packed(8))]
pub struct Candidate {
    pub fingerprint: Fingerprint,
    pub link: Link,
    pub tag: u32,
}

/// A chunk's successors that belong to one shard of the visited set.
#[derive(Default)]
pub struct Bucket {
    pub candidates: Vec<Candidate>,
    /// The link and tag of each candidate that is new.
    pub new_states: Vec<(Link, u32)>,
    /// With liveness: each candidate's index in `Chunk::targets`, and then its id.
    pub edges: Vec<(u32, StateId)>,
}

/// Why a chunk was not finished.
pub enum Interruption {
    Limit(Limit),
    NeedsExactStorage,
    Failure { cause: Cause, id: StateId, action_index: Option<usize> },
}

impl From<NeedsExactStorage> for Interruption {
    fn from(_: NeedsExactStorage) -> Self {
        Self::NeedsExactStorage
    }
}

#[repr(align(128))]
pub struct Chunk<State> {
    pub ids: Range<u32>,
    pub buckets: Vec<Bucket>,
    /// Each a claim's index, and a state that violates or satisfies it.
    pub discoveries: Vec<(usize, StateId)>,
    pub interruption: Option<Interruption>,
    pub transition_count: u64,
    pub outside_count: u64,
    pub replay_step_count: usize,
    /// The chunk's states, if its level becomes a snapshot.
    pub states: Vec<State>,
    /// The new states of all buckets, in order. They get the ids from `first_child_id` on.
    pub children: Vec<(Link, u32)>,
    pub first_child_id: usize,
    pub nodes: Vec<Node>,
    pub targets: Vec<StateId>,
    /// Each an index in `targets` that has no candidate, and an earlier one with the same target.
    pub repeated_edges: Vec<(u32, u32)>,
}

impl<State> Chunk<State> {
    pub fn new() -> Self {
        Self {
            ids: 0..0,
            buckets: Vec::from_iter((0..SHARD_COUNT).map(|_| Bucket::default())),
            discoveries: Vec::new(),
            interruption: None,
            transition_count: 0,
            outside_count: 0,
            replay_step_count: 0,
            states: Vec::new(),
            children: Vec::new(),
            first_child_id: 0,
            nodes: Vec::new(),
            targets: Vec::new(),
            repeated_edges: Vec::new(),
        }
    }

    /// Keeps the buffers' capacity.
    pub fn reset(&mut self, ids: Range<u32>) {
        self.ids = ids;
        self.transition_count = 0;
        self.outside_count = 0;
        self.children.clear();
        self.nodes.clear();
        self.targets.clear();
        self.repeated_edges.clear();
        for bucket in &mut self.buckets {
            bucket.candidates.clear();
            bucket.new_states.clear();
            bucket.edges.clear();
        }
    }
}

pub type FairnessTest<'a, M> = &'a (dyn Fn(&<M as stateright::Model>::Action) -> bool + Sync);

/// What the threads share while they expand the chunks of one batch.
pub struct Batch<'a, M: Searchable> {
    pub prepared: &'a PreparedModel<M>,
    pub options: &'a PlainOptions<M>,
    pub monitor: &'a LimitMonitor,
    pub explored: &'a ExploredStates<'a, M>,
    pub depth: usize,
    /// The indices of the safety and reachability claims that need more discoveries.
    pub open_claims: &'a [usize],
    /// With any, edges are recorded.
    pub liveness_claims: &'a [&'a Claim<M>],
    pub is_fair: FairnessTest<'a, M>,
    pub keeps_states: bool,
    /// False at the depth limit, once it is known to cut the search.
    pub expands: bool,
}

/// The model's code that is running, for the report of a panic.
#[derive(Clone, Copy)]
enum Activity {
    Replay,
    Property(&'static str),
    State,
    Action(usize),
}

struct Expander<'a, M: Searchable> {
    batch: &'a Batch<'a, M>,
    chunk: &'a mut Chunk<M::State>,
    /// A direct-mapped cache of the chunk's successors. Steps commute, so neighbouring states share many.
    recent: Vec<u128>,
    /// With liveness: for each entry of `recent`, the index in `Chunk::targets` of the last edge to it.
    recent_edges: Vec<u32>,
    id: StateId,
    activity: Activity,
}

impl<M: Searchable> Batch<'_, M> {
    pub fn expand_chunk(&self, chunk: &mut Chunk<M::State>) {
        let recent = vec![0; (chunk.ids.len() * RECENT_SLOTS_PER_STATE).next_power_of_two()];
        let recent_edges = vec![0; if self.liveness_claims.is_empty() { 0 } else { recent.len() }];
        let mut expander =
            Expander { batch: self, chunk, recent, recent_edges, id: UNEXPLORED, activity: Activity::State };
        let result = catch(|| expander.visit_states()).unwrap_or_else(|message| {
            Err(match expander.activity {
                // The same steps succeeded before.
                Activity::Replay => Interruption::NeedsExactStorage,
                Activity::Property(property) => expander.fail(Cause::PropertyPanic { property, message }),
                Activity::State | Activity::Action(_) => expander.fail(Cause::Panic(message)),
            })
        });
        chunk.interruption = result.err();
    }
}

impl<M: Searchable> Expander<'_, M> {
    fn fail(&self, cause: Cause) -> Interruption {
        let action_index = if let Activity::Action(index) = self.activity { Some(index) } else { None };
        Interruption::Failure { cause, id: self.id, action_index }
    }

    fn visit_states(&mut self) -> Result<(), Interruption> {
        let Batch { explored, monitor, depth, .. } = *self.batch;
        let mut replayer = explored.create_replayer(depth);
        let mut actions = Vec::new();
        for (offset, id) in self.chunk.ids.clone().map(StateId).enumerate() {
            if offset % STATES_BETWEEN_POLLS == 0 {
                monitor.poll(|| explored.tree.state_count(), depth).map_err(Interruption::Limit)?;
            }
            self.id = id;
            if let Some(state) = explored.get_stored_state(id) {
                self.visit_state(state, offset, &mut actions)?;
                continue;
            }
            self.activity = Activity::Replay;
            let state = replayer.rebuild_state(id).ok_or(NeedsExactStorage)?;
            self.visit_state(&state, offset, &mut actions)?;
            if self.batch.keeps_states {
                self.chunk.states.push(state);
            }
        }
        self.chunk.replay_step_count = replayer.step_count;
        Ok(())
    }

    fn visit_state(
        &mut self,
        state: &M::State,
        offset: usize,
        actions: &mut Vec<M::Action>,
    ) -> Result<(), Interruption> {
        let Batch { prepared, explored, options, .. } = *self.batch;
        self.activity = Activity::State;
        let key = explored.identity.recompute_key(state, explored.get_tag(self.id))?;
        if let Some(visitor) = &options.visitor {
            visitor
                .visit(explored.model, explored.replay_path(self.id).ok_or_else(|| self.fail(Cause::DoesNotReplay))?);
        }
        for &index in self.batch.open_claims {
            let claim = &prepared.claims[index];
            self.activity = Activity::Property(claim.name);
            if claim.condition.holds(explored.model, state) == (claim.kind() == Kind::Reachability) {
                self.chunk.discoveries.push((index, self.id));
            }
        }
        if !self.batch.expands {
            return Ok(());
        }
        self.activity = Activity::State;
        explored.model.actions(state, actions);
        if actions.len() > MAX_ACTION_COUNT {
            return Err(self.fail(Cause::TooMany { what: "actions in one state", limit: MAX_ACTION_COUNT }));
        }
        if self.id.index() < SPOT_CHECKED_IDS || self.id.index().is_multiple_of(SPOT_CHECK_INTERVAL) {
            for (index, action) in actions.iter().enumerate() {
                self.activity = Activity::Action(index);
                explored.identity.check_step(state, action).map_err(|cause| self.fail(cause))?;
            }
        }
        if self.batch.liveness_claims.is_empty() {
            for (index, action) in actions.drain(..).enumerate() {
                self.activity = Activity::Action(index);
                self.take_step(state, key.fingerprint, action, Link::new(offset, index))?;
            }
            return Ok(());
        }
        let first_edge = self.chunk.targets.len();
        let mut may_stutter = true;
        for (index, action) in actions.drain(..).enumerate() {
            self.activity = Activity::Action(index);
            let is_first_fair = may_stutter && (self.batch.is_fair)(&action);
            if self.take_step(state, key.fingerprint, action, Link::new(offset, index))? {
                self.chunk.targets.push(UNEXPLORED);
                may_stutter &= !is_first_fair;
            }
        }
        let marks = self.batch.liveness_claims.iter().map(|claim| {
            self.activity = Activity::Property(claim.name);
            [&claim.trigger, &claim.condition].map(|condition| condition.holds(explored.model, state))
        });
        self.chunk.nodes.push(Node::from_marks(marks, self.chunk.targets.len() - first_edge, may_stutter));
        Ok(())
    }

    /// Returns whether the action leads to another state.
    #[inline(always)]
    fn take_step(
        &mut self,
        state: &M::State,
        own_fingerprint: Fingerprint,
        action: M::Action,
        link: Link,
    ) -> Result<bool, Interruption> {
        let explored = self.batch.explored;
        let Some(mut next) = explored.model.next_state(state, action) else { return Ok(false) };
        self.chunk.transition_count += 1;
        let key = match explored.identity.classify_step(state, own_fingerprint, &mut next)? {
            Step::Loop => return Ok(false),
            Step::Outside => {
                self.chunk.outside_count += 1;
                return Ok(true);
            }
            Step::Successor(key) => key,
        };
        let bucket = &mut self.chunk.buckets[get_shard_index(key.fingerprint)];
        let slot = key.fingerprint.checksum() as usize & (self.recent.len() - 1);
        bucket.candidates.push(Candidate { fingerprint: key.fingerprint, link, tag: key.tag });
        // A branch on this would be mispredicted about half of the time.
        let is_recent = std::mem::replace(&mut self.recent[slot], key.fingerprint.bits()) == key.fingerprint.bits();
        bucket.candidates.truncate(bucket.candidates.len() - usize::from(is_recent));
        if !self.batch.liveness_claims.is_empty() {
            let edge = self.chunk.targets.len() as u32;
            bucket.edges.push((edge, UNEXPLORED));
            bucket.edges.truncate(bucket.candidates.len());
            let repeated_edges = &mut self.chunk.repeated_edges;
            repeated_edges.push((edge, std::mem::replace(&mut self.recent_edges[slot], edge)));
            repeated_edges.truncate(repeated_edges.len() - usize::from(!is_recent));
        }
        Ok(true)
    }
}
