//! The explored states of a plain search, and the paths to them.

use super::identity::StateIdentity;
use super::tree::{Replayer, SearchTree, Snapshot};
use crate::report::{Ending, Frontier, PathOf};
use crate::space::prepared::Searchable;
use crate::storage::store::StateId;
use crate::trace::recorded::build_path;

/// The size of a search that has ended.
pub struct Summary {
    pub ending: Ending,
    pub state_count: usize,
    pub transition_count: u64,
    pub outside_count: u64,
    pub depth: usize,
    pub frontier: Frontier,
    /// `None` if all states were compared by equality.
    pub fingerprint_bits: Option<u32>,
}

pub struct ExploredStates<'a, M: Searchable> {
    pub model: &'a M,
    pub identity: StateIdentity<'a, M>,
    pub tree: SearchTree,
    /// In order of depth. Only the liveness analysis needs more than the last.
    pub snapshots: Vec<Snapshot<M::State>>,
    /// As `Model::init_states` returned them.
    pub initial_states: Vec<M::State>,
    /// The tags from `first_tag_id` on: of all states in exact mode, and otherwise of the frontier.
    pub tags: Vec<u32>,
    pub first_tag_id: usize,
}

impl<M: Searchable> ExploredStates<'_, M> {
    pub fn get_tag(&self, id: StateId) -> u32 {
        self.tags[id.index() - self.first_tag_id]
    }

    /// The state itself, in exact mode.
    pub fn get_stored_state(&self, id: StateId) -> Option<&M::State> {
        self.identity.get_stored_state(*self.tags.get(id.index().checked_sub(self.first_tag_id)?)?)
    }

    /// A replayer for the states at `depth`, from the nearest snapshot.
    pub fn create_replayer(&self, depth: usize) -> Replayer<'_, M> {
        let snapshot = &self.snapshots[self.snapshots.partition_point(|snapshot| snapshot.depth <= depth) - 1];
        Replayer::new(self.model, &self.identity, &self.tree, snapshot, depth)
    }

    /// Replays the model along the tree's path to `id`, which is a shortest one.
    pub fn replay_path(&self, id: StateId) -> Option<PathOf<M>> {
        let mut stored_states = Vec::from_iter(self.tree.list_ancestors(id).map_while(|id| self.get_stored_state(id)));
        stored_states.reverse();
        self.replay_indices(&self.tree.get_path(id), &stored_states)
    }

    /// Replays the index of an initial state and those of actions. `stored_states` is empty, or has each result.
    pub fn replay_indices(&self, indices: &[u32], stored_states: &[&M::State]) -> Option<PathOf<M>> {
        let mut states = vec![self.initial_states[*indices.first()? as usize].clone()];
        let mut taken_actions = Vec::new();
        let mut actions = Vec::new();
        for (depth, &index) in indices.iter().enumerate().skip(1) {
            let state = states.last()?;
            actions.clear();
            self.model.actions(state, &mut actions);
            let is_target = |next: &M::State| {
                stored_states.get(depth).is_none_or(|&stored| {
                    let mut next = next.clone();
                    self.identity.normalize(&mut next);
                    next == *stored
                })
            };
            // The order of actions may vary between calls, as it does when they come from a `HashSet`.
            let mut candidates = actions.get(index as usize).into_iter().chain(&actions);
            let (action, next) = candidates
                .find_map(|action| Some((action, self.model.next_state(state, action.clone()).filter(is_target)?)))?;
            taken_actions.push(action.clone());
            states.push(next);
        }
        build_path(states, taken_actions)
    }
}
