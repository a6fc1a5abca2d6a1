//! `rpstar explore`: its server, and its page in a real browser.

use crate::browser::Browser;
use crate::support::{BackgroundProcess, MARKUP_SCENARIO, TestDirectory, run, wait_until};
use serde_json::Value;
use std::net::TcpListener;

const PATH: &str = ".path-list a";
const CHOICES: &str = ".main-flex-left > ul:last-of-type a";
const PROPERTIES: &str = "#properties li";
const SELECTED_STEP: &str = ".is-selected-state";
const ARROW_UP: char = '\u{e013}';
const LOST_WRITE: &str = "rp-n-split-race --as-published --property no-lost-write";

fn start_explorer(directory: &TestDirectory, arguments: &str) -> (BackgroundProcess, String) {
    let mut explorer = directory.start(&format!("explore {arguments} --no-open --port 0"));
    let url = explorer.wait_for_line("http://127.0.0.1:");
    (explorer, url)
}

/// A property's summary in a status response.
fn get_summary(response: Result<minreq::Response, minreq::Error>, property: &str) -> String {
    let status: Value = serde_json::from_slice(response.unwrap().as_bytes()).unwrap();
    let found = status["properties"].as_array().unwrap().iter().find(|it| it[1] == property).unwrap();
    found[4].as_str().unwrap().to_owned()
}

#[test]
fn the_page_opens_on_a_counterexample_of_each_family_and_can_branch_off() {
    let Some(browser) = Browser::start() else { return };
    let cases = [
        ("rp-n-split-race --as-published --property no-lost-write", "no-lost-write", "bucket 1"),
        ("moulinette-two-leaders --as-published --property entry-survives", "entry-survives", "CL 3"),
    ];
    for (arguments, property, tile) in cases {
        let (_explorer, url) = start_explorer(&TestDirectory::new(), arguments);
        browser.open(&url);
        browser.wait_for_text("#verdict", &format!("This state violates {property}"));
        browser.wait_for_text("#picture text", tile);
        browser.wait_for_text(PROPERTIES, "Counterexample:");
        let path = browser.get_texts(PATH);
        assert!(browser.get_texts("#sequence text").contains(&format!("{}.", path.len() - 2)));
        assert_eq!(browser.get_texts("#sequence .changed").len(), 1);

        browser.click(".path-list li:nth-child(3) a");
        browser.wait_for_text("#verdict", "No property is violated so far.");
        let choices = browser.get_texts(CHOICES);
        let other = choices.iter().position(|choice| *choice != path[3]).unwrap();
        browser.click(&format!(".main-flex-left > ul:last-of-type li:nth-child({}) a", other + 1));
        browser.wait_for_text(".is-selected-state", &choices[other]);
        assert_eq!(browser.get_texts(PATH), [&path[..3], &choices[other..=other]].concat());
    }
}

#[test]
fn a_cycle_is_marked_and_keeps_its_verdict_after_a_further_step() {
    let Some(browser) = Browser::start() else { return };
    let (_explorer, url) = start_explorer(
        &TestDirectory::new(),
        "moulinette-oscillation --without halve-difference --property table-rests",
    );
    browser.open(&url);
    browser.wait_for_text("#verdict", "repeat for ever, which violates table-rests");
    browser.wait_for_text("#sequence", "From here on, for ever:");
    browser.wait_for_text(".is-selected-state", "↻");

    browser.click(CHOICES);
    browser.wait_until_loaded();
    assert!(!browser.get_texts(SELECTED_STEP)[0].contains('↻'));
    browser.wait_for_text("#verdict", "repeat for ever, which violates table-rests");
}

#[test]
fn markup_in_a_key_stays_text_and_the_button_runs_the_search() {
    let Some(browser) = Browser::start() else { return };
    let directory = TestDirectory::new();
    let trace = directory
        .write("mine.toml", MARKUP_SCENARIO)
        .save_counterexample("mine.toml --as-published --property no-lost-write");
    let (_explorer, url) = start_explorer(&directory, &trace);
    browser.open(&url);
    browser.wait_for_text("#verdict", "This state violates");
    [PATH, "#picture", "#sequence", ".font-small"]
        .into_iter()
        .for_each(|part| browser.wait_for_text(part, "<b>x</b>\\u{1b}"));
    assert!(!browser.get_texts("b").contains(&"x".to_owned()));
    browser.wait_for_text(PROPERTIES, "Not checked:");
    browser.click("button");
    browser.wait_for_text(PROPERTIES, "Holds:");
}

#[test]
fn the_button_obeys_the_limits_and_an_incomplete_search_leaves_properties_unknown() {
    let directory = TestDirectory::new();
    let trace = directory.save_counterexample("rp-n-split-race --as-published --property one-owner");
    let (_explorer, url) = start_explorer(&directory, &format!("{trace} --max-states 50"));
    let status = || minreq::get(format!("{url}.status")).send();
    assert_eq!(
        [get_summary(status(), "one-owner"), get_summary(status(), "linearizable")],
        ["Counterexample:", "Not checked:"]
    );
    assert_eq!(get_summary(minreq::post(format!("{url}.runtocompletion")).send(), "records-in-range"), "Unknown:");
    assert_eq!(get_summary(status(), "one-owner"), "Counterexample:");
}

#[test]
fn a_directory_named_ui_does_not_replace_the_page() {
    let directory = TestDirectory::new();
    std::fs::create_dir(directory.path().join("ui")).unwrap();
    let (_explorer, url) =
        start_explorer(directory.write("ui/index.htm", "other").write("mine.toml", MARKUP_SCENARIO), "mine.toml");
    assert!(minreq::get(url).send().unwrap().as_str().unwrap().contains("Stateright Explorer"));
}

#[test]
fn another_origin_or_a_missing_state_is_rejected() {
    let (_explorer, url) = start_explorer(&TestDirectory::new(), "rp-n-scan-split");
    let get_status_code = |request: minreq::Request| request.send().unwrap().status_code;
    assert_eq!(get_status_code(minreq::get(format!("{url}.states/0/0"))), 200);
    assert_eq!(
        [".states/0/99", ".states/x", "other"].map(|path| get_status_code(minreq::get(format!("{url}{path}")))),
        [404; 3]
    );
    assert_eq!(
        get_status_code(minreq::post(format!("{url}.runtocompletion")).with_header("Origin", "http://other.test")),
        403
    );
}

#[test]
fn a_busy_port_or_several_scenarios_are_refused() {
    let busy_listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = busy_listener.local_addr().unwrap().port();
    run(&format!("explore rp-n-scan-split --no-open --port {port}"))
        .assert_rejects(&format!("cannot serve on port {port}"));
    run("explore rp-n-scan --no-open").assert_rejects("names several: rp-n-scan-gap, ");
}

fn get_address(browser: &Browser) -> String {
    browser.wait_until_loaded();
    browser.evaluate("location.hash").as_str().unwrap().to_owned()
}

#[test]
fn navigation_keeps_the_trace_and_takes_one_step_at_a_time() {
    let Some(browser) = Browser::start() else { return };
    let (_explorer, url) = start_explorer(&TestDirectory::new(), LOST_WRITE);
    browser.open(&url);
    let address = get_address(&browser);
    let path = browser.get_texts(PATH);

    // Each request waits until the test releases it. The older one is then answered last.
    browser.evaluate(
        "window.held = [], window.realFetch = fetch, \
         window.fetch = url => new Promise(resolve => held.unshift(() => resolve(realFetch(url)))), null",
    );
    for count in 1..=2 {
        browser.press_key(ARROW_UP);
        wait_until(|| browser.evaluate("held.length") == count);
    }
    browser.click(".path-list li:nth-child(3) a");
    browser.evaluate("window.fetch = realFetch, held.shift()()");
    assert_eq!(get_address(&browser), format!("{address}?offset=2"));
    browser.evaluate("held.shift()(), fetch('/.status').then(() => null)");
    browser.wait_until_loaded();
    assert_eq!(browser.get_texts(SELECTED_STEP), [path[path.len() - 3].clone()]);

    let own_action = format!(".main-flex-left > ul:last-of-type a[href='{address}?offset=1']");
    browser.click(&own_action);
    assert_eq!(get_address(&browser), format!("{address}?offset=1"));
    assert_eq!(browser.get_texts(PATH), path);

    path.iter().for_each(|_| browser.press_key(ARROW_UP));
    browser.wait_until_loaded();
    assert_eq!(browser.get_texts(SELECTED_STEP), ["start 1"]);

    browser.open(&format!("{url}#/steps/0"));
    browser.wait_until_loaded();
    browser.double_click(CHOICES);
    browser.wait_until_loaded();
    assert_eq!(browser.get_texts(PATH).len(), 3);
}

#[test]
fn a_bad_address_or_a_stopped_server_shows_an_error() {
    let Some(browser) = Browser::start() else { return };
    let (explorer, url) = start_explorer(&TestDirectory::new(), LOST_WRITE);
    browser.open(&format!("{url}#/steps/0/99"));
    browser.wait_for_text("#error", "Step 1 of the address names action 99");
    browser.open(&format!("{url}#/other"));
    browser.wait_for_text("#error", "does not have the form");
    browser.open(&format!("{url}#/steps/0"));
    browser.wait_for_text(SELECTED_STEP, "start 1");
    assert_eq!(browser.get_texts("#error"), [""]);

    drop(explorer);
    browser.click(CHOICES);
    browser.wait_for_text("#error", "The server does not respond");
    assert!(!browser.get_texts(CHOICES).is_empty());
    assert_eq!(browser.get_texts("#dead-end"), [""]);
}

#[test]
fn every_initial_placement_can_be_selected() {
    let Some(browser) = Browser::start() else { return };
    let (_explorer, url) = start_explorer(&TestDirectory::new(), "moulinette-converges --max-states 5000");
    browser.open(&url);
    browser.wait_for_text(SELECTED_STEP, "start 1");
    browser.click(PATH);
    browser.wait_for_text(CHOICES, "start 2");
    browser.click(".main-flex-left > ul:last-of-type li:nth-child(2) a");
    assert_eq!(get_address(&browser), "#/steps/1");
    assert_eq!(browser.get_texts(SELECTED_STEP), ["start 2"]);
}

#[test]
fn the_page_shows_the_scenario_the_state_count_the_filter_and_every_property() {
    let Some(browser) = Browser::start() else { return };
    let (_explorer, url) = start_explorer(&TestDirectory::new(), "rp-c-split-race");
    browser.open(&url);
    browser.wait_for_text(PROPERTIES, "Holds:");
    assert!(browser.evaluate("document.title").as_str().unwrap().contains("rp-c-split-race"));
    let status = browser.get_texts(".main-flex-left > ul:first-of-type li");
    let digits =
        status.iter().find(|item| item.starts_with("States:")).unwrap().replace(|it: char| !it.is_ascii_digit(), "");
    assert_eq!(digits, run("check rp-c-split-race --json").parse_json()["scenarios"][0]["states"].to_string());
    assert_eq!(browser.evaluate("properties.scrollHeight <= properties.clientHeight"), true);
    assert_eq!(browser.evaluate("legend.getBoundingClientRect().bottom < innerHeight"), true);
    browser.wait_for_text("#legend", "⚠ violated");
    assert_eq!(browser.get_texts("#filter"), [""]);

    let (_explorer, url) = start_explorer(&TestDirectory::new(), LOST_WRITE);
    browser.open(&url);
    browser.wait_for_text("#filter", "--property no-lost-write");
}

#[test]
fn the_picture_and_the_messages_agree_with_the_state() {
    let Some(browser) = Browser::start() else { return };
    let arguments = "rp-s-unregistered --without resend-registration --property nodes-registered";
    let (_explorer, url) = start_explorer(&TestDirectory::new(), arguments);
    browser.open(&url);
    browser.wait_for_text("#verdict", "nodes-registered");
    browser.wait_for_text("#picture text", "registration not acknowledged");

    let arguments = "moulinette-sample --without whole-census --property copies-converge";
    let (_explorer, url) = start_explorer(&TestDirectory::new(), arguments);
    browser.open(&url);
    browser.wait_for_text(PATH, "how many doubles?");
    browser.wait_for_text(PATH, "0 doubled");
}

#[test]
#[cfg(target_os = "linux")]
fn the_process_listens_on_one_port_and_stays_in_its_directory() {
    let directory = TestDirectory::new();
    std::fs::create_dir(directory.path().join("ui")).unwrap();
    let (explorer, _) = start_explorer(&directory, LOST_WRITE);
    let process = std::path::PathBuf::from(format!("/proc/{}", explorer.child.id()));
    assert_eq!(process.join("cwd").canonicalize().unwrap(), directory.path().canonicalize().unwrap());
    let files = process.join("fd").read_dir().unwrap().filter_map(|entry| entry.ok()?.path().read_link().ok());
    assert_eq!(files.filter(|file| file.to_string_lossy().starts_with("socket:")).count(), 1);
}
