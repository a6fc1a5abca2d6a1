//! Everything particular to the Moulinette: scenario keys, properties, formatting and the simulator's workload.

mod explanation;
mod family;
mod format;
mod placements;
mod predicates;
mod properties;
mod scenario;
mod simulation;
mod variables;

pub use scenario::{Setup, renumber_nonces};
