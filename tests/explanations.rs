//! The cause that a counterexample states, in each output format.

use crate::support::{TestDirectory, run};

const STALE_READ: &str = "rp-c-split-race --without cut-before-copy --property linearizable";
const STALE_READ_CAUSE: &str = "client 0 read e = 1 at step 14, but client 1's put e 2 was acknowledged at step 10";

#[test]
fn the_text_the_json_the_svg_and_the_explorer_state_the_same_cause() {
    let directory = TestDirectory::new();
    directory.run(&format!("check {STALE_READ}")).assert_prints(&format!("Cause: {STALE_READ_CAUSE}."));
    let report = directory.run(&format!("check {STALE_READ} --json")).parse_json();
    let property = &report["scenarios"][0]["properties"][0];
    assert_eq!(property["explanation"], STALE_READ_CAUSE);
    let trace = property["trace"].as_str().unwrap();
    directory.run(&format!("replay {trace}")).assert_prints(STALE_READ_CAUSE);
    assert_eq!(directory.run(&format!("replay {trace} --json")).parse_json()["explanation"], STALE_READ_CAUSE);
    directory.run(&format!("replay {trace} --format svg")).assert_prints("client 0 read e = 1 at step 14");

    let saved: serde_json::Value = serde_json::from_str(&directory.read(trace)).unwrap();
    let steps = saved["steps"].as_array().unwrap();
    let path = String::from_iter(steps.iter().map(|step| format!("/{}", step["action"])));
    let mut explorer = directory.start(&format!("explore {trace} --no-open"));
    let url = format!("{}/.states/0{path}", explorer.wait_for_line("http://").trim_end_matches('/'));
    assert!(minreq::get(url).send().unwrap().as_str().unwrap().contains("client 0 read e = 1 at step 14"));
}

#[test]
fn each_kind_of_violation_names_its_key_value_client_and_step() {
    let cases = [
        (
            "rp-c-split-race cut-before-copy no-lost-write",
            "put e 2 was acknowledged at step 10, but after step 10 bucket 1 stores e = 1",
        ),
        ("rp-c-split-race cut-before-copy one-owner", "bucket 0 (−∞, +∞] and bucket 1 (c, +∞] both own (c, +∞]"),
        ("rp-n-one-spare reserve-spare one-owner", "after step 11 no bucket owns (b, c]"),
        (
            "rp-n-split-race copy-callers writes-run-once",
            "client 0's put e 1 took effect at step 2, and again at step 6",
        ),
        ("rp-n-scan-split clip-pages scan-no-repeats", "returned e = 0 at step 9, and then e = 0 at step 10"),
        (
            "rp-c-image-second-split merge-iams image-names-holders",
            "names server 1 for (c, +∞], but that server has never owned a key in (c, e]",
        ),
        (
            "rp-s-late-registration order-free-registration index-covers",
            "lists server 0 for (a, c], but that server owns (−∞, a]",
        ),
        ("moulinette-doubled-move release-copies copies-kept", "deleted its copy of alice at step"),
        (
            "moulinette-election durable-nonces one-leader-per-term",
            "in one term, CL 0 appointed CL 1 at step 3, and CL 0 at step 6",
        ),
        ("rp-c-split-race retry-requests requests-answered", "client 1's put e 2, invoked at step 2, never completes"),
        ("rp-n-hand-over-faults resend-hand-over splits-end", "bucket 0 never finishes handing (c, +∞] to server 1"),
        (
            "rp-s-unregistered resend-registration nodes-registered",
            "never acknowledges the registration of bucket 3 for (c, e]",
        ),
        ("moulinette-wrong-victim count-holders copies-converge", "alice never converges to 2 equal copies"),
        ("moulinette-oscillation halve-difference table-rests", "recurs for ever, so the system never converges"),
    ];
    for (case, cause) in cases {
        let [scenario, safeguard, property] = Vec::from_iter(case.split(' '))[..] else { panic!("{case}") };
        run(&format!("check {scenario} --without {safeguard} --property {property}")).assert_prints(cause);
    }
}

#[test]
fn a_simulation_at_scale_states_its_cause() {
    let report =
        run("simulate --protocol rp-n --seeds 5 --without exactly-once --json").assert_exit_code(1).parse_json();
    let failures = report["failures"].as_array().unwrap();
    let repeated = failures.iter().find(|failure| failure["property"] == "writes-run-once").unwrap();
    let cause = repeated["explanation"].as_str().unwrap();
    assert!(cause.ends_with(&format!(", and again at step {}", repeated["step"])), "{cause}");
}

#[test]
fn an_empty_census_answer_is_formatted_by_its_query() {
    let source = "protocol = 'moulinette'\nservers = 3\nleaders = [0]\nrounds = ['dedup']\n\
                  copies = { a = [2, 0, 0] }\ninvariants.undivided = 'size(servers[1].entries) + size(servers[2].entries) == 0'";
    let output = TestDirectory::new().write("mine.toml", source).run("check mine.toml --property undivided");
    assert!(!output.assert_exit_code(1).assert_prints(": 0 doubled").stdout.contains("load"));
}
