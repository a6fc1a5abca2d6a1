//! Loses R disks at once, and recovers. That loses data, so it runs after the trial, on a copy of the cluster.

use super::operator::{Operator, STATUS_TIMEOUT};
use crate::error::Error;
use crate::report::{Violation, ViolationKind};
use rpstar_properties::{Property, PropertyViolation};
use rpstar_protocol::{Key, Range, Record, Termination};
use rpstar_runtime::{Cluster, Status};
use std::fs;
use std::path::Path;
use std::time::Duration;

const CONVERGENCE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a scan is given to return something wrong.
const UNAVAILABLE_TIMEOUT: Duration = Duration::from_millis(300);
const SCAN_TIMEOUT: Duration = Duration::from_secs(30);

/// Copies the stopped `cluster` in `source`, without its recordings.
pub fn copy_cluster(cluster: &Cluster, source: &Path, target: &Path) -> Result<Cluster, Error> {
    let mut names = vec!["cluster.toml".to_owned(), "cluster.key".to_owned()];
    for id in cluster.node_ids() {
        fs::create_dir(target.join(format!("node-{id}")))?;
        names.push(format!("node-{id}/store"));
    }
    names.iter().try_for_each(|name| fs::copy(source.join(name), target.join(name)).map(drop))?;
    Ok(Cluster::open(target)?)
}

fn list_record_counts(statuses: &[Option<Status>]) -> impl Iterator<Item = usize> {
    statuses.iter().flatten().map(|status| status.report.records as usize)
}

fn build_violation(key: Option<&Key>, location: String) -> Option<Violation> {
    let violation = PropertyViolation { property: Property::LossIsLoud, key: key.cloned() };
    Some(Violation { kind: ViolationKind::Property(violation), location, context: Vec::new() })
}

impl Operator<'_> {
    /// Returns the records before the first error, and whether there was none.
    fn scan_records(&mut self, timeout: Duration) -> Result<(Vec<Record>, bool), Error> {
        self.client.set_timeout(timeout);
        let scan = self.client.scan(Range::ALL, Termination::Deterministic).map_err(std::io::Error::other)?;
        let results = Vec::from_iter(scan);
        let is_complete = results.iter().all(Result::is_ok);
        Ok((results.into_iter().flatten().collect(), is_complete))
    }

    /// `expected` are the cluster's records. It waits until each has R copies, so that no older value is left.
    pub fn lose_and_recover(&mut self, expected: &[Record]) -> Result<Option<Violation>, Error> {
        let redundancy = self.cluster.settings().redundancy();
        self.nodes.start_all()?;
        let has_converged = self.wait_for_status(CONVERGENCE_TIMEOUT, |operator, statuses| {
            statuses.iter().flatten().count() == operator.cluster.node_ids().count()
                && operator.cluster.evaluate_status(statuses).is_serving()
                && list_record_counts(statuses).sum::<usize>() == redundancy * expected.len()
        })?;
        if !has_converged {
            return Ok(None);
        }
        let lost_ids = self.rng.choose_multiple(self.cluster.node_ids(), redundancy);
        lost_ids.iter().for_each(|&id| self.nodes.kill_node(id));
        lost_ids.iter().try_for_each(|&id| self.cluster.replace_node(id))?;
        self.nodes.start_all()?;
        let (records, is_complete) = self.scan_records(UNAVAILABLE_TIMEOUT)?;
        if !expected.starts_with(&records) || is_complete && records.len() < expected.len() {
            return Ok(build_violation(None, "the scan before `recover` returned wrong records".to_owned()));
        }

        // The survivors' rounds move copies, but one survivor's count is a lower bound at any time.
        let min_record_count = list_record_counts(&self.client.get_status(STATUS_TIMEOUT)?).max().unwrap_or(0);
        let Some(listed) = self.run_command_twice(&["recover".as_ref(), "--accept-loss".as_ref()], self.directory)?
        else {
            return Ok(self.nodes.find_violation());
        };
        let (records, is_complete) = self.scan_records(SCAN_TIMEOUT)?;
        let is_wrong = |record: &&Record| {
            expected.binary_search(record).is_err() || listed.lines().any(|line| line == record.0.to_string())
        };
        if let Some((key, _)) = records.iter().find(is_wrong) {
            return Ok(build_violation(Some(key), "after `recover`, it is stale or is listed as lost".to_owned()));
        } else if !is_complete || records.len() < min_record_count {
            let location =
                format!("after `recover`, a scan returned {} of at least {min_record_count} records", records.len());
            return Ok(build_violation(None, location));
        }
        self.counts.recoveries += 1;
        self.nodes.kill_all();
        Ok(self.nodes.find_violation())
    }
}
