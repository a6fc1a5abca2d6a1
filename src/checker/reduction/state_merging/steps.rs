//! Memoizes each actor's reaction to each input, and the class of each of its states.

use super::column::{Column, Reaction, TransitionId};
use crate::failure::Cause;
use crate::property::proposition::PropositionSet;
use crate::reduction::dead_messages::DeadMessageAnalysis;
use crate::reduction::hints::StepOutput;
use crate::space::actor::equivalence::Classifier;
use crate::space::actor::handlers::Handlers;
use crate::space::actor::inbox::InputId;
use crate::space::actor::system::{MergeHint, StepKind};
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use hashbrown::{HashMap, HashSet};
use std::sync::Arc;

const HANDLER_WORK: u64 = 64;
/// To detect nondeterminism, these first handler calls are repeated, then the first on each input and one in
/// `REPEATED_EVERY`.
const REPEATED_FIRST: u64 = 1 << 17;
pub const REPEATED_EVERY: u64 = 16;

/// A step that has an effect.
pub struct Transition {
    pub actor: usize,
    pub source: Code,
    pub kind: StepKind,
    pub input: InputId,
    pub target: Code,
    pub output: Arc<StepOutput>,
}

/// What is known of one state of an actor.
#[derive(Default)]
pub struct Row {
    class: Option<Code>,
    /// Present if the state is in some summary.
    pub local_inputs: Option<Arc<[(StepKind, InputId)]>>,
}

pub struct StepTable {
    pub dead_messages: Arc<DeadMessageAnalysis>,
    classifier: Classifier,
    /// By actor, and then by state.
    pub rows: Vec<Vec<Row>>,
    /// For each actor, the first state with each merge key.
    classes: Vec<HashMap<u64, Code>>,
    pub transitions: Vec<Transition>,
    outputs: HashSet<Arc<StepOutput>>,
    /// By input.
    columns: Vec<Column>,
    merge_hints: Vec<Option<MergeHint>>,
    /// For each actor, every message that has been offered to it.
    pub messages: Vec<Vec<InputId>>,
    /// The network propositions that one of `messages` satisfies.
    pub observers: PropositionSet,
    pub handler_call_count: u64,
    pub work: u64,
}

impl StepTable {
    pub fn new(dead_messages: Arc<DeadMessageAnalysis>, classifier: Classifier, actor_count: usize) -> Self {
        Self {
            dead_messages,
            classifier,
            rows: (0..actor_count).map(|_| Vec::new()).collect(),
            classes: vec![HashMap::new(); actor_count],
            transitions: Vec::new(),
            outputs: HashSet::new(),
            columns: Vec::new(),
            merge_hints: Vec::new(),
            messages: vec![Vec::new(); actor_count],
            observers: PropositionSet::NONE,
            handler_call_count: 0,
            work: 0,
        }
    }

    pub fn get_handlers(&self) -> &dyn Handlers {
        &*self.dead_messages.handlers
    }

    #[inline]
    pub fn get_transition(&self, id: TransitionId) -> &Transition {
        &self.transitions[id.0 as usize]
    }

    /// The first state of the class of `local`. It also creates the row of `local`.
    pub fn get_class(&mut self, actor: usize, local: Code) -> Code {
        *get_or_grow(&mut self.rows[actor], local.index(), Row::default).class.get_or_insert_with(|| {
            match self.dead_messages.hints.compute_merge_key(actor, local) {
                Some(key) => *self.classes[actor].entry(key).or_insert(local),
                None => (self.classifier)(actor, local),
            }
        })
    }

    /// The class of a state that has a row.
    #[inline]
    pub fn get_known_class(&self, actor: usize, local: Code) -> Code {
        self.rows[actor][local.index()].class.expect("the target of every transition has a class")
    }

    /// The first state that no condition distinguishes from `local`.
    pub fn get_representative(&mut self, actor: usize, local: Code) -> Code {
        (self.classifier)(actor, local)
    }

    pub fn list_local_inputs(&mut self, actor: usize, local: Code) -> Arc<[(StepKind, InputId)]> {
        let list = || self.dead_messages.handlers.list_local_inputs(actor, local).into();
        self.rows[actor][local.index()].local_inputs.get_or_insert_with(list).clone()
    }

    #[inline]
    pub fn get_reaction(
        &mut self,
        actor: usize,
        local: Code,
        kind: StepKind,
        input: InputId,
    ) -> Result<Reaction, Cause> {
        match self.find_reaction(local, input) {
            Some(reaction) => Ok(reaction),
            None => self.compute_reaction(actor, local, kind, input),
        }
    }

    #[inline(never)]
    fn compute_reaction(
        &mut self,
        actor: usize,
        source: Code,
        kind: StepKind,
        input: InputId,
    ) -> Result<Reaction, Cause> {
        self.handler_call_count += 1;
        self.work += HANDLER_WORK;
        let is_new_input = get_or_grow(&mut self.columns, input.0.index(), Column::default).is_empty();
        if kind == StepKind::Deliver && is_new_input {
            self.messages[actor].push(input);
            self.cache_merge_hint(input);
            self.observers |= self.dead_messages.find_observers(input);
        }
        let count = self.handler_call_count;
        let checks_determinism = is_new_input || count <= REPEATED_FIRST || count.is_multiple_of(REPEATED_EVERY);
        let is_dead = || self.dead_messages.hints.is_dead(source, input) && !self.dead_messages.is_protected(input);
        let reaction = match self.get_handlers().run_step(source, input, checks_determinism)? {
            Some(step) if !step.no_op => {
                step.sends.iter().for_each(|&(_, message)| self.cache_merge_hint(message));
                let target_class = self.get_class(actor, step.local);
                let is_inner = matches!(kind, StepKind::Deliver | StepKind::EarlyTimeout | StepKind::Choose)
                    && step.events.is_none()
                    && (target_class == self.get_class(actor, source) || self.get_merge_hint(input) == MergeHint::Undo);
                let id = TransitionId(self.transitions.len() as u32);
                let inner = Reaction::Inner { id, target: step.local, has_sends: !step.sends.is_empty() };
                let output = self.intern_output(StepOutput { sends: step.sends, events: step.events });
                self.transitions.push(Transition { actor, source, kind, input, target: step.local, output });
                if is_inner { inner } else { Reaction::Exit(id) }
            }
            _ if kind == StepKind::Deliver && is_dead() => Reaction::Dead,
            _ => Reaction::Ignored,
        };
        self.columns[input.0.index()].set(source, reaction);
        Ok(reaction)
    }

    fn intern_output(&mut self, output: StepOutput) -> Arc<StepOutput> {
        if let Some(known) = self.outputs.get(&output) {
            return known.clone();
        }
        self.outputs.get_or_insert(Arc::new(output)).clone()
    }

    #[inline]
    pub fn find_reaction(&self, local: Code, input: InputId) -> Option<Reaction> {
        self.columns.get(input.0.index())?.get(local)
    }

    /// The step on `input`, if it is known to have an effect.
    pub fn find_step(&self, local: Code, input: InputId) -> Option<&Transition> {
        Some(self.get_transition(self.find_reaction(local, input)?.get_transition()?))
    }

    pub fn record_drop(&mut self, locals: &[Code], message: InputId) {
        locals.iter().for_each(|&local| self.columns[message.0.index()].set(local, Reaction::Dropped));
    }

    pub fn list_drops(&self, message: InputId) -> Vec<Code> {
        self.columns[message.0.index()].list_drops()
    }

    fn cache_merge_hint(&mut self, message: InputId) {
        get_or_grow(&mut self.merge_hints, message.0.index(), || None)
            .get_or_insert_with(|| self.dead_messages.hints.get_merge_hint(message));
    }

    /// An input that is not a sent or offered message is `Pooled`.
    #[inline]
    pub fn get_merge_hint(&self, input: InputId) -> MergeHint {
        self.merge_hints.get(input.0.index()).copied().flatten().unwrap_or(MergeHint::Pooled)
    }

    /// The class of the first of `locals` that none of the `Undo` messages among `messages` changes.
    pub fn select_class(&mut self, actor: usize, locals: &[Code], messages: &[InputId]) -> Code {
        let undoing = Vec::from_iter(messages.iter().filter(|&&it| self.get_merge_hint(it) == MergeHint::Undo));
        let is_settled = |&&local: &&Code| {
            undoing.iter().all(|&&it| self.find_step(local, it).is_none_or(|step| step.target == local))
        };
        self.get_class(actor, *locals.iter().find(is_settled).unwrap_or(&locals[0]))
    }
}
