//! Runs nodes for `up` and `node`. The nodes are threads, so none outlives the command.

use super::args::RecordingArgs;
use crate::error::Error;
use crate::exit::Exit;
use crate::signals;
use rpstar_runtime::{Cluster, Metrics, Node, ServerId};
use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Serve Prometheus metrics over HTTP at this address, such as 127.0.0.1:9400
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    recording: RecordingArgs,
    /// Log as JSON
    #[arg(long)]
    json: bool,
}

pub fn init_logging(is_json: bool) {
    let subscriber =
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    if is_json {
        subscriber.json().flatten_event(true).init()
    } else {
        subscriber.with_ansi(std::io::stderr().is_terminal()).init()
    }
}

/// Runs `only_node`, or every node if it is `None`, until a signal arrives, a node fails or all have been removed.
pub fn serve_nodes(
    cluster: Cluster,
    only_node: Option<ServerId>,
    args: &ServeArgs,
    out: &mut dyn Write,
) -> Result<Exit, Error> {
    let mut cluster = cluster.with(|options| options.records = args.recording.record);
    init_logging(args.json);
    let is_interrupted = signals::register_interrupt_flag()?;
    signals::handle_file_size_signal()?;
    let metrics = Metrics::default();
    if let Some(address) = args.metrics {
        let address = metrics.serve(address)?;
        tracing::info!(%address, "serving metrics");
    }
    let ids = only_node.map_or_else(|| cluster.node_ids().collect(), |id| vec![id]);
    let nodes = ids.iter().map(|&id| Node::open(&cluster, id)).collect::<Result<Vec<_>, _>>()?;
    let addresses = Vec::from_iter(nodes.iter().map(Node::address));
    let started = nodes.into_iter().map(|node| node.start(&metrics)).collect::<Result<Vec<_>, _>>()?;
    let mut running = Vec::from_iter(ids.iter().copied().zip(started));
    let protocol = cluster.settings().protocol;
    match only_node {
        _ if args.json => writeln!(out, "{}", serde_json::json!({"up": ids, "addresses": addresses}))?,
        Some(id) => writeln!(out, "Node {id} ({protocol}) is up. Ctrl-C stops it.")?,
        None => writeln!(out, "The cluster ({protocol}, {} nodes) is up. Ctrl-C stops it.", ids.len())?,
    }
    out.flush()?;
    while !is_interrupted.load(Relaxed) && !running.is_empty() && !running.iter().any(|(_, node)| node.has_failed()) {
        std::thread::sleep(POLL_INTERVAL);
        let known_count = cluster.settings().nodes.len();
        if !cluster.refresh(Instant::now()) {
            continue;
        }
        for (id, node) in running.extract_if(.., |(id, _)| cluster.settings().retired.contains(id)) {
            tracing::info!(node = id.0, "the node has been removed from the cluster");
            node.stop()?;
        }
        for id in cluster.node_ids().filter(|id| only_node.is_none() && id.index() >= known_count) {
            match Node::open(&cluster, id).and_then(|node| node.start(&metrics)) {
                Ok(node) => running.push((id, node)),
                Err(error) => tracing::warn!(node = id.0, %error, "an added node cannot start on this host"),
            }
        }
    }
    running.into_iter().try_for_each(|(_, node)| node.stop())?;
    Ok(Exit::Done)
}
