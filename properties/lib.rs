//! What must hold of the protocols: each property's statement, and the code that decides it.
//!
//! Nothing here knows a checker. A property reads servers' states, a message, or the [`History`].

mod catalogue;
mod history;
pub mod moulinette;
pub mod rp;

pub use catalogue::{CustomProperty, Kind, Property};
pub use history::{Event, History, PropertyViolation};
