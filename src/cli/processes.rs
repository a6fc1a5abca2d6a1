//! Shares a `check` among processes: those that it starts on this machine, or those of a list of hosts.

use crate::error::Error;
use crate::signals;
use rpstar_checker::Mesh;
use rpstar_mesh::{Dataflow, JoinError, SharedKey};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

/// Set for a worker. It writes its address to standard output, and reads its `WorkerAssignment` from standard input.
const WORKER_VARIABLE: &str = "RPSTAR_WORKER";

/// Every process's address, this one's index, and the search's random key.
type WorkerAssignment = (Vec<SocketAddr>, usize, SharedKey);

#[derive(clap::Args)]
pub struct DistributionArgs {
    /// Partition the states among N local processes; liveness then stays unknown
    #[arg(long, value_name = "N", conflicts_with = "hosts", value_parser = clap::value_parser!(u16).range(1..=64))]
    pub processes: Option<u16>,
    /// Partition them among machines, each of which runs this command with its own --process
    #[arg(long, value_name = "HOST:PORT,…", requires = "process", value_delimiter = ',', value_parser = resolve_host)]
    hosts: Vec<SocketAddr>,
    /// This machine's index among the --hosts, from 0
    #[arg(long, value_name = "I", requires = "hosts")]
    process: Option<usize>,
    /// The secret that all --hosts share: 64 hexadecimal digits, in a file of mode 600
    #[arg(long, value_name = "FILE", requires = "hosts")]
    key_file: Option<std::path::PathBuf>,
}

fn resolve_host(text: &str) -> io::Result<SocketAddr> {
    text.trim().to_socket_addrs()?.min().ok_or(io::ErrorKind::NotFound.into())
}

struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The fields are dropped in this order, so that the workers see the connection close before they are killed.
#[derive(Default)]
pub struct Processes {
    pub mesh: Option<Arc<dyn Mesh>>,
    _workers: Vec<Worker>,
}

/// Whether this process was started by another, which reports for both.
pub fn is_worker() -> bool {
    std::env::var_os(WORKER_VARIABLE).is_some()
}

impl Processes {
    pub fn start(args: &DistributionArgs) -> Result<Self, Error> {
        let mut workers = Vec::new();
        let (listener, (hosts, index, key)) = match (args.processes, args.process) {
            (Some(count @ 2..), _) => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(Error::System)?;
                let assignment =
                    if is_worker() { join_parent(&listener) } else { spawn_workers(&listener, count, &mut workers) };
                (listener, assignment.map_err(JoinError::from)?)
            }
            (_, Some(index)) => {
                let address = *args.hosts.get(index).ok_or(Error::NoSuchHost { index, hosts: args.hosts.len() })?;
                let key = SharedKey::read_file(args.key_file.as_deref().ok_or(Error::MissingKeyFile)?)?;
                let listener = TcpListener::bind(address).map_err(|source| Error::Listening { address, source })?;
                (listener, (args.hosts.clone(), index, key))
            }
            _ => return Ok(Self::default()),
        };
        Ok(Self { mesh: Some(Arc::new(Dataflow::join(&listener, &hosts, index, &key)?)), _workers: workers })
    }
}

fn read_json_line<T: serde::de::DeserializeOwned>(from: impl io::Read) -> io::Result<T> {
    let line =
        BufReader::new(from).lines().next().ok_or(io::Error::other("a process ended before it had joined"))??;
    Ok(serde_json::from_str(&line)?)
}

fn join_parent(listener: &TcpListener) -> io::Result<WorkerAssignment> {
    signals::set_parent_death_signal(std::os::unix::process::parent_id());
    writeln!(io::stdout(), "\"{}\"", listener.local_addr()?)?;
    let (hosts, rank, key): (_, _, String) = read_json_line(io::stdin())?;
    Ok((hosts, rank, SharedKey::from_hex(&key).ok_or(io::ErrorKind::InvalidData)?))
}

fn spawn_workers(listener: &TcpListener, count: u16, workers: &mut Vec<Worker>) -> io::Result<WorkerAssignment> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).env(WORKER_VARIABLE, "").stdin(Stdio::piped()).stdout(Stdio::piped());
    for _ in 1..count {
        workers.push(Worker(command.stderr(Stdio::null()).spawn()?));
    }
    let worker_addresses = workers.iter_mut().filter_map(|worker| worker.0.stdout.take()).map(read_json_line);
    let hosts = [listener.local_addr()].into_iter().chain(worker_addresses).collect::<io::Result<Vec<_>>>()?;
    let key = SharedKey::generate()?;
    for (mut input, index) in workers.iter_mut().filter_map(|worker| worker.0.stdin.take()).zip(1_usize..) {
        writeln!(input, "{}", serde_json::to_string(&(&hosts, index, key.to_hex()))?)?;
    }
    Ok((hosts, 0, key))
}
