//! The client commands.

use super::test_cluster::{PROTOCOLS, TestCluster};
use crate::support::RPSTAR;
use rpstar_runtime::RequestError;
use serde_json::json;
use std::process::Command;

#[test]
fn put_get_del_and_scan_work_on_every_protocol() {
    for protocol in PROTOCOLS {
        let cluster = TestCluster::start_new(protocol, 3);
        ["a 1", "ab 2", "ab~ 3", "ac -4", "b 5"]
            .iter()
            .for_each(|record| _ = cluster.run(&format!("put {record}")).assert_exit_code(0));
        assert_eq!(cluster.run("get ac").assert_exit_code(0).stdout, "-4");
        assert_eq!(cluster.run("get ab --json").parse_json(), json!({"key": "ab", "value": "2"}));
        cluster.run("del b").assert_exit_code(0);
        assert_eq!(cluster.run("get b").assert_exit_code(1).stdout, "");
        let scans = [
            ("", "a\t1\nab\t2\nab~\t3\nac\t-4\n"),
            ("--after a --through ab~", "ab\t2\nab~\t3\n"),
            ("--prefix ab", "ab\t2\nab~\t3\n"),
            ("--prefix a --after a --limit 1 --json", "{\"key\":\"ab\",\"value\":\"2\"}\n"),
            ("--after b --through a", ""),
            ("--after ab~ --termination probabilistic --quiet 500ms", "ac\t-4\n"),
        ];
        for (flags, expected) in scans {
            assert_eq!(
                cluster.run(&format!("scan {flags}")).assert_exit_code(0).stdout,
                expected,
                "{protocol} {flags}"
            );
        }
    }
}

#[test]
fn a_conditional_put_holds_its_condition_or_is_refused() {
    let cluster = TestCluster::start_new("rp-c", 1);
    let requests = [("put a 1 --if-present", 1), ("put a 2 --if-absent", 0), ("put a 3 --if-absent", 1), ("del b", 1)];
    requests.into_iter().for_each(|(request, code)| _ = cluster.run(request).assert_exit_code(code));
    assert_eq!(cluster.run("get a").stdout, "2");
    TestCluster::start_new("moulinette", 1).run("put a 1 --if-absent").assert_rejects("needs consensus");
}

#[test]
fn a_key_or_value_that_is_too_long_is_refused() {
    let cluster = TestCluster::init("rp-c", 1);
    cluster.run(&format!("put {} v", "k".repeat(257))).assert_rejects("a key has at most 256 bytes, but this has 257");
    cluster.run(&format!("put k {}", "v".repeat(65_537))).assert_rejects("a value has at most 65536 bytes");
    assert!(matches!(cluster.connect().get([0; 257]), Err(RequestError::KeyTooLong(257))));
}

#[test]
fn get_prints_a_value_byte_for_byte_into_a_pipe() {
    let cluster = TestCluster::start_new("rp-c", 1);
    cluster.connect().put("k", b"\x1b[31m\xff").unwrap();
    assert_eq!(
        Command::new(RPSTAR).args(["get", "k"]).current_dir(cluster.directory.path()).output().unwrap().stdout,
        b"\x1b[31m\xff"
    );
}

#[test]
fn put_reads_a_value_from_standard_input_up_to_the_limit() {
    let cluster = TestCluster::start_new("rp-c", 1);
    let value = [b"\xff\r\n".repeat(21_845), b"\n".to_vec()].concat();
    cluster.directory.write("value", &value).write("too-long", [&value[..], b"x"].concat());
    cluster.run_script("$R put k - < value").assert_exit_code(0);
    cluster.run_script("$R put k - < too-long").assert_rejects("at most 65536 bytes, but standard input has more");
    cluster.run_script("$R get k | cmp - value").assert_exit_code(0);
}

#[test]
fn one_shot_clients_overflow_the_callers_table_and_all_are_served() {
    const CALLERS: usize = 32;
    let mut cluster = TestCluster::init("rp-c", 1);
    cluster.edit_settings(|text| format!("callers = {CALLERS}\n{text}"));
    cluster.start_all();
    let mut long_lived = cluster.connect();
    for number in 0..10 * CALLERS {
        cluster.run(&format!("put {number} one-shot --if-absent")).assert_exit_code(0);
        // Often enough to stay in the table, and then so seldom that it is evicted.
        if number < CALLERS || number % (3 * CALLERS) == 0 {
            long_lived.put(format!("long {number}"), "lived").unwrap();
        }
    }
    assert_eq!(cluster.scan_all().len(), 11 * CALLERS + 3);
}

#[test]
fn bench_reads_what_it_wrote_under_its_own_prefix() {
    let cluster = TestCluster::start_new(PROTOCOLS[1], 8);
    for (work, records) in [("put", 500), ("get", 500), ("scan --requests 20", 2000)] {
        assert_eq!(
            cluster.run(&format!("bench {work} --keys 500 --in-flight 32 --json")).assert_exit_code(0).parse_json()["records"],
            records
        );
    }
    assert_eq!(cluster.run("scan --prefix ~bench:").stdout.lines().count(), 500);
    assert_eq!(cluster.scan_all().len(), 500);
}
