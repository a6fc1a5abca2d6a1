//! The Moulinette as published: it converges without faults, and otherwise fails in these ways.

use crate::support::{create_options, parse_scenario};
use rpstar_checker::{Claim, Condition, Outcome, Search};
use rpstar_models::family::ActorState;
use rpstar_models::model::{Model, build_model};
use rpstar_models::{CheckOptions, Scenario, Verdict};
use rpstar_properties::Property;
use rpstar_protocol::Safeguards;
use rpstar_protocol::moulinette::Moulinette;
use stateright::actor::Id;

#[test]
fn it_converges_from_every_placement_with_one_leader_and_no_overlap() {
    let properties = vec![Property::CopiesConverge, Property::LoadsEven, Property::TableRests];
    let options = CheckOptions { safeguards: Safeguards::NONE, properties, ..create_options() };
    let result = Scenario::load_built_in("moulinette-calm").unwrap()[0].check(&options);
    assert_eq!((result.verdict, result.properties.len()), (Verdict::Verified, 3));
}

/// Whether entry `a` can go from its counters in `start`, where a comma begins entry `b`, to `end`.
fn can_reach(safeguards: Safeguards, start: &str, end: &'static str, settings: &str) -> bool {
    let row =
        |(name, counters): (&str, &str)| format!("{name} = {:?}", Vec::from_iter(counters.bytes().map(|it| it - b'0')));
    let copies = Vec::from_iter(["a", "b"].into_iter().zip(start.split(',')).map(row)).join(", ");
    let source = format!("protocol = 'moulinette'\nservers = {}\ncopies = {{ {copies} }}\n{settings}", end.len());
    let setup = parse_scenario(&source.replace("; ", "\n")).get_setup::<Moulinette>().unwrap().clone();
    let has_ended = Condition::<Model<Moulinette>>::on_actors(Id::vec_from(0..end.len()), move |view| {
        let copies = view.actors().filter_map(ActorState::server).map(|server| server.store().copy(&"a".into()));
        String::from_iter(copies.map(|copy| copy.map_or(0, |copy| copy.counter.0).to_string())) == end
    });
    let report =
        Search::new(build_model::<Moulinette>(&setup, safeguards, &[]).claim(Claim::sometimes("end", has_ended)))
            .max_states(5_000_000)
            .run();
    assert_ne!(report.verdicts()[0].outcome, Outcome::Unknown, "{start} to {end}");
    report.is_verified()
}

#[test]
fn it_loses_copies_where_the_hardened_design_does_not() {
    let failures = [
        ("1111", "0000", "leaders = [0, 2]; rounds = ['redundancy']; faults.network = 'fifo'"),
        ("1100,1100", "0000", "leaders = [0]; rounds = ['balance', 'redundancy']; faults.network = 'fifo'"),
        ("120", "100", "leaders = [0]; rounds = ['redundancy']; faults.duplicates = 1"),
        ("111", "001", "leaders = [2]; rounds = ['redundancy', 'redundancy']"),
        ("200", "010", "leaders = [0]; rounds = ['dedup']; faults.duplicates = 1"),
        ("200,110", "001", "leaders = [0]; rounds = ['balance']; faults.network = 'fifo'"),
        ("210", "200", "leaders = [0]; rounds = ['redundancy']; faults.network = 'fifo'"),
        ("101", "201", "leaders = [0]; rounds = ['redundancy']; sample = 2"),
        (
            "10,10",
            "00",
            "leaders = [1]; rounds = ['balance', 'balance', 'balance']; pauses = true; faults = { duplicates = 1, timeouts = 2 }",
        ),
    ];
    for (start, end, settings) in failures {
        assert!(can_reach(Safeguards::NONE, start, end, settings), "{start} to {end}");
        assert!(!can_reach(Safeguards::ALL, start, end, settings), "{start} to {end}");
    }
}

#[test]
fn a_lost_acknowledgement_leaves_a_surplus_copy_in_both_designs() {
    for safeguards in [Safeguards::NONE, Safeguards::ALL] {
        assert!(can_reach(safeguards, "200", "210", "leaders = [0]; rounds = ['dedup']; faults.drops = 1"));
    }
}
