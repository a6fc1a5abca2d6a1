//! Evaluates a condition once for each distinct view of the slots that it reads.

use super::traits::{ModelError, StateLabeler};
use crate::property::proposition::{PropositionSet, Reads};
use crate::storage::cache::Cache;
use crate::storage::interner::Code;
use crate::storage::layout::{Layout, with_constant_width};

/// Propositions that read the same slots. A proposition in several views holds if it holds in any.
#[derive(Clone, Debug)]
pub struct View {
    /// `None` is the whole state, which is never cached.
    pub slots: Option<Vec<usize>>,
    pub propositions: PropositionSet,
    /// The user's hint that the slots come from, which the evaluator enforces.
    pub hint: Option<Reads>,
    /// The view includes an inbox, and so changes with almost every step.
    pub volatile: bool,
}

/// Runs the model's own conditions.
pub trait Evaluate: Send {
    /// The subset of `propositions` that holds in the state with these `codes`. Successive calls for one `view`
    /// tend to differ in few codes.
    fn evaluate(
        &mut self,
        view: usize,
        codes: &[Code],
        propositions: PropositionSet,
    ) -> Result<PropositionSet, Box<ModelError>>;
    /// Replaces codes by the representatives of their equivalence classes, which reduces the number of distinct
    /// views.
    fn canonicalize_state(&mut self, state: &mut [u64]);
    fn set_layout(&mut self, layout: &Layout);
}

const MAX_CACHE_BITS: u32 = 18;
const BATCH_LEN: usize = 32;

struct ViewCache {
    mask: Vec<u64>,
    cache: Cache,
}

impl ViewCache {
    fn new() -> Self {
        Self { mask: Vec::new(), cache: Cache::new(1, MAX_CACHE_BITS) }
    }

    fn reset(&mut self, mask: Vec<u64>) {
        self.cache.reset(mask.len());
        self.mask = mask;
    }

    #[inline(always)]
    fn fill_key<'a>(&self, state: &[u64], key: &'a mut [u64]) -> &'a [u64] {
        let key = &mut key[..state.len()];
        let mask = &self.mask[..state.len()];
        (0..state.len()).for_each(|word| key[word] = state[word] & mask[word]);
        key
    }

    #[inline(always)]
    fn prefetch(&self, state: &[u64], key: &mut [u64]) {
        self.cache.prefetch(self.fill_key(state, key));
    }

    #[inline(always)]
    fn get(&self, state: &[u64], key: &mut [u64]) -> Option<PropositionSet> {
        self.cache.get(self.fill_key(state, key)).map(PropositionSet)
    }

    fn put(&mut self, state: &[u64], key: &mut [u64], holding: PropositionSet) {
        self.cache.put(self.fill_key(state, key), holding.0);
    }
}

pub struct ViewLabeler<E> {
    evaluator: E,
    layout: Layout,
    views: Vec<View>,
    caches: Vec<ViewCache>,
    /// The views that `joint` resolves in one lookup, and the rest.
    stable: Vec<usize>,
    others: Vec<usize>,
    joint: ViewCache,
    /// The propositions that the cached results cover.
    requested: PropositionSet,
    canonical: Vec<u64>,
    key: Vec<u64>,
    codes: Vec<Code>,
}

impl<E: Evaluate> ViewLabeler<E> {
    pub fn new(evaluator: E, views: Vec<View>) -> Self {
        Self {
            evaluator,
            layout: Layout::default(),
            caches: views.iter().map(|_| ViewCache::new()).collect(),
            views,
            stable: Vec::new(),
            others: Vec::new(),
            joint: ViewCache::new(),
            requested: PropositionSet::NONE,
            canonical: Vec::new(),
            key: Vec::new(),
            codes: Vec::new(),
        }
    }

    fn prepare(&mut self, requested: PropositionSet) {
        self.requested = requested;
        let views = &self.views;
        let slots = |view: usize| views[view].slots.iter().flatten().copied();
        let active = (0..views.len()).filter(|&view| views[view].propositions.intersects(requested));
        (self.stable, self.others) = active.partition(|&view| views[view].slots.is_some() && !views[view].volatile);
        if self.stable.len() == 1 {
            self.others.append(&mut self.stable);
        }
        self.joint.reset(self.layout.mask(self.stable.iter().flat_map(|&view| slots(view))));
        for (view, view_cache) in self.caches.iter_mut().enumerate() {
            view_cache.reset(self.layout.mask(slots(view)));
        }
    }

    #[inline(always)]
    fn label_views(&mut self, state: &[u64]) -> Result<PropositionSet, Box<ModelError>> {
        let mut holding = PropositionSet::NONE;
        if !self.stable.is_empty() {
            holding = match self.joint.get(state, &mut self.key) {
                Some(holding) => holding,
                None => self.label_stable_views(state)?,
            };
        }
        for at in 0..self.others.len() {
            holding |= self.label_view(self.others[at], state)?;
        }
        Ok(holding)
    }

    #[inline(never)]
    fn label_stable_views(&mut self, state: &[u64]) -> Result<PropositionSet, Box<ModelError>> {
        let holding = (0..self.stable.len()).map(|at| self.label_view(self.stable[at], state));
        let holding = holding.collect::<Result<PropositionSet, _>>()?;
        self.joint.put(state, &mut self.key, holding);
        Ok(holding)
    }

    #[inline(always)]
    fn label_view(&mut self, view: usize, state: &[u64]) -> Result<PropositionSet, Box<ModelError>> {
        match self.caches[view].get(state, &mut self.key) {
            Some(holding) => Ok(holding),
            None => self.evaluate(view, state),
        }
    }

    #[inline(never)]
    fn evaluate(&mut self, view: usize, state: &[u64]) -> Result<PropositionSet, Box<ModelError>> {
        let View { slots, propositions, .. } = &self.views[view];
        // An unread slot keeps code 0, which hides it: an inbox is empty, and any other slot has one fixed value.
        let shown = if slots.is_none() { state } else { &self.key };
        self.codes.clear();
        self.codes.extend(self.layout.unpack(shown));
        let holding = self.evaluator.evaluate(view, &self.codes, *propositions & self.requested)?;
        if slots.is_some() {
            self.caches[view].put(state, &mut self.key, holding);
        }
        Ok(holding)
    }
}

impl<E: Evaluate> StateLabeler for ViewLabeler<E> {
    fn set_layout(&mut self, layout: &Layout) {
        self.layout = layout.clone();
        self.evaluator.set_layout(layout);
        self.canonical.resize(BATCH_LEN * layout.words, 0);
        self.key.resize(layout.words, 0);
        self.prepare(self.requested);
    }

    fn label_state(&mut self, state: &[u64], requested: PropositionSet) -> Result<PropositionSet, Box<ModelError>> {
        if requested != self.requested {
            self.prepare(requested);
        }
        let mut canonical = std::mem::take(&mut self.canonical);
        let holding = with_constant_width!(state.len(), |words| {
            canonical[..words].copy_from_slice(&state[..words]);
            self.evaluator.canonicalize_state(&mut canonical[..words]);
            self.label_views(&canonical[..words])
        });
        self.canonical = canonical;
        holding
    }

    /// Each stage processes a batch, so that its cache misses overlap.
    fn label_states(&mut self, states: &[u64], words: usize, requested: PropositionSet, out: &mut Vec<PropositionSet>) {
        if requested != self.requested {
            self.prepare(requested);
        }
        let mut canonical = std::mem::take(&mut self.canonical);
        with_constant_width!(words, |words| {
            _ = states.chunks(BATCH_LEN * words).try_for_each(|batch| {
                let canonical = &mut canonical[..batch.len()];
                canonical.copy_from_slice(batch);
                canonical.chunks_exact_mut(words).for_each(|state| self.evaluator.canonicalize_state(state));
                let others = self.others.iter().map(|&view| &self.caches[view]);
                for cache in others.chain((!self.stable.is_empty()).then_some(&self.joint)) {
                    canonical.chunks_exact(words).for_each(|state| cache.prefetch(state, &mut self.key));
                }
                canonical.chunks_exact(words).try_for_each(|state| self.label_views(state).map(|it| out.push(it)))
            });
        });
        self.canonical = canonical;
    }
}
