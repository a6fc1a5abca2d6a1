//! The administrative methods of [`Cluster`] that running nodes carry out. The family plans each step from the nodes'
//! reports, and the nodes keep all state, so a procedure that is interrupted is resumed by calling it again.

use super::transaction::Transaction;
use crate::client::{Client, Procedure};
use crate::config::{Cluster, Settings};
use crate::error::Error;
use crate::status::{Status, WarningKind};
use rpstar_protocol::{Key, NodeReport, Refusal, ServerId};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const STATUS_TIMEOUT: Duration = Duration::from_millis(300);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Cluster {
    /// Moves the data of the running node `id` to the others, and then retires the id in `cluster.toml`. It fails if
    /// the nodes refuse or make no progress for `timeout`.
    pub fn remove_node(&mut self, id: ServerId, timeout: Duration) -> Result<(), Error> {
        // The lock also keeps two removals from each counting on the other's node.
        let transaction = Transaction::begin(self.directory())?;
        let current = self.reopen()?;
        if !current.settings().retired.contains(&id) {
            current.check_id(id)?;
            let remaining = current.node_ids().count() - 1;
            let redundancy = current.settings().redundancy();
            if remaining < redundancy {
                return Err(Refusal::TooFewNodes { remaining, redundancy }.into());
            }
            current.run_procedure(Procedure::Removal(id), timeout, |_| Ok(()))?;
            transaction.stage_settings(&Settings::retire_node(self.reopen()?.settings_text(), id)?)?;
            transaction.commit_settings()?;
        }
        *self = self.reopen()?;
        Ok(())
    }

    /// Returns a Moulinette that has lost R or more disks to service. Every node must be running, on a new store if it
    /// has lost its own. `on_lost_key` receives each key that is known to be lost once, before it is deleted.
    pub fn accept_loss(
        &self,
        timeout: Duration,
        mut on_lost_key: impl FnMut(&Key) -> std::io::Result<()>,
    ) -> Result<(), Error> {
        let mut listed_keys = BTreeSet::new();
        self.run_procedure(Procedure::Recovery, timeout, |reports| {
            let keys = reports.iter().flatten().flat_map(|report| &report.table).flat_map(|table| &table.lost_keys);
            Ok(keys.filter(|&key| listed_keys.insert(key.clone())).try_for_each(&mut on_lost_key)?)
        })
    }

    fn reopen(&self) -> Result<Self, Error> {
        Ok(Self::open(self.directory())?.with(|options| *options = self.options()))
    }

    fn run_procedure(
        &self,
        procedure: Procedure,
        timeout: Duration,
        mut on_reports: impl FnMut(&[Option<NodeReport>]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut client = Client::connect(self.clone())?;
        let mut last_progress = Instant::now();
        loop {
            let statuses = client.get_status(STATUS_TIMEOUT)?;
            let reports = Vec::from_iter(statuses.iter().map(|status| Some(status.as_ref()?.report.clone())));
            on_reports(&reports)?;
            let obstacle = match client.advance_procedure(procedure, &reports) {
                Ok(true) => return Ok(()),
                Ok(false) => find_stall(&statuses),
                Err(Refusal::Unsupported) => return Err(Refusal::Unsupported.into()),
                Err(refusal) => Some(refusal.into()),
            };
            match obstacle {
                None => last_progress = Instant::now(),
                Some(error) if last_progress.elapsed() >= timeout => return Err(error),
                Some(_) => {}
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

fn find_stall(statuses: &[Option<Status>]) -> Option<Error> {
    let mut warnings = statuses.iter().flatten().flat_map(|status| &status.warnings);
    warnings.find(|warning| matches!(warning.kind, WarningKind::Stalled { .. })).cloned().map(Error::Stalled)
}
