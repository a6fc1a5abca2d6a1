//! Samples random schedules of a scenario's model, for scenarios that are too large to search.
//!
//! Every run is a run of the model, with the scenario's own network, budgets and properties, so a counterexample
//! replays like one from a search.

mod execution;
mod minimizer;
mod sampler;
mod scheduler;

pub(crate) use sampler::create_sampler;
pub use sampler::{MAX_RANDOM_STEPS, SampleOutcome, SampleResult, ScheduleSampler};
