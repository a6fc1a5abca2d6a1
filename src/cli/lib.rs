//! The `rpstar` command as a library, so that a program can add its own key-value protocol to every subcommand.
//!
//! Implement [`KeyValueProtocol`], and call `Program::default().register::<Mine>().run()` from `main`. The example
//! `chain_replication` is a complete program.

mod args;
mod commands;
mod error;
mod exit;
mod key_value;
mod lookahead;
mod output;
mod processes;
mod program;
mod registry;
mod selection;
mod signals;
mod style;

pub use key_value::{
    Adapter, ClientContext, ClientStep, ClusterConfig, Input, KeyValueProtocol, ServerContext, ServerStep,
};
pub use program::Program;
pub use rpstar_protocol::{
    Address, Bound, CallerId, ClientId, Key, Operation, Outcome, ProtocolName, Range, Record, RequestId, Sequence,
    ServerId, Value, Write, WriteKind,
};
