//! Makes `init` and `add-node` fail half-way, and retries them.

use super::operator::Operator;
use crate::error::Error;
use crate::harness::{CallHandler, CallVerdict, Proxy, spawn_intercepted};
use crate::report::ViolationKind;
use rpstar_runtime::{Cluster, Node};
use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const INITIAL_NODE_COUNT: usize = 2;
/// Each run fails up to this many calls later than the one before.
const MAX_CALL_STEP: usize = 3;

/// A command that adds nodes to the `cluster.toml` in `directory`.
struct CreationCommand<'a> {
    arguments: &'a [&'a OsStr],
    directory: &'a Path,
    /// The cluster's node count once the command has taken effect.
    node_count: usize,
    /// A path that it creates.
    created_path: &'a Path,
}

impl CreationCommand<'_> {
    fn has_taken_effect(&self) -> bool {
        Cluster::open(self.directory).is_ok_and(|cluster| cluster.settings().nodes.len() == self.node_count)
    }

    /// `fault` is what was injected into the run, if it got that far.
    fn find_problem(&self, fault: Option<CallVerdict>, output: &Output) -> Option<String> {
        let message = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        let file = self.directory.join("cluster.toml");
        let admission = rpstar_runtime::Error::NotDurable { file, source: rustix::io::Errno::IO.into() }.to_string();
        let claims_effect = output.status.success() || message.contains(&admission);
        let problem = match fault {
            Some(CallVerdict::Kill) => return None,
            None if !output.status.success() => "it failed with no fault",
            _ if claims_effect != self.has_taken_effect() => "its result disagrees with cluster.toml",
            _ if !claims_effect && self.created_path.exists() => "it has left files behind",
            _ => return None,
        };
        Some(format!("{problem}: {message}"))
    }
}

impl Operator<'_> {
    /// Returns the output, and whether the command got to the write or sync at `call_index`.
    fn run_with_fault(
        &self,
        arguments: &[&OsStr],
        call_index: usize,
        fault: CallVerdict,
    ) -> Result<(Output, bool), Error> {
        let call_count = Arc::new(AtomicUsize::new(0));
        let handler: CallHandler = Box::new({
            let call_count = call_count.clone();
            move |_, _| if call_count.fetch_add(1, Relaxed) == call_index { fault } else { CallVerdict::Run }
        });
        let mut command = self.nodes.build_command(arguments);
        command.stderr(Stdio::piped());
        let output = spawn_intercepted(command, handler)?.wait_with_output()?;
        Ok((output, call_count.load(Relaxed) > call_index))
    }

    /// Repeats `command`, with a fault at ever later calls, and returns whether it took effect before any violation.
    fn repeat_until_effect(&mut self, command: &CreationCommand) -> Result<bool, Error> {
        let fault = if self.rng.bool() { CallVerdict::Fail } else { CallVerdict::Kill };
        let mut call_index = self.rng.usize(..MAX_CALL_STEP);
        while !command.has_taken_effect() {
            let (output, is_injected) = self.run_with_fault(command.arguments, call_index, fault)?;
            self.counts.failed_commands += u64::from(is_injected);
            if let Some(problem) = command.find_problem(is_injected.then_some(fault), &output) {
                self.record_partial_command(command, problem);
                return Ok(false);
            }
            call_index += self.rng.usize(1..=MAX_CALL_STEP);
        }
        Ok(true)
    }

    fn record_partial_command(&mut self, command: &CreationCommand, problem: String) {
        let name = command.arguments[0].to_string_lossy().into_owned();
        self.nodes.record_command_violation(ViolationKind::PartialCommand { name, problem });
    }

    /// Creates another cluster, whose nodes open their stores but do not run.
    pub fn retry_failed_init(&mut self) -> Result<(), Error> {
        let temporary = tempfile::tempdir_in(self.directory)?;
        let directory = &temporary.path().join("cluster");
        let protocol = format!("--protocol={}", self.cluster.settings().protocol);
        let node_count = format!("--nodes={INITIAL_NODE_COUNT}");
        let arguments = &["init".as_ref(), directory.as_os_str(), protocol.as_ref(), node_count.as_ref()];
        let command = CreationCommand { arguments, directory, node_count: INITIAL_NODE_COUNT, created_path: directory };
        if self.repeat_until_effect(&command)? {
            let cluster = Cluster::open(directory)?
                .with(|options| options.listen_address = Some((Ipv4Addr::LOCALHOST, 0).into()));
            if let Some(error) = cluster.node_ids().find_map(|id| Node::open(&cluster, id).err()) {
                self.record_partial_command(&command, format!("a node cannot start: {error}"));
            }
        }
        Ok(())
    }

    pub fn retry_failed_add_node(&mut self, proxy: &Proxy) -> Result<(), Error> {
        let Some(address) = self.find_free_address(proxy) else { return Ok(()) };
        let address = address.to_string();
        let directory = self.directory;
        let index = self.cluster.settings().nodes.len();
        let command = CreationCommand {
            arguments: &["add-node".as_ref(), address.as_ref(), "--cluster".as_ref(), directory.as_os_str()],
            directory,
            node_count: index + 1,
            created_path: &directory.join(format!("node-{index}")),
        };
        let result = self.repeat_until_effect(&command);
        if command.has_taken_effect() {
            self.cluster = Cluster::open(directory)?;
            self.start_added_node()?;
        }
        result.map(drop)
    }
}
