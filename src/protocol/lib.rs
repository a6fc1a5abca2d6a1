//! Protocols as state machines that see no clock, socket or random source.
//!
//! A machine takes one [`Input`] at a time, changes itself in place, and asks its driver for
//! [`Effect`]s. The checker's driver tries every schedule; any other driver runs the same code.

#![no_std]

extern crate alloc;

mod machine;
mod membership;
pub mod moulinette;
mod name;
pub mod rp;
mod safeguard;
mod status;
mod types;

pub use machine::{Data, Effect, Effects, Input, Machine, Protocol};
pub use membership::{Departure, Membership};
pub use name::{CustomName, InvalidProtocolName, ProtocolName, UnknownProtocol};
pub use safeguard::{Safeguard, Safeguards};
pub use status::{ClusterStatus, NodeReport, PendingTask, Plan, Problem, Refusal, Role, TableReport, Task};
pub use types::{
    Address, Bound, CallerId, ClientId, Key, MAX_BATCH_LEN, MAX_KEY_BYTES, MAX_VALUE_BYTES, Operation, OrdMap, Outcome,
    Range, RangeVersion, Record, RequestId, Sequence, ServerId, Size, Termination, Value, Write, WriteKind,
};
