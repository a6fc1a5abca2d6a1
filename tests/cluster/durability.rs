//! An acknowledged write survives, and a store that cannot be trusted is not used.

use super::test_cluster::{CLUSTER_DIRECTORY, PROTOCOLS, TestCluster, build_put, build_record};
use crate::support::{BackgroundProcess, RPSTAR};
use rpstar_runtime::Event;
use rustix::process::Signal;
use std::process::Command;
use std::time::Duration;

#[test]
fn kill_9_of_any_or_all_nodes_during_splits_and_rounds_loses_nothing() {
    const RECORD_COUNT: usize = 1200;
    for (protocol, nodes) in PROTOCOLS.into_iter().zip([10, 10, 16, 4]) {
        let mut cluster = TestCluster::start_new(protocol, nodes);
        let mut rng = fastrand::Rng::with_seed(1);
        let mut client = cluster.connect();
        let mut unsent = 0..RECORD_COUNT;
        let mut acknowledged = 0;
        while acknowledged < RECORD_COUNT {
            unsent
                .by_ref()
                .take(24 - client.in_flight())
                .for_each(|it| _ = client.submit(build_put(build_record(it))).unwrap());
            let event = client.next_event().unwrap();
            assert!(matches!(event, Some(Event::Done(_, Ok(_)))), "{protocol}: {event:?}");
            acknowledged += 1;
            match acknowledged % 200 {
                // The first split starts at this record count.
                0 => cluster.kill_all(),
                10 | 50 | 120 => cluster.kill_node(rng.usize(..nodes.min(acknowledged / 100 + 2))),
                _ => {}
            }
            cluster.start_all();
        }
        let mut expected = Vec::from_iter((0..RECORD_COUNT).map(build_record));
        expected.sort();
        assert!(cluster.scan_all() == expected, "{protocol}");
        assert!(cluster.get_record_counts().iter().filter(|&&records| records > 0).count() >= 3, "{protocol}");
    }
}

#[test]
fn the_log_compacts() {
    let mut cluster = TestCluster::start_new("rp-c", 1);
    let mut client = cluster.connect();
    (0..=255).cycle().take(512).for_each(|byte| client.put("k", [byte; 60_000]).unwrap());
    cluster.kill_all();
    assert!(std::fs::metadata(cluster.get_path("node-0/store")).unwrap().len() < 10 << 20);
    cluster.start_all();
    assert_eq!(client.get("k").unwrap().unwrap().bytes(), [255; 60_000]);
}

#[test]
fn a_node_that_cannot_write_stops_acknowledging() {
    let mut cluster = TestCluster::init("rp-c", 1);
    let script = format!("ulimit -f 200; exec {RPSTAR} node 0 2>log");
    let mut node =
        BackgroundProcess::start(Command::new("sh").args(["-c", &script]).current_dir(cluster.directory.path()));
    node.wait_for_line("is up");
    let mut client = cluster.connect();
    client.set_timeout(Duration::from_secs(2));
    let acknowledged = (0..100).take_while(|number| client.put(number.to_string(), [0; 10_000]).is_ok()).count();
    assert!((1..100).contains(&acknowledged));
    assert_eq!(node.child.wait().unwrap().code(), Some(2));
    assert!(cluster.directory.read("log").contains("its store cannot be read or written"));
    cluster.start_all();
    assert_eq!(cluster.scan_all().len(), acknowledged);
}

#[test]
fn a_store_that_is_locked_corrupt_foreign_newer_or_missing_is_refused() {
    let mut cluster = TestCluster::start_new("rp-c", 2);
    cluster.run("put key sentinel").assert_exit_code(0);
    cluster.run("node 0").assert_rejects("its store is locked by another process");
    cluster.kill_all();
    let file = cluster.get_path("node-0/store");
    let original = std::fs::read(&file).unwrap();
    let offset = original.windows(8).position(|bytes| bytes == b"sentinel").unwrap();
    let cases = [
        ([&original[..offset], b"P", &original[offset + 1..]].concat(), "its store is corrupt at byte"),
        (original[..offset].to_vec(), "its store is corrupt at byte"),
        (Vec::new(), "its store is corrupt at byte 0"),
        ([&original[..12], &[3], &original[13..]].concat(), "its store has format 3"),
        (std::fs::read(cluster.get_path("node-1/store")).unwrap(), "its store was made for another node"),
    ];
    for (bytes, message) in cases {
        std::fs::write(&file, &bytes).unwrap();
        cluster.run("node 0").assert_rejects(message);
        assert_eq!(std::fs::read(&file).unwrap(), bytes);
    }
    std::fs::remove_file(&file).unwrap();
    ["node 0", "up"].into_iter().for_each(|command| cluster.run(command).assert_rejects("its store is missing"));
    assert!(!file.exists());
}

#[test]
fn init_never_overwrites_a_cluster_or_its_remaining_files() {
    let cluster = TestCluster::init("rp-c", 1);
    let key = std::fs::read(cluster.get_path("cluster.key")).unwrap();
    cluster.run(&format!("init {CLUSTER_DIRECTORY} --protocol rp-n --nodes 1")).assert_rejects("never overwritten");
    std::fs::remove_file(cluster.get_path("cluster.toml")).unwrap();
    cluster.run("up").assert_rejects("never overwritten");
    assert_eq!(std::fs::read(cluster.get_path("cluster.key")).unwrap(), key);
}

/// A program that replaces one disk after another relies on this.
#[test]
fn a_late_reply_to_an_earlier_status_request_is_ignored() {
    let mut cluster = TestCluster::start_new("moulinette", 3);
    let mut client = cluster.connect();
    cluster.signal_node(0, Signal::STOP);
    client.get_status(Duration::from_millis(1)).unwrap();
    cluster.signal_node(0, Signal::CONT);
    // The node answers in order, so its late reply is now queued at `client`.
    assert!(cluster.connect().get_status(Duration::from_secs(60)).unwrap()[0].is_some());
    cluster.kill_node(0);
    assert!(client.get_status(Duration::from_millis(200)).unwrap()[0].is_none());
}
