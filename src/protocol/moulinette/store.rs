//! A CL's durable state, and the changes that are its log.

use super::digest::Digests;
use super::entry::{Content, CopyMetadata, Counter, Entry, Incarnation, Incarnations, Version};
use super::view::{Epoch, View};
use crate::types::{Key, OrdMap, ServerId, Value};
use alloc::collections::{BTreeMap, BTreeSet};
use serde::{Deserialize, Serialize, Serializer};

const SERIALIZATION_LOOKAHEAD: usize = 12;

/// What survives a crash: the source's ACL. The default is a new CL's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Store {
    /// Copy-on-write, so that a snapshot copies no entry.
    #[serde(serialize_with = "serialize_entries")]
    entries: OrdMap<Entry>,
    /// An index of the entries that are tombstones.
    tombstones: OrdMap<Version>,
    /// The counters that are above 1.
    doubled: BTreeMap<Key, Counter>,
    load: usize,
    values: usize,
    digests: Digests,
    boots: u64,
    view: View,
    phase: Phase,
    has_unverified_stubs: bool,
    lost_keys: BTreeSet<Key>,
}

/// A stage in the life cycle of a CL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// It takes part in everything.
    #[default]
    Serving,
    /// It has lost its disk, and answers no client.
    CatchingUp,
    /// It has been added, and answers only reads.
    Joining,
    /// Its entries no longer change, and it is handing them over.
    Leaving,
    /// Its entries count for nothing.
    Retired,
}

/// An entry of the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// An entry is set. A copy gets a counter of 1.
    Set(Key, Entry),
    /// A copy's counter is set.
    Count(Key, Counter),
    /// A round deletes a copy of this version, and leaves a stub.
    Drop(Key, Version),
    /// The entry is removed with no stub, which only a missing safeguard allows.
    Forget(Key),
    /// The CL starts.
    Boot,
    /// A CL has been replaced.
    Learn(ServerId, Incarnation),
    /// A replacement knows all that its predecessor had acknowledged.
    CaughtUp,
    /// The CL has learned a later epoch.
    Epoch(Epoch),
    /// The floor is raised.
    Floor(u64),
    /// A tombstone of this version is collected: the entry is removed.
    Purge(Key, Version),
    /// The CL enters a phase.
    Phase(Phase),
    /// Whether some stub may have no copy on any CL.
    Unverified(bool),
    /// No CL has a copy of this stub.
    Lose(Key),
}

/// Distinguishes the nonces of a replacement from those of its predecessors until it has an
/// incarnation. A driver draws it at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplacementToken(pub u64);

impl Store {
    /// The store of a CL that has lost its own.
    pub fn replacement(token: ReplacementToken) -> Self {
        Self { boots: token.0, phase: Phase::CatchingUp, ..Self::default() }
    }

    /// The store of a CL that is added to a table.
    pub fn joining() -> Self {
        Self { phase: Phase::Joining, ..Self::default() }
    }

    /// A replacement without `logged-incarnations`: its driver reads `incarnation` from a clock.
    pub fn replacement_with_incarnation(id: ServerId, incarnation: Incarnation) -> Self {
        let view = View { incarnations: Incarnations([(id, incarnation)].into()), ..View::default() };
        Self { view, phase: Phase::CatchingUp, ..Self::default() }
    }

    /// The copies and stubs.
    pub fn entries(&self) -> &OrdMap<Entry> {
        &self.entries
    }

    /// The copy of an entry, if it holds one.
    pub fn copy(&self, key: &Key) -> Option<CopyMetadata> {
        self.get_copy_metadata(key, self.entries.get(key)?)
    }

    /// How many entries it holds a copy of.
    pub fn load(&self) -> usize {
        self.load
    }

    /// How many of them are not tombstones.
    pub fn values(&self) -> usize {
        self.values
    }

    /// The incarnations that it knows.
    pub fn incarnations(&self) -> &Incarnations {
        &self.view.incarnations
    }

    /// What it knows of the table as a whole.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// Its phase.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The version of each tombstone.
    pub fn tombstones(&self) -> &OrdMap<Version> {
        &self.tombstones
    }

    /// Whether some stub may have no copy on any CL.
    pub fn has_unverified_stubs(&self) -> bool {
        self.has_unverified_stubs
    }

    /// The keys of the stubs of which no CL has a copy.
    pub fn lost_keys(&self) -> &BTreeSet<Key> {
        &self.lost_keys
    }

    /// It is a replacement, and must not answer yet.
    pub fn is_catching_up(&self) -> bool {
        self.phase == Phase::CatchingUp
    }

    pub(super) fn get_copy_metadata(&self, key: &Key, entry: &Entry) -> Option<CopyMetadata> {
        let counter = self.doubled.get(key).copied().unwrap_or(Counter::ONE);
        entry.is_copy().then_some(CopyMetadata { version: entry.version, counter })
    }

    /// The counters that are above 1.
    pub fn doubled(&self) -> &BTreeMap<Key, Counter> {
        &self.doubled
    }

    /// All but the counters, which only request copies.
    pub(super) fn get_core(&self) -> impl core::hash::Hash {
        (&self.entries, self.boots, &self.view, self.phase, self.has_unverified_stubs, &self.lost_keys)
    }

    pub(super) fn digests(&self) -> &Digests {
        &self.digests
    }

    /// Increases at every start.
    pub fn boots(&self) -> u64 {
        self.boots
    }

    pub(super) fn apply(&mut self, change: &Change) {
        match change {
            Change::Set(key, entry) => self.set(key, Some(entry), Counter::ONE),
            Change::Count(key, counter) => self.set(key, self.entries.get(key).cloned().as_ref(), *counter),
            Change::Drop(key, version) => self.set(key, Some(&Entry::stub(*version)), Counter::ONE),
            Change::Forget(key) | Change::Purge(key, _) => self.set(key, None, Counter::ONE),
            Change::Boot => self.boots = self.boots.wrapping_add(1),
            Change::Learn(server, incarnation) => drop(self.view.incarnations.0.insert(*server, *incarnation)),
            Change::CaughtUp => self.phase = Phase::Serving,
            Change::Epoch(epoch) => self.view.epoch = epoch.clone(),
            Change::Floor(floor) => self.view.floor = *floor,
            Change::Phase(phase) => self.phase = *phase,
            Change::Unverified(is_unverified) => self.has_unverified_stubs = *is_unverified,
            Change::Lose(key) => drop(self.lost_keys.insert(key.clone())),
        }
    }

    fn set(&mut self, key: &Key, entry: Option<&Entry>, counter: Counter) {
        let new = entry.map(EntrySummary::of);
        let overwrite = |stored: &mut Entry, entry: &Entry| {
            let old = EntrySummary::of(stored);
            stored.assign(entry);
            old
        };
        let old = match entry {
            Some(entry) => self.entries.upsert(key, entry, overwrite, Entry::clone),
            None => self.entries.remove(key).as_ref().map(EntrySummary::of),
        };
        let [old, new] = [old, new].map(Option::unwrap_or_default);
        self.values = self.values + usize::from(new.has_value) - usize::from(old.has_value);
        if let Some(version) = new.tombstone {
            self.tombstones.insert(key, version);
        } else if old.tombstone.is_some() {
            self.tombstones.remove(key);
        }
        self.lost_keys.remove(key);
        let old_counter = if new.copy.is_some() && counter > Counter::ONE {
            self.doubled.insert(key.clone(), counter)
        } else {
            self.doubled.remove(key)
        };
        self.load = self.load + usize::from(new.copy.is_some()) - usize::from(old.copy.is_some());
        for (version, counter) in [(old.copy, old_counter.unwrap_or(Counter::ONE)), (new.copy, counter)] {
            version.into_iter().for_each(|version| self.digests.toggle(key, CopyMetadata { version, counter }));
        }
    }
}

/// What a store's counts and indexes have of an entry. The default stands for a stub, or for none.
#[derive(Clone, Copy, Default)]
struct EntrySummary {
    copy: Option<Version>,
    tombstone: Option<Version>,
    has_value: bool,
}

impl EntrySummary {
    fn of(entry: &Entry) -> Self {
        Self {
            copy: entry.is_copy().then_some(entry.version),
            tombstone: (entry.content == Content::Tombstone).then_some(entry.version),
            has_value: entry.value().is_some(),
        }
    }
}

/// Serializes as `entries` does. The values are scattered over the heap, so each is prefetched some entries ahead.
fn serialize_entries<S: Serializer>(entries: &OrdMap<Entry>, to: S) -> Result<S::Ok, S::Error> {
    let mut upcoming = entries.values().skip(SERIALIZATION_LOOKAHEAD);
    entries.serialize_with_prefetch(to, || {
        upcoming.next().and_then(Entry::value).into_iter().for_each(Value::prefetch_start)
    })
}

/// An entry for a page, with the bytes of its value.
pub(super) fn clone_with_size(entry: &Entry) -> (Entry, usize) {
    (entry.clone(), entry.value().map_or(0, |value| value.bytes().len()))
}
