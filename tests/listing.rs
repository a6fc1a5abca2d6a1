//! `rpstar list` and `completions`.

use crate::support::{assert_up_to_date, collect_strings, get_doc_path, run};

#[test]
fn text_and_json_list_the_same_names_a_line_each() {
    let text = run("list").assert_exit_code(0).stdout;
    let json = run("list --json").assert_exit_code(0).parse_json();
    let names = ["scenarios", "properties", "safeguards"].map(|section| collect_strings(&json[section], "name"));
    assert!(names[0].contains(&"deep-rp-c-all-faults") && names[1].contains(&"one-owner"));
    assert!(names[2].contains(&"cut-before-copy"));
    let listed = text.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    assert_eq!(Vec::from_iter(listed), names.concat());
}

#[test]
fn every_shell_gets_completions_that_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        run(&format!("completions {shell}"))
            .assert_exit_code(0)
            .assert_prints("simulate")
            .assert_prints("as-published");
    }
}

#[test]
fn the_manual_lists_every_property() {
    let header = "| Property | Kind | Statement |\n|---|---|---|\n";
    let page = std::fs::read_to_string(get_doc_path("properties.md")).unwrap();
    let mut expected = page.split_once(header).unwrap().0.to_owned() + header;
    for property in run("list --json").parse_json()["properties"].as_array().unwrap() {
        let [name, kind, statement] = ["name", "kind", "statement"].map(|key| property[key].as_str().unwrap());
        expected += &format!("| `{name}` | {kind} | {statement} |\n");
    }
    assert_up_to_date("properties.md", &expected);
}
