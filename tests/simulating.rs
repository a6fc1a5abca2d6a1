//! `rpstar simulate`.

use crate::support::{TestDirectory, run};
use std::process::Command;

#[test]
fn one_seed_gives_the_same_bytes_and_another_seed_others() {
    for protocol in ["rp-n", "rp-c", "rp-s", "moulinette"] {
        let flags =
            format!("simulate --protocol {protocol} --keys 2000 --loss 5% --delay 0.1 --crashes 9 --partitions 3");
        let [first, again, other] =
            [7, 7, 8].map(|seed| run(&format!("{flags} --seed {seed} --json")).assert_exit_code(0));
        assert_eq!(first.stdout, again.stdout);
        assert_ne!(first.parse_json()["steps"], other.parse_json()["steps"]);
        assert!(["lost", "delayed", "crashes", "partitions"].iter().all(|it| first.parse_json()["faults"][it] != 0));
    }
}

#[test]
fn a_file_shows_the_slides_claims() {
    let flags = "--keys 20000 --bucket-capacity 40 --index-capacity 20 --json";
    let [n, c, s] =
        ["n", "c", "s"].map(|it| run(&format!("simulate --protocol rp-{it} {flags}")).assert_exit_code(0).parse_json());
    let get_figures = |key: &str| [&n, &c, &s].map(|report| report[key].as_f64().unwrap());
    assert!(get_figures("load_factor").iter().all(|load| (0.65..0.75).contains(load)));
    assert!(get_figures("messages_per_insert").is_sorted() && get_figures("messages_per_search").is_sorted());
    let ([_, by_c, by_s], [_, buckets, _]) = (get_figures("iams_to_converge"), get_figures("buckets"));
    assert!(by_s < by_c / 3.0 && by_c < buckets);
}

#[test]
fn a_failing_seed_prints_a_command_that_repeats_it_and_a_trace_that_replays() {
    let directory = TestDirectory::new();
    let report = directory
        .run("simulate --protocol rp-c --seeds 50 --without cut-before-copy --keys 30 --json")
        .assert_exit_code(1)
        .parse_json();
    let failure = &report["failures"][0];
    let property = failure["property"].as_str().unwrap();
    let trace = failure["trace"].as_str().unwrap();
    let repeated = format!("{} --json", failure["command"].as_str().unwrap());
    let repeated = directory.run_command(Command::new("sh").args(["-c", &repeated])).assert_exit_code(1).parse_json();
    assert!(["property", "step", "key", "seed"].iter().all(|it| repeated["failures"][0][it] == failure[it]));

    directory.run(&format!("replay {trace}")).assert_exit_code(1).assert_prints(property).assert_prints("chunk");
    directory.run(&format!("replay {trace} --format svg")).assert_rejects("simulated run");
    directory.write("fixed.json", directory.read(trace).replace("\"cut-before-copy\"", ""));
    directory.run("replay fixed.json").assert_exit_code(0).assert_prints("no longer");
}

#[test]
fn settings_that_cannot_be_met_are_refused_by_name() {
    run("simulate --protocol rp-c --keys 0").assert_rejects("`--keys` must be from 1 to");
    run("simulate --protocol rp-c --keys 9000000 --bucket-capacity 2").assert_rejects("raise `--bucket-capacity`");
    run("simulate --protocol rp-c --sample 2").assert_rejects("`--sample` is only for the Moulinette");
    run("simulate --protocol moulinette --redundancy 2 --lost-disks 2")
        .assert_rejects("`--lost-disks` must be from 0 to 1");
    run("simulate --protocol rp-n --loss 5").assert_rejects("from 0 to 1");
}

#[test]
fn a_quiet_period_longer_than_the_liveness_timeout_is_no_violation() {
    for (quiet, seconds) in [("2m", 120.0), ("2h", 7200.0)] {
        let command = format!("simulate --protocol rp-c --keys 300 --termination probabilistic --quiet {quiet} --json");
        let scans = run(&command).assert_exit_code(0).parse_json()["quiet_scans"].take();
        assert!(scans["keys_missed"] == 0.0 && scans["seconds_each"].as_f64() >= Some(seconds), "{scans}");
    }
    run("simulate --protocol rp-c --quiet 11years").assert_rejects("`--quiet` must be at most 3650 days");
}

#[test]
fn the_thread_count_does_not_change_the_output() {
    let [one, three] = [1, 3].map(|threads| run(&format!("simulate --protocol rp-c --seeds 20 --threads {threads}")));
    assert_eq!(one.assert_exit_code(0).assert_prints("20 seeds").stdout, three.stdout);
}

#[test]
fn the_moulinettes_key_limit_counts_copies() {
    let output = run("simulate --protocol moulinette --keys 7000000 --redundancy 3");
    output.assert_rejects("`--keys` times `--redundancy` must be at most 20000000, but is 7000000 × 3");
}
