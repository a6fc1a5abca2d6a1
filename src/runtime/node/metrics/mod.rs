//! The nodes' Prometheus metrics.

mod listener;
mod node_metrics;
mod registry;

pub use node_metrics::{ReplyCounts, SharedNodeMetrics};
pub use registry::Metrics;
