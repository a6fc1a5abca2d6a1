//! A cluster in a temporary directory, on loopback.

use crate::support::{BackgroundProcess, CommandOutput, RPSTAR, TestDirectory};
use rpstar_runtime::{Client, Cluster, Event, Operation, Range, Record, Termination, Write, WriteKind};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

pub const PROTOCOLS: [&str; 4] = [
    "rp-n --bucket-capacity 200",
    "rp-c --bucket-capacity 200",
    "rp-s --bucket-capacity 200 --index-capacity 3",
    "moulinette --interval 50ms",
];
/// The directory that commands use by default.
pub const CLUSTER_DIRECTORY: &str = "rpstar-cluster";
const PORT_BLOCK_SIZE: u16 = 32;

/// The first port of a free block, below the ephemeral range.
pub fn find_free_ports() -> u16 {
    static NEXT_BLOCK: AtomicU16 = AtomicU16::new(0);
    let blocks = (0..500).map(|_| (NEXT_BLOCK.fetch_add(1, Relaxed) + (std::process::id() % 5 * 100) as u16) % 500);
    let is_free =
        |first: &u16| (*first..first + PORT_BLOCK_SIZE).all(|port| UdpSocket::bind(("127.0.0.1", port)).is_ok());
    blocks.map(|block| 12_000 + block * PORT_BLOCK_SIZE).find(is_free).unwrap()
}

pub struct TestCluster {
    nodes: Vec<Option<BackgroundProcess>>,
    pub directory: TestDirectory,
}

pub fn build_record(number: usize) -> Record {
    (format!("{:04}-{number}", number * 7919 % 10_000)[..].into(), format!("value {number}")[..].into())
}

/// Records with distinct keys, in key order: random bytes, and the empty, the longest and the least printable.
pub fn generate_binary_records() -> Vec<Record> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut generate_bytes = |max_len| Vec::from_iter((0..rng.usize(..max_len)).map(|_| rng.u8(..)));
    let mut records = BTreeMap::from_iter((0..400).map(|_| (generate_bytes(8), generate_bytes(300))));
    records.extend([
        (vec![], vec![]),
        (b"\x1b[2J\x7f\n\"".to_vec(), "\u{feff}\u{9b}é\0\\t e\u{301} \r".into()),
        ("\u{feff}key".into(), b" ".to_vec()),
        (vec![255; 256], vec![0x1b; 65_536]),
    ]);
    records.iter().map(|(key, value)| (key[..].into(), value[..].into())).collect()
}

pub fn build_put((key, value): Record) -> Operation {
    Operation::Write(Write { key, kind: WriteKind::Put(value) })
}

impl TestCluster {
    /// `flags` begin with the protocol. No node is started.
    pub fn init(flags: &str, node_count: usize) -> Self {
        let directory = TestDirectory::new();
        directory
            .run(&format!(
                "init {CLUSTER_DIRECTORY} --nodes {node_count} --port {} --protocol {flags}",
                find_free_ports()
            ))
            .assert_exit_code(0);
        Self { nodes: Vec::from_iter((0..node_count).map(|_| None)), directory }
    }

    pub fn start_new(flags: &str, node_count: usize) -> Self {
        let mut cluster = Self::init(flags, node_count);
        cluster.start_all();
        cluster
    }

    pub fn start_all(&mut self) {
        (0..self.nodes.len()).for_each(|id| self.start_node(id));
    }

    /// Does nothing if the node runs.
    pub fn start_node(&mut self, id: usize) {
        self.nodes.resize_with(self.nodes.len().max(id + 1), || None);
        self.nodes[id].get_or_insert_with(|| {
            let mut node = self.directory.start(&format!("node {id}"));
            node.wait_for_line("is up");
            node
        });
    }

    /// Sends SIGKILL.
    pub fn kill_node(&mut self, id: usize) {
        self.nodes[id] = None;
    }

    pub fn signal_node(&self, id: usize, signal: Signal) {
        kill_process(Pid::from_child(&self.nodes[id].as_ref().unwrap().child), signal).unwrap();
    }

    pub fn wait_for_node_exit(&mut self, id: usize) -> Option<i32> {
        self.nodes[id].take().unwrap().child.wait().unwrap().code()
    }

    pub fn kill_all(&mut self) {
        self.nodes.iter_mut().flatten().for_each(|node| node.child.kill().unwrap());
        self.nodes.fill_with(|| None);
    }

    pub fn get_path(&self, name: &str) -> std::path::PathBuf {
        self.directory.path().join(CLUSTER_DIRECTORY).join(name)
    }

    pub fn edit_settings(&self, edit: impl FnOnce(String) -> String) {
        std::fs::write(
            self.get_path("cluster.toml"),
            edit(std::fs::read_to_string(self.get_path("cluster.toml")).unwrap()),
        )
        .unwrap();
    }

    pub fn run(&self, arguments: &str) -> CommandOutput {
        self.directory.run(arguments)
    }

    /// Runs a shell script in which `$R` is the command.
    pub fn run_script(&self, script: &str) -> CommandOutput {
        self.directory.run_command(Command::new("sh").args(["-euc", script]).env("R", RPSTAR))
    }

    pub fn open(&self) -> Cluster {
        Cluster::open(self.get_path("")).unwrap()
    }

    /// Connects a client whose timeout is long enough for a loaded machine.
    pub fn connect(&self) -> Client {
        let mut client = Client::connect(self.open()).unwrap();
        client.set_timeout(Duration::from_secs(60));
        client
    }

    pub fn put_all(&self, records: &[Record]) {
        let mut client = self.connect();
        for batch in records.chunks(50) {
            batch.iter().for_each(|record| _ = client.submit(build_put(record.clone())).unwrap());
            while let Some(event) = client.next_event().unwrap() {
                assert!(matches!(event, Event::Done(_, Ok(_))), "{event:?}");
            }
        }
    }

    /// Puts `count` records, and returns them in key order.
    pub fn put_records(&self, count: usize) -> Vec<Record> {
        let mut records = Vec::from_iter((0..count).map(build_record));
        self.put_all(&records);
        records.sort();
        records
    }

    pub fn scan_all(&self) -> Vec<Record> {
        self.connect().scan(Range::ALL, Termination::Deterministic).unwrap().map(Result::unwrap).collect()
    }

    pub fn get_status(&self) -> Value {
        self.run("status --json --timeout 300ms").parse_json()
    }

    /// The record count of each node that is up.
    pub fn get_record_counts(&self) -> Vec<u64> {
        self.get_status()["nodes"].as_array().unwrap().iter().filter_map(|node| node["records"].as_u64()).collect()
    }
}
