//! Six models that implement `stateright::Model` directly, on the plain engine or on stateright's checkers.
//!
//! Usage: `plain_models MODEL fast|liveness|bfs|dfs|floor [THREADS]`. It prints the number of states, and for
//! `floor` the seconds that the model's own code needs for them.

mod bank;
mod channels;
mod key_value;
mod philosophers;
mod replicated_log;
mod two_phase_commit;

use rpstar_checker::{Claim, Condition, Search};
use stateright::{Checker, Model};
use std::fmt::Debug;
use std::hash::{BuildHasher, Hash};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// A model with safety properties, and a goal that every fair run reaches.
trait Benchmark:
    Model<State: Clone + Debug + Hash + PartialEq + Send + Sync, Action: Clone + Debug + PartialEq + Send>
    + Copy
    + Send
    + Sync
    + 'static
{
    fn is_goal(&self, state: &Self::State) -> bool;
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [model, engine, rest @ ..] = &arguments[..] else {
        return eprintln!("usage: plain_models MODEL ENGINE [THREADS]");
    };
    let thread_count = rest.first().map_or(2, |text| text.parse().expect("THREADS is a number"));
    match model.as_str() {
        "key_value" => run_engine(key_value::KeyValue, engine, thread_count),
        "philosophers" => run_engine(philosophers::Philosophers, engine, thread_count),
        "replicated_log" => run_engine(replicated_log::ReplicatedLog, engine, thread_count),
        "bank" => run_engine(bank::Bank, engine, thread_count),
        "two_phase_commit" => run_engine(two_phase_commit::TwoPhaseCommit, engine, thread_count),
        "channels" => run_engine(channels::Channels, engine, thread_count),
        other => panic!("no model is named `{other}`"),
    }
}

fn run_engine<M: Benchmark>(model: M, engine: &str, thread_count: usize) {
    let search = Search::plain(model).threads(thread_count);
    let builder = model.checker().threads(thread_count);
    match engine {
        "fast" => println!("{}", verify_search(search)),
        "liveness" => {
            println!("{}", verify_search(search.claim(Claim::eventually("goal", Condition::new(M::is_goal)))))
        }
        "bfs" => println!("{}", verify_checker(builder.spawn_bfs().join())),
        "dfs" => println!("{}", verify_checker(builder.spawn_dfs().join())),
        "floor" => measure_floor(model, thread_count),
        other => panic!("no engine is named `{other}`"),
    }
}

fn verify_search<M: Benchmark>(search: Search<M>) -> u64 {
    let report = search.run();
    report.assert_verified();
    report.unique_states()
}

fn verify_checker<M: Benchmark>(checker: impl Checker<M>) -> usize {
    checker.assert_properties();
    checker.unique_state_count()
}

/// Times `actions`, `next_state`, `Hash` and `Drop` alone on a uniform sample of the states, and scales the time to
/// all of them, shared evenly by the threads. No checker that takes every step can be faster.
fn measure_floor<M: Benchmark>(model: M, thread_count: usize) {
    const SAMPLED_RUN: usize = 64;
    const SAMPLE_PERIOD: usize = 64 * SAMPLED_RUN;
    let samples = Arc::new(Mutex::new(Vec::new()));
    let counter = AtomicUsize::new(0);
    let collected = samples.clone();
    let collect = Condition::new(move |_: &M, state: &M::State| {
        if counter.fetch_add(1, Relaxed) % SAMPLE_PERIOD < SAMPLED_RUN {
            collected.lock().unwrap().push(state.clone());
        }
        true
    });
    let state_count = verify_search(Search::plain(model).threads(thread_count).claim(Claim::always("sample", collect)));
    let samples = std::mem::take(&mut *samples.lock().unwrap());
    let start = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..thread_count {
            scope.spawn(|| {
                let mut actions = Vec::new();
                for state in &samples {
                    model.actions(state, &mut actions);
                    for next in actions.drain(..).filter_map(|action| model.next_state(state, action)) {
                        black_box(foldhash::fast::FixedState::default().hash_one(black_box(&next)));
                    }
                }
            });
        }
    });
    let scale = state_count as f64 / (samples.len() * thread_count) as f64;
    println!("{state_count} {}", start.elapsed().as_secs_f64() * scale);
}
