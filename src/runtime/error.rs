//! The crate's error types.

use crate::status::{Warning, format_nodes};
use rpstar_protocol::{MAX_KEY_BYTES, MAX_VALUE_BYTES, Outcome, Range, Refusal, ServerId};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

/// The remedy for a lost store. It never suggests an older copy, which a node would refuse.
const LOST_STORE_REMEDY: &str =
    "for a Moulinette run `rpstar replace-node`; for RP* load a backup into a new cluster with `rpstar restore`";

/// Why a cluster cannot be created, opened, changed or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum Error {
    #[error("protocol `{0}` has a fixed set of nodes")]
    FixedMembership(rpstar_protocol::ProtocolName),
    #[error(
        "there is no cluster in {0:?}: `rpstar up` or `rpstar init` creates one, and `--cluster` names another directory"
    )]
    NoCluster(PathBuf),
    #[error("{0:?} exists already, and a cluster is never overwritten")]
    Exists(PathBuf),
    #[error("{file:?}: {source}")]
    File { file: PathBuf, source: io::Error },
    #[error(
        "{file:?} has been written, so do not repeat the command; but it may not be durable, since the sync of its directory failed: {source}"
    )]
    NotDurable { file: PathBuf, source: io::Error },
    #[error("{file:?}: {source}")]
    SettingsFile { file: PathBuf, source: SettingsError },
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error("{0:?} is not a cluster key: expected 64 hexadecimal digits, or a file that `rpstar rotate-key` wrote")]
    BadKey(PathBuf),
    #[error("others can read the cluster key: run `chmod 600` on {0:?}")]
    ExposedKey(PathBuf),
    #[error("the cluster has no node {id}: its ids go from 0 to {}", .node_count - 1)]
    NoSuchNode { id: ServerId, node_count: usize },
    #[error("node {id} has the address {address:?}, whose host name does not resolve")]
    UnresolvedHost { id: ServerId, address: String },
    #[error(
        "cluster.toml is out of date: its list of nodes has {listed}, but the cluster has at least {known}; use the current cluster.toml"
    )]
    OutdatedSettings { listed: usize, known: usize },
    #[error("node {id}, in {directory:?}: {source}")]
    Store { id: ServerId, directory: PathBuf, source: StoreError },
    #[error("cannot use the address {address}: {source}")]
    Socket { address: SocketAddr, source: io::Error },
    #[error("node {0} is running; stop it before it is replaced")]
    Running(ServerId),
    #[error("node {0} has been removed from the cluster, and its id is never used again")]
    Retired(ServerId),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}. Fix that, and run the command again")]
    Stalled(Warning),
    #[error("only a Moulinette can replace a node's store")]
    Irreplaceable,
    #[error("a system call failed: {0}")]
    System(#[from] io::Error),
}

impl Error {
    pub(crate) fn from_file(file: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File { file: file.to_owned(), source }
    }
}

/// Why a cluster's settings are invalid.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum SettingsError {
    #[error("protocol `{0}` is not registered in this program")]
    Unregistered(rpstar_protocol::ProtocolName),
    #[error("line {line}: {}", .message.escape_debug())]
    Toml { line: usize, message: String },
    #[error("it has format {0}, but this rpstar reads only format 1")]
    Version(u32),
    #[error("`{key}` must be from {min} to {max}, but is {value}")]
    OutOfRange { key: &'static str, value: usize, min: usize, max: usize },
    #[error("`{key}` is only for {protocol}")]
    WrongProtocol { key: &'static str, protocol: &'static str },
    #[error("`retired` lists {id}, but the ids of `nodes` go from 0 to {}", .node_count - 1)]
    UnknownRetiredNode { id: ServerId, node_count: usize },
    #[error("`retired` leaves {remaining} nodes, but the cluster needs at least {redundancy}")]
    TooManyRetired { remaining: usize, redundancy: usize },
    #[error("two nodes have the address {0}")]
    DuplicateAddress(SocketAddr),
    #[error("others cannot send to {0}: a node needs a unicast address and a port other than 0")]
    Unreachable(SocketAddr),
    #[error("{0} is not a multicast group with a port")]
    InvalidMulticastGroup(SocketAddr),
    #[error("{0} and {1} cannot reach each other: addresses must be all IPv4 or all IPv6, and all loopback or none")]
    IncompatibleAddresses(SocketAddr, SocketAddr),
}

/// Why a node's store cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum StoreError {
    #[error("its store is missing, and a node never starts without it. If it is lost: {LOST_STORE_REMEDY}")]
    Missing,
    #[error("its store is locked by another process")]
    Locked,
    #[error("its store is corrupt at byte {0}; {LOST_STORE_REMEDY}")]
    Corrupt(usize),
    #[error("its store has format {0}, but this rpstar reads only formats 1 and 2")]
    Version(u32),
    #[error("its store was made for another {0}")]
    Foreign(&'static str),
    #[error(
        "its store is an old copy: it lacks commit {sequence}, which {} has recorded. Start the node on its current store. If that is lost: {LOST_STORE_REMEDY}",
        .witness.map_or("its position file".to_owned(), |id| format!("node {id}"))
    )]
    RolledBack { sequence: u64, witness: Option<ServerId> },
    #[error("its store cannot be read or written: {0}")]
    Io(#[from] io::Error),
}

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum RequestError {
    #[error("a key has at most {MAX_KEY_BYTES} bytes, but this has {0}")]
    KeyTooLong(usize),
    #[error("a value has at most {MAX_VALUE_BYTES} bytes, but this has {0}")]
    ValueTooLong(usize),
    #[error("a client has at most {0} requests in flight")]
    TooManyInFlight(usize),
    #[error("a conditional put needs consensus, which the Moulinette lacks")]
    NeedsConsensus,
    #[error("the file is full: the key's bucket is at its hard cap, and no spare is left; `rpstar add-node` adds one")]
    Full,
    #[error(
        "the write may or may not have taken effect: it took so long that its bucket has evicted this client from its table of callers or, in a Moulinette, that later tombstones have been purged"
    )]
    CallerEvicted,
    #[error(
        "no answer for the range {range}; {}{}",
        describe_causes(.silent, .warnings),
        if *.is_write { "; the write may or may not have taken effect" } else { "" }
    )]
    NoAnswer { range: Box<Range>, silent: Vec<ServerId>, warnings: Vec<Warning>, is_write: bool },
    #[error("the socket failed: {0}")]
    Socket(#[from] io::Error),
}

impl RequestError {
    /// Converts the outcomes that are failures into errors.
    pub(crate) fn check_outcome(outcome: Outcome) -> Result<Outcome, Self> {
        match outcome {
            Outcome::Full => Err(Self::Full),
            Outcome::Unknown => Err(Self::CallerEvicted),
            Outcome::NeedsConsensus => Err(Self::NeedsConsensus),
            outcome => Ok(outcome),
        }
    }
}

fn describe_causes(silent: &[ServerId], warnings: &[Warning]) -> String {
    let mut causes = Vec::new();
    if !silent.is_empty() {
        causes.push(format!("{} {} silent", format_nodes(silent), if silent.len() == 1 { "is" } else { "are" }));
    }
    // An outdated cluster.toml gives the same warning about every node.
    causes.extend(warnings.chunk_by(|a, b| a.kind == b.kind).map(|repeated| repeated[0].to_string()));
    if causes.is_empty() { "every node is up, so try again".to_owned() } else { causes.join("; ") }
}
