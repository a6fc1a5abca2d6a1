//! An RP\* file reuses the servers of its empty buckets, and gives up servers, while clients run.

use super::operations::{get_role, run_with_clients};
use super::test_cluster::{TestCluster, build_put};
use crate::support::wait_until;
use rpstar_runtime::{Event, Key, Operation, Outcome, Write, WriteKind};

fn count_role(cluster: &TestCluster, role: &str) -> usize {
    cluster.get_status()["nodes"].as_array().unwrap().iter().filter(|node| node["role"] == role).count()
}

/// Without merges, the last bucket would end up alone with all the keys, and no server would become a spare.
#[test]
fn a_queue_runs_on_a_few_nodes_and_its_empty_buckets_become_spares() {
    const STEP: usize = 10;
    const QUEUE_LEN: usize = 150;
    let format_key = |number: usize| Key::from(&format!("{number:05}")[..]);
    for (protocol, node_count) in [("rp-n", 4), ("rp-c", 4), ("rp-s", 5)] {
        let cluster = TestCluster::start_new(&format!("{protocol} --bucket-capacity 100"), node_count);
        let mut client = cluster.connect();
        let mut stale_client = cluster.connect();
        for first in (0..1500).step_by(STEP) {
            for number in first..first + STEP {
                client.submit(build_put((format_key(number), "0".into()))).unwrap();
                if let Some(oldest) = number.checked_sub(QUEUE_LEN) {
                    client
                        .submit(Operation::Write(Write { key: format_key(oldest), kind: WriteKind::Delete }))
                        .unwrap();
                }
            }
            while let Some(event) = client.next_event().unwrap() {
                assert!(matches!(event, Event::Done(_, Ok(Outcome::Done))), "{protocol} at {first}: {event:?}");
            }
            if first % 230 == 0 {
                assert_eq!(stale_client.get(format_key(first).bytes()).unwrap(), Some("0".into()));
            }
        }
        assert_eq!(
            Vec::from_iter(cluster.scan_all().into_iter().map(|(key, _)| key)),
            Vec::from_iter((1350..1500).map(format_key))
        );
        wait_until(|| count_role(&cluster, "bucket") > 1);
        cluster.run("del --prefix 0").assert_exit_code(0);
        wait_until(|| count_role(&cluster, "bucket") == 1 && count_role(&cluster, "spare") == 3);
    }
}

#[test]
fn every_node_but_one_can_be_removed_while_clients_run() {
    for (protocol, removed_ids) in [("rp-n", &[1, 0, 3][..]), ("rp-c", &[0, 2, 1]), ("rp-s", &[1, 0])] {
        let mut cluster = TestCluster::start_new(&format!("{protocol} --bucket-capacity 200"), 4);
        let records = cluster.put_records(450);
        run_with_clients(&mut cluster, |cluster| {
            for &id in removed_ids {
                // The root moves only to a spare, and an overfull bucket may take one first.
                for added_id in [4, 5].into_iter().filter(|_| protocol == "rp-s" && id == 1) {
                    cluster.run("add-node").assert_exit_code(0);
                    cluster.start_node(added_id);
                }
                cluster.run(&format!("remove-node {id} --timeout 60s")).assert_exit_code(0);
                assert_eq!(cluster.wait_for_node_exit(id), Some(0));
                assert_eq!(get_role(cluster, id), "retired");
            }
        });
        cluster.kill_all();
        let node_count = cluster.open().settings().nodes.len();
        (0..node_count).filter(|id| !removed_ids.contains(id)).for_each(|id| cluster.start_node(id));
        assert!(cluster.scan_all()[..records.len()] == records, "{protocol}");
        cluster.run("put key value --timeout 60s").assert_exit_code(0);
        cluster.run("status").assert_exit_code(0);
    }
}

#[test]
fn a_removal_is_refused_if_the_rest_cannot_hold_the_data_and_is_finished_by_a_repeat() {
    let mut cluster = TestCluster::start_new("rp-c --bucket-capacity 10", 2);
    let mut client = cluster.connect();
    let keys = (0..11).map(|number| format!("m{number:02}")).chain((0..25).map(|number| format!("z{number}")));
    keys.for_each(|key| client.put(key, "0").unwrap());
    wait_until(|| count_role(&cluster, "bucket") == 2);
    (0..20).for_each(|number| client.put(format!("a{number}"), "0").unwrap());
    for id in [0, 1] {
        cluster.run(&format!("remove-node {id} --timeout 200ms")).assert_rejects("no other node has room");
    }
    cluster.run("del --prefix a").assert_exit_code(0);
    cluster.run("del --prefix z").assert_exit_code(0);
    let records = cluster.scan_all();
    cluster.kill_node(1);
    assert!(cluster.run("remove-node 0 --timeout 200ms").stderr.contains("node 1 does not answer"));
    cluster.start_node(1);
    let command = cluster.directory.start("remove-node 0 --timeout 60s");
    wait_until(|| count_role(&cluster, "bucket") < 2);
    drop(command);
    cluster.kill_node(1);
    cluster.start_node(1);
    cluster.run("remove-node 0 --timeout 60s").assert_exit_code(0);
    assert!(cluster.scan_all() == records);
}
