//! Expected results and `[invariants]` in scenario files.

use crate::support::{CommandOutput, TestDirectory, collect_strings};

const RP: &str = "protocol = 'rp-c'\nservers = 2\nbucket_capacity = 2\npreload = ['a', 'c']\n";
const MOULINETTE: &str = "protocol = 'moulinette'\nservers = 3\nleaders = [0]\nrounds = ['redundancy']\n\
                          copies = { alice = [1, 1, 1] }\n";

fn run_on_file(command: &str, source: &str) -> CommandOutput {
    TestDirectory::new().write("mine.toml", source).run(&format!("{command} mine.toml"))
}

fn check_request(request: &str) -> CommandOutput {
    run_on_file("check", &format!("{RP}clients = [['put e 1'], ['{request}']]"))
}

/// The invariant is on line 7.
fn create_rp_source(expression: &str) -> String {
    format!("{RP}clients = [['put e 1']]\n[invariants]\nmine = \"{expression}\"")
}

#[test]
fn a_request_with_one_of_its_expected_results_is_verified() {
    let requests = [
        "get e => 1|absent",
        "GET e  =>ABSENT | found 1 ",
        "insert e 2 => done|present",
        "del e => done|absent",
        "scan b * => c=0 | e=1 c=0",
        "scan x y => empty",
    ];
    for request in requests {
        check_request(request).assert_exit_code(0).assert_prints("holds    expected-results");
    }
}

#[test]
fn any_other_result_is_a_violation_that_names_it() {
    let cases = [
        ("get e => 1", "client 1 read e = absent at step"),
        ("get e => absent", "client 1 read e = 1 at step"),
        ("insert e 2 => done", "client 1's insert e 2 returned \"already present\" at step"),
        ("scan b * => c=0", "client 1's scan (b, +∞] returned {c=0 e=1} at step"),
    ];
    for (request, cause) in cases {
        let expected = format!("but the scenario expects {}.", request.split_once("=> ").unwrap().1);
        let output = check_request(request).assert_exit_code(1).assert_prints("expected-results is violated");
        output.assert_prints(cause).assert_prints(&expected);
    }
}

#[test]
fn a_cancelled_write_may_take_effect_later_or_never() {
    let check_script = |script: &str| run_on_file("check", &format!("{RP}clients = [[{script}]]"));
    check_script("'put e 1', 'get e => 1'").assert_exit_code(0);
    check_script("'put e 1', '! get e => 1'").assert_exit_code(1).assert_prints("client 0 read e = absent");
    check_script("'put e 1 => done', '! get e => 1|absent', 'get e'").assert_exit_code(0);
    check_script("'! put e 1'").assert_rejects("cancel the request before it, and this is the first");
}

#[test]
fn a_malformed_expected_result_is_an_error_at_its_line() {
    let cases = [
        ("get e =>", "invalid syntax: expected `get KEY => VALUE|absent`"),
        ("get e => 1|", "invalid syntax: expected `get KEY => VALUE|absent`"),
        ("get e=>1", "`=>` needs a space before it"),
        ("put e 2 => 2", "no result of a write is named `2`"),
        ("scan a z => e", "invalid syntax: expected `scan AFTER THROUGH => KEY=VALUE"),
    ];
    for (request, message) in cases {
        check_request(request).assert_rejects(&format!("mine.toml:5:26: {message}"));
    }
}

#[test]
fn invariants_that_hold_are_reported_by_name() {
    let expressions = [
        "buckets.all(b, size(b.records) <= 3)",
        "buckets.all(b, b.records.all(k, k > b.low && k <= b.high))",
        "buckets.exists_one(b, 'a' in b.records) && size(index_nodes) == 0",
        "servers.map(s, s.id) == [0, 1] && servers[0].role.startsWith('buck')",
        "buckets.filter(b, has(b.records.e)).all(b, int(b.records['e']) + 1 == 2)",
    ];
    for expression in expressions {
        run_on_file("check", &create_rp_source(expression)).assert_exit_code(0).assert_prints("holds    mine");
    }
    let source = format!("{MOULINETTE}[invariants]\nheld = \"servers.exists(s, 'alice' in s.entries)\"");
    run_on_file("check", &source).assert_exit_code(0).assert_prints("holds    held");
}

#[test]
fn a_violated_invariant_shows_its_view_in_check_simulate_replay_and_explore() {
    let directory = TestDirectory::new();
    directory.write("mine.toml", create_rp_source("buckets.all(b, !('e' in b.records))"));
    let cause = "the expression is false for buckets = [{id: 0, records: {'a': '0', 'c': '0', 'e': '1'}}]";
    for command in ["check mine.toml", "check mine.toml --no-reduce", "simulate mine.toml --seeds 3"] {
        directory.run(command).assert_exit_code(1).assert_prints("mine is violated in 2 steps").assert_prints(cause);
    }
    let trace = directory.save_counterexample("mine.toml --property MINE");
    directory
        .run(&format!("replay {trace}"))
        .assert_exit_code(1)
        .assert_prints("mine is violated")
        .assert_prints(cause);
    for target in ["mine.toml", &trace] {
        let mut explorer = directory.start(&format!("explore {target} --no-open --property mine"));
        let url = explorer.wait_for_line("http://");
        let status = minreq::get(format!("{}/.status", url.trim_end_matches('/'))).send().unwrap();
        assert!(status.as_str().unwrap().contains("\"mine\",\"0/"), "{:?}", status.as_str());
    }
}

#[test]
fn a_lost_server_is_left_out_and_the_others_keep_their_ids() {
    let source = format!("{MOULINETTE}faults.lost_servers = 1\ninvariants.first = 'servers[0].id == 0'");
    let output = run_on_file("check --property first", &source).assert_exit_code(1);
    output.assert_prints("CL 0 loses its disk").assert_prints("servers = [{id: 1}, {id: 2}]");
}

#[test]
fn an_expression_that_fails_in_some_state_is_a_violation() {
    let loops = "[0,1,2,3,4,5,6,7,8,9].all(i, ".repeat(6) + "true" + &")".repeat(6);
    for (expression, cause) in [("buckets[0].records['e'] != ''", "No such key: e"), (&loops, "iteration budget")] {
        run_on_file("check", &create_rp_source(expression)).assert_exit_code(1).assert_prints(cause);
    }
}

#[test]
fn an_invalid_expression_is_an_error_at_its_line_even_if_no_state_would_evaluate_it() {
    let cases = [
        ("buckets.all(b,".to_owned(), "invalid CEL at character"),
        (String::new(), "invalid CEL at character"),
        ("true || bucket == []".into(), "no variable is named `bucket`; did you mean `buckets`?"),
        ("index_nodes.all(n, n.levle > 0)".into(), "no field is named `levle`; did you mean `level`?"),
        ("true || sise(buckets) > 0".into(), "no function is named `sise`; did you mean `size`?"),
        ("size(buckets)".into(), "the result must be a bool, but is of type int"),
        ("buckets.all(b, b.records['a'] != 1)".into(), "expected a value of type string, but found one of type int"),
        ("buckets.all(b, b.id)".into(), "`&&` does not apply to (bool, int)"),
        ("buckets[0].records.map(k, k)[0] == 'a'".into(), "a list that is derived from a map has no order"),
        ("true && ".repeat(200) + "true", "an expression has at most 1000 bytes"),
        ("(".repeat(400) + "true" + &")".repeat(400), "an expression has at most 16 levels of nesting"),
        ("1+".repeat(490) + "1 > 0", "an expression has at most "),
        ("size([[[[1]]]]) > 0".into(), "an expression has at most 3 levels of lists and maps"),
        ("'a'+".repeat(9) + "'a' != ''", "an expression has at most 8 concatenations"),
    ];
    for (expression, message) in cases {
        run_on_file("check", &create_rp_source(&expression)).assert_rejects(&format!("mine.toml:7:8: {message}"));
    }
}

#[test]
fn an_invariants_name_is_unique_and_safe_in_a_file_name() {
    let cases = [("Linearizable", "already named `linearizable`"), ("'../x'", "an invariant's name has 1 to 64")];
    for (name, message) in cases {
        run_on_file("check", &create_rp_source("true").replace("mine =", &format!("{name} ="))).assert_rejects(message);
    }
    let report =
        run_on_file("check --json --property mine", &create_rp_source("true")).assert_exit_code(0).parse_json();
    assert_eq!(collect_strings(&report["scenarios"][0]["properties"], "name"), ["mine"]);
    run_on_file("check --property mien", &create_rp_source("true")).assert_rejects("did you mean `mine`?");
}
