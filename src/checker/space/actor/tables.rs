//! The interned values of one actor system, and its memoized handlers.

use super::handlers::{EnvironmentRules, Handlers, Step, StepResult, get_action_index, parse_label, sort_sends};
use super::inbox::{self, Inbox, InputId};
use super::intern_log::{InternLog, InternLogEntry};
use super::local::{Input, InputOf, LocalOf, Reaction};
use super::slots::Slots;
use super::system::{ActorSystem, Direction, Message, NetworkKind, StepKind};
use crate::failure::{Cause, catch};
use crate::property::claim::Fairness;
use crate::space::prepared::EncodingConfig;
use crate::space::traits::{FairnessConstraint, Label};
use crate::storage::interner::{Code, Interner};
use crate::storage::mutex::lock;
use hashbrown::HashMap;
use stateright::actor::{Envelope, Id};
use std::borrow::Cow;
use std::sync::{Arc, Mutex};

pub struct InternTables<S: ActorSystem> {
    pub config: EncodingConfig<S>,
    pub slots: Slots,
    pub locals: Vec<Interner<LocalOf<S::Actor>>>,
    pub inboxes: Vec<Interner<Inbox>>,
    pub histories: Interner<S::History>,
    pub environments: Interner<S::Environment>,
    pub inputs: Interner<(Id, InputOf<S::Actor>)>,
    pub events: Interner<Vec<(Direction, InputId)>>,
    pub steps: Mutex<HashMap<(Code, InputId), StepResult>>,
    pub intern_log: Arc<InternLog>,
}

impl<S: ActorSystem> InternTables<S> {
    pub fn new(config: EncodingConfig<S>) -> Self {
        let slots = Slots { actors: config.model.actor_count() };
        let inboxes: Vec<Interner<Inbox>> = slots.inboxes().map(|_| Interner::default()).collect();
        for inboxes in &inboxes {
            // Code 0 is the empty inbox.
            inboxes.intern(Inbox::default());
        }
        Self {
            intern_log: Arc::new(InternLog::new(config.logs_interning)),
            config,
            slots,
            locals: (0..slots.actors).map(|_| Interner::default()).collect(),
            inboxes,
            histories: Interner::default(),
            environments: Interner::default(),
            inputs: Interner::default(),
            events: Interner::default(),
            steps: Mutex::default(),
        }
    }

    pub fn decode_action(&self, label: Label) -> S::Action {
        let (kind, input) = parse_label(label);
        let (id, input) = self.inputs.get(input.0).clone();
        self.config.model.action(kind, id, input)
    }

    pub fn intern_input(&self, actor: Id, input: InputOf<S::Actor>) -> InputId {
        InputId(self.inputs.intern((actor, input)))
    }

    pub fn get_envelope(&self, message: InputId) -> Envelope<&Message<S>> {
        match self.inputs.get(message.0) {
            (dst, Input::Message(src, msg)) => Envelope { src: *src, dst: *dst, msg },
            _ => unreachable!("only messages are in flight"),
        }
    }

    pub fn encode_exactly(&self, state: &S::State) -> Vec<Code> {
        let mut parts = self.config.model.split_state(state);
        if self.config.reductions.over_approximation {
            parts.environment = S::relax_environment(parts.environment);
        }
        let network_kind = self.config.model.get_network_kind(&parts.environment);
        let mut inboxes = vec![Vec::new(); self.inboxes.len()];
        for Envelope { src, dst, msg } in parts.messages {
            let message = self.intern_input(dst, Input::Message(src, msg));
            inbox::add(&mut inboxes[self.get_inbox_index(message)], message, network_kind, |message| {
                self.get_link(message)
            });
        }
        let locals = parts.locals.into_iter().zip(&self.locals).map(|(local, locals)| locals.intern(local));
        let inboxes = inboxes.iter().zip(&self.inboxes).map(|(inbox, inboxes)| inboxes.intern_ref(&inbox[..]));
        let rest = [self.histories.intern(parts.history), self.environments.intern(parts.environment)];
        locals.chain(inboxes).chain(rest).collect()
    }

    /// An initial state with its messages removed.
    pub fn create_empty_network_state(&self) -> S::State {
        let mut state = self.config.model.generate_initial_states().next().expect("the search has an initial state");
        self.config
            .model
            .split_state(&state)
            .messages
            .iter()
            .for_each(|message| S::remove_message(&mut state, message));
        state
    }

    pub fn get_initial_network_kind(&self) -> NetworkKind {
        self.config.model.get_network_kind(self.environments.get(Code(0)))
    }

    fn run_handler(&self, local: Code, input: InputId) -> Option<Reaction<S::Actor>> {
        let (id, given) = self.inputs.get(input.0);
        self.config.model.react(*id, self.locals[usize::from(*id)].get(local), given.clone())
    }

    fn intern_reaction(&self, local: Code, input: InputId, reaction: Reaction<S::Actor>) -> Step {
        let system = &*self.config.model;
        let (id, given) = self.inputs.get(input.0);
        let locals = &self.locals[usize::from(*id)];
        let mut sends = Vec::new();
        let mut events = Vec::new();
        if matches!(given, Input::Message(..)) && system.is_recorded(*id) {
            events.push((Direction::In, input));
        }
        for (recipient, message) in reaction.sends {
            let message = self.intern_input(recipient, Input::Message(*id, message));
            sends.extend(system.enters_network(recipient).then(|| (self.get_inbox_index(message), message)));
            events.extend(system.is_recorded(recipient).then_some((Direction::Out, message)));
        }
        // Only the order of the messages to one recipient can matter to the network.
        sort_sends(&mut sends, true);
        if size_of::<S::History>() == 0 {
            // There is only one history value, so recording can have no effect other than a panic.
            self.record_events(Code(0), &std::mem::take(&mut events));
        }
        let events = (!events.is_empty()).then(|| self.events.intern(events));
        // Many steps only send, and a comparison costs less than hashing.
        let is_unchanged = reaction.no_op || reaction.local == *locals.get(local);
        let local = if is_unchanged { local } else { locals.intern(reaction.local) };
        Step { local, sends, events, no_op: reaction.no_op }
    }

    /// With `checks_determinism` the handler runs twice, since its result is memoized.
    fn compute_step(&self, local: Code, input: InputId, checks_determinism: bool) -> Result<Option<Step>, Cause> {
        let intern = |reaction: Option<_>| Some(self.intern_reaction(local, input, reaction?));
        let compute = || {
            let first = self.run_handler(local, input);
            let second = checks_determinism.then(|| self.run_handler(local, input)).filter(|second| *second != first);
            (intern(first), second.map(intern))
        };
        let (first, second) = catch(compute).map_err(Cause::Panic)?;
        let Some(second) = second else { return Ok(first) };
        let ordered = self.get_initial_network_kind() == NetworkKind::Queues;
        let effect = |step: &Option<Step>| {
            let step = step.as_ref()?;
            let mut sends = step.sends.clone();
            sort_sends(&mut sends, ordered);
            Some((step.local, sends, step.no_op))
        };
        if effect(&first) == effect(&second) {
            return Ok(first);
        }
        let (id, input) = self.inputs.get(input.0);
        let name = match input {
            Input::Message(..) => "on_msg",
            Input::Timer(_) => "on_timeout",
            Input::Choice(..) | Input::AnyOption(_) => "on_random",
            Input::Crash | Input::Loss | Input::Start => "on_start",
        };
        Err(Cause::NotDeterministic { handler: format!("`{name}` of actor {}", usize::from(*id)) })
    }

    /// `None` if the history is unchanged.
    fn record_events(&self, history: Code, events: &[(Direction, InputId)]) -> Option<S::History> {
        let before = self.histories.get(history);
        let mut after = Cow::Borrowed(before);
        for &(direction, message) in events {
            self.config.model.record(&mut after, direction, self.get_envelope(message));
        }
        // Many events are only checked, and a comparison costs less than hashing.
        if let Cow::Owned(after) = after { Some(after).filter(|after| after != before) } else { None }
    }
}

impl<S: ActorSystem> Handlers for InternTables<S> {
    fn inboxes(&self, recipient: usize) -> &Interner<Inbox> {
        &self.inboxes[recipient]
    }

    fn get_link(&self, message: InputId) -> (Id, Id) {
        let Envelope { src, dst, .. } = self.get_envelope(message);
        (src, dst)
    }

    fn get_inbox_index(&self, message: InputId) -> usize {
        usize::from(self.get_envelope(message).dst).min(self.slots.actors)
    }

    fn get_rules(&self, environment: Code, idle: bool) -> EnvironmentRules {
        self.intern_log.record(InternLogEntry::EnvironmentRules(environment, idle));
        let system = &self.config.model;
        let environment = self.environments.get(environment);
        let network_kind = system.get_network_kind(environment);
        let is_skipped = |kind| kind == StepKind::Drop && self.config.reductions.moot_losses;
        let after = |kind| system.get_next_environment(environment, kind, idle).filter(|_| !is_skipped(kind));
        EnvironmentRules {
            network_kind,
            renumbers: system.renumbers(),
            after: StepKind::ALL.map(|kind| Some(self.environments.intern(after(kind)?))),
        }
    }

    fn list_local_inputs(&self, actor: usize, local: Code) -> Vec<(StepKind, InputId)> {
        self.intern_log.record(InternLogEntry::LocalInputs(actor, local));
        let local = self.locals[actor].get(local);
        let input = |input| self.intern_input(Id::from(actor), input);
        let restarts =
            [(StepKind::Crash, Input::Crash), (StepKind::Lose, Input::Loss), (StepKind::Recover, Input::Start)];
        let mut local_inputs = Vec::from(restarts.map(|(kind, restart)| (kind, input(restart))));
        for timer in &local.timers {
            let is_budgeted_timer = self.config.model.is_budgeted_timer(Id::from(actor), timer);
            let kinds: &[_] = if is_budgeted_timer {
                &[StepKind::BudgetedTimeout]
            } else {
                &[StepKind::Timeout, StepKind::EarlyTimeout]
            };
            local_inputs.extend(kinds.iter().map(|&kind| (kind, input(Input::Timer(timer.clone())))));
        }
        for (key, options) in &local.choices {
            local_inputs.extend(
                options.iter().map(|option| (StepKind::Choose, input(Input::Choice(key.clone(), option.clone())))),
            );
        }
        local_inputs
    }

    fn step(&self, local: Code, input: InputId) -> StepResult {
        let known = lock(&self.steps).get(&(local, input)).cloned();
        known.unwrap_or_else(|| {
            let step = self.compute_step(local, input, true).map(|step| step.map(Arc::new));
            if step.is_ok() {
                self.intern_log.record(InternLogEntry::Step(local, input));
            }
            lock(&self.steps).entry((local, input)).or_insert(step).clone()
        })
    }

    fn count_steps(&self) -> usize {
        lock(&self.steps).len()
    }

    fn run_step(&self, local: Code, input: InputId, checks_determinism: bool) -> Result<Option<Step>, Cause> {
        self.compute_step(local, input, checks_determinism)
    }

    fn record(&self, history: Code, events: Code) -> Result<Code, Cause> {
        let record = || self.record_events(history, self.events.get(events)).map(|new| self.histories.intern(new));
        let new = catch(record).map_err(Cause::Panic)?;
        self.intern_log.record(InternLogEntry::Record(history, events));
        Ok(new.unwrap_or(history))
    }

    fn renumber_local(&self, actor: usize, local: Code) -> Result<Code, Cause> {
        let locals = &self.locals[actor];
        let new = catch(|| locals.intern(self.config.model.renumber_local(Id::from(actor), locals.get(local))));
        new.inspect(|_| self.intern_log.record(InternLogEntry::Renumber(actor, local))).map_err(Cause::Panic)
    }

    fn get_constraint(&self, label: Label) -> Option<FairnessConstraint> {
        self.intern_log.record(InternLogEntry::Fairness(Label::new(label.action(), false, false)));
        let (kind, input) = parse_label(label);
        let fairness =
            if kind.is_fault() { Fairness::Unfair } else { (self.config.fairness)(&self.decode_action(label)) };
        let class = match (fairness, self.inputs.get(input.0)) {
            (Fairness::Unfair, _) => return None,
            // A choice must be made, but it may resolve to the same option every time.
            (Fairness::Weak, (actor, Input::Choice(key, _))) => {
                self.intern_input(*actor, Input::AnyOption(key.clone()))
            }
            _ => input,
        };
        Some(FairnessConstraint { class: Label::new(get_action_index(kind, class), false, false), fairness })
    }

    fn covers_environment(&self, larger: Code, smaller: Code) -> bool {
        S::covers_environment(self.environments.get(larger), self.environments.get(smaller))
    }

    fn get_placeholder_input(&self) -> InputId {
        self.intern_input(Id::from(0), Input::Start)
    }
}
