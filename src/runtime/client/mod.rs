//! The client library. It has no thread: it makes progress only while one of its methods runs.

mod api;
mod driver;
mod open_batch;
mod requests;
mod scan_buffer;

pub use api::{Client, Scan};
pub(crate) use driver::Procedure;
pub use requests::{Event, MAX_IN_FLIGHT, Token};
