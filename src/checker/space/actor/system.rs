//! The interface between the engine and a kind of actor system.

use super::local::{InputOf, LocalOf, Reaction};
use crate::property::proposition::Reads;
use crate::report::reductions::Reductions;
use crate::space::prepared::{InitialStates, Searchable};
use crate::storage::read_barrier::Fields;
use stateright::actor::{Actor, Envelope, Id};
use std::borrow::Cow;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

/// How state merging treats a message. No choice changes a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeHint {
    /// It may be pooled with the messages of other runs.
    Pooled,
    /// Two runs stay apart if each has such a message that the other lacks, as with the replies that form a quorum.
    Separate,
    /// It is pooled, and only undoes a step that its recipient can take again. The states before and after it are merged.
    Undo,
}

/// The kinds of step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StepKind {
    Deliver,
    /// Delivers a message and leaves it in flight.
    Duplicate,
    Drop,
    Timeout,
    EarlyTimeout,
    /// Fires a timer that has a budget of its own.
    BudgetedTimeout,
    Choose,
    Crash,
    /// Restarts an actor without its storage.
    Lose,
    Recover,
    /// Loses every message in flight.
    Heal,
}

impl StepKind {
    pub const ALL: [Self; 11] = [
        Self::Deliver,
        Self::Duplicate,
        Self::Drop,
        Self::Timeout,
        Self::EarlyTimeout,
        Self::BudgetedTimeout,
        Self::Choose,
        Self::Crash,
        Self::Lose,
        Self::Recover,
        Self::Heal,
    ];

    pub fn is_fault(self) -> bool {
        matches!(
            self,
            Self::Duplicate | Self::Drop | Self::EarlyTimeout | Self::BudgetedTimeout | Self::Crash | Self::Lose
        )
    }
}

/// The data structure of the messages in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NetworkKind {
    /// In order, for each sender and recipient.
    Queues,
    /// In no order.
    Bag,
    /// In no order, once each, and delivery does not remove them.
    Set,
}

pub trait Threadsafe: Send + Sync + 'static {}
impl<T: Send + Sync + 'static> Threadsafe for T {}

/// An actor that a search can share among threads and order the actions of.
pub trait SharedActor:
    Actor<Msg: Ord + Threadsafe, Timer: Ord + Threadsafe, State: Threadsafe, Storage: Threadsafe, Random: Threadsafe>
    + Threadsafe
{
}

impl<A> SharedActor for A where
    A: Actor<
            Msg: Ord + Threadsafe,
            Timer: Ord + Threadsafe,
            State: Threadsafe,
            Storage: Threadsafe,
            Random: Threadsafe,
        > + Threadsafe
{
}

pub type Message<S> = <<S as ActorSystem>::Actor as Actor>::Msg;

/// The components of a state. Messages between two actors are in send order.
pub struct Parts<S: ActorSystem> {
    pub locals: Vec<LocalOf<S::Actor>>,
    pub messages: Vec<Envelope<Message<S>>>,
    pub history: S::History,
    pub environment: S::Environment,
}

/// Whether the history records a message as received or as sent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    In,
    Out,
}

pub trait ActorSystem: Searchable {
    type Actor: SharedActor;
    type History: Clone + Debug + Hash + PartialEq + Threadsafe;
    /// The state that determines which steps are enabled, such as the remaining fault budgets.
    type Environment: Clone + Hash + PartialEq + Threadsafe;

    fn actor_count(&self) -> usize;
    /// The states of `init_states`. A system that can have many builds each only when it is needed.
    fn generate_initial_states(&self) -> InitialStates<'_, Self> {
        Box::new(self.init_states().into_iter())
    }
    fn get_network_kind(&self, environment: &Self::Environment) -> NetworkKind;
    /// The environment after a step of `kind`, if it is enabled. A system is `idle` when no message is in flight
    /// and no choice is open.
    fn get_next_environment(
        &self,
        environment: &Self::Environment,
        kind: StepKind,
        idle: bool,
    ) -> Option<Self::Environment>;
    /// `None` if `input` is not enabled. A `no_op` reaction counts as a step only if it consumes a message.
    fn react(&self, id: Id, local: &LocalOf<Self::Actor>, input: InputOf<Self::Actor>)
    -> Option<Reaction<Self::Actor>>;
    fn is_budgeted_timer(&self, _: Id, _: &<Self::Actor as Actor>::Timer) -> bool {
        false
    }
    /// Whether a timer can ever fire while a message is in flight.
    fn may_fire_early(&self, _: Id, _: &<Self::Actor as Actor>::Timer) -> bool {
        true
    }

    /// Whether environment `larger` enables every sequence of steps that `smaller` does.
    fn covers_environment(larger: &Self::Environment, smaller: &Self::Environment) -> bool {
        larger == smaller
    }

    /// An environment on the unreliable network that allows every behaviour of the actors that `environment` does.
    fn relax_environment(environment: Self::Environment) -> Self::Environment {
        environment
    }

    /// The reductions that preserve every behaviour of its actors.
    fn list_reductions(&self) -> Reductions;

    /// A hint that the message is dead: if the actor ignores it now, it always will.
    fn is_spent(&self, _: Id, _: &<Self::Actor as Actor>::State, _: &Message<Self>) -> bool {
        false
    }

    /// Whether `is_forsaken` can return `true`.
    fn has_abandoned_hint(&self) -> bool {
        false
    }

    /// A hint that the actor's request is abandoned: it will only be replied to, and the reply ignored.
    fn is_forsaken(&self, _: Id, _: &<Self::Actor as Actor>::State, _: &Message<Self>) -> bool {
        false
    }

    /// A hint for state merging, which keeps two states apart if this differs.
    fn compute_merge_key(&self, _: &<Self::Actor as Actor>::State) -> Option<u64> {
        None
    }

    /// A hint of how state merging treats the message.
    fn get_merge_hint(&self, _: &Message<Self>) -> MergeHint {
        MergeHint::Pooled
    }

    fn erase_crash_budget(environment: &Self::Environment) -> Self::Environment {
        environment.clone()
    }

    /// Whether a `Timeout` first renumbers every actor.
    fn renumbers(&self) -> bool {
        false
    }
    fn renumber_local(&self, _: Id, local: &LocalOf<Self::Actor>) -> LocalOf<Self::Actor> {
        local.clone()
    }
    /// Whether a message to `recipient` enters the network.
    fn enters_network(&self, recipient: Id) -> bool;
    /// Whether the history records a message to `recipient`.
    fn is_recorded(&self, recipient: Id) -> bool;
    fn record(&self, history: &mut Cow<Self::History>, direction: Direction, message: Envelope<&Message<Self>>);

    fn action(&self, kind: StepKind, id: Id, input: InputOf<Self::Actor>) -> Self::Action;
    fn parse_action(&self, action: Self::Action) -> (StepKind, Id, InputOf<Self::Actor>);

    fn split_state(&self, state: &Self::State) -> Parts<Self>;
    fn set_local(state: &mut Self::State, actor: usize, local: &Arc<LocalOf<Self::Actor>>);
    /// The state's fields, each with the hint that names it, if one does.
    fn list_fields() -> Fields<Self::State, Option<Reads>>;
    fn history_mut(state: &mut Self::State) -> &mut Self::History;
    fn set_environment(state: &mut Self::State, environment: &Self::Environment);
    /// Removes a message that could be delivered next.
    fn remove_message(state: &mut Self::State, message: &Envelope<Message<Self>>);
    fn add_message(state: &mut Self::State, message: Envelope<Message<Self>>);
}
