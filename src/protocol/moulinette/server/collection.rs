//! The collection round purges tombstones, a page at a time, with three censuses.
//!
//! 1. The leader lists the tombstones that have been retained long enough, and raises its horizon to cover them.
//! 2. Every member stores them. From then on no CL has or sends an older version of their keys.
//! 3. The leader takes a purge count above every member's, and every member removes them.
//!
//! So a message with that count carries no such version, and a CL refuses the versions below its horizon in any
//! other. Retention is not needed for safety: it only keeps the horizon below the versions of the writes in flight.

use super::Step;
use super::census::Answers;
use crate::machine::Effect;
use crate::moulinette::{CensusQuery, Change, CopyMetadata, Counter, Entry, Epoch, Page, PurgeCount, Timer, Version};
use crate::safeguard::Safeguard;
use crate::types::{Bound, Key, Range, Size};

/// A page of tombstones is this many times as large as others, so that collection outruns deletion.
const PAGE_SIZE_FACTOR: usize = 4;

/// Which tombstones have been retained long enough. A restart begins the retention again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Retention {
    /// The floor of at least one retention time ago.
    expired_floor: u64,
    /// The floor when the running timer was set.
    pending_floor: Option<u64>,
}

impl Step<'_> {
    fn get_expired_floor(&self) -> u64 {
        let expired_floor = if self.config.pauses { self.server.retention.expired_floor } else { u64::MAX };
        expired_floor.max(self.epoch().horizon)
    }

    /// Records that a tombstone with `version` is stored.
    pub(super) fn raise_floor(&mut self, version: Version) {
        if version.number > self.server.store.view().floor && self.config.collects_tombstones() {
            self.log(Change::Floor(version.number));
            self.start_retention_timer();
        }
    }

    /// Covers the tombstones that a CL starts with. Those of a format 1 store are above its floor.
    pub(super) fn retain_tombstones(&mut self) {
        if let Some(&highest) = self.server.store.tombstones().values().max() {
            self.raise_floor(highest);
        }
        self.start_retention_timer();
    }

    fn start_retention_timer(&mut self) {
        let floor = self.server.store.view().floor;
        if floor > self.get_expired_floor() && self.server.retention.pending_floor.is_none() {
            self.server.retention.pending_floor = Some(floor);
            self.effects.push(Effect::SetTimer(Timer::Retention));
        }
    }

    pub(super) fn on_retention_timeout(&mut self) {
        let retention = &mut self.server.retention;
        retention.expired_floor = retention.pending_floor.take().unwrap_or(retention.expired_floor);
        self.start_retention_timer();
    }

    fn get_collection_limit(&self) -> Size {
        let Size { items, bytes } = self.config.limits.page;
        Size { items: items * PAGE_SIZE_FACTOR, bytes: bytes * PAGE_SIZE_FACTOR }
    }

    pub(super) fn list_expired_tombstones(&self, after: &Bound) -> Page<CopyMetadata> {
        let rest = Range::new(after, &Bound::Top);
        let expired_floor = self.get_expired_floor();
        let tombstones = rest.of_ord_map(self.server.store.tombstones());
        Page::of(tombstones, &rest.high, self.get_collection_limit(), |_, &version| {
            let is_expired = version.number <= expired_floor && self.config.collects_tombstones();
            is_expired.then_some((CopyMetadata { version, counter: Counter::ONE }, size_of::<CopyMetadata>()))
        })
    }

    pub(super) fn mark_tombstones(&mut self, tombstones: &[(Key, Version)]) {
        tombstones.iter().for_each(|(key, version)| _ = self.accept_entry(key, Entry::tombstone(*version)));
    }

    pub(super) fn purge_tombstones(&mut self, tombstones: &[(Key, Version)]) {
        for (key, version) in tombstones {
            if self.server.store.entries().get(key).is_some_and(|entry| entry.version <= *version) {
                self.end_release(key);
                self.log(Change::Purge(key.clone(), *version));
            }
        }
    }

    /// Whether every member has answered, and none has been replaced since.
    fn has_every_answer(&self, answers: &Answers) -> bool {
        let is_current = |server| {
            let known = answers.values().map(|answer| answer.incarnations.of(server)).max();
            answers.get(&server).is_some_and(|answer| Some(answer.incarnations.of(server)) == known)
        };
        self.members().list_all().all(is_current) || !self.config.has(Safeguard::MarkEverywhere)
    }

    pub(super) fn on_tombstones_listed(&mut self, answers: &Answers) {
        if !self.has_every_answer(answers) {
            return;
        }
        let listings = answers.iter().map(|(&server, answer)| (server, &answer.listing));
        let merged = Page::merge(listings, |copies| copies.iter().map(|(_, copy)| copy.version).max());
        let candidates = merged.items.iter().map(|(key, version)| (key, *version));
        let page = Page::of(candidates, &merged.through, self.get_collection_limit(), |_, version| {
            Some((version?, size_of::<Version>()))
        });
        let Some(horizon) = page.items.iter().map(|(_, version)| version.number).max() else {
            return self.continue_collection(page.through, answers);
        };
        self.learn_epoch(&Epoch { horizon, ..Epoch::default() });
        self.schedule_census(CensusQuery::Mark(page), answers);
    }

    pub(super) fn on_tombstones_marked(&mut self, page: Page<Version>, answers: &Answers) {
        if self.has_every_answer(answers) {
            let purge_count = PurgeCount(self.epoch().purge_count.0 + 1);
            self.learn_epoch(&Epoch { purge_count, ..Epoch::default() });
            self.schedule_census(CensusQuery::Purge(page), answers);
        }
    }

    pub(super) fn continue_collection(&mut self, after: Bound, answers: &Answers) {
        if after != Bound::Top {
            self.schedule_census(CensusQuery::Tombstones(after), answers);
        }
    }

    fn schedule_census(&mut self, query: CensusQuery, answers: &Answers) {
        let members = self.list_members(answers);
        if let Some(leader) = &mut self.server.leader {
            leader.next = Some((query, members));
        }
    }
}
