//! The successor function of an actor system, on packed states.
//!
//! Each stage processes a batch of states. A stage is then a short loop with few unpredictable branches, in
//! which several cache misses overlap.

use super::handlers::{EnvironmentRules, Handlers, get_action_index};
use super::pending::SuccessorReducer;
use super::slots::Slots;
use super::system::StepKind;
use super::transition_cache::{STRIDE, TransitionCache, TransitionKey, TransitionListId};
use crate::space::traits::{Expander, ExpansionError, Label, Successors};
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use crate::storage::layout::{Field, Layout, are_words_equal, with_constant_width};
use crate::storage::pages::prefetch;
use std::sync::Arc;

/// Small enough that a batch's successors stay in the L1 cache between stages.
const BATCH_LEN: usize = 32;

/// The properties of an environment that do not depend on any actor.
#[derive(Clone, Copy)]
struct EnvironmentFlags {
    depends_on_idleness: bool,
    /// The environment after `Heal`, and that step's label.
    healed: Option<(Code, Label)>,
}

/// The flags that all actors of one state share.
#[derive(Clone, Copy, Default)]
struct StateFlags {
    environment: Code,
    idle: bool,
    may_heal: bool,
}

/// A state's index in the batch, and one of its transition lists.
type SelectedList = (u32, TransitionListId);
/// An update with its field, and the offset of the pending successor to apply it to.
type DeferredUpdate = (u64, usize);

/// Restricts the steps that an expander generates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepFilter {
    All,
    /// All but `Heal`.
    Actors,
    Actor(usize),
}

pub struct ActorExpander {
    pub filter: StepFilter,
    slots: Slots,
    transitions: TransitionCache,
    reducer: Option<Box<dyn SuccessorReducer>>,
    /// The bits of all inboxes, which are zero when nothing is in flight.
    network: Vec<u64>,
    environments: Vec<Option<EnvironmentFlags>>,
    state_flags: [StateFlags; BATCH_LEN],
    /// For each actor, its packed key and its transition list in each state.
    keys: Vec<[u64; BATCH_LEN]>,
    lists: Vec<[TransitionListId; BATCH_LEN]>,
    /// Each a state's index in the batch, and one of its keys that has no list yet.
    missing: Vec<(usize, TransitionKey)>,
    selected: Vec<SelectedList>,
    /// Each successor's source and label in one word, and then its own words.
    successors: Vec<u64>,
    deferred_updates: Vec<DeferredUpdate>,
}

/// Buffers only grow, and are written past their logical end to avoid a branch on each length.
#[inline(always)]
fn reserve_slice<T: Clone + Default>(buffer: &mut Vec<T>, start: usize, len: usize) -> &mut [T] {
    if buffer.len() < start + len {
        buffer.resize(2 * (start + len), T::default());
    }
    &mut buffer[start..start + len]
}

/// The fields are those of the state and the inbox of `actor`.
#[inline(always)]
fn get_key((local, inbox): (Field, Field), actor: usize, state: &[u64], flags: StateFlags) -> TransitionKey {
    let StateFlags { environment, idle, .. } = flags;
    TransitionKey { actor, local: local.get(state), inbox: inbox.get(state), environment, idle }
}

/// The pseudo list that represents the `Heal` step.
const HEAL: TransitionListId = TransitionListId(u32::MAX);

impl ActorExpander {
    pub fn new(
        handlers: Arc<dyn Handlers>,
        slots: Slots,
        reducer: Option<Box<dyn SuccessorReducer>>,
        records_history: bool,
    ) -> Self {
        let (network, environments, state_flags, successors, deferred_updates) = Default::default();
        let lists = vec![[TransitionListId::EMPTY; BATCH_LEN]; slots.actors + 1];
        let selected = vec![SelectedList::default(); BATCH_LEN * (slots.actors + 2)];
        Self {
            slots,
            filter: StepFilter::All,
            transitions: TransitionCache::new(handlers, slots, records_history),
            reducer,
            network,
            environments,
            state_flags,
            keys: vec![[0; BATCH_LEN]; slots.actors + 1],
            lists,
            missing: Vec::new(),
            selected,
            successors,
            deferred_updates,
        }
    }

    pub fn get_rules(&mut self, environment: Code) -> EnvironmentRules {
        self.transitions.handler_cache.get_rules(environment, false)
    }

    fn get_field(&self, slot: usize) -> Field {
        self.transitions.layout.fields[slot]
    }

    #[inline(always)]
    fn expand_batch(&mut self, words: usize, states: &[u64], out: &mut Successors) -> Result<(), ExpansionError> {
        self.transitions.clear_if_full();
        let selected = self.select_lists(words, states)?;
        let (successors, deferred_updates) = self.build_successors(words, states, selected)?;
        for &(update, start) in &self.deferred_updates[..deferred_updates] {
            let old = Field::from_bits(update as u32).get(&self.successors[start + 1..][..words]);
            self.transitions.updates.prefetch((update >> 32) as u32, old);
        }
        for &(update, start) in &self.deferred_updates[..deferred_updates] {
            let (head, next) = self.successors[start..][..1 + words].split_at_mut(1);
            let field = Field::from_bits(update as u32);
            let old = field.get(next);
            field.replace(
                next,
                old,
                self.transitions.updates.apply((update >> 32) as u32, old, Label(head[0] as u32))?,
            )?;
        }
        if let Some(reducer) = &mut self.reducer {
            reducer.reduce(states, &mut self.successors[..successors])?;
        }
        emit_successors(words, states, &self.successors[..successors], out);
        Ok(())
    }

    /// Fills `state_flags`, and returns the number of inboxes that may be non-empty.
    #[inline(always)]
    fn compute_state_flags(&mut self, words: usize, states: &[u64]) -> usize {
        let slots = self.slots;
        let environments = self.get_field(slots.environment());
        let undeliverable = self.get_field(slots.inbox(slots.actors));
        let mut has_undeliverable = false;
        for (source, state) in states.chunks_exact(words).enumerate() {
            let environment = environments.get(state);
            let flags = self.get_environment_flags(environment);
            let is_network_empty = (0..words).fold(0, |bits, word| bits | state[word] & self.network[word]) == 0;
            let idle = is_network_empty && flags.depends_on_idleness && !self.has_open_choice(state);
            self.state_flags[source] = StateFlags { environment, idle, may_heal: flags.healed.is_some() };
            has_undeliverable |= undeliverable.get(state) != Code(0);
        }
        slots.actors + usize::from(has_undeliverable)
    }

    /// The fields of an actor's state and inbox. A nonexistent actor has only an inbox.
    #[inline(always)]
    fn get_actor_fields(&self, actor: usize) -> (Field, Field) {
        let local = if actor < self.slots.actors { self.get_field(self.slots.local(actor)) } else { Field::default() };
        (local, self.get_field(self.slots.inbox(actor)))
    }

    /// Selects the non-empty transition lists, and returns their number.
    #[inline(always)]
    fn select_lists(&mut self, words: usize, states: &[u64]) -> Result<usize, ExpansionError> {
        let inbox_count = self.compute_state_flags(words, states);
        let actors = if let StepFilter::Actor(actor) = self.filter { actor..actor + 1 } else { 0..inbox_count };
        self.missing.clear();
        for actor in actors.clone() {
            self.prefetch_lists(words, states, actor);
        }
        for actor in actors.clone() {
            self.look_up_lists(words, states, actor);
        }
        if !self.missing.is_empty() {
            self.add_missing_lists()?;
        }
        let heals = self.filter == StepFilter::All;
        let selected = &mut self.selected[..];
        let actor_lists = &self.lists[actors];
        let mut count = 0;
        for (source, state_flags) in self.state_flags.iter().enumerate().take(states.len() / words) {
            for lists in actor_lists {
                selected[count] = (source as u32, lists[source]);
                count += usize::from(lists[source] != TransitionListId::EMPTY);
            }
            selected[count] = (source as u32, HEAL);
            count += usize::from(state_flags.may_heal & heals);
        }
        for &(_, list) in &selected[..count] {
            prefetch(self.transitions.words.as_ptr().wrapping_add(list.0.wrapping_add(1) as usize));
        }
        Ok(count)
    }

    /// Fills `keys` for `actor`, and starts loading their entries of the index.
    #[inline(always)]
    fn prefetch_lists(&mut self, words: usize, states: &[u64], actor: usize) {
        let fields = self.get_actor_fields(actor);
        let index = &self.transitions.index[actor];
        for ((state, &flags), key) in states.chunks_exact(words).zip(&self.state_flags).zip(&mut self.keys[actor]) {
            *key = get_key(fields, actor, state, flags).pack();
            index.prefetch(&[*key]);
        }
    }

    /// Fills `lists` for `actor`, and appends to `missing` the keys that are not in the index.
    #[inline(always)]
    fn look_up_lists(&mut self, words: usize, states: &[u64], actor: usize) {
        let index = &self.transitions.index[actor];
        let mut missing_sources = 0u64;
        let keys = &self.keys[actor][..states.len() / words];
        for (source, (&key, list)) in keys.iter().zip(&mut self.lists[actor]).enumerate() {
            let (start, is_hit) = index.probe(&[key]);
            *list = TransitionListId(start as u32);
            missing_sources |= u64::from(!is_hit) << source;
        }
        while missing_sources != 0 {
            let source = missing_sources.trailing_zeros() as usize;
            missing_sources &= missing_sources - 1;
            let key = get_key(
                self.get_actor_fields(actor),
                actor,
                &states[source * words..][..words],
                self.state_flags[source],
            );
            self.missing.push((source, key));
        }
    }

    #[inline(never)]
    fn add_missing_lists(&mut self) -> Result<(), ExpansionError> {
        self.transitions.prefetch_inputs(self.missing.iter().map(|(_, key)| key));
        for &(source, key) in &self.missing {
            self.lists[key.actor][source] = self.transitions.find_or_add(key)?;
        }
        Ok(())
    }

    /// Applies each transition's XOR mask. Returns the used lengths of `successors` and `deferred_updates`.
    #[inline(always)]
    fn build_successors(
        &mut self,
        words: usize,
        states: &[u64],
        selected: usize,
    ) -> Result<(usize, usize), ExpansionError> {
        let width = 1 + words;
        let mut successor_len = 0;
        let mut deferred_updates = 0;
        for at in 0..selected {
            let (source, list) = self.selected[at];
            let state = &states[source as usize * words..][..words];
            let origin = u64::from(source) << 32;
            if list == HEAL {
                self.build_heal_successor(state, origin, successor_len)?;
                successor_len += width;
                continue;
            }
            let (&counts, list) = self.transitions.words[list.0 as usize..]
                .split_first()
                .expect("a transition list starts with its counts");
            let transition_count = (counts >> 32) as usize;
            let updates = counts as u32 as usize;
            for first in (0..transition_count).step_by(STRIDE) {
                let from = &list[first * width..][..STRIDE * width];
                let to = reserve_slice(&mut self.successors, successor_len + first * width, STRIDE * width);
                for start in (0..STRIDE).map(|number| number * width) {
                    to[start] = origin | from[start];
                    (0..words).for_each(|word| to[start + 1 + word] = state[word] ^ from[start + 1 + word]);
                }
            }
            for first in (0..updates.max(1)).step_by(STRIDE) {
                let from = &list[transition_count * width + 2 * first..][..2 * STRIDE];
                let to = reserve_slice(&mut self.deferred_updates, deferred_updates + first, STRIDE);
                for number in 0..STRIDE {
                    let start = (from[2 * number] as usize).wrapping_mul(width).wrapping_add(successor_len);
                    to[number] = (from[2 * number + 1], start);
                }
            }
            successor_len += transition_count * width;
            deferred_updates += updates;
        }
        Ok((successor_len, deferred_updates))
    }

    #[inline(always)]
    fn build_heal_successor(&mut self, state: &[u64], origin: u64, start: usize) -> Result<(), ExpansionError> {
        let field = self.get_field(self.slots.environment());
        let environment = field.get(state);
        let (healed, label) = self.get_environment_flags(environment).healed.expect("only what can heal is picked");
        let (head, next) = reserve_slice(&mut self.successors, start, 1 + state.len()).split_at_mut(1);
        head[0] = origin | u64::from(label.0);
        (0..state.len()).for_each(|word| next[word] = state[word] & !self.network[word]);
        Ok(field.replace(next, environment, healed)?)
    }

    #[inline(always)]
    fn get_environment_flags(&mut self, environment: Code) -> EnvironmentFlags {
        match self.environments.get(environment.index()) {
            Some(&Some(known)) => known,
            _ => self.compute_environment_flags(environment),
        }
    }

    #[cold]
    fn compute_environment_flags(&mut self, environment: Code) -> EnvironmentFlags {
        let handler_cache = &mut self.transitions.handler_cache;
        let [busy, idle] = [false, true].map(|idle| handler_cache.get_rules(environment, idle).after);
        let healed = busy[StepKind::Heal as usize].map(|healed| {
            let action = get_action_index(StepKind::Heal, handler_cache.handlers.get_placeholder_input());
            (healed, Label::new(action, false, handler_cache.is_binding(action)).with_final())
        });
        *get_or_grow(&mut self.environments, environment.index(), || None)
            .insert(EnvironmentFlags { depends_on_idleness: busy != idle, healed })
    }

    #[inline(never)]
    fn has_open_choice(&mut self, state: &[u64]) -> bool {
        (0..self.slots.actors).any(|actor| {
            let local = self.get_field(self.slots.local(actor)).get(state);
            let inputs = self.transitions.handler_cache.list_local_inputs(actor, local);
            inputs.iter().any(|&(kind, _)| kind == StepKind::Choose)
        })
    }
}

/// Appends the successors to `out`, separating self-loops from other steps.
#[inline(always)]
fn emit_successors(words: usize, sources: &[u64], successors: &[u64], out: &mut Successors) {
    let first = out.degrees.len();
    let total = successors.len() / (1 + words);
    let mut steps = out.labels.len();
    let mut loops = out.loops.len();
    out.degrees.resize(first + sources.len() / words, 0);
    out.states.resize((steps + total) * words, 0);
    out.labels.resize(steps + total, Label(0));
    out.loops.resize(loops + total, Label(0));
    let states = &mut out.states[..];
    let labels = &mut out.labels[..];
    let self_loops = &mut out.loops[..];
    let degrees = &mut out.degrees[first..];
    for successor in successors.chunks_exact(1 + words) {
        let source = (successor[0] >> 32) as usize;
        let label = Label(successor[0] as u32);
        let next = &successor[1..];
        let changes_state = usize::from(!are_words_equal(next, &sources[source * words..][..words]));
        states[steps * words..][..words].copy_from_slice(next);
        labels[steps] = label;
        self_loops[loops] = label;
        steps += changes_state;
        loops = loops + 1 - changes_state;
        degrees[source] += changes_state;
    }
    out.states.truncate(steps * words);
    out.labels.truncate(steps);
    out.loops.truncate(loops);
}

impl Expander for ActorExpander {
    fn set_layout(&mut self, layout: &Layout) {
        self.network = layout.mask(self.slots.inboxes());
        self.transitions.set_layout(layout);
        self.reducer.iter_mut().for_each(|reducer| reducer.set_layout(layout));
    }

    fn expand(&mut self, states: &[u64], out: &mut Successors) -> Result<(), ExpansionError> {
        with_constant_width!(self.transitions.layout.words, |words| {
            for batch in states.chunks(BATCH_LEN * words) {
                self.expand_batch(words, batch, out)?;
            }
        });
        Ok(())
    }
}
