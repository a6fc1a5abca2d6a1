//! The Moulinette: nodes (CLs) keep a table's entries on R of them each, with no fixed coordinator.
//!
//! An elected leader runs three rounds: dedup, balance and redundancy. A fourth collects tombstones.
//! In the hardened design its orders are only advice, since only a release deletes a copy, so leaders may
//! overlap. Clients read and write quorums, and never need a leader.

mod client;
mod config;
mod digest;
mod entry;
mod entry_page;
pub mod format_1;
mod message;
mod operator;
mod reports;
mod server;
mod status;
mod store;
mod view;

pub use client::Client;
pub use config::{Config, Leadership, Limits, Round};
pub use digest::{Digests, Shard};
pub use entry::{Content, CopyMetadata, Counter, Entry, Incarnation, Incarnations, Item, Page, Version};
pub use entry_page::EntryPage;
pub use message::{
    Answer, Attempt, CensusQuery, Command, Correction, Detail, Message, Nonce, Order, Pass, Purpose, Readiness, Report,
    Span,
};
pub use operator::{plan_recovery, plan_removal};
pub use server::Server;
pub use store::{Change, Phase, ReplacementToken, Store};
pub use view::{Epoch, PurgeCount, View};

use crate::machine::{Effects, Protocol};
use crate::status::{ClusterStatus, NodeReport, PendingTask};
use crate::types::{CallerId, ServerId};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// The Moulinette family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Moulinette {}

impl Protocol for Moulinette {
    type Config = Config;
    type Message = Message;
    type Timer = Timer;
    type Change = Change;
    type Store = Store;
    type Server = Server;
    type Client = Client;

    /// Longer than RP\*'s, since a batch is divided among the CLs, and each part costs a sync.
    const MAX_BATCH_LEN: usize = 3 * crate::MAX_BATCH_LEN;

    fn apply(store: &mut Store, change: &Change) {
        store.apply(change);
    }

    fn recover(id: ServerId, store: Store, config: &Config, effects: &mut Effects<Self>) -> Server {
        Server::recover(id, store, config, effects)
    }

    fn store(server: &Server) -> &Store {
        server.store()
    }

    fn build_report(store: &Store, _: &Config) -> NodeReport {
        status::build_report(store)
    }

    fn evaluate_status(config: &Config, reports: &[Option<NodeReport>]) -> ClusterStatus {
        status::evaluate_status(config, reports)
    }

    fn list_pending_tasks(server: &Server, config: &Config) -> Vec<PendingTask> {
        server.list_pending_tasks(config)
    }
}

/// The timers of CLs and clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Timer {
    /// The fixed interval between elections.
    Election,
    /// A census lacks the reply of some CL.
    Census,
    /// The delay between two of a leader's rounds.
    Pause,
    /// A CL's releases lack vouchers.
    Release,
    /// A replacement or an added CL lacks a quorum of replies.
    CatchUp,
    /// A caller's request has no answer.
    Retry(CallerId),
    /// The delay in which further replies may make a write-back unnecessary.
    Grace(CallerId),
    /// A CL that is leaving lacks vouchers.
    HandOver,
    /// A scrub lacks the reply of some CL.
    Scrub,
    /// The time for which a tombstone is kept, so that the writes that began before it can finish.
    Retention,
    /// A page of a caller's scan has no answer. It takes far longer than a get.
    PageRetry(CallerId),
    /// The delay before a leader asks only itself for another page, in which it serves requests.
    NextPage,
}
