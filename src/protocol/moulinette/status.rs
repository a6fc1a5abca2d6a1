//! The status of a table.
//!
//! A count of CLs is a count of copies: an acknowledged write is on R disks, a release leaves R, and a
//! replacement restores the copies of its predecessor before it serves. So a write lacks at most one
//! copy for each CL that does not serve. The property `status-truthful` checks this.

use super::view::Members;
use super::{Config, Phase, Store};
use crate::membership::{Departure, Membership};
use crate::safeguard::Safeguard;
use crate::status::{ClusterStatus, NodeReport, Problem, Role, TableReport};
use alloc::vec::Vec;

/// Bounds the size of a report, with keys of the maximum length.
const MAX_REPORTED_KEYS: usize = 256;

pub fn build_report(store: &Store) -> NodeReport {
    let role = match store.phase() {
        Phase::Serving => Role::Cl(store.load() as u64),
        Phase::CatchingUp => Role::CatchingUp,
        Phase::Joining => Role::Joining,
        Phase::Leaving => Role::Leaving,
        Phase::Retired => Role::Retired,
    };
    let table = TableReport {
        membership: store.view().epoch.membership.clone(),
        boot: store.boots(),
        has_unverified_stubs: store.has_unverified_stubs(),
        lost_count: store.lost_keys().len() as u64,
        lost_keys: store.lost_keys().iter().take(MAX_REPORTED_KEYS).cloned().collect(),
    };
    NodeReport { records: store.values() as u64, table: Some(table), ..NodeReport::new(role) }
}

/// What the CLs that answer know of the membership. If none is serving, the operator's list completes it.
pub fn merge_memberships(config: &Config, reports: &[Option<NodeReport>]) -> Membership {
    let mut merged = Membership::default();
    reports.iter().flatten().flat_map(|report| &report.table).for_each(|table| merged.merge(&table.membership));
    if count_roles(reports, |role| matches!(role, Role::Cl(_))) == 0 {
        merged.merge(&config.build_membership());
    }
    merged
}

pub fn count_roles(reports: &[Option<NodeReport>], is_counted: impl Fn(&Role) -> bool) -> usize {
    reports.iter().flatten().filter(|report| is_counted(&report.role)).count()
}

pub fn evaluate_status(config: &Config, reports: &[Option<NodeReport>]) -> ClusterStatus {
    let membership = merge_memberships(config, reports);
    let members = Members::new(config, &membership);
    let writer_count = count_roles(reports, |role| matches!(role, Role::Cl(_)));
    let leaver_count =
        count_roles(reports, |role| *role == Role::Leaving).min(members.count_departures(Departure::Leaving));
    let reader_count = writer_count + leaver_count + count_roles(reports, |role| *role == Role::Joining);
    let quorums = [(reader_count, members.read_quorum()), (writer_count, config.redundancy)];
    let unmet = quorums.into_iter().filter(|(serving, required)| serving < required).max_by_key(|quorum| quorum.1);
    let mut problems = Vec::from_iter(unmet.map(|(serving, required)| Problem::NoQuorum { serving, required }));

    let serving_reports = reports.iter().flatten().filter(|report| matches!(report.role, Role::Cl(_)));
    let mut tables = serving_reports.flat_map(|report| &report.table).filter(|_| config.has(Safeguard::ScrubStubs));
    problems.extend(match tables.clone().map(|table| table.lost_count).max() {
        Some(lost_count @ 1..) => Some(Problem::LostKeys(lost_count)),
        _ => tables.any(|table| table.has_unverified_stubs).then_some(Problem::UnverifiedStubs),
    });
    let margins = quorums.map(|(serving, required)| serving.saturating_sub(required));
    let can_lose = if problems.is_empty() { margins[0].min(margins[1]).min(config.redundancy - 1) } else { 0 };
    ClusterStatus { can_lose, problems }
}
