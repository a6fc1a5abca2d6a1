//! The built-in scenarios verify the hardened protocols, and show the need for every safeguard.

use crate::support::{SUITE, create_options};
use rpstar_checker::{Limits, Outcome};
use rpstar_models::{CheckOptions, Scenario, Verdict};
use rpstar_properties::{Kind, Property};
use rpstar_protocol::{Safeguard, Safeguards};
use std::collections::BTreeMap;

#[test]
fn the_standard_suite_is_verified_and_nothing_in_it_is_vacuous() {
    for (scenario, result) in &*SUITE {
        assert_eq!(result.verdict, Verdict::Verified, "{}", scenario.name);
        assert!(result.properties.iter().all(|it| it.outcome == Outcome::Holds && !it.vacuous), "{}", scenario.name);
    }
}

#[test]
fn the_standard_suite_checks_every_property() {
    let is_checked = |property| SUITE.iter().any(|(_, result)| result.find_property(property).is_some());
    assert_eq!(Vec::from_iter(Property::ALL.iter().filter(|&&property| !is_checked(property))), [&Property::Split; 0]);
}

#[test]
fn the_standard_suite_handles_every_kind_of_message_and_timer() {
    let mut totals = BTreeMap::new();
    for (scenario, result) in &*SUITE {
        let family = &scenario.name[..2];
        result.coverage.handled.iter().for_each(|(kind, count)| *totals.entry((family, *kind)).or_insert(0) += count);
    }
    assert!(totals.len() > 20);
    totals.retain(|_, total| *total == 0);
    assert_eq!(totals, BTreeMap::new());
}

#[test]
fn every_safeguard_is_caught_by_a_standard_scenario() {
    let caught: Vec<_> =
        Scenario::load_standard_suite().into_iter().flat_map(|it| it.catches.clone()).map(|it| it.0).collect();
    assert_eq!(Safeguard::ALL.iter().find(|safeguard| !caught.contains(safeguard)), None);
}

#[test]
fn each_scenario_fails_as_it_says_without_one_safeguard() {
    for scenario in Scenario::load_standard_suite() {
        for &(safeguard, property) in &scenario.catches {
            let safeguards = Safeguards::ALL.without(safeguard);
            let properties = vec![property];
            let limits = Limits { states_once_violated: Some(0), ..create_options().limits };
            let result = scenario.check(&CheckOptions { safeguards, properties, limits, ..create_options() });
            let label = format!("{} without {}: {}", scenario.name, safeguard.name(), property.name());
            assert!(result.failure.is_none(), "{label}: {:?}", result.failure);
            assert!(
                result.find_property(property).is_some_and(|property_result| property_result.trace.is_some()),
                "{label}"
            );
        }
    }
}

#[test]
fn the_published_protocols_lose_data_and_stall() {
    let cases = [
        ("rp-n-split-race", &[Property::NoLostWrite, Property::Linearizable, Property::RequestsAnswered][..]),
        ("rp-n-split-race", &[Property::WritesRunOnce]),
        ("rp-n-hand-over-faults", &[Property::NoLostWrite, Property::SplitsEnd]),
        ("rp-n-one-spare", &[Property::NoLostWrite]),
        ("rp-n-scan-split", &[Property::ScanNoRepeats, Property::ScansEnd]),
        ("rp-c-split-race", &[Property::NoLostWrite]),
        ("rp-c-image-second-split", &[Property::ImageNamesHolders]),
        ("rp-c-late-iam", &[Property::ImageNeverRegresses]),
        ("rp-s-unregistered", &[Property::RoutesBounded, Property::NodesRegistered]),
        ("rp-s-ia-trees", &[Property::ImageNeverRegresses, Property::IndexCovers]),
    ];
    for (name, properties) in cases {
        let options =
            CheckOptions { safeguards: Safeguards::NONE, properties: properties.to_vec(), ..create_options() };
        let result = Scenario::load_built_in(name).unwrap()[0].check(&options);
        assert_eq!(
            Vec::from_iter(result.list_violated().map(|property_result| property_result.property)),
            properties,
            "{name}"
        );
    }
}

#[test]
fn a_search_that_is_cut_short_verifies_nothing() {
    let scenario = &Scenario::load_built_in("rp-n-split-race").unwrap()[0];
    let result = scenario
        .check(&CheckOptions { limits: Limits { states: Some(1000), ..Limits::default() }, ..create_options() });
    assert_eq!(result.verdict, Verdict::Incomplete);
    let of_all_states =
        result.properties.iter().filter(|property_result| property_result.property.kind() != Kind::Reachability);
    assert!(of_all_states.clone().count() > 0 && of_all_states.into_iter().all(|it| it.outcome == Outcome::Unknown));
}
