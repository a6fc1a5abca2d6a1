//! RP\*: an ordered file, spread over servers by ranges of keys, with no coordinator.
//!
//! The three [`Variant`]s share the buckets, the split, exactly-once writes and range queries. They
//! differ only in how a request finds its bucket: see `client/addressing.rs` and `server/routing.rs`.

mod batch;
mod client;
mod config;
mod directory;
mod format_1;
mod iam;
mod message;
mod records;
mod removal;
mod saved_result;
mod server;
mod status;

pub use batch::{Access, BatchAnswer, BatchQuery};
pub use client::{Client, Image, Row};
pub use config::{Config, Limits, Variant};
pub use directory::Directory;
pub use format_1::Format1Message;
pub use iam::Iam;
pub use message::{
    Answer, Attempt, CheckedRegistration, Chunk, Header, Item, Level, Listing, MergeOffer, Message, Page, PathNode,
    Query, Registration, Reply, Request, RouteDirection,
};
pub use records::{PageRecords, Records};
pub use removal::plan_removal;
pub use saved_result::{BatchIndex, BatchOutcomes, Clock, SavedOutcome, SavedResult};
pub use server::{Bucket, Change, Content, Format1Store, HandOverId, Node, Outbox, Server, State, Store};

use crate::machine::{Effects, Protocol};
use crate::status::{ClusterStatus, NodeReport, PendingTask};
use crate::types::{CallerId, ServerId};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// The RP\* family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rp {}

impl Protocol for Rp {
    type Config = Config;
    type Message = Message;
    type Timer = Timer;
    type Change = Change;
    type Store = Store;
    type Server = Server;
    type Client = Client;

    const MAX_BATCH_LEN: usize = crate::MAX_BATCH_LEN;

    fn apply(store: &mut Store, change: &Change) {
        store.apply(change);
    }

    fn recover(id: ServerId, store: Store, config: &Config, effects: &mut Effects<Self>) -> Server {
        Server::recover(id, store, config, effects)
    }

    fn store(server: &Server) -> &Store {
        server.store()
    }

    fn build_report(store: &Store, config: &Config) -> NodeReport {
        status::build_report(store, config)
    }

    fn evaluate_status(_: &Config, reports: &[Option<NodeReport>]) -> ClusterStatus {
        status::evaluate_status(reports)
    }

    fn is_periodic(timer: &Timer) -> bool {
        *timer == Timer::Search
    }

    fn list_pending_tasks(server: &Server, config: &Config) -> Vec<PendingTask> {
        server.list_pending_tasks(config)
    }
}

/// The timers of servers and clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Timer {
    /// A node has no reply to its offer of a split or a merge.
    Offer,
    /// A reserved server has no reply from the source of its hand-over.
    Pull,
    /// A new node has no reply from the index.
    Register,
    /// A caller's request has no answer.
    Retry(CallerId),
    /// A probabilistic range query has had no reply for a while.
    Quiet(CallerId),
    /// The client's ticket has expired.
    Ticket,
    /// A node that has found no spare searches again.
    Search,
}
