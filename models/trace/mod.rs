//! Counterexample traces: their file format, and their conversion from and to a model's runs.

mod builder;
mod file;
mod itf;
mod step;

pub(crate) use builder::TraceBuilder;
pub use file::{Trace, TraceEnding, TraceError};
pub(crate) use itf::convert_to_itf;
pub use step::{Step, StepInput};
