//! Renders results: as text, as JSON, as progress lines and as trace files.

pub mod check_report;
pub mod json;
mod limit_report;
pub mod progress;
mod scenario_result;
pub mod steps;
pub mod traces;

pub use scenario_result::ScenarioResult;
