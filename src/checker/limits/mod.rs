//! Resource limits and progress reports of a search.

mod cgroup;
pub mod monitor;

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Resource limits. A search that reaches one is incomplete, never verified.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The maximum number of stored states.
    pub states: Option<u64>,
    /// The maximum depth. Every run of at most this many steps is checked.
    pub depth: Option<usize>,
    /// The maximum search time.
    pub time: Option<Duration>,
    /// The maximum resident memory of the whole process, in bytes. The default is three quarters of the memory
    /// available to the machine or the container.
    pub memory: Option<u64>,
    /// The state count at which to stop once a safety property is violated. An incorrect protocol often has far
    /// more states than a correct one, or infinitely many. Subsumption, whose states cost more, stops at about as much work.
    pub states_once_violated: Option<u64>,
}

impl Limits {
    /// The memory limit in bytes: `memory`, or else what its default is now.
    pub fn get_memory_limit(self) -> u64 {
        monitor::LimitMonitor::start(self, None, None).get_memory_cap()
    }
}

/// The limit that ended a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    /// The maximum number of states.
    States(u64),
    /// The maximum depth.
    Depth(usize),
    /// The maximum time.
    Time(Duration),
    /// The maximum memory, in bytes.
    Memory(u64),
    /// The maximum number of states after a violation.
    OnceViolated(u64),
    /// The stop flag was set.
    Interrupted,
    /// Another process of the search exited or is unreachable.
    ProcessLost,
    /// The discoveries that [`Search::finish_when`](crate::Search::finish_when) names were made.
    Discoveries,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::States(states) => write!(f, "the limit of {states} states"),
            Self::OnceViolated(states) => write!(f, "the limit of {states} states for a search that has a violation"),
            Self::Depth(depth) => write!(f, "the depth limit of {depth}"),
            Self::Discoveries => write!(f, "the discoveries that `finish_when` names"),
            Self::Interrupted => write!(f, "an interruption"),
            Self::ProcessLost => write!(f, "the loss of one of its processes"),
            Self::Time(time) => write!(f, "the time limit of {time:?}"),
            Self::Memory(bytes) => write!(f, "the memory limit of {} MiB", bytes.div_ceil(1 << 20)),
        }
    }
}

/// A progress report.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The approximate number of states found.
    pub states: u64,
    /// The current breadth-first level.
    pub depth: usize,
    /// The time since the search started.
    pub elapsed: Duration,
    /// The resident memory of the process, in bytes.
    pub memory: u64,
}
