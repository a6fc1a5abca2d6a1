//! Lazy drops (`lazy-drops`): on a network with a budget of drops, a message is dropped only once its absence can matter.
//!
//! A state omits its drops while more messages than the budget have a fair delivery that changes the state. It keeps the
//! drop of a message that blocks another in a queue, or that a safety or liveness property observes.
//!
//! # Soundness
//!
//! Map a real run to one that leaves each dropped message in flight, and its budget unspent, for as long as the drop is
//! omitted. The actors and the history are the same in both. An extra message disables only idle timeouts, and the
//! steps on the message behind it in a queue. When the real network is idle, only extra messages are in flight, and they
//! are within the budget, so their drops are not omitted. The same holds in a state in which the real run may stutter.
//! So the mapped run takes every real step, and ends where the real one does.
//!
//! A real run that loops for ever may keep an extra message for ever, and is then mapped to a cycle that never delivers
//! it. So if the fairness of a delivery excludes any cycle, the search restarts without this reduction.

use super::dead_messages::DeadMessageAnalysis;
use crate::space::actor::expander::ActorExpander;
use crate::space::actor::handlers::parse_label;
use crate::space::actor::inbox::InputId;
use crate::space::actor::slots::Slots;
use crate::space::actor::system::{NetworkKind, StepKind};
use crate::space::traits::{Expander, ExpansionError, FairnessConstraint, Label, Successors};
use crate::storage::cache::{Cache, join_words};
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use crate::storage::layout::{Layout, with_constant_width};
use std::sync::Arc;

const CACHE_BITS: u32 = 16;

/// Whether a cycle that violates `constraint` may stand for a fair one that has dropped a message.
pub fn may_hide_cycle(constraint: &FairnessConstraint) -> bool {
    parse_label(constraint.class).0 == StepKind::Deliver
}

pub struct LazyDropExpander {
    inner: ActorExpander,
    dead_messages: Arc<DeadMessageAnalysis>,
    slots: Slots,
    layout: Layout,
    /// By environment.
    drop_budgets: Vec<Option<usize>>,
    /// By message.
    inbox_indices: Vec<Option<usize>>,
    /// For a message and its inbox, whether its drop is never omitted.
    required_drops: Cache,
}

impl LazyDropExpander {
    pub fn new(inner: ActorExpander, dead_messages: Arc<DeadMessageAnalysis>, slots: Slots) -> Self {
        Self {
            inner,
            dead_messages,
            slots,
            layout: Layout::default(),
            drop_budgets: Vec::new(),
            inbox_indices: Vec::new(),
            required_drops: Cache::new(1, CACHE_BITS),
        }
    }

    fn get_environment(&self, state: &[u64]) -> Code {
        self.layout.fields[self.slots.environment()].get(state)
    }

    #[inline]
    fn get_drop_budget(&mut self, environment: Code) -> usize {
        let apply_drop = |&code: &Code| self.inner.get_rules(code).after[StepKind::Drop as usize];
        *get_or_grow(&mut self.drop_budgets, environment.index(), || None)
            .get_or_insert_with(|| std::iter::successors(Some(environment), apply_drop).count() - 1)
    }

    #[inline]
    fn is_drop_required(&mut self, state: &[u64], message: InputId) -> bool {
        let handlers = &*self.dead_messages.handlers;
        let recipient = *get_or_grow(&mut self.inbox_indices, message.0.index(), || None)
            .get_or_insert_with(|| handlers.get_inbox_index(message));
        let inbox = self.layout.fields[self.slots.inbox(recipient)].get(state);
        let key = [join_words(message.0.0, inbox.0)];
        if let Some(known) = self.required_drops.get(&key) {
            return known != 0;
        }
        let is_ordered = self.inner.get_rules(self.get_environment(state)).network_kind == NetworkKind::Queues;
        let is_on_link = |&&other: &&InputId| handlers.get_link(other) == handlers.get_link(message);
        let is_blocking = is_ordered && handlers.inboxes(recipient).get(inbox).iter().filter(is_on_link).count() > 1;
        let is_required = is_blocking || self.dead_messages.is_protected(message);
        self.required_drops.put(&key, is_required.into());
        is_required
    }

    /// The steps of `states` begin in `out` at `first_source` of its degrees, and at `first_step` of its labels.
    #[inline(always)]
    fn remove_drops(
        &mut self,
        words: usize,
        states: &[u64],
        [first_source, first_step]: [usize; 2],
        out: &mut Successors,
    ) {
        let mut read_count = first_step;
        let mut kept_count = first_step;
        let labels = &mut out.labels[..];
        let successors = &mut out.states[..];
        for (state, degree) in states.chunks_exact(words).zip(&mut out.degrees[first_source..]) {
            let steps = read_count..read_count + *degree;
            read_count = steps.end;
            let budget = self.get_drop_budget(self.get_environment(state));
            let is_fair_delivery = |label: &&Label| label.is_binding() & (parse_label(**label).0 == StepKind::Deliver);
            let omits_drops = budget > 0 && labels[steps.clone()].iter().filter(is_fair_delivery).count() > budget;
            for index in steps {
                let (kind, input) = parse_label(labels[index]);
                if omits_drops && kind == StepKind::Drop && !self.is_drop_required(state, input) {
                    *degree -= 1;
                    continue;
                }
                labels[kept_count] = labels[index];
                successors.copy_within(index * words..index * words + words, kept_count * words);
                kept_count += 1;
            }
        }
        out.labels.truncate(kept_count);
        out.states.truncate(kept_count * words);
    }
}

impl Expander for LazyDropExpander {
    fn set_layout(&mut self, layout: &Layout) {
        self.layout = layout.clone();
        self.inner.set_layout(layout);
    }

    fn expand(&mut self, states: &[u64], out: &mut Successors) -> Result<(), ExpansionError> {
        let first_source = out.degrees.len();
        let first_step = out.labels.len();
        self.inner.expand(states, out)?;
        with_constant_width!(self.layout.words, |words| self.remove_drops(
            words,
            states,
            [first_source, first_step],
            out
        ));
        Ok(())
    }
}
