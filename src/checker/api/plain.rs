//! The settings of a `Search` that need whole states, and so select the plain engine.

use super::builder::Search;
use crate::plain::simulation::run_simulation;
use crate::space::prepared::Searchable;
use stateright::{CheckerVisitor, Chooser, HasDiscoveries, Representative};
use std::sync::{Mutex, PoisonError};

impl<M: Searchable> Search<M> {
    /// Explores one state of each set that has the same [`Representative::representative`]. See [`Self::symmetry_fn`].
    pub fn symmetry(self) -> Self
    where
        M::State: Representative,
    {
        self.symmetry_fn(Representative::representative)
    }

    /// Explores one state of each set that `representative` maps to the same state. Counterexamples are
    /// still real runs, and shortest.
    ///
    /// A state and its representative must have the same steps, up to symmetry, and satisfy the same
    /// conditions. The conditions are compared on a sample, and a difference fails the run with
    /// [`Cause::NotSymmetric`](crate::Cause::NotSymmetric). A search that checks a liveness property is refused.
    pub fn symmetry_fn(mut self, representative: fn(&M::State) -> M::State) -> Self {
        self.plain.customize().representative = Some(representative);
        self
    }

    /// Calls `visitor` with a shortest path to each state whose properties are evaluated, from any thread.
    pub fn visitor(mut self, visitor: impl CheckerVisitor<M> + Send + Sync + 'static) -> Self {
        self.plain.customize().visitor = Some(Box::new(visitor));
        self
    }

    /// Stops once these counterexamples or examples are found. The other properties stay unknown.
    pub fn finish_when(mut self, discoveries: HasDiscoveries) -> Self {
        if self.plain.is_customized || !matches!(discoveries, HasDiscoveries::All) {
            self.plain.customize().finish_when = discoveries;
        }
        self
    }

    /// Reports up to `count` counterexamples of each safety property, shortest first. They end in
    /// different states, and none extends another. See [`Report::counterexamples`](crate::Report::counterexamples).
    pub fn counterexamples_per_property(mut self, count: usize) -> Self {
        self.plain.customize().counterexamples_per_property = count.max(1);
        self
    }

    /// Stores each state itself instead of its fingerprint, however large the search. That takes more time, and many
    /// times the memory. The actor engine is always exact.
    pub fn exact(mut self) -> Self {
        self.plain.options.is_exact = true;
        self
    }

    /// Sets the size up to which the plain engine repeats a search by fingerprints with the states themselves, so that
    /// no verdict relies on `Hash` covering all that `PartialEq` compares. A larger search checks that on a sample. The
    /// default is 2²² states.
    pub fn exact_up_to(mut self, states: u64) -> Self {
        self.plain.options.max_exact_states = states;
        self
    }

    /// Makes [`Self::run`] take random runs, until every property has a discovery or a limit is reached.
    /// It can violate a property or reach one, but shows of no property that it always holds. Run number
    /// `n` has the seed `seed + n`, and the report counts a state each time that it is visited.
    pub fn simulation(mut self, seed: u64, chooser: impl Chooser<M>) -> Self
    where
        M::Action: Send,
    {
        let chooser = Mutex::new(chooser);
        self.plain.is_customized = true;
        self.plain.runner = Some(Box::new(move |search, report| {
            run_simulation(search, seed, chooser.lock().unwrap_or_else(PoisonError::into_inner).clone(), report);
            Ok(())
        }));
        self
    }
}
