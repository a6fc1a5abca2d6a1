//! Evaluates conditions on a scratch state, which is patched where its codes differ from the previous state's.

use super::equivalence::{Classifier, EquivalenceClasses};
use super::inbox::InputId;
use super::local::LocalOf;
use super::read_hints::create_barrier;
use super::slots::Slots;
use super::system::{ActorSystem, NetworkKind};
use super::tables::InternTables;
use crate::failure::{Cause, catch};
use crate::property::projection::Projection;
use crate::property::proposition::{self, AtomicProposition, PropositionSet, ReadScope, Reads};
use crate::space::traits::{ModelError, StateLabeler};
use crate::space::views::{Evaluate, View, ViewLabeler};
use crate::storage::interner::Code;
use crate::storage::layout::{Field, Layout};
use crate::storage::read_barrier::ReadBarrier;
use hashbrown::HashMap;
use stateright::Model;
use stateright::actor::Envelope;
use std::sync::Arc;

/// The maximum number of thread-local copies of histories, and of each actor's states.
const MAX_COPIES: usize = 1 << 12;
/// An actor with fewer states produces too few views to justify canonicalizing it.
const MIN_STATES_TO_CANONICALIZE: usize = 64;

fn list_read_slots(reads: &Reads, slots: Slots) -> Vec<usize> {
    match reads {
        Reads::Actor(id) => (0..slots.actors).filter(|&actor| actor == usize::from(*id)).collect(),
        Reads::Actors => (0..slots.actors).map(|actor| slots.local(actor)).collect(),
        Reads::History => vec![slots.history()],
        Reads::Network => slots.inboxes().collect(),
        Reads::Several(all) => all.iter().flat_map(|reads| list_read_slots(reads, slots)).collect(),
    }
}

fn build_views<M: Model>(propositions: &[AtomicProposition<M>], slots: Slots) -> Vec<View> {
    let mut views: Vec<View> = Vec::new();
    for (number, proposition) in propositions.iter().enumerate() {
        let hint = if let ReadScope::Hinted(reads) = &proposition.scope { Some(reads.clone()) } else { None };
        let read = match &proposition.scope {
            ReadScope::Whole => vec![None],
            ReadScope::Hinted(reads) | ReadScope::Restricted(reads) => vec![Some(list_read_slots(reads, slots))],
            ReadScope::AnyInbox => (0..slots.actors).map(|actor| Some(vec![slots.inbox(actor)])).collect(),
        };
        for read in read {
            match views.iter_mut().find(|view| view.slots == read && view.hint == hint) {
                Some(view) => view.propositions |= PropositionSet::only(number),
                None => {
                    let volatile = read.iter().flatten().any(|slot| slots.inboxes().contains(slot));
                    views.push(View {
                        slots: read,
                        propositions: PropositionSet::only(number),
                        hint: hint.clone(),
                        volatile,
                    });
                }
            }
        }
    }
    views
}

/// The projections of the `propositions` that read `actor`, or `None` if one of them reads all of it.
fn list_projections<'a, M: Model + 'a>(
    propositions: impl Iterator<Item = &'a AtomicProposition<M>>,
    slots: Slots,
    actor: usize,
) -> Option<Vec<Arc<dyn Projection>>> {
    let readers = propositions.filter(|proposition| match &proposition.scope {
        ReadScope::Whole | ReadScope::Hinted(_) => true,
        ReadScope::Restricted(reads) => list_read_slots(reads, slots).contains(&slots.local(actor)),
        ReadScope::AnyInbox => false,
    });
    readers.map(|proposition| proposition.projection.clone()).collect()
}

/// Maps an actor and one of its states to the representative of the states that `visible` cannot distinguish from it.
pub fn create_classifier<S: ActorSystem>(tables: Arc<InternTables<S>>, visible: PropositionSet) -> Classifier {
    let build_classes = |actor| {
        let propositions = visible.iter().map(|index| &tables.config.propositions[index]);
        list_projections(propositions, tables.slots, actor)
            .map(|projections| EquivalenceClasses::new(actor, projections))
    };
    let mut classes = Vec::from_iter((0..tables.slots.actors).map(build_classes));
    Box::new(move |actor, code| match &mut classes[actor] {
        Some(classes) => classes.get_representative(code, |code| &*tables.locals[actor].get(code).state),
        None => code,
    })
}

pub fn create_labeler<S: ActorSystem>(tables: Arc<InternTables<S>>) -> Box<dyn StateLabeler> {
    let views = build_views(&tables.config.propositions, tables.slots);
    let equivalence = |actor| {
        let projections = list_projections(tables.config.propositions.iter(), tables.slots, actor)?;
        (!projections.is_empty()).then(|| EquivalenceClasses::new(actor, projections))
    };
    let evaluator = ScratchEvaluator {
        classes: (0..tables.slots.actors).filter_map(equivalence).collect(),
        canonical: Vec::new(),
        hints: views.iter().map(|view| view.hint.clone()).collect(),
        scratches: views.iter().map(|_| None).collect(),
        copies: Copies { locals: vec![HashMap::new(); tables.slots.actors], histories: HashMap::new() },
        tables,
    };
    Box::new(ViewLabeler::new(evaluator, views))
}

struct Scratch<S: ActorSystem> {
    state: S::State,
    codes: Vec<Code>,
    /// Present if the view comes from a hint.
    barrier: Option<ReadBarrier<S::State>>,
}

/// Thread-local copies, so that patching neither clones a history again nor shares a reference count with
/// another core.
struct Copies<S: ActorSystem> {
    locals: Vec<HashMap<Code, Arc<LocalOf<S::Actor>>>>,
    histories: HashMap<Code, S::History>,
}

struct ScratchEvaluator<S: ActorSystem> {
    tables: Arc<InternTables<S>>,
    /// One for each view.
    scratches: Vec<Option<Scratch<S>>>,
    hints: Vec<Option<Reads>>,
    classes: Vec<EquivalenceClasses>,
    /// The index of each active entry of `classes`, with its actor's field.
    canonical: Vec<(usize, Field)>,
    copies: Copies<S>,
}

impl<S: ActorSystem> Scratch<S> {
    fn new(tables: &InternTables<S>, hint: Option<&Reads>) -> Self {
        let state = tables.create_empty_network_state();
        let barrier = hint.map(|reads| create_barrier::<S>(reads, &state).expect("a few pages for a `reads` hint"));
        Self { codes: tables.encode_exactly(&state), state, barrier }
    }

    fn evaluate(&mut self, tables: &InternTables<S>, requested: PropositionSet) -> Result<PropositionSet, Cause> {
        let propositions = &tables.config.propositions;
        let evaluate =
            |requested, state: &_| proposition::evaluate(propositions, requested, &tables.config.model, state);
        let Some(barrier) = &mut self.barrier else { return evaluate(requested, &self.state) };
        let observe = |index| {
            let result = barrier.observe(&mut self.state, |state| evaluate(PropositionSet::only(index), state));
            result.unwrap_or(Err(Cause::WrongHint(propositions[index].owner)))
        };
        requested.iter().map(observe).collect()
    }

    fn patch(&mut self, codes: &[Code], tables: &InternTables<S>, copies: &mut Copies<S>) {
        let slots = tables.slots;
        for (slot, &new) in codes.iter().enumerate() {
            let old = std::mem::replace(&mut self.codes[slot], new);
            if old == new {
            } else if slot < slots.actors {
                let own = clear_if_full(&mut copies.locals[slot]).entry(new).or_insert_with(|| {
                    let mut local = tables.locals[slot].get(new).clone();
                    local.state = Arc::new((*local.state).clone());
                    Arc::new(local)
                });
                S::set_local(&mut self.state, slot, own);
            } else if slot == slots.history() {
                let own = copies.histories.remove(&new).unwrap_or_else(|| tables.histories.get(new).clone());
                clear_if_full(&mut copies.histories)
                    .insert(old, std::mem::replace(S::history_mut(&mut self.state), own));
            } else if slot == slots.environment() {
                S::set_environment(&mut self.state, tables.environments.get(new));
            } else {
                let inboxes = &tables.inboxes[slot - slots.inbox(0)];
                self.patch_inbox(inboxes.get(old), inboxes.get(new), tables);
            }
        }
    }

    fn patch_inbox(&mut self, mut old: &[InputId], mut new: &[InputId], tables: &InternTables<S>) {
        let owned = |message| -> Envelope<_> { tables.get_envelope(message).to_cloned_msg() };
        let sorted = tables.get_initial_network_kind() != NetworkKind::Queues;
        // Sorted inboxes are merged. Queues are emptied and refilled.
        loop {
            match (old, new) {
                ([], []) => return,
                ([a, older @ ..], [b, newer @ ..]) if sorted && a == b => (old, new) = (older, newer),
                ([a, older @ ..], _) if !sorted || new.first().is_none_or(|b| a < b) => {
                    S::remove_message(&mut self.state, &owned(*a));
                    old = older;
                }
                _ => {
                    S::add_message(&mut self.state, owned(new[0]));
                    new = &new[1..];
                }
            }
        }
    }
}

fn clear_if_full<T>(copies: &mut HashMap<Code, T>) -> &mut HashMap<Code, T> {
    if copies.len() >= MAX_COPIES {
        copies.clear();
    }
    copies
}

impl<S: ActorSystem> Evaluate for ScratchEvaluator<S> {
    fn evaluate(
        &mut self,
        view: usize,
        codes: &[Code],
        propositions: PropositionSet,
    ) -> Result<PropositionSet, Box<ModelError>> {
        let tables = &*self.tables;
        let scratch = &mut self.scratches[view];
        let patch = || {
            scratch.get_or_insert_with(|| Scratch::new(tables, self.hints[view].as_ref())).patch(
                codes,
                tables,
                &mut self.copies,
            )
        };
        match (catch(patch), scratch) {
            (Ok(()), Some(scratch)) => Ok(scratch.evaluate(tables, propositions)?),
            (result, scratch) => {
                *scratch = None;
                Err(Cause::Panic(result.err().unwrap_or_default()).into())
            }
        }
    }

    #[inline(always)]
    fn canonicalize_state(&mut self, state: &mut [u64]) {
        for &(number, field) in &self.canonical {
            let equivalence = &mut self.classes[number];
            let code = field.get(state);
            let actor = equivalence.actor;
            let tables = &*self.tables;
            let representative = equivalence.get_representative(code, |code| &*tables.locals[actor].get(code).state);
            // If the representative does not fit the field, the original code remains, which is also correct.
            let _ = field.replace(state, code, representative);
        }
    }

    fn set_layout(&mut self, layout: &Layout) {
        let actors = self.classes.iter().map(|equivalence| equivalence.actor).enumerate();
        let varied = actors.filter(|&(_, actor)| self.tables.locals[actor].len() >= MIN_STATES_TO_CANONICALIZE);
        self.canonical =
            varied.map(|(number, actor)| (number, layout.fields[self.tables.slots.local(actor)])).collect();
    }
}
