//! Atomic propositions, and the bit masks that represent sets of them and tests on them.

use super::projection::Projection;
use crate::failure::{Cause, catch};
use stateright::Model;
use stateright::actor::Id;
use std::sync::Arc;

/// The maximum number of conditions in one search. A property has one, or two if it is a leads-to.
pub const MAX_CONDITIONS: usize = 63;

/// The part of an actor system's state that a condition depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reads {
    /// One actor: its state, timers, choices and storage.
    Actor(Id),
    /// Every actor.
    Actors,
    /// The history.
    History,
    /// The messages in flight.
    Network,
    /// The union of these. If the list is empty, the condition is a constant.
    Several(Vec<Reads>),
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum ReadScope {
    Whole,
    /// Declared by the user, and enforced by a read barrier.
    Hinted(Reads),
    /// Enforced: the predicate receives nothing else.
    Restricted(Reads),
    /// The proposition holds if it holds for any single message in flight.
    AnyInbox,
}

impl Reads {
    fn includes(&self, part: &Self) -> bool {
        matches!(self, Self::Several(all) if all.iter().any(|reads| reads.includes(part))) || self == part
    }
}

impl ReadScope {
    /// Whether the proposition can observe more of the network than the presence of a message.
    pub fn has_whole_network(&self) -> bool {
        self.includes(&Reads::Network)
    }

    pub fn includes(&self, part: &Reads) -> bool {
        match self {
            Self::Whole => true,
            Self::Hinted(reads) | Self::Restricted(reads) => reads.includes(part),
            Self::AnyInbox => false,
        }
    }
}

type Predicate<M> = dyn Fn(&M, &<M as Model>::State) -> bool + Send + Sync;

pub(crate) struct AtomicProposition<M: Model> {
    pub predicate: Arc<Predicate<M>>,
    pub scope: ReadScope,
    /// The part that the predicate receives of each actor in its scope.
    pub projection: Option<Arc<dyn Projection>>,
    /// The name of its property, for error messages.
    pub owner: &'static str,
}

impl<M: Model> Clone for AtomicProposition<M> {
    fn clone(&self) -> Self {
        Self {
            predicate: self.predicate.clone(),
            scope: self.scope.clone(),
            projection: self.projection.clone(),
            owner: self.owner,
        }
    }
}

/// The set of the `propositions` that satisfy `predicate`.
pub(crate) fn select<M: Model>(
    propositions: &[AtomicProposition<M>],
    predicate: impl Fn(&AtomicProposition<M>) -> bool,
) -> PropositionSet {
    (0..propositions.len()).filter(|&index| predicate(&propositions[index])).map(PropositionSet::only).collect()
}

/// The subset of `requested` that holds in `state`.
pub(crate) fn evaluate<M: Model>(
    propositions: &[AtomicProposition<M>],
    requested: PropositionSet,
    model: &M,
    state: &M::State,
) -> Result<PropositionSet, Cause> {
    let evaluate = |index: usize| {
        let AtomicProposition { predicate, owner, .. } = &propositions[index];
        match catch(|| predicate(model, state)) {
            Ok(holds) => Ok(if holds { PropositionSet::only(index) } else { PropositionSet::NONE }),
            Err(message) => Err(Cause::PropertyPanic { property: owner, message }),
        }
    };
    requested.iter().map(evaluate).collect()
}

/// A set of propositions, as a bit mask of their indices in the search's list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PropositionSet(pub u64);

impl PropositionSet {
    pub const NONE: Self = Self(0);

    pub fn only(proposition: usize) -> Self {
        Self(1 << proposition)
    }

    pub fn intersects(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    pub fn list_subsets(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), move |subset| Some(Self(subset.0.checked_sub(1)? & self.0)))
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        let without_lowest = |&bits: &u64| Some(bits & bits.wrapping_sub(1));
        let shrinking = std::iter::successors(Some(self.0), without_lowest);
        shrinking.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
    }
}

impl std::ops::BitAnd for PropositionSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl std::ops::BitOr for PropositionSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl std::ops::BitOrAssign for PropositionSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl FromIterator<Self> for PropositionSet {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self::NONE, |all, set| all | set)
    }
}

/// A compiled condition. The default passes every state.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct PropositionTest {
    pub(super) propositions: PropositionSet,
    pub(super) expected: PropositionSet,
    negated: bool,
}

impl PropositionTest {
    pub fn propositions(self) -> PropositionSet {
        self.propositions
    }

    /// Whether the test requires `proposition` to hold.
    pub fn expects(self, proposition: PropositionSet) -> bool {
        self.expected.intersects(proposition)
    }

    /// An equivalent test, and a set of propositions that fails it.
    pub fn with_failing_set(self) -> (Self, PropositionSet) {
        let unused = PropositionSet::only(MAX_CONDITIONS);
        if self.negated {
            (self, self.expected)
        } else {
            (Self { propositions: self.propositions | unused, ..self }, unused)
        }
    }

    pub fn negated(self) -> Self {
        Self { negated: !self.negated, ..self }
    }

    #[inline]
    pub fn passes(self, holding: PropositionSet) -> bool {
        (holding & self.propositions == self.expected) != self.negated
    }
}
