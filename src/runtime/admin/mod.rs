//! An operator's actions on a cluster: create it, add, replace or remove a node, accept a loss, and rotate
//! the key.

mod operations;
mod procedures;
mod transaction;
