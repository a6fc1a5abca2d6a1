//! Subsumption and the over-approximation change no verdict, and their counterexamples are real.

use crate::agreement::get_outcomes;
use crate::checkpoints::summarize;
use crate::random::{System, create_seeded_config, generate_faults, generate_system};
use crate::test_actor::{Event, TestActor, build_actors, create_search, get_outcome, on_values};
use proptest::prelude::*;
use rpstar_checker::faulty::{self, Faults, Faulty, Network, get_history_id};
use rpstar_checker::{Cause, Claim, Condition, Ending, Kind, Limit, Outcome, Search, Verdict};
use stateright::actor::Id;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const UNRELIABLE: Faults = Faults {
    network: Network::Unreliable,
    drops: 0,
    duplicates: 0,
    timeouts: 0,
    crashes: 0,
    losses: 0,
    budgeted_timeouts: 0,
};

/// The last value that an actor recorded. Recording it again changes nothing, but may after another actor's record.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct LastRecord(u32);

impl faulty::History<u32> for LastRecord {
    fn record(&mut self, _: Id, value: &u32) {
        self.0 = *value;
    }
}

type Model = Faulty<TestActor, LastRecord>;

/// A condition on the number of actors in state 2. States 0 and 1 look alike, so steps between them can be silent.
fn count_twos(
    actor_count: usize,
    is_expected: impl Fn(usize, &LastRecord) -> bool + Send + Sync + 'static,
) -> Condition<Model> {
    Condition::on_parts_and_history(
        Id::vec_from(0..actor_count),
        |state| (*state == 2).then_some(&()),
        move |view, history| is_expected(view.actors().count(), history),
    )
}

pub fn create_random_model(system: &System, faults: Faults, has_hint: bool, reads_history: bool) -> Model {
    let mut model = Faulty::new(system.build_recording_actors(), faults, LastRecord(0));
    model.is_spent = has_hint.then_some(|_, state, _| *state == 2);
    model.is_budgeted_timer = if faults.budgeted_timeouts > 0 { |_, timer| *timer == 1 } else { |_, _| false };
    let count = system.actors;
    let is_state = |actor: usize, expected: u32| {
        Condition::<Model>::on_actors(vec![Id::from(actor)], move |view| view.actors().eq([&expected]))
    };
    model.claims = vec![
        Claim::always("true", count_twos(0, |_, _| true)),
        Claim::always("not all twos", count_twos(count, move |twos, _| twos < count)),
        Claim::always("no two after a record", count_twos(count, |twos, history| twos != 2 || history.0 != 1)),
        Claim::sometimes("a single two", count_twos(count, |twos, history| twos == 1 && history.0 == 2)),
        Claim::sometimes(
            "a one is in flight",
            count_twos(count, |twos, _| twos == 2).and(Condition::<Model>::any_message(|it| it.msg == 1)),
        ),
        Claim::leads_to("zero leads to one", is_state(0, 0), is_state(1, 1)),
        Claim::leads_to("one ends", is_state(1, 1), is_state(1, 0)),
        Claim::eventually("two", is_state(0, 2)),
        Claim::eventually_always("stays zero", is_state(1, 0)),
    ];
    model.claims.extend(reads_history.then(|| Claim::eventually_always("recorded", count_twos(0, |_, it| it.0 > 0))));
    model
}

fn create_random_search(system: &System, faults: Faults, has_hint: bool, reads_history: bool) -> Search<Model> {
    create_search(create_random_model(system, faults, has_hint, reads_history)).max_states(30_000)
}

#[test]
fn random_systems_on_the_unreliable_network_agree_with_the_unreduced_search() {
    let smaller_count = AtomicUsize::new(0);
    proptest!(create_seeded_config(250), |(system in generate_system(), faults in generate_faults(), flags: [bool; 3])| {
        let system = if flags[2] { system.with_sinks() } else { system };
        let faults = Faults { network: Network::Unreliable, ..faults };
        let search = || create_random_search(&system, faults, flags[0], flags[1]);
        let plain = search().no_reduce().run();
        if plain.is_complete() {
            let reduced = search().threads(1).run();
            prop_assert!(reduced.is_complete() && reduced.reductions().subsumption, "{reduced}");
            for (expected, actual) in plain.verdicts().iter().zip(reduced.verdicts()) {
                prop_assert_eq!((expected.outcome, expected.vacuous), (actual.outcome, actual.vacuous), "{}", actual.name);
                prop_assert!(expected.kind == Kind::Reachability || expected.steps == actual.steps, "{}", actual.name);
            }
            prop_assert_eq!(summarize(&reduced), summarize(&search().threads(8).run()));
            smaller_count.fetch_add(usize::from(4 * reduced.unique_states() < plain.unique_states()), Relaxed);
        }
    });
    assert!(smaller_count.into_inner() > 25);
}

#[test]
fn counterexamples_that_cannot_be_shortened_within_the_limit_are_real() {
    let counts = [AtomicUsize::new(0), AtomicUsize::new(0)];
    proptest!(create_seeded_config(200), |(system in generate_system())| {
        let search = || create_random_search(&system, Faults { crashes: 1, ..UNRELIABLE }, false, false);
        let report = search().max_states(150).run();
        let inspector = search().inspector();
        prop_assert!(report.failure().is_none(), "{report}");
        for verdict in report.verdicts() {
            if let Some(found) = report.counterexample(verdict.name) {
                let run = inspector.replay(&inspector.find_indices(&found.path).unwrap()).unwrap();
                prop_assert!(inspector.find_violated_properties(&run, found.tail).unwrap().contains(&verdict.name));
                counts[usize::from(verdict.kind == Kind::Liveness)].fetch_add(usize::from(!found.is_shortest), Relaxed);
            }
        }
    });
    assert!(counts.iter().all(|count| count.load(Relaxed) > 3), "{counts:?}");
}

#[test]
fn random_systems_with_budgets_agree_with_and_without_the_over_approximation() {
    let names = ["not all twos", "no two after a record"];
    let approximated_count = AtomicUsize::new(0);
    proptest!(create_seeded_config(500), |(system in generate_system(), faults in generate_faults(), has_hint: bool, omits_safety: bool)| {
            let names = &names[..2 * usize::from(omits_safety)];
    let search = || create_random_search(&system.clone().with_sinks(), faults, has_hint, false).only(|name| !names.contains(&name));
            let plain = search().no_reduce().run();
            if plain.is_complete() {
                // The lower limit makes the over-approximation finish first in more cases.
                for max_states in [plain.unique_states() / 2 + 1, 30_000] {
                    let report = search().over_approximate_from(1).max_states(max_states).run();
                    for (expected, actual) in get_outcomes(&plain).into_iter().zip(get_outcomes(&report)) {
                        prop_assert!(expected == actual || actual == Outcome::Unknown && max_states < 30_000, "{report}");
                    }
                    let is_vacuous = |verdict: &Verdict| verdict.outcome == Outcome::Holds && verdict.vacuous;
                    let mut pairs = plain.verdicts().iter().zip(report.verdicts());
                    prop_assert!(pairs.all(|(expected, actual)| actual.outcome != Outcome::Holds || is_vacuous(expected) == is_vacuous(actual)));
                    approximated_count.fetch_add(usize::from(report.reductions().over_approximation), Relaxed);
                }
            }
        });
    assert!(approximated_count.into_inner() > 20);
}

/// Actor 0 sends to each other actor, and each of those counts deliveries up to `limit`.
fn build_broadcast(actor_count: usize, limit: u32) -> Vec<TestActor> {
    build_actors(actor_count, move |event, context| match event {
        Event::Message(_) => *context.state = limit.min(*context.state + 1),
        Event::Start(_) if context.id == 0 => (1..actor_count).for_each(|recipient| context.send(recipient, 0)),
        _ => {}
    })
}

#[test]
fn a_violation_that_needs_more_faults_than_the_budget_is_not_reported() {
    let run = |duplicates| {
        let model = Faulty::new(build_broadcast(5, 3), Faults { duplicates, ..Faults::default() }, ());
        let model = model.claim(Claim::always("below three", on_values(5, |values| !values.contains(&3))));
        create_search(model).over_approximate_from(1).run()
    };
    assert!(run(1).is_verified() && !run(1).reductions().over_approximation);
    assert_eq!(get_outcome(&run(2), "below three"), Outcome::Violated);
}

#[test]
fn safety_is_reported_when_liveness_reaches_a_limit() {
    let faults = Faults { drops: 3, duplicates: 5, ..Faults::default() };
    let model = Faulty::new(build_broadcast(9, 1), faults, ())
        .claim(Claim::always("at most one", on_values(9, |values| values.iter().all(|&value| value <= 1))))
        .claim(Claim::sometimes("all ones", on_values(9, |values| values[1..] == [1; 8])))
        .claim(Claim::sometimes("a two", on_values(9, |values| values.contains(&2))))
        .claim(Claim::eventually_always("stable", on_values(1, |values| values == [0])))
        // Three drops cannot cause this, but the unreliable network can.
        .claim(Claim::eventually("delivered", on_values(9, |values| values.contains(&1))));
    let report = create_search(model).over_approximate_from(100).max_states(2000).run();
    assert_eq!(
        get_outcomes(&report),
        [Outcome::Holds, Outcome::Holds, Outcome::Violated, Outcome::Holds, Outcome::Unknown]
    );
    assert!(report.ending() == Ending::Cut(Limit::States(2000)) && report.reductions().over_approximation);
}

#[test]
fn silent_steps_are_not_stored_but_a_panic_among_them_has_its_path() {
    let run = |limit| {
        let actors = build_actors(6, move |event, context| {
            *context.state = 9.min(*context.state + u32::from(event == Event::Timer(0)));
            assert!(*context.state <= limit, "too high");
            context.set_timer(0);
        });
        create_search(Faulty::new(actors, UNRELIABLE, ()).claim(Claim::always("true", on_values(0, |_| true)))).run()
    };
    assert!(run(9).is_verified() && run(9).unique_states() == 1);
    let failed = run(3);
    let failure = failed.failure().unwrap();
    assert!(matches!(&failure.cause, Cause::Panic(message) if message.starts_with("too high")));
    assert_eq!((failure.path.clone().unwrap().into_actions().len(), failure.action.is_some()), (3, true));
}

#[test]
fn a_record_that_changes_nothing_yet_is_not_silent() {
    // Only actor 0 recording before actor 1 leaves both done with a history of 1.
    let actors = build_actors(3, |event, context| match (event, context.id) {
        (Event::Start(_), 0 | 1) => context.set_timer(0),
        (Event::Timer(0), id) => {
            context.out.send(get_history_id(), id as u32);
            context.set_timer(1);
        }
        (Event::Timer(1), _) => *context.state = 2,
        _ => {}
    });
    let model = Faulty::new(actors, UNRELIABLE, LastRecord(0));
    let model = model.claim(Claim::sometimes("both", count_twos(2, |twos, history| twos == 2 && history.0 == 1)));
    create_search(model).run().assert_verified();
}

#[test]
fn a_livelock_that_never_empties_the_network_is_found() {
    // Only a message that is sent after healing starts the endless exchange.
    let actors = build_actors(2, |event, context| match event {
        Event::Start(_) if context.id == 0 => context.set_timer(0),
        Event::Timer(0) => {
            context.send(1, 0);
            context.set_timer(1);
        }
        Event::Timer(_) => *context.state = 1,
        Event::Message(_) => context.send(1 - context.id, 0),
        _ => {}
    });
    let model =
        Faulty::new(actors, UNRELIABLE, ()).claim(Claim::eventually("one", on_values(1, |values| values == [1])));
    let report = create_search(model).run();
    assert!(report.reductions().subsumption && get_outcome(&report, "one") == Outcome::Violated, "{report}");
}
