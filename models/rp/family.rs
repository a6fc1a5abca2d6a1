//! Implements [`Family`] for RP\*.

use super::scenario::{self, Setup};
use super::{explanation, format, picture, properties, simulation, variables};
use crate::expression::StateVariable;
use crate::family::{Family, Formula, Invariants, ModelConfig, ViolationContext};
use crate::scenario::{ScenarioDiagnostic, ScenarioFile};
use crate::workload::{Driver, Failure, Measurements, Plan, Simulation, SimulationError, VirtualTime, Workload};
use rpstar_checker::Picture;
use rpstar_checker::faulty::MergeHint;
use rpstar_properties::rp::{self as events, File, messages};
use rpstar_properties::{Event, History, Property};
use rpstar_protocol::rp::{Answer, Client, Config, Message, Reply, Rp, Server, Store, Timer};
use rpstar_protocol::{ClientId, Effect, Effects, Input, Key, Machine, RequestId, Safeguards, ServerId};
use std::hash::Hash;

impl Family for Rp {
    const DISPLAY_NAME: &str = "RP*";
    const SCENARIO_KEYS: &[&str] = scenario::KEYS;
    const SIMULATION_FLAGS: &[&str] = simulation::FLAGS;

    type Setup = Setup;

    fn parse_scenario(protocol: &str, file: &ScenarioFile) -> Result<Setup, ScenarioDiagnostic> {
        Setup::parse(protocol, file)
    }

    fn configure_model(setup: &Setup, safeguards: Safeguards) -> ModelConfig<Self> {
        setup.configure_model(safeguards)
    }

    fn check_invariants(config: &Config, stores: &[&Store], invariants: &mut Invariants) {
        properties::check_invariants(config, stores, invariants);
    }

    fn define_property(setup: &Setup, model: &ModelConfig<Self>, property: Property) -> Option<Formula<Self>> {
        properties::define_property(setup, model, property)
    }

    fn list_state_variables() -> Vec<StateVariable<Store>> {
        variables::list_variables()
    }

    fn explain_violation(context: &ViolationContext<Self>) -> Option<String> {
        explanation::explain_violation(context)
    }

    fn create_history(_: &Config, stores: &[&Store]) -> (History, Vec<Key>) {
        (properties::create_history(stores), Vec::new())
    }

    fn derive_server_events(
        config: &Config,
        id: ServerId,
        input: Option<&Input<Self>>,
        effects: &[Effect<Self>],
    ) -> Vec<Event> {
        events::derive_server_events(config, id, input, effects)
    }

    fn step_client(
        client: &mut Client,
        config: &Config,
        input: Input<Self>,
        effects: &mut Effects<Self>,
    ) -> Vec<Event> {
        client.step(config, input, effects);
        events::derive_client_events(config, effects)
    }

    fn derive_client_state_events(before: &Client, after: &Client) -> Vec<Event> {
        events::derive_image_events(before.image(), after.image())
    }

    fn count_records(store: &Store) -> usize {
        simulation::count_records(store)
    }

    fn get_request_id(message: &Message) -> Option<RequestId> {
        match message {
            Message::Request(request) => Some(request.id),
            Message::Reply(reply) => Some(reply.id),
            _ => None,
        }
    }

    /// Where no node is given up. A spare may still become the node that a message is for, and a node may offer a split
    /// to a server again.
    fn is_dead_at_server(server: &Server, message: &Message) -> bool {
        match message {
            _ if server.store().node().is_none() => false,
            Message::Request(_) => server.ignores(message),
            _ => *message != Message::InUse,
        }
    }

    fn is_dead_at_client(_: &Client, message: &Message) -> bool {
        matches!(message, Message::Reply(Reply { answer: Answer::Page(_), .. }))
    }

    fn get_server_merge_key(server: &Server) -> impl Hash {
        server.get_core()
    }

    fn get_merge_hint(message: &Message) -> MergeHint {
        match message {
            // The merge key omits the outbox, so until it is installed its chunks keep different ones apart.
            Message::Chunk(_) => MergeHint::Separate,
            // A late offer reserves the spare again.
            Message::Abort(_) => MergeHint::Undo,
            _ => MergeHint::Pooled,
        }
    }

    fn list_input_kinds(config: &Config) -> Vec<&'static str> {
        format::list_input_kinds(config.variant)
    }

    fn get_message_kind(message: &Message) -> &'static str {
        format::get_message_kind(message)
    }

    fn get_timer_kind(timer: &Timer) -> &'static str {
        format::get_timer_kind(*timer)
    }

    fn get_server_role(server: Option<&Server>) -> &'static str {
        server.map_or("server", |server| format::get_role(server.store().node()))
    }

    fn format_message(config: &Config, message: &Message) -> String {
        format::format_message(config.variant, message)
    }

    fn format_key_state(servers: &[Option<&Server>], key: &Key) -> String {
        explanation::format_key_state(servers, key)
    }

    fn format_server(server: &Server) -> String {
        format::format_store(server.store())
    }

    fn format_client(client: &Client) -> Option<String> {
        let image = format::format_image(client.image());
        (!image.is_empty()).then(|| format!("image {image}"))
    }

    fn draw_state(servers: &[Option<&Server>], clients: &[&Client]) -> Picture {
        picture::draw_file(&File::new(servers.iter().flatten().map(|server| server.store())), clients)
    }

    fn plan_simulation(
        settings: &Simulation,
        safeguards: Safeguards,
    ) -> Result<(Plan<Self>, Workload), SimulationError> {
        simulation::plan_simulation(settings, safeguards)
    }

    fn run_workload(driver: &mut impl Driver<Self>, workload: Workload) -> Result<Measurements, Failure> {
        simulation::run_workload(driver, workload)
    }

    fn create_simulated_client(id: ClientId, config: &Config) -> Client {
        Client::new(id, config)
    }

    fn get_simulated_timeout(timer: &Timer, settings: &Simulation) -> VirtualTime {
        simulation::get_timeout(timer, settings)
    }

    #[inline]
    fn ignores_multicast(server: &Server, message: &Message) -> bool {
        server.ignores(message)
    }

    fn is_repair_message(message: &Message) -> bool {
        messages::is_addressing_error(message)
    }
}
