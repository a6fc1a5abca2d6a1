//! What several cluster commands share.

mod args;
mod backup_file;
mod bulk_writer;
mod error;
mod json_record;
mod progress;
mod request;
mod serve;
mod verdict;

pub use args::{ClientArgs, ClusterArgs, DEFAULT_DIRECTORY, DEFAULT_PORT, list_addresses};
pub use backup_file::{BACKUP_MAGIC, BackupFileError, BackupReader, BackupWriter};
pub use bulk_writer::{BulkResult, BulkWriter};
pub use error::CommandError;
pub use json_record::JsonRecord;
pub use progress::create_record_counter;
pub use request::{parse_key, print_unstyled, run_write};
pub use serve::{ServeArgs, init_logging, serve_nodes};
pub use verdict::RunVerdict;
