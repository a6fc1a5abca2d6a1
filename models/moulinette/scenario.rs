//! Parses a Moulinette scenario, and configures its model.

use super::placements::{InitialEntry, parse_placements};
use super::predicates::test_table;
use crate::family::{ActorState, Family, ModelConfig, Operator, Placements};
use crate::scenario::{
    CommonError, MAX_LIMIT, ScenarioDiagnostic, ScenarioFile, Script, Spanned, parse_choice, parse_integer,
    remove_spans,
};
use rpstar_checker::faulty::{Faults, Network};
use rpstar_properties::moulinette::{CopyHistory, TermCount};
use rpstar_properties::{History, Property};
use rpstar_protocol::moulinette::{
    Client, Command, Config, Incarnation, Leadership, Message, Moulinette, Phase, ReplacementToken, Round, Server,
    Store, Timer,
};
use rpstar_protocol::{Operation, Safeguard, Safeguards, ServerId, Termination, Write, WriteKind};
use std::collections::BTreeSet;
use std::sync::Arc;

pub const KEYS: &[&str] = &[
    "redundancy",
    "elections",
    "leaders",
    "repeat",
    "rounds",
    "sample",
    "neighbours",
    "pauses",
    "digests",
    "narrow_reads",
    "rounds_down",
    "settles",
    "replace",
    "recover",
    "add_nodes",
    "remove_nodes",
    "max_copies",
    "copies",
    "stale",
    "revoked",
    "stubs",
    "limits.page_records",
    "limits.page_bytes",
    "limits.releases",
    "limits.patience",
    "faults.lost_servers",
    "faults.obey_status",
    "faults.clock_goes_back",
];

const MAX_ROUNDS: usize = 64;
const DEFAULT_REDUNDANCY: usize = 2;
/// The source's rounds.
const DEFAULT_ROUNDS: [Round; 3] = [Round::Redundancy, Round::Dedup, Round::Balance];
const ROUNDS: [(&str, Round); 4] = [
    ("dedup", Round::Dedup),
    ("balance", Round::Balance),
    ("redundancy", Round::Redundancy),
    ("collect", Round::Collect),
];

#[derive(Debug, thiserror::Error)]
enum SetupError {
    #[error("leaders are either elected or appointed: omit `elections` or `leaders`")]
    ElectedAndAppointed,
    #[error(
        "endless rounds would fill the unreliable network without bound: give `elections` a budget, or name `leaders` that do not `repeat`"
    )]
    EndlessAndUnreliable,
    #[error("a conditional put needs consensus, which the Moulinette lacks: use `put`")]
    ConditionalWrite,
    #[error("`remove_nodes` leaves {remaining} CLs, but `redundancy` is {redundancy}")]
    TooFewRemaining { remaining: usize, redundancy: usize },
}

/// A validated Moulinette scenario.
#[derive(Clone)]
pub struct Setup {
    /// The table's configuration.
    pub config: Config,
    /// The CLs' stores in each initial state.
    pub placements: Placements<Moulinette>,
    pub(super) entries: Vec<InitialEntry>,
    /// The bound of `copies-bounded`.
    pub max_copies: Option<usize>,
    /// Each client's script.
    pub scripts: Vec<Script>,
    /// Whether elections or rounds repeat for ever.
    pub is_endless: bool,
    /// Whether the rounds must make the table converge.
    pub must_converge: bool,
    /// Whether a lost CL is replaced immediately.
    pub replaces_lost_stores: bool,
    /// Whether the operator accepts every loss, at any moment after it.
    pub accepts_loss: bool,
    /// The number of CLs that join. They have the highest ids.
    pub added_count: usize,
    /// The CLs that the operator removes, each at any moment.
    pub removed_ids: BTreeSet<ServerId>,
    /// Whether a disk is lost only while `status` says that one can be.
    pub obeys_status: bool,
    /// Whether each replacement happens at an earlier wall-clock time than the last.
    pub clock_goes_back: bool,
    /// The network, and the budgets of faults and of elections.
    pub faults: Faults,
}

impl Setup {
    pub(super) fn parse(file: &ScenarioFile) -> Result<Self, ScenarioDiagnostic> {
        let mut config = parse_config(file)?;
        let scripts = parse_scripts(file)?;
        let is_endless = match &config.leadership {
            Leadership::Elected => !file.contains_key("elections"),
            Leadership::Appointed { repeat, .. } => *repeat,
        };
        let faults = Faults {
            budgeted_timeouts: file.get_budget("elections")?,
            losses: file.get_integer("faults.lost_servers", 0..=config.servers as usize)?.unwrap_or(0) as u8,
            ..file.get_faults()?
        };
        if is_endless && faults.network == Network::Unreliable {
            return Err(file.diagnose_key("faults.network", SetupError::EndlessAndUnreliable));
        }
        let replaces_lost_stores = file.get_value("replace")?.unwrap_or(false);
        let accepts_loss = file.get_value("recover")?.unwrap_or(false);
        if replaces_lost_stores && (faults.losses == 0 || config.redundancy == 1 && !accepts_loss) {
            let requirement = "`lost_servers`, and a `redundancy` above 1 or `recover`";
            return Err(file.diagnose_key("replace", CommonError::Requires { key: "replace", requirement }));
        }
        let added_count = file.get_integer("add_nodes", 0..=config.servers as usize - config.redundancy)?.unwrap_or(0);
        let removed_ids = parse_removed_ids(file, &config)?;
        let (placements, entries) = parse_placements(file, &config, !scripts.is_empty(), added_count)?;
        // Endless rounds start in idle states, and only a pause lets the previous round finish first.
        config.pauses = file.get_value("pauses")?.unwrap_or(is_endless);
        let must_converge = file.get_value("settles")?.unwrap_or(is_endless);
        Ok(Self {
            max_copies: file.get_integer("max_copies", 1..=config.servers as usize)?,
            obeys_status: file.get_value("faults.obey_status")?.unwrap_or(false),
            clock_goes_back: file.get_value("faults.clock_goes_back")?.unwrap_or(false),
            config,
            placements,
            entries,
            scripts,
            is_endless,
            must_converge,
            replaces_lost_stores,
            accepts_loss,
            added_count,
            removed_ids,
            faults,
        })
    }

    pub(super) fn changes_membership(&self) -> bool {
        self.added_count > 0 || !self.removed_ids.is_empty()
    }

    /// Whether `entry` may be deleted and collected.
    pub(super) fn may_purge(&self, entry: &InitialEntry) -> bool {
        let deletion = Operation::Write(Write { key: entry.key.clone(), kind: WriteKind::Delete });
        self.config.rounds.contains(&Round::Collect)
            && (entry.is_revoked || self.scripts.iter().flatten().any(|request| request.operation == deletion))
    }

    /// The commands of `remove-node` and `recover`, each from the moment at which its CL would act on it.
    fn create_operator(&self) -> Option<Operator<Moulinette>> {
        let Self { accepts_loss, removed_ids, config, .. } = self.clone();
        let is_needed = accepts_loss || !removed_ids.is_empty();
        let get_command = move |id, server: &Server| {
            let store = server.store();
            let command = match store.phase() {
                Phase::CatchingUp if accepts_loss && !server.is_loss_accepted() => {
                    Command::AcceptLoss(ReplacementToken(store.boots()))
                }
                Phase::Serving if accepts_loss && !store.lost_keys().is_empty() => {
                    Command::Clear(store.lost_keys().iter().cloned().collect())
                }
                _ if removed_ids.contains(&id) && server.can_leave(&config) => Command::Leave,
                _ => return None,
            };
            Some(Message::Command(command))
        };
        is_needed.then(|| Arc::new(get_command) as _)
    }

    /// Says where the scenario loses more disks than its copies tolerate.
    pub(super) fn list_notes(&self) -> Vec<String> {
        let redundancy = self.config.redundancy;
        let loss_count = usize::from(self.faults.losses);
        if self.accepts_loss {
            return Vec::new();
        } else if loss_count >= redundancy && !self.obeys_status {
            let tolerated_count = redundancy - 1;
            return vec![format!(
                "lost_servers = {loss_count} exceeds what redundancy = {redundancy} tolerates, which is {tolerated_count}"
            )];
        }
        let is_at_risk =
            |entry: &&InitialEntry| loss_count > 0 && entry.min_holder_count <= loss_count.min(redundancy - 1);
        let format_note = |InitialEntry { key, min_holder_count, .. }: &InitialEntry| {
            format!(
                "`{key}` can start on only {min_holder_count} of the servers, which lost_servers = {loss_count} can all lose"
            )
        };
        self.entries.iter().filter(is_at_risk).map(format_note).collect()
    }

    /// Only such a round reads a leader's cached digests. Otherwise they would multiply its states for nothing.
    fn may_repeat_redundancy_round(&self, safeguards: Safeguards) -> bool {
        let may_lead_twice = self.faults.budgeted_timeouts > 1 || !safeguards.has(Safeguard::OrdersOnce);
        let round_count = self.config.rounds.iter().filter(|&&round| round == Round::Redundancy).count();
        self.is_endless || may_lead_twice || round_count > 1
    }

    pub(super) fn configure_model(&self, safeguards: Safeguards) -> ModelConfig<Moulinette> {
        let has_finite_terms = self.config.leadership == Leadership::Elected && !self.is_endless;
        let mut copy_history = CopyHistory::new(match self.faults.budgeted_timeouts {
            _ if !has_finite_terms => TermCount::Unrecorded,
            0 | 1 => TermCount::One,
            _ => TermCount::Several,
        });
        for entry in &self.entries {
            let is_replicated = entry.min_holder_count >= self.config.redundancy;
            copy_history.preload(&entry.key, is_replicated.then_some(entry.get_version()));
        }
        let present_entries = self.entries.iter().filter(|entry| !entry.is_revoked && !entry.is_lost());
        let records = present_entries.map(|entry| (entry.key.clone(), InitialEntry::VALUE.into()));
        let digests = self.config.digests && self.may_repeat_redundancy_round(safeguards);
        let model = ModelConfig::new(
            Config { safeguards, digests, ..self.config.clone() },
            self.placements.clone(),
            self.scripts.iter().map(|script| (Client::default(), script.clone())).collect(),
            History::of_table(records, copy_history),
            self.faults,
        );
        let has_writes = model.has_operation(|operation| matches!(operation, Operation::Write(_)));
        // A scenario that recovers is meant to lose data, and `loss-is-loud` says what is promised then.
        let loses_data = self.accepts_loss && usize::from(self.faults.losses) >= self.config.redundancy;
        let may_lack_copies = self.faults.losses > 0 || self.entries.iter().any(|entry| entry.has_stub);
        let vacuous_invariants = [
            (!has_finite_terms).then_some(Property::OneLeaderPerTerm),
            (!has_writes || loses_data).then_some(Property::NoLostWrite),
            loses_data.then_some(Property::Durability),
            (!may_lack_copies || self.obeys_status).then_some(Property::LossIsLoud),
            (!self.config.rounds.contains(&Round::Collect)).then_some(Property::DeletesAreFinal),
        ];
        ModelConfig {
            budgeted_timer: has_finite_terms.then_some(Timer::Election),
            create_replacement: self.replaces_lost_stores.then_some(match self.clock_goes_back {
                true => create_replacement_with_clock_going_back,
                false => Moulinette::create_replacement,
            }),
            // A loss that `status` allows is one after which there is still a quorum.
            constraint: self.obeys_status.then(|| test_table(&self.config, |table| table.has_quorum())),
            operator: self.create_operator(),
            renumber_nonces: self.is_endless.then_some(renumber_nonces),
            vacuous_invariants: vacuous_invariants.into_iter().flatten().collect(),
            ..model
        }
    }
}

fn create_replacement_with_clock_going_back(config: &Config, id: ServerId, lost: &Store) -> Option<Store> {
    if config.safeguards.has(Safeguard::LoggedIncarnations) {
        return Moulinette::create_replacement(config, id, lost);
    }
    let Incarnation(previous) = lost.incarnations().of(id);
    Some(Store::replacement_with_incarnation(id, Incarnation(previous.checked_sub(1).unwrap_or(u8::MAX.into()))))
}

/// See [`Server::renumber`](rpstar_protocol::moulinette::Server::renumber).
pub fn renumber_nonces(state: &mut ActorState<Moulinette>) {
    if let ActorState::Server(server) = state {
        server.renumber();
    }
}

fn parse_config(file: &ScenarioFile) -> Result<Config, ScenarioDiagnostic> {
    let servers = file.get_server_count()?;
    let redundancy = file.get_integer("redundancy", 1..=servers)?.unwrap_or(DEFAULT_REDUNDANCY.min(servers));
    let mut config = Config::new(servers as u32, redundancy);
    config.sample = file.get_integer("sample", 1..=servers)?.unwrap_or(config.sample);
    config.neighbours = file.get_integer("neighbours", 0..=servers - 1)?.unwrap_or(config.neighbours);
    config.leadership = parse_leadership(file, servers)?;
    config.digests = file.get_value("digests")?.unwrap_or(true);
    config.narrow_reads = file.get_value("narrow_reads")?.unwrap_or(false);
    config.rounds_down = file.get_value("rounds_down")?.unwrap_or(false);
    config.rounds = DEFAULT_ROUNDS.into();
    if let Some(names) = file.get_list("rounds", MAX_ROUNDS, "rounds")? {
        config.rounds = names.iter().map(|name| parse_choice("round", name, &ROUNDS)).collect::<Result<_, _>>()?;
    }
    let limits = &mut config.limits;
    limits.page.items = file.get_integer("limits.page_records", 1..=MAX_LIMIT)?.unwrap_or(limits.page.items);
    limits.page.bytes = file.get_integer("limits.page_bytes", 1..=MAX_LIMIT)?.unwrap_or(limits.page.bytes);
    limits.releases = file.get_integer("limits.releases", 1..=MAX_LIMIT)?.unwrap_or(limits.releases);
    limits.write_retries = 0;
    limits.broad_requests = 0;
    limits.census_retries = file.get_budget("limits.patience")?.into();
    Ok(config)
}

fn parse_server_ids(
    key: &'static str,
    ids: &[Spanned<i64>],
    servers: usize,
) -> Result<Vec<ServerId>, ScenarioDiagnostic> {
    ids.iter().map(|id| parse_integer(key, id, 0..=servers - 1).map(|id| ServerId(id as u32))).collect()
}

fn parse_removed_ids(file: &ScenarioFile, config: &Config) -> Result<BTreeSet<ServerId>, ScenarioDiagnostic> {
    let ids: Vec<_> = file.get_value("remove_nodes")?.unwrap_or_default();
    let ids = BTreeSet::from_iter(parse_server_ids("remove_nodes", &ids, config.servers as usize)?);
    let remaining = config.servers as usize - ids.len();
    if remaining < config.redundancy {
        let error = SetupError::TooFewRemaining { remaining, redundancy: config.redundancy };
        return Err(file.diagnose_key("remove_nodes", error));
    }
    Ok(ids)
}

fn parse_leadership(file: &ScenarioFile, servers: usize) -> Result<Leadership, ScenarioDiagnostic> {
    match file.get_value::<Vec<Spanned<i64>>>("leaders")? {
        Some(_) if file.contains_key("elections") => {
            Err(file.diagnose_key("elections", SetupError::ElectedAndAppointed))
        }
        Some(ids) => {
            let leaders = parse_server_ids("leaders", &ids, servers)?;
            Ok(Leadership::Appointed { leaders, repeat: file.get_value("repeat")?.unwrap_or(false) })
        }
        None if file.contains_key("repeat") => {
            Err(file.diagnose_key("repeat", CommonError::Requires { key: "repeat", requirement: "`leaders`" }))
        }
        None => Ok(Leadership::Elected),
    }
}

fn parse_scripts(file: &ScenarioFile) -> Result<Vec<Script>, ScenarioDiagnostic> {
    let mut scripts = file.get_scripts(Termination::Deterministic)?;
    for request in scripts.iter().flat_map(Spanned::get_ref) {
        if let Operation::Write(Write { kind: WriteKind::Insert(_) | WriteKind::Update(_), .. }) =
            request.get_ref().operation
        {
            return Err(ScenarioDiagnostic::at(SetupError::ConditionalWrite, request));
        }
    }
    scripts.retain(|script| !script.get_ref().is_empty());
    Ok(remove_spans(scripts))
}
