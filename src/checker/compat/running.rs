//! A search on a background thread, as a `stateright::Checker`.

use crate::api::builder::Search;
use crate::failure::catch;
use crate::limits::Limit;
use crate::property::claim::Kind;
use crate::report::{Ending, Outcome, PathOf, Report};
use crate::space::prepared::Searchable;
use crate::trace::inspector::Inspector;
use stateright::report::{ReportData, ReportDiscovery, Reporter};
use stateright::{Checker, DiscoveryClassification, Model};
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The limits that the program set through stateright's methods. Only these may end a search that passes.
#[derive(Clone, Copy, Default)]
pub struct RequestedLimits {
    pub states: Option<u64>,
    pub depth: Option<usize>,
    pub time: Option<Duration>,
}

impl RequestedLimits {
    pub fn apply<M: Searchable>(self, search: Search<M>) -> Search<M> {
        let search = self.states.into_iter().fold(search, Search::max_states);
        let search = self.depth.into_iter().fold(search, Search::max_depth);
        self.time.into_iter().fold(search, Search::max_time)
    }

    fn contains(self, limit: Limit) -> bool {
        match limit {
            Limit::States(states) => self.states.is_some_and(|requested| requested <= states),
            Limit::Depth(depth) => self.depth == Some(depth),
            Limit::Time(time) => self.time == Some(time),
            limit => limit == Limit::Discoveries,
        }
    }
}

struct Status<M: Model> {
    unique_count: usize,
    /// Includes repeated states.
    generated_count: usize,
    /// In states, as stateright counts it.
    depth: usize,
    /// Present once the search has ended. `Err` has the message of a panic in the checker itself.
    result: Option<Result<Report<M>, String>>,
}

struct Shared<M: Model> {
    status: Mutex<Status<M>>,
    ended: Condvar,
}

pub struct RunningSearch<M: Model> {
    model: Arc<M>,
    reachability_names: Vec<&'static str>,
    requested: RequestedLimits,
    shared: Arc<Shared<M>>,
    unstarted: Mutex<Option<Search<M>>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<M: Searchable<Action: Send>> RunningSearch<M> {
    pub fn prepare(search: Search<M>, requested: RequestedLimits) -> Self {
        let status = Mutex::new(Status { unique_count: 0, generated_count: 0, depth: 0, result: None });
        let Inspector { model, claims, .. } = search.inspector();
        let reachability_claims = claims.iter().filter(|claim| claim.kind() == Kind::Reachability);
        Self {
            model,
            reachability_names: Vec::from_iter(reachability_claims.map(|claim| claim.name)),
            requested,
            shared: Arc::new(Shared { status, ended: Condvar::new() }),
            unstarted: Mutex::new(Some(requested.apply(search))),
            thread: Mutex::new(None),
        }
    }

    /// Calls `read` on the report, if the search has ended.
    ///
    /// # Panics
    /// If the search failed or lacks a counterexample, so that no caller takes the lack of discoveries for a pass.
    fn read_report<T>(&self, read: impl FnOnce(&Report<M>) -> T) -> Option<T> {
        let status = lock(&self.shared.status);
        let report = status.result.as_ref()?.as_ref().unwrap_or_else(|message| panic!("the search failed: {message}"));
        if let Some(failure) = report.failure() {
            let indices =
                failure.path.as_ref().map(|path| format!("; action index path: {}", path.encode(&*self.model)));
            panic!("the search failed: {}{}", failure.cause, indices.unwrap_or_default());
        }
        if let Some(verdict) = report.verdicts().iter().find(|verdict| report.is_counterexample_missing(verdict)) {
            panic!("\"{}\" is violated, but the timeout came before its counterexample was rebuilt", verdict.name);
        }
        Some(read(report))
    }

    fn find_unrequested_limit(&self) -> Option<Limit> {
        match self.read_report(Report::ending)? {
            Ending::Cut(limit) if !self.requested.contains(limit) => Some(limit),
            _ => None,
        }
    }

    /// `was_done` is from before the caller looked for a discovery.
    #[track_caller]
    fn assert_ended_as_requested(&self, name: &str, was_done: bool) {
        assert!(was_done, "Discovery for \"{name}\" not found, but model checking is incomplete.");
        if let Some(limit) = self.find_unrequested_limit() {
            panic!("Discovery for \"{name}\" not found, but model checking is incomplete: it stopped at {limit}.");
        }
    }
}

fn run_search<M: Searchable<Action: Send>>(search: Search<M>, model: &M, shared: &Arc<Shared<M>>) {
    // The report may own the listener, which must not keep the report alive in turn.
    let listener_shared = Arc::downgrade(shared);
    let search = search.add_progress_listener(move |progress| {
        let Some(shared) = listener_shared.upgrade() else { return };
        let mut status = lock(&shared.status);
        status.unique_count = progress.states as usize;
        status.generated_count = status.unique_count;
        status.depth = progress.depth + 1;
    });
    let result = catch(|| search.run());
    let initial_count = catch(|| model.init_states().len()).unwrap_or(0);
    let mut status = lock(&shared.status);
    if let Ok(report) = &result {
        status.unique_count = report.unique_states() as usize;
        let inside_count = (report.transitions() + initial_count as u64).saturating_sub(report.outside_boundary());
        status.generated_count = status.unique_count.max(inside_count as usize);
        status.depth = report.depth() + 1;
    }
    status.result = Some(result);
    shared.ended.notify_all();
}

impl<M: Searchable<Action: Send>> Checker<M> for RunningSearch<M> {
    fn model(&self) -> &M {
        &self.model
    }

    fn run_to_completion(&self) {
        if let Some(search) = lock(&self.unstarted).take() {
            let model = self.model.clone();
            let shared = self.shared.clone();
            *lock(&self.thread) = Some(std::thread::spawn(move || run_search(search, &model, &shared)));
        }
    }

    fn state_count(&self) -> usize {
        lock(&self.shared.status).generated_count
    }

    fn unique_state_count(&self) -> usize {
        lock(&self.shared.status).unique_count
    }

    fn max_depth(&self) -> usize {
        lock(&self.shared.status).depth
    }

    /// Empty until the search has ended.
    fn discoveries(&self) -> HashMap<&'static str, PathOf<M>> {
        let list_discoveries = |report: &Report<M>| {
            report
                .verdicts()
                .iter()
                .filter_map(|verdict| Some((verdict.name, report.discovery(verdict.name)?)))
                .collect()
        };
        self.read_report(list_discoveries).unwrap_or_default()
    }

    fn discovery(&self, name: &'static str) -> Option<PathOf<M>> {
        self.read_report(|report| {
            assert!(report.verdict(name).is_some(), "no property is named \"{name}\"");
            report.discovery(name)
        })?
    }

    fn handles(&mut self) -> Vec<JoinHandle<()>> {
        self.run_to_completion();
        Vec::from_iter(lock(&self.thread).take())
    }

    fn join(mut self) -> Self {
        self.handles().into_iter().for_each(|handle| handle.join().expect("the search's thread catches every panic"));
        self.read_report(|_| ());
        self
    }

    fn is_done(&self) -> bool {
        lock(&self.shared.status).result.is_some()
    }

    fn join_and_report<R: Reporter<M> + Send>(self, reporter: &mut R) -> Self
    where
        M::Action: Debug,
        M::State: Debug,
    {
        self.report(reporter)
    }

    /// Unlike the default, it returns as soon as the search ends, and does not call an incomplete search done.
    fn report<R: Reporter<M>>(self, reporter: &mut R) -> Self
    where
        M::Action: Debug,
        M::State: Debug,
    {
        self.run_to_completion();
        let start = Instant::now();
        let get_data = |done| ReportData {
            total_states: self.state_count(),
            unique_states: self.unique_state_count(),
            max_depth: self.max_depth(),
            duration: start.elapsed(),
            done,
        };
        while !self.is_done() {
            reporter.report_checking(get_data(false));
            let delay = reporter.delay();
            drop(
                self.shared
                    .ended
                    .wait_timeout_while(lock(&self.shared.status), delay, |status| status.result.is_none()),
            );
        }
        let limit = self.find_unrequested_limit();
        reporter.report_checking(get_data(limit.is_none()));
        let classify =
            |(name, path)| (name, ReportDiscovery { path, classification: self.discovery_classification(name) });
        reporter.report_discoveries(self.model(), self.discoveries().into_iter().map(classify).collect());
        if let Some(limit) = limit {
            panic!("Model checking is incomplete: it stopped at {limit}.");
        }
        self
    }

    fn discovery_classification(&self, name: &str) -> DiscoveryClassification {
        if self.reachability_names.contains(&name) {
            DiscoveryClassification::Example
        } else {
            DiscoveryClassification::Counterexample
        }
    }

    /// Covers the properties that `CheckerBuilder::configure` added, too.
    #[track_caller]
    fn assert_properties(&self)
    where
        M::Action: Debug,
        M::State: Debug,
    {
        let verdicts = self.read_report(|report| report.verdicts().to_vec());
        for verdict in verdicts.expect("Model checking is incomplete: call `join` first.") {
            match verdict.kind {
                Kind::Reachability if verdict.outcome == Outcome::Holds => {}
                Kind::Reachability => drop(self.assert_any_discovery(verdict.name)),
                Kind::Safety | Kind::Liveness => self.assert_no_discovery(verdict.name),
            }
        }
    }

    #[track_caller]
    fn assert_any_discovery(&self, name: &'static str) -> PathOf<M> {
        let was_done = self.is_done();
        self.discovery(name).unwrap_or_else(|| {
            self.assert_ended_as_requested(name, was_done);
            panic!("Discovery for \"{name}\" not found.")
        })
    }

    #[track_caller]
    fn assert_no_discovery(&self, name: &'static str)
    where
        M::Action: Debug,
        M::State: Debug,
    {
        let was_done = self.is_done();
        if let Some(path) = self.discovery(name) {
            let classification = self.discovery_classification(name);
            panic!("Unexpected \"{name}\" {classification} {path}Last state: {:?}\n", path.last_state());
        }
        self.assert_ended_as_requested(name, was_done);
    }
}
