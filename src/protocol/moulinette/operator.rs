//! The operator's side of a removal and of a recovery. The CLs keep all state, so a command that is killed is resumed
//! by running it again.

use super::status::{count_roles, evaluate_status, merge_memberships};
use super::view::Members;
use super::{Command, Config, Message, ReplacementToken};
use crate::status::{NodeReport, Plan, Refusal, Role, TableReport};
use crate::types::ServerId;
use alloc::vec;
use alloc::vec::Vec;

fn enumerate_reports(reports: &[Option<NodeReport>]) -> impl Iterator<Item = (ServerId, &Role, &TableReport)> {
    reports.iter().zip(0..).filter_map(|(report, id)| {
        let NodeReport { role, table, .. } = report.as_ref()?;
        Some((ServerId(id), role, table.as_ref()?))
    })
}

fn get_role(reports: &[Option<NodeReport>], id: ServerId) -> Result<&Role, Refusal> {
    reports.get(id.index()).and_then(Option::as_ref).map(|report| &report.role).ok_or(Refusal::NodeDown(id))
}

/// The next step of removing CL `id`. It is done once every CL that answers has logged the retirement.
pub fn plan_removal(config: &Config, id: ServerId, reports: &[Option<NodeReport>]) -> Result<Plan<Message>, Refusal> {
    let membership = merge_memberships(config, reports);
    if membership.is_retired(id) {
        let uninformed = enumerate_reports(reports).filter(|(.., table)| !table.membership.is_retired(id));
        let messages = Vec::from_iter(uninformed.map(|(to, ..)| (to, Message::Gossip(membership.clone().into()))));
        return Ok(if messages.is_empty() { Plan::Done } else { Plan::Send(messages) });
    }
    let Role::Cl(_) = get_role(reports, id)? else { return Ok(Plan::Send(Vec::new())) };
    let remaining = count_roles(reports, |role| matches!(role, Role::Cl(_))) - 1;
    if remaining < config.redundancy {
        return Err(Refusal::TooFewNodes { remaining, redundancy: config.redundancy });
    }
    match evaluate_status(config, reports).problems.into_iter().next() {
        Some(problem) => Err(Refusal::Unhealthy(problem)),
        None => Ok(Plan::Send(vec![(id, Message::Command(Command::Leave))])),
    }
}

/// The next step of accepting a loss. It clears the keys in the reports' [`TableReport::lost_keys`], so the caller
/// lists those before it sends anything.
pub fn plan_recovery(config: &Config, reports: &[Option<NodeReport>]) -> Result<Plan<Message>, Refusal> {
    let mut membership = merge_memberships(config, reports);
    membership.merge(&config.build_membership());
    Members::new(config, &membership).list_all().try_for_each(|id| get_role(reports, id).map(drop))?;
    let build_command = |(id, role, table): (ServerId, &Role, &TableReport)| match role {
        Role::CatchingUp => Some((id, Command::AcceptLoss(ReplacementToken(table.boot)))),
        Role::Cl(_) if table.lost_count > 0 => Some((id, Command::Clear(table.lost_keys.clone()))),
        _ => None,
    };
    let commands = enumerate_reports(reports).filter_map(build_command);
    let messages = Vec::from_iter(commands.map(|(id, command)| (id, Message::Command(command))));
    let is_done = messages.is_empty() && evaluate_status(config, reports).problems.is_empty();
    Ok(if is_done { Plan::Done } else { Plan::Send(messages) })
}
