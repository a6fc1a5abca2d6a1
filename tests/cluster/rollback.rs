//! Stores and settings that are damaged or out of date, and administrative commands that fail half-way.

use super::test_cluster::{CLUSTER_DIRECTORY, PROTOCOLS, TestCluster, find_free_ports};
use crate::support::wait_until;

const OLD_COPY: &str = "its store is an old copy";

fn copy_store(cluster: &TestCluster, id: usize) -> Vec<u8> {
    std::fs::read(cluster.get_path(&format!("node-{id}/store"))).unwrap()
}

fn write_store(cluster: &TestCluster, id: usize, bytes: &[u8]) {
    std::fs::write(cluster.get_path(&format!("node-{id}/store")), bytes).unwrap();
}

#[test]
fn a_store_whose_last_sectors_are_damaged_after_a_kill_is_refused() {
    let mut cluster = TestCluster::start_new("rp-c", 1);
    let records = cluster.put_records(1200);
    cluster.kill_all();
    // The store must protect itself.
    std::fs::remove_file(cluster.get_path("node-0.position")).unwrap();
    let intact = copy_store(&cluster, 0);
    let last_sector = intact.iter().rposition(|&byte| byte != 0).unwrap() / 512;
    for (sector_count, fill) in [(1, 0), (1, 0xa5), (8, 0), (30, 0)] {
        let mut damaged = intact.clone();
        damaged[(last_sector + 1 - sector_count) * 512..].iter_mut().take(sector_count * 512).for_each(|it| *it = fill);
        write_store(&cluster, 0, &damaged);
        cluster.run("node 0").assert_rejects("its store is corrupt");
    }
    write_store(&cluster, 0, &intact);
    cluster.start_all();
    assert!(cluster.scan_all() == records);
}

#[test]
fn an_old_copy_of_a_bucket_is_refused_after_the_whole_cluster_was_stopped() {
    let mut cluster = TestCluster::start_new(PROTOCOLS[1], 3);
    cluster.run("put key old --timeout 60s").assert_exit_code(0);
    let position_file = cluster.get_path("node-0.position");
    let old_store = copy_store(&cluster, 0);
    let old_position = std::fs::read(&position_file).unwrap();
    cluster.put_records(300);
    wait_until(|| cluster.get_record_counts().iter().skip(1).any(|&count| count > 0));
    // After the split, nodes 1 and 2 log nothing but their peers' positions.
    for value in 0..3 {
        let witness_stores = [1, 2].map(|id| (id, copy_store(&cluster, id)));
        cluster.connect().put("0", [value]).unwrap();
        wait_until(|| witness_stores.iter().all(|(id, store)| copy_store(&cluster, *id) != *store));
    }
    cluster.kill_all();
    let current_store = copy_store(&cluster, 0);

    write_store(&cluster, 0, &old_store);
    cluster.run("node 0").assert_rejects(OLD_COPY);

    // As after the restore of a whole host, where only the peers know.
    std::fs::write(&position_file, old_position).unwrap();
    cluster.start_node(2);
    assert!(cluster.run("node 0").assert_exit_code(2).stderr.contains("which node 2 has recorded"));

    // On a new host it waits for a peer, however long that takes.
    cluster.kill_all();
    std::fs::remove_file(&position_file).unwrap();
    let mut node = cluster.directory.start("node 0");
    node.wait_for_line("is up");
    assert!(
        cluster
            .run("get key --timeout 1s")
            .assert_exit_code(3)
            .stderr
            .contains("node 0 is starting, and waits for nodes 1, 2")
    );
    cluster.start_node(1);
    assert_eq!(node.child.wait().unwrap().code(), Some(2));

    write_store(&cluster, 0, &current_store);
    cluster.kill_all();
    cluster.start_all();
    assert_eq!(cluster.scan_all().len(), 302);
}

#[test]
fn a_node_restarts_while_all_its_peers_are_down() {
    let mut cluster = TestCluster::start_new("rp-c", 3);
    let records = cluster.put_records(10);
    cluster.kill_all();
    cluster.start_node(0);
    assert!(cluster.scan_all() == records);
}

#[test]
fn an_old_copy_of_a_cl_is_set_aside_and_the_cl_catches_up() {
    let mut cluster = TestCluster::start_new(PROTOCOLS[3], 3);
    cluster.run("put key old --timeout 60s").assert_exit_code(0);
    let old_store = copy_store(&cluster, 0);
    cluster.kill_node(2);
    cluster.run("put key new --timeout 60s").assert_exit_code(0);
    std::thread::sleep(std::time::Duration::from_millis(600));
    cluster.kill_all();
    write_store(&cluster, 0, &old_store);
    // Nodes 0 and 2 are a read quorum in which neither store has the new value.
    [2, 1, 0].into_iter().for_each(|id| cluster.start_node(id));
    wait_until(|| cluster.get_path("node-0/store.before-1").exists() && cluster.get_status()["can_lose"] == 1);
    cluster.kill_node(1);
    assert_eq!(cluster.connect().get("key").unwrap(), Some("new".into()));
}

#[test]
fn an_earlier_list_of_nodes_is_refused() {
    for protocol in [PROTOCOLS[1], PROTOCOLS[3]] {
        let mut cluster = TestCluster::init(protocol, 3);
        let earlier_settings = std::fs::read_to_string(cluster.get_path("cluster.toml")).unwrap();
        (0..2).for_each(|_| _ = cluster.run("add-node").assert_exit_code(0));
        [0, 2, 3, 4].into_iter().for_each(|id| cluster.start_node(id));
        cluster.put_records(10);
        cluster.kill_all();
        cluster.edit_settings(|_| earlier_settings);
        cluster.run("node 0").assert_rejects("its list of nodes has 3, but the cluster has at least 5");
        cluster.run("add-node").assert_rejects("cluster.toml is out of date");
        if protocol == PROTOCOLS[3] {
            // It has never run with the new list.
            cluster.run("node 1").assert_rejects("cluster.toml is out of date");
        }
    }
}

#[test]
fn a_failed_or_killed_init_or_add_node_leaves_nothing_in_the_way() {
    let cluster = TestCluster::init("rp-c", 1);
    let init = format!("init new/cluster --protocol rp-c --nodes 2 --port {}", find_free_ports());
    let list_files = || cluster.run_script("find . | sort").stdout;
    let files = list_files();
    for command in [&init, "add-node"] {
        cluster.run_script(&format!("trap '' XFSZ; ulimit -f 0; $R {command} 2>/dev/null")).assert_exit_code(2);
        assert_eq!(list_files(), files);
    }

    // The files of a command that is killed just before its commit.
    cluster.run(&init).assert_exit_code(0);
    cluster.run_script("cd new/cluster; mv cluster.toml .cluster.toml.pending; rm *.position").assert_exit_code(0);
    cluster.run(&init).assert_exit_code(0);
    let script =
        "cp cluster.toml old; $R add-node --cluster .; mv cluster.toml .cluster.toml.pending; mv old cluster.toml";
    cluster.run_script(&format!("cd {CLUSTER_DIRECTORY}; {script}; rm node-1.position")).assert_exit_code(0);
    cluster.run("add-node").assert_exit_code(0).assert_prints("Added node 1");
}

#[test]
fn a_rotated_key_keeps_the_data_and_locks_the_old_key_out() {
    let mut cluster = TestCluster::start_new(PROTOCOLS[3], 2);
    let records = cluster.put_records(20);
    let mut running_client = cluster.connect();
    for _ in 0..2 {
        cluster.run_script(&format!("mkdir -p old; cp -p {CLUSTER_DIRECTORY}/cluster.* old")).assert_exit_code(0);
        cluster.run("rotate-key").assert_exit_code(0);
        assert!(cluster.scan_all() == records);
        assert_eq!(running_client.get(records[0].0.bytes()).unwrap().as_ref(), Some(&records[0].1));
        wait_until(|| cluster.run("scan --cluster old --timeout 200ms").code == 3);
    }
    cluster.kill_all();
    cluster.run("add-node").assert_exit_code(0);
    (0..3).for_each(|id| cluster.start_node(id));
    assert!(cluster.scan_all() == records);
}

#[test]
fn a_store_shrinks_soon_after_its_records_are_deleted() {
    let cluster = TestCluster::start_new("rp-c", 1);
    let mut client = cluster.connect();
    let get_store_size = || std::fs::metadata(cluster.get_path("node-0/store")).unwrap().len();
    (0..=255).for_each(|byte| client.put([byte], [byte; 60_000]).unwrap());
    assert!(get_store_size() > 14 << 20);
    (0..=255).for_each(|byte| assert!(client.delete([byte]).unwrap()));
    wait_until(|| get_store_size() < 8 << 20);
}
