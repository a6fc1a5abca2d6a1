//! A search that is partitioned across several processes.

pub mod batches;
pub mod group;
pub mod partitioner;
