//! The only way in which a hardened CL deletes a copy: R other CLs vouch that they hold it.

use super::Step;
use super::nonces::Sequence;
use crate::machine::Effect;
use crate::moulinette::{Change, Message, Nonce, Timer, Version, View};
use crate::safeguard::Safeguard;
use crate::types::{Key, ServerId};
use alloc::collections::BTreeSet;
use alloc::vec::Vec;

/// An attempt to drop one copy. A timeout, a restart or a newer version ends it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Release {
    pub nonce: Nonce,
    pub vouchers: BTreeSet<ServerId>,
}

impl Step<'_> {
    pub(super) fn begin_release(&mut self, mut copies: Vec<(Key, Version)>) {
        if !self.config.has(Safeguard::ReleaseCopies) {
            return copies.into_iter().for_each(|(key, _)| self.drop_copy(key));
        }
        copies.retain(|(key, _)| self.is_droppable(key));
        copies.truncate(self.config.limits.releases.saturating_sub(self.server.releases.len()));
        if copies.is_empty() {
            return;
        }
        // Later releases do not extend the timeout, or failed ones would accumulate.
        self.effects.extend(self.server.releases.is_empty().then_some(Effect::SetTimer(Timer::Release)));
        let release = Release { nonce: self.take_nonce(Sequence::Confirmation), vouchers: BTreeSet::new() };
        self.server.releases.extend(copies.iter().map(|(key, _)| (key.clone(), release.clone())));
        self.effects.push(Effect::Multicast(Message::Probe(release.nonce, copies)));
    }

    pub(super) fn on_probe(&mut self, from: ServerId, nonce: Nonce, copies: Vec<(Key, Version)>) {
        let keys = self.vouch_for(from, copies);
        if !keys.is_empty() {
            self.send_vouch(from, nonce, keys);
        }
    }

    pub(super) fn on_hand_over(&mut self, from: ServerId, nonce: Nonce, copies: Vec<(Key, Version)>, view: &View) {
        if self.learn_view(from, view) {
            let keys = self.vouch_for(from, copies);
            self.send_vouch(from, nonce, keys);
        }
    }

    fn vouch_for(&mut self, releaser: ServerId, copies: Vec<(Key, Version)>) -> Vec<Key> {
        let vouched = copies.into_iter().filter(|(key, version)| self.try_vouch(releaser, key, *version));
        vouched.map(|(key, _)| key).collect()
    }

    fn send_vouch(&mut self, to: ServerId, nonce: Nonce, keys: Vec<Key>) {
        let mut view = View { epoch: self.epoch().clone(), ..View::default() };
        if self.config.has(Safeguard::VoucherIncarnations) {
            view.incarnations = self.server.store.incarnations().clone();
        }
        self.send(to, Message::Vouch(nonce, keys, view));
    }

    fn try_vouch(&mut self, releaser: ServerId, key: &Key, version: Version) -> bool {
        let config = self.config;
        let holds = self.server.store.copy(key);
        let holds = holds.is_some_and(|copy| copy.version >= version || !config.has(Safeguard::ReleaseVersions));
        // If both yielded, neither would ever drop its copy.
        let has_priority = self.server.releases.contains_key(key) && self.server.id < releaser;
        if !holds || has_priority && config.has(Safeguard::YieldToLower) {
            return false;
        }
        if config.has(Safeguard::CancelOnVouch) {
            self.end_release(key);
        }
        true
    }

    pub(super) fn on_vouch(&mut self, from: ServerId, nonce: Nonce, keys: Vec<Key>, view: &View) {
        let config = self.config;
        let is_awaited = |key| self.server.releases.get(key).is_some_and(|release| release.nonce == nonce);
        if config.has(Safeguard::ReleaseNonces) && !keys.iter().any(is_awaited)
            || config.has(Safeguard::VoucherIncarnations) && !self.learn_view(from, view)
        {
            return;
        }
        // Without the safeguard, the releaser counts its own copy.
        let needed = config.redundancy - usize::from(!config.has(Safeguard::EnoughVouchers));
        for key in keys {
            let release = self.server.releases.get_mut(&key);
            let release = release.filter(|release| release.nonce == nonce || !config.has(Safeguard::ReleaseNonces));
            if release.is_some_and(|release| release.vouchers.insert(from) && release.vouchers.len() >= needed) {
                self.end_release(&key);
                self.drop_copy(key);
            }
        }
    }

    pub(super) fn end_release(&mut self, key: &Key) {
        if self.server.releases.remove(key).is_some() && self.server.releases.is_empty() {
            self.effects.push(Effect::CancelTimer(Timer::Release));
        }
    }

    fn is_droppable(&self, key: &Key) -> bool {
        self.server.store.entries().get(key).is_some_and(|entry| !self.is_pinned(entry))
    }

    fn drop_copy(&mut self, key: Key) {
        let Some(copy) = self.server.store.copy(&key).filter(|_| self.is_droppable(&key)) else { return };
        self.log(Change::Drop(key.clone(), copy.version));
        if !self.config.has(Safeguard::Stubs) {
            self.log(Change::Forget(key));
        }
    }
}
