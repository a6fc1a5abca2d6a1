//! What a CL knows of the table as a whole. It only grows, and travels with the messages.

use super::config::Config;
use super::entry::{Content, Entry, Incarnations};
use crate::membership::{Departure, Membership};
use crate::types::ServerId;
use serde::{Deserialize, Serialize};

/// Increases before every purge of tombstones. A message that carries entries is stamped with the count at which they
/// were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PurgeCount(pub u64);

/// The state on which the replies of one quorum must agree: a retirement or a purge invalidates earlier replies.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch {
    /// The CLs.
    pub membership: Membership,
    /// The purges that have begun.
    pub purge_count: PurgeCount,
    /// No tombstone with a higher version number has been purged.
    pub horizon: u64,
}

impl Epoch {
    /// The epoch that knows both `self` and `other`, unless that is `self`.
    pub(super) fn merge(&self, other: &Self) -> Option<Self> {
        if self == other {
            return None;
        }
        let mut merged = self.clone();
        merged.membership.merge(&other.membership);
        merged.purge_count = self.purge_count.max(other.purge_count);
        merged.horizon = self.horizon.max(other.horizon);
        (merged != *self).then_some(merged)
    }

    /// Whether a tombstone that supersedes `entry` may have been purged.
    pub(super) fn is_below_horizon(&self, entry: &Entry) -> bool {
        self.horizon > 0 && entry.version.number <= self.horizon
    }

    /// Whether `entry` is a tombstone whose collection may have begun.
    pub(super) fn is_pinned(&self, entry: &Entry) -> bool {
        entry.content == Content::Tombstone && self.is_below_horizon(entry)
    }
}

impl From<Membership> for Epoch {
    fn from(membership: Membership) -> Self {
        Self { membership, ..Self::default() }
    }
}

/// What a CL attaches to its replies.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct View {
    /// The incarnations that it knows, its own included.
    pub incarnations: Incarnations,
    /// The highest version number of any tombstone that it has stored. A new version exceeds it.
    pub floor: u64,
    /// Its epoch.
    pub epoch: Epoch,
}

/// Computes the sets of CLs and the quorums of one membership.
#[derive(Clone, Copy)]
pub(super) struct Members<'a> {
    membership: &'a Membership,
    id_count: u32,
    redundancy: usize,
}

impl<'a> Members<'a> {
    /// A membership that knows no CLs has those of `config`.
    pub fn new(config: &Config, membership: &'a Membership) -> Self {
        let id_count = if membership.id_count == 0 { config.servers } else { membership.id_count };
        Self { membership, id_count, redundancy: config.redundancy }
    }

    /// N: the CLs that are not retired.
    pub fn count(self) -> usize {
        (self.id_count as usize).saturating_sub(self.count_departures(Departure::Retired))
    }

    pub fn count_departures(self, departure: Departure) -> usize {
        self.membership.departures.values().filter(|&&it| it == departure).count()
    }

    pub fn contains(self, server: ServerId) -> bool {
        server.0 < self.id_count && !self.membership.is_retired(server)
    }

    /// Whether `server` is a member that accepts copies.
    pub fn is_active(self, server: ServerId) -> bool {
        server.0 < self.id_count && !self.membership.departures.contains_key(&server)
    }

    pub fn list_all(self) -> impl Iterator<Item = ServerId> + use<'a> {
        (0..self.id_count).map(ServerId).filter(move |&server| self.contains(server))
    }

    /// The CLs that accept copies, in ring order from `first`.
    pub fn list_active(self, first: ServerId) -> impl Iterator<Item = ServerId> + Clone + use<'a> {
        let count = self.id_count;
        (0..count).map(move |step| ServerId((first.0 % count + step) % count)).filter(move |&it| self.is_active(it))
    }

    /// N − R + 1: the smallest quorum that intersects every set of R CLs.
    pub fn read_quorum(self) -> usize {
        (self.count() + 1).saturating_sub(self.redundancy).max(1)
    }
}
