//! Runs the machines under one seeded schedule, in virtual time, at sizes that no search can reach.

mod event_queue;
mod failure_slice;
mod faults;
mod network;
mod phases;
mod run;
mod state;
mod steps;

pub use network::FaultCounts;
pub(crate) use run::run_simulation;
pub use run::{SimulationReport, SimulationResult, Violation};
