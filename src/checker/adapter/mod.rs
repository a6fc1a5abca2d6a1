//! Adapts actor systems to the state-space traits.

pub mod actor_model;
pub mod actor_space;
mod hints;
mod translator;
