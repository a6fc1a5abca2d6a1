//! A faulty model or a wrong hint fails the search with its cause.

use crate::subprocess::{create_child_command, get_child_case};
use crate::test_actor::{
    ENGINES, Event, TestActor, TestActorModel, build_actor_model, build_actors, build_counters,
    build_model_with_starts, create_search, get_outcome, get_values,
};
use rpstar_checker::faulty::{Faults, Faulty};
use rpstar_checker::{Cause, Claim, Condition, Ending, Outcome, Reads, Report, Search, faulty};
use stateright::actor::{ActorModelState, Network};
use stateright::{Expectation, Model};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

fn get_cause<M: Model>(report: &Report<M>) -> &Cause {
    assert!(report.ending() == Ending::Failed && !report.is_verified() && !report.is_complete());
    &report.failure().unwrap().cause
}

fn always(
    model: TestActorModel,
    holds: fn(&TestActorModel, &<TestActorModel as Model>::State) -> bool,
) -> Search<TestActorModel> {
    create_search(model.property(Expectation::Always, "it", holds))
}

#[test]
fn a_propertys_panic_names_it_and_the_state() {
    for engine in ENGINES {
        let report = always(build_actor_model(build_counters(1, 9)), |_, state| 12 / (4 - get_values(state)[0]) > 0)
            .engine(engine)
            .run();
        assert!(matches!(get_cause(&report), Cause::PropertyPanic { property: "it", .. }), "{engine:?}");
        assert_eq!(get_values(report.failure().unwrap().path.as_ref().unwrap().last_state()), [4]);
    }
}

#[test]
fn a_panic_at_the_start_fails_the_run() {
    for engine in ENGINES {
        let report =
            always(build_actor_model(build_actors(1, |_, _| panic!("at once"))), |_, _| true).engine(engine).run();
        assert!(matches!(get_cause(&report), Cause::Panic(message) if message.starts_with("at once")));
    }
}

#[test]
fn a_handler_that_is_not_deterministic_is_named() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let actors = build_actors(2, |event, context| match event {
        Event::Start(_) if context.id == 0 => context.send(1, 0),
        Event::Message(_) => *context.state = 1 + CALLS.fetch_add(1, Relaxed),
        _ => {}
    });
    let report = always(build_actor_model(actors), |_, _| true).run();
    assert_eq!(*get_cause(&report), Cause::NotDeterministic { handler: "`on_msg` of actor 1".to_owned() });
}

#[test]
fn a_counterexample_that_does_not_replay_is_not_shown() {
    // The result changes after the two calls that the search makes.
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let actors = build_actors(1, |event, context| match event {
        Event::Start(_) => context.set_timer(0),
        _ => *context.state = if CALLS.fetch_add(1, Relaxed) < 2 { 1 } else { 2 },
    });
    let report = always(build_actor_model(actors), |_, state| get_values(state) != [1]).run();
    assert_eq!(*get_cause(&report), Cause::DoesNotReplay);
    assert!(report.discovery("it").is_none());
}

#[test]
fn a_wrong_hint_fails_the_run() {
    let hinted = |holds, reads| always(build_actor_model(build_counters(3, 40)), holds).reads("it", reads).run();
    let reads_actors: fn(&_, &_) -> bool = |_, state| get_values(state)[2] < 40;
    assert_eq!(*get_cause(&hinted(reads_actors, Reads::History)), Cause::WrongHint("it"));
    assert_eq!(get_outcome(&hinted(reads_actors, Reads::Actor(0.into())), "it"), Outcome::Violated);
    // One state in 68,921 violates it, and no component of that state is new, so only hiding detects it.
    let needle: fn(&_, &_) -> bool = |_, state| get_values(state)[..3] != [31, 17, 23];
    for reads in [Reads::History, Reads::Network] {
        assert_eq!(*get_cause(&hinted(needle, reads)), Cause::WrongHint("it"));
    }
}

#[test]
fn a_hint_that_is_wrong_in_one_state_does_not_verify() {
    let run = |holds, reads| always(build_actor_model(build_counters(3, 40)), holds).reads("it", reads).run();
    let iterates: fn(&_, &_) -> bool = |_, state| get_values(state) != [31, 17, 23];
    assert_eq!(get_outcome(&run(iterates, Reads::Actor(2.into())), "it"), Outcome::Violated);
    let reads_timers = run(|_, state| !state.crashed[0] || state.timers_set[1].iter().count() == 0, Reads::History);
    assert_eq!(*get_cause(&reads_timers), Cause::WrongHint("it"));
    for reads in [Reads::History, Reads::Network] {
        assert_eq!(*get_cause(&run(iterates, reads)), Cause::WrongHint("it"));
    }
    let compares_pairs: fn(&_, &_) -> bool = |_, state| !get_values(state).windows(2).any(|pair| pair == [38, 29]);
    assert_eq!(*get_cause(&run(compares_pairs, Reads::History)), Cause::WrongHint("it"));
}

#[test]
fn a_hint_that_is_wrong_for_one_pair_of_messages_does_not_verify() {
    // Each actor replaces its message to itself by the next one, and never changes its own state.
    let actors = build_actors(2, |event, context| match event {
        Event::Start(_) => context.send(context.id, 0),
        Event::Message(number) if number < 200 => context.send(context.id, number + 1),
        _ => {}
    });
    let has_no_pair: fn(&_, &ActorModelState<_, _>) -> bool = |_, state| {
        let is_in_flight = |(actor, number)| {
            state.network.iter_deliverable().any(|it| (usize::from(it.dst), *it.msg) == (actor, number))
        };
        ![(0, 150), (1, 171)].into_iter().all(is_in_flight)
    };
    for reads in [Reads::History, Reads::Actors] {
        let model = build_actor_model(actors.clone()).init_network(Network::new_unordered_nonduplicating([]));
        assert_eq!(*get_cause(&always(model, has_no_pair).reads("it", reads).run()), Cause::WrongHint("it"));
    }
}

#[test]
fn a_wrong_hint_is_detected_in_a_model_too_large_to_search() {
    let run = |holds, reads| always(build_actor_model(build_counters(3, 100_000)), holds).reads("it", reads).run();
    let iterates: fn(&_, &ActorModelState<TestActor, _>) -> bool =
        |_, state| !state.actor_states.iter().all(|value| **value == 99_999);
    assert_eq!(*get_cause(&run(iterates, Reads::History)), Cause::WrongHint("it"));
    // The network is read in one of the actors' states only, and has no effect on the result.
    let reads_rarely: fn(&_, &ActorModelState<_, _>) -> bool =
        |_, state| get_values(state) != [31, 17, 23] || state.network.len() < 9;
    let report = run(reads_rarely, Reads::Actors);
    assert_eq!(*get_cause(&report), Cause::WrongHint("it"));
    assert_eq!(get_values(report.failure().unwrap().path.as_ref().unwrap().last_state()), [31, 17, 23]);
    let reads_in_thread: fn(&_, &ActorModelState<_, _>) -> bool =
        |_, state| std::thread::scope(|scope| scope.spawn(|| state.crashed.len() < 9).join().unwrap());
    assert_eq!(*get_cause(&run(reads_in_thread, Reads::Network)), Cause::WrongHint("it"));
}

#[test]
fn a_right_hint_saves_evaluations() {
    static CALL_COUNT: AtomicU32 = AtomicU32::new(0);
    let model = build_actor_model(build_counters(3, 40));
    let count_calls: fn(&_, &_) -> bool =
        |_: &_, state: &ActorModelState<_, _>| CALL_COUNT.fetch_add(1, Relaxed) < 1000 && state.network.len() == 0;
    let report = always(model, count_calls).reads("it", Reads::Network).run();
    assert_eq!((report.is_verified(), report.unique_states()), (true, 41u64.pow(3)));
}

#[test]
fn a_wrong_hint_fails_a_faulty_model() {
    let run = |reads| {
        let condition = Condition::new(|_, state: &faulty::State<_, _, _>| state.network.len() < 9);
        create_search(build_model_with_starts(1, |_, _| {}).claim(Claim::always("it", condition)))
            .reads("it", reads)
            .run()
    };
    assert!(run(Reads::Network).is_verified());
    for reads in [Reads::Actors, Reads::History, Reads::Several(vec![Reads::Actors, Reads::History])] {
        assert_eq!(*get_cause(&run(reads)), Cause::WrongHint("it"));
    }
}

#[cfg(unix)]
#[test]
fn a_stack_overflow_is_still_reported_after_a_search_with_a_hint() {
    fn recurse(depth: u64) -> u64 {
        if depth == u64::MAX { 0 } else { std::hint::black_box(recurse(depth + 1)) + 1 }
    }
    if get_child_case().is_some() {
        always(build_actor_model(build_counters(1, 1)), |_, _| true)
            .reads("it", Reads::History)
            .run()
            .assert_verified();
        recurse(0);
    } else {
        let output = create_child_command("overflow", "ulimit -c 0; ulimit -t 60").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("has overflowed its stack"), "{output:?}");
    }
}

#[test]
fn invalid_settings_are_rejected() {
    let misnamed = always(build_actor_model(build_counters(1, 1)), |_, _| true).reads("other", Reads::Actors).run();
    assert_eq!(*get_cause(&misnamed), Cause::UnknownProperty("other".to_owned()));
    let again = Claim::sometimes("it", Condition::new(|_, _| true));
    let twice = always(build_actor_model(build_counters(1, 1)), |_, _| true).claim(again).run();
    assert_eq!(*get_cause(&twice), Cause::RepeatedProperty("it"));
}

#[test]
fn a_search_that_would_check_nothing_is_rejected() {
    for engine in ENGINES {
        let search = |model| always(model, |_, _| true).engine(engine);
        let unselected = search(build_actor_model(build_counters(1, 1))).only(|name| name == "other").run();
        assert_eq!(*get_cause(&unselected), Cause::NoPropertySelected(vec!["it"]));
        let outside = search(build_actor_model(build_counters(1, 1)).within_boundary(|_, _| false)).run();
        assert_eq!(*get_cause(&outside), Cause::InitialStatesOutsideBoundary(1));
        let model = Faulty { starts: Vec::new(), ..Faulty::new(build_counters(1, 1), Faults::default(), ()) };
        assert_eq!(*get_cause(&create_search(model).engine(engine).run()), Cause::NoInitialState);
    }
}
