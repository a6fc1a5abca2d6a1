//! Fairness semantics for actors.

use crate::test_actor::{
    Event, TestActor, TestActorModel, build_actor_model, build_actors, build_counters, create_search, get_outcome,
    get_values, on_values,
};
use rpstar_checker::faulty::{Action, Faults, Faulty, Network};
use rpstar_checker::{Claim, Fairness, Outcome, Search, Tail};
use stateright::Expectation;
use stateright::actor::{ActorModelAction, Id};

fn reaches_one(actors: Vec<TestActor>, faults: Faults) -> Search<Faulty<TestActor>> {
    create_search(Faulty::new(actors, faults, ()).claim(Claim::eventually("one", on_values(1, |values| values == [1]))))
}

/// Actor 1 sends to actor 0, and with `retries` retransmits for ever.
fn sender(retries: bool) -> Vec<TestActor> {
    build_actors(2, move |event, context| match event {
        Event::Message(_) => *context.state = 1,
        _ if context.id == 1 => {
            context.send(0, 0);
            if retries {
                context.set_timer(0);
            }
        }
        _ => {}
    })
}

#[test]
fn a_missing_retransmission_is_a_dead_end_on_every_lossy_network() {
    for faults in
        [Faults { drops: 1, ..Faults::default() }, Faults { network: Network::Unreliable, ..Faults::default() }]
    {
        assert_eq!(reaches_one(sender(false), faults).run().counterexample("one").unwrap().tail, Tail::DeadEnd);
        reaches_one(sender(true), faults).run().assert_verified();
    }
    reaches_one(sender(false), Faults::default()).run().assert_verified();
}

#[test]
fn a_fault_is_never_fair() {
    let only_a_restart_helps = build_actors(1, |event, context| match event {
        Event::Start(None) => context.out.save(1),
        _ => *context.state = 1,
    });
    let search = reaches_one(only_a_restart_helps, Faults { crashes: 1, ..Faults::default() });
    assert_eq!(search.fairness(|_| Fairness::Strong).run().verdict("one").unwrap().steps, Some(0));
}

#[test]
fn the_restart_of_an_actor_model_is_fair() {
    let up = || build_actor_model(build_actors(1, |_, _| {})).max_crashes(1);
    let claimed =
        |search: Search<TestActorModel>| search.leads_to("restarts", |_, it| it.crashed[0], |_, it| !it.crashed[0]);
    claimed(create_search(up())).run().assert_verified();
    let lazy = |action: &_| if let ActorModelAction::Recover(_) = action { Fairness::Unfair } else { Fairness::Weak };
    assert_eq!(get_outcome(&claimed(create_search(up())).fairness(lazy).run(), "restarts"), Outcome::Violated);
}

#[test]
fn a_choice_may_always_fall_the_same_way_unless_it_is_strongly_fair() {
    let coin_flipper = build_actors(1, |event, context| match event {
        Event::Choice(1) => *context.state = 1,
        _ => context.out.choose_random("coin", vec![0, 1]),
    });
    let weak = reaches_one(coin_flipper.clone(), Faults::default()).run();
    let found = weak.counterexample("one").unwrap();
    assert_eq!(found.tail, Tail::Cycle { start: 0 });
    assert_eq!(found.path.clone().into_actions(), [Action::Choose(Id::from(0), "coin".to_owned(), 0)]);
    assert!(weak.to_string().contains("the steps from 1 on repeat for ever"));
    reaches_one(coin_flipper, Faults::default()).fairness(|_| Fairness::Strong).run().assert_verified();
}

#[test]
fn one_idle_timer_cannot_starve_another() {
    let actors = build_actors(2, |event, context| match (event, context.id) {
        (Event::Start(_), _) => context.set_timer(0),
        (Event::Timer(_), 0) => *context.state = 1,
        (Event::Timer(_), _) => context.send(1, 0),
        _ => context.set_timer(0),
    });
    reaches_one(actors, Faults::default()).run().assert_verified();
}

#[test]
fn a_leads_to_whose_trigger_never_holds_is_vacuous() {
    let run = |from| {
        create_search(build_actor_model(build_counters(1, 3)))
            .leads_to("it", move |_, it| get_values(it) == [from], |_, it| get_values(it) == [3])
            .run()
    };
    assert_eq!([1, 7].map(|from| run(from).verdict("it").unwrap().vacuous), [false, true]);
    assert!(run(7).to_string().contains("vacuously"));
}

#[test]
fn skipped_or_cut_liveness_is_never_said_to_hold() {
    let counts = || {
        create_search(
            build_actor_model(build_counters(2, 50))
                .property(Expectation::Eventually, "it", |_, it| get_values(it) == [50, 50]),
        )
    };
    assert_eq!(get_outcome(&counts().run(), "it"), Outcome::Holds);
    assert_eq!(get_outcome(&counts().safety_only().run(), "it"), Outcome::Skipped);
    assert_eq!(get_outcome(&counts().max_states(100).run(), "it"), Outcome::Unknown);
}

#[test]
fn a_long_cycle_overflows_no_stack() {
    const LENGTH: u32 = 100_000;
    let ring = build_actors(1, |event, context| {
        *context.state = (*context.state + u32::from(event == Event::Timer(0))) % LENGTH;
        context.set_timer(0);
    });
    let check = move || {
        let report =
            create_search(build_actor_model(ring)).eventually_always("zero", |_, state| get_values(state) == [0]).run();
        (report.counterexample("zero").map(|found| found.tail), report.verdict("zero").and_then(|it| it.steps))
    };
    let found = std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
    assert_eq!(found, (Some(Tail::Cycle { start: 1 }), Some(LENGTH as usize + 1)));
}

#[test]
fn a_strongly_fair_step_that_changes_nothing_does_not_count_as_taken() {
    // Option 1 stutters in state 0 and leads to the goal in state 2. Option 0 alternates between 0 and 2.
    let actors = build_actors(1, |event, context| {
        match (event, *context.state) {
            (Event::Choice(1), 2) => return *context.state = 1,
            (Event::Choice(0), _) => *context.state ^= 2,
            _ => {}
        }
        context.out.choose_random("coin", vec![0, 1]);
    });
    reaches_one(actors, Faults::default()).fairness(|_| Fairness::Strong).run().assert_verified();
}

#[test]
fn runs_that_violate_the_constraint_are_not_checked() {
    let actors = build_actors(1, |event, context| match event {
        Event::Start(None) => {
            context.out.save(0);
            context.set_timer(0);
        }
        Event::Start(Some(_)) => *context.state = 2,
        _ => *context.state = 1,
    });
    let run = |constraint| {
        let model =
            Faulty { constraint, ..Faulty::new(actors.clone(), Faults { crashes: 1, ..Faults::default() }, ()) };
        let model = model.claim(Claim::always("below two", on_values(1, |values| values[0] < 2)));
        create_search(model.claim(Claim::eventually("one", on_values(1, |values| values == [1])))).run()
    };
    assert_eq!(["below two", "one"].map(|name| get_outcome(&run(None), name)), [Outcome::Violated; 2]);
    let constrained = run(Some(on_values(1, |values| values != [2])));
    assert!(constrained.is_verified() && constrained.outside_boundary() > 0, "{constrained}");
}
