//! Merges each silent step into the next step of the same actor. It is a part of `subsumption`.
//!
//! On the unreliable network, a step is *silent* if it changes only its own actor's state, in a way that no safety or
//! reachability condition reads, records no event, and sends nothing that is not in flight already. Collecting a vote is typical. The
//! states that silent steps lead to are not stored, so their number adds up over the actors instead of multiplying.
//!
//! # Soundness
//!
//! A silent step is a right mover (Lipton, 1975). It enables nothing for another actor, and no step of another actor
//! disables it or makes it observable, since messages only accumulate. So in any run it can be postponed until just
//! before the next non-silent step of its actor, or to the end of the run, without changing any condition's value.
//! An expansion generates exactly those sequences: any silent steps of one actor, then one non-silent step of it.
//! Hence every reachable state is covered by a stored state after silent steps of its actors.

use super::subsumption::CoverageOrder;
use crate::property::proposition::PropositionSet;
use crate::space::actor::equivalence::Classifier;
use crate::space::actor::expander::{ActorExpander, StepFilter};
use crate::space::actor::system::StepKind;
use crate::space::label::Label;
use crate::space::traits::{
    Expander, ExpansionError, ModelError, MonotoneExpander, RouteTarget, Space, StateLabeler, StepCounts, Successors,
};
use crate::storage::interner::Code;
use crate::storage::layout::Layout;
use crate::storage::successor_cache::SuccessorCache;
use hashbrown::HashSet;
use std::sync::Arc;

/// The layout leaves room for each slot's number of values to grow by this factor.
const LAYOUT_HEADROOM: usize = 4;

/// A state in the silent closure. The first is the expanded state itself.
struct ClosureState {
    parent: usize,
    /// The actor that has taken silent steps.
    actor: Option<usize>,
}

pub struct SilentStepExpander {
    space: Arc<dyn Space>,
    expander: ActorExpander,
    labeler: Box<dyn StateLabeler>,
    order: CoverageOrder,
    classifier: Classifier,
    layout: Layout,
    closure: Vec<ClosureState>,
    /// The packed states of `closure`.
    closure_words: Vec<u64>,
    /// The actor and its own state, for each state in `closure`.
    visited: HashSet<(usize, Code)>,
    /// The index in `closure` of the state that is being expanded.
    current: usize,
    /// The index in `closure` of the source of each successor.
    sources: Vec<usize>,
    successors: Successors,
    /// The non-silent successors, and the labels of all steps.
    results: Successors,
    successor_cache: SuccessorCache,
    packed: Vec<u64>,
}

impl SilentStepExpander {
    pub fn new(space: Arc<dyn Space>, expander: ActorExpander, order: CoverageOrder, classifier: Classifier) -> Self {
        let mut created = Self {
            labeler: space.clone().create_labeler(),
            space,
            expander,
            order,
            classifier,
            layout: Layout::default(),
            closure: Vec::new(),
            closure_words: Vec::new(),
            visited: HashSet::new(),
            current: 0,
            sources: Vec::new(),
            successors: Successors::default(),
            results: Successors::default(),
            successor_cache: SuccessorCache::default(),
            packed: Vec::new(),
        };
        created.widen_layout();
        created
    }

    fn widen_layout(&mut self) {
        self.layout =
            Layout::fitting(&Vec::from_iter(self.space.slot_sizes().iter().map(|size| size * LAYOUT_HEADROOM)));
        self.expander.set_layout(&self.layout);
        self.labeler.set_layout(&self.layout);
        self.successor_cache.clear();
        self.packed.resize(self.layout.words, 0);
    }

    fn pack(&mut self, state: &[Code]) {
        while self.layout.pack(state.iter().copied(), &mut self.packed).is_err() {
            self.widen_layout();
        }
    }

    fn get_closure_state(&self, index: usize) -> &[u64] {
        &self.closure_words[index * self.layout.words..][..self.layout.words]
    }

    /// Fills `closure`, `sources` and `results`. `origin` is `self.packed`, unpacked.
    fn explore_closure(&mut self, origin: &[Code]) -> Result<(), ExpansionError> {
        let words = self.layout.words;
        self.closure.clear();
        self.closure.push(ClosureState { parent: 0, actor: None });
        self.closure_words.clone_from(&self.packed);
        self.visited.clear();
        self.sources.clear();
        self.results.clear();
        self.current = 0;
        while let Some(&ClosureState { actor, .. }) = self.closure.get(self.current) {
            self.successors.clear();
            self.expander.filter = actor.map_or(StepFilter::Actors, StepFilter::Actor);
            self.expander.expand(&self.closure_words[self.current * words..][..words], &mut self.successors)?;
            self.results.labels.extend(&self.successors.labels);
            self.results.loops.extend(&self.successors.loops);
            let states = std::mem::take(&mut self.successors.states);
            for (index, successor) in states.chunks_exact(words).enumerate() {
                self.classify_successor(origin, self.successors.labels[index], successor);
            }
            self.successors.states = states;
            self.current += 1;
        }
        Ok(())
    }

    /// Adds `successor` to the closure if silent steps lead to it from `origin`, and otherwise to the results.
    #[inline]
    fn classify_successor(&mut self, origin: &[Code], label: Label, successor: &[u64]) {
        let slots = self.order.slots;
        let get = |slot: usize| self.layout.fields[slot].get(successor);
        let is_unchanged = |slot: usize| get(slot) == origin[slot];
        let moved = (0..slots.actors).find(|&actor| !is_unchanged(slots.local(actor)));
        let silent_actor = moved.filter(|&actor| {
            !label.is_recorded()
                && is_unchanged(slots.environment())
                && (self.classifier)(actor, get(slots.local(actor)))
                    == (self.classifier)(actor, origin[slots.local(actor)])
                && (0..slots.actors)
                    .all(|other| self.order.contains(other, origin[slots.inbox(other)], get(slots.inbox(other))))
        });
        match silent_actor {
            Some(actor) if self.visited.insert((actor, get(slots.local(actor)))) => {
                self.closure.push(ClosureState { parent: self.current, actor: Some(actor) });
                self.closure_words.extend(successor);
            }
            Some(_) => {}
            None => {
                self.sources.push(self.current);
                self.results.states.extend(successor);
            }
        }
    }
}

impl MonotoneExpander for SilentStepExpander {
    fn list_key_slots(&self) -> Vec<usize> {
        let slots = self.order.slots;
        (0..slots.actors).map(|actor| slots.local(actor)).chain([slots.history()]).collect()
    }

    fn covers(&mut self, larger: &[Code], smaller: &[Code]) -> bool {
        self.order.covers(larger, smaller)
    }

    fn count_messages(&mut self, state: &[Code]) -> u32 {
        let slots = self.order.slots;
        (0..slots.actors)
            .map(|actor| self.order.handlers.inboxes(actor).get(state[slots.inbox(actor)]).len() as u32)
            .sum()
    }

    fn count_handler_calls(&self) -> usize {
        self.order.handlers.count_steps()
    }

    fn label_state(&mut self, state: &[Code], requested: PropositionSet) -> Result<PropositionSet, Box<ModelError>> {
        self.pack(state);
        self.labeler.label_state(&self.packed, requested)
    }

    fn heal(&mut self, state: &mut [Code]) {
        let slots = self.order.slots;
        let rules = self.expander.get_rules(state[slots.environment()]);
        state[slots.environment()] = rules.after[StepKind::Heal as usize].expect("the unreliable network can heal");
        state[slots.inboxes()].fill(Code(0));
    }

    fn expand(
        &mut self,
        state: &[Code],
        out: &mut Vec<Code>,
        counts: Option<&mut StepCounts>,
    ) -> Result<(), Box<ModelError>> {
        loop {
            self.pack(state);
            match self.explore_closure(state) {
                Ok(()) => break,
                Err(ExpansionError::Overflow) => self.widen_layout(),
                Err(ExpansionError::ModelError(error)) => return Err(error),
            }
        }
        if let Some(counts) = counts {
            counts.add(&self.results);
            self.successor_cache.filter_duplicates(self.layout.words, &mut self.results.states);
        }
        for successor in self.results.states.chunks_exact(self.layout.words) {
            out.extend(self.layout.unpack(successor));
        }
        Ok(())
    }

    fn list_silent_states(&self, out: &mut Vec<(usize, Code)>) {
        for (index, state) in self.closure.iter().enumerate() {
            let slot = state.actor.map(|actor| self.order.slots.local(actor));
            out.extend(slot.map(|slot| (slot, self.layout.fields[slot].get(self.get_closure_state(index)))));
        }
    }

    fn get_silent_route(&self, target: RouteTarget) -> Vec<Vec<Code>> {
        let last = match target {
            RouteTarget::Successor(index) => self.sources[index],
            RouteTarget::SilentState(index) => index + 1,
            RouteTarget::Error => self.current,
        };
        let indices = std::iter::successors(Some(last), |&index| Some(self.closure[index].parent));
        let unpack = |index| self.layout.unpack(self.get_closure_state(index)).collect();
        let mut route = Vec::from_iter(indices.take_while(|&index| index != 0).map(unpack));
        route.reverse();
        route
    }
}
