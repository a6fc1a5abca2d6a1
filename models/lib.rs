//! The protocols' machines as models to check and simulate, and the scenarios that configure them.
//!
//! Everything particular to a protocol family is behind [`Family`]. The model, the traces, the simulator and the
//! check are generic over it, and [`Scenario`] erases it again.

mod built_in;
mod check;
mod cluster;
mod dispatch;
pub mod expression;
pub mod family;
pub mod model;
pub mod moulinette;
mod names;
pub mod rp;
pub mod sampling;
pub mod scenario;
pub mod simulator;
mod trace;
pub mod workload;

pub use check::{CheckOptions, CheckResult, Coverage, PropertyResult, Replay, Verdict};
pub use cluster::{Cluster, Response, ScheduleStep, Stalled};
pub use dispatch::{Registry, Scenario, find_shortest_counterexample};
pub use family::{Family, MAX_OPEN_REQUESTS, Monitor, format_input, recover_server, step_client, step_server};
pub use names::{Named, UnknownName, escape_text, format_safeguard_flags, look_up_property};
pub use scenario::ScenarioError;
pub use trace::{Step, StepInput, Trace, TraceEnding, TraceError};
