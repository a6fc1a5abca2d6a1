//! A user's protocol as a model: for `check`, `replay`, `explore` and `simulate`.

use super::context::ClusterConfig;
use super::protocol::{Adapter, ClientMachine, KeyValueProtocol};
use rpstar_checker::faulty::Faults;
use rpstar_checker::{Picture, Tile};
use rpstar_models::expression::{FieldReader, StateVariable};
use rpstar_models::family::{Invariants, ModelConfig, Placements};
use rpstar_models::scenario::{CommonError, ScenarioDiagnostic, ScenarioFile, Script, remove_spans};
use rpstar_models::workload::{
    Driver, Failure, MAX_KEYS, Measurements, Plan, REQUESTS_PER_KEY, SettingResolver, Simulation, SimulationError,
    SystemSize, VirtualTime, Workload,
};
use rpstar_models::{Family, escape_text};
use rpstar_properties::{History, Property};
use rpstar_protocol::{ClientId, Key, Protocol, ProtocolName, RequestId, Safeguards, Termination};
use std::collections::BTreeSet;

const MAX_SIMULATED_SERVERS: u32 = 64;
const MEASURED_GETS: u64 = 200;

pub struct Setup {
    config: ClusterConfig,
    scripts: Vec<Script>,
    faults: Faults,
}

fn create_stores<K: KeyValueProtocol>(config: &ClusterConfig) -> Vec<K::Store> {
    vec![K::Store::default(); config.server_count as usize]
}

impl<K: KeyValueProtocol> Family for Adapter<K> {
    const DISPLAY_NAME: &'static str = K::NAMES[0];

    type Setup = Setup;

    fn parse_scenario(protocol: &str, file: &ScenarioFile) -> Result<Setup, ScenarioDiagnostic> {
        let protocol = ProtocolName::create_custom(protocol).map_err(|error| file.diagnose_key("protocol", error))?;
        let config = ClusterConfig { protocol, server_count: file.get_server_count()? as u32 };
        let scripts = remove_spans(file.get_scripts(Termination::Deterministic)?);
        if scripts.iter().all(Vec::is_empty) {
            return Err(file.diagnose_key("clients", CommonError::NoRequests));
        }
        Ok(Setup { config, scripts, faults: file.get_faults()? })
    }

    fn configure_model(Setup { config, scripts, faults }: &Setup, _: Safeguards) -> ModelConfig<Self> {
        let clients = (0..).map(|id| ClientMachine::new(ClientId(id))).zip(scripts.iter().cloned()).collect();
        let placements = Placements::from_stores(create_stores::<K>(config));
        ModelConfig::new(*config, placements, clients, History::of_file([]), *faults)
    }

    fn check_invariants(_: &ClusterConfig, stores: &[&K::Store], invariants: &mut Invariants) {
        invariants.check_keys(Property::NoLostWrite, |history| {
            history.find_lost_write(|key, value| stores.iter().any(|store| K::get_value(store, key).as_ref() == value))
        });
    }

    fn list_state_variables() -> Vec<StateVariable<K::Store>> {
        let fields = vec![("records", FieldReader::Records(|store| K::list_records(store).collect()))];
        vec![StateVariable { name: "servers", includes: |_| true, fields }]
    }

    /// A key on which the servers disagree is ambiguous, because only the protocol knows which value a read returns.
    fn create_history(_: &ClusterConfig, stores: &[&K::Store]) -> (History, Vec<Key>) {
        let records = BTreeSet::from_iter(stores.iter().flat_map(|store| K::list_records(store)));
        let is_everywhere =
            |(key, value): &_| stores.iter().all(|store| K::get_value(store, key).as_ref() == Some(value));
        let (agreed, disputed): (Vec<_>, Vec<_>) = records.into_iter().partition(is_everywhere);
        (History::of_file(agreed), disputed.into_iter().map(|(key, _)| key).collect())
    }

    fn count_records(store: &K::Store) -> usize {
        K::list_records(store).count()
    }

    fn get_request_id(message: &K::Message) -> Option<RequestId> {
        K::get_request_id(message)
    }

    fn format_message(_: &ClusterConfig, message: &K::Message) -> String {
        escape_text(&K::format_message(message))
    }

    fn format_timer(timer: &K::Timer) -> String {
        escape_text(&format!("timer {timer:?}"))
    }

    fn format_key_state(servers: &[Option<&Self::Server>], key: &Key) -> String {
        let format_value = |(id, server): (usize, &Option<&Self::Server>)| {
            K::get_value(Self::store((*server)?), key).map(|value| format!("server {id} stores {key} = {value}"))
        };
        let values = Vec::from_iter(servers.iter().enumerate().filter_map(format_value));
        if values.is_empty() { format!("no server stores {key}") } else { values.join(", and ") }
    }

    fn format_server(server: &Self::Server) -> String {
        escape_text(&K::format_store(Self::store(server)))
    }

    fn draw_state(servers: &[Option<&Self::Server>], _: &[&Self::Client]) -> Picture {
        let draw_tile = |(id, server): (usize, &Option<&Self::Server>)| Tile {
            title: format!("server {id}"),
            lines: server.iter().map(|server| Self::format_server(server)).collect(),
            columns: id..id + 1,
            ..Tile::default()
        };
        Picture { tiles: servers.iter().enumerate().map(draw_tile).collect(), axis: Vec::new() }
    }

    fn plan_simulation(settings: &Simulation, _: Safeguards) -> Result<(Plan<Self>, Workload), SimulationError> {
        let mut resolver = SettingResolver::new(settings);
        let keys = resolver.resolve_count("keys", settings.keys, 1..=MAX_KEYS, 10_000, 8..=60)?;
        let server_count = resolver.resolve_count("servers", settings.servers, 1..=MAX_SIMULATED_SERVERS, 3, 1..=5)?;
        let clients = resolver.resolve_clients()?;
        let faults = resolver.resolve_faults(0)?;
        let workload = Workload::new(resolver.rng.fork(), true);
        let config = ClusterConfig { protocol: settings.protocol, server_count };
        let requests = u64::from(keys) * u64::from(if faults.has_faults() { REQUESTS_PER_KEY } else { 1 });
        let size = SystemSize { keys, clients, requests };
        let stores = create_stores::<K>(&config);
        Ok((Plan { config, stores, history: History::of_file([]), size, faults, rng: resolver.rng }, workload))
    }

    fn run_workload(driver: &mut impl Driver<Self>, mut workload: Workload) -> Result<Measurements, Failure> {
        let SystemSize { clients, requests, .. } = driver.size();
        let has_faults = driver.faults().has_faults();
        let clients = driver.add_clients(clients);
        driver
            .run_requests(&clients, requests, &mut |history| workload.generate_load_operation(history, has_faults))?;
        driver.end_faults()?;
        let load_messages = driver.counters().messages;
        let reader = driver.add_clients(1);
        driver.run_requests(&reader, MEASURED_GETS, &mut |_| workload.generate_get())?;
        driver.check_invariants()?;
        Ok(Measurements {
            messages_per_insert: load_messages as f64 / requests as f64,
            messages_per_search: (driver.counters().messages - load_messages) as f64 / MEASURED_GETS as f64,
            details: serde_json::json!({}),
            summary: Vec::new(),
        })
    }

    fn create_simulated_client(id: ClientId, _: &ClusterConfig) -> Self::Client {
        ClientMachine::new(id)
    }

    fn get_simulated_timeout(timer: &K::Timer, _: &Simulation) -> VirtualTime {
        K::get_timeout(timer).into()
    }
}
