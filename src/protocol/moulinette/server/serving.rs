//! Handles reads and writes from clients.

use super::Step;
use crate::machine::Effect;
use crate::moulinette::entry_page::{ContentRef, EntryPage, EntryRef};
use crate::moulinette::{
    Attempt, Change, Content, Detail, Entry, Epoch, Item, Message, Page, Phase, PurgeCount, Report, Shard, Span,
};
use crate::safeguard::Safeguard;
use crate::types::{Address, Bound, Key, Value, prefetch_slice};
use alloc::vec::Vec;

impl Step<'_> {
    pub(super) fn on_read(
        &mut self,
        client: Address,
        attempt: Attempt,
        span: Span,
        detail: Detail,
        epoch: Option<&Epoch>,
    ) {
        epoch.into_iter().for_each(|epoch| self.learn_epoch(epoch));
        self.effects.push(Effect::Send(client, Message::Report(attempt, self.read_span(span, detail))));
    }

    fn is_value_omitted(&self, key: &Key, detail: Detail) -> bool {
        match detail {
            Detail::Values => false,
            Detail::PrimaryValues => {
                let ring = self.members().list_active(Shard::of(key).get_ring_start());
                ring.take(self.config.redundancy).skip(1).any(|server| server == self.server.id)
            }
            Detail::Versions => true,
        }
    }

    pub(super) fn read_span(&self, span: Span, detail: Detail) -> Report {
        let entries = self.server.store.entries();
        let limit = self.config.limits.page;
        let pick = |key: &Key, entry| {
            let mut entry = EntryRef::from(entry);
            match entry.content {
                ContentRef::Value(_) if self.is_value_omitted(key, detail) => entry.content = ContentRef::Omitted,
                ContentRef::Value(bytes) => prefetch_slice(bytes),
                _ => {}
            }
            Some((entry, entry.get_value_bytes().len()))
        };
        let read_keys = |keys: &[Key]| Page::of(entries.get_many(keys.iter()).into_iter(), &Bound::Top, limit, pick);
        let page = EntryPage::encode(match &span {
            Span::Key(key) => read_keys(core::slice::from_ref(key)),
            Span::Keys(keys) => read_keys(keys),
            Span::Range(range) => Page::of(range.of_ord_map(entries), &range.high, limit, pick),
        });
        Report { span, page, view: self.server.store.view().clone() }
    }

    pub(super) fn on_write(&mut self, client: Address, attempt: Attempt, items: Vec<Item>, read_at: PurgeCount) {
        // This loads the entries into the CPU cache together, with the values that they are about to replace.
        let stored = self.server.store.entries().get_many(items.iter().map(|(key, _)| key));
        stored.into_iter().filter_map(|(_, entry)| entry.value()).for_each(Value::prefetch_start);
        let is_frozen = self.server.store.phase() != Phase::Serving && self.config.has(Safeguard::FreezeLeaver);
        if is_frozen || items.iter().any(|item| self.is_fenced(item, read_at)) {
            return self.effects.push(Effect::Send(client, Message::Refused(attempt, self.epoch().clone())));
        }
        let write = |(key, entry): Item| {
            self.accept_entry(&key, entry);
            key
        };
        let keys = items.into_iter().map(write).collect();
        let written = Message::Written(attempt, keys, self.server.store.incarnations().clone());
        self.effects.push(Effect::Send(client, written));
    }

    /// Whether storing an item that was read at `read_at` might revive a key whose tombstone has been purged.
    pub(super) fn is_fenced(&self, (key, entry): &Item, read_at: PurgeCount) -> bool {
        read_at < self.epoch().purge_count
            && self.epoch().is_below_horizon(entry)
            && entry.supersedes(self.server.store.entries().get(key))
            && self.config.has(Safeguard::PurgeFence)
    }

    /// A stub that outlived the purge of its tombstone would make its key unreadable.
    pub(super) fn is_pinned(&self, entry: &Entry) -> bool {
        self.epoch().is_pinned(entry) && self.config.has(Safeguard::PinTombstones)
    }

    /// Stores `entry` if it supersedes the stored one, and returns whether it did.
    pub(super) fn accept_entry(&mut self, key: &Key, entry: Entry) -> bool {
        if !entry.supersedes(self.server.store.entries().get(key)) {
            return false;
        }
        if self.config.has(Safeguard::ReleaseVersions) {
            self.end_release(key);
        }
        self.end_watches(key, &entry);
        if entry.content == Content::Tombstone {
            self.raise_floor(entry.version);
        }
        let is_forgotten = entry.content == Content::Tombstone && !self.config.has(Safeguard::Tombstones);
        self.log(if is_forgotten { Change::Forget(key.clone()) } else { Change::Set(key.clone(), entry) });
        true
    }
}
