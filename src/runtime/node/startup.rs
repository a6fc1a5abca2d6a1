//! Before a node serves, it asks its witnesses whether its store is current.

use super::rollback::RollbackDetector;
use crate::common::encode;
use crate::config::Cluster;
use crate::error::{Error, StoreError};
use crate::status::{Warning, WarningKind, format_nodes};
use crate::storage::Log;
use crate::transport::{Endpoint, Envelope, Heartbeat, Peer};
use rpstar_protocol::ServerId;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const PROBE_INTERVAL: Duration = Duration::from_millis(25);
/// How long a node waits for the remaining witnesses once one has answered.
const PARTIAL_ANSWER_TIMEOUT: Duration = Duration::from_millis(150);
/// How long a node waits for a first answer, if its position file confirms its store.
const NO_ANSWER_TIMEOUT: Duration = Duration::from_millis(500);

/// The result of comparing a store with its position file.
pub enum LocalCheck {
    Current,
    /// There is no valid position file.
    Unknown,
    RolledBack(StoreError),
}

/// Fails if a peer lists more nodes, and the protocol needs all to list the same.
pub fn check_membership(cluster: &Cluster, warnings: &[Warning]) -> Result<(), Error> {
    warnings.iter().try_for_each(|warning| match warning.kind {
        WarningKind::NodeCount { local, remote } if remote > local && cluster.settings().has_fixed_membership() => {
            Err(Error::OutdatedSettings { listed: local, known: remote })
        }
        _ => Ok(()),
    })
}

pub struct Startup<'a> {
    pub id: ServerId,
    pub endpoint: &'a mut Endpoint,
    pub log: &'a mut Log,
    pub detector: &'a mut RollbackDetector,
}

impl Startup<'_> {
    /// Returns whether the store is confirmed, which it is not if `stop` is set first.
    pub fn confirm_store(&mut self, local_check: LocalCheck, stop: &AtomicBool) -> Result<bool, Error> {
        let start_time = Instant::now();
        let mut next_probe = start_time;
        let mut has_logged_wait = false;
        self.commit_metadata()?;
        loop {
            let now = Instant::now();
            let elapsed = now - start_time;
            let silent = Vec::from_iter(self.detector.list_witnesses().filter(|&id| !self.detector.has_answered(id)));
            let has_answer = silent.len() < self.detector.list_witnesses().count();
            let is_timed_out = match local_check {
                _ if has_answer => elapsed >= PARTIAL_ANSWER_TIMEOUT,
                LocalCheck::Unknown => false,
                LocalCheck::Current | LocalCheck::RolledBack(_) => elapsed >= NO_ANSWER_TIMEOUT,
            };
            if silent.is_empty() || is_timed_out {
                let LocalCheck::RolledBack(error) = local_check else { return Ok(true) };
                return Err(self.endpoint.cluster().wrap_store_error(self.id, error));
            } else if stop.load(Relaxed) {
                return Ok(false);
            }
            if now >= next_probe {
                self.endpoint.refresh(now)?;
                let warnings = self.endpoint.list_warnings(now);
                check_membership(self.endpoint.cluster(), &warnings)?;
                let is_late = elapsed >= NO_ANSWER_TIMEOUT;
                if is_late && !std::mem::replace(&mut has_logged_wait, true) {
                    let awaited = format_nodes(&silent);
                    tracing::warn!(
                        node = self.id.0,
                        "there is no position file, so the store must be confirmed by one of: {awaited}"
                    );
                    warnings.iter().for_each(|warning| tracing::warn!(node = self.id.0, "{warning}"));
                }
                silent.iter().for_each(|&witness| self.send_heartbeat(witness, true));
                next_probe = now + if is_late { NO_ANSWER_TIMEOUT } else { PROBE_INTERVAL };
            }
            self.endpoint.wait(now, next_probe)?;
            self.receive(&silent)?;
        }
    }

    /// Handles one datagram. A machine's messages are dropped, as the network may drop them.
    fn receive(&mut self, silent: &[ServerId]) -> Result<(), Error> {
        let mut inbox = Vec::new();
        self.endpoint.receive::<()>(Instant::now(), &mut inbox);
        for (sender, envelope) in inbox {
            match (sender, envelope) {
                (Peer::Node(sender), Envelope::Heartbeat(heartbeat)) => self.handle_heartbeat(sender, &heartbeat)?,
                (_, Envelope::StatusRequest(poll_id)) => {
                    self.endpoint.send(sender, &encode(&Envelope::<()>::Starting(poll_id, silent.to_vec())))
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn handle_heartbeat(&mut self, sender: ServerId, heartbeat: &Heartbeat) -> Result<(), Error> {
        let result = self.detector.handle_heartbeat(sender, heartbeat);
        let must_reply = result.map_err(|error| self.endpoint.cluster().wrap_store_error(self.id, error))?;
        self.commit_metadata()?;
        if must_reply {
            self.send_heartbeat(sender, !self.detector.has_answered(sender));
        }
        Ok(())
    }

    fn send_heartbeat(&mut self, recipient: ServerId, expects_reply: bool) {
        let heartbeat =
            self.detector.build_heartbeat(recipient, self.endpoint.cluster().get_address(self.id), expects_reply);
        self.endpoint.send(Peer::Node(recipient), &encode(&Envelope::<()>::Heartbeat(Box::new(heartbeat))));
    }

    fn commit_metadata(&mut self) -> Result<(), Error> {
        let changes = std::mem::take(&mut self.detector.pending_changes);
        if changes.is_empty() {
            return Ok(());
        }
        self.log.append(&changes, &[]).map_err(|error| self.endpoint.cluster().wrap_store_error(self.id, error.into()))
    }
}
