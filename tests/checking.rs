//! `rpstar check`: its verdicts, its exit codes and its two forms of output.

use crate::support::{TestDirectory, collect_strings, run};
use serde_json::{Value, json};

#[test]
fn a_correct_scenario_is_verified() {
    let output = run("check rp-c-split-race")
        .assert_exit_code(0)
        .assert_prints(" verified ")
        .assert_prints("holds    no-lost-write");
    assert_eq!(output.assert_prints("never handled: ").stderr, "");
}

#[test]
fn scenarios_that_are_checked_concurrently_have_the_results_and_the_order_of_a_sequential_check() {
    let directory = TestDirectory::new();
    let check = |flags: &str| {
        let names = "rp-c-split-race rp-n-split-race rp-s-unregistered rp-n-all-faults moulinette-lost-cl";
        let output = directory.run(&format!("check {names} --without resend-registration --json {flags}"));
        let mut scenarios = output.assert_exit_code(1).parse_json()["scenarios"].take();
        scenarios.as_array_mut().unwrap().iter_mut().for_each(|scenario| drop(scenario["seconds"].take()));
        scenarios
    };
    let concurrent = check("");
    assert_eq!(collect_strings(&concurrent, "outcome"), ["verified", "verified", "violated", "verified", "verified"]);
    assert_eq!(concurrent, check("--threads 1"));
}

#[test]
fn json_has_the_documented_keys() {
    let report = run("check rp-c-split-race --json").assert_exit_code(0).parse_json();
    let scenario = &report["scenarios"][0];
    assert_eq!([&scenario["name"], &scenario["outcome"]], ["rp-c-split-race", "verified"]);
    assert!(["states", "transitions", "depth", "seconds"].iter().all(|key| scenario[key].as_f64() > Some(0.0)));
    assert_eq!(
        scenario["properties"][0],
        json!({"name": "one-owner", "kind": "safety", "outcome": "holds", "steps": null, "trace": null, "shortest": null, "explanation": null, "vacuous": false})
    );
    assert!(
        ["liveness", "reachability"].iter().all(|kind| collect_strings(&scenario["properties"], "kind").contains(kind))
    );
    assert!(scenario["coverage"]["handled"]["write"].as_u64() > Some(0));
}

#[test]
fn a_violation_names_exactly_what_failed_and_saves_each_trace() {
    let directory = TestDirectory::new();
    let report =
        directory.run("check rp-c-split-race --as-published --json --traces out").assert_exit_code(1).parse_json();
    let properties = report["scenarios"][0]["properties"].as_array().unwrap();
    let violated = Value::from_iter(properties.iter().filter(|it| it["outcome"] == "violated").cloned());
    assert_eq!(collect_strings(&violated, "name"), ["one-owner", "no-lost-write", "linearizable"]);
    for property in violated.as_array().unwrap() {
        let trace: Value = serde_json::from_str(&directory.read(property["trace"].as_str().unwrap())).unwrap();
        assert_eq!([&trace["version"], &trace["property"]], [&json!(2), &property["name"]]);
        assert_eq!(trace["steps"].as_array().unwrap().len(), property["steps"]);
    }
}

#[test]
fn a_counterexample_is_formatted_with_the_protocols_terms() {
    let output = run("check rp-n-split-race --as-published --property no-lost-write").assert_exit_code(1);
    output
        .assert_prints("no-lost-write is violated")
        .assert_prints("client 0 → bucket 0: put e 1")
        .assert_prints("hand-over (c, +∞]");
}

#[test]
fn a_liveness_counterexample_shows_its_dead_end_or_cycle() {
    run("check rp-n-split-race --without retry-requests")
        .assert_exit_code(1)
        .assert_prints("Nothing more has to happen.");
    run("check rp-s-unregistered --without resend-registration").assert_exit_code(1).assert_prints("repeat for ever.");
}

#[test]
fn skipped_liveness_is_reported_as_skipped() {
    for flag in ["--safety-only", "--engine stateright-bfs", "--engine stateright-dfs"] {
        let output = run(&format!("check rp-n-scan-split --without retry-requests {flag}"));
        output.assert_exit_code(0).assert_prints("safety verified").assert_prints("skipped  scans-end");
    }
}

#[test]
fn a_limit_makes_a_search_incomplete() {
    for limit in ["--max-states 100", "--max-time 1ms", "--max-memory 1MiB"] {
        let output = run(&format!("check rp-n-all-faults {limit}"))
            .assert_exit_code(3)
            .assert_prints("incomplete")
            .assert_prints("limit");
        assert!(!output.stdout.contains("verified") && !output.stdout.contains("holds"), "{output:?}");
    }
}

#[test]
fn an_incomplete_report_gives_the_depth_the_frontier_and_a_command_that_searches_further() {
    let output = run("check rp-c-split-race --max-depth 9")
        .assert_exit_code(3)
        .assert_prints("exhaustive to depth 9; the frontier has")
        .assert_prints("multiplies the states")
        .assert_prints("bounds: reordering network, drops = 0")
        .assert_prints("$ rpstar simulate rp-c-split-race");
    let arguments = output.stdout.lines().find_map(|line| line.strip_prefix("    $ rpstar check ")).unwrap();
    assert_eq!(arguments, "rp-c-split-race --max-depth 18 --safety-only");
    let depth = run(&format!("check {arguments} --json")).parse_json()["scenarios"][0]["depth"].as_u64().unwrap();
    assert!((10..=18).contains(&depth), "{depth}");
}

#[test]
fn violated_outranks_incomplete() {
    let output = run("check rp-c-late-iam moulinette-converges --without merge-iams --max-states 9000 --json")
        .assert_exit_code(1);
    assert_eq!(collect_strings(&output.parse_json()["scenarios"], "outcome"), ["violated", "incomplete"]);
}

/// Its counters grow without bound, and so do the messages of each state.
#[test]
fn a_search_with_a_violation_ends_without_a_limit() {
    run("check moulinette-late-vouch --as-published")
        .assert_exit_code(1)
        .assert_prints("stopped after finding violations");
}

#[test]
fn a_prefix_picks_several_scenarios() {
    let report = run("check rp-n-scan --json --no-reduce --threads 1").assert_exit_code(0).parse_json();
    assert_eq!(
        collect_strings(&report["scenarios"], "name"),
        ["rp-n-scan-gap", "rp-n-scan-probabilistic", "rp-n-scan-split"]
    );
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    run("check rp-n-split-rase").assert_rejects("did you mean `rp-n-split-race`?");
    run("check --without exactly-ones").assert_rejects("did you mean `exactly-once`?");
    run("check --property linearisable").assert_rejects("did you mean `linearizable`?");
}

#[test]
fn a_property_that_would_go_unchecked_is_refused() {
    run("check rp-n --property index-covers").assert_rejects("applies to none of these scenarios");
    run("check --property scans-end --safety-only").assert_rejects("is a liveness property");
}

#[test]
fn a_trace_that_cannot_be_saved_does_not_hide_the_verdict() {
    let output = TestDirectory::new()
        .write("taken", "")
        .run("check rp-n-scan-split --as-published --traces taken/x")
        .assert_exit_code(1);
    assert!(output.assert_prints("is violated").stderr.contains("cannot save a trace in taken/x"));
}
