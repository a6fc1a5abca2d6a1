//! Thread-local caches of handler results, which are read without a lock.

use super::handlers::{EnvironmentRules, Handlers, Step, Update};
use super::inbox::InputId;
use super::system::StepKind;
use crate::failure::Cause;
use crate::space::traits::{Label, ModelError};
use crate::storage::cache::{Cache, join_words};
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::{Code, Interner};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use std::sync::Arc;

const MAX_CACHE_BITS: u32 = 18;

pub struct HandlerCache {
    pub handlers: Arc<dyn Handlers>,
    rules: HashMap<(Code, bool), EnvironmentRules>,
    /// By actor, and then by state: a code of `input_lists`.
    input_list_codes: Vec<Vec<Option<Code>>>,
    /// The distinct results of `list_local_inputs`, which are few.
    input_lists: Interner<Box<[(StepKind, InputId)]>>,
    /// A failed step is not cached, since it ends the search.
    step_indices: HashMap<u64, u64>,
    /// A part of `step_indices` that can be prefetched.
    recent_step_indices: Cache,
    /// The first is `None`, which every input that is not enabled shares.
    steps: Vec<Option<Step>>,
    binding: HashMap<usize, bool>,
}

impl HandlerCache {
    pub fn new(handlers: Arc<dyn Handlers>) -> Self {
        let (rules, input_list_codes, input_lists, step_indices, binding) = Default::default();
        let recent_step_indices = Cache::new(1, MAX_CACHE_BITS);
        Self {
            handlers,
            rules,
            input_list_codes,
            input_lists,
            step_indices,
            recent_step_indices,
            steps: vec![None],
            binding,
        }
    }

    pub fn get_rules(&mut self, environment: Code, idle: bool) -> EnvironmentRules {
        *self.rules.entry((environment, idle)).or_insert_with(|| self.handlers.get_rules(environment, idle))
    }

    pub fn list_local_inputs(&mut self, actor: usize, local: Code) -> &[(StepKind, InputId)] {
        let code = get_or_grow(get_or_grow(&mut self.input_list_codes, actor, Vec::new), local.index(), || None)
            .get_or_insert_with(|| self.input_lists.intern_ref(&self.handlers.list_local_inputs(actor, local)[..]));
        self.input_lists.get(*code)
    }

    #[inline(always)]
    pub fn prefetch_step(&self, local: Code, input: InputId) {
        self.recent_step_indices.prefetch(&[join_words(local.0, input.0.0)]);
    }

    #[inline(always)]
    pub fn step(&mut self, local: Code, input: InputId) -> Result<Option<&Step>, Cause> {
        let index = match self.recent_step_indices.get(&[join_words(local.0, input.0.0)]) {
            Some(index) => index,
            None => self.find_step_index(local, input)?,
        };
        Ok(self.steps[index as usize].as_ref())
    }

    #[inline(never)]
    fn find_step_index(&mut self, local: Code, input: InputId) -> Result<u64, Cause> {
        let key = join_words(local.0, input.0.0);
        let index = match self.step_indices.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(self.handlers.step(local, input)?.map_or(0, |step| {
                self.steps.push(Some((*step).clone()));
                self.steps.len() as u64 - 1
            })),
        };
        self.recent_step_indices.put(&[key], index);
        Ok(index)
    }

    pub fn is_binding(&mut self, action: usize) -> bool {
        let label = Label::new(action, false, false);
        let is_own_constraint =
            || self.handlers.get_constraint(label).is_some_and(|constraint| constraint.class == label);
        *self.binding.entry(action).or_insert_with(is_own_constraint)
    }
}

/// Caches the result of applying an update to an inbox, a history or an actor state.
pub struct UpdateCache {
    handlers: Arc<dyn Handlers>,
    cache: Cache,
    scratch: Vec<InputId>,
}

impl UpdateCache {
    pub fn new(handlers: Arc<dyn Handlers>) -> Self {
        Self { handlers, cache: Cache::new(1, MAX_CACHE_BITS), scratch: Vec::new() }
    }

    #[inline(always)]
    pub fn prefetch(&self, update: u32, old: Code) {
        self.cache.prefetch(&[join_words(update, old.0)]);
    }

    #[inline(always)]
    pub fn apply(&mut self, update: u32, old: Code, label: Label) -> Result<Code, Box<ModelError>> {
        let key = [join_words(update, old.0)];
        match self.cache.get(&key) {
            Some(new) => Ok(Code(new as u32)),
            None => self.compute(key, label),
        }
    }

    #[inline(never)]
    fn compute(&mut self, key: [u64; 1], label: Label) -> Result<Code, Box<ModelError>> {
        let update = Update::from_bits((key[0] >> 32) as u32);
        let old = Code(key[0] as u32);
        let new =
            update.apply(old, &*self.handlers, &mut self.scratch).map_err(|cause| ModelError::of_step(cause, label))?;
        self.cache.put(&key, new.0.into());
        Ok(new)
    }
}
