//! The record that a node or client keeps of its run, for an audit: format 2. Format 1 has the same layout, and
//! was recorded with fewer safeguards and with earlier stores and messages.
//!
//! A file is a preamble followed by frames, each a length, a checksum and a body. The first body identifies the run;
//! every other is a timestamp and an [`Entry`].

mod format;
mod format_1;
mod reader;
mod recorder;

pub use format::{Digest, Entry, Timestamp, get_logged_size};
pub use reader::{Recording, RecordingError};
pub(crate) use recorder::Recorder;
