//! Nodes that are down, lost, replaced or added.

use super::test_cluster::{PROTOCOLS, TestCluster};
use crate::support::{run_concurrently, wait_until};

#[test]
fn a_bucket_that_is_down_is_named_by_its_range_and_the_others_serve() {
    run_concurrently([("rp-n", 2), ("rp-c", 2), ("rp-s", 3)], |(protocol, nodes)| {
        let mut cluster = TestCluster::start_new(&format!("{protocol} --bucket-capacity 2"), nodes);
        ["a", "m", "z"].iter().for_each(|key| _ = cluster.run(&format!("put {key} 1")).assert_exit_code(0));
        wait_until(|| cluster.get_record_counts().contains(&1));
        let upper = cluster.get_record_counts().iter().position(|&records| records == 1).unwrap();
        for (node, range, own, other) in [(0, "(−∞, m]", "a", "z"), (upper, "(m, +∞]", "z", "a")] {
            cluster.kill_node(node);
            assert_eq!(cluster.run(&format!("get {other}")).assert_exit_code(0).stdout, "1");
            for request in [format!("get {own}"), format!("put {own} 2"), "scan".to_owned()] {
                let output = cluster.run(&format!("{request} --timeout 700ms")).assert_exit_code(3);
                assert!(
                    output.stderr.contains(&format!("no answer for the range {range}; node {node} is silent")),
                    "{protocol}: {output:?}"
                );
            }
            assert_eq!(cluster.get_status()["serving"], false);
            let output = cluster.run("status --timeout 300ms").assert_exit_code(3);
            output.assert_prints(&format!("no node that answers owns the range {range}"));
            cluster.start_node(node);
        }
    });
}

#[test]
fn a_full_file_is_reported_stays_readable_and_grows_after_add_node() {
    for protocol in ["rp-n", "rp-c", "rp-s"] {
        let mut cluster = TestCluster::start_new(&format!("{protocol} --bucket-capacity 4"), 1);
        let records = cluster.put_records(16);
        let mut older_client = cluster.connect();
        assert!(cluster.run("put one more").assert_exit_code(1).stderr.contains("the file is full"));
        cluster.run("status --timeout 300ms").assert_exit_code(1).assert_prints("node 0 is full");
        assert_eq!(cluster.scan_all(), records);
        for id in [1, 2] {
            cluster.run("add-node").assert_exit_code(0).assert_prints(&format!("Added node {id}"));
            cluster.start_node(id);
        }
        // No request is needed to start the split.
        wait_until(|| cluster.run("status --timeout 300ms").code == 0);
        wait_until(|| cluster.run("put one more").code == 0);
        assert_eq!(older_client.get("one").unwrap(), Some("more".into()));
        assert_eq!(cluster.scan_all()[..16], records);
    }
}

#[test]
fn entries_of_a_lost_cl_are_replicated_again_and_after_replace_node_a_second_loss_is_survived() {
    let mut cluster = TestCluster::start_new(PROTOCOLS[3], 3);
    let records = cluster.put_records(600);
    wait_until(|| cluster.get_record_counts() == [400; 3] && cluster.get_status()["leader"].is_u64());
    assert_eq!(cluster.get_status()["can_lose"], 1);
    cluster.run("replace-node 0").assert_rejects("node 0 is running");
    for lost in [0, 1] {
        cluster.kill_node(lost);
        std::fs::remove_dir_all(cluster.get_path(&format!("node-{lost}"))).unwrap();
        wait_until(|| cluster.get_record_counts() == [600; 2]);
        assert_eq!(cluster.get_status()["can_lose"], 0);
        assert!(cluster.scan_all() == records);
        cluster.run(&format!("node {lost}")).assert_rejects("its store is missing");
        cluster.run(&format!("replace-node {lost}")).assert_exit_code(0);
        cluster.start_node(lost);
        wait_until(|| cluster.get_record_counts() == [400; 3]);
    }
}

/// No round runs, so only the catch-up can restore a copy before `status` allows the next loss.
#[test]
fn replacing_each_cl_as_soon_as_status_allows_loses_nothing() {
    let mut cluster = TestCluster::start_new("moulinette --interval 1h", 3);
    let records = cluster.put_records(3000);
    for id in 0..3 {
        cluster.kill_node(id);
        cluster.run(&format!("replace-node {id}")).assert_exit_code(0);
        cluster.start_node(id);
        wait_until(|| cluster.get_status()["can_lose"] == 1);
    }
    assert!(cluster.scan_all() == records);
}

#[test]
fn a_moulinette_without_its_quorum_gives_no_answer_rather_than_absent() {
    let mut cluster = TestCluster::start_new(PROTOCOLS[3], 3);
    [0, 1].into_iter().for_each(|id| cluster.kill_node(id));
    assert!(cluster.run("get a --timeout 700ms").assert_exit_code(3).stderr.contains("nodes 0, 1 are silent"));
    cluster.run("status").assert_exit_code(3).assert_prints("requests need 2 serving nodes, not 1");
}

#[test]
fn a_moulinette_grows_while_it_is_stopped_and_the_new_cl_takes_its_share() {
    let mut cluster = TestCluster::start_new(PROTOCOLS[3], 2);
    let records = cluster.put_records(300);
    cluster.kill_all();
    cluster.run("add-node").assert_exit_code(0);
    (0..3).for_each(|id| cluster.start_node(id));
    wait_until(|| cluster.get_record_counts() == [200; 3]);
    assert!(cluster.scan_all() == records);
    TestCluster::init("rp-c", 2).run("replace-node 1").assert_rejects("only a Moulinette");
}
