//! Implements [`Family`] for the Moulinette.

use super::scenario::{self, Setup};
use super::{explanation, format, properties, simulation, variables};
use crate::expression::StateVariable;
use crate::family::{Family, Formula, Invariants, ModelConfig, ViolationContext};
use crate::scenario::{ScenarioDiagnostic, ScenarioFile};
use crate::workload::{Driver, Failure, Measurements, Plan, Simulation, SimulationError, VirtualTime, Workload};
use rpstar_checker::Picture;
use rpstar_checker::faulty::MergeHint;
use rpstar_properties::moulinette::{self as events, messages};
use rpstar_properties::{Event, History, Property};
use rpstar_protocol::moulinette::{
    Client, Config, Incarnation, Message, Moulinette, ReplacementToken, Report, Server, Span, Store, Timer,
};
use rpstar_protocol::{ClientId, Effect, Effects, Input, Key, RequestId, Safeguard, Safeguards, ServerId};
use std::hash::Hash;

/// More than the restarts of any scenario that a search can finish.
const TOKEN_GAP: u64 = 100;

impl Family for Moulinette {
    const DISPLAY_NAME: &str = "the Moulinette";
    const SCENARIO_KEYS: &[&str] = scenario::KEYS;
    const SIMULATION_FLAGS: &[&str] = simulation::FLAGS;

    type Setup = Setup;

    fn parse_scenario(_: &str, file: &ScenarioFile) -> Result<Setup, ScenarioDiagnostic> {
        Setup::parse(file)
    }

    fn configure_model(setup: &Setup, safeguards: Safeguards) -> ModelConfig<Self> {
        setup.configure_model(safeguards)
    }

    fn list_notes(setup: &Setup) -> Vec<String> {
        setup.list_notes()
    }

    fn check_invariants(config: &Config, stores: &[&Store], invariants: &mut Invariants) {
        properties::check_invariants(config, stores, invariants);
    }

    fn define_property(setup: &Setup, model: &ModelConfig<Self>, property: Property) -> Option<Formula<Self>> {
        properties::define_property(setup, &model.config, property)
    }

    fn list_state_variables() -> Vec<StateVariable<Store>> {
        variables::list_variables()
    }

    fn explain_violation(context: &ViolationContext<Self>) -> Option<String> {
        explanation::explain_violation(context)
    }

    fn create_history(config: &Config, stores: &[&Store]) -> (History, Vec<Key>) {
        properties::create_history(config, stores)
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
        events::step_client(client, config, input, effects)
    }

    fn derive_loss_events(store: &Store) -> Vec<Event> {
        events::derive_loss_events(store)
    }

    fn create_replacement(config: &Config, id: ServerId, lost: &Store) -> Option<Store> {
        // A distinct token after a finished catch-up lets the checker prove that its late supplies have no effect.
        let has_caught_up = !lost.is_catching_up() && lost.incarnations().of(id) > Incarnation::default();
        Some(match config.safeguards.has(Safeguard::LoggedIncarnations) {
            true => Store::replacement(ReplacementToken(lost.boots() + if has_caught_up { TOKEN_GAP } else { 0 })),
            false => Store::replacement_with_incarnation(id, Incarnation(lost.incarnations().of(id).0 + 1)),
        })
    }

    fn count_records(store: &Store) -> usize {
        store.entries().len()
    }

    fn get_request_id(message: &Message) -> Option<RequestId> {
        match message {
            Message::Read(attempt, ..)
            | Message::Report(attempt, _)
            | Message::Write(attempt, ..)
            | Message::Written(attempt, ..)
            | Message::Refused(attempt, _) => Some(attempt.request),
            _ => None,
        }
    }

    /// An answer is for one nonce, which is never reused.
    fn is_dead_at_server(server: &Server, message: &Message) -> bool {
        match message {
            Message::Supply(..) => !server.store().is_catching_up(),
            Message::Answer(..) | Message::Volunteer(..) => true,
            Message::Appoint(..) => !server.is_leader(),
            Message::Vouch(nonce, ..)
            | Message::Taken(nonce, ..)
            | Message::Announced(nonce, ..)
            | Message::Inspected { nonce, .. } => !server.is_polling(*nonce),
            _ => false,
        }
    }

    fn is_dead_at_client(client: &Client, message: &Message) -> bool {
        matches!(message, Message::Report(id, Report { span: Span::Key(_) | Span::Keys(_), .. }) if !client.is_reading(*id))
    }

    const IS_ABANDONED: Option<fn(&Client, &Message) -> bool> = Some(
        |client, message| matches!(message, Message::Read(id, Span::Key(_) | Span::Keys(_), _, None) if !client.is_reading(*id)),
    );

    fn get_server_merge_key(server: &Server) -> impl Hash {
        server.get_core()
    }

    fn get_client_merge_key(client: &Client) -> impl Hash {
        client.get_core()
    }

    /// Replies from different runs could form a quorum that no single run has.
    fn get_merge_hint(message: &Message) -> MergeHint {
        match message {
            Message::Report(..)
            | Message::Written(..)
            | Message::Vouch(..)
            | Message::Supply(..)
            | Message::Announced(..)
            | Message::Inspected { .. } => MergeHint::Separate,
            _ => MergeHint::Pooled,
        }
    }

    fn list_input_kinds(_: &Config) -> Vec<&'static str> {
        format::KINDS.into()
    }

    fn get_message_kind(message: &Message) -> &'static str {
        format::get_message_kind(message)
    }

    fn get_timer_kind(timer: &Timer) -> &'static str {
        format::get_timer_kind(*timer)
    }

    fn get_server_role(_: Option<&Server>) -> &'static str {
        "CL"
    }

    fn format_message(_: &Config, message: &Message) -> String {
        format::format_message(message)
    }

    fn format_answer(recipient: &Server, message: &Message) -> Option<String> {
        format::format_census_answer(recipient, message)
    }

    fn format_key_state(servers: &[Option<&Server>], key: &Key) -> String {
        explanation::format_key_state(servers, key)
    }

    fn format_server(server: &Server) -> String {
        format::format_server(server)
    }

    fn draw_state(servers: &[Option<&Server>], _: &[&Client]) -> Picture {
        format::draw_table(servers)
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

    fn create_simulated_client(_: ClientId, _: &Config) -> Client {
        Client::default()
    }

    fn get_simulated_timeout(timer: &Timer, _: &Simulation) -> VirtualTime {
        simulation::get_timeout(timer)
    }

    fn is_repair_message(message: &Message) -> bool {
        messages::moves_copies(message)
    }

    fn starts_round(server: &Server, input: &Input<Self>) -> bool {
        let is_appointed = matches!(input, Input::Message(_, Message::Appoint(..))) && !server.is_leader();
        is_appointed || matches!(input, Input::Timer(Timer::Pause))
    }
}
