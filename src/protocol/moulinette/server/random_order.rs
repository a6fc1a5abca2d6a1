//! The published orders, which go to a partner or a holder chosen at random.

use super::Step;
use super::nonces::Sequence;
use crate::moulinette::{CopyMetadata, Correction, Order};
use crate::safeguard::Safeguard;
use crate::types::{Key, ServerId};
use alloc::vec;
use alloc::vec::Vec;

/// An order that waits for a random choice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RandomOrder {
    Partner {
        holder: ServerId,
        partners: Vec<ServerId>,
    },
    /// A holder increments or decrements its counter, until the counters add up to `target`.
    Holder {
        key: Key,
        holders: Vec<(ServerId, CopyMetadata)>,
        target: usize,
    },
}

fn sum_counters(holders: &[(ServerId, CopyMetadata)]) -> usize {
    holders.iter().map(|(_, copy)| copy.counter.0 as usize).sum()
}

impl RandomOrder {
    pub fn list_options(&self) -> Vec<ServerId> {
        match self {
            Self::Partner { partners, .. } => partners.clone(),
            Self::Holder { holders, .. } => holders.iter().map(|&(holder, _)| holder).collect(),
        }
    }
}

impl Step<'_> {
    pub(super) fn queue_random_order(&mut self, order: RandomOrder) {
        let is_satisfied =
            matches!(&order, RandomOrder::Holder { holders, target, .. } if sum_counters(holders) == *target);
        if let Some(leader) = self.server.leader.as_mut().filter(|_| !is_satisfied) {
            leader.random_orders.push_back(order);
        }
    }

    pub(super) fn on_choice(&mut self, chosen: ServerId) {
        match self.server.leader.as_mut().and_then(|leader| leader.random_orders.pop_front()) {
            Some(RandomOrder::Partner { holder, .. }) => self.send_order(holder, Order::Spread(vec![chosen])),
            Some(RandomOrder::Holder { key, mut holders, target }) => {
                let (correction, change) =
                    if sum_counters(&holders) > target { (Correction::RemoveOne, -1) } else { (Correction::AddOne, 1) };
                for (_, copy) in holders.iter_mut().filter(|(holder, _)| *holder == chosen) {
                    copy.counter.0 = copy.counter.0.saturating_add_signed(change);
                    self.send_order(chosen, Order::Correct(vec![(key.clone(), copy.version, correction)]));
                }
                holders.retain(|(_, copy)| copy.counter.0 > 0);
                self.queue_random_order(RandomOrder::Holder { key, holders, target });
            }
            None => return,
        }
        if self.config.has(Safeguard::OrdersOnce) {
            // The next choice may give the same CL another order.
            self.take_nonce(Sequence::Census);
        }
        self.continue_round();
    }
}
