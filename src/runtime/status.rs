//! What a node reports about itself and its peers.

use rpstar_protocol::{NodeReport, ProtocolName, ServerId, Task};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

/// A node's reply to a status request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Its role and what it holds.
    pub report: NodeReport,
    /// The time since it last led the Moulinette, if it has since it started.
    pub since_leadership: Option<Duration>,
    /// The number of datagrams that it has refused.
    pub refused: u64,
    /// Its stalled tasks, and its disagreements with its peers.
    pub warnings: Vec<Warning>,
}

/// A condition that an operator should correct.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// The node that it is about.
    pub node: ServerId,
    /// The condition.
    pub kind: WarningKind,
}

/// The kinds of [`Warning`]. "Local" refers to the node or client that observed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum WarningKind {
    #[error("uses wire format 1, and this rpstar uses format 2: stop every node and upgrade it")]
    OldWireFormat,
    #[error("has `protocol` {remote}, but the local cluster.toml has {local}")]
    Protocol { local: ProtocolName, remote: ProtocolName },
    #[error("has `redundancy` {remote}, but the local cluster.toml has {local}")]
    Redundancy { local: usize, remote: usize },
    #[error(
        "lists {remote} nodes, but the local cluster.toml lists {local}: copy the current cluster.toml to every host"
    )]
    NodeCount { local: usize, remote: usize },
    #[error(
        "has the address {remote}, but the local cluster.toml has {local}: copy the current cluster.toml to every host"
    )]
    Address { local: SocketAddr, remote: SocketAddr },
    #[error("is still bound to {bound}, but its address is now {configured}: restart it")]
    StaleBinding { bound: SocketAddr, configured: SocketAddr },
    #[error("is not at its address in the local cluster.toml: node {0} is")]
    WrongNode(ServerId),
    #[error("has the address {0:?}, whose host name does not resolve")]
    UnresolvedHost(String),
    #[error("is starting, and waits for {} to confirm that its store is current", format_nodes(.0))]
    Starting(Vec<ServerId>),
    #[error("makes no progress in its {task}: it waits for {}", format_nodes(.awaited))]
    Stalled { task: Task, awaited: Vec<ServerId> },
    #[error("cannot compact its store; its log has the cause")]
    CompactionFailed,
}

impl WarningKind {
    /// Whether the node that the warning is about has sent a datagram.
    pub(crate) fn implies_running(&self) -> bool {
        !matches!(self, Self::UnresolvedHost(_) | Self::WrongNode(_))
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} {}", self.node, self.kind)
    }
}

/// Formats ids as "node 1" or "nodes 1, 2".
pub(crate) fn format_nodes(ids: &[ServerId]) -> String {
    let list = Vec::from_iter(ids.iter().map(ServerId::to_string)).join(", ");
    format!("{} {list}", if ids.len() == 1 { "node" } else { "nodes" })
}
