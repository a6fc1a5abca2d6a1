//! The initial placements of a Moulinette scenario's copies.

use crate::family::Placements;
use crate::scenario::{CommonError, ScenarioDiagnostic, ScenarioFile, Spanned, parse_integer, parse_key};
use rpstar_protocol::moulinette::{Change, Config, Content, Counter, Entry, Epoch, Moulinette, Store, Version};
use rpstar_protocol::{Key, Membership, Protocol};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

const MAX_ENTRIES: usize = 64;
const MAX_COUNTER: usize = 255;
const MAX_PLACEMENTS: usize = 20_000;

#[derive(Debug, thiserror::Error)]
enum PlacementError {
    #[error("an entry needs a counter for each of the {expected} servers, but has {actual}")]
    CounterCount { expected: usize, actual: usize },
    #[error("clients read an entry as if it had been put, so it needs {0} holders that are not stale")]
    TooFewHolders(usize),
    #[error("CL {0} is added, so it starts with no entries")]
    AddedServer(usize),
    #[error("a revocation counts as acknowledged, so it needs {0} CLs")]
    TooFewTombstones(usize),
    #[error("CL {0} cannot have both a copy and a stub of this entry")]
    CopyAndStub(usize),
}

/// An entry's counter on one CL, as the file gives it.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a counter is an integer, or a range such as \"0-2\"")]
enum CounterSyntax {
    Exact(i64),
    Range(String),
}

/// An entry of `[copies]`.
#[derive(Clone)]
pub struct InitialEntry {
    pub key: Key,
    /// The CLs that hold its current version in every placement.
    pub min_holder_count: usize,
    /// Its current version is a tombstone.
    pub is_revoked: bool,
    /// Some CL has a stub of it.
    pub has_stub: bool,
}

impl InitialEntry {
    pub const VERSION: Version = Version { number: 1, writer: None };
    pub const VALUE: &str = "0";
    const REVOKED_VERSION: Version = Version { number: 2, writer: None };

    pub fn get_version(&self) -> Version {
        if self.is_revoked { Self::REVOKED_VERSION } else { Self::VERSION }
    }

    /// Whether it has stubs, and no copy.
    pub fn is_lost(&self) -> bool {
        self.has_stub && self.min_holder_count == 0
    }
}

/// One entry on one CL.
struct InitialCopy {
    key: Key,
    counters: Range<usize>,
    entry: Entry,
}

fn parse_counters(syntax: &Spanned<CounterSyntax>) -> Result<Range<usize>, ScenarioDiagnostic> {
    let bounds = match syntax.get_ref() {
        CounterSyntax::Exact(counter) => Some((*counter, *counter)),
        CounterSyntax::Range(text) => {
            text.split_once('-').and_then(|(low, high)| low.trim().parse().ok().zip(high.trim().parse().ok()))
        }
    };
    let bounds = bounds.filter(|(low, high)| low <= high);
    let (low, high) = bounds.ok_or_else(|| ScenarioDiagnostic::at(CommonError::Syntax("\"LOW-HIGH\""), syntax))?;
    let parse_bound = |bound| parse_integer("a counter", &Spanned::new(syntax.span(), bound), 0..=MAX_COUNTER);
    Ok(parse_bound(low)?..parse_bound(high)? + 1)
}

/// `variant` is a mixed-radix number with a digit for each of `copies`, the last of which is least significant.
fn create_store(copies: &[InitialCopy], mut variant: usize, epoch: &Epoch) -> Store {
    let mut store = Store::default();
    Moulinette::apply(&mut store, &Change::Epoch(epoch.clone()));
    for InitialCopy { key, counters, entry } in copies.iter().rev() {
        let counter = counters.start + variant % counters.len();
        variant /= counters.len();
        if counter > 0 {
            Moulinette::apply(&mut store, &Change::Set(key.clone(), entry.clone()));
            // Stubs are unverified, as in a store of format 1.
            let change = if entry.is_copy() {
                Change::Count(key.clone(), Counter(counter as u32))
            } else {
                Change::Unverified(true)
            };
            Moulinette::apply(&mut store, &change);
        }
    }
    store
}

/// Replaces each placement by one for each of the `radix` counters of the next copy on `server`.
fn expand_placements(placements: &[Vec<usize>], server: usize, radix: usize) -> Vec<Vec<usize>> {
    let append_digit = |placement: &Vec<usize>, digit| {
        let mut placement = placement.clone();
        placement[server] = placement[server] * radix + digit;
        placement
    };
    placements.iter().flat_map(|placement| (0..radix).map(move |digit| append_digit(placement, digit))).collect()
}

/// Reads `[copies]`, `[stale]`, `[revoked]` and `[stubs]`. The last `added_count` servers are added.
pub fn parse_placements(
    file: &ScenarioFile,
    config: &Config,
    has_clients: bool,
    added_count: usize,
) -> Result<(Placements<Moulinette>, Vec<InitialEntry>), ScenarioDiagnostic> {
    type Table<T> = BTreeMap<Spanned<String>, Spanned<Vec<Spanned<T>>>>;
    let servers = config.servers as usize;
    let entries: Table<CounterSyntax> = file.get_value("copies")?.unwrap_or_default();
    let initial_count = servers - added_count;
    let read_ids = |table: &'static str| {
        let mut ids = BTreeMap::new();
        for (name, row) in file.get_value::<Table<i64>>(table)?.unwrap_or_default() {
            if !entries.contains_key(&name) {
                let error = CommonError::Requires { key: table, requirement: "the entry in `[copies]`" };
                return Err(ScenarioDiagnostic::at(error, &name));
            }
            let row = row.get_ref().iter().map(|id| parse_integer(table, id, 0..=initial_count - 1));
            ids.insert(name, row.collect::<Result<Vec<_>, _>>()?);
        }
        Ok(ids)
    };
    if let Some(excess) = entries.keys().nth(MAX_ENTRIES) {
        return Err(ScenarioDiagnostic::at(CommonError::TooMany { items: "entries", limit: MAX_ENTRIES }, excess));
    }
    let stale_ids = read_ids("stale")?;
    let revoked_ids = read_ids("revoked")?;
    let stub_ids = read_ids("stubs")?;
    let mut variants = vec![vec![0; servers]];
    let mut copies_by_server = Vec::from_iter((0..servers).map(|_| Vec::new()));
    let mut initial_entries = Vec::new();
    for (name, row) in &entries {
        let key = parse_key(name.get_ref()).map_err(|error| ScenarioDiagnostic::at(error, name))?;
        if row.get_ref().len() != servers {
            let error = PlacementError::CounterCount { expected: servers, actual: row.get_ref().len() };
            return Err(ScenarioDiagnostic::at(error, row));
        }
        let is_listed = |ids: &BTreeMap<_, Vec<usize>>, server| ids.get(name).is_some_and(|ids| ids.contains(&server));
        let is_revoked = revoked_ids.contains_key(name);
        let mut initial = InitialEntry { key, min_holder_count: 0, is_revoked, has_stub: false };
        for (server, syntax) in row.get_ref().iter().enumerate() {
            let mut counters = parse_counters(syntax)?;
            let build_value = |version, value: &str| Entry { version, content: Content::Value(value.into()) };
            let entry = if server >= initial_count && counters.end > 1 {
                return Err(ScenarioDiagnostic::at(PlacementError::AddedServer(server), syntax));
            } else if is_listed(&revoked_ids, server) {
                counters = 1..2;
                Entry::tombstone(initial.get_version())
            } else if is_listed(&stub_ids, server) {
                if counters.end > 1 {
                    return Err(ScenarioDiagnostic::at(PlacementError::CopyAndStub(server), syntax));
                }
                counters = 1..2;
                Entry::stub(InitialEntry::VERSION)
            } else if is_listed(&stale_ids, server) {
                build_value(Version::default(), "old")
            } else {
                build_value(InitialEntry::VERSION, InitialEntry::VALUE)
            };
            initial.has_stub |= !entry.is_copy();
            initial.min_holder_count +=
                usize::from(counters.start > 0 && entry.is_copy() && entry.version == initial.get_version());
            if variants.len() * counters.len() > MAX_PLACEMENTS {
                let error = CommonError::TooMany { items: "placements", limit: MAX_PLACEMENTS };
                return Err(ScenarioDiagnostic::at(error, syntax));
            }
            if counters.len() > 1 {
                variants = expand_placements(&variants, server, counters.len());
            }
            copies_by_server[server].push(InitialCopy { key: initial.key.clone(), counters, entry });
        }
        if initial.min_holder_count < config.redundancy {
            if is_revoked {
                return Err(ScenarioDiagnostic::at(PlacementError::TooFewTombstones(config.redundancy), row));
            } else if has_clients && !initial.is_lost() {
                return Err(ScenarioDiagnostic::at(PlacementError::TooFewHolders(config.redundancy), row));
            }
        }
        initial_entries.push(initial);
    }
    // The CLs have run before any was added.
    let initial_epoch = Epoch::from(Membership::new(if added_count > 0 { initial_count as u32 } else { 0 }));
    let placements = Placements {
        variants: variants.into(),
        create_store: Arc::new(move |server, variant| match server.index() {
            index if index >= initial_count => Store::joining(),
            index => create_store(&copies_by_server[index], variant, &initial_epoch),
        }),
    };
    Ok((placements, initial_entries))
}
