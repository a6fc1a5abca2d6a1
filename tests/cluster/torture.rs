//! `rpstar torture`.

use crate::support::{BackgroundProcess, RPSTAR, TestDirectory, run_concurrently, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::process::Command;

const INCONCLUSIVE: i32 = 3;

/// Its temporary directories are made in `directory`.
fn build_command(directory: &TestDirectory, flags: &str) -> Command {
    let mut command = Command::new(RPSTAR);
    command.arg("torture").args(flags.split_whitespace()).env("TMPDIR", directory.path());
    command
}

/// Counts the processes that name `directory` on their command lines.
fn count_node_processes(directory: &TestDirectory) -> usize {
    let lines =
        std::fs::read_dir("/proc").unwrap().filter_map(|it| std::fs::read(it.ok()?.path().join("cmdline")).ok());
    lines.filter(|line| String::from_utf8_lossy(line).contains(directory.path().to_str().unwrap())).count()
}

/// Asserts that a run finds no violation, and that its counts of `count_keys` are positive. A loaded machine may get too
/// little done in the time, so such a run is repeated, for longer.
fn run_until_conclusive(flags: &str, min_seconds: u64, count_keys: &[&str]) -> TestDirectory {
    let mut report = Value::Null;
    for factor in [1, 2, 4, 8] {
        let directory = TestDirectory::new();
        let flags = format!("--protocol {flags} --duration {}s --json", factor * min_seconds);
        let output = directory.run_command(&mut build_command(&directory, &flags));
        let is_conclusive = output.code != INCONCLUSIVE;
        report = output.assert_exit_code(if is_conclusive { 0 } else { INCONCLUSIVE }).parse_json();
        if is_conclusive && count_keys.iter().all(|key| report[key].as_u64() > Some(0)) {
            return directory;
        }
    }
    panic!("expected a conclusive run with positive counts of {count_keys:?}: {report}");
}

#[test]
fn no_protocol_loses_anything_and_nothing_is_left_behind() {
    run_concurrently(["rp-n", "rp-c", "rp-s", "moulinette"], |protocol| {
        let count_keys =
            ["writes", "reads", "scans", "kills", "dropped", "duplicated", "delayed", "read_back", "audited_steps"];
        let directory = run_until_conclusive(&format!("{protocol} --seed 1"), 8, &count_keys);
        assert_eq!((count_node_processes(&directory), directory.path().read_dir().unwrap().count()), (0, 0));
    });
}

#[test]
fn the_operators_faults_are_injected_and_lose_nothing() {
    let cases: [(_, &[_]); 3] = [
        (
            "rp-c --faults damaged-tail,rollback,full-disk",
            &["damaged_stores", "rollbacks", "full_disks", "refused_starts"],
        ),
        ("moulinette --faults stale-settings,rolling-replace", &["stale_settings", "lost_disks"]),
        (
            "moulinette --faults add-node,remove-node,backup,recover",
            &["added_nodes", "removed_nodes", "backups", "recoveries"],
        ),
    ];
    run_concurrently(cases, |(flags, count_keys)| {
        _ = run_until_conclusive(&format!("{flags} --seed 2"), 5, count_keys)
    });
    TestDirectory::new().run("torture --protocol rp-c --faults disk-loss").assert_rejects("none of the chosen faults");
}

#[test]
#[cfg(target_os = "linux")]
fn failed_syncs_lose_nothing_and_failed_commands_can_be_retried() {
    let flags = "moulinette --faults failed-sync,failed-init,failed-add-node --seed 3";
    run_until_conclusive(flags, 5, &["failed_syncs", "failed_commands", "added_nodes"]);
}

#[test]
fn a_run_with_too_few_responses_is_inconclusive_and_can_be_kept() {
    let directory = TestDirectory::new();
    directory
        .run("torture --protocol rp-c --duration 0s --keep kept")
        .assert_exit_code(3)
        .assert_prints("too few requests");
    directory.run("audit kept").assert_exit_code(0).assert_prints("the run is valid");
    directory.run("torture --protocol rp-c --keep kept").assert_rejects("exists already");
}

#[test]
#[cfg(target_os = "linux")]
fn no_node_outlives_an_interrupted_or_killed_torture() {
    for signal in [Signal::INT, Signal::KILL] {
        let directory = TestDirectory::new();
        let mut running =
            BackgroundProcess::start(&mut build_command(&directory, "--protocol moulinette --duration 60s"));
        wait_until(|| count_node_processes(&directory) == 5);
        kill_process(Pid::from_child(&running.child), signal).unwrap();
        let status = running.child.wait().unwrap();
        wait_until(|| count_node_processes(&directory) == 0);
        if signal == Signal::INT {
            assert_eq!((status.code(), directory.path().read_dir().unwrap().count()), (Some(3), 0));
        }
    }
}
