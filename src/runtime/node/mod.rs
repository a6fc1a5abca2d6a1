//! A node: a network thread that steps the machine, a log writer thread, and at times a compaction thread.

mod driver;
mod handle;
mod life_cycle;
mod metrics;
mod rollback;
mod stalls;
mod startup;
mod stepper;

pub use handle::{Node, RunningNode};
pub use metrics::Metrics;
