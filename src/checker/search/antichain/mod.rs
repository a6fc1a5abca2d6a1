//! The search of a monotone system, which keeps only an antichain of maximal states.
//!
//! [`crate::reduction::subsumption`] and [`crate::reduction::silent_steps`] say why that is enough.

mod checkpoint;
pub mod engine;
mod healed;
pub mod routes;
pub mod store;
