//! State conditions: conjunctions of atomic propositions and their negations.

use super::projection::Projection;
use super::proposition::{AtomicProposition, MAX_CONDITIONS, PropositionSet, PropositionTest, ReadScope, Reads};
use crate::failure::Cause;
use stateright::Model;
use std::sync::Arc;

/// A condition on one state.
pub struct Condition<M: Model> {
    /// Each proposition with its required value.
    literals: Vec<(AtomicProposition<M>, bool)>,
}

impl<M: Model> Clone for Condition<M> {
    fn clone(&self) -> Self {
        Self { literals: self.literals.clone() }
    }
}

impl<M: Model> Condition<M> {
    /// A condition that may read the whole state.
    pub fn new(predicate: impl Fn(&M, &M::State) -> bool + Send + Sync + 'static) -> Self {
        Self::with_scope(ReadScope::Whole, true, predicate)
    }

    pub(crate) fn with_scope(
        scope: ReadScope,
        expected: bool,
        predicate: impl Fn(&M, &M::State) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            literals: vec![(
                AtomicProposition { predicate: Arc::new(predicate), scope, projection: None, owner: "" },
                expected,
            )],
        }
    }

    pub(crate) fn with_projection(mut self, projection: impl Projection + 'static) -> Self {
        self.literals[0].0.projection = Some(Arc::new(projection));
        self
    }

    pub(crate) fn always_true() -> Self {
        Self { literals: Vec::new() }
    }

    /// Holds where both do.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.literals.extend(other.literals);
        self
    }

    /// Evaluates the condition.
    pub fn holds(&self, model: &M, state: &M::State) -> bool {
        self.literals.iter().all(|(proposition, expected)| (proposition.predicate)(model, state) == *expected)
    }

    pub(crate) fn scopes(&self) -> impl Iterator<Item = &ReadScope> {
        self.literals.iter().map(|(proposition, _)| &proposition.scope)
    }

    pub(crate) fn hint(&mut self, reads: Option<&Reads>) {
        let Some(reads) = reads else { return };
        for (proposition, _) in
            self.literals.iter_mut().filter(|(proposition, _)| proposition.scope == ReadScope::Whole)
        {
            proposition.scope = ReadScope::Hinted(reads.clone());
        }
    }

    /// Appends the condition's propositions to `propositions`, and returns the test on their bits.
    pub(crate) fn compile(
        &self,
        owner: &'static str,
        propositions: &mut Vec<AtomicProposition<M>>,
    ) -> Result<PropositionTest, Cause> {
        let mut test = PropositionTest::default();
        for (proposition, expected) in &self.literals {
            if propositions.len() == MAX_CONDITIONS {
                return Err(Cause::TooMany { what: "conditions", limit: MAX_CONDITIONS });
            }
            test.propositions |= PropositionSet::only(propositions.len());
            test.expected |= if *expected { PropositionSet::only(propositions.len()) } else { PropositionSet::NONE };
            propositions.push(AtomicProposition { owner, ..proposition.clone() });
        }
        Ok(test)
    }
}
