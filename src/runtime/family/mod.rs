//! The interface between the runtime and a protocol family. No other module names a family's types.

mod moulinette;
mod rp;

use crate::common::{Codec, TimerPolicy};
use crate::config::Settings;
use rpstar_protocol::{CallerId, ClientId, NodeReport, Plan, Protocol, Range, Refusal, ServerId};
use serde::de::DeserializeOwned;
use std::time::Duration;

/// Long enough for a sync of the log, and for the retransmission of a message's missing fragments.
const RETRY_POLICY: TimerPolicy = TimerPolicy::Backoff(Duration::from_millis(30));

/// A protocol family that can run as real nodes and clients.
///
/// [`Protocol`] supplies the state machines, and this trait what only a real run needs: the mapping from
/// `cluster.toml`, timer durations, and labels for metrics.
///
/// The runtime takes a snapshot by cloning the `Store` on the node's thread and serializing the clone on another, so
/// a large store should share its structure with its clones. It reads a snapshot as a stream, so `Store` must
/// deserialize without borrowing.
pub trait Family: Protocol<Message: Codec, Timer: Codec, Change: Codec + Send, Store: Codec> {
    /// A store in a store file or recording of format 1. It is `Store` unless that has changed since.
    type Format1Store: DeserializeOwned + Into<Self::Store>;
    /// A message in a recording of format 1. It is `Message` unless that has changed since.
    type Format1Message: Codec + Into<Self::Message>;

    /// Builds the machines' configuration from `settings`.
    fn build_config(settings: &Settings) -> Self::Config;

    /// Creates the store of a new node.
    fn new_store(id: ServerId) -> Self::Store;

    /// Creates the store of a node that is added to an existing cluster.
    fn new_added_store(id: ServerId) -> Self::Store {
        Self::new_store(id)
    }

    /// Creates a store that refills itself from the other nodes, for a node whose store was lost or rolled back.
    /// `token` is random. Returns `None` if the family cannot do that.
    fn new_replacement_store(_settings: &Settings, _token: u64) -> Option<Self::Store> {
        None
    }

    /// Plans the next step of `remove-node`, from each node's report. The messages must be idempotent.
    fn plan_removal(
        _config: &Self::Config,
        _id: ServerId,
        _reports: &[Option<NodeReport>],
    ) -> Result<Plan<Self::Message>, Refusal> {
        Err(Refusal::Unsupported)
    }

    /// Plans the next step of `recover --accept-loss` in the same way.
    fn plan_recovery(_config: &Self::Config, _reports: &[Option<NodeReport>]) -> Result<Plan<Self::Message>, Refusal> {
        Err(Refusal::Unsupported)
    }

    /// Creates a client with no cached state.
    fn new_client(id: ClientId, config: &Self::Config) -> Self::Client;

    /// Returns the duration of `timer`. `quiet` is the time without replies that ends a probabilistic scan.
    fn get_timer_policy(timer: &Self::Timer, settings: &Settings, quiet: Duration) -> TimerPolicy;

    /// Whether `server` is the elected leader.
    fn is_leader(_server: &Self::Server) -> bool {
        false
    }

    /// Returns the number of entries on `server` that are known to lack a copy.
    fn count_under_replicated(_server: &Self::Server) -> usize {
        0
    }

    /// Calls `count` with the labels of each request that `message` answers, for the request metrics.
    fn classify_reply(_message: &Self::Message, _count: impl FnMut(RequestKind, ReplyOutcome)) {}

    /// Whether a node steps `message` only once the sync in progress has ended. Every reply waits for all earlier
    /// changes, so the reads that arrive meanwhile then wait for one sync instead of two.
    fn is_deferred_during_sync(_message: &Self::Message) -> bool {
        false
    }

    /// Returns how long a node that is busy with clients postpones `message`, if that is costly background work.
    fn get_background_delay(
        _server: &Self::Server,
        _message: &Self::Message,
        _settings: &Settings,
    ) -> Option<Duration> {
        None
    }

    /// Loads into the CPU cache what `server` will need to handle `messages`.
    fn prefetch_messages<'a>(_server: &'a Self::Server, _messages: impl Iterator<Item = &'a Self::Message>) {}

    /// Returns the first part of the scan of `caller` that has no reply yet.
    fn get_first_gap(client: &Self::Client, caller: CallerId) -> Option<Range>;

    /// Updates the routing state of `client` with the report of node `id`.
    fn apply_report(_client: &mut Self::Client, _id: ServerId, _report: &NodeReport) {}
}

/// The `kind` label of the request metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumCount, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum RequestKind {
    /// A read of one key.
    Read,
    /// A put or a delete.
    Write,
    /// A page of a range query.
    Scan,
}

/// The `outcome` label of the request metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumCount, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum ReplyOutcome {
    /// The request succeeded.
    Ok,
    /// The key is absent.
    Absent,
    /// The key of a conditional insert is present.
    Present,
    /// The node has no capacity for the write.
    Full,
    /// The node does not know whether the write took effect.
    Unknown,
}
