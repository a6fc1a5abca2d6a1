//! The operator's commands that run under load. Each is killed once, along with a node, and then repeated.

use super::operator::Operator;
use crate::error::Error;
use crate::harness::{OperationLog, Proxy, lock_log};
use crate::report::ViolationKind;
use rpstar_protocol::{ProtocolName, Range, Refusal, ServerId, Termination};
use rpstar_runtime::{Client, Cluster, Metrics, Node, Settings};
use std::ffi::OsStr;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

/// The nodes of the cluster into which a backup is restored. They use the last ports of the proxy.
pub const RESTORED_NODE_COUNT: usize = 2;
/// Long enough for any command, with a node restarting under the worst network faults.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_KILL_DELAY_MILLIS: u64 = 120;
/// No node is removed unless R and this many remain, so that disks can still be lost.
const SPARE_NODE_COUNT: usize = 1;

impl Operator<'_> {
    /// Runs a command on the cluster in `directory` until a random moment, and again to its end. Returns the output of
    /// both runs. A failure is a violation, unless no node has room for the data of one that is removed.
    pub fn run_command_twice(&mut self, arguments: &[&OsStr], directory: &Path) -> Result<Option<String>, Error> {
        let mut command = self.nodes.build_command(arguments);
        command.arg("--cluster").arg(directory).arg(format!("--timeout={}s", COMMAND_TIMEOUT.as_secs()));
        let mut first_run = command.stderr(Stdio::null()).spawn()?;
        std::thread::sleep(Duration::from_millis(self.rng.u64(..MAX_KILL_DELAY_MILLIS)));
        first_run.kill()?;
        first_run.wait()?;
        let mut printed = String::new();
        first_run.stdout.take().map(|mut stdout| stdout.read_to_string(&mut printed)).transpose()?;
        let victim = self.choose_node();
        self.nodes.kill_node(victim);
        self.cluster = Cluster::open(self.directory)?;
        self.nodes.stop_retired_nodes(&self.cluster.settings().retired);
        self.nodes.start_all()?;

        let output = command.stderr(Stdio::piped()).output()?;
        let message = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        let lacks_room = self.cluster.node_ids().any(|id| message.contains(&Refusal::NoRoom(id).to_string()));
        if !output.status.success() && !lacks_room {
            let name = arguments[0].to_string_lossy().into_owned();
            self.nodes.record_violation(victim, ViolationKind::CommandFailed { name, message });
        }
        Ok(output.status.success().then(|| printed + &String::from_utf8_lossy(&output.stdout)))
    }

    /// The address of the next node, unless the trial may add no more.
    pub fn find_free_address(&self, proxy: &Proxy) -> Option<SocketAddr> {
        proxy.addresses[..self.max_node_count].get(self.cluster.settings().nodes.len()).copied()
    }

    pub fn start_added_node(&mut self) -> Result<(), Error> {
        self.nodes.add_node();
        self.counts.added_nodes += 1;
        self.nodes.start_all()
    }

    pub fn add_node(&mut self, proxy: &Proxy) -> Result<(), Error> {
        if let Some(address) = self.find_free_address(proxy) {
            let id = self.cluster.add_node(Some(address))?;
            self.start_added_node()?;
            let victim = if self.rng.bool() { id } else { self.choose_node() };
            std::thread::sleep(Duration::from_millis(self.rng.u64(..MAX_KILL_DELAY_MILLIS)));
            self.nodes.kill_node(victim);
        }
        Ok(())
    }

    pub fn remove_node(&mut self, id: ServerId) -> Result<(), Error> {
        if self.cluster.node_ids().count() > self.cluster.settings().redundancy() + SPARE_NODE_COUNT {
            self.nodes.expect_retirement(id);
            let output = self.run_command_twice(&["remove-node".as_ref(), id.to_string().as_ref()], self.directory)?;
            self.counts.removed_nodes += u64::from(output.is_some());
            self.cluster = Cluster::open(self.directory)?;
            self.nodes.stop_retired_nodes(&self.cluster.settings().retired);
        }
        Ok(())
    }

    /// Logs a backup and its restoration into a new cluster as one scan, which the history then validates.
    pub fn back_up_and_restore(&mut self, proxy: &Proxy, log: &Mutex<OperationLog>) -> Result<(), Error> {
        let temporary = tempfile::tempdir_in(self.directory)?;
        let file = temporary.path().join("backup");
        let scan_id = lock_log(log).begin_backup();
        if self.run_command_twice(&["backup".as_ref(), file.as_ref()], self.directory)?.is_none() {
            return Ok(());
        }
        let first_port = proxy.addresses.len() - RESTORED_NODE_COUNT;
        let protocol = if self.rng.bool() { ProtocolName::RpC } else { ProtocolName::Moulinette };
        let settings = Settings::new(protocol, proxy.addresses[first_port..].to_vec());
        let restored = Cluster::init(temporary.path(), settings)?
            .with(|options| options.listen_address = Some((Ipv4Addr::LOCALHOST, 0).into()));
        let start_node = |id: ServerId| {
            let node = Node::open(&restored, id)?;
            proxy.lock_routes().targets[first_port + id.index()] = Some(node.address());
            node.start(&Metrics::default())
        };
        let _nodes = restored.node_ids().map(start_node).collect::<Result<Vec<_>, _>>()?;
        if self.run_command_twice(&["restore".as_ref(), file.as_ref()], temporary.path())?.is_some() {
            let mut client = Client::connect(restored.clone())?;
            client.set_timeout(COMMAND_TIMEOUT);
            let records = client.scan(Range::ALL, Termination::Deterministic).and_then(Iterator::collect);
            lock_log(log).end_backup(scan_id, records.map_err(std::io::Error::other)?);
            self.counts.backups += 1;
        }
        proxy.lock_routes().targets[first_port..].fill(None);
        Ok(())
    }
}
