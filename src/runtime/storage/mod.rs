//! A node's durable state: one file with a snapshot and a write-ahead log of the changes since.

mod commit_queue;
mod compaction;
mod compaction_policy;
#[cfg(test)]
mod crashing_file_system;
mod file_system;
#[cfg(test)]
mod fixtures;
mod format_1;
mod frames;
mod log;
#[cfg(all(test, rpstar_loom))]
mod loom_tests;
mod metadata;
mod page_cache;
mod position;
mod snapshot;
mod sync;
#[cfg(all(test, not(rpstar_loom)))]
mod tests;
mod writer;

pub use commit_queue::{Batch, CommitQueue, LogStats};
pub use compaction_policy::CompactionPolicy;
pub use file_system::{Directory, DirectoryLock};
pub use log::{Log, RecoveredStore, create_store, replace_store};
pub use metadata::{Identity, Metadata, MetadataChange};
pub use position::{LogPosition, PositionFile, RunId};
pub use writer::run_writer;
