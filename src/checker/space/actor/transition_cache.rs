//! An actor's transitions depend only on its own state, its inbox and the environment. For each such key a
//! thread compiles a transition list: the XOR mask of each step, and a few updates to other inboxes and the
//! history. Expanding a state then runs no handler.

use super::handler_cache::{HandlerCache, UpdateCache};
use super::handlers::{EnvironmentRules, Handlers, Step, Update, get_action_index};
use super::inbox::{self, InputId};
use super::slots::Slots;
use super::system::{NetworkKind, StepKind};
use crate::space::traits::{ExpansionError, Label, ModelError};
use crate::storage::cache::Cache;
use crate::storage::interner::Code;
use crate::storage::layout::{Field, Layout};
use crate::storage::pages::prefetch;
use std::sync::Arc;

const MAX_INDEX_BITS: u32 = 18;
/// The cache is cleared when it exceeds this many words.
const MAX_WORDS: usize = 1 << 20;
/// Readers process this many transitions or updates at a time, even if a list has fewer.
pub const STRIDE: usize = 4;

/// The values that determine a transition list.
#[derive(Clone, Copy)]
pub struct TransitionKey {
    pub actor: usize,
    pub local: Code,
    pub inbox: Code,
    pub environment: Code,
    pub idle: bool,
}

impl TransitionKey {
    /// The packed form of every key whose codes do not fit in one word. It is never indexed.
    const OVERSIZED: u64 = u64::MAX;

    #[inline(always)]
    pub fn pack(self) -> u64 {
        let local = u64::from(self.local.0);
        let inbox = u64::from(self.inbox.0);
        let environment = u64::from(self.environment.0);
        let fits = (local | inbox) >> 24 | environment >> 15 == 0;
        if fits { local << 40 | inbox << 16 | environment << 1 | u64::from(self.idle) } else { Self::OVERSIZED }
    }
}

/// The offset of a transition list in `TransitionCache::words`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct TransitionListId(pub u32);

impl TransitionListId {
    pub const EMPTY: Self = Self(0);
}

pub struct TransitionCache {
    slots: Slots,
    records_history: bool,
    pub layout: Layout,
    pub handler_cache: HandlerCache,
    pub updates: UpdateCache,
    /// For each actor, the map from packed key to transition list.
    pub index: Vec<Cache>,
    /// A list consists of its transition and update counts; each transition's label and XOR mask; and each
    /// update's transition index and the update with its field.
    pub words: Vec<u64>,
    inputs: Vec<(StepKind, InputId)>,
    deferred: Vec<u64>,
}

impl TransitionCache {
    pub fn new(handlers: Arc<dyn Handlers>, slots: Slots, records_history: bool) -> Self {
        Self {
            records_history,
            slots,
            layout: Layout::default(),
            handler_cache: HandlerCache::new(handlers.clone()),
            updates: UpdateCache::new(handlers),
            index: slots.inboxes().map(|_| Cache::new(1, MAX_INDEX_BITS)).collect(),
            words: Vec::new(),
            inputs: Vec::new(),
            deferred: Vec::new(),
        }
    }

    pub fn set_layout(&mut self, layout: &Layout) {
        self.layout = layout.clone();
        self.clear();
    }

    /// Clears the cache if it is too large, which invalidates every `TransitionListId`.
    pub fn clear_if_full(&mut self) {
        if self.words.len() > MAX_WORDS {
            self.clear();
        }
    }

    fn clear(&mut self) {
        self.words.clear();
        self.words.resize(1 + self.get_padding_len(), 0);
        self.index.iter_mut().for_each(|index| index.reset(1));
    }

    /// The number of words after the last list that a reader may touch.
    fn get_padding_len(&self) -> usize {
        STRIDE * (1 + self.layout.words)
    }

    /// Starts loading what the compilation of `keys` reads. Each loop follows one pointer for all of them.
    pub fn prefetch_inputs<'a>(&self, keys: impl Iterator<Item = &'a TransitionKey> + Clone) {
        let get_inbox = |key: &TransitionKey| self.handler_cache.handlers.inboxes(key.actor).get(key.inbox);
        keys.clone().for_each(|key| prefetch(get_inbox(key).as_ptr()));
        for key in keys {
            for &message in get_inbox(key) {
                self.handler_cache.prefetch_step(key.local, message);
                self.updates.prefetch(Update::Remove(message).to_bits(), key.inbox);
            }
        }
    }

    pub fn find_or_add(&mut self, transition_key: TransitionKey) -> Result<TransitionListId, ExpansionError> {
        if let Some(start) = self.index[transition_key.actor].get(&[transition_key.pack()]) {
            return Ok(TransitionListId(start as u32));
        }
        let start = self.words.len() - self.get_padding_len();
        self.words.truncate(start + 1);
        let transition_count = self.compile(transition_key);
        let is_kept = matches!(transition_count, Ok(1..));
        if let Ok(transition_count @ 1..) = transition_count {
            self.words[start] = (transition_count as u64) << 32 | (self.deferred.len() / 2) as u64;
            self.words.extend(&self.deferred);
        }
        let end = if is_kept { self.words.len() } else { start };
        self.words.resize(end + self.get_padding_len(), 0);
        transition_count?;
        let list = if is_kept {
            TransitionListId(u32::try_from(start).expect("the cache is cleared long before 2^32 words"))
        } else {
            TransitionListId::EMPTY
        };
        if transition_key.pack() != TransitionKey::OVERSIZED {
            self.index[transition_key.actor].put(&[transition_key.pack()], list.0.into());
        }
        Ok(list)
    }

    /// Appends the transitions for `key`, and returns their number.
    fn compile(&mut self, at: TransitionKey) -> Result<usize, ExpansionError> {
        let rules = self.handler_cache.get_rules(at.environment, at.idle);
        let allowed = |kind: StepKind| rules.after[kind as usize].is_some();
        let mut inputs = std::mem::take(&mut self.inputs);
        inputs.clear();
        let exists = at.actor < self.slots.actors;
        let handlers = &*self.handler_cache.handlers;
        let inbox = handlers.inboxes(at.actor).get(at.inbox);
        for message in inbox::list_deliverable(inbox, rules.network_kind, |message| handlers.get_link(message)) {
            for kind in [StepKind::Deliver, StepKind::Duplicate, StepKind::Drop] {
                if allowed(kind) && (exists || kind == StepKind::Drop) {
                    inputs.push((kind, message));
                }
            }
        }
        if exists {
            inputs.extend(
                self.handler_cache.list_local_inputs(at.actor, at.local).iter().filter(|(kind, _)| allowed(*kind)),
            );
        }
        self.deferred.clear();
        let mut transition_count = 0;
        for &(kind, input) in &inputs {
            transition_count += usize::from(self.compile_transition(at, &rules, kind, input, transition_count)?);
        }
        self.inputs = inputs;
        Ok(transition_count)
    }

    /// Returns whether the transition is enabled.
    fn compile_transition(
        &mut self,
        at: TransitionKey,
        rules: &EnvironmentRules,
        kind: StepKind,
        input: InputId,
        number: usize,
    ) -> Result<bool, ExpansionError> {
        let action = get_action_index(kind, input);
        let consumes = kind == StepKind::Drop || (kind == StepKind::Deliver && rules.network_kind != NetworkKind::Set);
        let unchanged = Step { local: at.local, sends: Vec::new(), events: None, no_op: false };
        let label = Label::new(action, false, false);
        let renumbers = kind == StepKind::Timeout && rules.renumbers;
        let renumber = |actor| Update::Renumber { actor };
        let from =
            if renumbers { self.updates.apply(renumber(at.actor).to_bits(), at.local, label)? } else { at.local };
        let step = match kind {
            StepKind::Drop => &unchanged,
            _ => match self.handler_cache.step(from, input) {
                Ok(Some(step)) if consumes || !step.no_op => step,
                Ok(_) => return Ok(false),
                Err(cause) => return Err(ModelError::of_step(cause, label).into()),
            },
        };
        let slots = self.slots;
        let fields = &self.layout.fields;

        let mut inbox = at.inbox;
        if consumes {
            inbox = self.updates.apply(Update::Remove(input).to_bits(), inbox, label)?;
        }
        let deferred = |update: Update, field: Field| {
            [number as u64, u64::from(update.to_bits()) << 32 | u64::from(field.to_bits())]
        };
        for &(recipient, message) in &step.sends {
            let update = Update::Add(message, rules.network_kind);
            if recipient == at.actor {
                inbox = self.updates.apply(update.to_bits(), inbox, label)?;
            } else {
                self.deferred.extend(deferred(update, fields[slots.inbox(recipient)]));
            }
        }
        for other in (0..slots.actors).filter(|&other| renumbers && other != at.actor) {
            self.deferred.extend(deferred(renumber(other), fields[slots.local(other)]));
        }
        if let Some(events) = step.events.filter(|_| self.records_history) {
            self.deferred.extend(deferred(Update::Record(events), fields[slots.history()]));
        }

        let local = step.local;
        let ignored = step.no_op;
        let is_recorded = step.events.is_some();
        let head = self.words.len();
        self.words.push(
            Label::new(action, ignored, self.handler_cache.is_binding(action)).with_recorded(is_recorded).0.into(),
        );
        self.words.resize(head + 1 + self.layout.words, 0);
        let xor_mask = &mut self.words[head + 1..];
        let environment = rules.after[kind as usize].unwrap_or(at.environment);
        fields[slots.environment()].replace(xor_mask, at.environment, environment)?;
        fields[slots.inbox(at.actor)].replace(xor_mask, at.inbox, inbox)?;
        if local != at.local {
            fields[slots.local(at.actor)].replace(xor_mask, at.local, local)?;
        }
        Ok(true)
    }
}
