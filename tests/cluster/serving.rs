//! Running a cluster: signals, logs, metrics and settings.

use super::test_cluster::{CLUSTER_DIRECTORY, TestCluster};
use crate::support::{BackgroundProcess, RPSTAR, run, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

#[test]
fn up_starts_added_nodes_and_stops_cleanly_on_either_signal() {
    let cluster = TestCluster::init("rp-c", 1);
    for (signal, nodes) in [(Signal::INT, 2), (Signal::TERM, 3)] {
        let mut up = cluster.directory.start("up");
        up.wait_for_line("is up");
        cluster.run("up").assert_rejects("locked by another process");
        cluster.run("add-node").assert_exit_code(0);
        wait_until(|| cluster.get_record_counts().len() == nodes);
        cluster
            .run("status")
            .assert_exit_code(0)
            .assert_prints("bucket (−∞, +∞]")
            .assert_prints("spare")
            .assert_prints("Nodes that can still be lost: 0.");
        kill_process(Pid::from_child(&up.child), signal).unwrap();
        assert_eq!(up.child.wait().unwrap().code(), Some(0));
        cluster.run("status --timeout 100ms").assert_exit_code(3).assert_prints("down");
    }
}

#[test]
fn logs_are_structured_and_metrics_are_served() {
    let cluster = TestCluster::init("rp-c", 1);
    let script = format!("exec {RPSTAR} node 0 --json --metrics 127.0.0.1:0 2>&1");
    let mut node =
        BackgroundProcess::start(Command::new("sh").args(["-c", &script]).current_dir(cluster.directory.path()));
    let entry: Value = serde_json::from_str(&node.wait_for_line("serving metrics")).unwrap();
    cluster.connect().put("a", "1").unwrap();
    let fetch_metrics =
        || minreq::get(format!("http://{}/metrics", entry["address"].as_str().unwrap())).send().unwrap();
    wait_until(|| fetch_metrics().as_str().unwrap().contains("rpstar_records{node=\"0\"} 1\n"));
    assert!(fetch_metrics().as_str().unwrap().contains("rpstar_syncs_total{node=\"0\"} 1\n"));
}

#[test]
fn the_key_is_private_to_its_owner() {
    let cluster = TestCluster::init("rp-c", 1);
    assert_eq!(std::fs::metadata(cluster.get_path("cluster.key")).unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::set_permissions(cluster.get_path("cluster.key"), PermissionsExt::from_mode(0o644)).unwrap();
    cluster.run("get a").assert_rejects("others can read the cluster key");
}

#[test]
fn settings_with_a_bom_crlf_upper_case_and_host_names_work() {
    let mut cluster = TestCluster::init("rp-c", 1);
    cluster.edit_settings(|text| {
        format!("\u{feff}{}", text.replace('\n', " \r\n").replace("rp-c", "RP-C").replace("127.0.0.1", "localhost"))
    });
    cluster.run("add-node").assert_exit_code(0);
    (0..2).for_each(|id| cluster.start_node(id));
    assert_eq!(cluster.get_record_counts(), [0, 0]);
}

#[test]
fn an_error_in_the_settings_is_named() {
    let cases = [
        ("redundancy", "redundance", "line 3: unknown field `redundance`"),
        ("redundancy = 2", "redundancy = 4", "`redundancy` must be from 1 to 3"),
        ("redundancy = 2", "redundancy = 3", "its store was made for another redundancy"),
        ("redundancy = 2", "bucket_capacity = 2", "`bucket_capacity` is only for RP*"),
        ("version = 1", "version = 2", "it has format 2"),
        ("127.0.0.1", "0.0.0.0", "others cannot send to 0.0.0.0"),
        ("\"1s\"", "\"soon\"", "line 4: "),
    ];
    for (valid, invalid, message) in cases {
        let cluster = TestCluster::init("moulinette", 3);
        cluster.edit_settings(|text| text.replace(valid, invalid));
        cluster.run("node 0").assert_rejects(message);
    }
    run("get a").assert_rejects(&format!("there is no cluster in \"{CLUSTER_DIRECTORY}\""));
    run("init here --protocol rp-c --nodes 3 --port 65534").assert_rejects("go past 65535");
    TestCluster::init("rp-c", 2).run("node 2").assert_rejects("the cluster has no node 2");
}
