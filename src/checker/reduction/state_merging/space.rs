//! The successor function on merged states: a summary for each actor, then the history and the environment.

use super::images::{Images, SetId};
use super::steps::StepTable;
use super::summaries::{EMPTY_INBOX, EXIT_KINDS, ExitId, Summaries};
use super::{cycle_roots, validation};
use crate::limits::monitor::Poller;
use crate::property::proposition::PropositionSet;
use crate::reduction::dead_messages::DeadMessageAnalysis;
use crate::space::actor::equivalence::Classifier;
use crate::space::actor::handler_cache::{HandlerCache, UpdateCache};
use crate::space::actor::handlers::{Update, get_action_index};
use crate::space::actor::inbox::InputId;
use crate::space::actor::slots::Slots;
use crate::space::actor::system::StepKind;
use crate::space::label::Label;
use crate::space::merged::{CycleRoots, Inconclusive, MergedSpace, ProductId};
use crate::storage::interner::{Code, Interner};
use crate::storage::layout::hash_words;
use crate::storage::products::{Product, expand_products};
use hashbrown::hash_map::Entry;
use hashbrown::{HashMap, HashSet};
use std::sync::Arc;

const REFRESH_WORK: u64 = 4;
const LABEL_WORK: u64 = 32;
/// A merge key that leaves more combinations in one merged state is too coarse to help.
const MAX_COMBINATION_COUNT: usize = 1 << 16;

/// The context is the history and the environment's key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ExitEffect {
    /// It also keeps its actor's class, and the state covers the new environment.
    StaysInState,
    KeepsContext,
    ChangesContext,
}

/// An exit of one merged state.
struct LocatedExit {
    id: ExitId,
    actor: usize,
    /// The history and the environment after it.
    context: [Code; 2],
    effect: ExitEffect,
}

pub struct SummarySpace {
    slots: Slots,
    summaries: Summaries,
    handler_cache: HandlerCache,
    updates: UpdateCache,
    liveness_classifier: Classifier,
    /// By a set of representatives for each actor, a history and an environment.
    product_ids: HashMap<(Box<[SetId]>, [Code; 2]), ProductId>,
    /// By environment.
    environment_keys: HashMap<Code, Code>,
    initial_messages: HashSet<InputId>,
    /// The actors that may lack a message that some summary sends.
    worklist: Vec<usize>,
}

impl SummarySpace {
    /// The classifiers are those of the safety and reachability conditions, and of the liveness conditions.
    pub fn new(
        dead_messages: Arc<DeadMessageAnalysis>,
        slots: Slots,
        [classifier, liveness_classifier]: [Classifier; 2],
        max_states: usize,
    ) -> Self {
        Self {
            slots,
            handler_cache: HandlerCache::new(dead_messages.handlers.clone()),
            updates: UpdateCache::new(dead_messages.handlers.clone()),
            summaries: Summaries::new(Images::new(StepTable::new(dead_messages, classifier, slots.actors), max_states)),
            liveness_classifier,
            product_ids: HashMap::new(),
            environment_keys: HashMap::new(),
            initial_messages: HashSet::new(),
            worklist: Vec::new(),
        }
    }

    fn get_history_index(&self) -> usize {
        self.slots.actors
    }

    fn get_environment_index(&self) -> usize {
        self.slots.actors + 1
    }

    fn enqueue(&mut self, actor: usize) {
        if !self.worklist.contains(&actor) {
            self.worklist.push(actor);
        }
    }

    /// Replaces the summary of `actor`, and queues the recipients of its new messages.
    #[inline]
    fn set_summary(&mut self, state: &mut [Code], actor: usize, new: Code) {
        let old = std::mem::replace(&mut state[actor], new);
        for recipient in (0..self.slots.actors).take_while(|_| old != new) {
            let [before, after] = [old, new].map(|id| self.summaries.get(id).sends[recipient]);
            if before != after && after != EMPTY_INBOX {
                self.enqueue(recipient);
            }
        }
    }

    /// Gives `recipient` the messages of `inbox` and all that the summaries send it. Those that it has dropped are
    /// offered again, since its new states may need them.
    #[inline]
    fn refresh(
        &mut self,
        state: &mut [Code],
        recipient: usize,
        inbox: Code,
        poller: &Poller,
    ) -> Result<(), Inconclusive> {
        self.summaries.images.steps.work += REFRESH_WORK;
        let sent = state[..self.slots.actors].iter().fold(EMPTY_INBOX, |all, &sender| {
            self.summaries.unite_inboxes(recipient, all, self.summaries.get(sender).sends[recipient])
        });
        let incoming = self.summaries.unite_inboxes(recipient, sent, inbox);
        let extended = self.summaries.deliver(state[recipient], incoming, poller)?;
        self.set_summary(state, recipient, extended);
        Ok(())
    }

    fn close(&mut self, state: &mut [Code], poller: &Poller) -> Result<(), Inconclusive> {
        while !self.worklist.is_empty() {
            poller.tick()?;
            let recipient = self.worklist.remove(0);
            self.refresh(state, recipient, EMPTY_INBOX, poller)?;
        }
        Ok(())
    }

    /// The crash budget is left out, since a crash usually changes nothing else in the key.
    fn get_environment_key(&mut self, environment: Code) -> Code {
        let hints = &self.summaries.images.steps.dead_messages.hints;
        *self.environment_keys.entry(environment).or_insert_with(|| hints.erase_crash_budget(environment))
    }

    fn list_exits(&mut self, state: &[Code], poller: &Poller) -> Result<Vec<LocatedExit>, Inconclusive> {
        let old_history = state[self.get_history_index()];
        let old_environment = state[self.get_environment_index()];
        let rules = self.handler_cache.get_rules(old_environment, false);
        let mut located = Vec::new();
        for (kind_index, kind) in EXIT_KINDS.into_iter().enumerate() {
            let Some(environment) = rules.after[kind as usize] else { continue };
            let keeps_environment = self.get_environment_key(environment) == self.get_environment_key(old_environment);
            let is_covered = self.covers_environment(old_environment, environment);
            for (actor, &summary) in state[..self.slots.actors].iter().enumerate() {
                for id in self.summaries.list_exits(summary, kind_index, poller)? {
                    let exit = self.summaries.get_exit(id);
                    let record = |events| self.updates.apply(Update::Record(events).to_bits(), old_history, Label(0));
                    let history = exit.events.map_or(Ok(old_history), record).map_err(|error| error.cause)?;
                    let effect = match keeps_environment && history == old_history {
                        true if exit.keeps_class && is_covered => ExitEffect::StaysInState,
                        true => ExitEffect::KeepsContext,
                        false => ExitEffect::ChangesContext,
                    };
                    located.push(LocatedExit { id, actor, context: [history, environment], effect });
                }
            }
        }
        Ok(located)
    }

    fn covers_environment(&self, larger: Code, smaller: Code) -> bool {
        larger == smaller || self.handler_cache.handlers.covers_environment(larger, smaller)
    }

    /// Adds to `state` the results of the exits that stay in it, and returns whether it changed. This gives what
    /// absorbing their successors would, without building a summary for each.
    fn absorb_exits(
        &mut self,
        state: &mut [Code],
        exits: &[LocatedExit],
        poller: &Poller,
    ) -> Result<bool, Inconclusive> {
        let before = state.to_vec();
        let mut inboxes = vec![EMPTY_INBOX; self.slots.actors];
        let mut added = vec![None; self.slots.actors];
        for &LocatedExit { id, actor, .. } in exits.iter().filter(|exit| exit.effect == ExitEffect::StaysInState) {
            let targets = self.summaries.get_exit(id).targets;
            added[actor] = Some(self.summaries.images.unite_sets(added[actor].unwrap_or(targets), targets));
            for (recipient, inbox) in inboxes.iter_mut().enumerate() {
                *inbox = self.summaries.unite_inboxes(recipient, *inbox, self.summaries.get_exit(id).sends[recipient]);
            }
        }
        for (actor, added) in added.into_iter().enumerate().filter_map(|(actor, set)| Some((actor, set?))) {
            let extended = self.summaries.add_locals(state[actor], added, poller)?;
            if extended != state[actor] {
                self.set_summary(state, actor, extended);
                self.enqueue(actor);
            }
        }
        self.deliver_and_close(state, &inboxes, poller)?;
        Ok(*state != before)
    }

    /// Appends the successors of `state` by those of `exits` that have `effect`.
    fn list_successors(
        &mut self,
        state: &[Code],
        exits: &[LocatedExit],
        effect: ExitEffect,
        out: &mut Vec<Code>,
        poller: &Poller,
    ) -> Result<(), Inconclusive> {
        let mut inboxes = Vec::new();
        for &LocatedExit { id, actor, context, .. } in exits.iter().filter(|exit| exit.effect == effect) {
            let start = out.len();
            out.extend(&state[..self.slots.actors]);
            out.extend(context);
            let target = self.summaries.follow_exit(state[actor], id, poller)?;
            self.set_summary(&mut out[start..], actor, target);
            self.enqueue(actor);
            self.summaries.get_exit(id).sends[..].clone_into(&mut inboxes);
            self.deliver_and_close(&mut out[start..], &inboxes, poller)?;
        }
        Ok(())
    }

    /// `inboxes` has the new messages of each recipient.
    fn deliver_and_close(&mut self, state: &mut [Code], inboxes: &[Code], poller: &Poller) -> Result<(), Inconclusive> {
        for (recipient, &inbox) in inboxes.iter().enumerate().filter(|&(_, &inbox)| inbox != EMPTY_INBOX) {
            self.worklist.retain(|&queued| queued != recipient);
            self.refresh(state, recipient, inbox, poller)?;
        }
        self.close(state, poller)
    }
}

impl MergedSpace for SummarySpace {
    fn summarize(&mut self, state: &[Code], poller: &Poller) -> Result<Vec<Code>, Inconclusive> {
        let slots = self.slots;
        let mut merged = Vec::new();
        for actor in 0..slots.actors {
            let inbox = state[slots.inbox(actor)];
            self.initial_messages.extend(self.summaries.list_messages(actor, inbox));
            let local = state[slots.local(actor)];
            self.summaries.images.steps.get_class(actor, local);
            let locals = self.summaries.images.intern_set(vec![local]);
            merged.push(self.summaries.extend(actor, None, locals, inbox, poller)?);
            self.enqueue(actor);
        }
        merged.extend([state[slots.history()], state[slots.environment()]]);
        self.close(&mut merged, poller)?;
        Ok(merged)
    }

    fn compute_key(&mut self, state: &[Code]) -> u64 {
        let context = [state[self.get_history_index()], self.get_environment_key(state[self.get_environment_index()])];
        let classes = state[..self.slots.actors].iter().map(|&id| self.summaries.get(id).class);
        hash_words(classes.chain(context).map(|code| code.0.into()))
    }

    fn can_absorb(&mut self, larger: &[Code], smaller: &[Code]) -> bool {
        let environments = [larger, smaller].map(|state| state[self.get_environment_index()]);
        larger[self.get_history_index()] == smaller[self.get_history_index()]
            && self.covers_environment(environments[0], environments[1])
            && (0..self.slots.actors).filter(|&actor| larger[actor] != smaller[actor]).all(|actor| {
                let [outer, inner] = [larger, smaller].map(|state| self.summaries.get(state[actor]).separate_messages);
                self.summaries.unite_inboxes(actor, outer, inner) == outer
            })
    }

    fn absorb(&mut self, larger: &mut [Code], smaller: &[Code], poller: &Poller) -> Result<bool, Inconclusive> {
        for actor in 0..self.slots.actors {
            let joined = self.summaries.join(larger[actor], smaller[actor], poller)?;
            if joined != larger[actor] {
                self.set_summary(larger, actor, joined);
                self.enqueue(actor);
            }
        }
        let is_changed = !self.worklist.is_empty();
        self.close(larger, poller)?;
        Ok(is_changed)
    }

    /// The steps that keep the key come first, or each would cause another expansion of all that follows.
    fn expand(&mut self, state: &mut [Code], out: &mut Vec<Code>, poller: &Poller) -> Result<bool, Inconclusive> {
        let mut has_grown = false;
        loop {
            let exits = self.list_exits(state, poller)?;
            if self.absorb_exits(state, &exits, poller)? {
                has_grown = true;
                continue;
            }
            out.clear();
            self.list_successors(state, &exits, ExitEffect::KeepsContext, out, poller)?;
            let mut is_changed = false;
            let mut others = Vec::new();
            for successor in out.chunks_exact(state.len()) {
                let get_class = |&id: &Code| self.summaries.get(id).class;
                let [old_classes, classes] = [state, successor].map(|it| it[..self.slots.actors].iter().map(get_class));
                if classes.eq(old_classes) && self.can_absorb(state, successor) {
                    is_changed |= self.absorb(state, successor, poller)?;
                } else {
                    others.extend(successor);
                }
            }
            if !is_changed {
                *out = others;
                return self
                    .list_successors(state, &exits, ExitEffect::ChangesContext, out, poller)
                    .map(|()| has_grown);
            }
            has_grown = true;
        }
    }

    fn find_or_add_product(&mut self, state: &[Code], out: &mut Vec<Code>) -> Result<ProductId, Inconclusive> {
        let slots = self.slots;
        let (summaries, context) = state.split_at(slots.actors);
        let sets = summaries.iter().map(|&id| self.summaries.get(id).representatives);
        let id = ProductId(self.product_ids.len());
        let entry = match self.product_ids.entry((sets.collect(), [context[0], context[1]])) {
            Entry::Occupied(entry) => return Ok(*entry.get()),
            Entry::Vacant(entry) => entry,
        };
        let mut codes = vec![Code(0); slots.environment() + 1];
        [codes[slots.history()], codes[slots.environment()]] = entry.key().1;
        let factors = Vec::from_iter(entry.key().0.iter().map(|&set| self.summaries.images.list_locals(set)));
        let combination_count = factors.iter().try_fold(1, |count, factor| factor.len().checked_mul(count));
        let combination_count = combination_count.filter(|&it| it <= MAX_COMBINATION_COUNT).ok_or(Inconclusive)?;
        for mut index in 0..combination_count {
            for (actor, factor) in factors.iter().enumerate() {
                codes[slots.local(actor)] = factor[index % factor.len()];
                index /= factor.len();
            }
            out.extend(&codes);
        }
        self.summaries.images.steps.work += LABEL_WORK * combination_count as u64;
        Ok(*entry.insert(id))
    }

    fn get_observers(&self) -> PropositionSet {
        self.summaries.images.steps.observers
    }

    fn get_work(&self) -> u64 {
        self.summaries.images.steps.work
    }

    fn count_handler_calls(&self) -> u64 {
        self.summaries.images.steps.handler_call_count
    }

    fn list_labels(&self) -> Vec<Label> {
        let transitions = self.summaries.images.steps.transitions.iter();
        transitions.map(|it| Label::new(get_action_index(it.kind, it.input), false, false)).collect()
    }

    fn validate(&self, thread_count: usize, poller: &Poller) -> Result<(), Inconclusive> {
        validation::validate_drops(&self.summaries.images.steps, &self.initial_messages, thread_count, poller)
    }

    fn find_cycle_roots(
        &mut self,
        states: &[&[Code]],
        keeps_history: bool,
        max_states: usize,
        poller: &Poller,
    ) -> Result<CycleRoots, Inconclusive> {
        let slots = self.slots;
        let summaries = &self.summaries;
        let combinations = states.iter().map(|state| state[..slots.actors].iter().map(|&id| summaries.list_locals(id)));
        let (components, roots) =
            cycle_roots::analyze(&summaries.images.steps, combinations, &mut self.liveness_classifier, poller)?;
        let code_sets = Interner::default();
        let intern_code = |code: Code| code_sets.intern_ref(&[code][..]);
        let mut set_ids = HashMap::new();
        let mut products = HashSet::new();
        for state in states {
            poller.tick()?;
            let mut product = Product::from(vec![intern_code(Code(0)); slots.environment() + 1]);
            for (actor, &id) in state[..slots.actors].iter().enumerate() {
                product[slots.local(actor)] = *set_ids.entry(id).or_insert_with(|| {
                    code_sets.intern_ref(&roots.list_representatives(actor, summaries.list_locals(id))[..])
                });
            }
            if keeps_history {
                product[slots.history()] = intern_code(state[self.get_history_index()]);
            }
            let rules = self.handler_cache.get_rules(state[self.get_environment_index()], false);
            let healed = rules.after[StepKind::Heal as usize].expect("the unreliable network can heal");
            product[slots.environment()] = intern_code(healed);
            products.insert(product);
        }
        let products = roots.remove_transient(products, &code_sets, poller)?;
        Ok(CycleRoots { components, states: expand_products(products, &code_sets, max_states, poller)? })
    }
}
