//! The state space of an actor system.
//!
//! A system with millions of states has only thousands of distinct actor states, messages and inboxes. Each is
//! interned, a state is the vector of their codes, and a handler runs once for each distinct actor state and
//! input.

pub mod equivalence;
pub mod evaluator;
pub mod expander;
pub mod handler_cache;
pub mod handlers;
pub mod inbox;
pub mod intern_log;
pub mod local;
pub mod pending;
pub mod read_hints;
pub mod slots;
pub mod system;
pub mod tables;
pub mod transition_cache;
