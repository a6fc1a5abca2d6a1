//! On random actor systems, the actor engine agrees with the plain engine and stateright's checkers, for any thread count.

use crate::random::{create_seeded_config, generate_faults, generate_options, generate_system};
use crate::test_actor::{ENGINES, TestActor, TestActorModel, create_search, get_values, on_values};
use proptest::prelude::*;
use rpstar_checker::faulty::Faulty;
use rpstar_checker::{Checkable, Claim, Condition, Engine, Reads, Report, Search};
use stateright::{Expectation, Model};

/// Bounds the run time of stateright's checkers.
const MAX_STATES: u64 = 20_000;

pub fn with_properties(model: TestActorModel) -> TestActorModel {
    model
        .property(Expectation::Always, "true invariant", |_, _| true)
        .property(Expectation::Always, "not all twos", |_, state| get_values(state).iter().any(|&value| value != 2))
        .property(Expectation::Always, "no stored one", |_, state| !state.actor_storages.contains(&Some(1)))
        .property(Expectation::Sometimes, "odd history", |_, state| state.history == 1 && state.crashed[0])
        .property(Expectation::Sometimes, "idle with timers", |_, state| {
            state.network.len() == 0 && state.timers_set.iter().all(|timers| timers.iter().count() > 0)
        })
        .property(Expectation::Sometimes, "two choices", |_, state| {
            state.random_choices.iter().filter(|choices| !choices.map.is_empty()).count() > 1
        })
}

fn faulty_with_properties(model: Faulty<TestActor>) -> Faulty<TestActor> {
    let count = model.actors.len();
    model
        .claim(Claim::always("true invariant", on_values(0, |_| true)))
        .claim(Claim::always("not all twos", on_values(count, |values| values.iter().any(|&value| value != 2))))
        .claim(Claim::always(
            "few messages",
            Condition::new(|_, state: &<Faulty<TestActor> as Model>::State| state.network.len() < 4),
        ))
        .claim(Claim::sometimes(
            "a one is in flight",
            on_values(1, |it| it == [1]).and(Condition::<Faulty<TestActor>>::any_message(|it| it.msg == 1)),
        ))
        .claim(Claim::sometimes(
            "no zero is in flight",
            on_values(2, |it| it == [2, 1]).and(Condition::<Faulty<TestActor>>::no_message(|it| it.msg == 0)),
        ))
}

pub fn get_outcomes<M: Model>(report: &Report<M>) -> Vec<rpstar_checker::Outcome> {
    report.verdicts().iter().map(|verdict| verdict.outcome).collect()
}

fn assert_engines_agree<M: Checkable>(model: impl Fn() -> M) -> Result<(), TestCaseError> {
    let run = |engine, threads| {
        create_search(model()).engine(engine).threads(threads).no_reduce().max_states(MAX_STATES).run()
    };
    let actual = run(Engine::Fast, 2);
    prop_assert!(actual.failure().is_none(), "{}", actual.failure().unwrap().cause);
    prop_assume!(actual.is_complete());
    // This setting selects the plain engine.
    let plain = create_search(model()).counterexamples_per_property(1).run();
    prop_assert_eq!((actual.unique_states(), actual.verdicts()), (plain.unique_states(), plain.verdicts()));
    for engine in &ENGINES[1..] {
        let expected = run(*engine, 1);
        prop_assert!(expected.is_complete());
        prop_assert_eq!(
            (actual.unique_states(), get_outcomes(&actual)),
            (expected.unique_states(), get_outcomes(&expected))
        );
        if *engine == Engine::StaterightBfs {
            // On one thread its search is strictly breadth-first, so its paths are shortest too.
            prop_assert_eq!(actual.verdicts(), expected.verdicts());
        }
    }
    Ok(())
}

fn assert_threads_agree<M: Checkable>(search: impl Fn() -> Search<M>) -> Result<(), TestCaseError> {
    let [one, two, eight] = [1, 2, 8].map(|threads| search().threads(threads).max_states(200_000).run());
    prop_assume!(one.is_complete());
    for other in [two, eight] {
        let counts = |report: &Report<M>| (report.unique_states(), report.transitions(), report.depth());
        prop_assert_eq!((counts(&one), one.verdicts()), (counts(&other), other.verdicts()));
        for verdict in one.verdicts() {
            let actions = |report: &Report<M>| report.discovery(verdict.name).map(|path| path.into_actions());
            prop_assert!(actions(&one) == actions(&other), "the paths of `{}` differ", verdict.name);
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(create_seeded_config(60))]

    #[test]
    fn engines_agree_on_actor_models(system in generate_system(), options in generate_options()) {
        assert_engines_agree(|| with_properties(system.actor_model(&options)))?;
    }

    #[test]
    fn engines_agree_on_faulty_models(system in generate_system(), faults in generate_faults(), renumbers: bool) {
        assert_engines_agree(|| {
            let mut model = Faulty::new(system.build_actors(false), faults, ());
            model.starts.push(vec![Some(1); model.actors.len()]);
            model.is_budgeted_timer = if faults.budgeted_timeouts > 0 { |_, timer| *timer == 1 } else { |_, _| false };
            model.renumber = renumbers.then_some(|state| *state %= 2);
            faulty_with_properties(model)
        })?;
    }

    #[test]
    fn true_hints_and_reductions_change_no_verdict(system in generate_system(), options in generate_options()) {
        let plain = || {
            let search = create_search(with_properties(system.actor_model(&options)));
            search.only(|name| name != "idle with timers").max_states(MAX_STATES)
        };
        let complete = plain().no_reduce().run();
        prop_assume!(complete.is_complete());
        let hinted = ["not all twos", "no stored one", "two choices"]
            .into_iter()
            .fold(plain(), |search, name| search.reads(name, Reads::Actors))
            .reads("true invariant", Reads::History)
            .reads("odd history", Reads::Several(vec![Reads::History, Reads::Actor(0.into())]))
            .run();
        prop_assert_eq!(complete.verdicts(), hinted.verdicts());
    }
}

proptest! {
    #![proptest_config(create_seeded_config(40))]

    #[test]
    fn one_two_and_eight_threads_give_the_same_counts_verdicts_and_paths(system in generate_system(), faults in generate_faults()) {
        let model = || faulty_with_properties(Faulty::new(system.build_actors(false), faults, ()));
        assert_threads_agree(|| {
            create_search(model())
                .claim(Claim::leads_to("one leads to two", on_values(1, |it| it == [1]), on_values(1, |it| it == [2])))
                .claim(Claim::eventually_always("stabilizes", on_values(2, |it| it[0] == it[1])))
        })?;
    }
}
