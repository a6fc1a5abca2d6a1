//! A Moulinette grows, shrinks, reclaims deleted keys and recovers from a loss, with commands and nodes killed on the way.

use super::operations::{get_role, run_with_clients};
use super::test_cluster::{PROTOCOLS, TestCluster, build_record};
use crate::support::wait_until;
use rpstar_runtime::Record;
use std::time::Duration;

const WITHOUT_ROUNDS: &str = "moulinette --interval 1h";

fn get_loads(cluster: &TestCluster) -> Vec<u64> {
    cluster.get_status()["nodes"].as_array().unwrap().iter().filter_map(|node| node["load"].as_u64()).collect()
}

fn replace_disks(cluster: &mut TestCluster, ids: &[usize]) {
    ids.iter().for_each(|&id| cluster.kill_node(id));
    ids.iter().for_each(|id| _ = cluster.run(&format!("replace-node {id}")).assert_exit_code(0));
    cluster.start_all();
}

#[test]
fn a_moulinette_grows_and_shrinks_while_clients_run() {
    for (redundancy, node_count) in [(1, 1), (2, 2)] {
        let mut cluster = TestCluster::start_new(&format!("{} --redundancy {redundancy}", PROTOCOLS[3]), node_count);
        let records = cluster.put_records(1500);
        run_with_clients(&mut cluster, |cluster| {
            cluster.run("add-node").assert_exit_code(0).assert_prints(&format!("Added node {node_count}"));
            // Until it starts, the added node is in no quorum.
            cluster.run("status --timeout 300ms").assert_exit_code(0);
            cluster.start_node(node_count);
            wait_until(|| cluster.get_record_counts().get(node_count).is_some_and(|&count| count > 700));
            cluster.run("remove-node 0 --timeout 60s").assert_exit_code(0).assert_prints("Node 0 is retired");
            assert_eq!(cluster.wait_for_node_exit(0), Some(0));
        });
        assert_eq!(get_role(&cluster, 0), "retired");
        cluster.run("remove-node 0").assert_exit_code(0);
        cluster.run("remove-node 1").assert_rejects(&format!("but `redundancy` is {redundancy}"));
        cluster.run("remove-node 9").assert_rejects("the cluster has no node 9");
        for command in ["node 0", "replace-node 0"] {
            cluster.run(command).assert_rejects("node 0 has been removed");
        }
        cluster.kill_all();
        std::fs::remove_dir_all(cluster.get_path("node-0")).unwrap();
        (1..=node_count).for_each(|id| cluster.start_node(id));
        assert!(cluster.scan_all()[..records.len()] == records);
        wait_until(|| cluster.get_record_counts() == vec![1520; node_count]);
    }
}

/// No round runs, so only the removal itself can have moved the copies.
#[test]
fn a_removal_that_is_interrupted_is_finished_by_repeating_it() {
    let mut cluster = TestCluster::start_new(WITHOUT_ROUNDS, 4);
    let records = cluster.put_records(4000);
    cluster.kill_node(3);
    cluster.run("remove-node 3 --timeout 100ms").assert_exit_code(3);
    cluster.start_node(3);
    cluster.kill_node(0);
    // Each page waits for a timeout while a node is down, so the kills fall inside the hand-over.
    let command = cluster.directory.start("remove-node 3 --timeout 60s");
    let mut client = cluster.connect();
    wait_until(|| {
        let statuses = client.get_status(Duration::from_millis(1)).unwrap();
        statuses[3].as_ref().is_some_and(|status| status.report.role.name() != "cl")
    });
    drop(command);
    cluster.kill_all();
    cluster.start_all();
    cluster.run("remove-node 3 --timeout 60s").assert_exit_code(0);
    assert_eq!(cluster.get_status()["can_lose"], 1);
    cluster.kill_node(1);
    assert!(cluster.scan_all() == records);
}

#[test]
fn deleted_keys_are_reclaimed_once_every_node_is_up_and_do_not_return() {
    let mut cluster = TestCluster::start_new(PROTOCOLS[3], 3);
    let build_large_record = |number| (build_record(number).0, [b'x'; 16_000][..].into());
    cluster.put_all(&Vec::from_iter((0..900).map(build_large_record)));
    let get_store_size = |id| std::fs::metadata(cluster.get_path(&format!("node-{id}/store"))).unwrap().len();
    // A node that was slow to answer has fewer copies until a balance round.
    wait_until(|| (0..3).map(get_store_size).all(|size| size > 8 << 20));
    cluster.kill_node(2);
    cluster
        .run_script("for digit in 0 1 2 3 4 5 6 7 8 9; do $R del --prefix $digit --timeout 60s; done")
        .assert_exit_code(0);
    cluster.start_node(2);
    wait_until(|| get_loads(&cluster) == [0; 3]);
    let get_store_size = |id| std::fs::metadata(cluster.get_path(&format!("node-{id}/store"))).unwrap().len();
    wait_until(|| (0..3).map(get_store_size).all(|size| size < 8 << 20));
    cluster.kill_all();
    cluster.start_all();
    assert_eq!(cluster.scan_all(), []);
    let records = cluster.put_records(10);
    assert_eq!(cluster.scan_all(), records);
}

#[test]
fn after_two_lost_disks_nothing_is_read_until_recover_which_lists_the_lost_keys() {
    let mut cluster = TestCluster::start_new(WITHOUT_ROUNDS, 4);
    // With every node up, the first to answer would get the copies, so their placement would depend on the load.
    cluster.kill_node(3);
    let records = cluster.put_records(2000);
    // This gives node 3 a stub of every entry that it does not hold, and the disks that are lost next an incarnation.
    for id in [3, 0, 1] {
        replace_disks(&mut cluster, &[id]);
        wait_until(|| cluster.get_status()["can_lose"] == 1);
    }
    replace_disks(&mut cluster, &[0, 1]);
    cluster.run(&format!("get {} --timeout 300ms", records[0].0)).assert_exit_code(3);
    cluster.run("recover").assert_rejects("--accept-loss");
    cluster.kill_node(2);
    assert!(
        cluster.run("recover --accept-loss --timeout 100ms").assert_exit_code(3).stderr.contains("node 2 does not")
    );
    cluster.start_node(2);

    let mut command = cluster.directory.start("recover --accept-loss --timeout 60s");
    let mut output = command.wait_for_line("-") + "\n";
    command.child.kill().unwrap();
    output += &command.read_remaining_output();
    cluster.kill_node(0);
    cluster.start_node(0);
    output += &cluster.run("recover --accept-loss --timeout 60s").assert_exit_code(0).stdout;

    let is_listed = |(key, _): &Record| output.lines().any(|line| line == key.to_string());
    let (lost, surviving): (Vec<_>, Vec<_>) = records.into_iter().partition(is_listed);
    assert!(cluster.scan_all() == surviving);
    // One report lists at most 256 keys.
    assert!((257..1500).contains(&lost.len()), "{} keys are listed", lost.len());
    assert_eq!(cluster.get_status()["can_lose"], 1);
    assert_eq!(cluster.run("recover --accept-loss").assert_exit_code(0).stdout, "");
    cluster.put_all(&lost);
    assert_eq!(cluster.scan_all().len(), 2000);
}

#[test]
fn a_moulinette_with_one_copy_recovers_and_rp_star_has_no_such_command() {
    let mut cluster = TestCluster::start_new("moulinette --redundancy 1 --interval 1h", 2);
    cluster.put_records(100);
    let surviving_count = cluster.get_record_counts()[0];
    replace_disks(&mut cluster, &[1]);
    cluster.run("scan --timeout 300ms").assert_exit_code(3);
    cluster.run("recover --accept-loss --timeout 60s").assert_exit_code(0);
    assert_eq!(cluster.scan_all().len() as u64, surviving_count);
    TestCluster::init("rp-c", 1).run("recover --accept-loss").assert_rejects("does not support");
}
