//! Stores, recordings and `cluster.toml` of format 1, as release 0.1.0 wrote them. The fixtures' keys protect nothing.

use super::test_cluster::{CLUSTER_DIRECTORY, TestCluster};
use crate::support::{run, wait_until};
use serde_json::json;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Copies a fixture into a cluster with free ports. No node is started.
fn copy_fixture(name: &str, node_count: usize) -> TestCluster {
    let cluster = TestCluster::init("rp-c", node_count);
    let settings = cluster.directory.read(&format!("{CLUSTER_DIRECTORY}/cluster.toml"));
    let addresses = settings.split_once("nodes = ").unwrap().1;
    let script = format!(
        "rm -r {CLUSTER_DIRECTORY}; cp -r '{FIXTURES}/{name}' {CLUSTER_DIRECTORY}; chmod 600 {CLUSTER_DIRECTORY}/cluster.key"
    );
    cluster.run_script(&script).assert_exit_code(0);
    cluster.edit_settings(|text| format!("{}nodes = {addresses}", text.split_once("nodes = ").unwrap().0));
    cluster
}

/// The `store-1` fixtures hold a snapshot and changes after it; the others hold splits, rounds and a replaced node.
#[test]
fn stores_of_format_1_open_and_accept_writes() {
    let numbered = "a\t1\nb\t2\nd\t4\ne\t5\nf\t6\n".to_owned();
    let named = String::from_iter("abdef".chars().map(|key| format!("{key}\tvalue of {key}\n")));
    let fixtures = [
        ("store-1-rp-s", 6, &numbered),
        ("store-1-moulinette", 2, &numbered),
        ("recording-1-rp-s", 6, &named),
        ("recording-1-moulinette", 3, &named),
    ];
    for (name, node_count, expected) in fixtures {
        let mut cluster = copy_fixture(name, node_count);
        cluster.start_all();
        assert_eq!(cluster.run("scan --timeout 60s").assert_exit_code(0).stdout, *expected, "{name}");
        cluster.run("put g new --timeout 60s").assert_exit_code(0);
        cluster.kill_all();
        cluster.start_all();
        assert_eq!(
            cluster.run("scan --timeout 60s").assert_exit_code(0).stdout,
            format!("{expected}g\tnew\n"),
            "{name}"
        );
    }
}

#[test]
fn a_format_1_store_that_stopped_during_catch_up_finishes_it() {
    let mut cluster = copy_fixture("store-1-catching-up", 3);
    let build_record = |number: u32| (format!("{number:0250}")[..].into(), format!("{number:02000}")[..].into());
    let expected = Vec::from_iter((0..60).map(build_record));
    cluster.start_node(1);
    wait_until(|| cluster.get_status()["nodes"][1]["role"] == "catching-up");
    cluster.start_all();
    wait_until(|| cluster.get_status()["can_lose"] == 1);
    assert!(cluster.scan_all() == expected);
    wait_until(|| cluster.get_record_counts().iter().sum::<u64>() == 120);
    cluster.kill_node(0);
    assert!(cluster.scan_all() == expected);
}

#[test]
fn keys_of_which_a_format_1_cluster_has_only_stubs_are_reported_listed_and_cleared() {
    let mut cluster = copy_fixture("store-1-lost-keys", 3);
    cluster.start_all();
    wait_until(|| cluster.run("status --timeout 300ms").assert_exit_code(3).stdout.contains("at least 6 keys"));
    cluster.run("remove-node 0 --timeout 100ms").assert_rejects("rpstar recover --accept-loss");
    let output = cluster.run("recover --accept-loss --json --timeout 60s").assert_exit_code(0);
    assert_eq!(output.stdout, String::from_iter("abcdef".chars().map(|key| format!("{{\"key\":\"{key}\"}}\n"))));
    assert_eq!(cluster.run("scan --timeout 60s").assert_exit_code(0).stdout, "g\tvalue of g\n");
    assert_eq!(cluster.get_status()["serving"], true);
}

/// The expected counts are those that release 0.1.0 reports.
#[test]
fn recordings_of_format_1_pass_the_audit_in_full() {
    for (name, expected) in [("recording-1-rp-s", [13, 91, 80]), ("recording-1-moulinette", [10, 248, 212])] {
        let report = run(&format!("audit {FIXTURES}/{name} --json")).assert_exit_code(0).parse_json();
        assert_eq!(json!([report["recordings"], report["steps"], report["messages"]]), json!(expected), "{name}");
    }
}

#[test]
fn every_key_of_a_format_1_settings_file_is_read() {
    let cluster = TestCluster::init("rp-s", 1);
    cluster.edit_settings(|_| std::fs::read_to_string(format!("{FIXTURES}/cluster-1.toml")).unwrap());
    let opened = cluster.open();
    let settings = opened.settings();
    let limits = [settings.bucket_capacity, settings.index_capacity, settings.callers, settings.datagram_bytes];
    assert_eq!(limits, [1000, 8, 64, 1200].map(Some));
    assert_eq!(settings.multicast.unwrap().to_string(), "239.9.0.1:7399");
    assert_eq!(json!(settings.nodes), json!(["127.0.0.1:7400", "127.0.0.1:7401", "127.0.0.1:7402"]));
}
