//! stateright's `CheckerBuilder`, in terms of `Search`.

use super::running::{RequestedLimits, RunningSearch};
use crate::api::builder::Search;
use crate::explorer::diagram::AsDebug;
use crate::explorer::replay::announce_and_serve;
use crate::explorer::{Explorer, Site};
use crate::space::prepared::{Checkable, Searchable};
use stateright::{Checker, CheckerVisitor, Chooser, HasDiscoveries, Model, Representative};
use std::fmt::Debug;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

/// stateright identifies states by `Hash` alone, so a search is repeated exactly only where that takes about a second.
const MAX_EXACT_STATES: u64 = 1 << 18;

/// Replaces `model.checker()`, for any model.
pub fn checker<M: Searchable<Action: Send>>(model: M) -> CheckerBuilder<M> {
    CheckerBuilder::new(Search::plain(model))
}

/// Replaces `model.checker()` for an `ActorModel`, and uses the faster actor engine.
pub fn actor_checker<M: Checkable<Action: Send>>(model: M) -> CheckerBuilder<M> {
    CheckerBuilder::new(Search::new(model))
}

/// Has the methods of [`stateright::CheckerBuilder`].
#[must_use = "a builder does nothing until it is spawned"]
pub struct CheckerBuilder<M: Model> {
    search: Search<M>,
    requested: RequestedLimits,
}

impl<M: Searchable<Action: Send>> CheckerBuilder<M> {
    fn new(search: Search<M>) -> Self {
        Self { search: search.exact_up_to(MAX_EXACT_STATES), requested: RequestedLimits::default() }
    }

    /// Applies settings that stateright lacks, such as [`Search::reads`] or [`Search::fairness`]. A limit
    /// that is set here, and reached, fails `assert_properties`.
    pub fn configure(self, configure: impl FnOnce(Search<M>) -> Search<M>) -> Self {
        Self { search: configure(self.search), requested: self.requested }
    }

    /// See [`Search::threads`]. The default is one for each core.
    pub fn threads(self, thread_count: usize) -> Self {
        self.configure(|search| search.threads(thread_count))
    }

    /// See [`Search::symmetry`]. Unlike stateright's, it applies to `spawn_bfs` too.
    pub fn symmetry(self) -> Self
    where
        M::State: Representative,
    {
        self.configure(Search::symmetry)
    }

    /// See [`Search::symmetry_fn`].
    pub fn symmetry_fn(self, representative: fn(&M::State) -> M::State) -> Self {
        self.configure(|search| search.symmetry_fn(representative))
    }

    /// See [`Search::finish_when`].
    pub fn finish_when(self, has_discoveries: HasDiscoveries) -> Self {
        self.configure(|search| search.finish_when(has_discoveries))
    }

    /// See [`Search::visitor`].
    pub fn visitor(self, visitor: impl CheckerVisitor<M> + Send + Sync + 'static) -> Self {
        self.configure(|search| search.visitor(visitor))
    }

    /// Stops at `count` unique states. Zero is no limit.
    pub fn target_state_count(mut self, count: usize) -> Self {
        self.requested.states = (count > 0).then_some(count as u64);
        self
    }

    /// Checks every run of at most `depth` states, that is `depth - 1` steps. Zero is no limit.
    pub fn target_max_depth(mut self, depth: usize) -> Self {
        self.requested.depth = depth.checked_sub(1);
        self
    }

    /// Stops after `duration`.
    pub fn timeout(mut self, duration: Duration) -> Self {
        self.requested.time = Some(duration);
        self
    }

    /// Starts a breadth-first search on background threads.
    #[must_use = "call `join` or `report` to wait for the search"]
    pub fn spawn_bfs(self) -> impl Checker<M> {
        let running = RunningSearch::prepare(self.search, self.requested);
        running.run_to_completion();
        running
    }

    /// The same as [`Self::spawn_bfs`], which needs little memory and gives shortest counterexamples.
    #[must_use = "call `join` or `report` to wait for the search"]
    pub fn spawn_dfs(self) -> impl Checker<M> {
        self.spawn_bfs()
    }

    /// As [`Self::spawn_bfs`], but the search starts at `run_to_completion`, `join` or `report`.
    #[must_use = "call `join` or `report` to run the search"]
    pub fn spawn_on_demand(self) -> impl Checker<M> {
        RunningSearch::prepare(self.search, self.requested)
    }

    /// Starts random runs on background threads. See [`Search::simulation`].
    #[must_use = "call `join` or `report` to wait for the simulation"]
    pub fn spawn_simulation<C: Chooser<M>>(self, seed: u64, chooser: C) -> impl Checker<M> {
        self.configure(|search| search.simulation(seed, chooser)).spawn_bfs()
    }

    /// Serves the Explorer at the first of `addresses` that can be bound. Its button runs the search.
    ///
    /// # Panics
    /// If it cannot serve. Like stateright's, it does not return otherwise.
    pub fn serve(self, addresses: impl ToSocketAddrs) -> Arc<impl Checker<M>>
    where
        M: Model<State: Debug, Action: Debug>,
    {
        let site = Site::new(self.requested.apply(self.search), AsDebug);
        let result = Explorer::bind_address(addresses).and_then(|explorer| announce_and_serve(explorer, site));
        let result = result.map(|never| -> RunningSearch<M> { match never {} });
        Arc::new(result.unwrap_or_else(|error| panic!("cannot serve the Explorer: {error}")))
    }
}
