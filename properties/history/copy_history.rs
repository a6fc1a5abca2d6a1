//! History variables of the Moulinette.

use rpstar_protocol::moulinette::{Nonce, Version};
use rpstar_protocol::{Key, ServerId};
use std::collections::{BTreeMap, BTreeSet};

/// An observable effect of a Moulinette step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CopyEvent {
    /// A CL began to delete its copy.
    Deleting(ServerId, Key),
    /// It deleted it.
    Dropped(ServerId, Key, Version),
    /// A put or a revocation was acknowledged.
    Acknowledged(Key, Version),
    /// A copy was lost with its CL's disk.
    Lost(Key, Version),
    /// A CL purged a tombstone.
    Purged(Key, Version),
    /// The operator accepted the loss of every key that had lost this many copies.
    LossAccepted(usize),
    /// An initiator appointed a leader.
    Appointed {
        /// The initiator and its nonce.
        term: (ServerId, Nonce),
        /// The leader.
        leader: ServerId,
        /// The census that the leader is to begin with.
        census: Option<Nonce>,
    },
}

/// The events, reduced to what the properties need.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CopyHistory {
    /// For each deletion under way, how many copies had been lost when it began, if any had.
    deleting: BTreeMap<(ServerId, Key), usize>,
    /// Each version of which a copy was deleted, with that number.
    pub(crate) dropped: BTreeSet<(Key, Version, usize)>,
    /// The keys that the run began with, in any number of copies.
    pub(crate) preloaded: BTreeSet<Key>,
    acknowledged: BTreeMap<Key, Version>,
    /// The highest purged version of each key.
    pub(crate) purged: BTreeMap<Key, Version>,
    /// The keys whose loss the operator has accepted. Nothing more is promised of them.
    pub(crate) waived: BTreeSet<Key>,
    /// Each lost copy, after how many others had been lost before it.
    pub(crate) lost: BTreeMap<Key, Vec<(usize, Version)>>,
    losses: usize,
    terms: TermCount,
    /// The leaders of each term. A single term needs no name.
    leaders: BTreeMap<Option<(ServerId, Nonce)>, BTreeSet<ServerId>>,
    /// The first census of a single term. No property reads it. It keeps state merging from uniting the runs in which the
    /// leader has led before its restart with those in which it leads after, as if it had led twice.
    first_census: Option<Nonce>,
}

/// How many terms a run can have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TermCount {
    /// None, or too many to record.
    #[default]
    Unrecorded,
    /// At most one. Runs that differ only in its initiator then have the same history.
    One,
    /// Finitely many.
    Several,
}

fn raise_version(versions: &mut BTreeMap<Key, Version>, key: &Key, version: Version) {
    versions.entry(key.clone()).and_modify(|old| *old = version.max(*old)).or_insert(version);
}

impl CopyHistory {
    /// An empty history.
    pub fn new(terms: TermCount) -> Self {
        Self { terms, ..Self::default() }
    }

    /// Adds an entry that the run begins with. With a `replicated_version`, of which R copies exist, it
    /// counts as an acknowledged write.
    pub fn preload(&mut self, key: &Key, replicated_version: Option<Version>) {
        self.preloaded.insert(key.clone());
        self.acknowledged.extend(replicated_version.map(|version| (key.clone(), version)));
    }

    pub(crate) fn record(&mut self, event: &CopyEvent) {
        match event {
            CopyEvent::Deleting(server, key) => {
                self.deleting.extend((self.losses > 0).then(|| ((*server, key.clone()), self.losses)));
            }
            CopyEvent::Dropped(server, key, version) => {
                let lost_before = self.deleting.remove(&(*server, key.clone())).unwrap_or(0);
                self.dropped.insert((key.clone(), *version, lost_before));
            }
            CopyEvent::Acknowledged(key, version) => raise_version(&mut self.acknowledged, key, *version),
            CopyEvent::Purged(key, version) => raise_version(&mut self.purged, key, *version),
            CopyEvent::LossAccepted(redundancy) => {
                let lost = self.lost.iter().filter(|(_, copies)| copies.len() >= *redundancy);
                self.waived.extend(lost.map(|(key, _)| key.clone()));
            }
            CopyEvent::Lost(key, version) => {
                self.lost.entry(key.clone()).or_default().push((self.losses, *version));
                self.losses += 1;
            }
            CopyEvent::Appointed { .. } if self.terms == TermCount::Unrecorded => {}
            CopyEvent::Appointed { term, leader, census } => {
                self.first_census = census.filter(|_| self.terms == TermCount::One);
                self.leaders.entry((self.terms == TermCount::Several).then_some(*term)).or_default().insert(*leader);
            }
        }
    }

    /// Whether the table must still keep `version` or a newer one.
    pub(crate) fn is_required(&self, key: &Key, version: Version) -> bool {
        !self.waived.contains(key) && self.purged.get(key).is_none_or(|&purged| version > purged)
    }

    /// The acknowledged writes that the table must still keep.
    pub(crate) fn list_acknowledged(&self) -> impl Iterator<Item = (&Key, Version)> {
        self.acknowledged.iter().map(|(key, &version)| (key, version)).filter(|&(key, it)| self.is_required(key, it))
    }

    /// [`OneLeaderPerTerm`](crate::Property::OneLeaderPerTerm).
    pub fn has_one_leader_per_term(&self) -> bool {
        self.leaders.values().all(|leaders| leaders.len() == 1)
    }
}
