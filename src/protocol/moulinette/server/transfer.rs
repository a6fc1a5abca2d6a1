//! A CL offers entries to a partner, a page at a time. A lost message ends the transfer, and the next
//! round begins another.

use super::Step;
use super::nonces::Sequence;
use crate::moulinette::store::clone_with_size;
use crate::moulinette::{Change, Counter, Entry, Item, Message, Nonce, Page, PurgeCount, Purpose, Version};
use crate::safeguard::Safeguard;
use crate::types::{Bound, Key, Range, ServerId, Size};
use alloc::vec::Vec;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    /// The nonce of the offered page.
    pub nonce: Nonce,
    /// The current partner comes first.
    pub partners: Vec<ServerId>,
    /// Where the page ends.
    through: Bound,
    /// The entries that are yet to move.
    pub amount: usize,
}

impl Step<'_> {
    pub(super) fn begin_transfer(&mut self, purpose: Purpose, mut partners: Vec<ServerId>, amount: usize) {
        // A purge covers only the members that its CLs have logged.
        partners.retain(|&partner| self.members().is_active(partner));
        self.offer_next_page(purpose, partners, Bound::Bottom, amount);
    }

    fn offer_next_page(&mut self, purpose: Purpose, mut partners: Vec<ServerId>, mut after: Bound, amount: usize) {
        self.server.transfers.remove(&purpose);
        while let Some(&partner) = partners.first().filter(|_| amount > 0) {
            let Page { items, through } = self.build_offer_page(purpose, &Range::new(&after, &Bound::Top), amount);
            if !items.is_empty() {
                let nonce = self.take_nonce(Sequence::Transfer);
                self.server.transfers.insert(purpose, Transfer { nonce, partners, through, amount });
                return self.send(partner, Message::Offer(nonce, purpose, items, self.epoch().purge_count));
            }
            after = through;
            if after == Bound::Top {
                partners.remove(0);
                after = Bound::Bottom;
            }
        }
    }

    fn build_offer_page(&self, purpose: Purpose, rest: &Range, amount: usize) -> Page<Entry> {
        let store = &self.server.store;
        let page = self.config.limits.page;
        // As published, entries go one by one.
        let items = if self.config.has(Safeguard::ReleaseCopies) { page.items.min(amount) } else { 1 };
        let entries = store.entries();
        let limit = Size { items, ..page };
        match purpose {
            Purpose::Dedup => {
                Page::of(rest.of(store.doubled()), &rest.high, limit, |key, _| entries.get(key).map(clone_with_size))
            }
            Purpose::Balance => {
                Page::of(rest.of_ord_map(entries), &rest.high, limit, |_, it| it.is_copy().then(|| clone_with_size(it)))
            }
        }
    }

    pub(super) fn on_offer(
        &mut self,
        from: ServerId,
        nonce: Nonce,
        purpose: Purpose,
        mut items: Vec<Item>,
        read_at: PurgeCount,
    ) {
        items.retain(|item| !self.is_fenced(item, read_at));
        let take = |(key, entry): Item| {
            let version = entry.version;
            self.accept_entry(&key, entry).then_some((key, version))
        };
        let taken = items.into_iter().filter_map(take).collect();
        self.send(from, Message::Taken(nonce, purpose, taken));
    }

    pub(super) fn on_taken(&mut self, nonce: Nonce, purpose: Purpose, mut taken: Vec<(Key, Version)>) {
        let transfer = self.server.transfers.get(&purpose).filter(|transfer| transfer.nonce == nonce).cloned();
        // As published, an acknowledgement names only its entry, and can take the last copy away.
        let is_hardened = self.config.has(Safeguard::ReleaseCopies);
        if transfer.is_none() && is_hardened {
            return;
        }
        let count = taken.len();
        taken.retain(|(key, version)| match self.server.store.copy(key).filter(|copy| copy.version == *version) {
            Some(copy) if purpose == Purpose::Dedup && copy.counter > Counter::ONE => {
                self.log(Change::Count(key.clone(), Counter(copy.counter.0 - 1)));
                false
            }
            copy => copy.is_some() && (purpose == Purpose::Balance || !is_hardened),
        });
        self.begin_release(taken);
        if let Some(Transfer { partners, through, amount, .. }) = transfer {
            let left = if purpose == Purpose::Balance { amount.saturating_sub(count) } else { amount };
            self.offer_next_page(purpose, partners, through, left);
        }
    }
}
