//! Users' own scenario files.

use crate::support::{CommandOutput, TestDirectory};
use serde_json::json;

const VALID: &str = r#"protocol = "rp-c"
servers = 2
bucket_capacity = 2
preload = ["a", "c"]
clients = [
  ["put e 1", "get e"],
  ["scan a z"],
]

[faults]
network = "fifo"
drops = 1
"#;

fn check_file(content: impl AsRef<[u8]>, flags: &str) -> CommandOutput {
    TestDirectory::new().write("mine.toml", content).run(&format!("check mine.toml {flags}"))
}

#[test]
fn a_file_is_checked_like_a_built_in_scenario() {
    check_file(VALID, "").assert_exit_code(0).assert_prints("mine  verified");
    check_file(VALID, "--as-published").assert_exit_code(1).assert_prints("mine.as-published.one-owner.json");
}

#[test]
fn what_a_file_does_not_reach_is_coverage_unless_it_is_required() {
    let large_buckets = VALID.replace("bucket_capacity = 2", "bucket_capacity = 9");
    let report = check_file(&large_buckets, "--json").assert_exit_code(0).parse_json();
    assert_eq!(report["scenarios"][0]["coverage"]["unreached"], json!(["split", "redirect"]));
    check_file(&large_buckets, "").assert_prints("vacuous  splits-end");
    check_file(format!("reaches = ['split']\n{large_buckets}"), "")
        .assert_exit_code(1)
        .assert_prints("split is never reached");
}

#[test]
fn a_file_with_other_line_ends_case_or_whitespace_gives_the_same_result() {
    let states = |content: String| {
        check_file(content, "--json").assert_exit_code(0).parse_json()["scenarios"][0]["states"].clone()
    };
    let forms = [
        VALID.replace('\n', "\r\n"),
        format!("\u{feff}{VALID}"),
        format!("\n\n{}", VALID.replace('\n', " \t\n\n")),
        VALID.replace("rp-c", " RP-C").replace("fifo", "FIFO").replace("put e 1", " PUT  e\t1 "),
    ];
    for form in forms {
        assert_eq!(states(form), states(VALID.to_owned()));
    }
}

#[test]
fn an_error_is_reported_with_its_line() {
    let cases = [
        ("servers = 2", "server = 2", "mine.toml:2:1: no key is named `server`; did you mean `servers`?"),
        ("drops", "dorps", "mine.toml:12:1: no key is named `dorps`; did you mean `drops`?"),
        ("servers = 2", "servers = 0", "mine.toml:2:11: `servers` must be from 1 to 64"),
        ("servers = 2", "servers = \"2\"", "mine.toml:2:11: invalid type"),
        ("servers = 2", "", "mine.toml: `servers` is missing"),
        ("rp-c", "rpc", "mine.toml:1:12: no protocol is named `rpc`; did you mean `rp-c`?"),
        ("get e", "gte e", "mine.toml:6:15: no request is named `gte`; did you mean `get`?"),
        ("put e 1", "put e", "mine.toml:6:4: invalid syntax: expected `put KEY VALUE`"),
        ("scan a z", "scan z a", "mine.toml:7:4: the range (z, a] is empty"),
        ("\"a\", \"c\"", "\"a\", \"a\"", "mine.toml:4:17: `a` is preloaded twice"),
        (
            "servers = 2",
            "servers = 2\nreserved_nodes = [1]",
            "mine.toml:3:19: `reserved_nodes` requires `retired_nodes`",
        ),
        (
            "servers = 2",
            "servers = 3\nretired_nodes = [2]\nreserved_nodes = [0]",
            "mine.toml:4:19: server 0 cannot be reserved, because it is not a free spare",
        ),
        ("fifo", "unreliable", "mine.toml:12:9: the unreliable network"),
        ("bucket_capacity", "index_capacity", "mine.toml:3:18: `index_capacity` is only for rp-s"),
        ("\"fifo\"", "\"fifo", "mine.toml:11:"),
    ];
    for (original, replacement, message) in cases {
        check_file(VALID.replace(original, replacement), "").assert_rejects(message);
    }
}

#[test]
fn an_error_in_a_moulinette_file_is_reported_with_its_line() {
    let valid = "protocol = 'moulinette'\nservers = 3\nredundancy = 2\nleaders = [0]\nrounds = ['balance']\n\
                 clients = [['del alice', 'get alice']]\n[copies]\nalice = [1, 1, 0]\n[faults]\nlost_servers = 0";
    check_file(valid, "").assert_exit_code(0);
    let cases = [
        ("redundancy = 2", "redundancy = 4", ":3:14: `redundancy` must be from 1 to 3"),
        ("redundancy = 2", "preload = []", ":3:11: `preload` is only for RP*"),
        ("redundancy = 2", "elections = 2", ":3:13: leaders are either elected or appointed"),
        ("[0]", "[3]", ":4:12: `leaders` must be from 0 to 2"),
        ("balance", "ballance", ":5:11: no round is named `ballance`; did you mean `balance`?"),
        ("del alice", "insert alice 1", ":6:13: a conditional put needs consensus"),
        ("[1, 1, 0]", "[1, 1]", ":8:9: an entry needs a counter for each of the 3 servers"),
        ("[1, 1, 0]", "[1, 0, 0]", ":8:9: clients read an entry as if it had been put"),
        ("[1, 1, 0]", "[1, 1, '2-1']", ":8:16: invalid syntax"),
        ("'moulinette'", "'rp-n'", ":3:14: `redundancy` is only for the Moulinette"),
    ];
    for (original, replacement, message) in cases {
        check_file(valid.replace(original, replacement), "").assert_rejects(message);
    }
}

#[test]
fn a_file_that_is_no_scenario_is_refused_at_once() {
    TestDirectory::new().run("check absent.toml").assert_rejects("absent.toml: cannot read it");
    check_file("", "").assert_rejects("`protocol` is missing");
    check_file([0xff, 0xfe, 0x70, 0], "").assert_rejects("UTF-8");
    check_file("#".repeat(2 << 20), "").assert_rejects("at most 1048576 bytes");
    check_file(format!("preload = {}", "[".repeat(100_000)), "").assert_rejects("mine.toml:1:");
}

#[test]
fn a_terminal_escape_in_a_key_stays_text() {
    let output = check_file(VALID.replace("put e", "put e\\u001b[2J"), "--as-published")
        .assert_exit_code(1)
        .assert_prints("e\\u{1b}[2J");
    assert!(!output.stdout.contains('\x1b'));
    assert!(!check_file(VALID.replace("put e", "\\u001b[2J e"), "").assert_exit_code(2).stderr.contains('\x1b'));
}
