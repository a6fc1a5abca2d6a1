//! Encodes the metrics of a process's nodes as OpenMetrics text.

use super::listener::spawn_listener;
use super::node_metrics::{BUCKET_BOUNDS, LatencyHistogram, NodeMetrics, SharedNodeMetrics};
use crate::error::Error;
use crate::family::{ReplyOutcome, RequestKind};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;
use rpstar_protocol::ServerId;
use std::collections::BTreeMap;
use std::fmt;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use strum::VariantArray;

/// A metric's name, type, help text and value.
type ScalarMetric = (&'static str, MetricType, &'static str, fn(&NodeMetrics) -> u64);

const SCALAR_METRICS: &[ScalarMetric] = &[
    ("datagrams_received", Counter, "Datagrams received", |it| it.traffic.received),
    ("datagrams_refused", Counter, "Datagrams that were unauthentic, replayed or misaddressed", |it| {
        it.traffic.refused
    }),
    ("datagrams_sent", Counter, "Datagrams sent", |it| it.traffic.sent),
    ("datagrams_unsent", Counter, "Datagrams that could not be sent", |it| it.traffic.unsent),
    ("steps", Counter, "Steps of the state machine", |it| it.step_count),
    ("syncs", Counter, "Group commits of the log", |it| it.sync_latency.get_count()),
    ("retries", Counter, "Messages that clients retransmitted", |it| it.retry_count),
    ("timeouts", Counter, "Expiries of the node's own retransmission timers", |it| it.timeout_count),
    ("compactions", Counter, "Completed compactions of the store", |it| it.log.compaction_count),
    ("compaction_failed", Gauge, "1 if the last compaction failed", |it| it.log.has_compaction_failed.into()),
    ("store_bytes", Gauge, "Size of the store's snapshot and log", |it| it.log.file_bytes as u64),
    ("records", Gauge, "Live values held", |it| it.record_count),
    ("under_replicated_entries", Gauge, "Entries held that are known to lack a copy", |it| it.under_replicated_count),
    ("warnings", Gauge, "Current warnings, as `status` shows them", |it| it.warning_count),
];

/// The metrics of the nodes that are started with it.
#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<BTreeMap<ServerId, SharedNodeMetrics>>>);

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.lock().keys()).finish()
    }
}

impl Metrics {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<ServerId, SharedNodeMetrics>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers every HTTP request at `address` with the metrics, until the process ends. Returns the bound address.
    pub fn serve(&self, address: SocketAddr) -> Result<SocketAddr, Error> {
        let mut registry = Registry::with_prefix("rpstar");
        registry.register_collector(Box::new(NodeCollector(self.clone())));
        let listener = TcpListener::bind(address).map_err(|source| Error::Socket { address, source })?;
        let address = listener.local_addr()?;
        spawn_listener(listener, move || {
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string cannot fail");
            text
        })?;
        Ok(address)
    }

    pub(in crate::node) fn register_node(&self, id: ServerId) -> SharedNodeMetrics {
        self.lock().entry(id).or_default().clone()
    }
}

#[derive(Debug)]
struct NodeCollector(Metrics);

fn encode_scalar(mut encoder: MetricEncoder, metric_type: MetricType, value: u64) -> fmt::Result {
    match metric_type {
        Counter => encoder.encode_counter::<NoLabelSet, _, u64>(&value, None),
        _ => encoder.encode_gauge(&(value as i64)),
    }
}

fn encode_histogram(mut encoder: MetricEncoder, histogram: &LatencyHistogram) -> fmt::Result {
    let buckets = Vec::from_iter(BUCKET_BOUNDS.into_iter().zip(histogram.bucket_counts));
    encoder.encode_histogram::<NoLabelSet>(histogram.sum_seconds, histogram.get_count(), &buckets, None)
}

impl Collector for NodeCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let nodes = Vec::from_iter(self.0.lock().iter().map(|(id, node)| (id.to_string(), node.lock().clone())));
        for &(name, metric_type, help, get_value) in SCALAR_METRICS {
            let mut metric = encoder.encode_descriptor(name, help, None, metric_type)?;
            for (id, node) in &nodes {
                encode_scalar(metric.encode_family(&[("node", id.as_str())])?, metric_type, get_value(node))?;
            }
        }
        let help = "Splits, catch-ups and rounds that wait for other nodes";
        let mut metric = encoder.encode_descriptor("tasks_in_progress", help, None, Gauge)?;
        for (id, node) in &nodes {
            for (task, &count) in &node.task_counts {
                encode_scalar(
                    metric.encode_family(&[("node", id.as_str()), ("task", &task.to_string())])?,
                    Gauge,
                    count,
                )?;
            }
        }
        let mut metric =
            encoder.encode_descriptor("sync_duration_seconds", "Latency of group commits", None, Histogram)?;
        for (id, node) in &nodes {
            encode_histogram(metric.encode_family(&[("node", id.as_str())])?, &node.sync_latency)?;
        }

        let mut requests = Vec::new();
        for (id, node) in &nodes {
            for (kind, histograms) in RequestKind::VARIANTS.iter().zip(&node.request_latency) {
                let by_outcome = ReplyOutcome::VARIANTS.iter().zip(histograms);
                for (outcome, histogram) in
                    by_outcome.filter(|(outcome, it)| **outcome == ReplyOutcome::Ok || it.get_count() > 0)
                {
                    requests
                        .push(([("node", id.as_str()), ("kind", kind.into()), ("outcome", outcome.into())], histogram));
                }
            }
        }
        let mut metric = encoder.encode_descriptor("requests", "Requests answered", None, Counter)?;
        for (labels, histogram) in &requests {
            encode_scalar(metric.encode_family(labels)?, Counter, histogram.get_count())?;
        }
        let help = "Time from reading a request to releasing its reply";
        let mut metric = encoder.encode_descriptor("request_duration_seconds", help, None, Histogram)?;
        requests.iter().try_for_each(|(labels, histogram)| encode_histogram(metric.encode_family(labels)?, histogram))
    }
}
