//! Records how other nodes' datagrams disagree with the local configuration, and turns that into warnings.

use super::envelope::Membership;
use crate::config::Cluster;
use crate::status::{Warning, WarningKind};
use rpstar_protocol::ServerId;
use std::collections::BTreeMap;
use std::mem::discriminant;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// A disagreement that lasts is observed again, by a heartbeat or a retry, well within this time.
const OBSERVATION_TTL: Duration = Duration::from_secs(3);

/// What a datagram showed about a node. It is compared with the configuration only later, since that may be refreshed.
#[derive(Clone, Copy)]
pub enum Observation {
    Membership(Membership),
    Address(SocketAddr),
    OldWireFormat,
    AnsweredBy(ServerId),
}

#[derive(Default)]
pub struct PeerTable(BTreeMap<ServerId, Vec<(Observation, Instant)>>);

impl PeerTable {
    pub fn record(&mut self, id: ServerId, observation: Observation, now: Instant) {
        let observations = self.0.entry(id).or_default();
        observations.retain(|(old, _)| discriminant(old) != discriminant(&observation));
        observations.push((observation, now));
    }

    /// Discards what a regular datagram from node `id` disproves.
    #[inline]
    pub fn record_agreement(&mut self, id: ServerId) {
        if let Some(observations) = self.0.get_mut(&id) {
            observations
                .retain(|(observation, _)| matches!(observation, Observation::Address(_) | Observation::AnsweredBy(_)));
        }
    }

    /// Returns the current warnings, in order of node id.
    pub fn list_warnings(&mut self, cluster: &Cluster, now: Instant) -> Vec<Warning> {
        self.0.retain(|_, observations| {
            observations.retain(|(_, time)| *time + OBSERVATION_TTL > now);
            !observations.is_empty()
        });
        let local = Membership::new(cluster.settings());
        let mut warnings = Vec::new();
        for (&node, observations) in &self.0 {
            let kinds = observations.iter().filter_map(|&(observation, _)| match observation {
                Observation::Membership(remote) => compare_memberships(local, remote),
                Observation::Address(remote) => cluster
                    .get_address(node)
                    .filter(|&it| it != remote)
                    .map(|local| WarningKind::Address { local, remote }),
                Observation::OldWireFormat => Some(WarningKind::OldWireFormat),
                Observation::AnsweredBy(other) => Some(WarningKind::WrongNode(other)),
            });
            warnings.extend(kinds.map(|kind| Warning { node, kind }));
        }
        for node in cluster.node_ids() {
            let address = &cluster.settings().nodes[node.index()];
            if address.socket_address().is_none() {
                warnings.push(Warning { node, kind: WarningKind::UnresolvedHost(address.to_string()) });
            }
        }
        warnings.sort_by_key(|warning| warning.node);
        warnings
    }
}

fn compare_memberships(local: Membership, remote: Membership) -> Option<WarningKind> {
    if local.protocol != remote.protocol {
        Some(WarningKind::Protocol { local: local.protocol, remote: remote.protocol })
    } else if local.node_count != remote.node_count {
        Some(WarningKind::NodeCount { local: local.node_count, remote: remote.node_count })
    } else if local.redundancy != remote.redundancy {
        Some(WarningKind::Redundancy { local: local.redundancy, remote: remote.redundancy })
    } else {
        None
    }
}
