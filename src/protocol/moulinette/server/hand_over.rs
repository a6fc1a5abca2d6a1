//! A CL that is leaving hands its copies over, a page at a time, and then retires.
//!
//! It accepts nothing and vouches for nothing, so its entries no longer change. For each copy it collects R vouchers,
//! as a release does, and offers the copy to as many CLs as are missing. After that every version that it has
//! acknowledged is on R others, so a quorum of the others is enough. A stub needs nothing: R others held its version.
//! It deletes nothing, so after a crash it starts again from the first page.

use super::Step;
use super::nonces::Sequence;
use crate::machine::Effect;
use crate::membership::Departure;
use crate::moulinette::store::clone_with_size;
use crate::moulinette::{Entry, Item, Message, Nonce, Page, Purpose, Shard, Timer, View};
use crate::safeguard::Safeguard;
use crate::types::{Bound, Key, Range, ServerId};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

/// The page that is being handed over.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HandOver {
    pub nonce: Nonce,
    through: Bound,
    /// The copies that have fewer than R vouchers.
    pending: BTreeMap<Key, (Entry, BTreeSet<ServerId>)>,
    /// The CLs that have answered since the last timeout, and so have logged that this one is leaving.
    pub responders: BTreeSet<ServerId>,
}

impl HandOver {
    pub fn discard_voucher(&mut self, server: ServerId) {
        self.responders.remove(&server);
        self.pending.values_mut().for_each(|(_, vouchers)| _ = vouchers.remove(&server));
    }
}

impl Step<'_> {
    pub(super) fn begin_hand_over(&mut self) {
        self.hand_over_page(&if self.config.has(Safeguard::HandOverCopies) { Bound::Bottom } else { Bound::Top });
    }

    fn hand_over_page(&mut self, after: &Bound) {
        let rest = Range::new(after, &Bound::Top);
        let entries = rest.of_ord_map(self.server.store.entries());
        let Page { items, through } =
            Page::of(entries, &rest.high, self.config.limits.page, |_, it| it.is_copy().then(|| clone_with_size(it)));
        let pending = items.into_iter().map(|(key, entry)| (key, (entry, BTreeSet::new()))).collect();
        self.server.hand_over = Some(HandOver {
            nonce: self.take_nonce(Sequence::Confirmation),
            through,
            pending,
            responders: BTreeSet::new(),
        });
        self.effects.push(Effect::CancelTimer(Timer::HandOver));
        self.request_vouchers();
    }

    fn build_hand_over_request(&self) -> Option<Message> {
        let HandOver { nonce, pending, .. } = self.server.hand_over.as_ref()?;
        let copies = pending.iter().map(|(key, (entry, _))| (key.clone(), entry.version)).collect();
        Some(Message::HandOver(*nonce, copies, self.server.store.view().clone()))
    }

    fn request_vouchers(&mut self) {
        if let Some(request) = self.build_hand_over_request() {
            self.effects.extend([Effect::Multicast(request), Effect::SetTimer(Timer::HandOver)]);
        }
    }

    pub(super) fn on_hand_over_timeout(&mut self) {
        self.offer_missing_copies();
        self.server.hand_over.iter_mut().for_each(|hand_over| hand_over.responders.clear());
        self.request_vouchers();
    }

    fn offer_missing_copies(&mut self) {
        let Some(HandOver { nonce, pending, responders, .. }) = &self.server.hand_over else { return };
        let mut offers: BTreeMap<ServerId, Vec<Item>> = BTreeMap::new();
        for (key, (entry, vouchers)) in pending {
            let ring = self.members().list_active(Shard::of(key).get_ring_start());
            let partners = ring.filter(|server| responders.contains(server) && !vouchers.contains(server));
            for partner in partners.take(self.config.redundancy - vouchers.len()) {
                offers.entry(partner).or_default().push((key.clone(), entry.clone()));
            }
        }
        let nonce = *nonce;
        let purge_count = self.epoch().purge_count;
        for (partner, items) in offers {
            self.send(partner, Message::Offer(nonce, Purpose::Dedup, items, purge_count));
        }
    }

    fn is_handing_over(&self, nonce: Nonce) -> bool {
        self.server.hand_over.as_ref().is_some_and(|hand_over| hand_over.nonce == nonce)
    }

    pub(super) fn on_hand_over_taken(&mut self, from: ServerId, nonce: Nonce) {
        if let Some(request) = self.build_hand_over_request().filter(|_| self.is_handing_over(nonce)) {
            self.send(from, request);
        }
    }

    pub(super) fn on_hand_over_vouch(&mut self, from: ServerId, nonce: Nonce, keys: &[Key], view: &View) {
        if !self.is_handing_over(nonce) || !self.learn_view(from, view) {
            return;
        }
        let redundancy = self.config.redundancy;
        let partners = Vec::from_iter(self.members().list_active(from));
        let Some(HandOver { through, pending, responders, .. }) = &mut self.server.hand_over else { return };
        for key in keys {
            if pending.get_mut(key).is_some_and(|(_, vouchers)| vouchers.insert(from) && vouchers.len() >= redundancy) {
                pending.remove(key);
            }
        }
        let is_new_responder = responders.insert(from);
        if pending.is_empty() && responders.len() >= redundancy {
            match through.clone() {
                Bound::Top => self.record_departure(Departure::Retired),
                through => self.hand_over_page(&through),
            }
        } else if is_new_responder && partners.iter().all(|partner| responders.contains(partner)) {
            self.offer_missing_copies();
        }
    }
}
