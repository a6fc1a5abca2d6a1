//! The breadth-first tree, in four bytes a state, and the replay that rebuilds a state from it.

use super::identity::StateIdentity;
use crate::space::prepared::Searchable;
use crate::storage::store::StateId;
use std::borrow::Cow;

/// Stands for every state that is not in the tree: outside the boundary, or past a limit. It is also
/// the parent of the initial states.
pub const UNEXPLORED: StateId = StateId(0);
pub const MAX_CHUNK_LEN: usize = 1 << 8;
pub const MAX_ACTION_COUNT: usize = 1 << 24;
const BLOCK_LEN: usize = 64;

/// A step from a chunk of consecutive states: the parent's offset in it, then the action's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link(u32);

impl Link {
    #[inline]
    pub fn new(parent_offset: usize, action_index: usize) -> Self {
        Self((parent_offset * MAX_ACTION_COUNT + action_index) as u32)
    }
}

/// The children of one chunk.
struct Segment {
    end_id: u32,
    first_parent: u32,
}

/// Ids are in breadth-first order, and children are in the order of their parents.
pub struct SearchTree {
    links: Vec<Link>,
    segments: Vec<Segment>,
    /// The segment of every `BLOCK_LEN`th id.
    block_segments: Vec<u32>,
}

impl SearchTree {
    pub fn new() -> Self {
        let mut tree = Self { links: Vec::new(), segments: Vec::new(), block_segments: Vec::new() };
        tree.append(UNEXPLORED, [Link::new(0, 0)].into_iter());
        tree
    }

    pub fn id_bound(&self) -> usize {
        self.links.len()
    }

    pub fn state_count(&self) -> usize {
        self.links.len() - 1
    }

    /// Adds the children of the chunk that starts at `first_parent`.
    pub fn append(&mut self, first_parent: StateId, links: impl ExactSizeIterator<Item = Link>) {
        if links.len() > 0 {
            self.links.extend(links);
            self.block_segments.resize(self.links.len().div_ceil(BLOCK_LEN), self.segments.len() as u32);
            self.segments.push(Segment { end_id: self.links.len() as u32, first_parent: first_parent.0 });
        }
    }

    /// The parent of `id`, and the index of the action that leads from it. For an initial state, the
    /// index is the one in `Model::init_states`.
    #[inline]
    pub fn get_parent(&self, id: StateId) -> (StateId, usize) {
        let mut segment_index = self.block_segments[id.index() / BLOCK_LEN] as usize;
        while self.segments[segment_index].end_id <= id.0 {
            segment_index += 1;
        }
        let link = self.links[id.index()].0 as usize;
        (StateId(self.segments[segment_index].first_parent + (link / MAX_ACTION_COUNT) as u32), link % MAX_ACTION_COUNT)
    }

    /// The index of the initial state of `id`, and then that of each action on the way.
    pub fn get_path(&self, id: StateId) -> Vec<u32> {
        let mut path = Vec::from_iter(self.list_ancestors(id).map(|id| self.get_parent(id).1 as u32));
        path.reverse();
        path
    }

    /// `id`, its parent, and so on up to an initial state.
    pub fn list_ancestors(&self, id: StateId) -> impl Iterator<Item = StateId> {
        std::iter::successors(Some(id), |&id| Some(self.get_parent(id).0).filter(|&parent| parent != UNEXPLORED))
    }
}

/// The states of one level, from which a replay starts.
pub struct Snapshot<State> {
    pub first_id: usize,
    pub depth: usize,
    pub states: Vec<State>,
}

impl<State> Snapshot<State> {
    pub fn get_state(&self, id: StateId) -> &State {
        &self.states[id.index() - self.first_id]
    }
}

struct Frame<'a, M: Searchable> {
    id: StateId,
    state: Option<Cow<'a, M::State>>,
    actions: Vec<M::Action>,
}

/// Rebuilds states of one level. Consecutive states share most of their ancestors, which it caches.
pub struct Replayer<'a, M: Searchable> {
    model: &'a M,
    identity: &'a StateIdentity<'a, M>,
    tree: &'a SearchTree,
    snapshot: &'a Snapshot<M::State>,
    /// The cached ancestor at each depth, from the snapshot's to the parent's.
    frames: Vec<Frame<'a, M>>,
    /// Ancestors to rebuild, each with the index of the action that leads on from it.
    pending: Vec<(StateId, usize)>,
    pub step_count: usize,
}

impl<'a, M: Searchable> Replayer<'a, M> {
    pub fn new(
        model: &'a M,
        identity: &'a StateIdentity<'a, M>,
        tree: &'a SearchTree,
        snapshot: &'a Snapshot<M::State>,
        depth: usize,
    ) -> Self {
        let frames = (snapshot.depth..depth).map(|_| Frame { id: UNEXPLORED, state: None, actions: Vec::new() });
        Self { model, identity, tree, snapshot, frames: frames.collect(), pending: Vec::new(), step_count: 0 }
    }

    /// Returns `None` if the model no longer takes one of the recorded steps.
    pub fn rebuild_state(&mut self, id: StateId) -> Option<M::State> {
        if self.frames.is_empty() {
            return Some(self.snapshot.get_state(id).clone());
        }
        let mut frame_index = self.frames.len() - 1;
        let (mut ancestor, mut action_index) = self.tree.get_parent(id);
        while self.frames[frame_index].id != ancestor {
            if frame_index == 0 {
                self.fill_frame(0, ancestor, Cow::Borrowed(self.snapshot.get_state(ancestor)));
                break;
            }
            self.pending.push((ancestor, action_index));
            (ancestor, action_index) = self.tree.get_parent(ancestor);
            frame_index -= 1;
        }
        loop {
            let frame = &self.frames[frame_index];
            let mut state = self.model.next_state(frame.state.as_ref()?, frame.actions.get(action_index)?.clone())?;
            self.identity.normalize(&mut state);
            self.step_count += 1;
            let Some(next) = self.pending.pop() else { return Some(state) };
            (ancestor, action_index) = next;
            frame_index += 1;
            self.fill_frame(frame_index, ancestor, Cow::Owned(state));
        }
    }

    fn fill_frame(&mut self, frame_index: usize, id: StateId, state: Cow<'a, M::State>) {
        let frame = &mut self.frames[frame_index];
        frame.id = id;
        frame.actions.clear();
        self.model.actions(&state, &mut frame.actions);
        frame.state = Some(state);
    }
}
