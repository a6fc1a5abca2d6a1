//! Continues a large search depth-first, under a depth bound that is raised in iterations.
//!
//! Breadth-first search must store or rebuild every state before it expands it. Here a new state is expanded while it
//! is still in the cache, and only those at the bound are rebuilt, as the roots of the next iteration.
//!
//! The visited set holds the smallest depth at which each state was reached, and a state that is reached at a smaller
//! one is expanded again. So after an iteration every state within the bound has its true depth, by induction along a
//! shortest path. Counts and depths are those of the breadth-first search, but paths depend on thread timing: on a
//! violation, or on anything else unusual, the breadth-first search starts again and gives the result.

mod frontier;
mod iteration;
mod replay;
mod schedule;
mod worker;

pub use frontier::ActionPath;
pub use iteration::{DfsResult, run_dfs};
