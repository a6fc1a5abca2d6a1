//! Misconfigurations and stalls are either harmless or reported with their cause.

use super::test_cluster::{CLUSTER_DIRECTORY, PROTOCOLS, TestCluster, find_free_ports};
use crate::support::{BackgroundProcess, RPSTAR, run_in_namespace, wait_until};
use serde_json::Value;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

/// Starts a node whose log is its standard output.
fn start_with_log(cluster: &TestCluster, arguments: &str) -> BackgroundProcess {
    let script = format!("exec {RPSTAR} node {arguments} 2>&1");
    BackgroundProcess::start(Command::new("sh").args(["-c", &script]).current_dir(cluster.directory.path()))
}

fn get_address(cluster: &TestCluster, id: usize) -> String {
    cluster.open().settings().nodes[id].to_string()
}

/// Copies the settings and the key to the directory `copy`, as for another host.
fn copy_settings(cluster: &TestCluster) {
    cluster.run_script(&format!("mkdir copy; cp -p {CLUSTER_DIRECTORY}/cluster.* copy")).assert_exit_code(0);
}

fn list_node_warnings(cluster: &TestCluster, id: usize) -> Vec<String> {
    let statuses = cluster.connect().get_status(Duration::from_millis(200)).unwrap();
    statuses[id].iter().flat_map(|status| &status.warnings).map(ToString::to_string).collect()
}

#[test]
fn a_split_completes_on_a_path_with_the_minimum_ipv6_mtu() {
    run_in_namespace(
        r#"ip link set lo mtu 1280 up
        $R init rpstar-cluster --protocol rp-c --nodes 2 --bucket-capacity 4 --host ::1
        $R up > out & until grep -qs "is up" out; do sleep 0.05; done
        for key in a b c d e f; do $R put $key "$(printf %05000d 7)"; done
        test "$($R scan | wc -l)" = 6"#,
    );
}

#[test]
fn running_nodes_follow_a_changed_address() {
    let mut cluster = TestCluster::start_new(PROTOCOLS[1], 2);
    cluster.kill_node(1);
    let old_address = get_address(&cluster, 1);
    cluster.edit_settings(|text| text.replace(&old_address, &format!("127.0.0.1:{}", find_free_ports())));
    cluster.start_node(1);
    let records = cluster.put_records(300);
    wait_until(|| cluster.get_record_counts()[1] > 0);
    assert!(cluster.scan_all() == records);
}

#[test]
fn a_split_that_waits_for_a_moved_node_is_logged_and_reported_with_that_node() {
    let cluster = TestCluster::init("rp-c --bucket-capacity 4", 2);
    copy_settings(&cluster);
    let [old_address, new_address] = [get_address(&cluster, 1), format!("127.0.0.1:{}", find_free_ports())];
    let script =
        format!("mv {CLUSTER_DIRECTORY}/node-1* copy; sed -i 's/{old_address}/{new_address}/' copy/cluster.toml");
    cluster.run_script(&script).assert_exit_code(0);
    let mut node = start_with_log(&cluster, "0");
    let _moved_node = start_with_log(&cluster, "1 --cluster copy");
    cluster.put_records(6);
    let expected = [
        format!("node 1 has the address {new_address}, but the local cluster.toml has {old_address}"),
        "node 0 makes no progress in its split: it waits for node 1".to_owned(),
    ];
    for text in expected {
        wait_until(|| list_node_warnings(&cluster, 0).iter().any(|warning| warning.contains(&text)));
    }
    node.wait_for_line("makes no progress in its split: it waits for node 1");
}

#[test]
fn a_client_with_outdated_settings_reports_the_cause() {
    for protocol in ["rp-c --bucket-capacity 2", PROTOCOLS[3]] {
        let mut cluster = TestCluster::init(protocol, 1);
        copy_settings(&cluster);
        cluster.run("add-node").assert_exit_code(0);
        (0..2).for_each(|id| cluster.start_node(id));
        ["a", "m", "z"]
            .iter()
            .for_each(|key| _ = cluster.run(&format!("put {key} 1 --timeout 60s")).assert_exit_code(0));
        wait_until(|| cluster.get_record_counts()[1] > 0);
        let output = cluster.run("get z --cluster copy --timeout 700ms").assert_exit_code(3);
        assert!(output.stderr.contains("lists 2 nodes, but the local cluster.toml lists 1"), "{output:?}");
    }
}

#[test]
fn a_client_with_reordered_nodes_reports_the_cause() {
    let cluster = TestCluster::start_new(PROTOCOLS[3], 2);
    copy_settings(&cluster);
    let [first, second] = [0, 1].map(|id| get_address(&cluster, id));
    cluster
        .run_script(&format!("sed -i 's/{first}/@/; s/{second}/{first}/; s/@/{second}/' copy/cluster.toml"))
        .assert_exit_code(0);
    let output = cluster.run("get a --cluster copy --timeout 700ms").assert_exit_code(3);
    assert!(output.stderr.contains("node 0 is not at its address in the local cluster.toml: node 1 is"), "{output:?}");
}

#[test]
fn a_host_name_that_does_not_resolve_affects_only_its_node() {
    let mut cluster = TestCluster::init(PROTOCOLS[3], 3);
    // A label above 63 bytes fails without a query to a name server.
    let name = format!("{}.invalid:7400", "x".repeat(64));
    let address = get_address(&cluster, 0);
    cluster.edit_settings(|text| text.replace(&address, &name));
    cluster.run("node 0").assert_rejects("whose host name does not resolve");
    [1, 2].into_iter().for_each(|id| cluster.start_node(id));
    let records = cluster.put_records(10);
    assert!(cluster.scan_all() == records);
    let expected = format!("node 0 has the address {name:?}, whose host name does not resolve");
    wait_until(|| list_node_warnings(&cluster, 1).contains(&expected));
}

#[test]
fn the_metrics_listener_outlasts_idle_connections_and_refuses_a_large_header() {
    let cluster = TestCluster::init("rp-c", 1);
    let mut node = start_with_log(&cluster, "0 --json --metrics 127.0.0.1:0");
    let entry: Value = serde_json::from_str(&node.wait_for_line("serving metrics")).unwrap();
    let address = entry["address"].as_str().unwrap();
    let mut idle_connections = Vec::from_iter((0..100).map(|_| TcpStream::connect(address).unwrap()));
    assert_eq!(idle_connections[0].read(&mut [0]).unwrap(), 0);

    let mut oversized = TcpStream::connect(address).unwrap();
    oversized.write_all(format!("GET / HTTP/1.1\r\nA: {:16365}", 0).as_bytes()).unwrap();
    let mut response = String::new();
    oversized.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 431"), "{response}");

    let mut client = cluster.connect();
    client.put("a", "1").unwrap();
    assert_eq!(client.get("b").unwrap(), None);
    let response = minreq::get(format!("http://{address}/metrics")).send().unwrap();
    let expected_lines = [
        r#"rpstar_requests_total{node="0",kind="write",outcome="ok"} "#,
        r#"rpstar_request_duration_seconds_count{node="0",kind="read",outcome="absent"} "#,
        r#"rpstar_sync_duration_seconds_count{node="0"} "#,
        r#"rpstar_store_bytes{node="0"} "#,
    ];
    for prefix in expected_lines {
        let value = response.as_str().unwrap().lines().find_map(|line| line.strip_prefix(prefix));
        assert!(value.is_some_and(|value| value != "0" || prefix.contains("store_bytes")), "{prefix}");
    }
}
