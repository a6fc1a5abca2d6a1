//! Saving a counterexample, and replaying it on the same or a changed model.

use crate::test_model::{Counters, State, sum_counts};
use rpstar_checker::{AsDebug, Trace, TraceError};

fn build_model() -> Counters {
    Counters::new(2, 3).always("second stays low", |_, state| state.counts[1] < 2)
}

fn record_trace() -> Trace {
    build_model().into_search().run().trace("second stays low").unwrap()
}

fn load_text(text: &str) -> Result<Trace, TraceError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Trace::load(&file)
}

const FORMAT_1: &str = r#"{"format": 1, "property": "second stays low",
    "initial_state": "State { counts: [0, 0], hidden: 0 }", "actions": ["1", "1"], "end": "unsafe_state"}"#;

#[test]
fn a_saved_trace_replays_after_the_actions_are_reordered_and_is_drawn() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("trace.json");
    record_trace().save(&path).unwrap();
    let changed = Counters { counter_count: 3, reorder_actions: |actions| actions.rotate_left(1), ..build_model() };
    let replay = changed.into_search().replay(&Trace::load(&path).unwrap()).unwrap();
    assert_eq!(replay.violated_properties(), ["second stays low"]);
    assert_eq!(replay.run().last().counts, [0, 2, 0]);
    let svg = replay.to_svg(&AsDebug);
    assert!(svg.starts_with("<svg") && svg.contains("second stays low"));
}

#[test]
fn a_fixed_model_violates_nothing_or_names_the_step_that_it_refuses() {
    let clamped = Counters { after_step: |state, _| state.counts[1] = 1, ..build_model() };
    assert!(clamped.into_search().replay(&record_trace()).unwrap().violated_properties().is_empty());
    let limited = Counters { limit: 1, ..build_model() }.into_search().replay(&record_trace());
    assert!(matches!(limited, Err(TraceError::StepNotEnabled { number: 2, .. })));
    assert!(matches!(Counters::new(2, 3).into_search().replay(&record_trace()), Err(TraceError::UnknownProperty(_))));
}

#[test]
fn a_cycle_replays_as_a_liveness_violation() {
    let after_step = |state: &mut State, _| state.counts[0] %= 2;
    let search = || {
        Counters { after_step, ..Counters::new(1, 2) }
            .eventually("two", |_, state| sum_counts(state) == 2)
            .into_search()
    };
    assert_eq!(search().replay(&search().run().trace("two").unwrap()).unwrap().violated_properties(), ["two"]);
}

#[test]
fn format_1_loads_as_editors_save_it_and_other_content_is_rejected() {
    assert_eq!(load_text(FORMAT_1).unwrap(), record_trace());
    assert_eq!(load_text(&format!("\u{feff}{}\r\n", FORMAT_1.replace('\n', "\r\n"))).unwrap(), record_trace());
    let cases = [
        (FORMAT_1.replace("\"format\": 1", "\"format\": 2"), "`format` is 2; expected 1"),
        (FORMAT_1.replace("\"unsafe_state\"", "{\"cycle_from\": 2}"), "`cycle_from` is 2"),
        (FORMAT_1[..40].to_owned(), "line 1"),
    ];
    for (text, expected) in cases {
        let message = load_text(&text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
