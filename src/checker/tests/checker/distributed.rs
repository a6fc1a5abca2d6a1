//! A distributed search gives the result of a single process. Threads stand in for the processes.

use crate::agreement::with_properties;
use crate::checkpoints::summarize;
use crate::random::{create_seeded_config, generate_faults, generate_options, generate_system};
use crate::reductions::create_hinted_search;
use crate::test_actor::{
    Event, build_actor_model, build_actors, build_counters, build_model_with_starts, create_search,
};
use proptest::prelude::*;
use rpstar_checker::{Cause, Checkable, Claim, Condition, Ending, Kind, Limit, Mesh, Outcome, Report, Search};
use std::fmt::Debug;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

struct Channels {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    /// With the number of exchanges that remain before this process fails.
    from: Mutex<(Vec<Receiver<Vec<u8>>>, usize)>,
}

impl Mesh for Channels {
    fn size(&self) -> usize {
        self.to.len()
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn exchange(&self, outgoing: Vec<Vec<u8>>) -> Option<Vec<Vec<u8>>> {
        self.exchange_within(outgoing, Duration::MAX)
    }

    fn exchange_within(&self, outgoing: Vec<Vec<u8>>, timeout: Duration) -> Option<Vec<Vec<u8>>> {
        let (from, left) = &mut *self.from.lock().unwrap();
        *left = left.checked_sub(1)?;
        self.to.iter().zip(outgoing).try_for_each(|(to, bytes)| to.send(bytes).ok())?;
        from.iter().map(|from| from.recv_timeout(timeout).ok()).collect()
    }
}

/// The last process fails after `exchange_limit` exchanges.
fn run_distributed<M: Checkable<Action: Send>>(
    size: usize,
    exchange_limit: usize,
    search: impl Fn(usize) -> Search<M> + Sync,
) -> Vec<Report<M>> {
    let mut to = vec![Vec::new(); size];
    let mut from = Vec::from_iter((0..size).map(|_| Vec::new()));
    for (sender, recipient) in (0..size).flat_map(|sender| (0..size).map(move |recipient| (sender, recipient))) {
        let ends = channel();
        to[sender].push(ends.0);
        from[recipient].push(ends.1);
    }
    std::thread::scope(|scope| {
        let start = |(rank, (to, from))| {
            let exchange_limit = if rank + 1 == size { exchange_limit } else { usize::MAX };
            let search = &search;
            scope.spawn(move || {
                search(rank).across(Arc::new(Channels { rank, to, from: Mutex::new((from, exchange_limit)) })).run()
            })
        };
        Vec::from_iter(to.into_iter().zip(from).enumerate().map(start))
            .into_iter()
            .map(|it| it.join().unwrap())
            .collect()
    })
}

fn assert_distributed_agrees<M: Checkable<Action: Debug + Send>>(
    size: usize,
    search: impl Fn() -> Search<M> + Sync,
) -> Result<(), TestCaseError> {
    let single = search().safety_only().max_states(20_000).run();
    prop_assume!(single.is_complete());
    // A distributed search does not use subsumption, so its counts are compared with those of a mesh of one process.
    let unpartitioned = run_distributed(1, usize::MAX, |_| search().max_states(20_000)).swap_remove(0);
    prop_assume!(unpartitioned.is_complete());
    prop_assert!(single.reductions().subsumption || summarize(&single) == summarize(&unpartitioned));
    for report in run_distributed(size, usize::MAX, |_| search().max_states(20_000)) {
        prop_assert_eq!(summarize(&unpartitioned), summarize(&report));
        for (own, theirs) in single.verdicts().iter().zip(report.verdicts()) {
            prop_assert!(
                if own.kind == Kind::Liveness { theirs.outcome == Outcome::Unknown } else { own == theirs },
                "{own:?} {theirs:?}"
            );
            prop_assert_eq!(single.counterexample(own.name).is_some(), report.counterexample(own.name).is_some());
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(create_seeded_config(60))]

    #[test]
    fn actor_models_are_shared(system in generate_system(), options in generate_options(), size in 2..=3usize) {
        assert_distributed_agrees(size, || create_search(with_properties(system.actor_model(&options))))?;
    }

    #[test]
    fn reduced_searches_are_shared(system in generate_system(), faults in generate_faults(), size in 2..=3usize, hint in 0..2usize) {
        assert_distributed_agrees(size, || create_hinted_search(&system.clone().with_sinks(), faults, [hint, 3], false))?;
    }
}

#[test]
fn a_lost_process_leaves_every_other_incomplete() {
    for exchange_limit in [0, 1, 2, 9] {
        let reports = run_distributed(3, exchange_limit, |_| create_search(build_actor_model(build_counters(3, 9))));
        assert!(
            reports.iter().all(|report| report.ending() == Ending::Cut(Limit::ProcessLost) && !report.is_verified())
        );
    }
}

#[test]
fn the_time_limit_of_one_process_stops_all() {
    let timeout = Duration::from_millis(50);
    // The others have no limit, and so would continue for ever.
    let reports = run_distributed(3, usize::MAX, |rank| {
        let search = create_search(build_actor_model(build_counters(6, u32::MAX))).max_states(u64::MAX);
        if rank == 1 { search.max_time(timeout) } else { search }
    });
    assert_stopped_by_time_limit(&reports, timeout);
}

#[test]
fn the_time_limit_stops_all_while_one_process_builds_its_initial_states() {
    let timeout = Duration::from_millis(50);
    let reports = run_distributed(2, usize::MAX, |rank| match rank {
        0 => create_search(build_model_with_starts(2000, |_, _| {})),
        _ => {
            let model = build_model_with_starts(2000, |_, _| std::thread::sleep(Duration::from_millis(1)));
            create_search(model).max_time(timeout)
        }
    });
    assert_stopped_by_time_limit(&reports, timeout);
}

/// The process of rank 1 has the limit. On a loaded machine it may stop waiting for the others, which then lose it.
fn assert_stopped_by_time_limit<M: Checkable>(reports: &[Report<M>], timeout: Duration) {
    let expected = Ending::Cut(Limit::Time(timeout));
    assert_eq!(reports[1].ending(), expected);
    let has_waited = reports[1].elapsed() >= timeout + Duration::from_millis(900);
    let is_stopped = |ending| ending == expected || has_waited && ending == Ending::Cut(Limit::ProcessLost);
    assert!(reports.iter().map(Report::ending).all(is_stopped));
}

#[test]
fn a_stalled_process_does_not_keep_another_past_its_time_limit() {
    let timeout = Duration::from_millis(50);
    // The second process stalls in a property until the first one's search, which owns `sender`, has ended.
    let (sender, receiver) = channel::<()>();
    let sender = Mutex::new(Some(sender));
    let receiver = Arc::new(Mutex::new(receiver));
    let reports = run_distributed(2, usize::MAX, |rank| {
        let sender = sender.lock().unwrap().take_if(|_| rank == 0);
        let receiver = receiver.clone();
        let wait = Condition::new(move |_, _| {
            sender.is_some()
                || receiver.lock().unwrap().recv_timeout(Duration::from_secs(60)) == Err(RecvTimeoutError::Disconnected)
        });
        let search = create_search(build_actor_model(build_counters(3, 9))).claim(Claim::always("released", wait));
        if rank == 0 { search.max_time(timeout) } else { search }
    });
    assert_eq!(reports[0].ending(), Ending::Cut(Limit::Time(timeout)));
    assert!(reports[0].elapsed() < Duration::from_secs(60) && !reports[1].is_verified());
}

#[test]
fn processes_that_differ_are_refused() {
    let reports = run_distributed(2, usize::MAX, |rank| {
        create_search(build_actor_model(build_counters(3, 9))).about(rank.to_string())
    });
    assert!(reports.iter().all(|report| report.failure().unwrap().cause == Cause::ProcessesDiffer));
}

#[test]
fn a_panic_in_one_process_is_reported_by_all_with_its_path() {
    let actors = build_actors(2, |event, context| {
        *context.state += u32::from(matches!(event, Event::Timer(_)));
        assert!(*context.state < 4, "too high");
        context.set_timer(0);
    });
    for report in run_distributed(3, usize::MAX, |_| create_search(build_actor_model(actors.clone()))) {
        let failure = report.failure().unwrap();
        assert!(failure.cause.to_string().contains("too high") && failure.action.is_some());
        assert_eq!(failure.path.clone().unwrap().into_actions().len(), 3);
    }
}
