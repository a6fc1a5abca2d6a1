//! Properties as data: a temporal operator over predicates, each of which declares the part of the state that it
//! reads. The checker evaluates a predicate once for each distinct value of that part.

use super::actor_state::ActorState;
use rpstar_properties::History;
use rpstar_protocol::{Address, Protocol};
use std::sync::Arc;

type SliceTest<T> = Arc<dyn Fn(&[&T]) -> bool + Send + Sync>;
type SliceAndHistoryTest<T> = Arc<dyn Fn(&[&T], &History) -> bool + Send + Sync>;
pub type MessageTest<M> = Arc<dyn Fn(Address, &M) -> bool + Send + Sync>;
/// Returns `Some(&())` for the actors that it selects.
type ActorFilter<P> = fn(&ActorState<P>) -> Option<&()>;

/// A predicate on one state of a model. Lost servers are left out of every slice.
#[derive(Clone)]
pub enum Predicate<P: Protocol> {
    /// Reads the servers' durable states.
    Stores(SliceTest<P::Store>),
    /// Reads the servers' durable states and the history.
    StoresAndHistory(SliceAndHistoryTest<P::Store>),
    /// Reads the servers' complete states and the history. It is evaluated far more often than the others.
    ServersAndHistory(SliceAndHistoryTest<P::Server>),
    /// Reads the history.
    History(Arc<dyn Fn(&History) -> bool + Send + Sync>),
    /// Reads the number of servers that a filter selects.
    ServerCount(ActorFilter<P>, Arc<dyn Fn(usize) -> bool + Send + Sync>),
    /// The filter selects some client.
    AnyClient(ActorFilter<P>),
    /// Some message in flight passes the test, which also receives its sender.
    AnyMessage(MessageTest<P::Message>),
    /// No message in flight passes the test.
    NoMessage(MessageTest<P::Message>),
    /// Both hold.
    And(Box<[Self; 2]>),
}

impl<P: Protocol> Predicate<P> {
    /// See [`Self::Stores`].
    pub fn on_stores(test: impl Fn(&[&P::Store]) -> bool + Send + Sync + 'static) -> Self {
        Self::Stores(Arc::new(test))
    }

    /// See [`Self::AnyMessage`].
    pub fn any_message(test: impl Fn(&P::Message) -> bool + Send + Sync + 'static) -> Self {
        Self::AnyMessage(Arc::new(move |_, message| test(message)))
    }

    /// See [`Self::NoMessage`].
    pub fn no_message(test: impl Fn(&P::Message) -> bool + Send + Sync + 'static) -> Self {
        Self::NoMessage(Arc::new(move |_, message| test(message)))
    }

    /// Holds where both do.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self::And(Box::new([self, other]))
    }
}

/// The definition of a property.
pub enum Formula<P: Protocol> {
    /// The predicate holds in every state or, for a reachability property, in some state.
    State(Predicate<P>),
    /// Single events decide the property, and the history records them.
    Witnessed,
    /// Whenever the first predicate holds, the second holds then or later.
    LeadsTo(Predicate<P>, Predicate<P>),
    /// The predicate holds from some state on.
    EventuallyAlways(Predicate<P>),
}

impl<P: Protocol> Formula<P> {
    /// An activity always terminates. `is_active(expected)` must hold where the activity's status is `expected`.
    pub fn terminates(is_active: impl Fn(bool) -> Predicate<P>) -> Self {
        Self::LeadsTo(is_active(true), is_active(false))
    }
}
