//! `rpstar simulate SCENARIO`.

use crate::support::{TestDirectory, run};

#[test]
fn correct_scenarios_pass_on_every_network() {
    for scenario in ["deep-rp-s-three-clients", "deep-rp-c-all-faults", "rp-n-split-race", "moulinette-converges"] {
        let report = run(&format!("simulate {scenario} --seeds 8 --max-steps 200 --json")).assert_exit_code(0);
        let report = report.parse_json();
        assert_eq!([&report["seeds"], &report["failed"], &report["truncated"]], [8, 0, 0], "{scenario}");
        assert!(report["steps"].as_u64() > Some(80), "{report}");
    }
}

#[test]
fn a_failure_is_minimised_to_nearly_the_shortest_counterexample_and_replays() {
    let cases = [
        ("rp-n-split-race --without cut-before-copy --property no-lost-write", "unsafe"),
        ("deep-rp-c-all-faults --without exactly-once --property writes-run-once", "unsafe"),
        ("rp-n-split-race --without retry-requests --property requests-answered", "dead-end"),
        ("rp-s-unregistered --without resend-registration --property nodes-registered", "cycle"),
    ];
    for (arguments, ending) in cases {
        let directory = TestDirectory::new();
        let report = directory.run(&format!("simulate {arguments} --seeds 60 --max-steps 200 --json"));
        let failure = report.assert_exit_code(1).parse_json()["failures"][0].take();
        let replay = format!("replay {} --json", failure["trace"].as_str().unwrap());
        let trace = directory.run(&replay).assert_exit_code(1).parse_json()["trace"].take();
        assert_eq!([&trace["property"], &trace["explanation"]], [&failure["property"], &failure["explanation"]]);
        assert_eq!(trace["ending"]["kind"], ending);
        let search = directory.run(&format!("check {arguments} --json")).parse_json();
        let shortest = search["scenarios"][0]["properties"][0]["steps"].as_u64().unwrap();
        assert!(failure["steps"].as_u64() <= Some(2 * shortest), "{arguments}: {failure} against {shortest}");
    }
}

#[test]
fn the_output_depends_only_on_the_seeds() {
    let directory = TestDirectory::new();
    let [first, again, other] = ["--threads 1", "--threads 3", "--seed 500"].map(|flags| {
        directory.run(&format!("simulate rp-c-split-race --as-published --seeds 30 {flags}")).assert_exit_code(1).stdout
    });
    assert!(first == again && first != other);
}

#[test]
fn flags_of_the_other_mode_are_refused() {
    run("simulate").assert_rejects("<SCENARIO>");
    run("simulate rp-c-split-race --protocol rp-c").assert_rejects("cannot be used with");
    run("simulate rp-c-split-race --loss 5%").assert_rejects("cannot be used with");
    run("simulate --protocol rp-c --max-steps 9").assert_rejects("cannot be used with");
    run("simulate rp-c").assert_rejects("names several");
    run("simulate rp-c-split-race --property split").assert_rejects("only `check` decides");
}
