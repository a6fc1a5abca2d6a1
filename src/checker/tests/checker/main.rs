//! The checker, through its public interface.

#![cfg(not(rpstar_loom))]

mod agreement;
mod antichains;
mod checkpoints;
mod compat;
mod diagnoses;
mod distributed;
mod lazy_drops;
mod limits;
mod liveness;
mod merging;
mod oracle;
mod plain;
mod projections;
mod random;
mod reductions;
mod saved_traces;
mod serving;
mod spin;
mod stateright_examples;
mod stateright_traps;
mod subprocess;
mod test_actor;
mod test_model;
