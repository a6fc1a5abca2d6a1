//! Brings each entry of a request's result to R CLs.

use crate::moulinette::reports::NewestEntry;
use crate::moulinette::view::Members;
use crate::moulinette::{Config, Entry, Epoch, Item, Page, PurgeCount, Shard};
use crate::safeguard::Safeguard;
use crate::types::{Key, ServerId};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// The items to send to each CL.
pub type Batches = BTreeMap<ServerId, Vec<Item>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Replication {
    pub result: Page<Entry>,
    /// The result is what a read has found, and not new versions.
    pub is_write_back: bool,
    /// The purge count of the reports.
    pub read_at: PurgeCount,
    /// One for each entry of `result` that has fewer than R replicas, in key order.
    unconfirmed: Vec<Placement>,
    /// Saturates at `Limits::write_retries`.
    retry_count: u32,
}

/// Sorted, so that equal sets are equal states.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct ServerSet(SmallVec<[ServerId; 4]>);

impl ServerSet {
    fn contains(&self, server: ServerId) -> bool {
        self.0.contains(&server)
    }

    fn insert(&mut self, server: ServerId) {
        if let Err(index) = self.0.binary_search(&server) {
            self.0.insert(index, server);
        }
    }

    fn remove(&mut self, server: ServerId) {
        self.0.retain(|member| *member != server);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Placement {
    /// The entry's index in `result`.
    index: usize,
    /// The CLs that have reported or acknowledged the entry.
    replicas: ServerSet,
    /// The other CLs that it has been sent to.
    awaited: ServerSet,
}

/// The CLs in an order that depends on `key`, so that writes spread evenly.
fn list_candidates<'a>(config: &Config, epoch: &'a Epoch, key: &Key) -> impl Iterator<Item = ServerId> + use<'a> {
    Members::new(config, &epoch.membership).list_active(Shard::of(key).get_ring_start())
}

impl Replication {
    /// Picks just enough CLs for each entry of `found`. `responders` are known to be up.
    pub fn begin(
        config: &Config,
        epoch: &Epoch,
        found: Page<NewestEntry>,
        responders: &[ServerId],
        is_write_back: bool,
    ) -> (Self, Batches) {
        let mut unconfirmed = Vec::new();
        let mut others = Vec::new();
        for (index, (key, newest)) in found.items.iter().enumerate() {
            let Some(missing_count @ 1..) = config.redundancy.checked_sub(newest.replicas.len()) else { continue };
            others.extend(list_candidates(config, epoch, key).filter(|it| !newest.replicas.contains(it)));
            // Holders come first, so that no stale copy is left.
            others.sort_by_key(|server| (!newest.holders.contains(server), !responders.contains(server)));
            let mut placement = Placement { index, ..Placement::default() };
            newest.replicas.iter().for_each(|&server| placement.replicas.insert(server));
            others.drain(..).take(missing_count).for_each(|server| placement.awaited.insert(server));
            unconfirmed.push(placement);
        }
        let items = found.items.into_iter().map(|(key, newest)| (key, newest.entry)).collect();
        let mut replication = Self {
            result: Page { items, through: found.through },
            is_write_back,
            read_at: epoch.purge_count,
            unconfirmed,
            retry_count: 0,
        };
        let batches = replication.build_batches(config);
        (replication, batches)
    }

    /// Whether a tombstone that supersedes an unconfirmed entry may have been purged by `epoch`.
    pub fn may_be_purged(&self, epoch: &Epoch) -> bool {
        self.unconfirmed.iter().any(|placement| epoch.is_below_horizon(&self.result.items[placement.index].1))
    }

    pub fn is_confirmed(&self) -> bool {
        self.unconfirmed.is_empty()
    }

    /// Each further CL that gets an entry keeps a surplus copy, and a slow CL is far more common than a
    /// dead one. So a retry adds a CL only after `write_retries`, or to stand in for a replaced one.
    pub fn retry(&mut self, config: &Config, epoch: &Epoch) -> Batches {
        let is_targeted = config.has(Safeguard::TargetedRetries);
        let adds_server = self.retry_count == config.limits.write_retries;
        self.retry_count += u32::from(is_targeted && !adds_server);
        self.select_servers(config, epoch, if is_targeted { adds_server.into() } else { usize::MAX })
    }

    /// Replaces the awaited CLs that are leaving, and adds at least `min_added_count` for each entry.
    pub fn select_servers(&mut self, config: &Config, epoch: &Epoch, min_added_count: usize) -> Batches {
        for Placement { index, replicas, awaited } in &mut self.unconfirmed {
            awaited.0.retain(|server| !epoch.membership.departures.contains_key(server));
            let missing_count = config.redundancy.saturating_sub(replicas.0.len() + awaited.0.len());
            let others = list_candidates(config, epoch, &self.result.items[*index].0)
                .filter(|&it| !replicas.contains(it) && !awaited.contains(it));
            let added = Vec::from_iter(others.take(missing_count.max(min_added_count)));
            added.into_iter().for_each(|server| awaited.insert(server));
        }
        self.build_batches(config)
    }

    fn build_batches(&mut self, config: &Config) -> Batches {
        let mut batches = Batches::new();
        for Placement { index, awaited, .. } in &mut self.unconfirmed {
            awaited
                .0
                .iter()
                .for_each(|&server| batches.entry(server).or_default().push(self.result.items[*index].clone()));
            if !config.has(Safeguard::TargetedRetries) {
                awaited.0.clear();
            }
        }
        batches
    }

    /// `keys` are in the order of the write that they answer, which is key order.
    pub fn record_acknowledgements(&mut self, config: &Config, from: ServerId, keys: &[Key]) {
        let mut keys = keys.iter().peekable();
        self.unconfirmed.retain_mut(|Placement { index, replicas, awaited }| {
            let own_key = &self.result.items[*index].0;
            while keys.next_if(|&key| key < own_key).is_some() {}
            if keys.peek() == Some(&own_key) {
                awaited.remove(from);
                replicas.insert(from);
            }
            replicas.0.len() < config.redundancy
        });
    }

    /// Discards what `server` reported or acknowledged before it was replaced.
    pub fn discard_replica(&mut self, server: ServerId) {
        self.unconfirmed.iter_mut().for_each(|placement| placement.replicas.remove(server));
    }
}
