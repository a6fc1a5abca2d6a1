//! The properties of the CLs' durable states, taken together.

use crate::history::CopyHistory;
use rpstar_protocol::moulinette::{Config, Content, CopyMetadata, Counter, Entry, Phase, Store, Version};
use rpstar_protocol::{Departure, Key, Membership};
use std::collections::BTreeMap;

/// With more CLs than this, an index of the keys is quicker than asking each.
const INDEX_THRESHOLD: usize = 6;

/// The stores of the CLs that are not gone.
pub struct Table<'a> {
    pub(super) config: &'a Config,
    pub(super) stores: Vec<&'a Store>,
    pub(super) retired_stores: Vec<&'a Store>,
    /// N, which includes the CLs that are lost.
    pub(super) member_count: usize,
    /// In a large table, the stores that know each key.
    index: Option<BTreeMap<&'a Key, Vec<&'a Store>>>,
}

impl<'a> Table<'a> {
    /// The table that these stores make.
    pub fn new(config: &'a Config, stores: impl IntoIterator<Item = &'a Store>) -> Self {
        let mut stores = Vec::from_iter(stores);
        let mut membership = Membership::default();
        stores.iter().for_each(|store| membership.merge(&store.view().epoch.membership));
        let retired_count = membership.departures.values().filter(|&&it| it == Departure::Retired).count();
        // The replacement of a CL that has retired may not know that yet.
        let is_retired = |store: &mut &Store| match store.phase() {
            Phase::Leaving => retired_count == membership.departures.len(),
            phase => phase == Phase::Retired,
        };
        let retired_stores = stores.extract_if(.., is_retired).collect();
        let index = (stores.len() > INDEX_THRESHOLD).then(|| {
            let mut index: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for &store in &stores {
                store.entries().keys().for_each(|key| index.entry(key).or_default().push(store));
            }
            index
        });
        Self { config, stores, retired_stores, member_count: config.servers as usize - retired_count, index }
    }

    /// No other store knows the key.
    pub(super) fn list_candidates(&self, key: &Key) -> &[&'a Store] {
        self.index.as_ref().map_or(&self.stores[..], |index| index.get(key).map_or(&[], Vec::as_slice))
    }

    pub(super) fn list_copies(&self, key: &Key) -> impl Iterator<Item = CopyMetadata> + Clone {
        self.list_candidates(key).iter().filter_map(|store| store.copy(key))
    }

    /// Each key as often as some CL knows it.
    pub fn keys(&self) -> impl Iterator<Item = &'a Key> {
        self.stores.iter().flat_map(|store| store.entries().keys())
    }

    /// A key's newest entry, if R CLs hold it. Otherwise a read may or may not meet it.
    pub fn get_confirmed_entry(&self, key: &Key) -> Option<&'a Entry> {
        let newest = self.list_candidates(key).iter().filter_map(|store| store.entries().get(key)).max()?;
        (self.list_copies(key).filter(|copy| copy.version == newest.version).count() >= self.config.redundancy)
            .then_some(newest)
    }

    /// Counts the copies that were lost too, but for the first `lost_before`.
    pub(super) fn count_holders(
        &self,
        copy_history: &CopyHistory,
        lost_before: usize,
        key: &Key,
        version: Version,
    ) -> usize {
        let lost = copy_history.lost.get(key).into_iter().flatten().filter(|&&(index, _)| index >= lost_before);
        let versions = self.list_copies(key).map(|copy| copy.version).chain(lost.map(|&(_, version)| version));
        versions.filter(|&held| held >= version).count()
    }

    /// A copy that was lost after a deletion began counts, since the deletion is not to blame for it.
    fn find_deletion_below<'l>(&self, copy_history: &'l CopyHistory, holders: usize) -> Option<&'l Key> {
        let mut deletions = copy_history.dropped.iter();
        let excessive = deletions.find(|(key, version, lost)| {
            self.count_holders(copy_history, *lost, key, *version) < holders && copy_history.is_required(key, *version)
        });
        excessive.map(|(key, ..)| key)
    }

    /// The key for which [`CopiesKept`](crate::Property::CopiesKept) fails. A deletion always lowers
    /// the count, so to stay at min(R, what it had) it must leave R.
    pub fn find_under_replicated_key<'l>(&self, copy_history: &'l CopyHistory) -> Option<&'l Key> {
        self.find_deletion_below(copy_history, self.config.redundancy)
    }

    /// The key for which [`EntrySurvives`](crate::Property::EntrySurvives) fails.
    pub fn find_lost_entry<'l>(&self, copy_history: &'l CopyHistory) -> Option<&'l Key> {
        self.find_deletion_below(copy_history, 1)
    }

    /// The number of CLs that hold a copy of any version of `key`.
    pub fn count_copies(&self, key: &Key) -> usize {
        self.list_copies(key).count()
    }

    /// The goal of [`CopiesConverge`](crate::Property::CopiesConverge), for the keys that some live CL has.
    pub fn is_settled(&self) -> bool {
        self.keys().all(|key| {
            let Some(first) = self.list_copies(key).next() else { return false };
            let single = CopyMetadata { counter: Counter::ONE, ..first };
            self.list_copies(key).all(|copy| copy == single)
                && self.list_copies(key).count() == self.config.redundancy.min(self.stores.len())
        })
    }

    /// The goal of [`LoadsEven`](crate::Property::LoadsEven).
    pub fn is_balanced(&self) -> bool {
        let loads = || self.stores.iter().map(|store| store.load());
        loads().max() <= loads().min().map(|least| least + 1)
    }

    /// Whether some entry's counters add up to more than R.
    pub fn has_surplus(&self) -> bool {
        self.keys().any(|key| {
            self.list_copies(key).map(|copy| copy.counter.0 as usize).sum::<usize>() > self.config.redundancy
        })
    }

    /// The goal of [`TombstonesCollected`](crate::Property::TombstonesCollected).
    pub fn is_collected(&self) -> bool {
        let mut entries = self.stores.iter().flat_map(|store| store.entries().iter());
        entries.all(|(key, entry)| entry.content != Content::Tombstone && self.count_copies(key) > 0)
    }

    /// Whether some CL is joining or leaving.
    pub(super) fn is_membership_changing(&self) -> bool {
        self.stores.iter().any(|store| matches!(store.phase(), Phase::Joining | Phase::Leaving))
    }

    /// Whether some replacement is yet to answer.
    pub fn is_catching_up(&self) -> bool {
        self.stores.iter().any(|store| store.is_catching_up())
    }
}
