//! The actors, initial states and faults of a model.

use super::actor_state::{ActorState, ScriptPosition};
use super::formula::Predicate;
use crate::scenario::{Script, get_batch};
use rpstar_checker::faulty::Faults;
use rpstar_properties::{History, Property};
use rpstar_protocol::{Address, CallerId, ClientId, Input, Operation, Protocol, RequestId, Sequence, ServerId};
use stateright::actor::Id;
use std::sync::Arc;

type CreateReplacement<P> =
    fn(&<P as Protocol>::Config, ServerId, &<P as Protocol>::Store) -> Option<<P as Protocol>::Store>;

type DeadMessageHint<P> = fn(&<P as Protocol>::Server, &<P as Protocol>::Message) -> bool;

/// Returns the command that the operator would give a server in its current state, if any.
pub type Operator<P> =
    Arc<dyn Fn(ServerId, &<P as Protocol>::Server) -> Option<<P as Protocol>::Message> + Send + Sync>;

/// The servers' stores in each initial state. Stores are built on demand, within the limits of the search.
#[derive(Clone)]
pub struct Placements<P: Protocol> {
    /// For each initial state, the index of each server's store among that server's variants.
    pub variants: Arc<[Vec<usize>]>,
    /// Builds one variant of a server's store.
    pub create_store: Arc<dyn Fn(ServerId, usize) -> P::Store + Send + Sync>,
}

impl<P: Protocol> Placements<P> {
    /// One initial state, with a store for each server.
    pub fn from_stores(stores: Vec<P::Store>) -> Self {
        let variants = [vec![0; stores.len()]].into();
        Self { variants, create_store: Arc::new(move |server, _| stores[server.index()].clone()) }
    }
}

/// Everything that a model's actors start from. Actor ids number the servers first, then the clients.
pub struct ModelConfig<P: Protocol> {
    /// The machines' configuration.
    pub config: P::Config,
    /// The initial stores.
    pub placements: Placements<P>,
    /// Each client's initial state and script.
    pub clients: Vec<(P::Client, Script)>,
    /// The initial history, which knows the initial records.
    pub history: History,
    /// The network and the fault budgets.
    pub faults: Faults,
    /// Whether each client repeats its last request for ever.
    pub repeats_last_request: bool,
    /// The timer that fires only on a budget of its own.
    pub budgeted_timer: Option<P::Timer>,
    /// Creates the store on which a server restarts after it loses its disk. With none, the server stays down.
    pub create_replacement: Option<CreateReplacement<P>>,
    /// Each command arrives at any moment, and again after a restart.
    pub operator: Option<Operator<P>>,
    /// Excludes the states that violate it, and the runs through them.
    pub constraint: Option<Predicate<P>>,
    /// Renumbers an actor's nonces while nothing is in flight, so that endless rounds have finitely many states.
    pub renumber_nonces: Option<fn(&mut ActorState<P>)>,
    /// The invariants that would hold vacuously in this model, and so are not reported.
    pub vacuous_invariants: Vec<Property>,
    /// Replaces [`Family::is_dead_at_server`](super::Family::is_dead_at_server), in a model where that does not hold.
    pub is_dead_at_server: Option<DeadMessageHint<P>>,
}

impl<P: Protocol> ModelConfig<P> {
    /// A model with none of the optional features.
    pub fn new(
        config: P::Config,
        placements: Placements<P>,
        clients: Vec<(P::Client, Script)>,
        history: History,
        faults: Faults,
    ) -> Self {
        Self {
            config,
            placements,
            clients,
            history,
            faults,
            repeats_last_request: false,
            budgeted_timer: None,
            create_replacement: None,
            operator: None,
            constraint: None,
            renumber_nonces: None,
            vacuous_invariants: Vec::new(),
            is_dead_at_server: None,
        }
    }

    /// The number of servers.
    pub fn server_count(&self) -> usize {
        self.placements.variants[0].len()
    }

    /// Whether some script has an operation that satisfies `predicate`.
    pub fn has_operation(&self, predicate: fn(&Operation) -> bool) -> bool {
        self.clients.iter().flat_map(|(_, script)| script).any(|request| predicate(&request.operation))
    }

    pub(crate) fn get_operator_command(&self, id: Id, state: &ActorState<P>) -> Option<P::Message> {
        self.operator.as_ref()?(ServerId(usize::from(id) as u32), state.server()?)
    }

    pub(crate) fn list_server_ids(&self) -> Vec<Id> {
        Id::vec_from(0..self.server_count())
    }

    pub(crate) fn list_client_ids(&self) -> Vec<Id> {
        Id::vec_from(self.server_count()..self.server_count() + self.clients.len())
    }

    pub(crate) fn get_address(&self, id: Id) -> Address {
        match usize::from(id).checked_sub(self.server_count()) {
            None => Address::Server(ServerId(usize::from(id) as u32)),
            Some(client) => Address::Client(ClientId(client as u64)),
        }
    }

    pub(crate) fn get_actor_id(&self, address: Address) -> Id {
        match address {
            Address::Server(server) => Id::from(server.index()),
            Address::Client(client) => Id::from(self.server_count() + client.0 as usize),
        }
    }

    /// The input that starts the request or batch at `index` of a client's script.
    pub(crate) fn build_request_input(&self, client: ClientId, index: usize) -> Input<P> {
        let id = RequestId { caller: CallerId(client.0), sequence: Sequence(index as u64) };
        match get_batch(self.get_script(client), index) {
            [single] => Input::Request(id, single.operation.clone()),
            batch => Input::Batch(id, batch.iter().map(|request| request.operation.clone()).collect()),
        }
    }

    /// The index of the request that a client can invoke at `position`.
    pub(crate) fn find_enabled_request(&self, client: ClientId, position: &ScriptPosition) -> Option<usize> {
        let script = self.get_script(client);
        match *position {
            ScriptPosition::Ready(index) => Some(index),
            ScriptPosition::Waiting(index, _) => Some(index + get_batch(script, index).len())
                .filter(|&next| script.get(next).is_some_and(|request| request.may_cancel)),
            ScriptPosition::Finished | ScriptPosition::Repeating => None,
        }
    }

    pub(crate) fn get_script(&self, client: ClientId) -> &Script {
        &self.clients[client.0 as usize].1
    }
}
