//! Finds the shortest counterexample without a safeguard.

use super::scenario::Scenario;
use crate::check::{CheckOptions, Verdict};
use crate::trace::Trace;
use rpstar_checker::Limits;
use rpstar_protocol::{Safeguard, Safeguards};

/// The shortest counterexample to any safety or liveness property, in those of `scenarios` whose `catches` lists
/// `safeguard`. If there is none, the worst of their verdicts.
pub fn find_shortest_counterexample(
    safeguard: Safeguard,
    scenarios: &[Scenario],
    options: &CheckOptions,
) -> Result<Trace, Verdict> {
    // No counterexample that lies deeper than the first safety violation can be shorter.
    let limits = Limits { states_once_violated: Some(0), ..options.limits };
    let safeguards = Safeguards::ALL.without(safeguard);
    let options = CheckOptions { safeguards, limits, no_reduce: true, ..options.clone() };
    let relevant = scenarios.iter().filter(|scenario| scenario.catches.iter().any(|&(it, _)| it == safeguard));
    let results: Vec<_> = relevant.map(|scenario| scenario.check(&options)).collect();
    let traces = results.iter().flat_map(|result| result.list_violated()).filter_map(|it| it.trace.as_ref());
    let worst_verdict = results.iter().map(|result| result.verdict).max().unwrap_or(Verdict::Verified);
    traces.min_by_key(|trace| trace.steps.len()).cloned().ok_or(worst_verdict)
}
