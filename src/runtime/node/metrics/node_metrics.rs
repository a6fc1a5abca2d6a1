//! The measurements of one node. Replies are counted per batch, so that a request pays for no lock or atomic.

use crate::family::{ReplyOutcome, RequestKind};
use crate::storage::LogStats;
use crate::transport::TrafficCounters;
use rpstar_protocol::{PendingTask, Task};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use strum::EnumCount;

/// The upper bounds of the histogram buckets, in seconds.
pub const BUCKET_BOUNDS: [f64; 16] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, f64::MAX];

type ByKindAndOutcome<T> = [[T; ReplyOutcome::COUNT]; RequestKind::COUNT];

#[derive(Clone, Copy, Default)]
pub struct LatencyHistogram {
    pub bucket_counts: [u64; BUCKET_BOUNDS.len()],
    pub sum_seconds: f64,
}

impl LatencyHistogram {
    /// Records `count` events of the same latency.
    pub fn observe(&mut self, latency: Duration, count: u32) {
        let seconds = latency.as_secs_f64();
        self.bucket_counts[BUCKET_BOUNDS.partition_point(|&bound| bound < seconds)] += u64::from(count);
        self.sum_seconds += seconds * f64::from(count);
    }

    pub fn get_count(&self) -> u64 {
        self.bucket_counts.iter().sum()
    }
}

/// The replies in one outgoing batch.
#[derive(Default, PartialEq)]
pub struct ReplyCounts(ByKindAndOutcome<u32>);

impl ReplyCounts {
    #[inline]
    pub fn increment(&mut self, kind: RequestKind, outcome: ReplyOutcome) {
        self.0[kind as usize][outcome as usize] += 1;
    }

    pub fn get_total(&self) -> usize {
        self.0.as_flattened().iter().sum::<u32>() as usize
    }
}

#[derive(Clone, Default)]
pub struct NodeMetrics {
    pub traffic: TrafficCounters,
    pub log: LogStats,
    pub step_count: u64,
    pub timeout_count: u64,
    pub retry_count: u64,
    pub record_count: u64,
    pub under_replicated_count: u64,
    pub warning_count: u64,
    /// A task that has been pending keeps its entry, with a count of 0.
    pub task_counts: BTreeMap<Task, u64>,
    pub sync_latency: LatencyHistogram,
    pub request_latency: ByKindAndOutcome<LatencyHistogram>,
}

impl NodeMetrics {
    pub fn set_pending_tasks(&mut self, tasks: &[PendingTask]) {
        self.task_counts.values_mut().for_each(|count| *count = 0);
        tasks.iter().for_each(|pending| *self.task_counts.entry(pending.task).or_default() += 1);
    }
}

#[derive(Clone, Default)]
pub struct SharedNodeMetrics(Arc<Mutex<NodeMetrics>>);

impl SharedNodeMetrics {
    pub fn lock(&self) -> MutexGuard<'_, NodeMetrics> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records replies that are released now, to requests that were read at `receive_time`.
    pub fn record_replies(&self, counts: &ReplyCounts, receive_time: Instant) {
        if *counts == ReplyCounts::default() {
            return;
        }
        let latency = receive_time.elapsed();
        let mut metrics = self.lock();
        let histograms = metrics.request_latency.as_flattened_mut().iter_mut();
        for (histogram, &count) in histograms.zip(counts.0.as_flattened()).filter(|(_, count)| **count > 0) {
            histogram.observe(latency, count);
        }
    }
}
