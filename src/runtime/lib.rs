//! Runs the state machines that rpstar verifies as real nodes over UDP, and provides their client.
//!
//! ```no_run
//! use rpstar_runtime::{Client, Cluster};
//!
//! let mut client = Client::connect(Cluster::open("rpstar-cluster")?)?;
//! client.put("alice", "admin")?;
//! assert_eq!(client.get("alice")?, Some("admin".into()));
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```
//!
//! The crate holds sockets, timers, the write-ahead log and encryption, and no protocol logic. All of it is generic
//! over a [`Family`].

mod admin;
mod client;
mod common;
mod config;
mod dispatch;
mod error;
mod family;
mod node;
pub mod recording;
mod status;
mod storage;
mod transport;

pub use client::{Client, Event, MAX_IN_FLIGHT, Scan, Token};
pub use common::{Codec, TimerPolicy};
pub use config::{
    Cluster, EndpointOptions, MAX_NODES, NodeAddress, Settings, UnregisteredProtocol, parse_protocol_name,
};
pub use dispatch::register_family;
pub use error::{Error, RequestError, SettingsError, StoreError};
pub use family::{Family, ReplyOutcome, RequestKind};
pub use node::{Metrics, Node, RunningNode};
pub use rpstar_protocol::{
    Bound, ClusterStatus, Key, MAX_KEY_BYTES, MAX_VALUE_BYTES, NodeReport, Operation, Outcome, Problem, ProtocolName,
    Range, Record, Refusal, Role, ServerId, Task, Termination, Value, Write, WriteKind,
};
pub use status::{Status, Warning, WarningKind};
