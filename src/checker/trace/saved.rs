//! A counterexample as a file that outlives changes to the model's code.

use super::inspector::{Inspector, Run};
use crate::failure::Cause;
use crate::report::{Counterexample, Report, Tail};
use crate::space::prepared::Searchable;
use serde::{Deserialize, Serialize};
use stateright::Model;
use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const FORMAT: u64 = 1;
const MAX_FILE_BYTES: u64 = 64 << 20;

/// A saved counterexample. A step is identified by its action's `Debug` text, so the trace still
/// replays after actions are added or reordered, or fields are added to the state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    format: u64,
    property: String,
    initial_state: String,
    actions: Vec<String>,
    end: TraceEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TraceEnd {
    UnsafeState,
    DeadEnd,
    CycleFrom(usize),
}

/// Why a [`Trace`] cannot be saved, loaded or replayed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// The file cannot be read or written.
    #[error("cannot access the trace {0:?}: {1}")]
    File(PathBuf, #[source] io::Error),
    /// The file is not a trace that this version reads.
    #[error("{0:?} is not a trace of rpstar-checker: {1}")]
    Malformed(PathBuf, String),
    /// The model does not take the step with this number, counted from 1.
    #[error("step {number} of the trace is not possible in this model: {action:?}")]
    StepNotEnabled {
        /// The step's number.
        number: usize,
        /// The step's action.
        action: String,
    },
    /// The search has no property with the trace's name, so a replay could not determine whether it is violated.
    #[error("the trace is a counterexample to {0:?}, but the search has no such property")]
    UnknownProperty(String),
    /// The model panicked.
    #[error(transparent)]
    Model(#[from] Cause),
}

impl<M: Model<State: Clone + Debug, Action: Clone + Debug>> Report<M> {
    /// The counterexample to the property `name`, in the form that can be saved.
    pub fn trace(&self, name: &str) -> Option<Trace> {
        self.counterexample(name).map(|counterexample| Trace::new(name, counterexample))
    }
}

impl Trace {
    /// Records a counterexample to `property`.
    pub fn new<M: Model<State: Clone + Debug, Action: Clone + Debug>>(
        property: &str,
        counterexample: &Counterexample<M>,
    ) -> Self {
        let steps = counterexample.path.clone().into_vec();
        Self {
            format: FORMAT,
            property: property.to_owned(),
            initial_state: format!("{:?}", steps[0].0),
            actions: steps.iter().filter_map(|(_, action)| Some(format!("{:?}", action.as_ref()?))).collect(),
            end: match counterexample.tail {
                Tail::Unsafe => TraceEnd::UnsafeState,
                Tail::DeadEnd => TraceEnd::DeadEnd,
                Tail::Cycle { start } => TraceEnd::CycleFrom(start),
            },
        }
    }

    /// The name of the property that it violated when it was recorded.
    pub fn property(&self) -> &str {
        &self.property
    }

    pub(crate) fn tail(&self) -> Tail {
        match self.end {
            TraceEnd::UnsafeState => Tail::Unsafe,
            TraceEnd::DeadEnd => Tail::DeadEnd,
            TraceEnd::CycleFrom(start) => Tail::Cycle { start },
        }
    }

    /// Writes it as JSON. An existing file is replaced atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), TraceError> {
        let path = path.as_ref();
        let write = || {
            let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref());
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
            file.persist(path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| TraceError::File(path.to_owned(), error))
    }

    /// Reads a file of at most 64 MiB that [`Self::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, TraceError> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        let path = path.as_ref();
        let malformed = |reason| TraceError::Malformed(path.to_owned(), reason);
        let mut content = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content));
        if read.map_err(|error| TraceError::File(path.to_owned(), error))? as u64 > MAX_FILE_BYTES {
            return Err(malformed(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let json = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content);
        let Header { format } = serde_json::from_slice(json).map_err(|error| malformed(error.to_string()))?;
        if format != FORMAT {
            return Err(malformed(format!("`format` is {format}; expected {FORMAT}")));
        }
        let trace: Self = serde_json::from_slice(json).map_err(|error| malformed(error.to_string()))?;
        match trace.end {
            TraceEnd::CycleFrom(start) if start >= trace.actions.len() => {
                Err(malformed(format!("`cycle_from` is {start}; expected less than {}", trace.actions.len())))
            }
            _ => Ok(trace),
        }
    }

    /// Takes the steps from the recorded initial state or, if no state prints like it, from the first
    /// initial state that allows all of them.
    pub(crate) fn replay<M: Searchable<State: Debug, Action: Debug>>(
        &self,
        inspector: &Inspector<M>,
    ) -> Result<Run<M>, TraceError> {
        if !inspector.claims.iter().any(|claim| claim.name == self.property) {
            return Err(TraceError::UnknownProperty(self.property.clone()));
        }
        let mut runs = inspector.list_initial_runs()?;
        if let Some(index) = runs.iter().position(|run| format!("{:?}", run.last()) == self.initial_state) {
            runs = vec![runs.swap_remove(index)];
        }
        let mut results = runs.into_iter().map(|run| self.take_steps(inspector, run));
        let first_result = results.next().ok_or(Cause::NoInitialState)?;
        first_result.or_else(|error| results.find_map(Result::ok).ok_or(error))
    }

    fn take_steps<M: Searchable<Action: Debug>>(
        &self,
        inspector: &Inspector<M>,
        mut run: Run<M>,
    ) -> Result<Run<M>, TraceError> {
        for (text, number) in self.actions.iter().zip(1..) {
            let not_enabled = || TraceError::StepNotEnabled { number, action: text.clone() };
            let mut actions = inspector.list_actions(run.last())?.into_iter().enumerate();
            let (index, action) = actions.find(|(_, action)| format!("{action:?}") == *text).ok_or_else(not_enabled)?;
            let state = inspector.apply_action(run.last(), &action)?.ok_or_else(not_enabled)?;
            run.push(index, action, state);
        }
        Ok(run)
    }
}
