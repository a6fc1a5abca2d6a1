//! The trait that a user implements, and its adapter to the machine contract.

use super::context::{ClientStep, ClusterConfig, ServerStep};
use rpstar_protocol::{
    CallerId, ClientId, ClusterStatus, Data, Effect, Effects, Key, Machine, NodeReport, Operation, PendingTask,
    Problem, Protocol, Range, Record, RequestId, Role, ServerId, Value,
};
use rpstar_runtime::Codec;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::time::Duration;

/// The input of one step: a message, a timer or, for a client, a user's request.
pub type Input<K> = rpstar_protocol::Input<Adapter<K>>;
/// A server of `K` during one step.
pub type ServerContext<'a, K> = ServerStep<'a, Adapter<K>, <K as KeyValueProtocol>::Volatile>;
/// A client of `K` during one step.
pub type ClientContext<'a, K> = ClientStep<'a, Adapter<K>, <K as KeyValueProtocol>::Client>;

/// The state machines of a key-value store with a fixed set of servers.
///
/// Every function must be deterministic: it sees no clock, socket or random source. The checker, the simulator and
/// real nodes all run these same functions.
pub trait KeyValueProtocol: Data + Ord {
    /// The names that select it in scenario files and on the command line. Several names can stand for variants, which
    /// the machines distinguish by [`ClusterConfig::protocol`].
    const NAMES: &'static [&'static str];

    /// A message between two machines.
    type Message: Data + Ord + Codec;
    /// Identifies a timer of one machine.
    type Timer: Data + Ord + Codec;
    /// An entry of a server's log.
    type Change: Clone + Debug + PartialEq + Send + Codec;
    /// A server's durable state.
    type Store: Data + Default + Codec;
    /// The state of a server that a crash resets.
    type Volatile: Data + Default;
    /// A client's state.
    type Client: Data + Default;

    /// Applies a logged change. Steps and recovery both use this, and nothing else changes a store.
    fn apply(store: &mut Self::Store, change: &Self::Change);

    /// Runs when a server starts or restarts, to resume the work that its store records.
    fn start_server(_server: &mut ServerContext<Self>) {}

    /// Handles one input of a server.
    fn step_server(server: &mut ServerContext<Self>, input: Input<Self>);

    /// Handles one input of a client. A client serves many callers at once, and a caller's new request replaces its
    /// previous one.
    fn step_client(client: &mut ClientContext<Self>, input: Input<Self>);

    /// The value that `store` has for `key`. Some server must have each acknowledged write.
    fn get_value(store: &Self::Store, key: &Key) -> Option<Value>;

    /// The records in `store`, for `status` and for a scenario's invariants.
    fn list_records(store: &Self::Store) -> impl Iterator<Item = Record>;

    /// The user's request that `message` belongs to.
    fn get_request_id(message: &Self::Message) -> Option<RequestId>;

    /// The duration of `timer` in simulations and on real nodes.
    fn get_timeout(_timer: &Self::Timer) -> Duration {
        Duration::from_millis(30)
    }

    /// The number of running servers that requests need, for `status`.
    fn count_required_servers(config: &ClusterConfig) -> u32 {
        config.server_count
    }

    /// One line for `message` in a trace.
    fn format_message(message: &Self::Message) -> String {
        format!("{message:?}")
    }

    /// One line for `store` in a trace.
    fn format_store(store: &Self::Store) -> String {
        format!("{store:?}")
    }
}

/// The protocol family of `K`. It implements the same public traits as the built-in families.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Adapter<K>(PhantomData<K>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServerMachine<K: KeyValueProtocol> {
    id: ServerId,
    store: K::Store,
    volatile: K::Volatile,
}

impl<K: KeyValueProtocol> ServerMachine<K> {
    fn create_context<'a>(
        &'a mut self,
        config: &'a ClusterConfig,
        effects: &'a mut Effects<Adapter<K>>,
    ) -> ServerContext<'a, K> {
        ServerStep { id: self.id, config, volatile: &mut self.volatile, store: &mut self.store, effects }
    }
}

impl<K: KeyValueProtocol> Machine<Adapter<K>> for ServerMachine<K> {
    fn step(&mut self, config: &ClusterConfig, input: Input<K>, effects: &mut Effects<Adapter<K>>) {
        K::step_server(&mut self.create_context(config, effects), input);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClientMachine<K: KeyValueProtocol> {
    id: ClientId,
    state: K::Client,
    /// The range of each caller's open scan.
    pub(super) open_scans: BTreeMap<CallerId, Range>,
}

impl<K: KeyValueProtocol> ClientMachine<K> {
    pub(super) fn new(id: ClientId) -> Self {
        Self { id, state: K::Client::default(), open_scans: BTreeMap::new() }
    }
}

impl<K: KeyValueProtocol> Machine<Adapter<K>> for ClientMachine<K> {
    fn step(&mut self, config: &ClusterConfig, input: Input<K>, effects: &mut Effects<Adapter<K>>) {
        if let Input::Request(id, operation) = &input {
            match operation {
                Operation::Scan(range, _) => self.open_scans.insert(id.caller, range.clone()),
                _ => self.open_scans.remove(&id.caller),
            };
        }
        let first_effect = effects.len();
        K::step_client(&mut ClientStep { id: self.id, config, state: &mut self.state, effects }, input);
        for effect in &effects[first_effect..] {
            if let Effect::Complete(id, _) = effect {
                self.open_scans.remove(&id.caller);
            }
        }
    }
}

impl<K: KeyValueProtocol> Protocol for Adapter<K> {
    type Config = ClusterConfig;
    type Message = K::Message;
    type Timer = K::Timer;
    type Change = K::Change;
    type Store = K::Store;
    type Server = ServerMachine<K>;
    type Client = ClientMachine<K>;

    fn apply(store: &mut K::Store, change: &K::Change) {
        K::apply(store, change);
    }

    fn recover(id: ServerId, store: K::Store, config: &ClusterConfig, effects: &mut Effects<Self>) -> Self::Server {
        let mut server = ServerMachine { id, store, volatile: K::Volatile::default() };
        K::start_server(&mut server.create_context(config, effects));
        server
    }

    fn store(server: &Self::Server) -> &K::Store {
        &server.store
    }

    fn build_report(store: &K::Store, _: &ClusterConfig) -> NodeReport {
        NodeReport { records: K::list_records(store).count() as u64, ..NodeReport::new(Role::Server) }
    }

    /// No disk can be replaced, so none may be lost.
    fn evaluate_status(config: &ClusterConfig, reports: &[Option<NodeReport>]) -> ClusterStatus {
        let serving = reports.iter().flatten().count();
        let required = K::count_required_servers(config) as usize;
        let problems = Vec::from_iter((serving < required).then_some(Problem::NoQuorum { serving, required }));
        ClusterStatus { can_lose: 0, problems }
    }

    fn list_pending_tasks(_: &Self::Server, _: &ClusterConfig) -> Vec<PendingTask> {
        Vec::new()
    }
}
