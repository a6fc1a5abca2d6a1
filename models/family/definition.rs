//! The trait that a protocol family implements.

use super::formula::Formula;
use super::invariants::Invariants;
use super::model_config::ModelConfig;
use super::violation_context::ViolationContext;
use crate::expression::StateVariable;
use crate::scenario::{ScenarioDiagnostic, ScenarioFile};
use crate::workload::{Driver, Failure, Measurements, Plan, Simulation, SimulationError, VirtualTime, Workload};
use rpstar_checker::Picture;
use rpstar_checker::faulty::MergeHint;
use rpstar_properties::{Event, History, Property};
use rpstar_protocol::{ClientId, Effect, Effects, Input, Key, Machine, Protocol, RequestId, Safeguards, ServerId};
use serde::Serialize;
use std::hash::Hash;

type AbandonedHint<F> = fn(&<F as Protocol>::Client, &<F as Protocol>::Message) -> bool;

/// Everything that the checker, the simulator and the audit need of a protocol family, beyond its machines.
///
/// Linearizability and the termination of requests are checked for every family. Formatting defaults to `Debug`.
#[allow(unused_variables, reason = "default methods keep their parameter names for the documentation")]
pub trait Family: Protocol<Message: Serialize, Timer: Serialize> {
    // Scenarios

    /// The family's name in error messages.
    const DISPLAY_NAME: &'static str;

    /// The family's own keys in a scenario file. A dot separates a table from its key.
    const SCENARIO_KEYS: &'static [&'static str] = &[];

    /// A validated scenario.
    type Setup: Send + Sync + 'static;

    /// Validates a scenario file whose `protocol` is the one of this family with that name.
    fn parse_scenario(protocol: &str, file: &ScenarioFile) -> Result<Self::Setup, ScenarioDiagnostic>;

    /// The actors, initial states and faults of a scenario, with only `safeguards` enabled.
    fn configure_model(setup: &Self::Setup, safeguards: Safeguards) -> ModelConfig<Self>;

    /// Caveats that a report prints below the scenario's verdict.
    fn list_notes(setup: &Self::Setup) -> Vec<String> {
        Vec::new()
    }

    // Properties

    /// Declares the invariants of the servers' stores. The checker, the simulator and the audit all use this list.
    /// It is also called with no stores, to enumerate them.
    fn check_invariants(config: &Self::Config, stores: &[&Self::Store], invariants: &mut Invariants);

    /// Defines a property other than those invariants and the properties of requests, if it applies to the scenario.
    fn define_property(setup: &Self::Setup, model: &ModelConfig<Self>, property: Property) -> Option<Formula<Self>> {
        None
    }

    /// The variables that a scenario's `[invariants]` can read.
    fn list_state_variables() -> Vec<StateVariable<Self::Store>> {
        Vec::new()
    }

    /// Explains a violation of one of the family's own properties, in a sentence with no final full stop. For a
    /// liveness property, it returns `None` for a state that meets the goal.
    fn explain_violation(context: &ViolationContext<Self>) -> Option<String> {
        None
    }

    // History events

    /// The history of a run that starts from `stores`, and the keys whose initial values are ambiguous.
    fn create_history(config: &Self::Config, stores: &[&Self::Store]) -> (History, Vec<Key>);

    /// The events of a server's step or, with no `input`, of its recovery.
    fn derive_server_events(
        config: &Self::Config,
        id: ServerId,
        input: Option<&Input<Self>>,
        effects: &[Effect<Self>],
    ) -> Vec<Event> {
        Vec::new()
    }

    /// Steps a client, and returns the events other than the invocation and results of requests.
    fn step_client(
        client: &mut Self::Client,
        config: &Self::Config,
        input: Input<Self>,
        effects: &mut Effects<Self>,
    ) -> Vec<Event> {
        client.step(config, input, effects);
        Vec::new()
    }

    /// The events of a change in a client's cached state, over one step or many.
    fn derive_client_state_events(before: &Self::Client, after: &Self::Client) -> Vec<Event> {
        Vec::new()
    }

    /// The events of losing `store`.
    fn derive_loss_events(store: &Self::Store) -> Vec<Event> {
        Vec::new()
    }

    /// The store on which server `id` restarts after losing `lost`, if the family can replace a disk.
    fn create_replacement(config: &Self::Config, id: ServerId, lost: &Self::Store) -> Option<Self::Store> {
        None
    }

    /// The number of records in `store`. A monitor spaces its invariant checks by it.
    fn count_records(store: &Self::Store) -> usize;

    /// The user's request that `message` belongs to.
    fn get_request_id(message: &Self::Message) -> Option<RequestId>;

    // Reduction hints. A wrong one only costs time.

    /// Hints that if `server` ignores `message` now, it always will.
    fn is_dead_at_server(server: &Self::Server, message: &Self::Message) -> bool {
        false
    }

    /// The same hint, for a message that belongs to the open request of `client`.
    fn is_dead_at_client(client: &Self::Client, message: &Self::Message) -> bool {
        false
    }

    /// Hints that a client's message is a query that a server only answers, and that the client will ignore the answer.
    const IS_ABANDONED: Option<AbandonedHint<Self>> = None;

    /// State merging keeps two states of a server apart if this differs.
    fn get_server_merge_key(server: &Self::Server) -> impl Hash {
        Self::store(server)
    }

    /// The same for a client, besides its position in its script.
    fn get_client_merge_key(client: &Self::Client) -> impl Hash {}

    /// How state merging treats `message`.
    fn get_merge_hint(message: &Self::Message) -> MergeHint {
        MergeHint::Pooled
    }

    // Formatting

    /// Every kind of message and timer under `config`, for the coverage report.
    fn list_input_kinds(config: &Self::Config) -> Vec<&'static str> {
        Vec::new()
    }

    /// The kind of `message`.
    fn get_message_kind(message: &Self::Message) -> &'static str {
        "message"
    }

    /// The kind of `timer`.
    fn get_timer_kind(timer: &Self::Timer) -> &'static str {
        "timer"
    }

    /// A server's current role, such as "bucket". A lost server is `None`.
    fn get_server_role(server: Option<&Self::Server>) -> &'static str {
        "server"
    }

    /// The name of `timer` in a trace.
    fn format_timer(timer: &Self::Timer) -> String {
        Self::get_timer_kind(timer).to_owned()
    }

    /// One line for `message`.
    fn format_message(config: &Self::Config, message: &Self::Message) -> String {
        format!("{message:?}")
    }

    /// One line for `message`, if its meaning depends on the query that `recipient` has open.
    fn format_answer(recipient: &Self::Server, message: &Self::Message) -> Option<String> {
        None
    }

    /// A clause that says what `servers` store for `key`. A lost server is `None`.
    fn format_key_state(servers: &[Option<&Self::Server>], key: &Key) -> String {
        format!("the servers do not store that result for {key}")
    }

    /// One line for the state of `server`.
    fn format_server(server: &Self::Server) -> String {
        format!("{:?}", Self::store(server))
    }

    /// One line for the cached state of `client`, if it has any.
    fn format_client(client: &Self::Client) -> Option<String> {
        None
    }

    /// A diagram of one state. A lost server is `None`.
    fn draw_state(servers: &[Option<&Self::Server>], clients: &[&Self::Client]) -> Picture {
        Picture::default()
    }

    // Simulation at scale

    /// The family's own flags of `simulate`.
    const SIMULATION_FLAGS: &'static [&'static str] = &[];

    /// Resolves every setting of a simulation, and builds its initial state. It must be deterministic.
    fn plan_simulation(
        settings: &Simulation,
        safeguards: Safeguards,
    ) -> Result<(Plan<Self>, Workload), SimulationError>;

    /// Runs the phases of a simulation, and checks the family's liveness goals after the faults end.
    fn run_workload(driver: &mut impl Driver<Self>, workload: Workload) -> Result<Measurements, Failure>;

    /// A new client of a simulation.
    fn create_simulated_client(id: ClientId, config: &Self::Config) -> Self::Client;

    /// The duration of `timer` in a simulation.
    fn get_simulated_timeout(timer: &Self::Timer, settings: &Simulation) -> VirtualTime {
        VirtualTime::from_millis(30)
    }

    /// Whether `server` would ignore the multicast `message`, so that the simulator can skip the step.
    fn ignores_multicast(server: &Self::Server, message: &Self::Message) -> bool {
        false
    }

    /// Whether `message` is one that a converged system no longer sends.
    fn is_repair_message(message: &Self::Message) -> bool {
        false
    }

    /// Whether `input` makes `server` start a maintenance round.
    fn starts_round(server: &Self::Server, input: &Input<Self>) -> bool {
        false
    }
}
