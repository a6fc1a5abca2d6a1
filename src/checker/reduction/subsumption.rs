//! Subsumption (`subsumption`): on the unreliable network, only an antichain of maximal states is explored.
//!
//! A state *covers* another if both have the same actor states and history, and it has a superset of the messages
//! and at least the same fault budgets.
//!
//! # Soundness
//!
//! On that network a message stays deliverable for ever, and no step requires a message to be absent. So if `s`
//! covers `t`, every step of `t` is a step of `s`, and its result from `s` covers its result from `t`: the system is
//! well structured (Finkel and Schnoebelen, 2001). Discarding covered states therefore preserves the reachable
//! combinations of actor states and history, and the presence of each message in them.
//!
//! The absence of messages is decided too, because healing empties the network from any state. A condition is
//! evaluated on each stored state and on its healed successor. Both are real states, and between them they take the
//! extreme values of every proposition about the network. Only a reachability condition that requires one message to
//! be present and another to be absent is left to an unreduced search.
//!
//! After healing, each step is also a step of the unreliable network, so healed states add nothing to safety.

use crate::space::actor::handlers::Handlers;
use crate::space::actor::inbox::InputId;
use crate::space::actor::slots::Slots;
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use hashbrown::HashMap;
use std::sync::Arc;

/// Summarizes the inboxes of one actor as bit sets.
#[derive(Clone, Default)]
struct InboxSignatures {
    /// Numbers the actor's messages densely. A message sets the bit at its number modulo the signature's width.
    message_numbers: HashMap<InputId, u32>,
    /// By inbox code. Zero, unless the inbox is empty, means not computed yet.
    signatures: Vec<u128>,
}

/// The coverage order on the states of an actor system.
pub struct CoverageOrder {
    pub handlers: Arc<dyn Handlers>,
    pub slots: Slots,
    inboxes: Vec<InboxSignatures>,
    environments: HashMap<(Code, Code), bool>,
}

impl CoverageOrder {
    pub fn new(handlers: Arc<dyn Handlers>, slots: Slots) -> Self {
        Self { handlers, slots, inboxes: vec![InboxSignatures::default(); slots.actors], environments: HashMap::new() }
    }

    /// Whether `larger` has at least the messages and budgets of `smaller`.
    #[inline]
    pub fn covers(&mut self, larger: &[Code], smaller: &[Code]) -> bool {
        let slots = self.slots;
        let environments = (larger[slots.environment()], smaller[slots.environment()]);
        let covers_environment = || self.handlers.covers_environment(environments.0, environments.1);
        (environments.0 == environments.1 || *self.environments.entry(environments).or_insert_with(covers_environment))
            && (0..slots.actors)
                .all(|actor| self.contains(actor, larger[slots.inbox(actor)], smaller[slots.inbox(actor)]))
    }

    /// Whether the inbox `larger` of `actor` has every message of its inbox `smaller`.
    #[inline]
    pub fn contains(&mut self, actor: usize, larger: Code, smaller: Code) -> bool {
        if larger == smaller {
            return true;
        }
        if self.get_signature(actor, smaller) & !self.get_signature(actor, larger) != 0 {
            return false;
        }
        let is_exact = self.inboxes[actor].message_numbers.len() <= u128::BITS as usize;
        is_exact || {
            let inboxes = self.handlers.inboxes(actor);
            // Both are sorted.
            let mut remaining = inboxes.get(larger).iter();
            inboxes.get(smaller).iter().all(|message| remaining.any(|other| other == message))
        }
    }

    #[inline]
    fn get_signature(&mut self, actor: usize, inbox: Code) -> u128 {
        match self.inboxes[actor].signatures.get(inbox.index()) {
            Some(&signature) if signature != 0 || inbox == Code(0) => signature,
            _ => self.compute_signature(actor, inbox),
        }
    }

    #[inline(never)]
    fn compute_signature(&mut self, actor: usize, inbox: Code) -> u128 {
        let InboxSignatures { message_numbers, signatures } = &mut self.inboxes[actor];
        let mut signature = 0;
        for &message in self.handlers.inboxes(actor).get(inbox) {
            let next_number = message_numbers.len() as u32;
            signature |= 1 << (*message_numbers.entry(message).or_insert(next_number) % u128::BITS);
        }
        *get_or_grow(signatures, inbox.index(), || 0) = signature;
        signature
    }
}
