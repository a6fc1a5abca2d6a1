//! Sends and executes orders. A duplicate of an order would start a new transfer or release, so a CL acts on each once.

use super::Step;
use super::nonces::Sequence;
use crate::moulinette::{Message, Nonce, Order, Purpose};
use crate::safeguard::Safeguard;
use crate::types::ServerId;

impl Step<'_> {
    /// The nonce of this CL's next census, which numbers the orders and the appointment that precede it.
    pub(super) fn peek_census_nonce(&self) -> Option<Nonce> {
        self.config.has(Safeguard::OrdersOnce).then(|| self.peek_nonce(Sequence::Census))
    }

    /// Between two censuses, a CL gets at most one order.
    pub(super) fn send_order(&mut self, to: ServerId, order: Order) {
        // A leader's order to itself cannot be duplicated.
        let nonce = self.peek_census_nonce().filter(|_| to != self.server.id);
        self.send(to, Message::Order(nonce, order));
    }

    pub(super) fn on_order(&mut self, leader: ServerId, nonce: Option<Nonce>, order: Order) {
        if let Some(nonce) = nonce {
            if self.server.last_executed.get(&leader).is_some_and(|&last| nonce <= last) {
                return;
            }
            self.server.last_executed.insert(leader, nonce);
        }
        match order {
            Order::Spread(partners) => self.begin_transfer(Purpose::Dedup, partners, usize::MAX),
            Order::Shed(to, amount) => self.begin_transfer(Purpose::Balance, [to].into(), amount),
            Order::Correct(corrections) => self.apply_corrections(corrections),
        }
    }

    /// The page on offer is still settled, so the order that follows a census does not orphan its copies.
    pub(super) fn expire_order(&mut self, purpose: Purpose) {
        if let Some(transfer) =
            self.server.transfers.get_mut(&purpose).filter(|_| self.config.has(Safeguard::OrdersOnce))
        {
            transfer.amount = 0;
        }
    }
}
