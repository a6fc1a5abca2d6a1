//! `rpstar backup`, `restore` and `del --prefix`.

use super::test_cluster::{PROTOCOLS, TestCluster, generate_binary_records};
use crate::support::wait_until;
use serde_json::json;
use std::os::unix::fs::PermissionsExt;

fn list_files(cluster: &TestCluster) -> Vec<String> {
    let entries = cluster.directory.path().read_dir().unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// Returns the bytes of a backup of `cluster`, which is left in the file `backup`.
fn create_backup(cluster: &TestCluster) -> Vec<u8> {
    cluster.run("backup backup --timeout 60s").assert_exit_code(0).assert_prints("Backed up ");
    std::fs::read(cluster.directory.path().join("backup")).unwrap()
}

#[test]
fn any_bytes_survive_backup_and_restore_between_protocols_and_sizes() {
    let records = generate_binary_records();
    let source = TestCluster::start_new(PROTOCOLS[0], 3);
    source.put_all(&records);
    let mut backup = create_backup(&source);
    assert_eq!(source.directory.path().join("backup").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for (protocol, node_count) in [(PROTOCOLS[3], 3), (PROTOCOLS[2], 5), ("rp-c", 1)] {
        let target = TestCluster::start_new(protocol, node_count);
        let output = target.directory.write("input", &backup).run("restore input --json --timeout 60s");
        assert_eq!(output.assert_exit_code(0).parse_json(), json!({"records": records.len()}));
        assert!(target.scan_all() == records, "{protocol}");
        backup = create_backup(&target);
    }
}

#[test]
fn a_backup_during_writes_and_splits_holds_every_earlier_write() {
    let cluster = TestCluster::start_new(PROTOCOLS[1], 8);
    let records = cluster.put_records(300);
    let _writer = cluster.directory.start("bench put --keys 600 --requests 1000000 --in-flight 4");
    wait_until(|| cluster.get_record_counts().iter().sum::<u64>() > 300);
    let target = TestCluster::start_new("rp-c", 1);
    target.directory.write("backup", create_backup(&cluster)).run("restore backup --timeout 60s").assert_exit_code(0);
    assert!(target.scan_all()[..300] == records);
}

#[test]
fn a_failed_or_killed_backup_keeps_the_previous_file_and_a_repeat_cleans_up() {
    let mut cluster = TestCluster::start_new("rp-c", 1);
    cluster.put_records(500);
    let previous = create_backup(&cluster);
    cluster.run_script("ulimit -f 1; $R backup backup").assert_rejects("cannot write \"backup\"");
    cluster.run("backup /dev/null").assert_rejects("must name a regular file");
    cluster.kill_all();
    cluster.run("backup backup --timeout 100ms").assert_exit_code(3);
    assert_eq!(list_files(&cluster), ["backup", "rpstar-cluster"]);
    let stalled = cluster.directory.start("backup backup --timeout 60s");
    wait_until(|| list_files(&cluster).len() == 3);
    drop(stalled);
    assert!(std::fs::read(cluster.directory.path().join("backup")).unwrap() == previous);
    cluster.start_all();
    assert!(create_backup(&cluster) == previous);
    assert_eq!(list_files(&cluster), ["backup", "rpstar-cluster"]);
}

#[test]
fn a_truncated_damaged_or_foreign_file_is_refused_before_anything_is_loaded() {
    let [source, target] = [(); 2].map(|()| TestCluster::start_new("rp-c", 1));
    source.put_records(3);
    let backup = create_backup(&source);
    let restore = |bytes: &[u8]| target.directory.write("input", bytes).run("restore input");
    for offset in (0..backup.len()).step_by(3) {
        let mut flipped = backup.clone();
        flipped[offset] ^= 1;
        restore(&flipped).assert_rejects("cannot restore \"input\"");
        restore(&backup[..offset]).assert_rejects(if offset < 13 { "it is not a backup" } else { "it is truncated" });
    }
    restore(&[&backup[..], b"x"].concat()).assert_rejects("it is damaged");
    restore(&[&backup[..13], &[2], &backup[14..]].concat()).assert_rejects("it has format 2");
    restore(b"{\"key\": \"a\", \"value\": \"1\"}\n").assert_rejects("`rpstar load` reads JSON Lines");
    assert_eq!(target.scan_all(), []);
}

#[test]
fn restore_refuses_a_cluster_with_other_records_and_changes_nothing() {
    let cluster = TestCluster::start_new("rp-c", 1);
    cluster.run_script("$R put a 1; $R put b 2; $R backup backup; $R del a").assert_exit_code(0);
    for (script, key, expected) in [("$R put b 3", "b", "b\t3\n"), ("$R del b; $R put c 4", "c", "c\t4\n")] {
        cluster.run_script(script).assert_exit_code(0);
        cluster
            .run("restore backup")
            .assert_rejects(&format!("needs an empty cluster, but this one holds a value of `{key}`"));
        assert_eq!(cluster.run("scan").stdout, expected);
    }
}

#[test]
fn a_restore_is_finished_by_a_repeat_after_kill_9_of_the_command_or_of_the_nodes() {
    let source = TestCluster::start_new("rp-c", 1);
    source.run("bench put --keys 10000 --value-size 8 --timeout 60s").assert_exit_code(0);
    let backup = create_backup(&source);
    for (protocol, kills_nodes) in [("rp-c --bucket-capacity 2000", true), (PROTOCOLS[3], false)] {
        let mut target = TestCluster::start_new(protocol, 3);
        let restore = target.directory.write("backup", &backup).start("restore backup");
        let mut client = target.connect();
        wait_until(|| client.get("~bench:000000001").unwrap().is_some());
        if kills_nodes {
            target.kill_all();
        }
        drop(restore);
        target.start_all();
        target.run("restore backup --timeout 60s").assert_exit_code(0).assert_prints("Restored 10,000 records.");
        assert!(create_backup(&target) == backup, "{protocol}");
    }
}

#[test]
fn a_restore_resumes_after_a_full_file_has_grown() {
    let source = TestCluster::start_new("rp-c", 1);
    let records = source.put_records(2000);
    let mut target = TestCluster::start_new(PROTOCOLS[1], 1);
    let output = target.directory.write("backup", create_backup(&source)).run("restore backup").assert_exit_code(1);
    assert!(
        output.stderr.contains("the file is full") && output.stderr.contains("800 records were restored"),
        "{output:?}"
    );
    for id in 1..8 {
        target.run("add-node").assert_exit_code(0);
        target.start_node(id);
    }
    // Otherwise one half of the file can take every spare while the other waits to ask again, and then fills up.
    wait_until(|| target.get_record_counts().iter().all(|&count| count <= 200));
    wait_until(|| target.run("restore backup --timeout 60s").code == 0);
    assert!(target.scan_all() == records);
}

/// In key order, 4 buckets would be full at 1,100 records: 100 in each of 3, and 800 in the last.
#[test]
fn a_restore_fills_the_buckets_evenly() {
    let source = TestCluster::start_new("rp-c", 1);
    source.put_records(1500);
    let target = TestCluster::start_new(PROTOCOLS[1], 4);
    target.directory.write("backup", create_backup(&source)).run("restore backup --timeout 60s").assert_exit_code(0);
    wait_until(|| target.get_record_counts().iter().all(|&count| count > 100));
}

#[test]
fn del_with_a_prefix_deletes_exactly_those_keys() {
    for (protocol, node_count) in PROTOCOLS.into_iter().zip([4, 4, 5, 3]) {
        let cluster = TestCluster::start_new(protocol, node_count);
        let mut records = cluster.put_records(600);
        records.retain(|(key, _)| !key.bytes().starts_with(b"4"));
        let output = cluster.run("del --prefix 4 --json --timeout 60s").assert_exit_code(0);
        assert_eq!(output.parse_json(), json!({"deleted": 600 - records.len()}), "{protocol}");
        cluster.run("del --prefix 4 --timeout 60s").assert_exit_code(0).assert_prints("Deleted 0 records.");
        cluster.run("del --prefix=").assert_rejects("`--prefix` is empty");
        cluster.run("del 5 --prefix 5").assert_rejects("cannot be used with");
        assert!(cluster.scan_all() == records, "{protocol}");
    }
}

#[test]
fn del_with_a_prefix_reports_an_unavailable_range_and_is_finished_by_a_repeat() {
    let mut cluster = TestCluster::start_new(PROTOCOLS[1], 2);
    cluster.run("bench put --keys 300 --timeout 60s").assert_exit_code(0);
    wait_until(|| cluster.get_record_counts()[1] > 0);
    cluster.run("put kept 1").assert_exit_code(0);
    cluster.kill_node(1);
    let output = cluster.run("del --prefix ~ --timeout 700ms").assert_exit_code(3);
    assert!(output.stderr.contains("records were deleted. Run the command again"), "{output:?}");
    // Dropping the process sends it SIGKILL.
    drop(cluster.directory.start("del --prefix ~"));
    cluster.start_all();
    cluster.run("del --prefix ~ --timeout 60s").assert_exit_code(0);
    assert_eq!(cluster.run("scan").stdout, "kept\t1\n");
}
