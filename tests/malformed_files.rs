//! No scenario or trace, however malformed, panics or takes much memory. These tests count allocations, which would
//! slow the models' other tests if they shared a program.

use crate::settings::{create_limited_options, create_proptest_config};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use rpstar_models::{CheckOptions, Registry, Scenario, Trace};
use rpstar_protocol::Safeguards;
use std::sync::LazyLock;

const MAX_BYTES: u64 = 64 << 20;
const WORDS: [&str; 16] = [
    "",
    "0",
    "-1",
    "3",
    "64",
    "255",
    "4294967296",
    "1e9",
    "null",
    "[",
    "[[[[[[[[",
    "{",
    "\"",
    "\n",
    "\u{feff}é",
    "\"0-255\"",
];

fn create_options() -> CheckOptions {
    create_limited_options(1_000_000, 1 << 30)
}

static SOURCES: LazyLock<Vec<String>> =
    LazyLock::new(|| Scenario::load_all_built_in().into_iter().map(|scenario| scenario.source.clone()).collect());

static TRACES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let options = CheckOptions { safeguards: Safeguards::NONE, ..create_options() };
    let checks = ["rp-c-image-second-split", "moulinette-oscillation"]
        .map(|it| Scenario::load_built_in(it).unwrap()[0].check(&options));
    checks
        .iter()
        .flat_map(|it| it.list_violated())
        .filter_map(|property_result| Some(property_result.trace.as_ref()?.to_json()))
        .collect()
});

/// A few of a correct text's words are replaced. Most of those are numbers, which leaves it well formed.
fn mutate_text(texts: &'static [String]) -> impl Strategy<Value = String> {
    let edits = prop::collection::vec((any::<Index>(), prop::bool::weighted(0.7), select(&WORDS[..])), 1..4);
    (select(texts), edits).prop_map(|(mut text, edits)| {
        for (index, is_number, word) in edits {
            let positions = Vec::from_iter(text.char_indices().filter(|(_, it)| !is_number || it.is_ascii_digit()));
            if !positions.is_empty() {
                let &(at, old) = index.get(&positions);
                text.replace_range(at..at + old.len_utf8(), word);
            }
        }
        text
    })
}

proptest! {
    #![proptest_config(create_proptest_config(1000))]

    #[test]
    fn a_scenario_is_read_or_refused(source in mutate_text(&SOURCES)) {
        let read = || drop(Registry::built_in().parse_scenario("any", "any", &source).map_err(|error| error.to_string()));
        prop_assert!(allocation_counter::measure(read).bytes_max < 8 * MAX_BYTES);
    }

    #[test]
    fn a_trace_is_replayed_or_refused(text in mutate_text(&TRACES)) {
        let replay = || drop(Trace::parse(&text).and_then(|trace| Registry::built_in().replay_trace(&trace, &create_options())).map_err(|it| it.to_string()));
        prop_assert!(allocation_counter::measure(replay).bytes_max < MAX_BYTES);
    }
}
