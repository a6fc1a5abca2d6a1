//! `rpstar findings`, and the page of the manual that is made from it.
//!
//! `RPSTAR_UPDATE_DOCS=1 cargo test --test command findings` rewrites what is stale.

use crate::support::{TestDirectory, assert_up_to_date, collect_strings, get_doc_path};
use std::fmt::Write;

const TABLE_HEAD: &str = "| Safeguard | Repair | Scenario | Violates | Steps |\n|---|---|---|---|---|\n";

#[test]
fn every_safeguard_has_a_finding_that_replays_and_the_manual_is_up_to_date() {
    let directory = TestDirectory::new();
    let report = directory.run("findings --json").assert_exit_code(0).parse_json();
    let list = directory.run("list --json").parse_json();
    assert_eq!(collect_strings(&report["findings"], "safeguard"), collect_strings(&list["safeguards"], "name"));
    let page = std::fs::read_to_string(get_doc_path("findings.md")).unwrap();
    let mut expected = page.split_once(TABLE_HEAD).unwrap().0.to_owned() + TABLE_HEAD;
    for (finding, repair) in
        report["findings"].as_array().unwrap().iter().zip(collect_strings(&list["safeguards"], "summary"))
    {
        let [safeguard, scenario, property, trace] =
            ["safeguard", "scenario", "property", "trace"].map(|key| finding[key].as_str().unwrap());
        directory.run(&format!("replay {trace}")).assert_exit_code(1).assert_prints(&format!("{property} is violated"));
        writeln!(expected, "| `{safeguard}` | {repair} | `{scenario}` | `{property}` | {} |", finding["steps"])
            .unwrap();
    }
    assert_up_to_date("findings.md", &expected);

    // A diagram is named as its trace is, which says how to make it.
    let diagrams = Vec::from_iter(page.split("](findings/").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)));
    for diagram in &diagrams {
        let [scenario, flag, property, "svg"] = Vec::from_iter(diagram.split('.'))[..] else { panic!("{diagram}") };
        let trace = directory.save_counterexample(&format!(
            "{scenario} --{} --property {property}",
            flag.replace("without-", "without ")
        ));
        assert_up_to_date(
            &format!("findings/{diagram}"),
            &directory.run(&format!("replay {trace} --format svg")).stdout,
        );
    }
    assert_eq!(std::fs::read_dir(get_doc_path("findings")).unwrap().count(), diagrams.len(), "a diagram is unused");
}

#[test]
fn findings_that_a_limit_cuts_short_exit_3() {
    let output = TestDirectory::new().run("findings --max-states 200").assert_exit_code(3);
    output.assert_prints("No counterexample: the search says incomplete.").assert_prints(" explore ");
}
