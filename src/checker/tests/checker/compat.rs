//! `compat::checker` beside stateright's own builder.

use crate::test_model::{Counters, State, sum_counts};
use rpstar_checker::compat::checker;
use stateright::report::WriteReporter;
use stateright::{Checker, Model};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

fn get_panic_message(code: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(code)).expect_err("a panic").downcast().unwrap()
}

fn build_infinite_model() -> Counters {
    Counters::new(3, u32::MAX).always("true", |_, _| true)
}

#[test]
fn counts_and_depth_equal_those_of_stateright() {
    let bounded = Counters { boundary: |state| sum_counts(state) < 7, ..build_infinite_model() };
    for (model, depth) in [(bounded, 0), (build_infinite_model(), 6)] {
        let expected = model.clone().checker().target_max_depth(depth).spawn_bfs().join();
        let actual = checker(model).target_max_depth(depth).spawn_bfs().join();
        assert_eq!(
            (actual.unique_state_count(), actual.max_depth()),
            (expected.unique_state_count(), expected.max_depth())
        );
        assert!(depth > 0 || actual.state_count() == expected.state_count());
        actual.assert_properties();
    }
}

#[test]
fn only_a_limit_that_the_program_set_passes_the_assertions() {
    let builder = || checker(build_infinite_model());
    builder().target_state_count(100).spawn_dfs().join().assert_properties();
    builder().timeout(Duration::from_millis(10)).spawn_dfs().join().assert_properties();

    let spawn_limited =
        || builder().timeout(Duration::from_secs(600)).configure(|search| search.max_memory(1)).spawn_bfs();
    assert!(
        get_panic_message(|| spawn_limited().join().assert_properties()).contains("it stopped at the memory limit")
    );
    let mut output = Vec::new();
    assert!(
        get_panic_message(|| drop(spawn_limited().report(&mut WriteReporter::new(&mut output)))).contains("incomplete")
    );
    assert!(!String::from_utf8(output).unwrap().contains("Done"));
}

#[test]
fn a_violation_a_missing_example_or_a_panic_fails_the_assertions() {
    let assert_properties = |model| get_panic_message(|| checker(model).spawn_bfs().join().assert_properties());
    assert!(assert_properties(Counters::new(1, 3).always("low", |_, state| sum_counts(state) < 2)).contains("Path[2]"));
    assert!(
        assert_properties(Counters::new(1, 3).sometimes("high", |_, state| sum_counts(state) > 3))
            .contains("not found.")
    );
    assert!(
        assert_properties(Counters::new(1, 3).eventually("high", |_, state| sum_counts(state) > 3)).contains("Path[3]")
    );

    let after_step = |state: &mut State, _| assert!(sum_counts(state) < 3, "three");
    let panicking = checker(Counters { after_step, ..build_infinite_model() }).spawn_bfs();
    let message = get_panic_message(|| drop(panicking.report(&mut WriteReporter::new(&mut Vec::new()))));
    assert!(message.contains("three") && message.contains("action index path: 0/0/0"), "{message}");
}

#[test]
fn a_report_has_the_format_of_stateright() {
    let model = Counters::new(2, 2).always("true", |_, _| true).sometimes("full", |_, state| sum_counts(state) == 4);
    let on_demand = checker(model).spawn_on_demand();
    assert!(!on_demand.is_done());
    let mut output = Vec::new();
    on_demand.report(&mut WriteReporter::new(&mut output)).assert_discovery("full", vec![1, 0, 1, 0]);
    let output = String::from_utf8(output).unwrap();
    assert!(
        output.contains("Done. states=13, unique=9, depth=5") && output.contains("Discovered \"full\" example Path[4]"),
        "{output}"
    );
}
