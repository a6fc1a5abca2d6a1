//! A property that cannot fail checks nothing. Most fail when a safeguard is off; the rest fail
//! here, in models that are broken on purpose.

use crate::support::{create_options, create_range, parse_scenario};
use rpstar_checker::{Outcome, Search};
use rpstar_models::family::{Family, Placements};
use rpstar_models::model::{Model, build_model};
use rpstar_models::{CheckOptions, Scenario, moulinette, rp};
use rpstar_properties::moulinette::Procedures;
use rpstar_properties::rp::File;
use rpstar_properties::{Kind, Property};
use rpstar_protocol::moulinette::{Change, Config as ClConfig, Moulinette, ReplacementToken, Store as ClStore};
use rpstar_protocol::rp::{Config, Limits, Rp, State, Store, Variant};
use rpstar_protocol::{ClusterStatus, Departure, Membership, Problem, Protocol, Safeguards, ServerId};

type InjectedBug = fn(&mut rp::Setup);

const INJECTED_BUGS: [(Property, InjectedBug); 6] = [
    (Property::RecordsInRange, |setup| {
        let State::Active(node) = &mut setup.stores[0].state else { unreachable!() };
        node.header.range = create_range("a", "*");
    }),
    (Property::ScanValuesReal, |setup| setup.records[0].1 = "other".into()),
    (Property::ScanComplete, |setup| setup.records.push(("unstored".into(), "0".into()))),
    (Property::ExpectedResults, |setup| setup.stores[0] = Store::initial(ServerId(0))),
    (Property::NoMulticast, |setup| setup.config.multicast_ranges = true),
    // An RP*N client learns nothing, and multicasts for ever.
    (Property::ImageConverges, |setup| setup.config.variant = Variant::N),
];

#[test]
fn injected_bugs_violate_the_properties_that_no_safeguard_protects() {
    let source =
        "protocol = 'rp-s'\nservers = 1\npreload = ['a']\nclients = [['scan * *', 'get a => 0']]\nkeeps_asking = true";
    let correct = parse_scenario(source).get_setup::<Rp>().unwrap().clone();
    for (property, inject_bug) in INJECTED_BUGS {
        let outcome = |setup: &rp::Setup| {
            let claims = build_model::<Rp>(&correct, Safeguards::ALL, &[property]).claims;
            let model = Model::<Rp> { claims, ..build_model::<Rp>(setup, Safeguards::ALL, &[]) };
            Search::new(model).max_states(10_000).run().verdicts()[0].outcome
        };
        let mut broken = correct.clone();
        inject_bug(&mut broken);
        assert_eq!([outcome(&correct), outcome(&broken)], [Outcome::Holds, Outcome::Violated], "{property:?}");
    }
}

/// `status` sees no gap or overlap around a bucket with an empty range.
#[test]
fn the_status_of_a_file_can_be_untruthful() {
    let config = Config::new(Variant::C, 2, Limits::new(2, 2));
    let mut stores = [0, 0].map(|id| Store::initial(ServerId(id)));
    assert!(File::new(&stores[..1]).is_status_truthful(&config));
    let State::Active(node) = &mut stores[1].state else { unreachable!() };
    node.header.range = create_range("a", "a");
    assert!(!File::new(&stores).is_status_truthful(&config));
}

/// `remove-node` waits for ever for the neighbour of a bucket that has none.
#[test]
fn the_refusal_of_a_removal_can_be_wrong() {
    let config = Config::new(Variant::C, 1, Limits::new(2, 2));
    let mut stores = [Store::initial(ServerId(0))];
    assert_eq!(File::new(&stores).find_wrong_refusal(&config), None);
    let State::Active(node) = &mut stores[0].state else { unreachable!() };
    node.header.range = create_range("*", "a");
    assert_eq!(File::new(&stores).find_wrong_refusal(&config), Some(ServerId(0)));
}

/// CL 0 still serves although its retirement is logged, so `remove-node` accepts to leave fewer than R CLs.
#[test]
fn a_removal_that_leaves_too_few_cls_can_be_accepted() {
    let config = ClConfig::new(2, 2);
    let mut store = ClStore::default();
    assert_eq!(Procedures::new(&config, &[&store, &store]).find_wrong_refusal(), None);
    let membership = Membership { departures: [(ServerId(0), Departure::Retired)].into(), ..Membership::new(2) };
    Moulinette::apply(&mut store, &Change::Epoch(membership.into()));
    assert_eq!(Procedures::new(&config, &[&store, &store]).find_wrong_refusal(), Some(ServerId(0)));
}

#[test]
fn a_status_can_understate_a_healthy_table_or_overstate_another() {
    let config = ClConfig::new(3, 2);
    let mut store = ClStore::default();
    Moulinette::apply(&mut store, &Change::Epoch(Membership::new(3).into()));
    let replacement = ClStore::replacement(ReplacementToken(1));
    let is_accurate = |last_store, can_lose, problems: &[Problem]| {
        let status = ClusterStatus { can_lose, problems: problems.to_vec() };
        Procedures::new(&config, &[&store, &store, last_store]).is_described_by(&status)
    };
    assert_eq!([0, 1].map(|can_lose| is_accurate(&store, can_lose, &[])), [false, true]);
    assert!(!is_accurate(&store, 1, &[Problem::UnverifiedStubs]));
    assert_eq!([0, 1].map(|can_lose| is_accurate(&replacement, can_lose, &[Problem::UnverifiedStubs])), [true, false]);
}

/// The others have logged that CL 0 has retired, but it is joining again.
#[test]
fn a_removal_can_be_reported_too_early() {
    let scenario = parse_scenario("protocol = 'moulinette'\nservers = 3\nleaders = []\nremove_nodes = [0]");
    let mut setup = scenario.get_setup::<Moulinette>().unwrap().clone();
    let check = |setup: &moulinette::Setup| {
        let model = build_model::<Moulinette>(setup, Safeguards::ALL, &[Property::CommandsTruthful]);
        Search::new(model).max_states(100_000).run().verdicts()[0].outcome
    };
    assert_eq!(check(&setup), Outcome::Holds);
    let membership = Membership { departures: [(ServerId(0), Departure::Retired)].into(), ..Membership::new(3) };
    let mut stores = vec![ClStore::joining(), ClStore::default(), ClStore::default()];
    stores.iter_mut().for_each(|store| Moulinette::apply(store, &Change::Epoch(membership.clone().into())));
    setup.placements = Placements::from_stores(stores);
    assert_eq!(check(&setup), Outcome::Violated);
}

const NON_CONVERGING: [(Property, &str); 4] = [
    (Property::LoadsEven, "leaders = []\nsettles = true\ncopies = { a = [1, 1, 0], b = [1, 1, 0] }"),
    (Property::ReplacementServes, "leaders = []\nreplace = true\nfaults = { lost_servers = 2 }"),
    (Property::MembershipSettles, "leaders = []\nremove_nodes = [0]\nfaults = { lost_servers = 1 }"),
    (Property::RecoveryEnds, "leaders = []\nrecover = true\nfaults = { lost_servers = 2 }"),
];

#[test]
fn a_table_with_no_leader_or_too_few_cls_does_not_converge() {
    for (property, source) in NON_CONVERGING {
        let scenario = parse_scenario(&format!("protocol = 'moulinette'\nservers = 3\n{source}"));
        let result = scenario.check(&CheckOptions { properties: vec![property], ..create_options() });
        assert_eq!(result.find_property(property).unwrap().outcome, Outcome::Violated, "{property:?}");
    }
}

/// The property has the limits of the first file, and the machines have the default ones.
#[test]
fn pages_that_ignore_their_limits_are_not_bounded() {
    fn check_without_limit<F: Family>(source: &str, limit: &str) -> Outcome {
        let build = |source: &str| {
            build_model::<F>(
                parse_scenario(source).get_setup::<F>().unwrap(),
                Safeguards::ALL,
                &[Property::PagesBounded],
            )
        };
        let claims = build(&format!("{source}\nlimits = {{ {limit} }}")).claims;
        Search::new(Model::<F> { claims, ..build(source) }).max_states(100_000).run().verdicts()[0].outcome
    }
    let file = "protocol = 'rp-s'\nservers = 3\npreload = ['a', 'c']\nclients = [['scan * *', 'put e 1', 'get e']]";
    for limit in ["page_records = 1", "page_bytes = 3", "chunk_items = 1", "iams = 1"] {
        assert_eq!(check_without_limit::<Rp>(file, limit), Outcome::Violated, "{limit}");
    }
    assert_eq!(check_without_limit::<Rp>(file, "page_bytes = 4"), Outcome::Holds);
    let table =
        "protocol = 'moulinette'\nservers = 1\nleaders = []\nclients = [['scan * *']]\ncopies = { a = [1], b = [1] }";
    let outcomes =
        ["page_records = 1", "page_bytes = 2", "page_bytes = 3"].map(|it| check_without_limit::<Moulinette>(table, it));
    assert_eq!(outcomes, [Outcome::Violated, Outcome::Violated, Outcome::Holds]);
}

#[test]
fn every_safety_and_liveness_property_has_a_case_in_which_it_fails() {
    let caught =
        Scenario::load_standard_suite().into_iter().flat_map(|it| it.catches.clone()).map(|(_, property)| property);
    let failing: Vec<_> = caught
        .chain(INJECTED_BUGS.map(|it| it.0))
        .chain(NON_CONVERGING.map(|it| it.0))
        .chain([Property::PagesBounded])
        .collect();
    let untested = Property::ALL.iter().filter(|it| it.kind() != Kind::Reachability && !failing.contains(it));
    assert_eq!(Vec::from_iter(untested.map(|property| property.name())), [""; 0]);
}

#[test]
fn no_reachability_property_is_reached_where_nothing_happens() {
    let idle = [
        "protocol = 'rp-s'\nservers = 2\npreload = ['a']\nclients = [['put a 1', 'get a']]",
        "protocol = 'rp-s'\nservers = 2\npreload = ['a']\nclients = [['scan * *']]\ntermination = 'probabilistic'",
        "protocol = 'moulinette'\nservers = 2\nleaders = [0]\nclients = [['get a']]\ncopies = { a = [1, 1] }",
    ]
    .map(parse_scenario);
    for &property in Property::ALL.iter().filter(|property| property.kind() == Kind::Reachability) {
        let options = CheckOptions { properties: vec![property], ..create_options() };
        let outcome = idle.iter().find_map(|idle| Some(idle.check(&options).find_property(property)?.outcome));
        assert_eq!(outcome, Some(Outcome::Violated), "{property:?}");
    }
}
