//! A model as the Explorer serves it: its search, and the verdicts and runs that are known so far.

use super::diagram::Presenter;
use super::view::{KnownRun, RunViewer, format_path};
use crate::api::builder::Search;
use crate::property::claim::{Claim, Kind};
use crate::report::{Ending, Outcome, Report, Tail, Verdict};
use crate::space::prepared::Searchable;
use serde_json::{Value, json};
use std::fmt::Debug;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A model that an [`Explorer`](super::Explorer) can serve.
pub struct Site {
    model: Box<dyn ServedModel>,
    property_filter: Option<String>,
}

/// Erases the model's type.
trait ServedModel: Send + Sync {
    fn run_search(&self);
    fn show_run(&self, indices: Vec<usize>, tail: Tail);
    fn get_opening_path(&self) -> String;
    fn get_status(&self) -> Value;
    fn get_view(&self, indices: &[usize], offset: usize) -> Result<Value, String>;
}

impl Site {
    /// A site on which nothing is checked until [`Self::search`], or the page's button, runs `search`.
    pub fn new<M: Searchable<State: Debug>>(search: Search<M>, presenter: impl Presenter<M>) -> Self {
        let viewer = RunViewer { inspector: search.inspector(), presenter: Box::new(presenter) };
        let model = TypedSite { viewer, search: Mutex::new(Some(search)), results: Mutex::default() };
        Self { model: Box::new(model), property_filter: None }
    }

    /// Makes the page say that `filter`, such as a command's flag, selected the properties.
    #[must_use]
    pub fn with_property_filter(self, filter: Option<String>) -> Self {
        Self { property_filter: filter, ..self }
    }

    /// Runs the search, within its limits, unless it has run.
    pub fn search(&self) {
        self.model.run_search();
    }

    /// Opens the page on the run with these [`Run::indices`](crate::Run::indices).
    pub fn show(&self, indices: Vec<usize>, tail: Tail) {
        self.model.show_run(indices, tail);
    }

    pub(super) fn get_opening_path(&self) -> String {
        self.model.get_opening_path()
    }

    pub(super) fn get_status(&self) -> Value {
        let mut status = self.model.get_status();
        status["property_filter"] = json!(self.property_filter);
        status
    }

    pub(super) fn get_view(&self, indices: &[usize], offset: usize) -> Result<Value, String> {
        self.model.get_view(indices, offset)
    }
}

#[derive(Default)]
struct SearchResults {
    /// The page opens on the first.
    counterexamples: Vec<KnownRun>,
    examples: Vec<KnownRun>,
    verdicts: Vec<Verdict>,
    state_count: u64,
    transition_count: u64,
    depth: usize,
    progress: Option<String>,
}

struct TypedSite<M: Searchable> {
    viewer: RunViewer<M>,
    search: Mutex<Option<Search<M>>>,
    results: Mutex<SearchResults>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<M: Searchable<State: Debug>> TypedSite<M> {
    fn record_report(&self, report: &Report<M>) {
        let locate = |path, properties, tail| {
            Some(KnownRun { properties, indices: self.viewer.inspector.find_indices(path)?, tail })
        };
        let failure_path = report.failure().and_then(|failure| failure.path.as_ref());
        let mut counterexamples = Vec::from_iter(failure_path.and_then(|path| locate(path, Vec::new(), Tail::Unsafe)));
        let mut examples = Vec::new();
        for &Verdict { name, kind, .. } in report.verdicts() {
            counterexamples
                .extend(report.counterexamples(name).filter_map(|found| locate(&found.path, vec![name], found.tail)));
            let example = (kind == Kind::Reachability).then(|| report.discovery(name)).flatten();
            let indices = example.and_then(|path| self.viewer.inspector.find_indices(&path));
            examples.extend(indices.map(|indices| KnownRun { properties: vec![name], indices, tail: Tail::Unsafe }));
        }
        let mut results = lock(&self.results);
        results.counterexamples.extend(counterexamples);
        results.examples = examples;
        results.verdicts = report.verdicts().to_vec();
        results.state_count = report.unique_states();
        results.transition_count = report.transitions();
        results.depth = report.depth();
        results.progress = Some(match (report.ending(), report.failure()) {
            (_, Some(failure)) => format!("Failed: {}", failure.cause),
            (Ending::Cut(limit), _) => format!("Incomplete: stopped at {limit}"),
            _ => "Done".to_owned(),
        });
    }
}

impl<M: Searchable<State: Debug>> ServedModel for TypedSite<M> {
    fn run_search(&self) {
        // The lock is held throughout, so that a second press of the button waits for the first.
        let mut search = lock(&self.search);
        search.take().into_iter().for_each(|search| self.record_report(&search.run()));
    }

    fn show_run(&self, indices: Vec<usize>, tail: Tail) {
        let inspector = &self.viewer.inspector;
        let violated = inspector.replay(&indices).and_then(|run| inspector.find_violated_properties(&run, tail).ok());
        lock(&self.results)
            .counterexamples
            .insert(0, KnownRun { properties: violated.unwrap_or_default(), indices, tail });
    }

    fn get_opening_path(&self) -> String {
        format_path(lock(&self.results).counterexamples.first().map_or(&[0], |first| &first.indices))
    }

    fn get_status(&self) -> Value {
        let results = lock(&self.results);
        let describe_property = |claim: &Claim<M>| {
            let mut runs = results.counterexamples.iter().chain(&results.examples);
            let run = runs.find(|run| run.properties.contains(&claim.name));
            let verdict = results.verdicts.iter().find(|verdict| verdict.name == claim.name);
            let (rank, icon, summary) = match (claim.kind(), run, verdict.map(|it| (it.outcome, it.vacuous))) {
                (Kind::Reachability, Some(_), _) => (3, "✓", "Reached:"),
                (_, Some(_), _) => (0, "⚠", "Counterexample:"),
                (Kind::Reachability, _, Some((Outcome::Violated, _))) => (1, "⚠", "Never reached:"),
                (_, _, Some((Outcome::Violated, _))) => (0, "⚠", "Violated:"),
                (_, _, Some((Outcome::Holds, true))) => (1, "⚠", "Vacuous:"),
                (_, _, Some((Outcome::Holds, false))) => (2, "✓", "Holds:"),
                (_, _, Some((Outcome::Unknown, _))) => (1, "?", "Unknown:"),
                (_, _, Some((Outcome::Skipped, _)) | None) => (1, "?", "Not checked:"),
            };
            // The first three fields are those of stateright's own status.
            (rank, json!(["", claim.name, run.map(|run| format_path(&run.indices)), icon, summary]))
        };
        let mut properties = Vec::from_iter(self.viewer.inspector.claims.iter().map(describe_property));
        properties.sort_by_key(|&(rank, _)| rank);
        json!({
            "model": self.viewer.presenter.title(),
            "unique_state_count": results.state_count,
            "transition_count": results.transition_count,
            "max_depth": results.depth,
            "progress": results.progress.as_deref().unwrap_or("Not searched yet"),
            "properties": Vec::from_iter(properties.into_iter().map(|(_, property)| property)),
        })
    }

    fn get_view(&self, indices: &[usize], offset: usize) -> Result<Value, String> {
        let counterexamples = lock(&self.results).counterexamples.clone();
        self.viewer.build_view(indices, offset, &counterexamples)
    }
}
