//! `rpstar status`. The verdict is the protocol's own `evaluate_status`, which the checker verifies.

use super::shared::ClientArgs;
use crate::error::Error;
use crate::exit::Exit;
use crate::style::{BOLD_STYLE, ERROR_STYLE, SUCCESS_STYLE, WARNING_STYLE};
use indicatif::HumanCount;
use rpstar_models::escape_text;
use rpstar_protocol::{ClusterStatus, Problem};
use rpstar_runtime::{Bound, Client, Cluster, Role, ServerId, Settings, Status, Warning};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::time::{Duration, Instant};

/// Caps `--timeout`: a node that is up responds far sooner, and one that is down should not delay the report.
const MAX_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    client: ClientArgs,
}

struct StatusReport<'a> {
    settings: &'a Settings,
    nodes: Vec<Option<Status>>,
    status: ClusterStatus,
    warnings: Vec<Warning>,
}

impl<'a> StatusReport<'a> {
    /// The nodes' reports are not one atomic snapshot, and a split shows a short gap or overlap, so a problem is
    /// reported only if it lasts for `timeout`.
    fn poll_nodes(cluster: &'a Cluster, timeout: Duration) -> Result<Self, rpstar_runtime::Error> {
        let mut client = Client::connect(cluster.clone())?;
        let deadline = Instant::now() + timeout;
        loop {
            let mut nodes = client.get_status(timeout)?;
            nodes.truncate(cluster.settings().nodes.len());
            let status = cluster.evaluate_status(&nodes);
            if status.problems.is_empty() || Instant::now() >= deadline {
                let mut warnings = client.list_warnings();
                for warning in nodes.iter().flatten().flat_map(|node| &node.warnings) {
                    if !warnings.contains(warning) {
                        warnings.push(warning.clone());
                    }
                }
                return Ok(Self { settings: cluster.settings(), nodes, status, warnings });
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn get_exit(&self) -> Exit {
        let is_unavailable = |problem: &Problem| {
            matches!(
                problem,
                Problem::UnownedRange(_) | Problem::NoQuorum { .. } | Problem::LostKeys(_) | Problem::UnverifiedStubs
            )
        };
        match &self.status.problems[..] {
            [] => Exit::Done,
            problems if problems.iter().any(is_unavailable) => Exit::NoAnswer,
            _ => Exit::Violated,
        }
    }

    fn is_retired(&self, index: usize) -> bool {
        self.settings.retired.contains(&ServerId(index as u32))
    }

    /// The CL that was leader most recently.
    fn find_leader(&self) -> Option<usize> {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter_map(|(id, status)| Some((status.as_ref()?.since_leadership?, id))).min().map(|(_, id)| id)
    }

    fn to_json(&self) -> Value {
        let bound_to_json = |bound: &Bound| {
            if let Bound::Key(key) = bound { json!(String::from_utf8_lossy(key.bytes())) } else { Value::Null }
        };
        let node_to_json = |(id, status): (usize, &Option<Status>)| {
            let role = if self.is_retired(id) {
                Some(&Role::Retired)
            } else {
                status.as_ref().map(|status| &status.report.role)
            };
            let range = role.and_then(Role::range);
            json!({
                "id": id,
                "address": self.settings.nodes[id],
                "up": status.is_some(),
                "role": role.map(Role::name),
                "range": range.map(|it| json!({"after": bound_to_json(&it.low), "through": bound_to_json(&it.high)})),
                "records": status.as_ref().map(|status| status.report.records),
                "load": if let Some(Role::Cl(load)) = role { Some(load) } else { None },
                "refused": status.as_ref().map(|status| status.refused),
            })
        };
        json!({
            "protocol": self.settings.protocol,
            "nodes": Vec::from_iter(self.nodes.iter().enumerate().map(node_to_json)),
            "leader": self.find_leader(),
            "serving": self.status.is_serving(),
            "can_lose": self.status.can_lose,
            "problems": Vec::from_iter(self.status.problems.iter().map(ToString::to_string)),
            "warnings": Vec::from_iter(self.warnings.iter().map(ToString::to_string)),
        })
    }

    fn print_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let addresses = Vec::from_iter(self.settings.nodes.iter().map(|address| escape_text(&address.to_string())));
        let width = addresses.iter().map(String::len).max().unwrap_or(0);
        writeln!(out, "{BOLD_STYLE}{:>4}  {:width$}  state  {:>11}  role{BOLD_STYLE:#}", "node", "address", "records")?;
        let leader = self.find_leader();
        for (id, (address, status)) in
            addresses.iter().zip(&self.nodes).enumerate().filter(|(id, _)| !self.is_retired(*id))
        {
            write!(out, "{id:>4}  {address:width$}  ")?;
            let Some(Status { report, .. }) = status else {
                writeln!(out, "{ERROR_STYLE}down{ERROR_STYLE:#}")?;
                continue;
            };
            let records = HumanCount(report.records).to_string();
            write!(out, "{SUCCESS_STYLE}up{SUCCESS_STYLE:#}     {records:>11}  {}", report.role)?;
            if let Role::Cl(load) = report.role {
                write!(out, ", load {}", HumanCount(load))?;
            }
            writeln!(out, "{}", if leader == Some(id) { ", leader" } else { "" })?;
        }
        for warning in &self.warnings {
            writeln!(out, "{WARNING_STYLE}warning{WARNING_STYLE:#}: {warning}")?;
        }
        let ClusterStatus { can_lose, problems } = &self.status;
        let protocol = self.settings.protocol;
        if problems.is_empty() {
            writeln!(out, "{protocol}: every key is served. Nodes that can still be lost: {can_lose}.")?;
        }
        problems.iter().try_for_each(|problem| writeln!(out, "{protocol}: {ERROR_STYLE}{problem}{ERROR_STYLE:#}."))
    }
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let cluster = args.client.cluster.open()?;
    let report = StatusReport::poll_nodes(&cluster, args.client.timeout.min(MAX_TIMEOUT))?;
    if args.client.format.json { writeln!(out, "{:#}", report.to_json()) } else { report.print_text(out) }?;
    Ok(report.get_exit())
}
