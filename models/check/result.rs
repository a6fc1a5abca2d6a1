//! The result of a check.

use crate::trace::Trace;
use rpstar_checker::{Cause, Ending, Frontier, Growth, Outcome, Reductions};
use rpstar_properties::Property;
use std::time::Duration;

/// The verdict on a whole scenario, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// Every property that was checked holds.
    Verified,
    /// No violation was found, but a limit ended the search.
    Incomplete,
    /// A property is violated, or the model failed.
    Violated,
}

impl Verdict {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The result for one property.
#[derive(Clone, Debug)]
pub struct PropertyResult {
    /// The property.
    pub property: Property,
    /// Its outcome.
    pub outcome: Outcome,
    /// The length of its counterexample, or of its example.
    pub steps: Option<usize>,
    /// Whether it holds only because its trigger never does.
    pub vacuous: bool,
    /// Whether the counterexample is proven shortest.
    pub is_shortest: bool,
    /// Its counterexample.
    pub trace: Option<Trace>,
}

/// What a search did and did not exercise.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// How often each kind of message and timer was handled. stateright's checkers do not count.
    pub handled: Vec<(&'static str, u64)>,
    /// The optional reachability properties that were not reached.
    pub unreached: Vec<Property>,
}

impl Coverage {
    /// The kinds of message and timer that were never handled.
    pub fn list_unhandled(&self) -> impl Iterator<Item = &'static str> {
        self.handled.iter().filter(|(_, count)| *count == 0).map(|(kind, _)| *kind)
    }
}

/// The result of checking a scenario.
#[derive(Clone, Debug)]
pub struct CheckResult {
    /// The verdict.
    pub verdict: Verdict,
    /// Why the search ended.
    pub ending: Ending,
    /// The number of distinct states.
    pub states: u64,
    /// The reductions that were applied.
    pub reductions: Reductions,
    /// The number of transitions.
    pub transitions: u64,
    /// The greatest distance of a state from an initial state.
    pub depth: usize,
    /// The duration of the search.
    pub elapsed: Duration,
    /// Each property's result.
    pub properties: Vec<PropertyResult>,
    /// The family's caveats about the scenario.
    pub notes: Vec<String>,
    /// What was exercised.
    pub coverage: Coverage,
    /// After a limit, the components of the state that were still growing, by name and largest first.
    pub growing: Vec<(String, Growth)>,
    /// After a limit, the depth to which the search is exhaustive, and the size and trend of its frontier.
    pub frontier: Option<Frontier>,
    /// The network and the fault budgets that the verdict relies on.
    pub bounds: Vec<String>,
    /// The number of states that the scenario's constraint excluded.
    pub excluded_states: u64,
    /// A failure of the model's own code, and the trace that leads to it.
    pub failure: Option<(Cause, Option<Trace>)>,
}

impl CheckResult {
    /// The result for `property`.
    pub fn find_property(&self, property: Property) -> Option<&PropertyResult> {
        self.properties.iter().find(|result| result.property == property)
    }

    /// The results of the violated properties.
    pub fn list_violated(&self) -> impl Iterator<Item = &PropertyResult> {
        self.properties.iter().filter(|result| result.outcome == Outcome::Violated)
    }
}
