//! Restricts the liveness pass to steps that can lie on a cycle. It is a part of `subsumption`.
//!
//! A step is *reversible* if it stays within one strongly connected component of its actor's own transition graph.
//! After any other step, this reduction empties the network, which leads to a healed state that the pass has anyway.
//! The interleavings of stale messages with the progress of a protocol are then never explored.
//!
//! # Soundness
//!
//! Only the limit of a fair run decides whether it reaches a goal, and in the limit a run has no faults and no
//! irreversible steps. Consider the graph in which an input leads to each message or choice that a reversible step
//! on that input produces. If it has no cycle, then deliveries and choices alone cannot continue for ever. So a fair
//! run either ends, or fires timers infinitely often. Provided that deliveries are fair, it is therefore in a state
//! with an empty network at its end, or infinitely often. Every such state is one of the healed states, and the run
//! continues from there by reversible steps alone, which are unchanged. A changed step is still enabled, and is on no
//! cycle either way.
//!
//! The argument does not depend on which faults came before, so it also covers any network with fault budgets.
//! If a precondition fails, the reduction is not applied.

use super::hints::{InputKind, LocalStep};
use crate::limits::Limit;
use crate::limits::monitor::Poller;
use crate::property::claim::Fairness;
use crate::property::proposition::PropositionSet;
use crate::space::actor::handlers::{Handlers, get_action_index};
use crate::space::actor::inbox::InputId;
use crate::space::actor::pending::SuccessorReducer;
use crate::space::actor::slots::Slots;
use crate::space::actor::system::StepKind;
use crate::space::label::Label;
use crate::space::merged::LocalComponents;
use crate::space::traits::{ExpansionError, ModelError, StateLabeler};
use crate::storage::interner::Code;
use crate::storage::layout::{Field, Layout};
use crate::storage::scc;
use hashbrown::{HashMap, HashSet};
use std::sync::Arc;

/// An input causes another, by a step of `actor` within its `component`. Node `a` represents the choices of actor
/// `a`, and the nodes after the actors' represent the messages.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CausalEdge {
    actor: usize,
    component: u32,
    source: u32,
    target: u32,
}

/// The index of each node's strongly connected component.
fn number_components(len: usize, edges: impl Iterator<Item = (u32, u32)>, poller: &Poller) -> Result<Vec<u32>, Limit> {
    let mut targets = vec![Vec::new(); len];
    edges.for_each(|(source, target)| targets[source as usize].push(target));
    let mut components = vec![0; len];
    scc::for_each_component(
        len,
        |node| &targets[node as usize],
        poller,
        |members| {
            members.iter().for_each(|&member| components[member as usize] = members[0]);
            Ok(())
        },
    )?;
    Ok(components)
}

/// The `edges` that lie on a cycle, with their nodes renumbered densely.
fn find_cyclic_edges(mut edges: Vec<CausalEdge>, poller: &Poller) -> Result<Vec<CausalEdge>, Limit> {
    let mut numbers = HashMap::new();
    for node in edges.iter_mut().flat_map(|edge| [&mut edge.source, &mut edge.target]) {
        let next_number = numbers.len() as u32;
        *node = *numbers.entry(*node).or_insert(next_number);
    }
    let components = number_components(numbers.len(), edges.iter().map(|edge| (edge.source, edge.target)), poller)?;
    edges.retain(|edge| components[edge.source as usize] == components[edge.target as usize]);
    Ok(edges)
}

pub fn get_fairness(handlers: &dyn Handlers, kind: StepKind, input: InputId) -> Fairness {
    let constraint = handlers.get_constraint(Label::new(get_action_index(kind, input), false, false));
    constraint.map_or(Fairness::Unfair, |constraint| constraint.fairness)
}

/// `steps` are all fault-free steps of the reachable states. Each of `combinations` has a set of states for each actor,
/// and their products include every reachable combination. Returns `None` if a precondition of the reduction fails.
pub fn find_components<'a>(
    handlers: &dyn Handlers,
    local_counts: &[usize],
    steps: &[LocalStep],
    combinations: impl Iterator<Item: Iterator<Item = &'a [Code]>>,
    poller: &Poller,
) -> Result<Option<LocalComponents>, Limit> {
    let number_locals = |(actor, &len): (usize, &usize)| {
        let own_steps = steps.iter().filter(|step| step.actor == actor);
        number_components(len, own_steps.map(|step| (step.source.0, step.target.0)), poller)
    };
    let components = LocalComponents(local_counts.iter().enumerate().map(number_locals).collect::<Result<_, _>>()?);
    let messages = HashSet::<_>::from_iter(steps.iter().filter(|it| it.kind == InputKind::Message).map(|it| it.input));
    let is_fair = |&message: &InputId| get_fairness(handlers, StepKind::Deliver, message) != Fairness::Unfair;
    let is_applicable = messages.iter().all(is_fair)
        && !has_causal_cycle(&components, list_causal_edges(&components, handlers, steps), combinations, poller)?;
    Ok(is_applicable.then_some(components))
}

fn list_causal_edges(components: &LocalComponents, handlers: &dyn Handlers, steps: &[LocalStep]) -> Vec<CausalEdge> {
    let get_message_node = |message: InputId| components.0.len() as u32 + message.0.0;
    let mut has_choice = HashMap::new();
    let mut edges = Vec::new();
    for &LocalStep { actor, source, target, input, kind, ref output } in steps {
        let component = components.get_component(actor, source);
        if kind == InputKind::Timer || component != components.get_component(actor, target) {
            continue;
        }
        let find_choice = || handlers.list_local_inputs(actor, target).iter().any(|it| it.0 == StepKind::Choose);
        let choice = has_choice.entry((actor, target)).or_insert_with(find_choice).then_some(actor as u32);
        let source = if kind == InputKind::Choice { actor as u32 } else { get_message_node(input) };
        let targets = output.sends.iter().map(|&(_, message)| get_message_node(message)).chain(choice);
        edges.extend(targets.map(|target| CausalEdge { actor, component, source, target }));
    }
    edges.sort_unstable();
    edges.dedup();
    edges
}

/// Whether the components of the actors' states in one of `combinations` together have a cycle of `edges`.
fn has_causal_cycle<'a>(
    components: &LocalComponents,
    edges: Vec<CausalEdge>,
    combinations: impl Iterator<Item: Iterator<Item = &'a [Code]>>,
    poller: &Poller,
) -> Result<bool, Limit> {
    let cyclic = find_cyclic_edges(edges, poller)?;
    let groups = cyclic.chunk_by(|a, b| (a.actor, a.component) == (b.actor, b.component));
    let groups = HashMap::<_, _>::from_iter(groups.map(|edges| ((edges[0].actor, edges[0].component), edges)));
    let mut checked = HashSet::new();
    for combination in combinations.take_while(|_| !groups.is_empty()) {
        poller.tick()?;
        let locals = combination.enumerate().flat_map(|(actor, locals)| locals.iter().map(move |&it| (actor, it)));
        let keys = locals.map(|(actor, local)| (actor, components.get_component(actor, local)));
        let keys = Vec::from_iter(keys.filter(|key| groups.contains_key(key)));
        if !checked.contains(&keys) {
            if !find_cyclic_edges(keys.iter().flat_map(|key| groups[key]).copied().collect(), poller)?.is_empty() {
                return Ok(true);
            }
            checked.insert(keys);
        }
    }
    Ok(false)
}

/// Empties the network after each irreversible step, and then applies the other reductions.
pub struct IrreversibleStepReducer {
    components: Arc<LocalComponents>,
    slots: Slots,
    /// It clears the whole state instead, which gives the sink: no healed state has the initial environment.
    has_sink: bool,
    inner: Option<Box<dyn SuccessorReducer>>,
    local_fields: Vec<Field>,
    cleared_mask: Vec<u64>,
}

impl IrreversibleStepReducer {
    pub fn new(
        components: Arc<LocalComponents>,
        slots: Slots,
        has_sink: bool,
        inner: Option<Box<dyn SuccessorReducer>>,
    ) -> Self {
        Self { components, slots, has_sink, inner, local_fields: Vec::new(), cleared_mask: Vec::new() }
    }
}

impl SuccessorReducer for IrreversibleStepReducer {
    fn set_layout(&mut self, layout: &Layout) {
        self.local_fields = (0..self.slots.actors).map(|actor| layout.fields[self.slots.local(actor)]).collect();
        self.cleared_mask =
            layout.mask(if self.has_sink { 0..self.slots.environment() + 1 } else { self.slots.inboxes() });
        self.inner.iter_mut().for_each(|inner| inner.set_layout(layout));
    }

    fn reduce(&mut self, sources: &[u64], successors: &mut [u64]) -> Result<(), ExpansionError> {
        let words = self.cleared_mask.len();
        for successor in successors.chunks_exact_mut(1 + words) {
            let (head, state) = successor.split_at_mut(1);
            let source = &sources[(head[0] >> 32) as usize * words..][..words];
            let leaves_component = |(actor, field): (usize, &Field)| {
                let [before, after] = [field.get(source), field.get(state)];
                before != after
                    && self.components.get_component(actor, before) != self.components.get_component(actor, after)
            };
            if self.local_fields.iter().enumerate().any(leaves_component) {
                state.iter_mut().zip(&self.cleared_mask).for_each(|(word, mask)| *word &= !mask);
            }
        }
        self.inner.as_mut().map_or(Ok(()), |inner| inner.reduce(sources, successors))
    }
}

pub struct SinkLabeler {
    pub inner: Box<dyn StateLabeler>,
    pub sink_label: PropositionSet,
}

impl StateLabeler for SinkLabeler {
    fn set_layout(&mut self, layout: &Layout) {
        self.inner.set_layout(layout);
    }

    fn label_state(&mut self, state: &[u64], requested: PropositionSet) -> Result<PropositionSet, Box<ModelError>> {
        if state.iter().all(|&word| word == 0) { Ok(self.sink_label) } else { self.inner.label_state(state, requested) }
    }
}
