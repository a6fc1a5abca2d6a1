//! History variables, for the properties that no single state decides.

mod copy_history;
mod event;
mod key_history;
mod register;
mod requests;
mod state;
mod violation;

pub use copy_history::{CopyEvent, CopyHistory, TermCount};
pub use event::Event;
pub use state::History;
pub use violation::PropertyViolation;
