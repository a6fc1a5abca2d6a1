//! The plain engine: its counts and paths, the guards of its fingerprints, and the settings that select it.

use crate::test_actor::{build_actor_model, build_counters, create_search, get_outcome, get_values};
use crate::test_model::{Counters, State, sort_counts, sum_counts};
use rpstar_checker::{Cause, Claim, Condition, Ending, Engine, Fairness, Limit, Outcome, Report, Search, Tail};
use stateright::{Checker, Expectation, HasDiscoveries, Model, Path, PathRecorder, UniformChooser};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// 117,649 states: too many to compare by equality, in levels too wide for a snapshot.
fn build_large_model() -> Counters {
    Counters::new(6, 6).always("true", |_, _| true)
}

const LARGE_STATE_COUNT: u64 = 7u64.pow(6);

fn get_actions(report: &Report<Counters>, name: &str) -> Vec<usize> {
    report.discovery(name).unwrap().into_actions()
}

fn get_cause<M: Model>(report: &Report<M>) -> &Cause {
    &report.failure().expect("a failure").cause
}

#[test]
fn any_thread_count_gives_the_same_counts_and_shortest_paths() {
    let model = build_large_model()
        .always("not halfway", |_, state| state.counts != [1, 2, 3, 4, 5, 6])
        .sometimes("full", |_, state| sum_counts(state) == 36)
        .eventually("last overflows", |_, state| state.counts[5] > 6);
    let reports = [1, 2, 8].map(|threads| model.clone().into_search().threads(threads).run());
    for report in &reports {
        assert_eq!((report.unique_states(), report.transitions()), (LARGE_STATE_COUNT, 36 * 7u64.pow(5)));
        assert_eq!((report.depth(), report.is_complete()), (36, true));
        assert!(report.collision_probability() > 0.0 && report.to_string().contains("128-bit fingerprints"));
        assert_eq!(report.counterexample("last overflows").unwrap().tail, Tail::DeadEnd);
        for (name, length) in [("not halfway", 21), ("full", 36), ("last overflows", 36)] {
            assert_eq!(get_actions(report, name).len(), length);
            assert_eq!(get_actions(report, name), get_actions(&reports[0], name));
        }
    }
    let safety = [1, 8].map(|threads| model.clone().into_search().safety_only().threads(threads).run());
    for report in &safety {
        assert_eq!(report.unique_states(), LARGE_STATE_COUNT);
        assert_eq!(get_actions(report, "not halfway"), get_actions(&reports[0], "not halfway"));
    }
}

/// Large enough to continue depth-first. Some steps count twice, so a state has paths of several lengths.
fn build_model_with_shortcuts() -> Counters {
    let after_step = |state: &mut State, index: usize| {
        let neighbor = (index + 1) % state.counts.len();
        state.counts[neighbor] += u32::from(sum_counts(state).is_multiple_of(3) && state.counts[neighbor] == 5);
    };
    let boundary = |state: &State| state.counts[..2] != [3, 4];
    Counters { after_step, boundary, ..Counters::new(6, 7) }.always("true", |_, _| true)
}

fn is_depth_first(report: &Report<Counters>) -> bool {
    report.to_string().contains("112-bit fingerprints")
}

#[test]
fn a_depth_first_search_has_the_counts_and_depths_of_a_breadth_first_one() {
    let model = build_model_with_shortcuts().sometimes("late", |_, state| state.counts == [7, 6, 7, 6, 7, 5]);
    let summarize = |report: &Report<Counters>| {
        let counts = [report.unique_states(), report.transitions(), report.outside_boundary()];
        (counts, report.depth(), report.ending(), get_actions(report, "late").len())
    };
    let expected = summarize(&model.clone().into_exact_search().run());
    for thread_count in [1, 2, 8] {
        let report = model.clone().into_search().threads(thread_count).run();
        assert!(is_depth_first(&report) && report.is_verified());
        assert_eq!(summarize(&report), expected);
    }
}

/// With nine steps for each state, most successors are dropped before their lookup, and the new ones computed again.
#[test]
fn a_depth_first_search_with_many_steps_for_each_state_counts_every_state_and_step() {
    let model = Counters::new(18, 1).sometimes("late", |_, state| sum_counts(state) == 17 && state.counts[3] == 0);
    let report = model.always("bounded", |_, state| sum_counts(state) <= 18).into_search().run();
    assert!(is_depth_first(&report) && report.is_verified());
    assert_eq!((report.unique_states(), report.transitions(), report.depth()), (1 << 18, 9 << 18, 18));
    assert_eq!(get_actions(&report, "late").len(), 17);
}

#[test]
fn a_depth_first_search_ends_at_the_same_limits() {
    let search = || build_model_with_shortcuts().always("low", |_, state| sum_counts(state) < 36).into_search();
    let summarize =
        |report: &Report<Counters>| (report.unique_states(), report.depth(), report.ending(), report.frontier());
    let bounded = search().max_depth(23).run();
    assert!(is_depth_first(&bounded));
    assert_eq!(summarize(&bounded), summarize(&search().max_depth(23).exact().run()));
    let capped = search().max_states(150_000).run();
    assert_eq!((capped.unique_states(), capped.ending()), (150_000, Ending::Cut(Limit::States(150_000))));
}

#[test]
fn a_violation_or_a_panic_in_a_depth_first_search_has_the_breadth_first_path() {
    let model = build_large_model().always("low", |_, state| sum_counts(state) < 30 || state.counts[0] > 2);
    let report = model.clone().into_search().threads(8).run();
    assert!(report.counterexample("low").unwrap().is_shortest);
    assert_eq!(get_actions(&report, "low"), get_actions(&model.into_exact_search().run(), "low"));

    let after_step = |state: &mut State, _| assert!(sum_counts(state) < 30);
    let report = Counters { after_step, ..build_large_model() }.into_search().run();
    assert_eq!(sum_counts(report.failure().unwrap().path.as_ref().unwrap().last_state()), 29);
}

#[test]
fn a_limit_that_follows_a_depth_first_violation_does_not_lose_it() {
    let flag = Arc::new(AtomicBool::new(false));
    let search = build_large_model().into_search().stop_when(flag.clone());
    let is_low = move |_: &Counters, state: &State| {
        sum_counts(state) < 30 || {
            flag.store(true, Relaxed);
            false
        }
    };
    let report = search.claim(Claim::always("low", Condition::new(is_low))).run();
    assert_eq!((report.ending(), get_outcome(&report, "low")), (Ending::Cut(Limit::Interrupted), Outcome::Violated));
    assert!(!report.counterexample("low").unwrap().is_shortest && get_actions(&report, "low").len() >= 30);
}

#[test]
fn liveness_is_proved_depth_first_only_in_a_graded_graph_whose_last_states_meet_the_goal() {
    const LATE: [u32; 6] = [6, 5, 6, 5, 6, 5];
    let model = || build_large_model().eventually("full", |_, state| sum_counts(state) == 36);
    let report = model().into_search().run();
    assert!(is_depth_first(&report) && report.is_verified());
    assert_eq!(report.unique_states(), LARGE_STATE_COUNT);

    fn jump_past_limits(state: &mut State, last_count: u32) {
        if state.counts == [1, 0, 0, 0, 0, 0] || state.counts == [7, 7, 7, 7, 7, 6] {
            state.counts = vec![7, 7, 7, 7, 7, last_count];
        }
    }
    let late_cycle = |state: &mut State, _| state.counts[0] -= if sum_counts(state) == 36 { 2 } else { 0 };
    let early_cycle = |state: &mut State, _| jump_past_limits(state, 4);
    let early_dead_end = |state: &mut State, _| jump_past_limits(state, 7);
    let searches = [
        (Counters { after_step: late_cycle, ..model() }.into_search(), Outcome::Violated),
        (Counters { after_step: early_cycle, ..model() }.into_search(), Outcome::Violated),
        (Counters { after_step: early_dead_end, ..model() }.into_search(), Outcome::Violated),
        (build_large_model().eventually("full", |_, state| sum_counts(state) == 37).into_search(), Outcome::Violated),
        (model().into_search().fairness(|_| Fairness::Unfair), Outcome::Violated),
        (Counters { boundary: |state| state.counts != LATE, ..model() }.into_search(), Outcome::Unknown),
        // The goal is met on the way, but not at the end.
        (build_large_model().eventually("full", |_, state| sum_counts(state) == 35).into_search(), Outcome::Holds),
    ];
    for (index, (search, expected)) in searches.into_iter().enumerate() {
        let report = search.run();
        assert_eq!((get_outcome(&report, "full"), is_depth_first(&report)), (expected, false), "case {index}");
    }

    let is_full = Condition::new(|_, state: &State| sum_counts(state) == 36);
    let report = model().into_search().claim(Claim::leads_to("vacuous", Condition::new(|_, _| false), is_full)).run();
    assert!(report.verdict("vacuous").unwrap().vacuous);
}

#[test]
fn liveness_rebuilds_the_states_of_a_late_cycle() {
    // The last counter wraps around once the others are nearly full, in levels that are no snapshots.
    let after_step = |state: &mut State, _| state.counts[5] %= if sum_counts(state) == 24 { 6 } else { 7 };
    let model = Counters { after_step, ..build_large_model() }.eventually("full", |_, state| sum_counts(state) == 36);
    let fairness = |&index: &usize| if index == 5 { Fairness::Weak } else { Fairness::Unfair };
    let model = model.eventually("last is not zero", |_, state| state.counts[5] > 0);
    let [report, exact] =
        [model.clone().into_search(), model.into_exact_search()].map(|it| it.fairness(fairness).run());
    assert!(report.collision_probability() > 0.0);
    assert_eq!(report.verdicts(), exact.verdicts());
    assert_eq!(get_actions(&report, "full"), get_actions(&exact, "full"));
}

#[test]
fn deep_models_take_a_bounded_number_of_steps_for_each_state() {
    static STEP_COUNT: AtomicUsize = AtomicUsize::new(0);
    for (counter_count, limit) in [(1, 50_000), (2, 250)] {
        let after_step = |_: &mut State, _| _ = STEP_COUNT.fetch_add(1, Relaxed);
        let report = Counters { after_step, ..Counters::new(counter_count, limit) }.into_search().run();
        assert_eq!(report.unique_states(), u64::from(limit + 1).pow(counter_count as u32));
        assert!((STEP_COUNT.swap(0, Relaxed) as u64) < 3 * report.transitions());
    }
}

#[test]
fn states_that_hash_alike_are_not_merged() {
    // `hidden` is the last action, so equal counts have several states.
    let small = Counters { after_step: |state, index| state.hidden = index as u32, ..Counters::new(2, 2) };
    assert_eq!(small.into_search().run().unique_states(), 13);

    // The first such states appear after the search has begun to sample.
    let after_step = |state: &mut State, index| state.hidden = u32::from(sum_counts(state) > 18 && index == 0);
    let report = Counters { after_step, ..build_large_model() }.into_search().run();
    let exact = Counters { after_step, ..build_large_model() }.into_exact_search().run();
    assert!(exact.unique_states() > LARGE_STATE_COUNT);
    assert_eq!((report.unique_states(), report.collision_probability()), (exact.unique_states(), 0.0));
}

#[test]
fn one_step_that_changes_only_an_unhashed_field_is_noticed() {
    let after_step = |state: &mut State, index| {
        if state.counts == [6, 5, 4, 3, 2, 2] && index == 5 {
            state.counts[5] = 1;
            state.hidden = 1;
        }
    };
    let model = Counters { after_step, ..build_large_model() }.always("unset", |_, state| state.hidden == 0);
    assert_eq!(get_actions(&model.into_search().run(), "unset").len(), 22);
}

/// One late step sets the unhashed field, and leads to counts that an earlier step reaches without it.
fn build_model_with_one_merged_state() -> Counters {
    let after_step =
        |state: &mut State, index| state.hidden = u32::from(state.counts == [6, 6, 6, 4, 5, 6] && index == 2);
    Counters { after_step, ..build_large_model() }.always("unset", |_, state| state.hidden == 0)
}

#[test]
fn one_state_that_escapes_the_sample_is_found_by_default() {
    let model = build_model_with_one_merged_state;
    let sampled = model().into_search().threads(1).run();
    assert_eq!(sampled.unique_states(), LARGE_STATE_COUNT);
    assert!(sampled.to_string().contains("was checked on a sample"));

    let report = Search::plain(model()).threads(1).run();
    assert_eq!((report.unique_states(), report.collision_probability()), (LARGE_STATE_COUNT + 1, 0.0));
    assert_eq!(get_actions(&report, "unset").len(), 33);
    let bounded = rpstar_checker::compat::checker(model()).threads(1).target_max_depth(35).spawn_bfs().join();
    assert_eq!(bounded.discovery("unset"), report.discovery("unset"));
}

#[test]
fn the_order_of_actions_may_vary_between_calls() {
    static CALL_COUNT: AtomicUsize = AtomicUsize::new(0);
    let reorder_actions = |actions: &mut [usize]| actions.rotate_left(CALL_COUNT.fetch_add(1, Relaxed) % 3);
    let model = Counters { reorder_actions, ..Counters::new(4, 5) }.always("true", |_, _| true);
    let report = model.always("target", |_, state| state.counts != [1, 2, 3, 4]).into_search().run();
    assert_eq!((report.unique_states(), report.is_complete()), (6u64.pow(4), true));
    assert_eq!(report.discovery("target").unwrap().last_state().counts, [1, 2, 3, 4]);
}

#[test]
fn a_panic_or_a_nondeterministic_step_fails_the_run() {
    let after_step = |state: &mut State, _| assert!(state.counts != [0, 3], "three");
    let report = Counters { after_step, ..Counters::new(2, 5) }.always("true", |_, _| true).into_search().run();
    let failure = report.failure().unwrap();
    assert!(matches!(&failure.cause, Cause::Panic(message) if message.starts_with("three")));
    assert_eq!((&failure.path.as_ref().unwrap().last_state().counts[..], failure.action), (&[0, 2][..], Some(1)));
    assert_eq!(get_outcome(&report, "true"), Outcome::Unknown);

    let report =
        Counters::new(2, 5).always("index", |_, state| state.counts[state.counts[0] as usize] < 9).into_search().run();
    assert!(matches!(get_cause(&report), Cause::PropertyPanic { property: "index", .. }));

    static CALL_COUNT: AtomicUsize = AtomicUsize::new(0);
    let after_step = |state: &mut State, _| state.hidden = CALL_COUNT.fetch_add(1, Relaxed) as u32;
    let report = Counters { after_step, ..Counters::new(2, 5) }.into_search().run();
    assert!(matches!(get_cause(&report), Cause::NotDeterministic { .. }));
}

#[test]
fn each_limit_ends_an_infinite_search_as_incomplete() {
    let search = || {
        Search::plain(
            Counters::new(3, u32::MAX)
                .always("true", |_, _| true)
                .eventually("far", |_, state| sum_counts(state) > 1_000_000),
        )
    };
    let timeout = Duration::from_millis(50);
    let cases = [
        (search().max_states(1000), Limit::States(1000), Some(1000)),
        (search().max_depth(4), Limit::Depth(4), Some(35)),
        (search().max_time(timeout), Limit::Time(timeout), None),
        (search().max_memory(1), Limit::Memory(1), None),
    ];
    for (search, limit, state_count) in cases {
        let report = search.run();
        assert_eq!((report.ending(), report.is_verified()), (Ending::Cut(limit), false));
        assert_eq!(["true", "far"].map(|name| get_outcome(&report, name)), [Outcome::Unknown; 2]);
        assert!(state_count.is_none_or(|count| count == report.unique_states()));
    }
}

#[test]
fn a_depth_limit_checks_its_last_level_and_is_no_cut_if_nothing_lies_beyond() {
    let search = |depth| {
        Counters::new(2, 2)
            .always("true", |_, _| true)
            .always("low", |_, state| sum_counts(state) < 3)
            .into_search()
            .max_depth(depth)
            .run()
    };
    assert_eq!([2, 3].map(|depth| get_outcome(&search(depth), "low")), [Outcome::Unknown, Outcome::Violated]);
    assert_eq!([3, 4].map(|depth| search(depth).is_complete()), [false, true]);
    assert_eq!(search(3).frontier().unwrap().exhaustive_depth, Some(3));
}

#[test]
fn states_outside_the_boundary_are_not_checked_and_leave_liveness_unknown() {
    let model = Counters { boundary: |state| sum_counts(state) <= 2, ..Counters::new(2, 9) }
        .always("low", |_, state| sum_counts(state) <= 2)
        .eventually("two", |_, state| sum_counts(state) == 2)
        .eventually("three", |_, state| sum_counts(state) == 3);
    let report = model.into_search().run();
    assert_eq!((report.unique_states(), report.outside_boundary()), (6, 6));
    assert_eq!(
        ["low", "two", "three"].map(|name| get_outcome(&report, name)),
        [Outcome::Holds, Outcome::Holds, Outcome::Unknown]
    );
}

#[test]
fn symmetry_explores_one_state_of_each_class_and_gives_real_paths() {
    let model =
        build_large_model().always("no gap", |_, state| !(state.counts.contains(&6) && state.counts.contains(&2)));
    for search in [model.clone().into_search(), model.clone().into_exact_search()] {
        let report = search.symmetry_fn(sort_counts).run();
        assert_eq!((report.unique_states(), get_outcome(&report, "true")), (924, Outcome::Holds));
        let actions = get_actions(&report, "no gap");
        assert_eq!(actions.len(), 8);
        assert_eq!(Path::from_actions(&model, model.init_states().remove(0), &actions), report.discovery("no gap"));
    }
}

#[test]
fn symmetry_is_refused_with_liveness_or_an_asymmetric_property() {
    let search = |model: Counters| model.into_search().symmetry_fn(sort_counts);
    let live = Counters::new(2, 2).eventually("full", |_, state| sum_counts(state) == 4);
    assert!(
        matches!(get_cause(&search(live.clone()).run()), Cause::Unsupported(message) if message.contains("liveness"))
    );
    assert!(search(live).safety_only().run().is_verified());

    // The first counter is incremented first, so no explored state would violate this.
    let asymmetric = Counters::new(2, 2).always("ordered", |_, state| state.counts[0] >= state.counts[1]);
    assert_eq!(get_cause(&search(asymmetric).run()), &Cause::NotSymmetric("ordered"));
    let report = search(Counters::new(2, 2)).engine(Engine::StaterightDfs).run();
    assert!(matches!(get_cause(&report), Cause::Unsupported(_)));
}

#[test]
fn symmetry_applies_to_actor_models() {
    let model = build_actor_model(build_counters(4, 3)).property(Expectation::Always, "true", |_, _| true).property(
        Expectation::Always,
        "no three",
        |_, state| !get_values(state).contains(&3),
    );
    let sort_actors = |state: &<crate::test_actor::TestActorModel as Model>::State| {
        let mut actors = Vec::from_iter(state.actor_states.iter().cloned().zip(state.timers_set.iter().cloned()));
        actors.sort_by_key(|(count, _)| **count);
        let mut sorted = state.clone();
        (sorted.actor_states, sorted.timers_set) = actors.into_iter().unzip();
        sorted
    };
    let report = create_search(model).symmetry_fn(sort_actors).run();
    assert_eq!((report.unique_states(), get_outcome(&report, "true")), (35, Outcome::Holds));
    assert_eq!(get_values(report.discovery("no three").unwrap().last_state()), [3, 0, 0, 0]);
}

#[test]
fn a_visitor_gets_one_shortest_path_to_each_state() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let visitor = move |path: Path<State, usize>| sender.send(path).unwrap();
    Counters::new(3, 2).into_search().visitor(visitor).run().assert_verified();
    let mut paths = Vec::from_iter(receiver.try_iter());
    assert!(paths.iter().all(|path| path.clone().into_actions().len() as u32 == sum_counts(path.last_state())));
    assert_eq!(paths.len(), 27);
    paths.sort_by_key(|path| path.last_state().counts.clone());
    paths.dedup_by_key(|path| path.last_state().clone());
    assert_eq!(paths.len(), 27);

    let (recorder, get_paths) = PathRecorder::new_with_accessor();
    let _ = Counters::new(1, 9)
        .into_search()
        .visitor(recorder)
        .simulation(0, UniformChooser)
        .max_states(5)
        .threads(1)
        .run();
    assert_eq!(get_paths().len(), 5);
}

#[test]
fn finish_when_stops_early_and_claims_nothing_of_the_rest() {
    let model = Counters::new(2, 50)
        .always("true", |_, _| true)
        .sometimes("two", |_, state| sum_counts(state) == 2)
        .always("below five", |_, state| sum_counts(state) < 5);
    for (condition, outcome) in
        [(HasDiscoveries::Any, Outcome::Unknown), (HasDiscoveries::AnyFailures, Outcome::Violated)]
    {
        let report = model.clone().into_search().finish_when(condition).run();
        assert_eq!(report.ending(), Ending::Cut(Limit::Discoveries));
        assert_eq!(
            ["true", "two", "below five"].map(|name| get_outcome(&report, name)),
            [Outcome::Unknown, Outcome::Holds, outcome]
        );
    }
}

#[test]
fn several_counterexamples_are_distinct_and_none_extends_another() {
    let search = |count| {
        let model = Counters::new(2, 4).always("low", |_, state| state.counts[0] < 1 && state.counts[1] < 3);
        model.into_search().counterexamples_per_property(count).run()
    };
    let list_ends = |report: &Report<Counters>| {
        Vec::from_iter(report.counterexamples("low").map(|found| found.path.last_state().counts.clone()))
    };
    assert_eq!(list_ends(&search(1)), [[1, 0]]);
    assert_eq!(list_ends(&search(9)), [[1, 0], [0, 3]]);
    assert!(search(9).to_string().contains("counterexample 2:"));
}

#[test]
fn a_simulation_finds_deep_violations_repeatably_and_verifies_no_invariant() {
    let model = Counters::new(20, 1000).always("shallow", |_, state| sum_counts(state) < 500);
    let simulate =
        |model: Counters| model.into_search().threads(1).max_states(5000).simulation(7, UniformChooser).run();
    let report = simulate(model.clone());
    assert_eq!((report.ending(), get_actions(&report, "shallow").len()), (Ending::Decided, 500));
    assert_eq!(get_actions(&report, "shallow"), get_actions(&simulate(model), "shallow"));

    let report =
        simulate(Counters::new(2, 2).always("true", |_, _| true).eventually("five", |_, state| sum_counts(state) == 5));
    assert_eq!((report.ending(), get_outcome(&report, "true")), (Ending::Cut(Limit::States(5000)), Outcome::Unknown));
    assert_eq!(report.counterexample("five").unwrap().tail, Tail::DeadEnd);
}

#[test]
fn a_simulation_reports_no_unfair_cycle() {
    // The first counter wraps around, so a run can repeat a state while the second counter waits.
    let after_step = |state: &mut State, _| state.counts[0] %= 2;
    let model = Counters { after_step, ..Counters::new(2, 2) }
        .eventually("second is full", |_, state| state.counts[1] == 2)
        .eventually("never", |_, _| false);
    let report = model.into_search().max_states(2000).simulation(0, UniformChooser).run();
    assert_eq!(get_outcome(&report, "second is full"), Outcome::Unknown);
    assert!(matches!(report.counterexample("never").unwrap().tail, Tail::Cycle { .. }));
}
