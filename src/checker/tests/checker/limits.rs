//! A search that a limit ends is incomplete, never verified.

use crate::subprocess::{assert_child_passes, get_child_case};
use crate::test_actor::{
    ENGINES, Event, StepContext, TestActorModel, build_actor_model, build_actors, build_counters,
    build_model_with_starts, create_search, get_outcome, get_values,
};
use crate::test_model::Counters;
use rpstar_checker::{
    Cause, CheckpointProblem, Claim, Condition, Ending, Engine, Fairness, Limit, Limits, Outcome, Part, Search,
};
use stateright::Expectation;
use stateright::actor::Id;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

fn create_infinite_search() -> Search<TestActorModel> {
    create_search(build_actor_model(build_counters(6, u32::MAX)).property(Expectation::Always, "true", |_, _| true))
        .max_states(100_000_000)
}

#[test]
fn each_limit_stops_each_engine() {
    let time = Duration::from_millis(50);
    for engine in ENGINES {
        let runs = [
            (create_infinite_search().max_states(5000), Limit::States(5000)),
            (create_infinite_search().max_time(time), Limit::Time(time)),
            (create_infinite_search().max_memory(1), Limit::Memory(1)),
        ];
        for (search, limit) in runs {
            let report = search.engine(engine).run();
            assert_eq!(
                (report.ending(), get_outcome(&report, "true")),
                (Ending::Cut(limit), Outcome::Unknown),
                "{engine:?}"
            );
            assert!(!report.is_complete() && !report.is_verified());
        }
    }
}

#[test]
fn a_limit_of_just_enough_states_is_not_reached() {
    let run = |limit| {
        create_search(build_actor_model(build_counters(3, 9)).property(Expectation::Always, "true", |_, _| true))
            .max_states(limit)
            .run()
    };
    assert!(run(1000).is_verified());
    assert_eq!((run(999).unique_states(), run(999).is_verified()), (999, false));
}

#[test]
fn a_search_with_a_violation_may_stop_early_and_keeps_it() {
    for engine in ENGINES {
        let limits = Limits { states_once_violated: Some(500), states: Some(10_000_000), ..Limits::default() };
        let small = rpstar_checker::Condition::new(|_, state| get_values(state).iter().sum::<u32>() < 2);
        let report = create_infinite_search()
            .claim(rpstar_checker::Claim::always("small", small))
            .limits(limits)
            .engine(engine)
            .run();
        assert_eq!(report.ending(), Ending::Cut(Limit::OnceViolated(500)));
        assert_eq!(["small", "true"].map(|name| get_outcome(&report, name)), [Outcome::Violated, Outcome::Unknown]);
    }
}

#[test]
fn the_actor_whose_state_keeps_growing_is_named() {
    let actors = [build_counters(1, 3), build_counters(1, u32::MAX)].concat();
    let report = create_search(build_actor_model(actors)).max_states(2000).run();
    assert_eq!(Vec::from_iter(report.growth().iter().map(|growth| growth.part)), [Part::Actor(Id::from(1))]);
}

#[test]
fn the_message_that_accumulates_is_named() {
    let actors = build_actors(2, |event, context| {
        if context.id == 0 && !matches!(event, Event::Message(_)) {
            context.send(1, 77);
            context.set_timer(0);
        }
    });
    let report = create_search(build_actor_model(actors)).max_states(200).run();
    assert_eq!(report.growth()[0].part, Part::Inbox(Id::from(1)));
    assert!(report.growth()[0].example.ends_with("× 77"), "{report}");
}

#[test]
fn a_boundary_is_never_silent() {
    let bounded = build_actor_model(build_counters(1, 9))
        .within_boundary(|_, state| get_values(state)[0] < 5)
        .property(Expectation::Eventually, "nine", |_, state| get_values(state) == [9]);
    let report = create_search(bounded).run();
    assert_eq!((report.unique_states(), report.outside_boundary()), (5, 1));
    assert_eq!(get_outcome(&report, "nine"), Outcome::Unknown);
    assert!(report.to_string().contains("`within_boundary` cut off 1 states"));
}

#[test]
fn progress_is_reported_while_a_search_runs() {
    let seen = Arc::new(AtomicU64::new(0));
    let listener = seen.clone();
    let report =
        create_infinite_search().max_states(2_000_000).progress(move |now| listener.store(now.states, Relaxed)).run();
    // Threads reserve ids in advance, so the count is slightly too high.
    assert!((1..report.unique_states() * 11 / 10).contains(&seen.load(Relaxed)));
}

#[test]
fn a_depth_limit_checks_exactly_the_states_within_it() {
    let run = |depth| {
        let model = build_actor_model(build_counters(2, 3));
        let model =
            model.property(Expectation::Always, "below five", |_, state| get_values(state).iter().sum::<u32>() < 5);
        create_search(model.property(Expectation::Always, "true", |_, _| true)).max_depth(depth).run()
    };
    let shallow = run(4);
    assert_eq!((shallow.ending(), shallow.unique_states(), shallow.depth()), (Ending::Cut(Limit::Depth(4)), 13, 4));
    assert_eq!([4, 5].map(|depth| get_outcome(&run(depth), "below five")), [Outcome::Unknown, Outcome::Violated]);
    assert!(shallow.to_string().contains("exhaustive to depth 4; the frontier has 2 states and is shrinking by 33%"));
    assert!(run(6).is_complete() && run(6).frontier().is_none());
}

#[test]
fn the_liveness_analysis_stops_at_a_limit_and_safety_stays_decided() {
    // Fairness is evaluated once for each action during the search, and again during the analysis of a component.
    let stop_flag = Arc::new(AtomicBool::new(false));
    let call_count = AtomicU64::new(0);
    let flag = stop_flag.clone();
    let fairness = move |_: &_| {
        flag.fetch_or(call_count.fetch_add(1, Relaxed) > 0, Relaxed);
        Fairness::Weak
    };
    let ring = build_actors(1, |event, context| {
        *context.state = (*context.state + u32::from(event == Event::Timer(0))) % 5000;
        context.set_timer(0);
    });
    let search = create_search(build_actor_model(ring).property(Expectation::Always, "true", |_, _| true));
    let search = search.eventually_always("zero", |_, state| get_values(state) == [0]);
    let report = search.threads(1).fairness(fairness).stop_when(stop_flag).run();
    assert_eq!((report.ending(), report.unique_states()), (Ending::Cut(Limit::Interrupted), 5000));
    assert_eq!(["true", "zero"].map(|name| get_outcome(&report, name)), [Outcome::Holds, Outcome::Unknown]);
}

#[test]
fn a_search_stops_early_enough_to_rebuild_a_counterexample() {
    // The discovery takes half of the time limit, so its path may take the rest.
    let timeout = Duration::from_secs(3);
    let is_first = AtomicBool::new(true);
    let is_low = Condition::new(move |_, state| {
        let is_violated = get_values(state)[0] == 2;
        if is_violated && is_first.swap(false, Relaxed) {
            std::thread::sleep(timeout / 2);
        }
        !is_violated
    });
    let report = create_infinite_search().claim(Claim::always("low", is_low)).max_time(timeout).run();
    assert_eq!((report.ending(), report.depth() <= 3), (Ending::Cut(Limit::Time(timeout)), true));
    assert_eq!(report.discovery("low").unwrap().into_actions().len(), 2);
}

#[test]
fn rebuilding_a_counterexample_stops_at_the_time_limit_and_keeps_the_verdict() {
    let timeout = Duration::from_secs(1);
    let end = Instant::now() + 2 * timeout;
    let is_found = AtomicBool::new(false);
    // The second evaluation of the violating state is the first step of rebuilding its path.
    let is_low = Condition::new(move |_, state| {
        let is_violated = get_values(state) == [5];
        if is_violated && is_found.swap(true, Relaxed) {
            std::thread::sleep(end.saturating_duration_since(Instant::now()));
        }
        !is_violated
    });
    let search = create_search(build_actor_model(build_counters(1, 9))).claim(Claim::always("low", is_low));
    let report = search.max_time(timeout).run();
    let verdict = report.verdict("low").unwrap();
    assert_eq!(
        (report.ending(), verdict.outcome, verdict.steps),
        (Ending::Cut(Limit::Time(timeout)), Outcome::Violated, Some(5))
    );
    assert!(report.discovery("low").is_none() && report.to_string().contains("before its counterexample was rebuilt"));
}

#[test]
fn a_limit_stops_the_insertion_of_initial_states() {
    let timeout = Duration::from_millis(100);
    let boundary = |_: &_| {
        std::thread::sleep(Duration::from_millis(1));
        true
    };
    let report =
        Counters { initial_count: 100_000, boundary, ..Counters::new(1, 0) }.into_search().max_time(timeout).run();
    assert_eq!(report.ending(), Ending::Cut(Limit::Time(timeout)));
    assert!(report.unique_states() <= 100);
}

#[test]
fn the_time_limit_stops_the_building_of_initial_states() {
    static START_COUNT: AtomicU64 = AtomicU64::new(0);
    let timeout = Duration::from_millis(100);
    let model = build_model_with_starts(20_000, |_, _| {
        START_COUNT.fetch_add(1, Relaxed);
        std::thread::sleep(Duration::from_millis(1));
    });
    let report = create_search(model).max_time(timeout).run();
    assert_eq!((report.ending(), get_outcome(&report, "true")), (Ending::Cut(Limit::Time(timeout)), Outcome::Unknown));
    // Each takes a millisecond, so this is the limit and one second.
    assert!(START_COUNT.load(Relaxed) <= 1100, "{START_COUNT:?} starts");
}

#[test]
fn a_checkpoint_does_not_rebuild_initial_states() {
    static START_COUNT: AtomicU64 = AtomicU64::new(0);
    let directory = tempfile::tempdir().unwrap();
    for _ in ["save", "resume"] {
        let model = build_model_with_starts(1000, |_, _| _ = START_COUNT.fetch_add(1, Relaxed));
        create_search(model).no_reduce().checkpoint(directory.path()).run().assert_verified();
        // Only the first building polls the limits.
        assert!((1000..1100).contains(&START_COUNT.swap(0, Relaxed)));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_exact_search_that_exceeds_a_limit_keeps_the_verdict_of_the_fingerprints() {
    const STATE_COUNT: u64 = 7u64.pow(6);
    const LIMIT: u64 = 64 << 20;
    if get_child_case().is_none() {
        return assert_child_passes("exact", "");
    }
    // The second search occupies memory as it evaluates its states.
    let call_count = AtomicU64::new(0);
    let occupy_memory = Condition::new(move |_, _| {
        if call_count.fetch_add(1, Relaxed) == STATE_COUNT + STATE_COUNT / 4 {
            std::mem::forget(std::hint::black_box(vec![1u8; LIMIT as usize]));
            std::thread::sleep(Duration::from_millis(20));
        }
        true
    });
    let search = Search::plain(Counters::new(6, 6)).claim(Claim::always("true", occupy_memory));
    let report = search.threads(1).max_memory(LIMIT).run();
    assert_eq!((report.is_verified(), report.unique_states()), (true, STATE_COUNT));
    assert!(report.to_string().contains("was checked on a sample"), "{report}");
}

#[cfg(target_os = "linux")]
#[test]
fn peak_memory_is_within_a_tenth_of_the_limit() {
    const LIMIT: u64 = 64 << 20;
    let Some(case) = get_child_case() else {
        let cases = ["actors", "actors liveness", "stateright", "plain", "plain liveness", "plain exact", "starts"];
        return cases.into_iter().for_each(|case| assert_child_passes(case, ""));
    };
    // The limit is on the whole process, so this shortens each search.
    let _occupied = std::hint::black_box(vec![1u8; LIMIT as usize / 2]);
    let actors = || create_infinite_search().max_memory(LIMIT);
    let plain = || Search::plain(Counters::new(5, u32::MAX).always("true", |_, _| true)).threads(2).max_memory(LIMIT);
    let ending = match &*case {
        "actors" => actors().run().ending(),
        "actors liveness" => actors().eventually_always("true too", |_, _| true).run().ending(),
        "stateright" => actors().engine(Engine::StaterightBfs).run().ending(),
        "starts" => {
            let send_many = |start, context: &mut StepContext| (start..start + 2000).for_each(|it| context.send(0, it));
            create_search(build_model_with_starts(4000, send_many)).max_memory(LIMIT).run().ending()
        }
        "plain" => plain().run().ending(),
        "plain liveness" => plain().eventually_always("true too", |_, _| true).run().ending(),
        _ => plain().exact().run().ending(),
    };
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    let peak_bytes = peak.parse::<u64>().unwrap() << 10;
    assert_eq!(ending, Ending::Cut(Limit::Memory(LIMIT)));
    assert!((LIMIT * 5 / 8..=LIMIT + LIMIT / 10).contains(&peak_bytes), "the peak is {peak_bytes} bytes");
}

#[test]
fn spilling_to_a_full_disk_fails_with_the_error() {
    if get_child_case().is_none() {
        // A write past this limit on file sizes fails, as on a full disk.
        return assert_child_passes("spill", "trap '' XFSZ; ulimit -f 128");
    }
    let directory = tempfile::tempdir().unwrap();
    let search = create_infinite_search().checkpoint(directory.path()).checkpoint_every(Duration::MAX);
    let report = search.max_memory(32 << 20).run();
    let Cause::Checkpoint { problem: CheckpointProblem::System(message), .. } = &report.failure().unwrap().cause else {
        panic!("{report}")
    };
    assert!(message.contains("too large"), "{message}");
}
