//! `rpstar replay`, and the commands that `check` prints.

use crate::support::{BackgroundProcess, MARKUP_SCENARIO, TestDirectory};
use serde_json::{Value, json};
use std::process::Command;

const LOST_WRITE: &str = "rp-n-split-race --without cut-before-copy --property no-lost-write";
const DEAD_END: &str = "rp-n-split-race --without retry-requests --property requests-answered";
const CYCLE: &str = "moulinette-sample --without whole-census --property copies-converge";

/// A directory with the trace of `check`, save_edited_trace, as `trace.json`.
fn save_edited_trace(check: &str, edit: impl FnOnce(&mut Value)) -> TestDirectory {
    let directory = TestDirectory::new();
    let mut trace = serde_json::from_str(&directory.read(&directory.save_counterexample(check))).unwrap();
    edit(&mut trace);
    directory.write("trace.json", trace.to_string());
    directory
}

#[test]
fn every_kind_of_counterexample_reproduces() {
    for (check, ending) in
        [(LOST_WRITE, "no-lost-write is violated"), (DEAD_END, "Nothing more"), (CYCLE, "repeat for ever")]
    {
        let directory = save_edited_trace(check, |_| {});
        directory.run("replay trace.json").assert_exit_code(1).assert_prints(ending);
        let saved: Value = serde_json::from_str(&directory.read("trace.json")).unwrap();
        assert_eq!(directory.run("replay trace.json --json").assert_exit_code(1).parse_json()["trace"], saved);
    }
}

/// The first release wrote these files.
#[test]
fn traces_of_format_1_replay_and_convert_to_format_2() {
    let fixtures = [
        (include_str!("fixtures/trace-1.json"), "no-lost-write"),
        (include_str!("fixtures/trace-1-rp-s-cycle.json"), "nodes-registered"),
        (include_str!("fixtures/trace-1-moulinette.json"), "no-lost-write"),
        (include_str!("fixtures/trace-1-moulinette-cycle.json"), "copies-converge"),
        (include_str!("fixtures/trace-1-simulated-rp-s.json"), "index-covers"),
        (include_str!("fixtures/trace-1-simulated-moulinette.json"), "no-lost-write"),
    ];
    for (text, property) in fixtures {
        let directory = TestDirectory::new();
        directory.write("old.json", format!("\u{feff}{}", text.replace('\n', "\r\n")));
        let converted = directory.run("replay old.json --json").assert_exit_code(1).parse_json()["trace"].take();
        assert_eq!([&converted["version"], &converted["property"]], [&json!(2), &json!(property)]);
        let get_last_action = |trace: &Value| trace["steps"].as_array().unwrap().last().unwrap()["action"].clone();
        assert_eq!(get_last_action(&converted), get_last_action(&serde_json::from_str(text).unwrap()));
        directory
            .write("new.json", converted.to_string())
            .run("replay new.json")
            .assert_exit_code(1)
            .assert_prints(property);
    }
}

#[test]
fn a_step_is_identified_by_its_structure_and_not_by_its_text_or_index() {
    let directory = save_edited_trace(LOST_WRITE, |trace| {
        assert_eq!(
            [&trace["steps"][0]["actor"], &trace["steps"][0]["input"]],
            [&json!({"client": 0}), &json!("request")]
        );
        trace["start"] = json!([]);
        for step in trace["steps"].as_array_mut().unwrap() {
            step["text"] = json!("reworded");
            step["action"] = json!(99);
        }
    });
    directory.run("replay trace.json").assert_exit_code(1).assert_prints("no-lost-write is violated");
}

#[test]
fn steps_that_no_longer_violate_anything_exit_0() {
    let with_safeguards = save_edited_trace(DEAD_END, |trace| trace["without"] = json!([]));
    with_safeguards.run("replay trace.json").assert_exit_code(0).assert_prints("no longer violate anything");
    let unclosed = save_edited_trace(CYCLE, |trace| drop(trace["steps"].as_array_mut().unwrap().pop()));
    assert!(!unclosed.run("replay trace.json").assert_exit_code(0).stdout.contains("for ever"));
}

#[test]
fn a_trace_that_no_longer_fits_names_the_first_step_that_differs() {
    save_edited_trace(LOST_WRITE, |trace| {
        trace["steps"][2]["text"] = json!("an unknown step\x1b[2J");
        trace["steps"][2]["message"] = json!("ff");
    })
    .run("replay trace.json")
    .assert_rejects("step 3 is not enabled: an unknown step\\u{1b}[2J");
    save_edited_trace(LOST_WRITE, |trace| trace["without"] = json!([]))
        .run("replay trace.json")
        .assert_rejects("no longer fits the model: step");
    save_edited_trace(LOST_WRITE, |trace| trace["initial"] = json!(7))
        .run("replay trace.json")
        .assert_rejects("starts from another state");
}

#[test]
fn a_truncated_or_newer_trace_is_refused() {
    let directory = save_edited_trace(LOST_WRITE, |trace| *trace = json!({"version": 3}));
    directory.write("cut.json", &include_str!("fixtures/trace-1.json")[..200]).write("other.json", "[1]2");
    for verb in ["replay", "explore --no-open"] {
        directory
            .run(&format!("{verb} trace.json"))
            .assert_rejects("trace.json: the trace has format 3, but this rpstar reads formats 1 to 2");
        directory.run(&format!("{verb} cut.json")).assert_rejects("cut.json: the trace is truncated");
        directory.run(&format!("{verb} other.json")).assert_rejects("other.json: this is not a trace");
        directory.run(&format!("{verb} absent.json")).assert_rejects("absent.json: cannot read it");
    }
}

#[test]
fn the_svg_stands_alone_and_keeps_markup_as_text() {
    let directory = TestDirectory::new();
    let trace = directory
        .write("<i>.toml", MARKUP_SCENARIO)
        .save_counterexample("<i>.toml --as-published --property no-lost-write");
    let svg = directory.run(&format!("replay {trace} --format svg")).assert_exit_code(1).stdout;
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert_eq!(document.root_element().tag_name().namespace(), Some("http://www.w3.org/2000/svg"));
    assert!(!document.descendants().any(|node| node.has_tag_name("b") || node.has_tag_name("i")));
    assert!(document.descendants().any(|node| node.text().is_some_and(|text| text.contains("put <b>x</b>\\u{1b} 1"))));
}

#[test]
fn itf_is_read_by_the_formats_own_library() {
    for (check, loops) in [(LOST_WRITE, false), (CYCLE, true)] {
        let directory = save_edited_trace(check, |_| {});
        let output = directory.run("replay trace.json --format itf").assert_exit_code(1);
        let trace: itf::Trace<itf::Value> = itf::trace_from_str(&output.stdout).unwrap();
        let saved: Value = serde_json::from_str(&directory.read("trace.json")).unwrap();
        assert_eq!(trace.states.len(), saved["steps"].as_array().unwrap().len() + 1);
        assert_eq!(trace.loop_index, saved["ending"]["start"].as_u64());
        assert_eq!(trace.loop_index.is_some(), loops);
        for state in output.parse_json()["states"].as_array().unwrap() {
            assert_eq!(Vec::from_iter(state.as_object().unwrap().keys().skip(1)), Vec::from_iter(&trace.vars));
        }
    }
}

#[test]
fn printed_commands_work_as_printed_from_another_directory() {
    let directory = TestDirectory::new();
    let other_directory = TestDirectory::new();
    let output = directory.run_command(
        Command::new(crate::support::RPSTAR).args(["check", "--traces", "it's $HOME; é"]).args(DEAD_END.split(' ')),
    );
    let commands = Vec::from_iter(output.stdout.lines().filter_map(|line| line.trim().strip_prefix("$ ")));
    let [explore, replay] = commands[..] else { panic!("{output:?}") };
    other_directory
        .run_command(Command::new("sh").args(["-c", replay]))
        .assert_exit_code(1)
        .assert_prints("requests-answered is violated");
    // With nothing on the path, no browser opens.
    let mut shell = Command::new("/bin/sh");
    let mut explorer = BackgroundProcess::start(
        shell.args(["-c", &format!("exec {explore}")]).env("PATH", "").current_dir(other_directory.path()),
    );
    assert_eq!(minreq::get(explorer.wait_for_line("http://")).send().unwrap().status_code, 200);
}
