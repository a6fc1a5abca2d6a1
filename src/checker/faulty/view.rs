//! Conditions that receive only a part of the state, and are therefore evaluated once for each distinct value of
//! that part.

use super::model::{Faulty, History, StateOf};
use crate::property::condition::Condition;
use crate::property::projection::Selector;
use crate::property::proposition::{ReadScope, Reads};
use crate::space::actor::system::SharedActor;
use stateright::actor::{Actor, Envelope, Id};
use std::hash::Hash;

/// The part of a state that a condition requested.
pub struct View<'a, A: SharedActor, H, Part = <A as Actor>::State> {
    state: &'a StateOf<A, H>,
    actors: &'a [Id],
    selector: Selector<A::State, Part>,
}

impl<'a, A: SharedActor, H, Part: 'a> View<'a, A, H, Part> {
    /// The states of the requested actors, or the parts selected from them, in the requested order.
    pub fn actors(&self) -> impl Iterator<Item = &'a Part> + use<'a, A, H, Part> {
        self.optional_parts().flatten()
    }

    /// The same as [`Self::actors`], with `None` for each actor from which nothing is selected.
    pub fn optional_parts(&self) -> impl Iterator<Item = Option<&'a Part>> + use<'a, A, H, Part> {
        let state = self.state;
        let selector = self.selector;
        self.actors.iter().map(move |&id| selector(&state.actors[usize::from(id)].state))
    }
}

impl<A: SharedActor, H: History<A::Msg>> Condition<Faulty<A, H>> {
    /// A condition on some actors.
    pub fn on_actors(actors: Vec<Id>, holds: impl Fn(View<A, H>) -> bool + Send + Sync + 'static) -> Self {
        Self::on_parts(actors, |state| Some(state), holds)
    }

    /// A condition on a part of each of `actors`. An actor for which `selector` returns `None` is omitted. The
    /// smaller the part, the fewer evaluations and the stronger the reductions.
    pub fn on_parts<Part: Hash + PartialEq + 'static>(
        actors: Vec<Id>,
        selector: fn(&A::State) -> Option<&Part>,
        holds: impl Fn(View<A, H, Part>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::build_restricted(actors, selector, None, move |view, _| holds(view))
    }

    /// A condition on the history.
    pub fn on_history(holds: impl Fn(&H) -> bool + Send + Sync + 'static) -> Self {
        Self::with_scope(ReadScope::Restricted(Reads::History), true, move |_, state| holds(&state.history))
    }

    /// A condition on the history, and on [parts](Self::on_parts) of some actors.
    pub fn on_parts_and_history<Part: Hash + PartialEq + 'static>(
        actors: Vec<Id>,
        selector: fn(&A::State) -> Option<&Part>,
        holds: impl Fn(View<A, H, Part>, &H) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::build_restricted(actors, selector, Some(Reads::History), holds)
    }

    fn build_restricted<Part: Hash + PartialEq + 'static>(
        actors: Vec<Id>,
        selector: Selector<A::State, Part>,
        more: Option<Reads>,
        holds: impl Fn(View<A, H, Part>, &H) -> bool + Send + Sync + 'static,
    ) -> Self {
        let scope =
            ReadScope::Restricted(Reads::Several(actors.iter().copied().map(Reads::Actor).chain(more).collect()));
        Self::with_scope(scope, true, move |_, state| holds(View { state, actors: &actors, selector }, &state.history))
            .with_projection(selector)
    }

    /// Holds if some message in flight satisfies `predicate`.
    pub fn any_message(predicate: impl Fn(&Envelope<A::Msg>) -> bool + Send + Sync + 'static) -> Self {
        Self::with_scope(ReadScope::AnyInbox, true, move |_, state| state.network.iter().any(&predicate))
    }

    /// Holds if no message in flight satisfies `predicate`.
    pub fn no_message(predicate: impl Fn(&Envelope<A::Msg>) -> bool + Send + Sync + 'static) -> Self {
        Self::with_scope(ReadScope::AnyInbox, false, move |_, state| state.network.iter().any(&predicate))
    }
}
