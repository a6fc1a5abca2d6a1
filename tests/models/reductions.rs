//! The built-in scenarios have the same verdicts with and without reductions. `ci/agreement` runs
//! the ignored test, which does the same for every scenario with each safeguard off.

use crate::support::{SUITE, create_options, get_test_scale, parse_scenario};
use rpstar_checker::{Ending, Limits, Outcome};
use rpstar_models::{CheckOptions, CheckResult, Scenario, Trace, Verdict};
use rpstar_properties::Property;
use rpstar_protocol::moulinette::Moulinette;
use rpstar_protocol::{Safeguard, Safeguards};
use std::time::Duration;

/// Its unreduced search is unfinished at 10 million states, so only the comparisons with a limit include it.
const TOO_LARGE_UNREDUCED: &str = "moulinette-late-replies";

fn extract_verdicts(result: &CheckResult) -> Vec<(Property, Outcome, bool, Option<Trace>)> {
    result.properties.iter().map(|it| (it.property, it.outcome, it.vacuous, it.trace.clone())).collect()
}

#[test]
fn the_hardened_suite_has_the_same_verdicts_and_no_reduction_hint_is_wrong() {
    for (scenario, reduced) in &*SUITE {
        if scenario.name != TOO_LARGE_UNREDUCED {
            let unreduced = scenario.check(&CheckOptions { no_reduce: true, ..create_options() });
            assert_eq!(extract_verdicts(reduced), extract_verdicts(&unreduced), "{}", scenario.name);
        }
        let renumbers_early =
            scenario.get_setup::<Moulinette>().is_some_and(|it| it.is_endless && it.faults.timeouts > 0);
        assert!(reduced.reductions.spent_messages || renumbers_early, "{}", scenario.name);
    }
}

#[test]
fn weakened_scenarios_have_the_same_verdicts_and_traces() {
    let limits = Limits { states: Some(25_000 * get_test_scale()), ..create_options().limits };
    let mut compared = 0;
    for scenario in Scenario::load_standard_suite() {
        let reduced_sets = scenario.catches.iter().map(|&(safeguard, _)| Safeguards::ALL.without(safeguard));
        for safeguards in reduced_sets.chain([Safeguards::NONE]) {
            let check = |no_reduce| scenario.check(&CheckOptions { safeguards, limits, no_reduce, ..create_options() });
            let plain = check(true);
            if plain.ending == Ending::Exhausted {
                assert_eq!(
                    extract_verdicts(&plain),
                    extract_verdicts(&check(false)),
                    "{} {safeguards:?}",
                    scenario.name
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 50, "{compared}");
}

#[test]
fn the_unreliable_network_is_reduced() {
    for scenario in Scenario::load_built_in("deep-rp-s-scan-split").unwrap() {
        let result = scenario.check(&create_options());
        assert!(result.ending == Ending::Exhausted && result.reductions.eager_sends && result.states < 1_000_000);
        assert!(result.reductions.subsumption && result.states < 50_000, "{}", result.states);
    }
}

/// Its own state space has more than 75 million states.
#[test]
fn concurrent_splits_with_one_fault_of_each_kind_are_verified_by_the_over_approximation() {
    let scenario = parse_scenario(
        r#"
        protocol = "rp-c"
        servers = 4
        bucket_capacity = 4
        preload = ["a", "and", "the", "to", "of", "is", "that", "these"]
        clients = [["put in 1", "get of"], ["put this 1", "get to"]]
        faults = { drops = 1, duplicates = 1, timeouts = 1, crashes = 1 }
        "#,
    );
    let result = scenario.check(&create_options());
    assert_eq!(result.verdict, Verdict::Verified);
    assert!(result.reductions.over_approximation && result.states < 2_000_000, "{result:?}");
}

/// The limit cuts the scenario's own search short, which leaves the verdict to the over-approximations.
#[test]
fn state_merging_proves_hardened_scenarios_and_no_weakened_one() {
    let limits = Limits { states: Some(1_500), ..create_options().limits };
    let options = CheckOptions { limits, approximation_threshold: Some(0), ..create_options() };
    let mut proved_count = 0;
    for scenario in Scenario::load_standard_suite() {
        for &(safeguard, property) in &scenario.catches {
            let options = CheckOptions { properties: vec![property], ..options.clone() };
            let weakened =
                scenario.check(&CheckOptions { safeguards: Safeguards::ALL.without(safeguard), ..options.clone() });
            assert_ne!(weakened.verdict, Verdict::Verified, "{} without {}", scenario.name, safeguard.name());
            let hardened = scenario.check(&options);
            assert_ne!(hardened.verdict, Verdict::Violated, "{}", scenario.name);
            proved_count += usize::from(hardened.verdict == Verdict::Verified && hardened.reductions.state_merging);
        }
    }
    assert!(proved_count >= 10, "{proved_count}");
}

/// Returns the number of verdicts that both the unreduced search and a reduced one have decided.
fn compare_decided_verdicts(scenario: &Scenario, safeguards: Safeguards) -> usize {
    let check = |states, options| {
        let limits = Limits { states: Some(states), time: Some(Duration::from_secs(5)), ..create_options().limits };
        scenario.check(&CheckOptions { safeguards, limits, threads: Some(1), ..options })
    };
    let plain = check(100_000, CheckOptions { no_reduce: true, ..CheckOptions::default() });
    let mut results = vec![check(100_000, CheckOptions::default())];
    let label = format!("{} {safeguards:?}", scenario.name);
    if plain.ending == Ending::Exhausted && results[0].ending == Ending::Exhausted {
        assert_eq!(extract_verdicts(&plain), extract_verdicts(&results[0]), "{label}");
    }
    // One safety violation ends an over-approximation, so each violated property gets one of its own.
    results.extend(plain.list_violated().map(|violated| {
        let properties = vec![violated.property];
        check(1_500, CheckOptions { properties, approximation_threshold: Some(0), ..CheckOptions::default() })
    }));
    let decided = results.iter().flat_map(|result| &result.properties).filter(|it| it.outcome != Outcome::Unknown);
    let pairs = decided.filter_map(|actual| Some((plain.find_property(actual.property)?, actual)));
    let pairs = pairs.filter(|(expected, _)| expected.outcome != Outcome::Unknown);
    pairs
        .inspect(|(expected, actual)| {
            assert_eq!(expected.outcome, actual.outcome, "{label} {}", actual.property.name())
        })
        .count()
}

fn compare_with_each_safeguard_off(family: &str) {
    let mut scenarios = Scenario::load_standard_suite();
    scenarios.retain(|scenario| scenario.name.starts_with(family));
    let is_used = |safeguard: &&Safeguard| {
        **safeguard == Safeguard::RetryRequests
            || scenarios.iter().flat_map(|it| &it.catches).any(|it| it.0 == **safeguard)
    };
    let weakened = Safeguard::ALL.iter().filter(is_used).map(|&safeguard| Safeguards::ALL.without(safeguard));
    let variants = Vec::from_iter(weakened.chain([Safeguards::ALL, Safeguards::NONE]));
    for scenario in &scenarios {
        let verdict_count: usize = variants.iter().map(|&it| compare_decided_verdicts(scenario, it)).sum();
        println!("{}: {verdict_count} verdicts agree in {} variants", scenario.name, variants.len());
    }
}

#[test]
#[ignore = "it takes minutes"]
fn rp_scenarios_have_the_same_verdicts_with_each_safeguard_off() {
    compare_with_each_safeguard_off("rp-");
}

#[test]
#[ignore = "it takes minutes"]
fn moulinette_scenarios_have_the_same_verdicts_with_each_safeguard_off() {
    compare_with_each_safeguard_off("moulinette-");
}
