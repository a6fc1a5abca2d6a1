//! State merging proves only what is true, whatever its hints are.

use crate::antichains::{UNRELIABLE, create_random_model};
use crate::random::{create_seeded_config, generate_faults, generate_system};
use crate::test_actor::{Event, build_actors, create_search, get_outcome, on_values};
use proptest::prelude::*;
use rpstar_checker::faulty::{Faults, Faulty, MergeHint};
use rpstar_checker::{Claim, Condition, Kind, Outcome};
use stateright::actor::Id;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type MergeKey = Option<fn(&u32) -> u64>;

/// The last two merge states that the conditions distinguish.
const MERGE_KEYS: [MergeKey; 4] = [None, Some(|&state| state.into()), Some(|&state| u64::from(state / 2)), Some(|_| 0)];
const MERGE_HINTS: [fn(&u32) -> MergeHint; 3] = [
    |_| MergeHint::Pooled,
    |&message| if message == 0 { MergeHint::Pooled } else { MergeHint::Separate },
    |&message| if message == 0 { MergeHint::Undo } else { MergeHint::Pooled },
];

#[test]
fn what_it_decides_of_random_systems_agrees_with_the_unreduced_search() {
    let counts = [Kind::Safety, Kind::Reachability, Kind::Liveness].map(|kind| (kind, AtomicUsize::new(0)));
    let indices = (0..MERGE_KEYS.len(), 0..MERGE_HINTS.len());
    proptest!(create_seeded_config(400), |(system in generate_system(), faults in generate_faults(), flags: [bool; 4], (key_index, hint_index) in indices)| {
        let system = if flags[0] { system.with_sinks() } else { system };
        let system = if flags[1] { system.with_rising_states() } else { system }.with_finite_exchanges();
        let create_model = || {
            let mut model = create_random_model(&system, faults, flags[2], flags[3]);
            model.compute_merge_key = MERGE_KEYS[key_index];
            model.get_merge_hint = MERGE_HINTS[hint_index];
            model
        };
        let plain = create_search(create_model()).threads(1).max_states(20_000).no_reduce().run();
        for expected in plain.verdicts().iter().take_while(|_| plain.is_complete()) {
            // One violation ends the proof, so each property has a search of its own. The limit cuts the exact one short.
            let search = create_search(create_model()).only(|name| ["true", expected.name].contains(&name)).threads(1);
            let report = search.over_approximate_from(0).max_states(plain.unique_states() / 4 + 1).run();
            let actual = report.verdict(expected.name).unwrap();
            if report.reductions().state_merging && actual.outcome != Outcome::Unknown {
                prop_assert_eq!((expected.outcome, expected.vacuous), (actual.outcome, actual.vacuous), "{}", actual.name);
                counts.iter().filter(|it| it.0 == actual.kind).for_each(|it| _ = it.1.fetch_add(1, Relaxed));
            }
        }
    });
    assert!(counts.iter().all(|(_, count)| count.load(Relaxed) > 100), "{counts:?}");
}

/// Each actor counts its timeouts up to 9 and sends the count to the next. No condition reads the counts.
#[test]
fn hidden_states_add_up_instead_of_multiplying() {
    let actors = build_actors(8, |event, context| {
        if event == Event::Timer(0) {
            *context.state += 1;
            context.send((context.id + 1) % 8, *context.state);
        }
        if *context.state < 9 && !matches!(event, Event::Message(_)) {
            context.set_timer(0);
        }
    });
    let is_ten = |actor| {
        Condition::on_parts(
            vec![Id::from(actor)],
            |state| (*state >= 10).then_some(&()),
            |view| view.actors().count() == 0,
        )
    };
    let model = Faulty::new(actors, UNRELIABLE, ())
        .claim(Claim::always("below ten", is_ten(3)))
        .claim(Claim::eventually_always("stays below ten", is_ten(5)));
    let report = create_search(model).run();
    assert!(report.is_verified() && report.reductions().state_merging && report.unique_states() < 50_000, "{report}");
}

/// Actor 0 sends each of the others message 1, which sets its state, and message 0, which resets it. The merge key and the
/// conditions distinguish the two states.
#[test]
fn states_that_a_message_undoes_are_merged_and_each_combination_is_checked() {
    const ACTOR_COUNT: usize = 11;
    let run = |get_merge_hint, max_sum| {
        let actors = build_actors(ACTOR_COUNT, |event, context| match (event, context.id) {
            (Event::Start(_), 0) => (2..2 * ACTOR_COUNT).for_each(|it| context.send(it / 2, it as u32 % 2)),
            (Event::Message(message), _) => *context.state = message,
            _ => {}
        });
        let compute_merge_key = MERGE_KEYS[1];
        let model = Faulty { compute_merge_key, get_merge_hint, ..Faulty::new(actors, UNRELIABLE, ()) };
        let is_bounded = on_values(ACTOR_COUNT, move |values| values.iter().sum::<u32>() <= max_sum);
        let search = create_search(model.claim(Claim::always("bounded", is_bounded)));
        get_outcome(&search.over_approximate_from(0).max_states(50).run(), "bounded")
    };
    let [pooled, _, undoing] = MERGE_HINTS;
    assert_eq!(run(undoing, 10), Outcome::Holds);
    assert_eq!(run(undoing, 9), Outcome::Unknown);
    assert_eq!(run(pooled, 10), Outcome::Unknown);
}

/// Actor 0 sends one of two messages, and actor 1 fails only if it gets both.
#[test]
fn a_violation_that_only_merged_runs_have_is_not_reported() {
    let run = |get_merge_hint| {
        let actors = build_actors(2, |event, context| match (event, context.id) {
            (Event::Start(_), 0) => context.out.choose_random("message", vec![1, 2]),
            (Event::Choice(message), _) => {
                context.out.save(0);
                context.send(1, message);
                *context.state = 1;
            }
            (Event::Message(message), _) => *context.state |= message,
            _ => {}
        });
        let model = Faulty {
            get_merge_hint,
            ..Faulty::new(actors, Faults { drops: 1, duplicates: 1, ..Faults::default() }, ())
        };
        let model = model.claim(Claim::always("not both", on_values(2, |values| values[1] != 3)));
        let report = create_search(model).over_approximate_from(0).max_states(6).run();
        (get_outcome(&report, "not both"), report.reductions().state_merging)
    };
    assert_eq!(run(|_| MergeHint::Pooled), (Outcome::Holds, false));
    assert_eq!(run(|_| MergeHint::Separate), (Outcome::Holds, true));
}

/// Actor 1 ignores a message in state 0, where the hint calls it dead, and fails on it in state 1.
#[test]
fn a_wrong_hint_about_a_dead_message_hides_no_violation() {
    let actors = build_actors(2, |event, context| match (event, context.id, *context.state) {
        (Event::Start(_), 0, _) => context.send(1, 0),
        (Event::Start(_), ..) => context.set_timer(0),
        (Event::Timer(_), ..) => *context.state = 1,
        (Event::Message(_), _, 1) => *context.state = 2,
        _ => {}
    });
    let model = Faulty { is_spent: Some(|_, &state, _| state == 0), ..Faulty::new(actors, UNRELIABLE, ()) };
    let model = model.claim(Claim::always("no two", on_values(2, |values| values[1] != 2)));
    assert_eq!(get_outcome(&create_search(model).over_approximate_from(0).run(), "no two"), Outcome::Violated);
}
