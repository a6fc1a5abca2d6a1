//! The engine for any `stateright::Model`, which sees a state only through `Hash`, `PartialEq` and the
//! model's own functions.
//!
//! It stores a 128-bit fingerprint and a link to the parent for each state, and rebuilds a state by replay
//! when it expands it (after Westergaard, Kristensen, Brodal and Arge, "The ComBack method", 2007). A sample
//! of the states is compared by equality, and each replay by checksum. If either differs, the search starts
//! again and stores the states themselves, as it does after any search that is small enough. A large search
//! continues depth-first, which replays less, unless liveness needs its edges.

mod bfs;
mod chunk;
mod dfs;
mod explored;
mod fingerprint;
mod grading;
mod identity;
mod liveness;
mod lookup;
pub mod options;
pub mod simulation;
mod step;
mod tree;
pub mod verdicts;
mod visited;

pub use bfs::PlainSearch;
