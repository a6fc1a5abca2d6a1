//! The runtime's own durable state, which is logged together with the machine's.

use super::position::{LogHistory, LogPosition};
use crate::config::{Cluster, ClusterId};
use crate::error::StoreError;
use rpstar_protocol::{ProtocolName, ServerId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The node and cluster that a store belongs to. Formats 1 and 2 encode it alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub cluster_id: ClusterId,
    pub id: ServerId,
    pub protocol: ProtocolName,
    pub redundancy: usize,
    /// The highest number of nodes that the node has run with.
    pub node_count: usize,
}

impl Identity {
    pub fn new(cluster: &Cluster, id: ServerId) -> Self {
        let settings = cluster.settings();
        Self {
            cluster_id: cluster.key().cluster_id.clone(),
            id,
            protocol: settings.protocol,
            redundancy: settings.redundancy(),
            node_count: settings.nodes.len(),
        }
    }

    /// Compares all but `node_count`, which may grow.
    pub(super) fn check(&self, expected: &Self) -> Result<(), StoreError> {
        let comparisons = [
            (self.cluster_id == expected.cluster_id, "cluster key"),
            (self.id == expected.id, "node"),
            (self.protocol == expected.protocol, "protocol"),
            (self.redundancy == expected.redundancy, "redundancy"),
        ];
        comparisons.iter().find(|(is_equal, _)| !is_equal).map_or(Ok(()), |(_, field)| Err(StoreError::Foreign(field)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    pub identity: Identity,
    pub history: LogHistory,
    /// The latest position that each peer has announced.
    pub peer_positions: BTreeMap<ServerId, LogPosition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MetadataChange {
    Position(LogPosition),
    PeerPosition(ServerId, LogPosition),
    NodeCount(usize),
}

impl Metadata {
    pub fn new(identity: Identity) -> Self {
        Self { identity, history: LogHistory::default(), peer_positions: BTreeMap::new() }
    }

    /// The metadata of a store that replaces another. Only those have a generation above 0.
    pub fn new_replacement(identity: Identity) -> Self {
        let mut metadata = Self::new(identity);
        metadata.history.advance(LogPosition { generation: 1, ..LogPosition::default() });
        metadata
    }

    /// Whether this is a replacement store without a commit, which may still choose its generation.
    pub fn is_unused_replacement(&self) -> bool {
        matches!(self.history.current(), LogPosition { generation: 1.., sequence: 0, .. })
    }

    pub fn apply(&mut self, change: MetadataChange) {
        match change {
            MetadataChange::Position(position) => self.history.advance(position),
            MetadataChange::PeerPosition(id, position) => _ = self.peer_positions.insert(id, position),
            MetadataChange::NodeCount(count) => self.identity.node_count = count,
        }
    }
}
