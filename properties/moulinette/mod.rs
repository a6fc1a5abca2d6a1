//! The properties of the Moulinette.

mod durability;
pub mod messages;
mod procedures;
mod steps;
mod table;

pub use crate::history::{CopyEvent, CopyHistory, TermCount};
pub use procedures::Procedures;
pub use steps::{derive_loss_events, derive_server_events, step_client};
pub use table::Table;
