//! The write phase of a request: it writes new versions, or writes back what a read has found.

use super::read_phase::{ItemCursor, is_write};
use super::replication::{Batches, Replication};
use super::request::{Stage, Step, Work};
use crate::machine::Effect;
use crate::moulinette::reports::NewestEntry;
use crate::moulinette::{Attempt, Content, Entry, Epoch, Incarnations, Message, Page, Version, View};
use crate::safeguard::Safeguard;
use crate::types::{Address, Key, Operation, Outcome, RequestId, ServerId, Write};
use alloc::vec::Vec;

impl Step<'_> {
    /// Writes the keys that `found` covers. Of several writes of one key only the last is sent, and the others take
    /// effect just before it.
    pub fn begin_write(&mut self, found: &Page<NewestEntry>, responders: &[ServerId]) {
        let Work::Keys(requests) = &self.request.work else { return };
        let mut items: Vec<(Key, NewestEntry)> = Vec::with_capacity(requests.len());
        let mut cursor = ItemCursor(&found.items);
        for (id, operation) in requests {
            if let Operation::Write(write) = operation
                && !found.through.is_below(&write.key)
            {
                items.pop_if(|(key, _)| *key == write.key);
                items.push((write.key.clone(), self.build_next_entry(*id, write, cursor.seek(&write.key))));
            }
        }
        self.begin_replication(Page { items, through: found.through.clone() }, responders, false);
    }

    fn build_next_entry(&self, id: RequestId, write: &Write, found: Option<&NewestEntry>) -> NewestEntry {
        let (last, holders) = found.map(|newest| (newest.entry.version, newest.holders.clone())).unwrap_or_default();
        let writer = self.config.has(Safeguard::UniqueVersions).then_some(id);
        let View { floor, epoch, .. } = &self.request.view;
        let floor = if self.config.has(Safeguard::VersionFloor) { epoch.horizon.max(*floor) } else { 0 };
        let version = Version { number: last.number.max(floor).saturating_add(1), writer };
        let content = write.value().cloned().map_or(Content::Tombstone, Content::Value);
        NewestEntry { entry: Entry { version, content }, replicas: Default::default(), holders }
    }

    pub fn begin_replication(&mut self, page: Page<NewestEntry>, responders: &[ServerId], is_write_back: bool) {
        let epoch = &self.request.view.epoch;
        let (replication, batches) = Replication::begin(self.config, epoch, page, responders, is_write_back);
        self.request.stage = Stage::Writing(replication);
        self.send_writes(batches);
    }

    fn send_writes(&mut self, batches: Batches) {
        let Stage::Writing(replication) = &self.request.stage else { return };
        if replication.is_confirmed() {
            return self.deliver_result();
        }
        let write = |(server, items)| {
            Effect::Send(Address::Server(server), Message::Write(self.request.attempt, items, replication.read_at))
        };
        self.effects.extend(batches.into_iter().map(write));
        self.await_replies();
    }

    pub fn on_write_timeout(&mut self) {
        match &mut self.request.stage {
            Stage::Writing(replication) if self.config.has(Safeguard::KeepVersion) => {
                let batches = replication.retry(self.config, &self.request.view.epoch);
                self.send_writes(batches);
            }
            _ => self.begin_read(),
        }
    }

    pub fn on_refused(&mut self, attempt: Attempt, epoch: &Epoch) {
        let request = &mut *self.request;
        let Stage::Writing(replication) = &mut request.stage else { return };
        let Some(epoch) = request.view.epoch.merge(epoch).filter(|_| attempt == request.attempt) else { return };
        request.view.epoch = epoch;
        if !replication.may_be_purged(&request.view.epoch) {
            let batches = replication.select_servers(self.config, &request.view.epoch, 0);
            return self.send_writes(batches);
        }
        request.is_epoch_sent = true;
        if !replication.is_write_back {
            // A write may have been read and deleted since, so it cannot be repeated with a new version.
            let items = core::mem::take(&mut replication.result.items);
            self.complete_writes(&items, &Outcome::Unknown);
        }
        self.begin_attempt();
    }

    pub fn on_written(&mut self, attempt: Attempt, from: ServerId, keys: &[Key], incarnations: &Incarnations) {
        if attempt == self.request.attempt
            && self.is_current(from, incarnations)
            && let Stage::Writing(replication) = &mut self.request.stage
        {
            replication.record_acknowledgements(self.config, from, keys);
            if replication.is_confirmed() {
                self.deliver_result();
            }
        }
    }

    fn complete_writes(&mut self, items: &[(Key, Entry)], outcome: &Outcome) {
        let mut cursor = ItemCursor(items);
        let mut is_written = |operation: &Operation| operation.key().and_then(|key| cursor.seek(key)).is_some();
        self.complete_requests(|operation| (is_write(operation) && is_written(operation)).then(|| outcome.clone()));
    }

    /// Returns a result that R CLs store.
    fn deliver_result(&mut self) {
        let Stage::Writing(Replication { result: Page { items, through }, is_write_back, .. }) =
            core::mem::replace(&mut self.request.stage, Stage::Done)
        else {
            return;
        };
        if let Work::Scan(rest) = &mut self.request.work {
            rest.low = through;
            let records = Vec::from_iter(items.into_iter().filter_map(|(key, entry)| match entry.content {
                Content::Value(value) => Some((key, value)),
                _ => None,
            }));
            self.effects.extend((!records.is_empty()).then_some(Effect::Yield(self.request.attempt.request, records)));
            return self.begin_read();
        } else if is_write_back {
            let mut cursor = ItemCursor(&items);
            self.complete_requests(|operation| cursor.seek(operation.key()?)?.to_outcome());
        } else {
            self.complete_writes(&items, &Outcome::Done);
        }
        self.begin_attempt();
    }
}
