//! The trace file.

use super::step::Step;
use crate::names::{Named, UnknownName, escape_text};
use crate::scenario::{ScenarioError, read_limited};
use crate::workload::{Simulation, SimulationError};
use rpstar_checker::{Cause, Tail};
use rpstar_properties::Property;
use rpstar_protocol::{Safeguard, Safeguards};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Far more than the longest counterexample of a scenario that a search can finish.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A trace that cannot be replayed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// Its file cannot be read.
    #[error("cannot read it: {0}")]
    Unreadable(#[from] std::io::Error),
    /// It is malformed or truncated.
    #[error("{}: {}", if .0.is_eof() { "the trace is truncated" } else { "this is not a trace" }, escape_text(&.0.to_string()))]
    Malformed(#[from] serde_json::Error),
    /// It has this unknown version.
    #[error("the trace has format {0}, but this rpstar reads formats 1 to {latest}: use the rpstar that wrote it", latest = Trace::VERSION)]
    Version(u32),
    /// It has this many steps.
    #[error("a trace has at most {limit} steps, but this one has {0}", limit = Trace::MAX_STEPS)]
    TooLong(usize),
    /// It names a safeguard that does not exist.
    #[error(transparent)]
    Name(#[from] UnknownName),
    /// Its scenario is invalid.
    #[error(transparent)]
    Scenario(#[from] ScenarioError),
    /// Its simulation is invalid.
    #[error(transparent)]
    Simulation(#[from] SimulationError),
    /// It is a simulation at scale, but a run of a scenario's model was required.
    #[error("a simulated run is too long to be drawn or browsed; `rpstar replay` prints it as text or JSON")]
    Simulated,
    /// Its first state is not an initial state of the scenario.
    #[error("the trace no longer fits the model: it starts from another state")]
    InitialState,
    /// This step, counted from 1, is not enabled.
    #[error("the trace no longer fits the model: step {0} is not enabled: {text}", text = escape_text(.1))]
    DisabledStep(usize, String),
    /// The model's own code failed before any step.
    #[error(transparent)]
    Model(#[from] Cause),
}

/// A run that violates a property, with everything needed to replay it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// The format version.
    pub version: u32,
    /// The scenario's name.
    pub scenario: String,
    /// The complete text of the scenario file.
    pub source: String,
    /// The settings of a simulation at scale. Then `source` is empty, and `steps` has only the last steps that are
    /// relevant to the violation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub simulation: Option<Simulation>,
    /// The safeguards that were disabled.
    pub without: Vec<String>,
    /// The violated property, unless the model itself failed.
    pub property: Option<String>,
    /// Which key, value, client and step violate it. Format 1 has none.
    pub explanation: Option<String>,
    /// The index of the first state among the scenario's initial states.
    pub initial: usize,
    /// Each server's initial state, as text.
    pub start: Vec<String>,
    /// The steps.
    pub steps: Vec<Step>,
    /// How the run continues after them.
    pub ending: TraceEnding,
}

/// How a run continues after its last step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum TraceEnding {
    /// The last state violates a safety property.
    Unsafe,
    /// No fair action is enabled.
    DeadEnd,
    /// The steps after the first `start` repeat for ever.
    Cycle {
        /// The number of steps before the cycle.
        start: usize,
    },
    /// The model's own code fails.
    Failure,
}

impl Trace {
    /// The version that this release writes.
    pub const VERSION: u32 = 2;
    /// The most steps of a trace.
    pub const MAX_STEPS: usize = 10_000;

    /// A trace with no source and no steps yet.
    pub(crate) fn new(scenario: String, safeguards: Safeguards, property: Option<Property>) -> Self {
        Self {
            version: Self::VERSION,
            scenario,
            source: String::new(),
            simulation: None,
            without: safeguards.disabled().map(|safeguard| safeguard.name().to_owned()).collect(),
            property: property.map(|property| property.name().to_owned()),
            explanation: None,
            initial: 0,
            start: Vec::new(),
            steps: Vec::new(),
            ending: TraceEnding::Unsafe,
        }
    }

    /// The content of its file.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a trace has only string keys") + "\n"
    }

    /// Reads a trace file.
    pub fn read(path: &Path) -> Result<Self, TraceError> {
        Self::parse(&read_limited(path, MAX_FILE_BYTES)?)
    }

    /// Parses a trace of any supported format.
    pub fn parse(text: &str) -> Result<Self, TraceError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let trace: Self = match serde_json::from_str(text)? {
            Header { version: 1..=Self::VERSION } => serde_json::from_str(text)?,
            Header { version } => return Err(TraceError::Version(version)),
        };
        if trace.steps.len() > Self::MAX_STEPS { Err(TraceError::TooLong(trace.steps.len())) } else { Ok(trace) }
    }

    /// The safeguards that were enabled. Those added after format 1 did not exist in a trace of that format.
    pub fn get_safeguards(&self) -> Result<Safeguards, UnknownName> {
        let existing = if self.version == 1 { Safeguards::FORMAT_1 } else { Safeguards::ALL };
        self.without.iter().try_fold(existing, |enabled, name| Ok(enabled.without(Safeguard::from_name(name)?)))
    }
}

impl From<Tail> for TraceEnding {
    fn from(tail: Tail) -> Self {
        match tail {
            Tail::Unsafe => Self::Unsafe,
            Tail::DeadEnd => Self::DeadEnd,
            Tail::Cycle { start } => Self::Cycle { start },
        }
    }
}

impl From<TraceEnding> for Tail {
    fn from(ending: TraceEnding) -> Self {
        match ending {
            TraceEnding::Unsafe | TraceEnding::Failure => Self::Unsafe,
            TraceEnding::DeadEnd => Self::DeadEnd,
            TraceEnding::Cycle { start } => Self::Cycle { start },
        }
    }
}
