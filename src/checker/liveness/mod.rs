//! Liveness: finds a fair cycle or a dead end that violates a goal.
//!
//! The search logs its edges. One pass finds the strongly connected components of the whole graph, and every
//! fair cycle lies in one of them. Only components in which some goal is false are expanded again, with labelled
//! actions, to test whether they contain a fair run.

pub mod analysis;
pub mod component;
pub mod lasso;
pub mod shortest;
pub mod source;
pub mod walker;
