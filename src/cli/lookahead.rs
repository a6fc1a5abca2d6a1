//! Checks the last scenarios of a list on a second thread, while the command checks them from the first. Small searches
//! and state merging leave cores idle, which this uses.

use rpstar_checker::{Engine, Limits};
use rpstar_models::{CheckOptions, CheckResult, Scenario, Verdict};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

/// The command shows no progress while it waits for the second thread.
const MAX_TIME: Duration = Duration::from_secs(5);
/// The second thread stops once the process has this fraction of its memory limit, and leaves the rest to the first.
const MEMORY_LIMIT_DIVISOR: u64 = 4;

/// By the scenario's index.
type Results = BTreeMap<usize, CheckResult>;

#[derive(Default)]
pub struct Lookahead {
    /// The number of scenarios that the two threads have claimed together.
    claimed_count: Arc<AtomicUsize>,
    scenario_count: usize,
    stop_flag: Arc<AtomicBool>,
    thread: Option<JoinHandle<Results>>,
    results: Results,
}

/// Whether a concurrent search can neither change a result under `options`, nor exceed the user's thread count.
fn allows_lookahead(options: &CheckOptions) -> bool {
    let CheckOptions { engine, threads, limits, interrupt_flag, mesh, .. } = options;
    let has_idle_cores = std::thread::available_parallelism().is_ok_and(|count| count.get() > 1);
    has_idle_cores
        && *engine == Engine::Fast
        && threads.is_none()
        && limits.time.is_none()
        && interrupt_flag.is_none()
        && mesh.is_none()
}

impl Lookahead {
    pub fn start(scenarios: &[Scenario], options: &CheckOptions) -> Self {
        let mut lookahead = Self::default();
        if scenarios.len() < 2 || !allows_lookahead(options) {
            return lookahead;
        }
        lookahead.scenario_count = scenarios.len();
        let memory = options.limits.get_memory_limit() / MEMORY_LIMIT_DIVISOR;
        let options = CheckOptions {
            limits: Limits { time: Some(MAX_TIME), memory: Some(memory), ..options.limits },
            interrupt_flag: Some(lookahead.stop_flag.clone()),
            ..options.clone()
        };
        let scenarios = scenarios.to_vec();
        let claimed_count = lookahead.claimed_count.clone();
        let check_from_last = move || {
            let claimed =
                (1..scenarios.len()).rev().take_while(|_| claimed_count.fetch_add(1, Relaxed) < scenarios.len());
            let results = claimed.map(|index| (index, scenarios[index].check(&options)));
            // The lower limits may have affected any other verdict, or its counterexamples.
            results.take_while(|(_, result)| result.verdict == Verdict::Verified).collect()
        };
        // If the thread cannot be spawned, the command checks every scenario.
        lookahead.thread = std::thread::Builder::new().spawn(check_from_last).ok();
        lookahead
    }

    /// The result of the scenario at `index`, or `None` if the caller must check it. Call it with each index in order.
    pub fn take_result(&mut self, index: usize) -> Option<CheckResult> {
        if let Some(thread) = self.thread.take_if(|_| self.claimed_count.fetch_add(1, Relaxed) >= self.scenario_count) {
            self.results = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        self.results.remove(&index)
    }
}

impl Drop for Lookahead {
    fn drop(&mut self) {
        self.stop_flag.store(true, Relaxed);
    }
}
