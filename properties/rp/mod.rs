//! The properties of RP\*.

mod file;
pub mod messages;
mod steps;

pub use file::{File, belongs_under};
pub use steps::{derive_client_events, derive_image_events, derive_server_events};
