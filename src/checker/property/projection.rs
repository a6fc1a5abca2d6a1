//! Projections: equality of actor states as seen by a condition that reads only a part of them.

use std::any::Any;
use std::hash::{BuildHasher, Hash};

pub trait Projection: Send + Sync {
    fn hash(&self, state: &dyn Any) -> u64;
    fn are_equivalent(&self, one: &dyn Any, other: &dyn Any) -> bool;
}

/// Selects a part of an actor's state, if the actor has that part.
pub type Selector<State, Part> = fn(&State) -> Option<&Part>;

fn downcast<State: 'static>(state: &dyn Any) -> &State {
    state.downcast_ref().expect("a condition is shown its own model's actors")
}

impl<State: 'static, Part: Hash + PartialEq> Projection for Selector<State, Part> {
    fn hash(&self, state: &dyn Any) -> u64 {
        foldhash::quality::FixedState::default().hash_one(self(downcast(state)))
    }

    fn are_equivalent(&self, one: &dyn Any, other: &dyn Any) -> bool {
        self(downcast(one)) == self(downcast(other))
    }
}
