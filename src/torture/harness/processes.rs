//! A cluster's nodes, as child processes that do not outlive their parent.

use super::disk::SimulatedDisk;
#[cfg(not(target_os = "linux"))]
use super::file_calls::spawn_intercepted;
use super::proxy::Proxy;
#[cfg(target_os = "linux")]
use super::seccomp::spawn_intercepted;
use crate::error::Error;
use crate::report::{Violation, ViolationKind};
use rpstar_protocol::ServerId;
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

const REFUSAL_EXIT_CODE: i32 = 2;
const MAX_LOG_LINES: usize = 10;

/// The line that `rpstar node --json` prints once it has bound its socket.
#[derive(Deserialize)]
struct ReadyLine {
    addresses: [SocketAddr; 1],
}

/// A child process that is killed on drop.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        // It may have exited already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct NodeProcesses<'a> {
    pub kill_count: u64,
    /// The node whose next starts use a simulated disk.
    pub simulated_disk: Option<(ServerId, SimulatedDisk)>,
    program: &'a Path,
    cluster_directory: &'a Path,
    is_recording: bool,
    proxy: &'a Proxy,
    processes: Vec<Option<Process>>,
    /// The nodes that may exit by themselves, because they are being removed.
    leaving_ids: BTreeSet<ServerId>,
    retired_ids: BTreeSet<ServerId>,
    /// The first violation that a process showed, with the node that it is about.
    violation: Option<(Option<ServerId>, ViolationKind)>,
}

impl<'a> NodeProcesses<'a> {
    pub fn new(
        program: &'a Path,
        cluster_directory: &'a Path,
        is_recording: bool,
        proxy: &'a Proxy,
        node_count: usize,
    ) -> Self {
        let processes = (0..node_count).map(|_| None).collect();
        Self {
            kill_count: 0,
            simulated_disk: None,
            program,
            cluster_directory,
            is_recording,
            proxy,
            processes,
            leaving_ids: BTreeSet::new(),
            retired_ids: BTreeSet::new(),
            violation: None,
        }
    }

    fn list_ids(&self) -> Vec<ServerId> {
        (0..self.processes.len() as u32).map(ServerId).filter(|id| !self.retired_ids.contains(id)).collect()
    }

    pub fn add_node(&mut self) {
        self.processes.push(None);
    }

    pub fn expect_retirement(&mut self, id: ServerId) {
        self.leaving_ids.insert(id);
    }

    pub fn stop_retired_nodes(&mut self, retired_ids: &BTreeSet<ServerId>) {
        self.retired_ids = retired_ids.clone();
        retired_ids.iter().for_each(|&id| self.kill_failing_node(id));
    }

    /// A command that records if the nodes do.
    pub fn build_command(&self, arguments: &[&OsStr]) -> Command {
        let mut command = Command::new(self.program);
        command.args(arguments).env("RPSTAR_RECORD", self.is_recording.to_string());
        // In its own process group, it does not receive the terminal's SIGINT.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped());
        command
    }

    fn get_log_path(&self, id: ServerId) -> PathBuf {
        self.cluster_directory.join(format!("node-{id}.log"))
    }

    /// Starts node `id`, or resumes it if it is paused. Returns false if it refuses to start.
    pub fn try_start_node(&mut self, id: ServerId) -> Result<bool, Error> {
        if self.processes[id.index()].is_some() {
            return self.send_signal(id, Signal::CONT).map(|()| true);
        }
        let log = OpenOptions::new().create(true).append(true).open(self.get_log_path(id))?;
        let mut command = self.build_command(&["node".as_ref(), id.to_string().as_ref()]);
        command
            .arg("--cluster")
            .arg(self.cluster_directory)
            .args(["--json", "--listen", "127.0.0.1:0", "--parent-pid", &std::process::id().to_string()])
            .stderr(log);
        let mut process = Process(match &self.simulated_disk {
            Some((owner, disk)) if *owner == id => spawn_intercepted(command, disk.create_handler())?,
            _ => command.spawn()?,
        });
        let line = process.0.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next()).transpose()?;
        match line.and_then(|line| serde_json::from_str(&line).ok()) {
            Some(ReadyLine { addresses: [address] }) => {
                self.proxy.lock_routes().targets[id.index()] = Some(address);
                self.processes[id.index()] = Some(process);
            }
            None => {
                let status = process.0.wait()?;
                self.check_refusal(id, status);
            }
        }
        Ok(self.processes[id.index()].is_some())
    }

    /// Returns whether node `id` has exited, as it does if its peers show that its store is out of date.
    pub fn reap_refusal(&mut self, id: ServerId) -> bool {
        let process = self.processes[id.index()].as_mut();
        let Some(status) = process.and_then(|process| process.0.try_wait().ok().flatten()) else { return false };
        self.processes[id.index()] = None;
        self.proxy.lock_routes().targets[id.index()] = None;
        self.check_refusal(id, status);
        true
    }

    /// A panic or a signal is no refusal.
    fn check_refusal(&mut self, id: ServerId, status: ExitStatus) {
        if status.code() != Some(REFUSAL_EXIT_CODE) {
            self.record_violation(id, ViolationKind::UnexpectedExit(id));
        }
    }

    pub fn record_violation(&mut self, id: ServerId, kind: ViolationKind) {
        self.violation.get_or_insert((Some(id), kind));
    }

    pub fn record_command_violation(&mut self, kind: ViolationKind) {
        self.violation.get_or_insert((None, kind));
    }

    pub fn start_all(&mut self) -> Result<(), Error> {
        for id in self.list_ids() {
            if !self.try_start_node(id)? {
                self.record_violation(id, ViolationKind::UnexpectedExit(id));
            }
        }
        Ok(())
    }

    pub fn restart_all(&mut self) -> Result<(), Error> {
        self.kill_all();
        self.start_all()
    }

    /// Makes every write of node `id` beyond `size` bytes of a file fail. Only Linux can.
    pub fn limit_file_size(&self, id: ServerId, size: u64) -> Result<(), Error> {
        #[cfg(target_os = "linux")]
        if let Some(Process(child)) = &self.processes[id.index()] {
            let limit = rustix::process::Rlimit { current: Some(size), maximum: Some(size) };
            rustix::process::prlimit(Some(Pid::from_child(child)), rustix::process::Resource::Fsize, limit)
                .map_err(std::io::Error::from)?;
        }
        Ok(())
    }

    /// Kills node `id`, which may be exiting by itself.
    pub fn kill_failing_node(&mut self, id: ServerId) {
        self.proxy.lock_routes().targets[id.index()] = None;
        self.processes[id.index()] = None;
    }

    pub fn pause_node(&self, id: ServerId) -> Result<(), Error> {
        self.send_signal(id, Signal::STOP)
    }

    fn send_signal(&self, id: ServerId, signal: Signal) -> Result<(), Error> {
        let Some(Process(child)) = &self.processes[id.index()] else { return Ok(()) };
        Ok(kill_process(Pid::from_child(child), signal).map_err(std::io::Error::from)?)
    }

    /// Sends SIGKILL to node `id`, and waits for it to exit.
    pub fn kill_node(&mut self, id: ServerId) {
        self.proxy.lock_routes().targets[id.index()] = None;
        let Some(mut process) = self.processes[id.index()].take() else { return };
        self.kill_count += 1;
        let is_expected = |status: ExitStatus| status.success() && self.leaving_ids.contains(&id);
        if matches!(process.0.try_wait(), Ok(Some(status)) if !is_expected(status)) {
            self.record_violation(id, ViolationKind::UnexpectedExit(id));
        }
    }

    pub fn kill_all(&mut self) {
        self.list_ids().into_iter().for_each(|id| self.kill_node(id));
    }

    /// An unexpected exit is noticed when the node is next killed. The context is the node's last error messages.
    pub fn find_violation(&self) -> Option<Violation> {
        let (id, kind) = self.violation.clone()?;
        let Some(id) = id else {
            return Some(Violation {
                kind,
                location: self.cluster_directory.display().to_string(),
                context: Vec::new(),
            });
        };
        let log_path = self.get_log_path(id);
        let log = std::fs::read_to_string(&log_path).unwrap_or_default();
        let error_lines = Vec::from_iter(log.lines().filter(|line| !line.starts_with('{')).map(str::to_owned));
        Some(Violation {
            kind,
            location: log_path.display().to_string(),
            context: error_lines[error_lines.len().saturating_sub(MAX_LOG_LINES)..].to_vec(),
        })
    }
}
