//! Finds the fair components that miss a goal, and decides each liveness property.

use super::component::{Component, ConstraintCache};
use super::lasso::{GoalTracker, Lasso};
use super::source::GraphSource;
use crate::limits::Limit;
use crate::limits::monitor::Poller;
use crate::property::claim::TemporalOperator;
use crate::search::graph::Graph;
use crate::space::traits::FairnessConstraint;
use crate::storage::scc;
use crate::storage::store::StateId;
use fixedbitset::FixedBitSet;
use hashbrown::HashSet;

/// Memory for the graph index, the component numbering and the stacks.
const BYTES_PER_STATE: usize = 16;

pub enum LivenessResult<'a> {
    Holds {
        vacuous: bool,
    },
    Violated(Lasso<'a>),
    /// A run with a pending goal leaves the explored states.
    Unknown,
}

/// How the graph relates to the model.
#[derive(Clone, Copy)]
pub struct GraphProperties {
    /// The model's boundary excluded some states, from which runs continue.
    pub is_bounded: bool,
    /// A self-loop of the graph is a stuttering step of the model. After a reduction it may not be.
    pub is_exact: bool,
    /// The initial states are reached by runs that are not in the graph, so any goal may already be pending.
    pub starts_pending: bool,
}

pub struct Analysis<'a> {
    graph: Graph,
    properties: GraphProperties,
    poller: Poller<'a>,
    initial: Vec<StateId>,
    operators: Vec<TemporalOperator>,
    /// For each claim, the fair components that violate its goal.
    fair_components: Vec<Vec<Component>>,
    /// The constraints without which some cycle through several states might violate a goal.
    pub starved_constraints: HashSet<FairnessConstraint>,
}

impl<'a> Analysis<'a> {
    pub fn new(
        source: &mut dyn GraphSource,
        properties: GraphProperties,
        operators: &[TemporalOperator],
        poller: Poller<'a>,
    ) -> Result<Self, Limit> {
        poller.monitor.reserve(source.id_bound() * BYTES_PER_STATE)?;
        let graph = Graph::new(source.take_edge_logs(), source.id_bound(), &poller)?;
        let mut fair_components: Vec<Vec<Component>> = operators.iter().map(|_| Vec::new()).collect();
        let mut starved_constraints = HashSet::new();
        let mut constraints = ConstraintCache::new(properties.is_exact);
        // A state that meets every goal lies on no violating cycle, except of `EventuallyAlways`.
        let is_relevant = |id| {
            let mut claims = operators.iter().enumerate();
            claims.any(|(claim, &it)| it == TemporalOperator::EventuallyAlways || !graph.node(id).meets_goal(claim))
        };
        let analyze_component = |members: &[u32]| {
            let ids = || members.iter().copied().map(StateId);
            let first = graph.node(StateId(members[0]));
            if first.must_leave() || members.len() == 1 && !first.may_stutter() {
                return Ok(());
            }
            let mut expanded = None;
            for (claim, &operator) in operators.iter().enumerate() {
                let misses_goal = |id| !graph.node(id).meets_goal(claim);
                if !ids().any(misses_goal) {
                    continue;
                }
                let component = match &expanded {
                    Some(component) => component,
                    None => expanded.insert(Component::expand(ids().collect(), source, &mut constraints, &poller)?),
                };
                let is_allowed = |id| operator == TemporalOperator::EventuallyAlways || misses_goal(id);
                let parts = component.find_fair_components(is_allowed, &mut starved_constraints, &poller)?.into_iter();
                fair_components[claim].extend(parts.filter(|part| part.ids().iter().any(|&id| misses_goal(id))));
            }
            Ok(())
        };
        let get_targets = |node| if is_relevant(StateId(node)) { graph.targets(StateId(node)) } else { &[] };
        scc::for_each_component(graph.len(), get_targets, &poller, analyze_component)?;
        let initial = source.list_initial_states();
        Ok(Self {
            graph,
            properties,
            poller,
            initial,
            operators: operators.to_vec(),
            fair_components,
            starved_constraints,
        })
    }

    pub fn decide(&self, claim: usize) -> Result<LivenessResult<'_>, Limit> {
        let Self { graph, poller, .. } = self;
        let fair_components = &self.fair_components[claim];
        let starts_pending = self.properties.starts_pending;
        let tracker = GoalTracker { graph, claim, operator: self.operators[claim], starts_pending, poller };
        if !fair_components.is_empty() {
            let mut in_fair_component = FixedBitSet::with_capacity(graph.len());
            in_fair_component.extend(fair_components.iter().flat_map(Component::ids).map(|id| id.index()));
            if let Some(stem) = tracker.find_stem(&self.initial, |id| in_fair_component[id.index()])? {
                return Ok(LivenessResult::Violated(Lasso { tracker, stem, fair_components }));
            }
        }
        if self.properties.is_bounded && tracker.find_stem(&self.initial, |id| graph.node(id).is_open())?.is_some() {
            return Ok(LivenessResult::Unknown);
        }
        let vacuous = tracker.operator == TemporalOperator::LeadsTo && !graph.is_ever_triggered(claim);
        Ok(LivenessResult::Holds { vacuous })
    }
}
