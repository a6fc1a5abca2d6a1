//! The settings of a search that need whole states.

use super::identity::Representative;
use crate::property::claim::{Claim, Kind};
use stateright::{CheckerVisitor, HasDiscoveries, Model, Property};

pub struct PlainOptions<M: Model> {
    pub representative: Option<Representative<M>>,
    pub visitor: Option<Box<dyn CheckerVisitor<M> + Send + Sync>>,
    pub finish_when: HasDiscoveries,
    pub counterexamples_per_property: usize,
    pub is_exact: bool,
    /// A search by fingerprints that ends with at most this many states is repeated with the states themselves.
    pub max_exact_states: u64,
}

impl<M: Model> Default for PlainOptions<M> {
    fn default() -> Self {
        Self {
            representative: None,
            visitor: None,
            finish_when: HasDiscoveries::All,
            counterexamples_per_property: 1,
            is_exact: false,
            max_exact_states: 1 << 22,
        }
    }
}

impl<M: Model> PlainOptions<M> {
    /// Whether `finish_when` is met by discoveries of the claims whose indices `is_discovered` accepts.
    pub fn is_finished(&self, claims: &[Claim<M>], is_discovered: impl Fn(usize) -> bool) -> bool {
        let to_property = |claim: &Claim<M>| match claim.kind() {
            Kind::Reachability => Property::<M>::sometimes(claim.name, |_, _| true),
            Kind::Safety | Kind::Liveness => Property::always(claim.name, |_, _| true),
        };
        let discovered = (0..claims.len()).filter(|&index| is_discovered(index)).map(|index| claims[index].name);
        self.finish_when.matches(&discovered.collect(), &Vec::from_iter(claims.iter().map(to_property)))
    }
}
