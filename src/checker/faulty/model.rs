//! The `Faulty` model and its stateright `Model` implementation.

use super::faults::Faults;
use crate::property::claim::{Claim, TemporalOperator};
use crate::property::condition::Condition;
use crate::property::indexed::{self, IndexedConditions};
use crate::space::actor::local::{self, Input, InputOf, LocalOf, Reaction};
use crate::space::actor::system::MergeHint;
use crate::space::actor::system::{ActorSystem, NetworkKind, SharedActor, StepKind};
use stateright::actor::{Actor, Envelope, Id};
use stateright::{Model, Property};
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

/// The id that addresses the history. A message sent to it is recorded immediately and never enters the network.
pub fn get_history_id() -> Id {
    Id::from(u32::MAX as usize)
}

/// A history variable, for properties that cannot be evaluated on the actors' states alone.
pub trait History<Msg>: Clone + Debug + Hash + PartialEq + Send + Sync + 'static {
    /// Records a `message` that `sender` sent to [`get_history_id`].
    fn record(&mut self, sender: Id, message: &Msg);
}

impl<Msg> History<Msg> for () {
    fn record(&mut self, _: Id, _: &Msg) {}
}

/// Actors, their faults and their properties.
pub struct Faulty<A: SharedActor, H: History<A::Msg> = ()> {
    /// The actors, by id.
    pub actors: Vec<A>,
    /// The network and the budgets.
    pub faults: Faults,
    /// For each initial state, the storage that each actor starts with. The default is one state,
    /// with none.
    pub starts: Vec<Vec<Option<A::Storage>>>,
    /// Whether an actor may crash, or lose its storage.
    pub can_crash: fn(&A) -> bool,
    /// The storage that an actor restarts with when it has lost its own. The default is none.
    pub after_loss: fn(&A, &A::State) -> Option<A::Storage>,
    /// Whether a timer fires only on the budget of [`Faults::budgeted_timeouts`].
    pub is_budgeted_timer: fn(&A, &A::Timer) -> bool,
    /// Applied to every actor whenever a timer fires with no message in flight. It can renumber nonces from 0,
    /// so that unlimited rounds have a finite state space. It must not change behaviour.
    pub renumber: Option<fn(&mut A::State)>,
    /// A hint that a message is dead: if an actor in this state ignores it, it always will. The search drops
    /// such a message immediately, validates the hint afterwards, and restarts without it if it is wrong.
    pub is_spent: Option<MessageHint<A>>,
    /// A hint that a request is abandoned: its recipient will only reply to it, and the sender, in this state,
    /// will ignore the reply. It is used and validated like `is_spent`, and only together with it.
    pub is_forsaken: Option<MessageHint<A>>,
    /// A hint for state merging: two states of an actor are kept apart if this differs. By default they are if a safety
    /// or reachability condition distinguishes them. No choice changes a verdict.
    pub compute_merge_key: Option<fn(&A::State) -> u64>,
    /// A hint for state merging: how it treats a message. The default is [`MergeHint::Pooled`].
    pub get_merge_hint: fn(&A::Msg) -> MergeHint,
    /// A state constraint. States that violate it are neither checked nor expanded, and the properties cover only the
    /// runs that satisfy it throughout. It should exclude only the results of faults.
    pub constraint: Option<Condition<Self>>,
    /// The initial history.
    pub history: H,
    /// The properties. stateright's own checkers receive only the safety and reachability properties.
    pub claims: Vec<Claim<Self>>,
}

type MessageHint<A> = fn(&A, &<A as Actor>::State, &<A as Actor>::Msg) -> bool;

/// A state of a [`Faulty`] model.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct State<Local, Msg, H> {
    // First, so that a hint for the actors and the history does not enclose it.
    /// The messages in flight, sorted by recipient, by sender, and then in send order or, on an unordered
    /// network, by `Ord`.
    pub network: Vec<Envelope<Msg>>,
    /// Each actor's [`Local`](super::Local).
    pub actors: Vec<Local>,
    /// The history.
    pub history: Arc<H>,
    /// The remaining fault budgets.
    pub faults: Faults,
}

/// A step of a [`Faulty`] model.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action<Msg, Timer, Random> {
    /// A message arrives.
    Deliver(Envelope<Msg>),
    /// An actor's open choice, identified by its key, resolves to an option.
    Choose(Id, String, Random),
    /// A timer fires while the system is idle.
    Timeout(Id, Timer),
    /// A fault: a timer fires while the system is not idle.
    EarlyTimeout(Id, Timer),
    /// A budgeted timer fires.
    BudgetedTimeout(Id, Timer),
    /// A fault: a message arrives, and a copy stays in flight.
    Duplicate(Envelope<Msg>),
    /// A fault: a message is lost.
    Drop(Envelope<Msg>),
    /// A fault: an actor crashes, and restarts from its storage.
    Crash(Id),
    /// A fault: an actor loses its storage.
    Lose(Id),
    /// The unreliable network loses what is in flight, and faults end.
    Heal,
}

/// The [`Action`] of a model of these actors.
pub type ActionOf<A> = Action<<A as Actor>::Msg, <A as Actor>::Timer, <A as Actor>::Random>;
pub(super) type StateOf<A, H> = State<Arc<LocalOf<A>>, <A as Actor>::Msg, H>;

impl<Local, Msg: Ord, H> State<Local, Msg, H> {
    /// With `deduplicate`, a message that is already in flight is not added again.
    pub(super) fn insert(&mut self, message: Envelope<Msg>, deduplicate: bool) {
        let ordered = self.faults.get_network_kind() == NetworkKind::Queues;
        let index = self.network.partition_point(|old| {
            (old.dst, old.src)
                .cmp(&(message.dst, message.src))
                .then_with(|| if ordered { std::cmp::Ordering::Less } else { old.msg.cmp(&message.msg) })
                .is_lt()
        });
        if !deduplicate || self.network.get(index) != Some(&message) {
            self.network.insert(index, message);
        }
    }

    pub(super) fn remove_message(&mut self, message: &Envelope<Msg>) {
        if let Some(index) = self.network.iter().position(|old| old == message) {
            self.network.remove(index);
        }
    }
}

impl<A: SharedActor, H: History<A::Msg>> Faulty<A, H> {
    /// A model without properties, in which every actor may crash.
    pub fn new(actors: Vec<A>, faults: Faults, history: H) -> Self {
        Self {
            starts: vec![vec![None; actors.len()]],
            actors,
            faults,
            can_crash: |_| true,
            after_loss: |_, _| None,
            is_budgeted_timer: |_, _| false,
            renumber: None,
            is_spent: None,
            is_forsaken: None,
            compute_merge_key: None,
            get_merge_hint: |_| MergeHint::Pooled,
            constraint: None,
            history,
            claims: Vec::new(),
        }
    }

    /// Adds a property.
    #[must_use]
    pub fn claim(mut self, claim: Claim<Self>) -> Self {
        self.claims.push(claim);
        self
    }

    pub(super) fn has_early_timeouts(&self) -> bool {
        self.faults.apply_step(StepKind::EarlyTimeout, false).is_some()
    }

    pub(super) fn compute_reaction(&self, id: Id, local: &LocalOf<A>, input: InputOf<A>) -> Option<Reaction<A>> {
        let actor = &self.actors[usize::from(id)];
        let is_choice = matches!(input, Input::Choice(..));
        let mut reaction = match input {
            Input::Crash | Input::Loss if !(self.can_crash)(actor) => return None,
            Input::Crash => local::start(actor, id, local.storage.clone()),
            Input::Loss => local::start(actor, id, (self.after_loss)(actor, &local.state)),
            input => local::react(actor, id, local, input),
        };
        reaction.no_op = !is_choice && reaction.sends.is_empty() && (reaction.no_op || reaction.local == *local);
        self.check_recipients(&reaction);
        Some(reaction)
    }

    pub(super) fn build_initial_states(&self) -> impl Iterator<Item = StateOf<A, H>> {
        // Initial states share most of their actors, so each distinct start runs once and is stored once.
        let mut started = foldhash::HashMap::<_, Vec<(&Option<A::Storage>, _, Vec<_>)>>::default();
        let hasher = foldhash::quality::FixedState::default();
        let history = Arc::new(self.history.clone());
        self.starts.iter().map(move |storages| {
            let history = history.clone();
            let mut state = State { actors: Vec::new(), network: Vec::new(), history, faults: self.faults };
            for (id, actor) in self.actors.iter().enumerate() {
                let storage = &storages[id];
                let bucket = started.entry((id, std::hash::BuildHasher::hash_one(&hasher, storage))).or_default();
                let index = bucket.iter().position(|(other, ..)| *other == storage).unwrap_or_else(|| {
                    let reaction = local::start(actor, Id::from(id), storage.clone());
                    self.check_recipients(&reaction);
                    bucket.push((storage, Arc::new(reaction.local), reaction.sends));
                    bucket.len() - 1
                });
                let (_, local, sends) = &bucket[index];
                state.actors.push(Arc::clone(local));
                Self::send_all(&mut state, Id::from(id), sends.clone());
            }
            state
        })
    }

    fn check_recipients(&self, reaction: &Reaction<A>) {
        for (recipient, message) in &reaction.sends {
            let exists = *recipient == get_history_id() || usize::from(*recipient) < self.actors.len();
            assert!(exists, "{message:?} was sent to {recipient:?}, which does not exist");
        }
    }

    fn send_all(state: &mut StateOf<A, H>, src: Id, sends: Vec<(Id, A::Msg)>) {
        for (dst, msg) in sends {
            if dst == get_history_id() {
                Arc::make_mut(&mut state.history).record(src, &msg);
            } else {
                state.insert(Envelope { src, dst, msg }, state.faults.get_network_kind() == NetworkKind::Set);
            }
        }
    }
}

fn is_idle<A: Actor, H>(state: &StateOf<A, H>) -> bool {
    state.network.is_empty() && state.actors.iter().all(|local| local.choices.is_empty())
}

impl<A: SharedActor, H: History<A::Msg>> Model for Faulty<A, H> {
    type State = StateOf<A, H>;
    type Action = ActionOf<A>;

    fn init_states(&self) -> Vec<Self::State> {
        self.build_initial_states().collect()
    }

    /// Faults come last, so that among equally short paths the one with the latest faults is shown.
    fn actions(&self, state: &Self::State, actions: &mut Vec<Self::Action>) {
        let ordered = state.faults.get_network_kind() == NetworkKind::Queues;
        let is_same_run =
            |a: &Envelope<_>, b: &Envelope<_>| (a.src, a.dst) == (b.src, b.dst) && (ordered || a.msg == b.msg);
        let messages = || state.network.chunk_by(is_same_run).map(|run| run[0].clone());
        let actors = || state.actors.iter().enumerate().map(|(id, local)| (Id::from(id), local));
        let timers = |is_budgeted: bool| {
            let all = actors().flat_map(|(id, local)| local.timers.iter().map(move |timer| (id, timer.clone())));
            all.filter(move |(id, timer)| ActorSystem::is_budgeted_timer(self, *id, timer) == is_budgeted)
        };
        let idle = is_idle::<A, H>(state);
        let allowed = |kind| state.faults.apply_step(kind, idle).is_some();

        for (id, local) in actors() {
            for (key, options) in &local.choices {
                actions.extend(options.iter().map(|option| Action::Choose(id, key.clone(), option.clone())));
            }
        }
        actions.extend(messages().map(Action::Deliver));
        if allowed(StepKind::Timeout) {
            actions.extend(timers(false).map(|(id, timer)| Action::Timeout(id, timer)));
        }
        if allowed(StepKind::BudgetedTimeout) {
            actions.extend(timers(true).map(|(id, timer)| Action::BudgetedTimeout(id, timer)));
        }
        if allowed(StepKind::EarlyTimeout) {
            actions.extend(timers(false).map(|(id, timer)| Action::EarlyTimeout(id, timer)));
        }
        if allowed(StepKind::Duplicate) {
            actions.extend(messages().map(Action::Duplicate));
        }
        if allowed(StepKind::Drop) {
            actions.extend(messages().map(Action::Drop));
        }
        if allowed(StepKind::Crash) {
            actions.extend(actors().map(|(id, _)| Action::Crash(id)));
        }
        if allowed(StepKind::Lose) {
            actions.extend(actors().map(|(id, _)| Action::Lose(id)));
        }
        actions.extend(allowed(StepKind::Heal).then_some(Action::Heal));
    }

    fn next_state(&self, last: &Self::State, action: Self::Action) -> Option<Self::State> {
        let consumed = match &action {
            Action::Drop(message) | Action::Deliver(message) if last.faults.get_network_kind() != NetworkKind::Set => {
                Some(last.network.iter().position(|old| old == message)?)
            }
            _ => None,
        };
        let (kind, id, input) = self.parse_action(action);
        let faults = last.faults.apply_step(kind, is_idle::<A, H>(last))?;
        let renumbered = (kind == StepKind::Timeout && self.renumbers()).then(|| {
            Vec::from_iter(
                last.actors.iter().enumerate().map(|(id, it)| Arc::new(self.renumber_local(Id::from(id), it))),
            )
        });
        let reaction = match kind {
            StepKind::Drop | StepKind::Heal => None,
            _ => {
                let reaction =
                    self.compute_reaction(id, &renumbered.as_ref().unwrap_or(&last.actors)[usize::from(id)], input)?;
                if reaction.no_op && consumed.is_none() {
                    return None;
                }
                Some(reaction).filter(|reaction| !reaction.no_op)
            }
        };
        let kept =
            last.network.iter().enumerate().filter(|&(index, _)| kind != StepKind::Heal && Some(index) != consumed);
        let mut network = Vec::with_capacity(last.network.len() + 1);
        network.extend(kept.map(|(_, message)| message.clone()));
        let actors = renumbered.unwrap_or_else(|| last.actors.clone());
        let mut next = State { actors, network, history: last.history.clone(), faults };
        if let Some(reaction) = reaction {
            next.actors[usize::from(id)] = Arc::new(reaction.local);
            Self::send_all(&mut next, id, reaction.sends);
        }
        Some(next)
    }

    fn within_boundary(&self, state: &Self::State) -> bool {
        self.constraint.as_ref().is_none_or(|constraint| constraint.holds(self, state))
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let property = |(number, claim): (usize, &Claim<Self>)| match claim.operator {
            TemporalOperator::Always => Some(Property::always(claim.name, indexed::get_condition(number))),
            TemporalOperator::Sometimes => Some(Property::sometimes(claim.name, indexed::get_condition(number))),
            _ => None,
        };
        self.claims.iter().enumerate().filter_map(property).collect()
    }
}

impl<A: SharedActor, H: History<A::Msg>> IndexedConditions for Faulty<A, H> {
    fn holds(&self, number: usize, state: &Self::State) -> bool {
        self.claims[number].condition.holds(self, state)
    }
}
