//! Detects that a node runs on an old copy of its store.
//!
//! A node announces its log position in heartbeats to its witnesses, the nodes with the nearest ids, and they log it.
//! Every heartbeat also carries the sender's record of the recipient, which the recipient looks up in its own history.
//! A witness replaces a record from an earlier run only after the node has verified it, so an old copy cannot erase
//! the evidence by committing past it.

use crate::error::StoreError;
use crate::storage::{LogPosition, Metadata, MetadataChange, RunId};
use crate::transport::Heartbeat;
use foldhash::HashMap;
use rpstar_protocol::ServerId;
use std::collections::BTreeSet;
use std::net::SocketAddr;

/// The maximum number of a node's witnesses with lower ids, and of those with higher ids.
const WITNESSES_PER_SIDE: usize = 4;

#[derive(Clone, Copy, Default)]
struct PeerState {
    run: Option<RunId>,
    /// The peer's record of this node, which the history includes.
    verified_position: Option<LogPosition>,
    /// Whether it has answered a heartbeat of this run.
    has_answered: bool,
}

pub struct RollbackDetector {
    run: RunId,
    /// Includes `pending_changes`.
    metadata: Metadata,
    /// The changes that must be logged before the next heartbeat is sent.
    pub pending_changes: Vec<MetadataChange>,
    /// The nodes that are no witnesses.
    pub retired: BTreeSet<ServerId>,
    peers: HashMap<ServerId, PeerState>,
}

impl RollbackDetector {
    pub fn new(metadata: Metadata, run: RunId) -> Self {
        Self { run, metadata, pending_changes: Vec::new(), retired: BTreeSet::new(), peers: HashMap::default() }
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    pub fn position(&self) -> LogPosition {
        self.metadata.history.current()
    }

    pub fn apply(&mut self, change: MetadataChange) {
        self.metadata.apply(change);
        self.pending_changes.push(change);
    }

    /// Moves to the position of the next commit of machine changes.
    pub fn advance(&mut self) {
        let LogPosition { generation, sequence, .. } = self.position();
        self.apply(MetadataChange::Position(LogPosition { generation, sequence: sequence + 1, run: self.run }));
    }

    /// Checks a position that `witness`, or the position file if that is `None`, has recorded for this node.
    pub fn verify(&mut self, recorded: LogPosition, witness: Option<ServerId>) -> Result<(), StoreError> {
        let current = self.position();
        if self.metadata.is_unused_replacement() && recorded.generation >= current.generation && recorded != current {
            let generation = recorded.generation.saturating_add(1);
            self.apply(MetadataChange::Position(LogPosition { generation, sequence: 0, run: self.run }));
        }
        if self.metadata.history.includes(recorded) {
            Ok(())
        } else {
            Err(StoreError::RolledBack { sequence: recorded.sequence, witness })
        }
    }

    /// Returns whether `sender` must be sent a heartbeat in reply.
    pub fn handle_heartbeat(&mut self, sender: ServerId, heartbeat: &Heartbeat) -> Result<bool, StoreError> {
        if let Some(recorded) = heartbeat.recorded_position {
            self.verify(recorded, Some(sender))?;
        }
        let peer = self.peers.entry(sender).or_default();
        peer.run = Some(heartbeat.run);
        peer.verified_position = heartbeat.recorded_position;
        peer.has_answered |= heartbeat.echoed_run == Some(self.run);

        let announced = heartbeat.position;
        let record = self.metadata.peer_positions.get(&sender).copied();
        let is_consistent = record.is_none_or(|record| {
            heartbeat.verified_position == Some(record)
                || (announced.generation, announced.run) == (record.generation, record.run)
                    && !record.is_after(announced)
        });
        if is_consistent && announced.is_after(record.unwrap_or_default()) {
            self.apply(MetadataChange::PeerPosition(sender, announced));
        }
        Ok(heartbeat.expects_reply || !is_consistent)
    }

    pub fn build_heartbeat(&self, recipient: ServerId, address: Option<SocketAddr>, expects_reply: bool) -> Heartbeat {
        let peer = self.get_peer(recipient);
        Heartbeat {
            run: self.run,
            echoed_run: peer.run,
            position: self.position(),
            recorded_position: self.metadata.peer_positions.get(&recipient).copied(),
            verified_position: peer.verified_position,
            address,
            expects_reply,
        }
    }

    fn get_peer(&self, id: ServerId) -> PeerState {
        self.peers.get(&id).copied().unwrap_or_default()
    }

    pub fn has_answered(&self, id: ServerId) -> bool {
        self.get_peer(id).has_answered
    }

    pub fn list_witnesses(&self) -> impl Iterator<Item = ServerId> + use<> {
        let identity = &self.metadata.identity;
        let is_member = |id: &ServerId| !self.retired.contains(id);
        let lower = (0..identity.id.0).rev().map(ServerId).filter(is_member).take(WITNESSES_PER_SIDE);
        let higher =
            (identity.id.0 + 1..identity.node_count as u32).map(ServerId).filter(is_member).take(WITNESSES_PER_SIDE);
        BTreeSet::from_iter(lower.chain(higher)).into_iter()
    }

    /// Returns the witnesses that have not answered in this run, or have not recorded the current position.
    pub fn list_outdated_witnesses(&self) -> Vec<ServerId> {
        let is_current =
            |peer: PeerState| peer.has_answered && peer.verified_position.unwrap_or_default() == self.position();
        self.list_witnesses().filter(|&id| !is_current(self.get_peer(id))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ClusterId;
    use crate::storage::Identity;
    use rpstar_protocol::ProtocolName;

    fn new_identity(id: u32) -> Identity {
        let cluster_id = ClusterId(Vec::new());
        Identity { cluster_id, id: ServerId(id), protocol: ProtocolName::Moulinette, redundancy: 2, node_count: 2 }
    }

    fn start(metadata: &Metadata, run: u64, commit_count: usize) -> RollbackDetector {
        let mut detector = RollbackDetector::new(metadata.clone(), RunId(run));
        (0..commit_count).for_each(|_| detector.advance());
        detector
    }

    /// Sends a heartbeat from `sender`, and then every reply. Returns the first error.
    fn exchange<'a>(
        mut sender: &'a mut RollbackDetector,
        mut recipient: &'a mut RollbackDetector,
    ) -> Result<(), StoreError> {
        for round in 0..6 {
            let heartbeat = sender.build_heartbeat(recipient.metadata.identity.id, None, round == 0);
            if !recipient.handle_heartbeat(sender.metadata.identity.id, &heartbeat)? {
                return Ok(());
            }
            std::mem::swap(&mut sender, &mut recipient);
        }
        panic!("the exchange does not end");
    }

    /// Returns a copy of node 0's metadata after 5 commits, its metadata after 10, and its restarted witness.
    fn run_and_copy() -> (Metadata, Metadata, RollbackDetector) {
        let mut node = start(&Metadata::new(new_identity(0)), 1, 5);
        let mut witness = start(&Metadata::new(new_identity(1)), 2, 0);
        let copy = node.metadata.clone();
        (0..5).for_each(|_| node.advance());
        exchange(&mut node, &mut witness).unwrap();
        assert!(node.list_outdated_witnesses().is_empty());
        (copy, node.metadata, start(&witness.metadata, 3, 0))
    }

    #[test]
    fn an_old_copy_is_detected_by_either_side_even_after_it_has_committed_past_the_record() {
        for commit_count in [0, 5, 100] {
            let (copy, _, mut witness) = run_and_copy();
            let mut node = start(&copy, 4, commit_count);
            assert!(matches!(exchange(&mut node, &mut witness), Err(StoreError::RolledBack { sequence: 10, .. })));
            assert!(matches!(exchange(&mut witness, &mut node), Err(StoreError::RolledBack { sequence: 10, .. })));
        }
    }

    #[test]
    fn a_current_store_and_its_replacements_are_accepted_and_the_replaced_stores_are_not() {
        let (_, current, mut witness) = run_and_copy();
        let replacement = Metadata::new_replacement(new_identity(0));
        let mut replaced = Vec::new();
        for (run, metadata) in (4..).zip([&current, &replacement, &replacement]) {
            let mut node = start(metadata, run, 0);
            exchange(&mut node, &mut witness).unwrap();
            node.advance();
            exchange(&mut node, &mut witness).unwrap();
            assert_eq!(witness.metadata.peer_positions[&ServerId(0)], node.position());
            for old in &replaced {
                assert!(exchange(&mut start(old, 9, 0), &mut witness).is_err());
            }
            replaced.push(node.metadata);
        }
    }
}
