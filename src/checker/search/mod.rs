//! The breadth-first search, on packed states. It is independent of the model's types.

pub mod abort;
pub mod antichain;
pub mod bfs;
mod bfs_checkpoint;
pub mod capacity;
pub mod checkpoint;
pub mod distributed;
pub mod explored;
pub mod goals;
pub mod graph;
pub mod identity;
pub mod merged;
mod product_labels;
pub mod random_walk;
pub mod totals;
pub mod worker;
