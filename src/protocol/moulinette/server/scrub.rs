//! A CL whose stubs may have no copy anywhere looks for one, a page at a time, and logs the keys that are lost.
//!
//! One pass over the CLs can miss a copy that moves from one that answers late to one that has answered. So each CL
//! watches the keys that it lacks, and confirms in a second pass that it has not gained a copy since. Then there was a
//! moment between the passes at which no CL had one.

use super::Step;
use super::nonces::Sequence;
use crate::machine::Effect;
use crate::moulinette::{Change, Entry, Epoch, Message, Nonce, Page, Pass, Purpose, Timer, Version};
use crate::safeguard::Safeguard;
use crate::types::{Bound, Key, Range, ServerId};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

/// The page of stubs that is being inspected.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scrub {
    pub nonce: Nonce,
    range: Range,
    /// The stubs of which no CL has reported a copy.
    suspects: Vec<(Key, Version)>,
    pass: Pass,
    /// The boot count of each CL that has answered this pass.
    pub responders: BTreeMap<ServerId, u64>,
    /// The responders of the first pass.
    watchers: BTreeMap<ServerId, u64>,
}

/// The keys of a peer's last inspection of which this CL has had no copy since.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Watch {
    nonce: Nonce,
    missing: BTreeMap<Key, Version>,
}

impl Step<'_> {
    pub(super) fn begin_scrub(&mut self) {
        if self.server.store.has_unverified_stubs() && self.config.has(Safeguard::ScrubStubs) {
            self.inspect_page(Bound::Bottom);
        }
    }

    fn inspect_page(&mut self, after: Bound) {
        self.effects.push(Effect::CancelTimer(Timer::Scrub));
        if after == Bound::Top {
            self.server.scrub = None;
            return self.log(Change::Unverified(false));
        }
        let store = &self.server.store;
        let rest = Range::new(&after, &Bound::Top);
        let Page { items, through } =
            Page::of(rest.of_ord_map(store.entries()), &rest.high, self.config.limits.page, |key, entry| {
                (!entry.is_copy() && !store.lost_keys().contains(key)).then_some((entry.version, size_of::<Version>()))
            });
        self.server.scrub = Some(Scrub {
            nonce: self.take_nonce(Sequence::Confirmation),
            range: Range::new(&after, &through),
            suspects: items,
            pass: Pass::Watch,
            responders: BTreeMap::new(),
            watchers: BTreeMap::new(),
        });
        self.send_inspection();
    }

    pub(super) fn send_inspection(&mut self) {
        let Some(Scrub { nonce, pass, suspects, .. }) = &self.server.scrub else { return };
        let inspect = Message::Inspect(*nonce, *pass, suspects.clone());
        self.effects.extend((!suspects.is_empty()).then(|| Effect::Multicast(inspect.clone())));
        self.effects.push(Effect::SetTimer(Timer::Scrub));
        self.send(self.server.id, inspect);
    }

    pub(super) fn on_inspect(&mut self, from: ServerId, nonce: Nonce, pass: Pass, stubs: Vec<(Key, Version)>) {
        let store = &self.server.store;
        // After a restart, the second pass starts a watch too, and the boot count shows that it is a new one.
        if self.server.watches.get(&from).is_none_or(|watch| watch.nonce < nonce) {
            let is_missing = |(key, version): &(Key, Version)| {
                store.entries().get(key).is_none_or(|entry| !entry.supersedes(Some(&Entry::stub(*version))))
            };
            let missing = stubs.into_iter().filter(is_missing).collect();
            self.server.watches.insert(from, Watch { nonce, missing });
        }
        if let Some(watch) = self.server.watches.get(&from).filter(|watch| watch.nonce == nonce) {
            let missing = watch.missing.keys().cloned().collect();
            self.send(
                from,
                Message::Inspected { nonce, pass, missing, boot: store.boots(), epoch: self.epoch().clone() },
            );
        }
    }

    /// Ends the watches of the stubs that `entry` supersedes.
    pub(super) fn end_watches(&mut self, key: &Key, entry: &Entry) {
        for watch in self.server.watches.values_mut() {
            if watch.missing.get(key).is_some_and(|&version| entry.supersedes(Some(&Entry::stub(version)))) {
                watch.missing.remove(key);
            }
        }
    }

    pub(super) fn on_inspected(
        &mut self,
        from: ServerId,
        inspection: (Nonce, Pass),
        missing: &[Key],
        boot: u64,
        epoch: &Epoch,
    ) {
        if self.server.scrub.as_ref().is_none_or(|scrub| (scrub.nonce, scrub.pass) != inspection) {
            return;
        }
        self.learn_epoch(epoch);
        let members = Vec::from_iter(self.members().list_all());
        let Some(scrub) = &mut self.server.scrub else { return };
        scrub.suspects.retain(|(key, _)| missing.binary_search(key).is_ok());
        scrub.responders.entry(from).or_insert(boot);
        if !scrub.suspects.is_empty() {
            if !members.iter().all(|member| scrub.responders.contains_key(member)) {
                return;
            } else if self.config.has(Safeguard::WatchCopies) {
                if scrub.pass == Pass::Watch {
                    scrub.pass = Pass::Confirm;
                    scrub.watchers = core::mem::take(&mut scrub.responders);
                    return self.send_inspection();
                } else if members.iter().any(|member| scrub.watchers.get(member) != scrub.responders.get(member)) {
                    let after = scrub.range.low.clone();
                    return self.inspect_page(after);
                }
            }
        }
        let through = scrub.range.high.clone();
        for (key, version) in core::mem::take(&mut scrub.suspects) {
            if self.server.store.entries().get(&key) == Some(&Entry::stub(version)) {
                self.log(Change::Lose(key));
            }
        }
        self.inspect_page(through);
    }

    /// Replaces the stubs of lost keys by tombstones. Rounds replicate any that the offer does not.
    pub(super) fn clear_lost_keys(&mut self, keys: Vec<Key>) {
        let store = &self.server.store;
        let build_tombstone = |key: Key| {
            let stub = store.entries().get(&key).filter(|_| store.lost_keys().contains(&key))?;
            Some((key, Entry::tombstone(stub.version.to_recovery())))
        };
        let items = Vec::from_iter(keys.into_iter().filter_map(build_tombstone));
        items.iter().for_each(|(key, tombstone)| _ = self.accept_entry(key, tombstone.clone()));
        if !items.is_empty() {
            let offer =
                Message::Offer(self.take_nonce(Sequence::Transfer), Purpose::Dedup, items, self.epoch().purge_count);
            self.effects.push(Effect::Multicast(offer));
        }
    }
}
