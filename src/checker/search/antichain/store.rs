//! The stored states of an antichain search, grouped by their key slots.

use crate::space::traits::MonotoneExpander;
use crate::storage::interner::Code;
use crate::storage::layout::hash_words;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

/// Nodes are allocated in chunks, so that growing never copies them.
const CHUNK_LEN: usize = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    pub const NONE: Self = Self(u32::MAX);

    fn locate(self) -> (usize, usize) {
        (self.0 as usize / CHUNK_LEN, self.0 as usize % CHUNK_LEN)
    }
}

#[derive(Clone, Copy)]
pub struct NodeInfo {
    /// The node whose expansion generated this one.
    pub parent: NodeId,
    /// The next maximal node of the same group.
    pub(super) next: NodeId,
    /// The depth at which the node's group was first reached.
    pub depth: u32,
    /// No other node covers it. A covered node is retained for the paths through it.
    pub is_maximal: bool,
    pub is_expanded: bool,
    pub is_outside: bool,
}

impl NodeInfo {
    pub fn new(parent: NodeId, depth: u32) -> Self {
        Self { parent, next: NodeId::NONE, depth, is_maximal: true, is_expanded: false, is_outside: false }
    }
}

struct Chunk {
    infos: Vec<NodeInfo>,
    codes: Vec<Code>,
}

pub struct AntichainStore {
    pub width: usize,
    key_slots: Vec<usize>,
    chunks: Vec<Chunk>,
    len: usize,
    /// For each group: half of its key's hash, and its first maximal node.
    groups: HashTable<(u32, NodeId)>,
}

fn widen_hash(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl AntichainStore {
    pub fn new(width: usize, key_slots: Vec<usize>) -> Self {
        Self { width, key_slots, chunks: Vec::new(), len: 0, groups: HashTable::new() }
    }

    /// The id of the next new node.
    pub fn id_bound(&self) -> NodeId {
        NodeId(self.len as u32)
    }

    /// The bytes that adding `count` groups could allocate at once.
    pub fn estimate_growth(&self, count: usize) -> usize {
        let is_full = self.groups.len() + count > self.groups.capacity();
        if is_full { 2 * self.groups.allocation_size() } else { 0 }
    }

    #[inline]
    pub fn get_state(&self, id: NodeId) -> &[Code] {
        let (chunk, index) = id.locate();
        &self.chunks[chunk].codes[index * self.width..][..self.width]
    }

    #[inline]
    pub fn get_info(&self, id: NodeId) -> NodeInfo {
        let (chunk, index) = id.locate();
        self.chunks[chunk].infos[index]
    }

    #[inline]
    pub fn get_info_mut(&mut self, id: NodeId) -> &mut NodeInfo {
        let (chunk, index) = id.locate();
        &mut self.chunks[chunk].infos[index]
    }

    #[inline]
    fn hash_key(&self, state: &[Code]) -> u32 {
        hash_words(self.key_slots.iter().map(|&slot| state[slot].0.into())) as u32
    }

    #[inline]
    fn find_group(&self, hash: u32, state: &[Code]) -> NodeId {
        let is_match = |&(other_hash, head): &(u32, NodeId)| {
            other_hash == hash && {
                let other = self.get_state(head);
                self.key_slots.iter().all(|&slot| other[slot] == state[slot])
            }
        };
        self.groups.find(widen_hash(hash), is_match).map_or(NodeId::NONE, |&(_, head)| head)
    }

    fn list_group(&self, head: NodeId) -> impl Iterator<Item = NodeId> {
        let present = |id: NodeId| (id != NodeId::NONE).then_some(id);
        std::iter::successors(present(head), move |&id| present(self.get_info(id).next))
    }

    pub fn is_covered(&self, state: &[Code], order: &mut dyn MonotoneExpander) -> bool {
        let head = self.find_group(self.hash_key(state), state);
        self.list_group(head).any(|id| order.covers(self.get_state(id), state))
    }

    /// Stores `state` unless a node covers it, and removes the nodes that it covers from the antichain. `depth`
    /// applies if its group is new. A covered node from `reusable_from` on, to which nothing refers, is overwritten.
    pub fn insert(
        &mut self,
        state: &[Code],
        parent: NodeId,
        depth: u32,
        reusable_from: NodeId,
        order: &mut dyn MonotoneExpander,
    ) {
        let hash = self.hash_key(state);
        let head = self.find_group(hash, state);
        if self.list_group(head).any(|id| order.covers(self.get_state(id), state)) {
            return;
        }
        let depth = if head == NodeId::NONE { depth } else { self.get_info(head).depth };
        let mut survivors = NodeId::NONE;
        let mut reused = None;
        let mut id = head;
        while id != NodeId::NONE {
            let is_covered = order.covers(state, self.get_state(id));
            let info = self.get_info_mut(id);
            let next = std::mem::replace(&mut info.next, survivors);
            info.is_maximal = !is_covered;
            if !is_covered {
                survivors = id;
            } else if id >= reusable_from {
                reused = Some(id);
            }
            id = next;
        }
        let info = NodeInfo { next: survivors, ..NodeInfo::new(parent, depth) };
        let new = match reused {
            Some(id) => self.overwrite(id, state, info),
            None => self.push(state, info),
        };
        self.set_head(hash, head, new);
    }

    /// Appends a node of a checkpoint.
    pub fn restore(&mut self, state: &[Code], info: NodeInfo) {
        let hash = self.hash_key(state);
        let head = self.find_group(hash, state);
        let id = self.push(state, NodeInfo { next: head, ..info });
        if info.is_maximal {
            self.set_head(hash, head, id);
        }
    }

    fn set_head(&mut self, hash: u32, old: NodeId, new: NodeId) {
        let entry = self.groups.entry(widen_hash(hash), |&(_, head)| head == old, |&(hash, _)| widen_hash(hash));
        entry.insert((hash, new));
    }

    fn overwrite(&mut self, id: NodeId, state: &[Code], info: NodeInfo) -> NodeId {
        let (chunk, index) = id.locate();
        self.chunks[chunk].infos[index] = info;
        self.chunks[chunk].codes[index * self.width..][..self.width].copy_from_slice(state);
        id
    }

    fn push(&mut self, state: &[Code], info: NodeInfo) -> NodeId {
        let id = self.id_bound();
        if self.len.is_multiple_of(CHUNK_LEN) {
            let codes = Vec::with_capacity(CHUNK_LEN * self.width);
            self.chunks.push(Chunk { infos: Vec::with_capacity(CHUNK_LEN), codes });
        }
        let chunk = &mut self.chunks[id.locate().0];
        chunk.infos.push(info);
        chunk.codes.extend(state);
        self.len += 1;
        id
    }
}
