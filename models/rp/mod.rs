//! Everything particular to RP\*: scenario keys, properties, formatting and the simulator's workload.

mod explanation;
mod family;
pub mod format;
mod picture;
mod properties;
mod scenario;
mod simulation;
mod variables;

pub use scenario::{Setup, create_cluster};
