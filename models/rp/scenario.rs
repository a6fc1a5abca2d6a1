//! Parses an RP\* scenario, and configures its model.

use crate::cluster::{Cluster, Stalled};
use crate::family::{ModelConfig, Placements};
use crate::scenario::{
    CommonError, MAX_LIMIT, ScenarioDiagnostic, ScenarioFile, Script, Spanned, SpannedScript, parse_integer, parse_key,
    remove_spans,
};
use rpstar_checker::faulty::Faults;
use rpstar_properties::rp::File;
use rpstar_properties::{Event, History};
use rpstar_protocol::rp::{
    Attempt, Change, Client, Clock, Config, HandOverId, Iam, Limits, Message, Node, Rp, Server, Store, Variant,
};
use rpstar_protocol::{
    ClientId, Key, Operation, Outcome, Protocol, ProtocolName, Range, Record, Safeguards, ServerId, Termination, Value,
    Write, WriteKind,
};
use std::sync::Arc;

pub const KEYS: &[&str] = &[
    "bucket_capacity",
    "index_capacity",
    "termination",
    "multicast_ranges",
    "tickets",
    "keeps_asking",
    "preload",
    "preload_capacity",
    "remove_nodes",
    "retired_nodes",
    "reserved_nodes",
    "limits.bucket_bytes",
    "limits.hard_cap",
    "limits.hard_cap_bytes",
    "limits.page_records",
    "limits.page_bytes",
    "limits.chunk_items",
    "limits.window",
    "limits.callers",
    "limits.iams",
];

const MAX_PRELOADED_KEYS: usize = 1024;
const DEFAULT_CAPACITY: usize = 2;
const TERMINATIONS: [(&str, Termination); 2] =
    [("deterministic", Termination::Deterministic), ("probabilistic", Termination::Probabilistic)];

#[derive(Debug, thiserror::Error)]
enum SetupError {
    #[error("`{0}` is preloaded twice")]
    PreloadedTwice(Key),
    #[error("the file is full before `{0}` is preloaded: it needs more `servers`")]
    PreloadFull(Key),
    #[error("cannot preload this key: {0}")]
    PreloadStalled(Stalled),
    #[error("server {0} cannot retire, because the other servers cannot hold its node")]
    CannotRetire(ServerId),
    #[error("server {0} cannot be reserved, because it is not a free spare")]
    CannotReserve(ServerId),
    #[error("with `keeps_asking`, each script must end with a `get`")]
    RepeatedRequestIsNotGet,
}

/// A new file, with a client that has no ticket yet.
pub fn create_cluster(config: &Config) -> Cluster<Rp> {
    let stores = (0..config.servers).map(|id| Store::initial(ServerId(id))).collect();
    Cluster::new(config.clone(), stores, Client::new(Cluster::<Rp>::CLIENT, config))
}

/// A validated RP\* scenario.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The file's configuration.
    pub config: Config,
    /// Each server's store, after the preload.
    pub stores: Vec<Store>,
    /// The preloaded records.
    pub records: Vec<Record>,
    /// The ticket that clients start with. Without one, they request it.
    pub ticket: Option<Clock>,
    /// Each client's script.
    pub scripts: Vec<Script>,
    /// Whether each client repeats its last request for ever.
    pub repeats_last_request: bool,
    /// The servers that the operator removes, each at any moment.
    pub removed_ids: Vec<ServerId>,
    /// The network and the fault budgets.
    pub faults: Faults,
}

impl Setup {
    pub(super) fn parse(protocol: &str, file: &ScenarioFile) -> Result<Self, ScenarioDiagnostic> {
        let variant = protocol.parse().ok().and_then(ProtocolName::variant).expect("only RP* variants are registered");
        if variant != Variant::S {
            file.reject_keys(&["index_capacity", "multicast_ranges"], "rp-s")?;
        }
        let limits = parse_limits(file)?;
        let mut config = Config {
            multicast_ranges: file.get_value("multicast_ranges")?.unwrap_or(false),
            ..Config::new(variant, file.get_server_count()? as u32, parse_preload_limits(file, limits)?)
        };
        let has_ticket =
            file.get_choice("tickets", "ticket mode", &[("held", true), ("asked", false)])?.unwrap_or(true);
        let repeats_last_request = file.get_value("keeps_asking")?.unwrap_or(false);
        let scripts = parse_scripts(file, repeats_last_request)?;
        let faults = file.get_faults()?;
        let (mut cluster, records) = preload_records(file, &config)?;
        retire_servers(file, &mut cluster, &mut config)?;
        reserve_spares(file, &mut cluster, &config)?;
        config.limits = limits;
        let removed_ids = parse_servers(file, "remove_nodes", &config)?.iter().map(|id| *id.get_ref()).collect();
        let ticket = has_ticket.then(|| cluster.client().clock());
        Ok(Self {
            config,
            stores: cluster.stores().to_vec(),
            records,
            ticket,
            scripts,
            repeats_last_request,
            removed_ids,
            faults,
        })
    }

    /// Whether a server may give up its node.
    pub(super) fn can_vacate(&self) -> bool {
        let is_delete = |operation: &Operation| matches!(operation, Operation::Write(write) if write.value().is_none());
        let has_delete = self.scripts.iter().flatten().any(|request| is_delete(&request.operation));
        !self.removed_ids.is_empty() || has_delete && self.stores.len() > 1
    }

    /// Whether it changes a limit on the size of a message.
    pub(super) fn limits_messages(&self) -> bool {
        let get_message_limits = |limits: Limits| (limits.page, limits.chunk, limits.window, limits.iams);
        get_message_limits(self.config.limits) != get_message_limits(Limits::new(DEFAULT_CAPACITY, DEFAULT_CAPACITY))
    }

    pub(super) fn configure_model(&self, safeguards: Safeguards) -> ModelConfig<Rp> {
        let config = Config { safeguards, ..self.config.clone() };
        let create_client = |id| match self.ticket {
            Some(clock) => Client::with_ticket(ClientId(id), &config, clock),
            None => Client::new(ClientId(id), &config),
        };
        let clients = (0..).map(create_client).zip(self.scripts.iter().cloned()).collect();
        let mut history = History::of_file(self.records.iter().cloned());
        let file = File::new(&self.stores);
        for (address, node) in file.nodes() {
            history.record(&Event::NodeCreated(Iam::new(address, compute_initial_range(&file, address, node))));
        }
        file.list_known_entries().for_each(|entry| _ = history.record(&Event::NodeCreated(entry)));
        // Any other message may be for a node that the server has yet to become.
        let is_dead: fn(&Server, &Message) -> bool = |_, message| matches!(message, Message::Installed(_));
        let removed_ids = self.removed_ids.clone();
        let get_command = move |id, server: &Server| {
            (removed_ids.contains(&id) && !server.store().is_leaving).then_some(Message::Leave)
        };
        ModelConfig {
            operator: (!self.removed_ids.is_empty()).then(|| Arc::new(get_command) as _),
            is_dead_at_server: self.can_vacate().then_some(is_dead),
            repeats_last_request: self.repeats_last_request,
            ..ModelConfig::new(config, Placements::from_stores(self.stores.clone()), clients, history, self.faults)
        }
    }
}

/// A preloaded node was created with its current range and the ranges of all nodes that were split from it.
fn compute_initial_range(file: &File, id: ServerId, node: &Node) -> Range {
    let descendants = file.nodes().filter(|(_, other)| {
        other.header.level == node.header.level
            && other.origin.is_some_and(|origin| origin.source == id)
            && other.header.range.low > node.header.range.low
    });
    let high = descendants.map(|(id, other)| compute_initial_range(file, id, other).high).max();
    Range::new(&node.header.range.low, high.as_ref().unwrap_or(&node.header.range.high))
}

fn parse_scripts(file: &ScenarioFile, repeats_last_request: bool) -> Result<Vec<Script>, ScenarioDiagnostic> {
    let scripts =
        file.get_scripts(file.get_choice("termination", "termination", &TERMINATIONS)?.unwrap_or_default())?;
    if scripts.iter().all(|script| script.get_ref().is_empty()) {
        return Err(file.diagnose_key("clients", CommonError::NoRequests));
    }
    let cannot_repeat = |script: &&SpannedScript| {
        script.get_ref().last().is_some_and(|request| !matches!(request.get_ref().operation, Operation::Get(_)))
    };
    match scripts.iter().find(cannot_repeat).filter(|_| repeats_last_request) {
        Some(script) => Err(ScenarioDiagnostic::at(SetupError::RepeatedRequestIsNotGet, script)),
        None => Ok(remove_spans(scripts)),
    }
}

fn parse_limits(file: &ScenarioFile) -> Result<Limits, ScenarioDiagnostic> {
    let capacity = file.get_integer("bucket_capacity", 1..=MAX_LIMIT)?.unwrap_or(DEFAULT_CAPACITY);
    let index_capacity = file.get_integer("index_capacity", 2..=MAX_LIMIT)?.unwrap_or(DEFAULT_CAPACITY);
    let mut limits = Limits::new(capacity, index_capacity);
    let overrides = [
        ("limits.bucket_bytes", 1, &mut limits.bucket.bytes),
        ("limits.hard_cap", capacity + 1, &mut limits.hard_cap.items),
        ("limits.hard_cap_bytes", 1, &mut limits.hard_cap.bytes),
        ("limits.page_records", 1, &mut limits.page.items),
        ("limits.page_bytes", 1, &mut limits.page.bytes),
        ("limits.chunk_items", 1, &mut limits.chunk.items),
        ("limits.window", 1, &mut limits.window),
        ("limits.callers", 1, &mut limits.callers),
        ("limits.iams", 1, &mut limits.iams),
    ];
    for (path, min, limit) in overrides {
        *limit = file.get_integer(path, min..=MAX_LIMIT)?.unwrap_or(*limit);
    }
    Ok(limits)
}

/// The limits before the operator changed the capacity.
fn parse_preload_limits(file: &ScenarioFile, mut limits: Limits) -> Result<Limits, ScenarioDiagnostic> {
    if let Some(capacity) = file.get_integer("preload_capacity", 1..=MAX_LIMIT)? {
        limits.bucket.items = capacity;
        limits.hard_cap.items = Limits::new(capacity, limits.index_entries).hard_cap.items;
    }
    Ok(limits)
}

fn preload_records(file: &ScenarioFile, config: &Config) -> Result<(Cluster<Rp>, Vec<Record>), ScenarioDiagnostic> {
    let mut cluster = create_cluster(config);
    let mut records = Vec::new();
    for text in file.get_list::<String>("preload", MAX_PRELOADED_KEYS, "preloaded keys")?.unwrap_or_default() {
        let key = parse_key(text.get_ref()).map_err(|error| ScenarioDiagnostic::at(error, &text))?;
        let value = Value::from("0");
        let write = Write { key: key.clone(), kind: WriteKind::Insert(value.clone()) };
        let inserted = match cluster.run_request(Operation::Write(write)).map(|response| response.outcome) {
            Ok(Outcome::Done) => Ok((key, value)),
            Ok(Outcome::Present) => Err(SetupError::PreloadedTwice(key)),
            Ok(_) => Err(SetupError::PreloadFull(key)),
            Err(stalled) => Err(SetupError::PreloadStalled(stalled)),
        };
        records.push(inserted.map_err(|error| ScenarioDiagnostic::at(error, &text))?);
    }
    Ok((cluster, records))
}

fn parse_servers(
    file: &ScenarioFile,
    path: &'static str,
    config: &Config,
) -> Result<Vec<Spanned<ServerId>>, ScenarioDiagnostic> {
    let count = config.servers as usize;
    let parse_id =
        |id: &Spanned<i64>| Ok(Spanned::new(id.span(), ServerId(parse_integer(path, id, 0..=count - 1)? as u32)));
    file.get_list(path, count, "servers")?.iter().flatten().map(parse_id).collect()
}

/// Lets each server of `retired_nodes` leave, with no faults, as `remove-node` does.
fn retire_servers(
    file: &ScenarioFile,
    cluster: &mut Cluster<Rp>,
    config: &mut Config,
) -> Result<(), ScenarioDiagnostic> {
    for listed in parse_servers(file, "retired_nodes", config)? {
        let id = *listed.get_ref();
        cluster.stop_server(id).is_leaving = true;
        cluster.start_server(id);
        if cluster.run_until_idle().is_err() || !cluster.stores()[id.index()].is_free() {
            return Err(ScenarioDiagnostic::at(SetupError::CannotRetire(id), &listed));
        }
        config.retired.insert(id);
        cluster.reconfigure(config.clone());
    }
    Ok(())
}

/// Reserves each server of `reserved_nodes` for a hand-over of a retired server, as a late offer does.
fn reserve_spares(file: &ScenarioFile, cluster: &mut Cluster<Rp>, config: &Config) -> Result<(), ScenarioDiagnostic> {
    for listed in parse_servers(file, "reserved_nodes", config)? {
        let missing = || CommonError::Requires { key: "reserved_nodes", requirement: "`retired_nodes`" };
        let source = *config.retired.first().ok_or_else(|| ScenarioDiagnostic::at(missing(), &listed))?;
        let id = *listed.get_ref();
        let store = cluster.stop_server(id);
        if !store.is_free() || store.is_leaving {
            return Err(ScenarioDiagnostic::at(SetupError::CannotReserve(id), &listed));
        }
        Rp::apply(store, &Change::Reserve(HandOverId { source, attempt: Attempt::default() }));
    }
    Ok(())
}
