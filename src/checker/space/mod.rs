//! State spaces: the successor function and the propositions of a model, on packed states.

pub mod actor;
pub mod label;
pub mod merged;
pub mod plain;
pub mod prepared;
pub mod traits;
pub mod translation;
pub mod views;
