//! Users' invariants: expressions in the Common Expression Language (CEL) over the servers' durable states.

mod evaluator;
mod invariant;
mod schema;
mod type_checker;

pub(crate) use invariant::{UserInvariant, parse_invariants};
pub use schema::{FieldReader, StateVariable};
