//! Computes the fixpoint of a [`MergedSpace`]. One thread expands the nodes, in rounds, while a second evaluates the
//! conditions on those of the previous round.
//!
//! A node is expanded again whenever it has absorbed something. Sweeps visit the nodes in the order of their creation,
//! so most of what a node will absorb has arrived by its turn.

use super::goals::SearchGoals;
use super::product_labels::ProductLabeler;
use crate::limits::monitor::Poller;
use crate::property::proposition::{PropositionSet, PropositionTest};
use crate::space::merged::{Inconclusive, MergedSpace};
use crate::space::traits::Space;
use crate::storage::interner::Code;
use crate::storage::parallel;
use hashbrown::{HashMap, HashSet};
use std::sync::Arc;

/// About 10 ms, so that starting a thread for each round costs little.
const WORK_PER_ROUND: u64 = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    /// It has changed since its last expansion.
    Pending,
    Expanded,
    Absorbed,
}

#[derive(Clone, Copy)]
struct NodeId(u32);

struct Node {
    status: Status,
    is_outside: bool,
    /// The next node with the same key.
    next: Option<NodeId>,
}

/// What the expanding thread owns.
struct NodeSet {
    space: Box<dyn MergedSpace>,
    max_len: usize,
    boundary: PropositionTest,
    boundary_labeler: ProductLabeler,
    /// By product: whether all its states are outside the boundary.
    outside_products: Vec<bool>,
    /// The states of the products that are not labelled yet.
    unlabelled: Vec<Code>,
    width: usize,
    nodes: Vec<Node>,
    codes: Vec<Code>,
    /// The first node of each key.
    groups: HashMap<u64, NodeId>,
    cursor: usize,
    pending_count: usize,
    transition_count: u64,
}

pub struct MergedSearch {
    node_set: NodeSet,
    goals: SearchGoals,
    labeler: ProductLabeler,
    /// The distinct sets of propositions that hold in some node.
    labels: HashSet<PropositionSet>,
}

impl MergedSearch {
    /// `space` merges the states of `model`.
    pub fn new(
        mut space: Box<dyn MergedSpace>,
        model: Arc<dyn Space>,
        initial: &[Vec<Code>],
        goals: SearchGoals,
        poller: &Poller,
    ) -> Result<Self, Inconclusive> {
        let states = initial.iter().map(|state| space.summarize(state, poller)).collect::<Result<Vec<_>, _>>()?;
        let create_labeler =
            |requested| ProductLabeler::new(model.clone().create_labeler(), initial[0].len(), requested);
        let mut node_set = NodeSet {
            space,
            max_len: goals.max_states.min(u32::MAX as usize),
            boundary: goals.boundary,
            boundary_labeler: create_labeler(goals.boundary.propositions()),
            outside_products: Vec::new(),
            unlabelled: Vec::new(),
            width: states[0].len(),
            nodes: Vec::new(),
            codes: Vec::new(),
            groups: HashMap::new(),
            cursor: 0,
            pending_count: 0,
            transition_count: 0,
        };
        states.into_iter().try_for_each(|mut state| node_set.insert(&mut state, poller))?;
        Ok(Self {
            node_set,
            labeler: create_labeler(goals.collect_target_propositions()),
            goals,
            labels: HashSet::new(),
        })
    }

    pub fn get_space(&self) -> &dyn MergedSpace {
        &*self.node_set.space
    }

    pub fn count_states(&self) -> usize {
        self.node_set.nodes.len()
    }

    pub fn count_outside(&self) -> usize {
        self.node_set.nodes.iter().filter(|node| node.is_outside).count()
    }

    pub fn count_transitions(&self) -> u64 {
        self.node_set.transition_count
    }

    /// The space, and its states within the boundary.
    pub fn list_states(&mut self) -> (&mut dyn MergedSpace, Vec<&[Code]>) {
        let NodeSet { space, codes, width, nodes, .. } = &mut self.node_set;
        let states = codes.chunks_exact(*width).zip(&*nodes);
        (
            &mut **space,
            states.filter(|(_, node)| node.status == Status::Expanded && !node.is_outside).map(|it| it.0).collect(),
        )
    }

    /// Whether some state so far may pass `test`, with any of the messages so far in flight.
    pub fn may_reach(&self, test: PropositionTest) -> bool {
        let mut present = (self.get_space().get_observers() & test.propositions()).list_subsets();
        present.any(|present| self.labels.iter().any(|&holding| test.passes(holding | present)))
    }

    /// Expands and labels nodes until the space has done the work that `get_max_work` allows for its count of handler
    /// calls. Returns whether the fixpoint is reached.
    pub fn run_until(
        &mut self,
        get_max_work: &dyn Fn(u64) -> u64,
        thread_count: usize,
        poller: &Poller,
    ) -> Result<bool, Inconclusive> {
        loop {
            let Self { node_set, labeler, goals, .. } = self;
            let max_work = get_max_work(node_set.space.count_handler_calls());
            if !node_set.can_expand(max_work) && node_set.unlabelled.is_empty() {
                return Ok(node_set.pending_count == 0);
            }
            let round_end = max_work.min(node_set.space.get_work() + WORK_PER_ROUND);
            let unlabelled = std::mem::take(&mut node_set.unlabelled);
            let is_concurrent = node_set.can_expand(max_work) && !unlabelled.is_empty();
            let [search_poller, label_poller] = [poller.clone(), poller.clone()];
            let (expansion, labels) = parallel::join(
                if is_concurrent { thread_count } else { 1 },
                move || node_set.expand_until(round_end, &search_poller),
                move || labeler.list_labels(&unlabelled, goals.boundary, &label_poller),
            );
            expansion?;
            self.labels.extend(labels?);
            poller.poll()?;
            if self.goals.violations.iter().any(|&index| self.may_reach(self.goals.target_tests[index])) {
                return Err(Inconclusive);
            }
        }
    }
}

impl NodeSet {
    fn can_expand(&self, max_work: u64) -> bool {
        self.pending_count > 0 && self.space.get_work() < max_work
    }

    fn expand_until(&mut self, max_work: u64, poller: &Poller) -> Result<(), Inconclusive> {
        let mut successors = Vec::new();
        while self.can_expand(max_work) {
            let index = self.cursor % self.nodes.len();
            self.cursor = index + 1;
            if self.nodes[index].status == Status::Pending {
                poller.tick()?;
                successors.clear();
                self.visit(NodeId(index as u32), &mut successors, poller)?;
                self.transition_count += (successors.len() / self.width) as u64;
                successors.chunks_exact_mut(self.width).try_for_each(|state| self.insert(state, poller))?;
            }
        }
        Ok(())
    }

    fn get_range(&self, id: NodeId) -> std::ops::Range<usize> {
        id.0 as usize * self.width..(id.0 as usize + 1) * self.width
    }

    fn set_status(&mut self, id: NodeId, status: Status) {
        let previous = std::mem::replace(&mut self.nodes[id.0 as usize].status, status);
        self.pending_count += usize::from(status == Status::Pending);
        self.pending_count -= usize::from(previous == Status::Pending);
    }

    /// Queues the node's states for labelling. It is outside if all of them are.
    fn queue_product(&mut self, id: NodeId, poller: &Poller) -> Result<(), Inconclusive> {
        let start = self.unlabelled.len();
        let range = self.get_range(id);
        let product = self.space.find_or_add_product(&self.codes[range], &mut self.unlabelled)?;
        if product.0 == self.outside_products.len() {
            let inside = self.boundary_labeler.list_labels(&self.unlabelled[start..], self.boundary, poller)?;
            self.outside_products.push(inside.is_empty());
        }
        self.nodes[id.0 as usize].is_outside = self.outside_products[product.0];
        Ok(())
    }

    fn visit(&mut self, id: NodeId, successors: &mut Vec<Code>, poller: &Poller) -> Result<(), Inconclusive> {
        let range = self.get_range(id);
        self.queue_product(id, poller)?;
        if !self.nodes[id.0 as usize].is_outside && self.space.expand(&mut self.codes[range], successors, poller)? {
            self.queue_product(id, poller)?;
        }
        self.set_status(id, Status::Expanded);
        Ok(())
    }

    /// Merges `state` into a node that can absorb it, or else adds it, with the nodes that it can absorb.
    fn insert(&mut self, state: &mut [Code], poller: &Poller) -> Result<(), Inconclusive> {
        let key = self.space.compute_key(state);
        let head = self.groups.get(&key).copied();
        let mut member = head;
        while let Some(id) = member {
            let range = self.get_range(id);
            if self.space.can_absorb(&self.codes[range.clone()], state) {
                if self.space.absorb(&mut self.codes[range], state, poller)? {
                    self.set_status(id, Status::Pending);
                }
                return Ok(());
            }
            member = self.nodes[id.0 as usize].next;
        }
        let next = self.absorb_members(state, head, poller)?;
        if self.nodes.len() >= self.max_len {
            return Err(Inconclusive);
        }
        self.groups.insert(key, NodeId(self.nodes.len() as u32));
        self.nodes.push(Node { status: Status::Pending, is_outside: false, next });
        self.codes.extend_from_slice(state);
        self.pending_count += 1;
        Ok(())
    }

    /// Merges into `state` the nodes from `member` on that it can absorb, and returns the list of the others.
    fn absorb_members(
        &mut self,
        state: &mut [Code],
        mut member: Option<NodeId>,
        poller: &Poller,
    ) -> Result<Option<NodeId>, Inconclusive> {
        let mut survivors = None;
        while let Some(id) = member {
            member = std::mem::replace(&mut self.nodes[id.0 as usize].next, survivors);
            let other = &self.codes[self.get_range(id)];
            if self.space.can_absorb(state, other) {
                self.space.absorb(state, other, poller)?;
                self.set_status(id, Status::Absorbed);
            } else {
                survivors = Some(id);
            }
        }
        Ok(survivors)
    }
}
