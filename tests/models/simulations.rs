//! Random runs pass the hardened protocols, and fail weakened ones at the step that causes the violation.

use rpstar_models::Registry;
use rpstar_models::simulator::{SimulationResult, Violation};
use rpstar_models::workload::Simulation;
use rpstar_properties::Property;
use rpstar_protocol::{ProtocolName, Safeguard, Safeguards};
use std::time::Duration;

fn simulate(settings: &Simulation, safeguards: Safeguards) -> SimulationResult {
    Registry::built_in().run_simulation(settings, safeguards).unwrap()
}

fn find_violations(protocol: ProtocolName, safeguards: Safeguards, seeds: u64) -> impl Iterator<Item = Violation> {
    let simulation = move |seed| Simulation { random_faults: true, ..Simulation::new(protocol, seed) };
    (0..seeds).filter_map(move |seed| simulate(&simulation(seed), safeguards).err())
}

/// In this run an index node absorbs a newer entry for the child that it shares with its neighbour.
#[test]
fn a_merge_of_index_nodes_leaves_no_entry_outside_their_range() {
    let simulation = Simulation { random_faults: true, ..Simulation::new(ProtocolName::RpS, 593) };
    assert!(simulate(&simulation, Safeguards::ALL).is_ok());
}

#[test]
fn the_hardened_protocols_pass_random_runs() {
    for protocol in ProtocolName::ALL {
        assert_eq!(
            find_violations(protocol, Safeguards::ALL, 200).next().map(|it| it.details().clone()),
            None,
            "{protocol}"
        );
    }
}

#[test]
fn each_kind_of_check_can_fail() {
    use ProtocolName::{Moulinette, RpC, RpN, RpS};
    let cases = [
        (RpN, Safeguard::CutBeforeCopy, Property::OneOwner),
        (RpN, Safeguard::ExactlyOnce, Property::WritesRunOnce),
        (RpN, Safeguard::RetryRequests, Property::RequestsAnswered),
        (RpN, Safeguard::RetryRequests, Property::ScansEnd),
        (RpN, Safeguard::FreeSpares, Property::SplitsEnd),
        (RpC, Safeguard::ClipPages, Property::ScanNoRepeats),
        (RpC, Safeguard::MergeIams, Property::ImageNamesHolders),
        (RpS, Safeguard::SiblingLinks, Property::RoutesBounded),
        (RpS, Safeguard::PassRegistrationRight, Property::IndexCovers),
        (RpS, Safeguard::ResendRegistration, Property::NodesRegistered),
        (Moulinette, Safeguard::EnoughVouchers, Property::CopiesKept),
        (Moulinette, Safeguard::WriteBack, Property::Linearizable),
        (Moulinette, Safeguard::WholeCensus, Property::CopiesConverge),
        (Moulinette, Safeguard::HalveDifference, Property::TableRests),
    ];
    for (protocol, safeguard, property) in cases {
        let mut found = find_violations(protocol, Safeguards::ALL.without(safeguard), 1000);
        assert!(found.any(|it| it.property() == property), "{} without {}", property.name(), safeguard.name());
    }
}

#[test]
fn a_failure_among_many_keys_is_traced_to_its_step() {
    let large = |seed| Simulation {
        keys: Some(5000),
        bucket_capacity: Some(20),
        index_capacity: Some(20),
        delay: "0.01".parse().ok(),
        clients: Some(8),
        ..Simulation::new(ProtocolName::RpS, seed)
    };
    let safeguards = Safeguards::ALL.without(Safeguard::PassRegistrationRight);
    let mut violation = (0..20).find_map(|seed| simulate(&large(seed), safeguards).err()).unwrap();
    let detected_at = violation.step();
    let trace = violation.locate_cause();
    let last = trace.steps.last().unwrap();
    assert!(
        violation.step() < detected_at && last.action as u64 == violation.step() && last.text.contains("regist"),
        "{last:?}"
    );
}

#[test]
fn a_longer_quiet_period_misses_fewer_keys() {
    let [short, medium, long] = [20, 500, 20_000].map(|micros| {
        let quiet = Some(Duration::from_micros(micros));
        let simulation = Simulation { keys: Some(2000), quiet, ..Simulation::new(ProtocolName::RpN, 1) };
        let report = simulate(&simulation, Safeguards::ALL).ok().unwrap();
        report.measurements.details["quiet_scans"]["keys_missed"].as_f64().unwrap()
    });
    assert!(short == 1.0 && 0.0 < medium && medium < 0.1 && long == 0.0, "{short} {medium} {long}");
}
