//! Assembles the state space of an actor system from its intern tables and its reductions.

use super::hints::ActorHints;
use super::translator::ActorTranslator;
use crate::limits::Limit;
use crate::limits::monitor::Poller;
use crate::property::proposition::PropositionSet;
use crate::reduction::dead_messages::DeadMessageAnalysis;
use crate::reduction::irreversible_steps::{self, IrreversibleStepReducer, SinkLabeler};
use crate::reduction::lazy_drops::LazyDropExpander;
use crate::reduction::reducer::{Reducer, ReductionContext};
use crate::reduction::silent_steps::SilentStepExpander;
use crate::reduction::state_merging::SummarySpace;
use crate::reduction::subsumption::CoverageOrder;
use crate::report::reductions::{ReductionEffect, Reductions};
use crate::report::{Growth, Part};
use crate::space::actor::evaluator;
use crate::space::actor::expander::ActorExpander;
use crate::space::actor::handlers::{Handlers, get_action_index};
use crate::space::actor::local::Input;
use crate::space::actor::pending::SuccessorReducer;
use crate::space::actor::read_hints::widen_hint;
use crate::space::actor::system::{ActorSystem, NetworkKind, StepKind};
use crate::space::actor::tables::InternTables;
use crate::space::label::Label;
use crate::space::merged::{LocalComponents, MergedSpace};
use crate::space::prepared::{EncodingConfig, EndpointAccessors, PreparedModel, StepEndpoints};
use crate::space::traits::{
    ConstraintSource, Encoding, Expander, FairnessConstraint, MonotoneExpander, Space, StateLabeler, StepEncoding,
};
use crate::space::translation::CodeTranslator;
use crate::storage::interner::{Code, Interner};
use stateright::actor::Id;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub fn prepare_actor_system<S: ActorSystem>(system: S) -> PreparedModel<S> {
    let of_step = |system: &S, action: &S::Action| {
        let (kind, at, input) = system.parse_action(action.clone());
        StepEndpoints {
            from: if let Input::Message(from, _) = input { Some(from) } else { None },
            at: (kind != StepKind::Heal).then_some(at),
            is_fault: kind.is_fault() && kind != StepKind::BudgetedTimeout,
            is_lost: kind == StepKind::Drop,
        }
    };
    let reducible = system.list_reductions();
    let endpoints = Some(EndpointAccessors { count: S::actor_count, of_step });
    let create_heal_action = |system: &S| system.action(StepKind::Heal, Id::from(0), Input::Start);
    PreparedModel {
        create_heal_action: reducible.eager_sends.then_some(create_heal_action),
        generate_initial_states: S::generate_initial_states,
        widen_hint: widen_hint::<S>,
        endpoints,
        reducible,
        ..PreparedModel::new(system, |config| encode(config))
    }
}

pub fn encode<S: ActorSystem>(config: EncodingConfig<S>) -> Arc<dyn Encoding<S>> {
    let tables = Arc::new(InternTables::new(config));
    let hints = Box::new(ActorHints::new(tables.clone()));
    let dead_messages =
        DeadMessageAnalysis::new(tables.clone(), hints, tables.intern_log.clone(), tables.config.protected);
    let context = ReductionContext {
        slots: tables.slots,
        reductions: tables.config.reductions,
        dead_messages: Arc::new(dead_messages),
        has_inbox_overflow: Arc::default(),
    };
    Arc::new(ActorSpace { tables, context, records_history: true, local_components: None, sink_label: None })
}

struct ActorSpace<S: ActorSystem> {
    tables: Arc<InternTables<S>>,
    context: ReductionContext,
    records_history: bool,
    /// Present if the network is emptied after irreversible steps.
    local_components: Option<Arc<LocalComponents>>,
    /// Present if those steps lead to the sink state instead.
    sink_label: Option<PropositionSet>,
}

impl<S: ActorSystem> Clone for ActorSpace<S> {
    fn clone(&self) -> Self {
        Self {
            tables: self.tables.clone(),
            context: self.context.clone(),
            local_components: self.local_components.clone(),
            ..*self
        }
    }
}

impl<S: ActorSystem> ActorSpace<S> {
    fn create_translator(&self) -> ActorTranslator<S> {
        ActorTranslator { tables: self.tables.clone(), dead_messages: self.context.dead_messages.clone() }
    }

    /// Converts the exact codes of a state to those of its representative.
    fn reduce_codes(&self, mut codes: Vec<Code>) -> Vec<Code> {
        if !self.records_history {
            codes[self.tables.slots.history()] = Code(0);
        }
        match self.create_reducer() {
            // `validate_reductions` reports an inbox overflow, the only way in which this fails.
            Some(reducer) => reducer.reduce_state(codes),
            None => codes,
        }
    }

    fn create_reducer(&self) -> Option<Reducer> {
        let Reductions { spent_messages, eager_sends, .. } = self.context.reductions;
        (spent_messages || eager_sends).then(|| Reducer::new(self.context.clone()))
    }

    fn create_actor_expander(&self) -> ActorExpander {
        let mut reducer: Option<Box<dyn SuccessorReducer>> =
            self.create_reducer().map(|reducer| Box::new(reducer) as _);
        if let Some(components) = self.local_components.clone() {
            reducer = Some(Box::new(IrreversibleStepReducer::new(
                components,
                self.tables.slots,
                self.sink_label.is_some(),
                reducer,
            )));
        }
        ActorExpander::new(self.tables.clone(), self.tables.slots, reducer, self.records_history)
    }

    fn describe_inboxes(&self, recipient: usize) -> Option<String> {
        let inbox = self.tables.inboxes[recipient].get_newest();
        let copies = |message| inbox.iter().filter(|&&other| other == message).count();
        let message = inbox.iter().copied().max_by_key(|&message| (copies(message), message))?;
        Some(format!("{} × {:?}", copies(message), self.tables.get_envelope(message).msg))
    }
}

impl<S: ActorSystem> Space for ActorSpace<S> {
    fn slot_sizes(&self) -> Vec<usize> {
        let locals = self.tables.locals.iter().map(Interner::len);
        let inboxes = self.tables.inboxes.iter().map(Interner::len);
        locals.chain(inboxes).chain([self.tables.histories.len(), self.tables.environments.len()]).collect()
    }

    fn describe_growth(&self, slot: usize) -> Option<Growth> {
        let (part, example) = if slot < self.tables.slots.actors {
            (Part::Actor(Id::from(slot)), format!("{:?}", self.tables.locals[slot].get_newest().state))
        } else if self.tables.slots.inboxes().contains(&slot) {
            let recipient = slot - self.tables.slots.inbox(0);
            (Part::Inbox(Id::from(recipient)), self.describe_inboxes(recipient)?)
        } else if slot == self.tables.slots.history() {
            (Part::History, format!("{:?}", self.tables.histories.get_newest()))
        } else {
            return None;
        };
        Some(Growth { part, distinct: self.slot_sizes()[slot], example })
    }

    fn create_expander(self: Arc<Self>) -> Box<dyn Expander> {
        let expander = self.create_actor_expander();
        match self.context.reductions.lazy_drops {
            true => Box::new(LazyDropExpander::new(expander, self.context.dead_messages.clone(), self.tables.slots)),
            false => Box::new(expander),
        }
    }

    fn create_labeler(self: Arc<Self>) -> Box<dyn StateLabeler> {
        let inner = evaluator::create_labeler(self.tables.clone());
        match self.sink_label {
            Some(sink_label) => Box::new(SinkLabeler { inner, sink_label }),
            None => inner,
        }
    }
}

impl<S: ActorSystem> ConstraintSource for ActorSpace<S> {
    fn get_constraint(&self, label: Label) -> Option<FairnessConstraint> {
        self.tables.get_constraint(label)
    }
}

impl<S: ActorSystem> StepEncoding<S> for ActorSpace<S> {
    fn encode(&self, state: &S::State) -> Vec<Code> {
        self.reduce_codes(self.tables.encode_exactly(state))
    }

    fn generate_initial_states<'a>(&self, model: &'a S) -> Box<dyn Iterator<Item = S::State> + 'a> {
        model.generate_initial_states()
    }

    fn is_implied(&self, before: &S::State, action: &S::Action, after: &S::State) -> bool {
        let system = &self.tables.config.model;
        let differ = before != after;
        let [before, after] = [before, after].map(|state| system.split_state(state));
        let change = after.messages.len().cmp(&before.messages.len());
        match system.parse_action(action.clone()).0 {
            StepKind::Deliver | StepKind::EarlyTimeout
                if system.get_network_kind(&before.environment) == NetworkKind::Set =>
            {
                change.is_gt()
            }
            kind => kind == StepKind::Deliver && change.is_le() && differ,
        }
    }

    fn label(&self, action: &S::Action) -> Label {
        let (kind, id, input) = self.tables.config.model.parse_action(action.clone());
        Label::new(get_action_index(kind, self.tables.intern_input(id, input)), false, false)
    }
}

impl<S: ActorSystem> Encoding<S> for ActorSpace<S> {
    fn validate_reductions(
        &self,
        checks_liveness: bool,
        poller: &Poller,
    ) -> Result<(Reductions, ReductionEffect), Limit> {
        let ReductionContext { reductions, dead_messages, has_inbox_overflow, .. } = &self.context;
        let effect = ReductionEffect { has_omitted_drops: reductions.lazy_drops, ..ReductionEffect::default() };
        if has_inbox_overflow.load(Relaxed) {
            return Ok((Reductions { eager_sends: false, ..*reductions }, effect));
        }
        let removed = if reductions.spent_messages { dead_messages.validate(poller)? } else { None };
        let Some(removed) = removed.filter(|removed| !checks_liveness || dead_messages.preserves_fairness(removed))
        else {
            return Ok((Reductions { spent_messages: false, ..*reductions }, effect));
        };
        let from_queues = !removed.dropped.is_empty() && self.tables.get_initial_network_kind() == NetworkKind::Queues;
        let messages = removed.dropped.iter().chain(&removed.unsent_replies);
        let dropped = messages.map(|&message| dead_messages.find_observers(message)).collect();
        Ok((*reductions, ReductionEffect { dropped, from_queues, ..effect }))
    }

    fn create_monotone_expander(self: Arc<Self>, visible: PropositionSet) -> Option<Box<dyn MonotoneExpander>> {
        if self.tables.get_initial_network_kind() != NetworkKind::Set {
            return None;
        }
        let order = CoverageOrder::new(self.tables.clone(), self.tables.slots);
        let classifier = evaluator::create_classifier(self.tables.clone(), visible);
        Some(Box::new(SilentStepExpander::new(self.clone(), self.create_actor_expander(), order, classifier)))
    }

    fn create_merged_space(
        self: Arc<Self>,
        visible: PropositionSet,
        of_liveness: PropositionSet,
        max_states: usize,
    ) -> Box<dyn MergedSpace> {
        let classifiers = [visible, of_liveness].map(|it| evaluator::create_classifier(self.tables.clone(), it));
        Box::new(SummarySpace::new(self.context.dead_messages.clone(), self.tables.slots, classifiers, max_states))
    }

    fn without_history(self: Arc<Self>) -> (Arc<dyn Encoding<S>>, usize) {
        let space = Self { records_history: false, ..(*self).clone() };
        (Arc::new(space), self.tables.slots.history())
    }

    fn find_local_components(&self, healed: &[Vec<Code>], poller: &Poller) -> Result<Option<LocalComponents>, Limit> {
        let steps = ActorHints::new(self.tables.clone()).list_fault_free_steps();
        let local_counts = Vec::from_iter(self.tables.locals.iter().map(Interner::len));
        let combinations = healed.iter().map(|state| state[..local_counts.len()].chunks(1));
        irreversible_steps::find_components(&*self.tables, &local_counts, &steps, combinations, poller)
    }

    fn restrict_to_cycles(
        self: Arc<Self>,
        components: LocalComponents,
        sink_label: Option<PropositionSet>,
    ) -> Arc<dyn Encoding<S>> {
        Arc::new(Self { local_components: Some(Arc::new(components)), sink_label, ..(*self).clone() })
    }

    fn translator(self: Arc<Self>) -> Arc<dyn CodeTranslator> {
        Arc::new(self.create_translator())
    }

    fn encode_initial_state(&self, state: &S::State) -> Vec<Code> {
        let codes = self.tables.encode_exactly(state);
        if self.tables.config.logs_interning {
            self.create_translator().record_initial_state(&codes);
        }
        self.reduce_codes(codes)
    }

    fn action(&self, label: Label) -> S::Action {
        self.tables.decode_action(label)
    }
}
