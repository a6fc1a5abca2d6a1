//! `--record` and `rpstar audit`: a correct run passes, and an injected bug is detected.

use super::test_cluster::{CLUSTER_DIRECTORY, TestCluster};
use crate::support::BackgroundProcess;
use rpstar_protocol::rp::{Answer, Change, Message, Query, Reply, Rp};
use rpstar_protocol::{Address, Effect, Input, Outcome, ServerId};
use rpstar_runtime::recording::{Entry, Recording, Timestamp};

type Entries = Vec<(Timestamp, Entry<Rp>)>;

fn start_nodes(cluster: &TestCluster, flags: &str) -> BackgroundProcess {
    let mut nodes = cluster.directory.start(&format!("up {flags}"));
    nodes.wait_for_line("is up");
    nodes
}

/// A bucket takes two writes and is killed; then it serves a read, and splits.
fn record_run() -> TestCluster {
    let cluster = TestCluster::init("rp-c --bucket-capacity 2", 2);
    for requests in [&["put a 1", "put a 2"][..], &["get a", "put b 3", "put c 4", "scan"]] {
        let _nodes = start_nodes(&cluster, "--record");
        requests
            .iter()
            .for_each(|request| _ = cluster.run(&format!("{request} --record --timeout 60s")).assert_exit_code(0));
    }
    cluster
}

/// Edits one of node 0's runs at the first step with an effect that `is_target`. The audit must fail `check`
/// at that step.
#[track_caller]
fn assert_violation(check: &str, run_index: usize, is_target: fn(&Effect<Rp>) -> bool, edit: fn(&mut Entries, usize)) {
    let cluster = record_run();
    let mut all = Recording::find_all(&cluster.get_path("")).unwrap().into_iter();
    let recording = all.by_ref().filter(|it| it.address == Address::Server(ServerId(0))).nth(run_index).unwrap();
    let mut entries: Entries = recording.entries().unwrap().map(Result::unwrap).collect();
    let index = entries
        .iter()
        .position(|(_, it)| matches!(it, Entry::Step(_, effects) if effects.iter().any(is_target)))
        .unwrap();
    let step = entries[..=index].iter().filter(|(_, it)| matches!(it, Entry::Step(..))).count();
    edit(&mut entries, index);
    recording.rewrite(&entries).unwrap();
    let violation = &cluster.run(&format!("audit {CLUSTER_DIRECTORY} --json")).assert_exit_code(1).parse_json()["flaw"];
    assert!(
        violation["check"] == check
            && violation["place"].as_str().unwrap().starts_with(&format!("step {step} of node 0")),
        "{violation}"
    );
}

fn is_write(effect: &Effect<Rp>) -> bool {
    matches!(effect, Effect::Persist(Change::Write(..)))
}

fn is_read_reply(effect: &Effect<Rp>) -> bool {
    matches!(effect, Effect::Send(_, Message::Reply(Reply { answer: Answer::Read(_), .. })))
}

#[test]
fn a_correct_run_is_valid_unless_an_endpoint_is_not_recorded() {
    let cluster = record_run();
    let report = cluster.run(&format!("audit {CLUSTER_DIRECTORY} --json")).assert_exit_code(0).parse_json();
    assert!(report["recordings"] == 10 && ["steps", "messages", "cuts"].iter().all(|it| report[it].as_u64() > Some(3)));
    let _nodes = start_nodes(&cluster, "--record");
    cluster.run("put a 5 --timeout 60s").assert_exit_code(0);
    cluster.run(&format!("audit {CLUSTER_DIRECTORY}")).assert_exit_code(3).assert_prints("took part with no recording");
}

#[test]
fn a_run_without_a_recording_between_two_others_is_inconclusive_and_no_violation() {
    let cluster = record_run();
    for flags in ["", "--record"] {
        let _nodes = start_nodes(&cluster, flags);
        cluster.run("put a 5 --record --timeout 60s").assert_exit_code(0);
    }
    cluster
        .run(&format!("audit {CLUSTER_DIRECTORY}"))
        .assert_exit_code(3)
        .assert_prints("ran at least once with no recording");
}

#[test]
fn a_client_whose_clock_disagrees_makes_the_audit_inconclusive() {
    for skew_nanos in [-10_000_000_000, 10_000_000_000] {
        let cluster = record_run();
        let mut recordings = Recording::find_all(&cluster.get_path("")).unwrap().into_iter();
        let recording = recordings.find(|it| matches!(it.address, Address::Client(_))).unwrap();
        let mut entries: Entries = recording.entries().unwrap().map(Result::unwrap).collect();
        entries.iter_mut().for_each(|(timestamp, _)| timestamp.0 = timestamp.0.saturating_add_signed(skew_nanos));
        recording.rewrite(&entries).unwrap();
        cluster
            .run(&format!("audit {CLUSTER_DIRECTORY}"))
            .assert_exit_code(3)
            .assert_prints("the order in real time is unknown");
    }
}

#[test]
fn an_altered_step_is_detected_and_located() {
    assert_violation("steps-agree", 1, is_read_reply, |entries, index| {
        let Entry::Step(_, effects) = &mut entries[index].1 else { unreachable!() };
        let Effect::Send(_, Message::Reply(reply)) = &mut effects[0] else { unreachable!() };
        reply.answer = Answer::Read(Outcome::Found("1".into()));
    });
}

#[test]
fn a_reply_sent_before_its_sync_is_detected_and_located() {
    assert_violation("durable-before-sent", 0, is_write, |entries, index| {
        let sync = index + entries[index..].iter().position(|(_, it)| matches!(it, Entry::Synced(..))).unwrap();
        entries[sync..].rotate_left(1);
    });
}

#[test]
fn a_message_that_was_never_sent_is_detected_and_located() {
    assert_violation("messages-real", 1, is_read_reply, |entries, index| {
        let Entry::Step(Input::Message(_, Message::Request(request)), _) = &mut entries[index].1 else {
            unreachable!()
        };
        assert_eq!(request.query, Query::Get("a".into()));
        request.hops += 1;
    });
}

#[test]
fn a_disk_that_loses_an_acknowledged_write_is_detected_and_located() {
    // No bucket splits: the end of a split could change node 1 too, which the audit might then name instead.
    let cluster = TestCluster::init("rp-c", 2);
    let nodes = start_nodes(&cluster, "--record");
    cluster.run("put a 1 --record --timeout 60s").assert_exit_code(0);
    drop(nodes);
    // Every store and position file goes back together, so no node can detect it.
    cluster.run_script(&format!("mkdir old; cp -r {CLUSTER_DIRECTORY}/node-* old")).assert_exit_code(0);
    let nodes = start_nodes(&cluster, "--record");
    cluster.run("put a 5 --record --timeout 60s").assert_exit_code(0);
    drop(nodes);
    cluster.run_script(&format!("cp -r old/* {CLUSTER_DIRECTORY}")).assert_exit_code(0);
    let _nodes = start_nodes(&cluster, "--record");
    cluster.run("get a --record --timeout 60s").assert_exit_code(0);
    cluster
        .run(&format!("audit {CLUSTER_DIRECTORY}"))
        .assert_exit_code(1)
        .assert_prints("changes had been lost")
        .assert_prints("step 0 of node 0");
}

#[test]
fn a_corrupt_or_missing_recording_is_refused() {
    let cluster = record_run();
    let file = Recording::find_all(&cluster.get_path("")).unwrap().remove(0).file;
    let original = std::fs::read(&file).unwrap();
    for index in (0..original.len()).step_by(37) {
        let mut flipped = original.clone();
        flipped[index] ^= 0x40;
        std::fs::write(&file, flipped).unwrap();
        cluster.run(&format!("audit {CLUSTER_DIRECTORY}")).assert_rejects(file.file_name().unwrap().to_str().unwrap());
    }
    cluster.run("audit .").assert_rejects("with `--record`");
}
