//! No reduction changes a verdict, whatever the model's hints, and counterexamples stay real.

use crate::agreement::get_outcomes;
use crate::random::{System, create_seeded_config, generate_faults, generate_system};
use crate::test_actor::{Event, TestActor, build_actors, create_search, on_values};
use proptest::prelude::*;
use rpstar_checker::faulty::{Action, Faults, Faulty, Network};
use rpstar_checker::{Claim, Condition, Fairness, Kind, Outcome, Report, Search};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Model = Faulty<TestActor>;
type Hint = fn(&TestActor, &u32, &u32) -> bool;

const HINTS: [Hint; 4] =
    [|_, _, _| true, |_, state, _| *state == 2, |_, state, it| (*state, *it) == (2, 1), |_, _, _| false];

fn is_in_flight(message: u32) -> Condition<Model> {
    Condition::any_message(move |it| it.msg == message)
}

fn is_absent(message: u32) -> Condition<Model> {
    Condition::no_message(move |it| it.msg == message)
}

/// With `observes_network`, safety and liveness properties read the network too.
pub fn create_hinted_search(
    system: &System,
    faults: Faults,
    hints: [usize; 2],
    observes_network: bool,
) -> Search<Model> {
    let mut model = Faulty::new(system.build_actors(false), faults, ());
    model.is_spent = Some(HINTS[hints[0]]);
    model.is_forsaken = Some(HINTS[hints[1]]);
    let count = model.actors.len();
    let claims = [
        Claim::always("keeps the search going", on_values(0, |_| true)),
        Claim::always("not all twos", on_values(count, |values| values.iter().any(|&value| value != 2))),
        Claim::sometimes("a one is in flight", on_values(2, |it| it[1] == 2).and(is_in_flight(1))),
        Claim::sometimes("no zero is in flight", on_values(2, |it| it == [2, 1]).and(is_absent(0))),
        Claim::sometimes("only ones are in flight", is_in_flight(1).and(is_absent(0))),
        Claim::leads_to("one leads to two", on_values(1, |it| it == [1]), on_values(1, |it| it == [2])),
        Claim::eventually_always("settles", on_values(2, |it| it[0] == it[1])),
        Claim::leads_to("zeros are delivered", is_in_flight(0), is_absent(0)),
        Claim::always("no zero is ever sent", is_absent(0)),
    ];
    model.claims = claims.into_iter().take(if observes_network { 9 } else { 7 }).collect();
    create_search(model).max_states(30_000)
}

#[test]
fn random_systems_have_the_same_verdicts_and_counterexamples_with_and_without() {
    let fewer = AtomicUsize::new(0);
    let refuted = AtomicUsize::new(0);
    let hints = prop::array::uniform2(0..HINTS.len());
    proptest!(create_seeded_config(500), |(system in generate_system(), faults in generate_faults(), hints in hints, observes_network in prop::bool::weighted(0.2), sinks: bool)| {
            let system = if sinks { system.with_sinks() } else { system };
            let search = || create_hinted_search(&system, faults, hints, observes_network);
    let plain = search().no_reduce().run();
    let reduced = search().run();
            prop_assert!(reduced.failure().is_none(), "{reduced}");
            if plain.is_complete() {
                prop_assert_eq!(get_outcomes(&plain), get_outcomes(&reduced));
                for verdict in plain.verdicts() {
                    let path = |report: &Report<Model>| report.discovery(verdict.name).map(|path| path.into_actions());
                    prop_assert!(path(&plain) == path(&reduced), "the paths of `{}` differ", verdict.name);
                }
                fewer.fetch_add(usize::from(reduced.reductions().spent_messages && reduced.unique_states() < plain.unique_states()), Relaxed);
                refuted.fetch_add(usize::from(!reduced.reductions().spent_messages), Relaxed);
            }
        });
    assert!(fewer.load(Relaxed) > 16 && refuted.load(Relaxed) > 16, "{fewer:?} {refuted:?}");
}

#[test]
fn a_counterexample_that_cannot_be_shortened_within_the_limit_is_real_and_says_so() {
    let unshortened = AtomicUsize::new(0);
    proptest!(create_seeded_config(400), |(system in generate_system(), faults in generate_faults())| {
            let search = || create_hinted_search(&system.clone().with_sinks(), faults, [1, 3], false);
            let complete = search().run();
    let report = search().max_states(complete.unique_states() + 1).run();
    let inspector = search().inspector();
            for verdict in report.verdicts().iter().filter(|it| it.kind != Kind::Reachability) {
                if let Some(found) = report.counterexample(verdict.name) {
                    let run = inspector.replay(&inspector.find_indices(&found.path).unwrap()).unwrap();
                    prop_assert!(inspector.find_violated_properties(&run, found.tail).unwrap().contains(&verdict.name));
                    unshortened.fetch_add(usize::from(!found.is_shortest), Relaxed);
                }
            }
        });
    assert!(unshortened.into_inner() > 20);
}

#[test]
fn a_message_that_is_only_early_is_not_taken_for_spent() {
    // Actor 1 ignores message 1 until it has received message 0.
    let actors = build_actors(2, |event, context| match (event, *context.state) {
        (Event::Start(_), _) if context.id == 0 => [0, 1].into_iter().for_each(|message| context.send(1, message)),
        (Event::Message(0), 0) | (Event::Message(1), 1) => *context.state += 1,
        _ => {}
    });
    let model = Model { is_spent: Some(HINTS[0]), ..Faulty::new(actors, Faults::default(), ()) };
    let report = create_search(model.claim(Claim::always("below two", on_values(2, |it| it[1] < 2)))).run();
    assert_eq!((get_outcomes(&report), report.reductions().spent_messages), (vec![Outcome::Violated], false));
}

#[test]
fn steps_that_only_send_and_never_end_are_left_to_the_limit() {
    let actors = build_actors(1, |event, context| {
        context.send(0, if let Event::Message(number) = event { number + 1 } else { 0 })
    });
    let model = Faulty::new(actors, Faults { network: Network::Unreliable, ..Faults::default() }, ());
    let report = create_search(model.claim(Claim::always("true", on_values(0, |_| true)))).max_states(300).run();
    assert!(!report.is_verified() && report.failure().is_none() && !report.reductions().eager_sends, "{report}");
}

pub fn generate_fairness_levels() -> impl Strategy<Value = [Fairness; 6]> {
    prop::array::uniform6(prop::sample::select(vec![Fairness::Unfair, Fairness::Weak, Fairness::Strong]))
}

pub fn create_random_fairness(levels: [Fairness; 6]) -> impl Fn(&Action<u32, u32, u32>) -> Fairness {
    move |action| match action {
        Action::Deliver(envelope) => levels[envelope.msg as usize],
        Action::Timeout(_, timer) => levels[2 + *timer as usize],
        Action::Heal => levels[4],
        _ => levels[5],
    }
}

#[test]
fn random_fairness_rules_give_the_same_verdicts_with_and_without() {
    let reduced_count = AtomicUsize::new(0);
    let config = create_seeded_config(600);
    proptest!(config, |(system in generate_system(), faults in generate_faults(), levels in generate_fairness_levels())| {
        let search = || create_hinted_search(&system.clone().with_sinks(), faults, [1, 3], false).fairness(create_random_fairness(levels));
        let plain = search().no_reduce().run();
        if plain.is_complete() {
            let reduced = search().run();
            prop_assert_eq!(get_outcomes(&plain), get_outcomes(&reduced));
            reduced_count.fetch_add(usize::from(reduced.unique_states() < plain.unique_states()), Relaxed);
        }
    });
    assert!(reduced_count.into_inner() > 20);
}
