//! One trial: create a cluster, inject faults under load, restart it, read it back, and validate the history.

use super::fault_injector::FaultInjector;
use super::history::validate_history;
use super::life_cycle::RESTORED_NODE_COUNT;
use super::operator::{Activity, Operator};
use super::recovery::copy_cluster;
use crate::dispatch::{audit, get_entry_points};
use crate::error::Error;
use crate::family::{FaultKind, TrialPlan};
use crate::harness::{NetworkFaults, NodeProcesses, OperationLog, Proxy, run_client};
use crate::report::{InconclusiveReason, TortureCounts, TortureReport, Violation, ViolationKind};
use fastrand::Rng;
use rpstar_protocol::{CallerId, ProtocolName, Range, Record, Termination};
use rpstar_runtime::{Client, Cluster};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

/// The request timeout of each workload client. The first abandons many writes, which may then take effect late.
const CLIENT_TIMEOUTS: [Duration; 5] = [
    Duration::from_millis(150),
    Duration::from_secs(1),
    Duration::from_secs(3),
    Duration::from_secs(3),
    Duration::from_secs(3),
];
/// The nodes that are added after `init`, so that an earlier `cluster.toml` exists.
const ADDED_NODE_COUNT: usize = 2;
/// The nodes that a trial may add under load.
const MAX_LATE_NODE_COUNT: usize = 4;
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);
const READ_BACK_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Trial<'a> {
    pub protocol: ProtocolName,
    pub program: &'a Path,
    pub chosen_faults: &'a [FaultKind],
    pub directory: &'a Path,
    pub duration: Duration,
    pub is_audited: bool,
    pub is_interrupted: &'a AtomicBool,
    pub rng: Rng,
}

impl Trial<'_> {
    /// Adds the trial's counts and result to `report`.
    pub fn run(mut self, report: &mut TortureReport) -> Result<(), Error> {
        let TrialPlan { mut settings, node_count, mut faults, has_conditional_writes, initial_history } =
            (get_entry_points(self.protocol).plan_trial)(self.protocol, &mut self.rng);
        faults.retain(|kind| self.chosen_faults.is_empty() || self.chosen_faults.contains(kind));
        if faults.is_empty() {
            return Err(Error::NoApplicableFault(self.protocol));
        }
        let has_recovery = faults.contains(&FaultKind::Recover);
        let max_node_count = node_count + MAX_LATE_NODE_COUNT;
        let proxy = Proxy::start(max_node_count + 1 + CLIENT_TIMEOUTS.len() + RESTORED_NODE_COUNT, self.rng.fork())?;
        // A user's protocol has a fixed set of nodes.
        let added_node_count = if matches!(self.protocol, ProtocolName::Custom(_)) { 0 } else { ADDED_NODE_COUNT };
        let (initial_addresses, added_addresses) =
            proxy.addresses[..node_count].split_at(node_count - added_node_count);
        settings.nodes = initial_addresses.iter().map(|&address| address.into()).collect();
        let mut cluster = Cluster::init(self.directory, settings)?;
        let stale_settings = (std::fs::read_to_string(self.directory.join("cluster.toml"))?, initial_addresses.len());
        added_addresses.iter().try_for_each(|&address| cluster.add_node(Some(address)).map(drop))?;
        let connect = |(index, timeout)| self.connect_client(&cluster, &proxy, index, timeout);
        let mut clients = (max_node_count + 1..).zip(CLIENT_TIMEOUTS).map(connect).collect::<Result<Vec<_>, _>>()?;
        let mut operator = Operator {
            client: connect((max_node_count, READ_BACK_TIMEOUT))?,
            nodes: NodeProcesses::new(self.program, self.directory, self.is_audited, &proxy, node_count),
            cluster,
            directory: self.directory,
            stale_settings,
            max_node_count,
            is_interrupted: self.is_interrupted,
            counts: TortureCounts::default(),
            activity: Activity::default(),
            rng: self.rng.fork(),
        };
        operator.nodes.start_all()?;

        let log = OperationLog::new(has_conditional_writes, self.duration, self.rng.fork());
        let mut injector = FaultInjector::new(operator, &proxy, faults);
        let log = run_workload(&mut clients, log, |log| {
            let deadline = Instant::now() + self.duration;
            while Instant::now() < deadline && !self.is_interrupted.load(Relaxed) {
                injector.inject_next_fault(log)?;
            }
            proxy.lock_routes().faults = NetworkFaults::default();
            Ok(())
        })?;
        let mut operator = injector.operator;
        report.counts += log.counts;
        report.counts += operator.counts;
        report.counts.kills += operator.nodes.kill_count;
        report.counts += proxy.lock_routes().counts;
        if self.is_interrupted.load(Relaxed) {
            report.inconclusive_reason = Some(InconclusiveReason::Interrupted);
            return Ok(());
        }

        let final_records = read_back_records(&mut operator, report)?;
        operator.nodes.kill_all();
        report.violation = operator.nodes.find_violation().or(report.violation.take());
        match validate_history(initial_history, &log.observations, final_records.as_deref()) {
            Ok(0) => {}
            Ok(key_count) => report.inconclusive_reason = Some(InconclusiveReason::UnvalidatedKeys(key_count)),
            Err(violation) => report.violation = Some(violation),
        }
        if self.is_audited && report.violation.is_none() {
            let audit_report = audit(self.directory)?;
            report.counts.audited_steps += audit_report.step_count;
            report.violation = audit_report.violation;
            report.inconclusive_reason = report.inconclusive_reason.take().or(audit_report.inconclusive_reason);
        }
        match final_records {
            Some(records) if has_recovery && report.violation.is_none() => {
                self.run_recovery(operator, &proxy, &records, report)
            }
            _ => Ok(()),
        }
    }

    fn run_recovery(
        &self,
        operator: Operator,
        proxy: &Proxy,
        records: &[Record],
        report: &mut TortureReport,
    ) -> Result<(), Error> {
        let directory = self.directory.join("recovery");
        std::fs::create_dir(&directory)?;
        let cluster = copy_cluster(&operator.cluster, self.directory, &directory)?;
        let mut nodes = NodeProcesses::new(self.program, &directory, false, proxy, cluster.settings().nodes.len());
        nodes.stop_retired_nodes(&cluster.settings().retired);
        let client = Client::connect(cluster.clone())?;
        let counts = TortureCounts::default();
        let mut operator = Operator { client, cluster, directory: &directory, nodes, counts, ..operator };
        report.violation = operator.lose_and_recover(records)?;
        report.counts += operator.counts;
        Ok(())
    }

    /// Connects a client that receives its replies through the proxy's port `index`.
    fn connect_client(
        &self,
        cluster: &Cluster,
        proxy: &Proxy,
        index: usize,
        timeout: Duration,
    ) -> Result<Client, Error> {
        let mut client = Client::connect(cluster.clone().with(|options| {
            options.records = self.is_audited;
            options.reply_address = Some(proxy.addresses[index]);
        }))?;
        client.set_timeout(timeout);
        proxy.lock_routes().targets[index] = Some(client.address()?);
        Ok(client)
    }
}

/// Runs each client on its own thread until `inject_faults` returns.
fn run_workload(
    clients: &mut [Client],
    log: OperationLog,
    inject_faults: impl FnOnce(&Mutex<OperationLog>) -> Result<(), Error>,
) -> Result<OperationLog, Error> {
    let log = Mutex::new(log);
    let should_stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let log = &log;
        let should_stop = &should_stop;
        let spawn_client =
            |(client, caller)| scope.spawn(move || run_client(CallerId(caller), client, log, should_stop));
        let threads = Vec::from_iter(clients.iter_mut().zip(0..).map(spawn_client));
        let result = inject_faults(log);
        should_stop.store(true, Relaxed);
        let join_client =
            |thread: ScopedJoinHandle<_>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        threads.into_iter().try_for_each(join_client).map_err(Error::from).and(result)
    })?;
    Ok(log.into_inner().unwrap_or_else(PoisonError::into_inner))
}

/// Restarts every node, so that only durable state remains, and scans all records.
fn read_back_records(operator: &mut Operator, report: &mut TortureReport) -> Result<Option<Vec<Record>>, Error> {
    operator.observe_activity(STATUS_TIMEOUT)?;
    let Operator { nodes, client, cluster, activity, .. } = operator;
    report.counts.splits += activity.split_count;
    report.counts.leaders += activity.leader_count;
    nodes.restart_all()?;
    match client.scan(Range::ALL, Termination::Deterministic).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(records) => {
            report.counts.read_back += records.len() as u64;
            Ok(Some(records))
        }
        Err(error) => {
            if cluster.evaluate_status(&client.get_status(STATUS_TIMEOUT)?).is_serving() {
                let kind = ViolationKind::UnreadableWhileServing;
                report.violation =
                    Some(Violation { kind, location: "the final scan".to_owned(), context: vec![error.to_string()] });
            }
            report.inconclusive_reason = Some(InconclusiveReason::ReadBackFailed(error));
            Ok(None)
        }
    }
}
