//! Runs stateright's own checkers within the limits of a search, as a cross-check of safety verdicts.

mod model;

use crate::failure::{Cause, Failure, catch};
use crate::limits::Limit;
use crate::limits::monitor::LimitMonitor;
use crate::property::claim::Kind;
use crate::report::{Counterexample, Ending, Report, Tail, Verdict};
use crate::space::prepared::{PreparedModel, Searchable};
use model::{NO_PANIC, ReferenceModel};
use stateright::{Checker, Model};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_micros(500);
/// After a limit, how long stateright's threads get to free their queues before they are detached.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(300);

/// The checker that runs a search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// This crate's.
    #[default]
    Fast,
    /// stateright's breadth-first checker. It does not decide liveness properties.
    StaterightBfs,
    /// stateright's depth-first checker. It does not decide liveness properties.
    StaterightDfs,
}

pub fn run<M: Searchable>(
    prepared: PreparedModel<M>,
    engine: Engine,
    thread_count: usize,
    monitor: &LimitMonitor,
    report: &mut Report<M>,
) -> Result<(), Cause> {
    let builder = ReferenceModel::new(prepared).checker().threads(thread_count);
    // A slot of the visited set has a control byte and a fingerprint, and in the BFS its parent's too.
    catch(|| match engine {
        Engine::StaterightDfs => supervise_checker(builder.spawn_dfs(), 9, monitor, report),
        _ => supervise_checker(builder.spawn_bfs(), 17, monitor, report),
    })
    .map_err(Cause::Panic)?
}

/// stateright's visited set doubles at 7/8 of a power of two, too quickly for a poll to intervene.
/// Returns the bytes that it will add, if `state_count` is close to that.
fn predict_growth(state_count: usize, slot_bytes: usize) -> Option<usize> {
    let slot_count = (state_count * 8 / 7).next_power_of_two();
    (state_count > slot_count * 3 / 4).then_some(slot_count * slot_bytes * 5 / 4)
}

fn supervise_checker<M: Searchable>(
    mut checker: impl Checker<ReferenceModel<M>> + Send + 'static,
    slot_bytes: usize,
    monitor: &LimitMonitor,
    report: &mut Report<M>,
) -> Result<(), Cause> {
    let mut threads = checker.handles();
    let reference = checker.model();
    let mut reserved_growth = None;
    let mut limit_time = None;
    while !threads.is_empty() && limit_time.is_none_or(|time: Instant| time.elapsed() < DRAIN_TIMEOUT) {
        std::thread::sleep(POLL_INTERVAL);
        for thread in threads.extract_if(.., |thread| thread.is_finished()) {
            if thread.join().is_err() {
                reference.record_panic(Cause::Panic("a thread of stateright's checker panicked".to_owned()), NO_PANIC);
            }
        }
        let state_count = checker.unique_state_count();
        let growth = predict_growth(state_count, slot_bytes).filter(|_| !threads.is_empty());
        let new_growth = growth.filter(|&bytes| reserved_growth.replace(bytes) != Some(bytes));
        let limit = match monitor.get_remaining_states(state_count.saturating_sub(1)) {
            0 => Some(Limit::States(monitor.get_remaining_states(0) as u64)),
            _ => monitor.poll(|| state_count, checker.max_depth()).and(monitor.reserve(new_growth.unwrap_or(0))).err(),
        };
        if let Some(limit) = limit.or(monitor.check_violation_limit(state_count).filter(|_| reference.has_violation()))
        {
            reference.stop_reason.get_or_init(|| Ending::Cut(limit));
            reference.is_truncated.store(true, Relaxed);
            limit_time.get_or_insert_with(Instant::now);
        }
    }
    let result = write_report(&checker, report);
    if limit_time.is_some() {
        // It may own millions of queued states.
        std::thread::spawn(move || drop(checker));
    }
    result
}

fn write_report<M: Searchable>(checker: &impl Checker<ReferenceModel<M>>, report: &mut Report<M>) -> Result<(), Cause> {
    let reference = checker.model();
    report.states = checker.unique_state_count() as u64;
    report.transitions = checker.state_count().saturating_sub(reference.init_states().len()) as u64;
    report.depth = checker.max_depth().saturating_sub(1);
    report.outside = reference.outside_count.load(Relaxed);
    let stop_reason = reference.stop_reason.get().filter(|_| reference.is_truncated.load(Relaxed));
    report.ending = stop_reason.copied().unwrap_or(Ending::Exhausted);

    let mut discoveries = checker.discoveries();
    let failure = reference.first_panic.get().map(|(cause, property)| match discoveries.remove(property) {
        Some(path) => Failure { cause: cause.clone(), ..reference.replay_path(path) },
        None => cause.clone().into(),
    });
    for index in 0..report.verdicts.len() {
        let Verdict { name, kind, .. } = report.verdicts[index];
        let path = match discoveries.remove(name).map(|path| reference.replay_path(path).path) {
            // A path can fail to replay because another step from one of its states panics.
            Some(None) if failure.is_none() => return Err(Cause::DoesNotReplay),
            path => path.flatten(),
        };
        if kind != Kind::Liveness {
            report.record_verdict(index, path.clone().map(|path| path.into_actions().len()));
        }
        match path {
            Some(path) if kind == Kind::Safety => {
                report.counterexamples.push((name, Counterexample { path, tail: Tail::Unsafe, is_shortest: false }));
            }
            Some(path) => report.examples.push((name, path)),
            None => {}
        }
    }
    failure.into_iter().for_each(|failure| report.fail(failure));
    Ok(())
}
