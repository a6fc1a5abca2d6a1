//! What a user of a Moulinette is promised. These properties count only the copies on live disks.

use super::table::Table;
use crate::history::CopyHistory;
use rpstar_protocol::moulinette::{Moulinette, Phase, Store, Version};
use rpstar_protocol::{ClusterStatus, Key, Problem, Protocol};

/// An added CL answers no request for its status before it first starts.
pub(super) fn has_started(store: &Store) -> bool {
    store.phase() != Phase::Joining || store.boots() > 0
}

impl Table<'_> {
    /// What `rpstar status` would print.
    pub fn evaluate_status(&self) -> ClusterStatus {
        let stores = self.stores.iter().chain(&self.retired_stores).filter(|store| has_started(store));
        let reports = Vec::from_iter(stores.map(|store| Some(Moulinette::build_report(store, self.config))));
        Moulinette::evaluate_status(self.config, &reports)
    }

    /// Whether `status` says that enough CLs serve.
    pub fn has_quorum(&self) -> bool {
        !self.evaluate_status().problems.iter().any(|problem| matches!(problem, Problem::NoQuorum { .. }))
    }

    fn has_copy(&self, key: &Key, version: Version) -> bool {
        self.list_copies(key).any(|copy| copy.version >= version)
    }

    /// Whether every quorum of the serving CLs includes one that has `version` or a newer one.
    fn is_in_every_quorum(&self, key: &Key, version: Version) -> bool {
        let has_version = |store: &Store| store.entries().get(key).is_some_and(|entry| entry.version >= version);
        let serving_count = self.stores.iter().filter(|store| !store.is_catching_up()).count();
        let informed = self.list_candidates(key).iter().filter(|store| !store.is_catching_up() && has_version(store));
        serving_count - informed.count() + self.config.redundancy <= self.member_count
    }

    /// The key for which [`NoLostWrite`](crate::Property::NoLostWrite) fails. An acknowledged version or a
    /// newer one must have reached R disks, be on a live one, and be in every read quorum.
    pub fn find_lost_write<'h>(&self, history: &'h CopyHistory) -> Option<&'h Key> {
        let is_kept = |key, version| {
            self.has_copy(key, version)
                && self.count_holders(history, 0, key, version) >= self.config.redundancy
                && self.is_in_every_quorum(key, version)
        };
        history.list_acknowledged().find(|&(key, version)| !is_kept(key, version)).map(|(key, _)| key)
    }

    /// The key for which [`Durability`](crate::Property::Durability) fails.
    pub fn find_key_without_copy<'h>(&self, history: &'h CopyHistory) -> Option<&'h Key> {
        let lost = history.lost.iter().flat_map(|(key, copies)| copies.iter().map(move |&(_, version)| (key, version)));
        let dropped = history.dropped.iter().map(|(key, version, _)| (key, *version));
        // A put names its writer, and nothing is promised of it until it is acknowledged.
        let is_preloaded = |&(key, version): &(&Key, Version)| {
            version.writer.is_none() && history.preloaded.contains(key) && history.is_required(key, version)
        };
        let mut promised = history.list_acknowledged().chain(lost.chain(dropped).filter(is_preloaded));
        promised.find(|&(key, version)| !self.has_copy(key, version)).map(|(key, _)| key)
    }

    /// The key for which [`StatusTruthful`](crate::Property::StatusTruthful) fails.
    pub fn find_key_contradicting_status(&self, history: &CopyHistory) -> Option<Key> {
        let status = Some(self.evaluate_status()).filter(ClusterStatus::is_serving)?;
        let survives_losses = |key: &Key, version| {
            let serving = self.list_candidates(key).iter().filter(|store| !store.is_catching_up());
            let mut copies = serving.filter_map(|store| store.copy(key)).filter(|copy| copy.version >= version);
            // No user has written the tombstone of a lost key, so nothing is lost with it.
            copies.clone().count() > status.can_lose || copies.any(|copy| copy.version.is_recovery())
        };
        let is_read = |key, version| survives_losses(key, version) && self.is_in_every_quorum(key, version);
        let unread = history.list_acknowledged().find(|&(key, version)| !is_read(key, version)).map(|(key, _)| key);
        // A read that meets a stub waits for a copy of its version.
        let mut stubs = self.stores.iter().flat_map(|&store| store.entries().iter()).filter(|(_, it)| !it.is_copy());
        unread.or_else(|| stubs.find(|(key, stub)| !survives_losses(key, stub.version)).map(|(key, _)| key)).cloned()
    }

    /// The key for which [`LossIsLoud`](crate::Property::LossIsLoud) fails: a quorum misses an acknowledged write, or
    /// a CL has declared a key lost although it has a copy.
    pub fn find_silent_loss(&self, history: &CopyHistory) -> Option<Key> {
        let missed = history.list_acknowledged().find(|&(key, version)| !self.is_in_every_quorum(key, version));
        let mut declared = self.stores.iter().flat_map(|store| {
            store.lost_keys().iter().filter_map(|key| Some((key, store.entries().get(key)?.version)))
        });
        let has_survived = |&(key, version): &(&Key, Version)| {
            self.list_copies(key).any(|copy| copy.version == version) && history.is_required(key, version)
        };
        missed.or_else(|| declared.find(has_survived)).map(|(key, _)| key.clone())
    }

    /// The key for which [`DeletesAreFinal`](crate::Property::DeletesAreFinal) fails.
    pub fn find_revived_key<'h>(&self, history: &'h CopyHistory) -> Option<&'h Key> {
        let is_revived = |key, purged| {
            let mut entries = self.list_candidates(key).iter().filter_map(|store| store.entries().get(key));
            entries.any(|entry| entry.value().is_some() && entry.version < purged)
        };
        history.purged.iter().find(|&(key, &purged)| is_revived(key, purged)).map(|(key, _)| key)
    }
}
