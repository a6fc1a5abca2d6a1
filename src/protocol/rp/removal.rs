//! The operator's side of a removal. The server logs that it is leaving, so a command that is killed is resumed by
//! running it again.

use super::{Config, Message};
use crate::status::{NodeReport, Plan, Refusal, Role};
use crate::types::{Bound, Range, ServerId, Size};
use alloc::vec;
use alloc::vec::Vec;

fn get_position(report: &NodeReport) -> Option<(u32, &Range)> {
    match &report.role {
        Role::Bucket(range) => Some((0, range)),
        Role::Index(range, level) => Some((*level, range)),
        _ => None,
    }
}

/// The next step of removing server `id`. It refuses unless a spare or a neighbour can take the server's node.
pub fn plan_removal(config: &Config, id: ServerId, reports: &[Option<NodeReport>]) -> Result<Plan<Message>, Refusal> {
    let get_report = |id: ServerId| reports.get(id.index()).and_then(Option::as_ref);
    let report = get_report(id).ok_or(Refusal::NodeDown(id))?;
    let leave = Plan::Send(vec![(id, Message::Leave)]);
    let Some((level, range)) = get_position(report) else {
        return Ok(if report.role == Role::Retired { Plan::Done } else { leave });
    };
    let is_leftmost = range.low == Bound::Bottom;
    if is_leftmost && reports.iter().flatten().any(|other| other.role == Role::Spare) {
        return Ok(leave);
    }
    let is_neighbour = |(other_level, other): (u32, &Range)| {
        other_level == level && if is_leftmost { other.low == range.high } else { other.high == range.low }
    };
    let get_size = |report: &NodeReport| Size { items: report.records as usize, bytes: report.bytes as usize };
    match reports.iter().flatten().find(|other| get_position(other).is_some_and(is_neighbour)) {
        Some(neighbour) if config.limits.can_merge(get_size(neighbour), get_size(report)) => Ok(leave),
        Some(_) => Err(Refusal::NoRoom(id)),
        None => match config.list_servers_from(0).find(|&other| get_report(other).is_none()) {
            Some(silent) => Err(Refusal::NodeDown(silent)),
            None if *range == Range::ALL => Err(Refusal::NoRoom(id)),
            // The neighbour is in a hand-over.
            None => Ok(Plan::Send(Vec::new())),
        },
    }
}
