//! Proves that no message that state merging dropped could have had an effect.
//!
//! # Soundness
//!
//! As for [`crate::reduction::dead_messages`], a message must be ignored in every state that its recipient can reach
//! from one in which it was dropped. But merging also pairs a reply with a state that has not sent its request yet. If
//! every step that sends a message is triggered by a request from its recipient, then in a real run the recipient is
//! in a state that follows such a request, and a drop in any other state removes nothing real.

use super::column::TransitionId;
use super::steps::{REPEATED_EVERY, StepTable, Transition};
use crate::limits::monitor::Poller;
use crate::space::actor::inbox::InputId;
use crate::space::actor::system::StepKind;
use crate::space::merged::Inconclusive;
use crate::storage::interner::Code;
use crate::storage::parallel::until_break;
use fixedbitset::FixedBitSet;
use hashbrown::{HashMap, HashSet};
use std::ops::ControlFlow;

/// The successors of each state of one actor.
struct LocalGraph(Vec<Vec<Code>>);

impl LocalGraph {
    fn build(steps: &StepTable, actor: usize) -> Self {
        let mut successors = vec![Vec::new(); steps.rows[actor].len()];
        for transition in steps.transitions.iter().filter(|it| it.actor == actor && it.source != it.target) {
            successors[transition.source.index()].push(transition.target);
        }
        Self(successors)
    }

    /// The states that are reachable from `unvisited`.
    fn find_descendants(&self, mut unvisited: Vec<Code>, poller: &Poller) -> Result<FixedBitSet, Inconclusive> {
        let mut seen = FixedBitSet::with_capacity(self.0.len());
        unvisited.retain(|local| !seen.put(local.index()));
        while let Some(local) = unvisited.pop() {
            poller.tick()?;
            unvisited.extend(self.0[local.index()].iter().filter(|successor| !seen.put(successor.index())));
        }
        Ok(seen)
    }
}

/// Which steps send each message.
struct Causes<'a> {
    senders: HashMap<InputId, Vec<TransitionId>>,
    initial_messages: &'a HashSet<InputId>,
}

impl Causes<'_> {
    /// `None` if `message` can be in flight before any step.
    fn list_senders<'s>(&self, steps: &'s StepTable, message: InputId) -> Option<impl Iterator<Item = &'s Transition>> {
        let ids = self.senders.get(&message).into_iter().flatten();
        (!self.initial_messages.contains(&message)).then(|| ids.map(|&id| steps.get_transition(id)))
    }

    /// The states of `actor` just after it has sent a request that `message` replies to. `None` if `message` can also
    /// have another cause.
    fn list_requesting_states(&self, steps: &StepTable, actor: usize, message: InputId) -> Option<Vec<Code>> {
        let get_request = |reply: &Transition| (reply.kind == StepKind::Deliver).then_some(reply.input);
        let requests: HashSet<InputId> = self.list_senders(steps, message)?.map(get_request).collect::<Option<_>>()?;
        let mut states = Vec::new();
        for request in requests {
            for sender in self.list_senders(steps, request)? {
                states.push((sender.actor == actor).then_some(sender.target)?);
            }
        }
        Some(states)
    }
}

/// Fails unless `message` is ignored in every state that can follow a real one in which it was dropped.
fn validate_drop(
    steps: &StepTable,
    causes: &Causes,
    (actor, graph): (usize, &LocalGraph),
    message: InputId,
    poller: &Poller,
) -> Result<(), Inconclusive> {
    let mut locals = steps.list_drops(message);
    if locals.is_empty() {
        return Ok(());
    }
    if let Some(requesting_states) = causes.list_requesting_states(steps, actor, message) {
        let possible = graph.find_descendants(requesting_states, poller)?;
        locals.retain(|local| possible.contains(local.index()));
    }
    for local in graph.find_descendants(locals, poller)?.ones().map(|index| Code(index as u32)) {
        poller.tick()?;
        let checks_determinism = u64::from(local.0).is_multiple_of(REPEATED_EVERY);
        let has_effect = match steps.find_reaction(local, message) {
            Some(reaction) => reaction.get_transition().is_some(),
            None => steps.get_handlers().run_step(local, message, checks_determinism)?.is_some_and(|step| !step.no_op),
        };
        if has_effect {
            return Err(Inconclusive);
        }
    }
    Ok(())
}

pub fn validate_drops(
    steps: &StepTable,
    initial_messages: &HashSet<InputId>,
    thread_count: usize,
    poller: &Poller,
) -> Result<(), Inconclusive> {
    let mut causes = Causes { senders: HashMap::new(), initial_messages };
    for (transition, id) in steps.transitions.iter().zip((0..).map(TransitionId)) {
        transition.output.sends.iter().for_each(|&(_, message)| causes.senders.entry(message).or_default().push(id));
    }
    let mut pollers = Vec::from_iter((0..thread_count).map(|_| poller.clone()));
    for actor in 0..steps.rows.len() {
        let graph = LocalGraph::build(steps, actor);
        let validate = |poller: &mut Poller, &message: &InputId| {
            validate_drop(steps, &causes, (actor, &graph), message, poller)
                .map_or(ControlFlow::Break(()), ControlFlow::Continue)
        };
        if !until_break(&mut pollers, &steps.messages[actor], validate).is_empty() {
            return Err(Inconclusive);
        }
    }
    Ok(())
}
