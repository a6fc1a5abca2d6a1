//! Erases the family's type, so that commands are written once.

mod findings;
mod registry;
mod scenario;

pub use findings::find_shortest_counterexample;
pub use registry::Registry;
pub use scenario::Scenario;
