//! Known defects in the counts and verdicts of stateright 0.31. None may appear in any engine of this crate.

use crate::test_actor::{
    ENGINES, Event, TestActor, TestActorModel, build_actor_model, build_actors, build_counters, create_search,
    get_outcome, get_values, on_values,
};
use rpstar_checker::faulty::{Faults, Faulty};
use rpstar_checker::{Cause, Claim, Engine, Outcome, Reads};
use stateright::actor::{Envelope, Id, LossyNetwork, Network};
use stateright::{Checker, Expectation, Model};

fn add_true_invariant(model: TestActorModel) -> TestActorModel {
    model.property(Expectation::Always, "true", |_, _| true)
}

fn assert_state_count(model: impl Fn() -> TestActorModel, expected: u64) {
    for engine in ENGINES {
        let report = create_search(add_true_invariant(model())).engine(engine).no_reduce().run();
        assert_eq!((report.unique_states(), report.is_complete()), (expected, true), "{engine:?}");
    }
}

fn build_envelopes(count: usize) -> impl Iterator<Item = Envelope<u32>> {
    (0..count).map(|to| Envelope { src: Id::from(0), dst: Id::from(to), msg: 0 })
}

fn build_receivers(count: usize) -> Vec<TestActor> {
    build_actors(count, |event, context| *context.state |= u32::from(event == Event::Message(0)))
}

#[test]
fn a_timer_of_one_actor_is_not_mistaken_for_its_neighbours() {
    let build_timer_model = || {
        build_actor_model(build_actors(4, |event, context| {
            if let Event::Start(_) = event {
                context.set_timer(0);
            }
        }))
    };
    assert_eq!(
        add_true_invariant(build_timer_model()).checker().spawn_bfs().join().unique_state_count(),
        5,
        "stateright no longer has this defect"
    );
    assert_state_count(build_timer_model, 16);
    for engine in ENGINES {
        let model = build_timer_model().property(Expectation::Always, "not just the second", |_, state| {
            !state.timers_set.iter().map(|timers| timers.iter().count()).eq([0, 1, 0, 0])
        });
        assert_eq!(get_outcome(&create_search(model).engine(engine).run(), "not just the second"), Outcome::Violated);
    }
}

#[test]
fn every_part_of_an_actor_distinguishes_states() {
    // Each of two actors sets its state, its storage or a choice, and nothing else differs.
    for part in 0..3 {
        let actors = build_actors(2, move |event, context| match (event, part) {
            (Event::Message(_), 0) => *context.state = 1,
            (Event::Message(_), 1) => context.out.save(1),
            (Event::Message(_) | Event::Choice(_), _) => context.out.choose_random("coin", vec![0]),
            _ => {}
        });
        assert_state_count(
            || build_actor_model(actors.clone()).init_network(Network::new_unordered_duplicating(build_envelopes(2))),
            4,
        );
    }
    assert_state_count(|| build_actor_model(build_actors(3, |_, _| {})).max_crashes(3), 8);
}

#[test]
fn the_duplicating_networks_last_message_is_no_part_of_a_state() {
    assert_state_count(
        || build_actor_model(build_receivers(8)).init_network(Network::new_unordered_duplicating(build_envelopes(8))),
        256,
    );
}

#[test]
fn losses_on_a_duplicating_network_are_skipped_unless_a_property_reads_it() {
    let lossy = || {
        let model =
            build_actor_model(build_receivers(5)).init_network(Network::new_unordered_duplicating(build_envelopes(5)));
        create_search(add_true_invariant(model.lossy_network(LossyNetwork::Yes)))
    };
    assert_eq!(lossy().reads("true", Reads::Actors).run().unique_states(), 32);
    assert_eq!(lossy().reads("true", Reads::Actors).no_reduce().run().unique_states(), 1024);
    assert_eq!(lossy().reads("true", Reads::Network).run().unique_states(), 1024);
    assert_eq!(lossy().run().unique_states(), 1024);
}

#[test]
fn an_ignored_message_stays_in_an_actor_model_and_is_consumed_in_a_faulty_one() {
    let ignoring_actors = build_actors(1, |event, context| {
        if let Event::Start(_) = event {
            context.send(0, 0);
        }
    });
    assert_state_count(|| build_actor_model(ignoring_actors.clone()), 1);
    let faulty =
        Faulty::new(ignoring_actors, Faults::default(), ()).claim(Claim::always("true", on_values(0, |_| true)));
    assert_eq!(create_search(faulty).run().unique_states(), 2);
}

#[test]
fn a_later_counterexample_does_not_replace_the_shortest() {
    for engine in ENGINES {
        let model = add_true_invariant(build_actor_model(build_counters(1, 50))).property(
            Expectation::Always,
            "zero",
            |_, it| get_values(it) == [0],
        );
        let report = create_search(model).engine(engine).run();
        assert_eq!(report.discovery("zero").unwrap().into_actions().len(), 1, "{engine:?}");
        assert_eq!(report.unique_states(), 51);
    }
}

#[test]
fn a_violation_in_the_first_state_has_an_empty_path() {
    for engine in ENGINES {
        let model = build_actor_model(build_counters(1, 1)).property(Expectation::Always, "false", |_, _| false);
        assert!(create_search(model).engine(engine).run().discovery("false").unwrap().into_actions().is_empty());
    }
}

#[test]
fn an_actors_panic_fails_the_run_with_the_path_to_it() {
    for engine in ENGINES {
        let actors = build_actors(1, |event, context| {
            *context.state += u32::from(event == Event::Timer(0));
            assert!(*context.state < 3, "three");
            context.set_timer(0);
        });
        let report = create_search(add_true_invariant(build_actor_model(actors))).engine(engine).run();
        let failure = report.failure().unwrap();
        assert!(matches!(&failure.cause, Cause::Panic(message) if message.starts_with("three")), "{engine:?}");
        assert_eq!(get_values(failure.path.as_ref().unwrap().last_state()), [2]);
        assert!(failure.action.is_some() && !report.is_complete() && !report.is_verified());
        assert_eq!(get_outcome(&report, "true"), Outcome::Unknown);
    }
}

#[test]
fn eventually_fails_on_a_cycle_that_misses_its_goal() {
    let build_toggle_model = || {
        let actors = build_actors(1, |_, context| {
            *context.state ^= 1;
            context.set_timer(0);
        });
        build_actor_model(actors).property(Expectation::Eventually, "two", |_, state| get_values(state) == [2])
    };
    assert!(
        build_toggle_model().checker().spawn_bfs().join().discovery("two").is_none(),
        "stateright no longer has this defect"
    );
    assert_eq!(create_search(build_toggle_model()).run().discovery("two").unwrap().into_actions().len(), 2);
    assert_eq!(
        get_outcome(&create_search(build_toggle_model()).engine(Engine::StaterightBfs).run(), "two"),
        Outcome::Skipped
    );
}

#[test]
fn eventually_fails_at_a_join_in_either_order_of_actions() {
    for options in [[1, 2], [2, 1]] {
        let actors = build_actors(1, move |event, context| match event {
            Event::Start(_) => context.out.choose_random("branch", options.to_vec()),
            Event::Choice(branch) => {
                *context.state = branch;
                context.set_timer(0);
            }
            _ => *context.state = 3,
        });
        let model =
            build_actor_model(actors).property(Expectation::Eventually, "one", |_, state| get_values(state) == [1]);
        let states = create_search(model).run().discovery("one").unwrap().into_states();
        assert_eq!(Vec::from_iter(states.iter().flat_map(get_values)), [0, 2, 3]);
    }
}

#[test]
fn a_liveness_property_that_an_engine_cannot_decide_is_not_verified() {
    for engine in [Engine::StaterightBfs, Engine::StaterightDfs] {
        let search = || {
            let model =
                build_actor_model(build_counters(1, 3)).property(Expectation::Eventually, "never", |_, _| false);
            create_search(model).engine(engine)
        };
        assert!(!search().run().is_verified());
        assert!(search().safety_only().run().is_verified());
    }
}
