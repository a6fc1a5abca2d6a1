//! The set of reductions that a search applies.

use crate::property::proposition::{AtomicProposition, PropositionSet, PropositionTest, ReadScope};
use stateright::Model;
use std::hash::Hash;

/// The reductions that a search applies. None changes a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Reductions {
    /// Message losses on an `ActorModel`'s duplicating network are skipped.
    pub moot_losses: bool,
    /// A message that its recipient will always ignore is removed from the network immediately.
    pub spent_messages: bool,
    /// On a network with a budget of drops, a message is dropped only once its absence can matter.
    pub lazy_drops: bool,
    /// On the unreliable network, a step that only sends messages is taken immediately.
    pub eager_sends: bool,
    /// On the unreliable network, a state is discarded if another has the same actor states and history, and at least
    /// its messages and budgets. Steps that no condition or other actor can observe are merged into the next one.
    pub subsumption: bool,
    /// The properties of a network with fault budgets are proved on the unreliable network, which allows more.
    pub over_approximation: bool,
    /// The properties are proved on merged states, each of which stands for many states of the unreliable network.
    pub state_merging: bool,
}

impl Reductions {
    /// Whether a path of the search can represent other or longer paths of the model.
    pub(crate) fn alters_paths(self) -> bool {
        self.spent_messages || self.lazy_drops || self.eager_sends || self.state_merging
    }

    /// The reductions in both sets.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            moot_losses: self.moot_losses && other.moot_losses,
            spent_messages: self.spent_messages && other.spent_messages,
            lazy_drops: self.lazy_drops && other.lazy_drops,
            eager_sends: self.eager_sends && other.eager_sends,
            subsumption: self.subsumption && other.subsumption,
            over_approximation: self.over_approximation && other.over_approximation,
            state_merging: self.state_merging && other.state_merging,
        }
    }

    /// The names of the applied reductions.
    pub fn names(self) -> Vec<&'static str> {
        let all = [
            ("moot-losses", self.moot_losses),
            ("spent-messages", self.spent_messages),
            ("lazy-drops", self.lazy_drops),
            ("eager-sends", self.eager_sends),
            ("subsumption", self.subsumption),
            ("over-approximation", self.over_approximation),
            ("state-merging", self.state_merging),
        ];
        all.into_iter().filter_map(|(name, is_applied)| is_applied.then_some(name)).collect()
    }
}

/// The effect of a reduced search on the network, as far as reachability properties can observe it.
#[derive(Clone, Copy, Default)]
pub struct ReductionEffect {
    /// The propositions that some dropped message satisfies.
    pub dropped: PropositionSet,
    /// A dead message may have been dropped from behind a live one in a queue.
    pub from_queues: bool,
    /// A message may be in flight that a real run has lost.
    pub has_omitted_drops: bool,
}

impl ReductionEffect {
    /// Whether the model has a state that passes `test` exactly if the search `found` one.
    ///
    /// Safety and liveness need no such check, since no message that they observe is dropped or sent early. A
    /// message in a reduced state is in flight in the real state too. And a real network can get rid of dead
    /// messages: by delivering them or, if it is unreliable, by healing.
    pub(crate) fn preserves<M: Model>(
        self,
        test: PropositionTest,
        propositions: &[AtomicProposition<M>],
        found: bool,
    ) -> bool {
        let of_network = test
            .propositions()
            .iter()
            .filter(|&proposition| propositions[proposition].scope == ReadScope::AnyInbox)
            .map(PropositionSet::only);
        let (present, absent): (Vec<_>, Vec<_>) = of_network.partition(|&proposition| test.expects(proposition));
        match (present.is_empty(), absent.is_empty()) {
            (true, true) => true,
            (false, true) => found || !self.dropped.intersects(present.into_iter().collect()),
            (true, false) if found => !self.from_queues,
            (true, false) => !self.has_omitted_drops,
            (false, false) => false,
        }
    }
}
