//! The status of a file: its buckets must cover every key once, and have room.

use super::{Config, Content, Node, Store};
use crate::status::{ClusterStatus, NodeReport, Problem, Role};
use crate::types::{Bound, MAX_KEY_BYTES, MAX_VALUE_BYTES, Range, ServerId};
use alloc::vec::Vec;

pub fn build_report(store: &Store, config: &Config) -> NodeReport {
    let Some(Node { header, content, version, .. }) = store.node() else {
        return NodeReport::new(match store.is_leaving {
            true if store.is_free() => Role::Retired,
            true => Role::Leaving,
            false => Role::Spare,
        });
    };
    let report = match content {
        Content::Index(_) => NodeReport::new(Role::Index(header.range.clone(), header.level.0)),
        Content::Bucket(bucket) => NodeReport {
            records: bucket.records().len() as u64,
            bytes: bucket.records().bytes() as u64,
            is_full: !bucket.has_room(config.limits.hard_cap, MAX_KEY_BYTES + MAX_VALUE_BYTES),
            ..NodeReport::new(Role::Bucket(header.range.clone()))
        },
    };
    NodeReport { range_version: *version, ..report }
}

/// Each record has one copy, so no disk can be lost.
pub fn evaluate_status(reports: &[Option<NodeReport>]) -> ClusterStatus {
    let mut buckets = Vec::from_iter(reports.iter().zip(0..).filter_map(|(report, id)| match report {
        Some(NodeReport { role: Role::Bucket(range), is_full, .. }) => Some((range, ServerId(id), *is_full)),
        _ => None,
    }));
    buckets.sort();
    let mut problems = Vec::new();
    // The highest bound that is covered so far, and the bucket that ends there.
    let mut covered = (&Bound::Bottom, ServerId(0));
    for (range, id, is_full) in buckets {
        let (bound, owner) = covered;
        if range.low > *bound {
            problems.push(Problem::UnownedRange(Range::new(bound, &range.low)));
        }
        let shared = range.intersection(&Range::new(&Bound::Bottom, bound));
        problems.extend(shared.map(|shared| Problem::Overlap([owner, id], shared)));
        problems.extend(is_full.then(|| Problem::Full(id, range.clone())));
        covered = covered.max((&range.high, id));
    }
    if *covered.0 != Bound::Top {
        problems.push(Problem::UnownedRange(Range::new(covered.0, &Bound::Top)));
    }
    ClusterStatus { can_lose: 0, problems }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_range(low: &str, high: &str) -> Range {
        let parse_bound = |text: &str, open| if text == "*" { open } else { Bound::Key(text.into()) };
        Range { low: parse_bound(low, Bound::Bottom), high: parse_bound(high, Bound::Top) }
    }

    fn report_bucket(low: &str, high: &str, is_full: bool) -> Option<NodeReport> {
        Some(NodeReport { is_full, ..NodeReport::new(Role::Bucket(build_range(low, high))) })
    }

    #[test]
    fn buckets_that_cover_every_key_once_have_no_problem() {
        let status = evaluate_status(&[report_bucket("m", "*", false), None, report_bucket("*", "m", false)]);
        assert_eq!(status, ClusterStatus::default());
    }

    #[test]
    fn each_gap_and_overlap_is_reported_with_its_range() {
        let reports = [report_bucket("a", "m", false), report_bucket("c", "e", false), report_bucket("p", "t", false)];
        let status = evaluate_status(&reports);
        let expected = [
            Problem::UnownedRange(build_range("*", "a")),
            Problem::Overlap([ServerId(0), ServerId(1)], build_range("c", "e")),
            Problem::UnownedRange(build_range("m", "p")),
            Problem::UnownedRange(build_range("t", "*")),
        ];
        assert_eq!(status.problems, expected);
        assert!(!status.is_serving());
    }

    #[test]
    fn a_full_bucket_is_a_problem_but_still_serves_reads() {
        let status = evaluate_status(&[report_bucket("*", "*", true)]);
        assert_eq!(status.problems, [Problem::Full(ServerId(0), Range::ALL)]);
        assert!(status.is_serving());
    }
}
