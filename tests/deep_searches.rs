//! `rpstar check` with `--checkpoint`, `--processes` and `--hosts`.

use crate::support::{BackgroundProcess, TestDirectory, run, run_on_bridge, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::sync::LazyLock;

const SMALL: &str = "check moulinette-two-writers --json";
/// It takes long enough to be caught in the middle.
const LARGE: &str =
    "check deep-rp-c-all-faults --without merge-empty --without reuse-spares --no-reduce --safety-only --json";
const HOSTS: &str = include_str!("hosts.sh");

static LARGE_REPORT: LazyLock<Value> = LazyLock::new(|| run(LARGE).assert_exit_code(0).parse_json());

fn extract_results(report: &Value) -> Vec<Value> {
    ["outcome", "states", "transitions", "depth", "properties", "coverage"]
        .map(|key| report["scenarios"][0][key].clone())
        .into()
}

fn send_signal(process: &BackgroundProcess, signal: Signal) {
    kill_process(Pid::from_child(&process.child), signal).unwrap();
}

#[test]
fn a_search_resumes_from_its_limit_and_refuses_anothers_checkpoint() {
    let directory = TestDirectory::new();
    directory
        .run("check moulinette-two-writers --checkpoint saved --max-states 9000")
        .assert_exit_code(3)
        .assert_prints("It is saved");
    directory.run("check rp-c-split-race --checkpoint saved").assert_rejects("another scenario");
    directory.run(&format!("{SMALL} --checkpoint saved --without stubs")).assert_rejects("another scenario");
    let resumed = directory.run(&format!("{SMALL} --checkpoint saved")).assert_exit_code(0).parse_json();
    assert_eq!(extract_results(&resumed), extract_results(&run(SMALL).parse_json()));
    directory.write("file", "").run(&format!("{SMALL} --checkpoint file")).assert_rejects("cannot be read or written");
}

#[test]
fn a_search_resumes_after_ctrl_c_and_after_a_kill_and_spills_when_memory_runs_out() {
    let directory = TestDirectory::new();
    let command = format!("{LARGE} --checkpoint saved --checkpoint-every 0s");
    let size = || directory.path().join("saved/scenario-1/search").metadata().map_or(0, |it| it.len());
    for (stop, code) in [(Signal::INT, Some(3)), (Signal::KILL, None)] {
        let before = size();
        let mut running = directory.start(&command);
        wait_until(|| size() > before + 1_000_000);
        send_signal(&running, stop);
        assert_eq!(running.child.wait().unwrap().code(), code);
    }
    // The memory that is not spilled depends on the machine's page size, so the limit rises until it suffices.
    let resume = |mebibytes| {
        let limit = format!("--max-memory {mebibytes}MiB --threads 2");
        let output = directory.run(&format!("{LARGE} --checkpoint saved {limit}"));
        (output.code != 3).then_some((limit, output))
    };
    let (limit, resumed) = (130..=230).step_by(20).find_map(resume).expect("230 MiB suffice");
    assert_eq!(extract_results(&resumed.assert_exit_code(0).parse_json()), extract_results(&LARGE_REPORT));
    run(&format!("{LARGE} {limit}")).assert_exit_code(3).assert_prints("memory limit");
}

/// The count is stateright's. Old states are archived from four million on.
#[test]
fn a_search_large_enough_to_archive_counts_every_state_across_a_resumption() {
    let directory = TestDirectory::new();
    directory.run(&format!("{LARGE} --checkpoint saved --max-states 6500000")).assert_exit_code(3);
    let resumed = directory.run(&format!("{LARGE} --checkpoint saved")).assert_exit_code(0).parse_json();
    assert_eq!(resumed["scenarios"][0]["states"], 8_176_222);
    assert_eq!(extract_results(&resumed), extract_results(&LARGE_REPORT));
}

#[test]
fn processes_count_what_one_does_and_leave_liveness_unknown() {
    let single_process = run(&format!("{SMALL} --safety-only")).parse_json();
    for count in [2, 3] {
        assert_eq!(
            extract_results(
                &run(&format!("{SMALL} --safety-only --processes {count}")).assert_exit_code(0).parse_json()
            ),
            extract_results(&single_process)
        );
    }
    run("check rp-c-split-race --processes 2")
        .assert_exit_code(3)
        .assert_prints("unknown  requests-answered")
        .assert_prints("needs one process");
}

#[test]
fn processes_give_a_shortest_counterexample_that_replays() {
    let directory = TestDirectory::new();
    let flags = "rp-n-split-race --as-published --property no-lost-write";
    let steps =
        |file: &str| serde_json::from_str::<Value>(&directory.read(file)).unwrap()["steps"].as_array().unwrap().len();
    let single_process = directory.save_counterexample(&format!("{flags} --traces single_process"));
    let shared = directory.save_counterexample(&format!("{flags} --processes 3"));
    assert_eq!(steps(&single_process), steps(&shared));
    directory.run(&format!("replay {shared}")).assert_exit_code(1).assert_prints("no-lost-write is violated");
}

#[test]
#[cfg(target_os = "linux")]
fn a_dead_worker_gives_no_answer() {
    let directory = TestDirectory::new();
    let mut running = directory.start(&format!("{LARGE} --processes 2"));
    let threads = |pid: i32| std::fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
    let parent = running.child.id();
    let worker =
        || std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap().trim().parse().ok();
    wait_until(|| worker().is_some_and(|worker| threads(worker) > 3));
    kill_process(Pid::from_raw(worker().unwrap()).unwrap(), Signal::KILL).unwrap();
    running.wait_for_line("the loss of one of its processes");
    assert_eq!(running.child.wait().unwrap().code(), Some(3));
}

#[test]
fn hosts_in_namespaces_of_their_own_share_a_search() {
    let states = run(&format!("{SMALL} --safety-only")).parse_json()["scenarios"][0]["states"].clone();
    run_on_bridge(&format!(
        r#"{HOSTS}
        start {SMALL} --safety-only
        for pid in $pids; do wait "$pid"; done
        for host in 1 2 3; do grep -q '"states": {states},' "out$host"; done"#
    ));
}

#[test]
fn a_host_that_falls_silent_gives_no_answer() {
    run_on_bridge(&format!(
        r#"{HOSTS}
        start check deep-moulinette-all-faults --safety-only --no-reduce --threads 1 --max-memory 2GiB
        until [ "$(ip netns exec host2 cat /sys/class/net/wire/statistics/tx_bytes)" -gt 1000000 ]; do sleep 0.05; done
        ip link set port2 nomaster
        for pid in $pids; do wait "$pid" && exit 1 || [ $? = 3 ]; done
        for host in 1 2 3; do grep -q "the loss of one of its processes" "out$host"; done"#
    ));
}

#[test]
fn flags_that_conflict_are_refused() {
    run("check --processes 2 --checkpoint saved").assert_rejects("cannot be used with");
    run("check rp-c-split-race --engine stateright-bfs --checkpoint saved")
        .assert_rejects("neither `checkpoint` nor `across`");
    run("check --hosts 127.0.0.1:1,127.0.0.1:2 --process 2").assert_rejects("none of the 2 hosts");
    run("check --hosts 127.0.0.1:1,127.0.0.1:2 --process 0").assert_rejects("`--hosts` needs `--key-file`");
    run("check --hosts 127.0.0.1:1,127.0.0.1:2 --process 0 --key-file absent.key")
        .assert_rejects("cannot read the key file");
}
