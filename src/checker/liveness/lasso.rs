//! Builds a liveness counterexample: a shortest path to a fair component, then a fair cycle inside it.

use super::component::Component;
use super::shortest;
use super::walker::Walker;
use crate::limits::Limit;
use crate::limits::monitor::Poller;
use crate::property::claim::{Fairness, TemporalOperator};
use crate::report::Tail;
use crate::search::graph::Graph;
use crate::space::traits::FairnessConstraint;
use crate::storage::store::StateId;
use hashbrown::HashSet;

/// Tracks whether the goal of one claim is pending along a run.
#[derive(Clone, Copy)]
pub struct GoalTracker<'a> {
    pub graph: &'a Graph,
    pub claim: usize,
    pub operator: TemporalOperator,
    pub starts_pending: bool,
    pub poller: &'a Poller<'a>,
}

/// Encodes a state and whether the goal is pending as a node of the product graph.
fn encode_product_node(id: StateId, pending: bool) -> usize {
    2 * id.index() + usize::from(pending)
}

fn decode_product_node(product_node: usize) -> (StateId, bool) {
    (StateId((product_node / 2) as u32), product_node % 2 == 1)
}

impl GoalTracker<'_> {
    /// The product node of a run that reaches `id` from `before`, or starts at `id`.
    fn enter(self, before: Option<usize>, id: StateId) -> usize {
        let node = self.graph.node(id);
        let was_pending = before.map(|before| decode_product_node(before).1);
        let due = match self.operator {
            TemporalOperator::Eventually => was_pending.unwrap_or(true),
            TemporalOperator::LeadsTo => was_pending.unwrap_or(self.starts_pending) || node.is_triggered(self.claim),
            _ => true,
        };
        encode_product_node(id, due && !node.meets_goal(self.claim))
    }

    /// The shortest paths to a state that `is_end` accepts and in which the goal is pending.
    pub fn find_stem(
        self,
        initial: &[StateId],
        is_end: impl Fn(StateId) -> bool,
    ) -> Result<Option<Vec<Vec<usize>>>, Limit> {
        let successors = |before| {
            let targets = self.graph.targets(decode_product_node(before).0).iter();
            targets.map(move |&id| self.enter(Some(before), StateId(id)))
        };
        let is_goal = |product_node| matches!(decode_product_node(product_node), (id, true) if is_end(id));
        shortest::find_shortest_paths(
            2 * self.graph.len(),
            initial.iter().map(|&id| self.enter(None, id)),
            successors,
            is_goal,
            self.poller,
        )
    }
}

pub struct Lasso<'a> {
    pub tracker: GoalTracker<'a>,
    pub stem: Vec<Vec<usize>>,
    pub fair_components: &'a [Component],
}

impl Lasso<'_> {
    /// A state from which the lasso can start.
    pub fn get_first_state(&self) -> StateId {
        decode_product_node(self.stem[0][0]).0
    }

    /// Returns `None` if the model does not reproduce the lasso, or if a limit is reached.
    pub fn replay(&self, walker: &mut dyn Walker) -> Option<Tail> {
        let mut at = None;
        for layer in &self.stem {
            let id = walker.step(&|id| layer.binary_search(&self.tracker.enter(at, id)).is_ok())?;
            at = Some(self.tracker.enter(at, id));
        }
        let entry = decode_product_node(at?).0;
        let (fair_component, entry) = self
            .fair_components
            .iter()
            .find_map(|fair_component| Some((fair_component, fair_component.find_member(entry)?)))?;
        let start = walker.step_count();
        let pending = walker.list_constraints();
        if pending.is_empty() {
            return Some(Tail::DeadEnd);
        }
        let mut builder = CycleBuilder {
            poller: self.tracker.poller,
            fair_component,
            walker,
            at: entry,
            pending,
            taken: HashSet::new(),
        };
        loop {
            match builder.pending.first() {
                Some(&constraint) => builder.satisfy(constraint)?,
                None if builder.at == entry => return Some(Tail::Cycle { start }),
                None => builder.move_to(|member| member == entry)?,
            }
        }
    }
}

/// A cycle under construction.
struct CycleBuilder<'a> {
    fair_component: &'a Component,
    walker: &'a mut dyn Walker,
    poller: &'a Poller<'a>,
    at: u32,
    /// The fairness constraints that repeating the steps so far would violate.
    pending: Vec<FairnessConstraint>,
    taken: HashSet<FairnessConstraint>,
}

impl CycleBuilder<'_> {
    /// Takes a step that satisfies `constraint` or, if it is weak, visits a state in which it is disabled.
    fn satisfy(&mut self, constraint: FairnessConstraint) -> Option<()> {
        let fair_component = self.fair_component;
        let edges = |member| fair_component.edges(member).filter(move |&(of, _)| of == Some(constraint));
        let is_disabled = |member| constraint.fairness == Fairness::Weak && edges(member).next().is_none();
        self.move_to(|member| is_disabled(member) || edges(member).any(|(_, target)| target.is_some()))?;
        if self.pending.contains(&constraint) {
            let id = self.walker.take_fair_step(constraint, &|id| fair_component.find_member(id).is_some())?;
            self.arrive(id)?;
        }
        Some(())
    }

    fn move_to(&mut self, is_goal: impl Fn(u32) -> bool) -> Option<()> {
        let fair_component = self.fair_component;
        let successors = |member| fair_component.edges(member as u32).filter_map(|(_, target)| Some(target? as usize));
        let start = std::iter::once(self.at as usize);
        let layers = shortest::find_shortest_paths(
            fair_component.ids().len(),
            start,
            successors,
            |member| is_goal(member as u32),
            self.poller,
        )
        .ok()??;
        for layer in &layers[1..] {
            let on_path = |id| {
                fair_component.find_member(id).is_some_and(|member| layer.binary_search(&(member as usize)).is_ok())
            };
            let id = self.walker.step(&on_path)?;
            self.arrive(id)?;
        }
        Some(())
    }

    fn arrive(&mut self, id: StateId) -> Option<()> {
        self.at = self.fair_component.find_member(id)?;
        self.taken.extend(self.walker.last_constraint());
        let here = self.walker.list_constraints();
        self.pending.retain(|constraint| constraint.fairness == Fairness::Strong || here.contains(constraint));
        for constraint in here {
            if constraint.fairness == Fairness::Strong && !self.pending.contains(&constraint) {
                self.pending.push(constraint);
            }
        }
        self.pending.retain(|constraint| !self.taken.contains(constraint));
        Some(())
    }
}
