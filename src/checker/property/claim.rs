//! Named temporal properties, and fairness levels.

use super::condition::Condition;
use super::proposition::MAX_CONDITIONS;
use crate::failure::Cause;
use stateright::{Expectation, Model, Property};

/// Each takes two of the 32 label bits that the liveness graph stores for a state.
const MAX_LIVENESS_CLAIMS: usize = 16;

/// The fairness level of an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fairness {
    /// The action may never be taken.
    Unfair,
    /// The action is taken if it is continuously enabled.
    Weak,
    /// The action is taken if it is enabled infinitely often. As in TLA+, only a step that changes the state counts
    /// as enabled or as taken.
    Strong,
}

/// The three kinds of property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Holds in every state.
    Safety,
    /// Holds in some state.
    Reachability,
    /// Holds of every fair run.
    Liveness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TemporalOperator {
    Always,
    Sometimes,
    Eventually,
    LeadsTo,
    EventuallyAlways,
}

/// A named property.
pub struct Claim<M: Model> {
    pub(crate) name: &'static str,
    pub(crate) operator: TemporalOperator,
    pub(crate) trigger: Condition<M>,
    pub(crate) condition: Condition<M>,
    pub(crate) is_optional: bool,
}

impl<M: Model> Clone for Claim<M> {
    fn clone(&self) -> Self {
        Self { trigger: self.trigger.clone(), condition: self.condition.clone(), ..*self }
    }
}

impl<M: Model> Claim<M> {
    fn new(name: &'static str, operator: TemporalOperator, condition: Condition<M>) -> Self {
        Self { name, operator, trigger: Condition::always_true(), condition, is_optional: false }
    }

    /// `condition` holds in every reachable state.
    pub fn always(name: &'static str, condition: Condition<M>) -> Self {
        Self::new(name, TemporalOperator::Always, condition)
    }

    /// `condition` holds in some reachable state.
    pub fn sometimes(name: &'static str, condition: Condition<M>) -> Self {
        Self::new(name, TemporalOperator::Sometimes, condition)
    }

    /// Every fair run reaches `goal`.
    pub fn eventually(name: &'static str, goal: Condition<M>) -> Self {
        Self::new(name, TemporalOperator::Eventually, goal)
    }

    /// In every fair run, whenever `trigger` holds, `goal` holds then or later.
    pub fn leads_to(name: &'static str, trigger: Condition<M>, goal: Condition<M>) -> Self {
        Self { trigger, ..Self::new(name, TemporalOperator::LeadsTo, goal) }
    }

    /// In every fair run, `goal` holds from some point on.
    pub fn eventually_always(name: &'static str, goal: Condition<M>) -> Self {
        Self::new(name, TemporalOperator::EventuallyAlways, goal)
    }

    /// The property's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The property's kind.
    pub fn kind(&self) -> Kind {
        match self.operator {
            TemporalOperator::Always => Kind::Safety,
            TemporalOperator::Sometimes => Kind::Reachability,
            _ => Kind::Liveness,
        }
    }

    /// Rejects duplicate names, and more claims than a search supports.
    pub(crate) fn validate(claims: &[Self]) -> Result<(), Cause> {
        if claims.iter().filter(|claim| claim.kind() == Kind::Liveness).count() > MAX_LIVENESS_CLAIMS {
            return Err(Cause::TooMany { what: "liveness properties", limit: MAX_LIVENESS_CLAIMS });
        }
        if claims.len() > MAX_CONDITIONS {
            return Err(Cause::TooMany { what: "conditions", limit: MAX_CONDITIONS });
        }
        let repeated = |&(at, claim): &(usize, &Self)| claims[..at].iter().any(|old| old.name == claim.name);
        match claims.iter().enumerate().find(repeated) {
            Some((_, claim)) => Err(Cause::RepeatedProperty(claim.name)),
            None => Ok(()),
        }
    }
}

impl<M: Model + 'static> From<Property<M>> for Claim<M> {
    fn from(property: Property<M>) -> Self {
        let operator = match property.expectation {
            Expectation::Always => TemporalOperator::Always,
            Expectation::Sometimes => TemporalOperator::Sometimes,
            Expectation::Eventually => TemporalOperator::Eventually,
        };
        Self::new(property.name, operator, Condition::new(property.condition))
    }
}
