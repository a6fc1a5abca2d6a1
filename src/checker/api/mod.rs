//! The `Search` builder, and the plan of passes that decides each property.

mod antichain_pass;
mod bfs_pass;
pub mod builder;
pub mod examples;
mod initial_states;
mod merging_pass;
mod options;
mod over_approximation;
mod pass;
mod plain;
mod plain_settings;
pub mod plan;
