//! `rpstar gateway`, through raw sockets and through real Redis clients.

use super::test_cluster::{PROTOCOLS, TestCluster};
use crate::support::{BackgroundProcess, is_installed, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::Command;

/// Returns the process and the address that it listens at.
fn start_gateway(cluster: &TestCluster, flags: &str) -> (BackgroundProcess, String) {
    let mut gateway = cluster.directory.start(&format!("gateway --json {flags}"));
    let report: serde_json::Value = serde_json::from_str(&gateway.wait_for_line("address")).unwrap();
    (gateway, report["address"].as_str().unwrap().to_owned())
}

fn connect(cluster: &TestCluster) -> UnixStream {
    UnixStream::connect(cluster.get_path("gateway.sock")).unwrap()
}

/// Sends all of `requests` before it reads, and returns all replies.
fn exchange_bytes(cluster: &TestCluster, requests: &[u8]) -> String {
    let mut stream = connect(cluster);
    // After a protocol error the gateway closes the connection without reading the rest.
    let _ = stream.write_all(requests).and_then(|()| stream.shutdown(Shutdown::Write));
    let mut replies = Vec::new();
    let _ = stream.read_to_end(&mut replies);
    String::from_utf8(replies).unwrap()
}

/// Pipelines each request, and checks that the lines of its reply begin as expected. `|` separates them.
#[track_caller]
fn assert_replies(cluster: &TestCluster, exchanges: &[(&str, &str)]) {
    let encode_request = |(request, _): &(&str, &str)| {
        let strings = String::from_iter(request.split(' ').map(|word| format!("${}\r\n{word}\r\n", word.len())));
        format!("*{}\r\n{strings}", request.split(' ').count())
    };
    let replies = exchange_bytes(cluster, String::from_iter(exchanges.iter().map(encode_request)).as_bytes());
    let mut lines = replies.lines();
    for (request, expected) in exchanges {
        for expected in expected.split('|') {
            let line = lines.next().unwrap_or_default();
            let is_match = if expected.starts_with('-') { line.starts_with(expected) } else { line == expected };
            assert!(is_match, "{request:.40}: expected `{expected}`, but got `{line}`");
        }
    }
    assert_eq!(lines.next(), None);
}

#[test]
fn pipelined_commands_take_effect_and_reply_in_order_on_both_families() {
    for protocol in [PROTOCOLS[1], PROTOCOLS[3]] {
        let cluster = TestCluster::start_new(protocol, 3);
        let _gateway = start_gateway(&cluster, "--timeout 60s");
        let exchanges = [
            ("GET a", "$-1"),
            ("SET a 1", "+OK"),
            ("get a", "$1|1"),
            ("GET a", "$1|1"),
            ("SET a 2", "+OK"),
            ("SET ab 3", "+OK"),
            ("SET a* 4", "+OK"),
            ("SET b ", "+OK"),
            ("MGET a c b", "*3|$1|2|$-1|$0|"),
            ("EXISTS a a c", ":2"),
            ("SCAN 0 MATCH a*", "*2|$1|0|*3|$1|a|$2|a*|$2|ab"),
            ("SCAN 0 MATCH a\\**", "*2|$1|0|*1|$2|a*"),
            ("SCAN 0 MATCH a", "*2|$1|0|*1|$1|a"),
            ("DEL a a b c", ":2"),
            ("GET a", "$-1"),
            ("PING", "+PONG"),
            ("QUIT", "+OK"),
        ];
        assert_replies(&cluster, &exchanges);
        assert_eq!(cluster.run("scan").stdout, "a*\t4\nab\t3\n");
        let conditional = match protocol {
            _ if protocol == PROTOCOLS[3] => ["-ERR a conditional put needs consensus"; 4],
            _ => ["$-1", "+OK", "$-1", "+OK"],
        };
        let requests = ["SET n 1 XX", "SET n 2 NX", "SET n 3 nx", "SET n 4 XX"];
        assert_replies(&cluster, &Vec::from_iter(requests.into_iter().zip(conditional)));
    }
}

#[test]
fn an_unsupported_or_oversized_request_gets_an_error_and_changes_nothing() {
    let cluster = TestCluster::start_new("rp-c", 1);
    let _gateway = start_gateway(&cluster, "--timeout 60s");
    let exchanges = [
        ("SET a 1", "+OK"),
        ("SET a 2 EX 10", "-ERR syntax error"),
        ("SET a 2 NX XX", "-ERR syntax error"),
        ("SET a", "-ERR wrong number of arguments for 'set'"),
        ("EXPIRE a 1", "-ERR unknown command 'expire'"),
        ("A\r\n+OK", "-ERR unknown command 'a\\r\\n+ok'"),
        ("SELECT 1", "-ERR syntax error"),
        ("SCAN 0 MATCH *a", "-ERR syntax error"),
        ("SCAN 7", "-ERR invalid cursor"),
        (&format!("DEL a {}", "k".repeat(257)), "-ERR a key has at most 256 bytes"),
        (&format!("SET a {}", "v".repeat(65_537)), "-ERR a value has at most 65536 bytes"),
        ("MULTI", "-ERR transactions are not supported"),
        ("SET a 2", "-ERR transactions are not supported"),
        ("EXEC", "-EXECABORT"),
        ("GET a", "$1|1"),
    ];
    assert_replies(&cluster, &exchanges);
    let malformed = [
        ("*1\r\n".repeat(100_000), "expected a bulk string"),
        ("*3\r\n$3\r\nSET\r\n$1\r\na\r\n$1\r\n234\r\n".to_owned(), "expected a bulk string"),
        ("*-5\r\n".to_owned(), "invalid array length"),
        ("*99999999999\r\n".to_owned(), "a request has at most 4096 arguments"),
        (format!("*1\r\n$99999999999\r\n{}", "x".repeat(1 << 20)), "a request has at most 1048576 bytes"),
        ("SET a \"2 3\"\r\n".to_owned(), "quotes in an inline request"),
    ];
    for (request, message) in malformed {
        let replies = exchange_bytes(&cluster, format!("PING\r\n{request}SET a 2\r\n").as_bytes());
        assert!(replies.starts_with(&format!("+PONG\r\n-ERR Protocol error: {message}")), "{replies}");
    }
    assert_eq!(cluster.run("scan").stdout, "a\t1\n");
}

#[test]
fn an_unavailable_range_is_an_error_and_never_a_null() {
    let mut cluster = TestCluster::start_new("rp-c --bucket-capacity 2", 2);
    cluster.run_script("for key in a m z; do $R put $key 1; done").assert_exit_code(0);
    wait_until(|| cluster.get_record_counts() == [2, 1]);
    cluster.kill_node(1);
    let _gateway = start_gateway(&cluster, "--timeout 700ms");
    let exchanges = [
        ("GET z", "-UNAVAILABLE no answer for the range"),
        ("SET z 2", "-UNAVAILABLE not executed"),
        ("MGET a y", "-UNAVAILABLE no answer"),
        ("EXISTS x", "-UNAVAILABLE no answer"),
        ("DEL w", "-UNAVAILABLE no answer"),
        ("GET m", "$1|1"),
        ("SCAN 0", "-UNAVAILABLE no answer"),
    ];
    assert_replies(&cluster, &exchanges);
}

#[test]
fn a_pipeline_larger_than_the_socket_buffers_is_answered_in_full() {
    let cluster = TestCluster::start_new("rp-c", 1);
    let _gateway = start_gateway(&cluster, "--timeout 60s");
    let value = "v".repeat(200);
    let replies = exchange_bytes(&cluster, format!("SET k {value}\r\n{}", "GET k\r\n".repeat(100_000)).as_bytes());
    assert!(replies == format!("+OK\r\n{}", format!("$200\r\n{value}\r\n").repeat(100_000)));
}

#[test]
fn the_socket_is_private_connections_are_bounded_and_a_stale_socket_is_replaced() {
    let cluster = TestCluster::init("rp-c", 1);
    let path = cluster.get_path("gateway.sock");
    drop(start_gateway(&cluster, ""));
    assert!(path.exists());
    let (mut gateway, _) = start_gateway(&cluster, "--max-connections 1");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let first = connect(&cluster);
    assert_eq!(exchange_bytes(&cluster, b""), "-ERR max number of clients reached\r\n");
    cluster.run("gateway").assert_rejects("Address already in use");
    drop(first);
    wait_until(|| exchange_bytes(&cluster, b"PING\r\n") == "+PONG\r\n");
    kill_process(Pid::from_child(&gateway.child), Signal::TERM).unwrap();
    assert!(gateway.child.wait().unwrap().success() && !path.exists());
}

#[test]
fn tcp_needs_a_password_and_nothing_is_served_before_it_is_given() {
    let cluster = TestCluster::start_new("rp-c", 1);
    cluster.run("gateway --listen 127.0.0.1:0").assert_rejects("--password-file");
    cluster
        .directory
        .write("password", "\n")
        .run("gateway --password-file password")
        .assert_rejects("must be a password");
    cluster.directory.write("password", "\u{feff}secret\r\n");
    let _gateway = start_gateway(&cluster, "--password-file password --timeout 60s");
    let exchanges = [
        ("SET a 1", "-NOAUTH"),
        ("HELLO 3", "-NOAUTH"),
        ("AUTH secre", "-WRONGPASS"),
        ("HELLO 3 AUTH other secret", "-WRONGPASS"),
        ("SCAN 0", "-NOAUTH"),
        ("AUTH secret", "+OK"),
        ("GET a", "$-1"),
    ];
    assert_replies(&cluster, &exchanges);
    assert_replies(
        &cluster,
        &[(&format!("AUTH {}", "x".repeat(5000)), "-ERR Protocol error: a request has at most 4096")],
    );
}

/// Debian 12 packages Redis's tools, and not those of its fork Valkey.
#[test]
fn valkey_cli_and_valkey_benchmark_work() {
    let name = if Command::new("valkey-cli").arg("--version").output().is_ok() { "valkey" } else { "redis" };
    if !is_installed(&format!("{name}-cli")) {
        return;
    }
    let cluster = TestCluster::start_new("rp-c", 1);
    let (_gateway, socket) = start_gateway(&cluster, "--timeout 60s");
    let script = format!(
        r#"cli="{name}-cli -s {socket}"
        $cli SET greeting "hello there"; $cli -3 GET greeting; $cli --no-raw -3 GET missing
        {name}-benchmark -s {socket} -t ping,set,get -n 2000 -r 50 -c 4 -P 16 --csv | cut -d, -f1
        seq -f 'SET piped:%g 1' 2500 | $cli --pipe | tail -n 1
        $cli --scan --pattern 'piped:*' | sort -u | wc -l"#
    );
    let output = cluster.run_script(&script).assert_exit_code(0);
    let benchmarks = "\"test\"\n\"PING_INLINE\"\n\"PING_MBULK\"\n\"SET\"\n\"GET\"\n";
    assert_eq!(output.stdout, format!("OK\nhello there\n(nil)\n{benchmarks}errors: 0, replies: 2500\n2500\n"));
    assert_eq!(output.stderr, "");
    assert_eq!(cluster.run("scan --prefix key:").stdout.lines().count(), 50);
}

#[test]
fn redis_py_works_over_tcp_with_a_password() {
    let has_redis =
        |python: &&str| Command::new(python).args(["-c", "import redis"]).output().is_ok_and(|it| it.status.success());
    let Some(python) = ["python3", "/usr/bin/python3"].into_iter().find(has_redis) else {
        return assert!(std::env::var_os("RPSTAR_REQUIRE_TOOLS").is_none(), "redis-py is not installed");
    };
    let cluster = TestCluster::start_new("rp-c", 1);
    cluster.directory.write("password", "secret\n");
    let (_gateway, address) = start_gateway(&cluster, "--listen 127.0.0.1:0 --password-file password --timeout 60s");
    let mut command = Command::new(python);
    command.args(["-c", include_str!("redis_client.py"), &address]);
    cluster.directory.run_command(&mut command).assert_exit_code(0);
    assert_eq!(cluster.run("scan --prefix item:").stdout.lines().count(), 3000);
}
