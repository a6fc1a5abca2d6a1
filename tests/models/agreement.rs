//! Every engine, at every number of threads, finds the same in the built-in scenarios.

use crate::support::{SUITE, create_options, get_test_scale};
use rpstar_checker::{Ending, Engine, Limits, Outcome};
use rpstar_models::{CheckOptions, CheckResult, Scenario};
use rpstar_properties::Property;
use rpstar_protocol::Safeguards;
use std::sync::LazyLock;

/// stateright is slow, so `ci/bench` compares the counts of larger scenarios.
fn get_max_states() -> u64 {
    4_000 * get_test_scale()
}

fn extract_verdicts(result: &CheckResult) -> (Ending, u64, Vec<(Property, Outcome)>) {
    (result.ending, result.states, result.properties.iter().map(|it| (it.property, it.outcome)).collect())
}

fn check_unreduced(scenario: &Scenario, safeguards: Safeguards, options: CheckOptions) -> CheckResult {
    let limits = Limits { states: Some(get_max_states()), ..create_options().limits };
    scenario.check(&CheckOptions { safeguards, limits, no_reduce: true, ..options })
}

fn with_threads(thread_count: usize) -> CheckOptions {
    CheckOptions { threads: Some(thread_count), ..CheckOptions::default() }
}

/// Each small scenario, hardened and as published, with its result on one thread.
static SMALL_SEARCHES: LazyLock<Vec<(&Scenario, Safeguards, CheckResult)>> = LazyLock::new(|| {
    let mut searches = Vec::new();
    for (scenario, _) in SUITE.iter().filter(|(_, result)| result.states <= get_max_states()) {
        for safeguards in [Safeguards::ALL, Safeguards::NONE] {
            searches.push((scenario, safeguards, check_unreduced(scenario, safeguards, with_threads(1))));
        }
    }
    searches.retain(|(.., result)| result.ending == Ending::Exhausted);
    assert!(searches.len() >= 50, "only {} searches are small enough", searches.len());
    searches
});

#[test]
fn staterights_checkers_count_the_same_states_and_give_the_same_verdicts() {
    for &(scenario, safeguards, _) in &*SMALL_SEARCHES {
        let [fast, bfs, dfs] = [Engine::Fast, Engine::StaterightBfs, Engine::StaterightDfs].map(|engine| {
            let options = CheckOptions { engine, safety_only: true, ..CheckOptions::default() };
            extract_verdicts(&check_unreduced(scenario, safeguards, options))
        });
        assert_eq!([&bfs, &dfs], [&fast; 2], "{}", scenario.name);
    }
}

#[test]
fn one_two_and_eight_threads_give_the_same_counts_verdicts_and_traces() {
    let summarize = |result: &CheckResult| {
        let traces = Vec::from_iter(result.properties.iter().map(|property_result| property_result.trace.clone()));
        (extract_verdicts(result), result.transitions, result.depth, result.coverage.handled.clone(), traces)
    };
    for (scenario, safeguards, expected) in &*SMALL_SEARCHES {
        for thread_count in [2, 8] {
            let result = check_unreduced(scenario, *safeguards, with_threads(thread_count));
            assert!(summarize(&result) == summarize(expected), "{} on {thread_count} threads", scenario.name);
        }
    }
}
