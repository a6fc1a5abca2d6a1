//! Drops read-only requests whose senders no longer wait for a reply. It is a part of `spent-messages`.
//!
//! # Soundness
//!
//! Delivering such a request would only send replies that are dead, so the request is dead too.
//! [`DeadMessageAnalysis::validate`] confirms both facts after the search.

use super::dead_messages::DeadMessageAnalysis;
use crate::space::actor::inbox::InputId;
use crate::space::actor::pending::{PendingSuccessor, PendingSuccessors, filter_map_into};
use crate::space::actor::slots::Slots;
use crate::storage::cache::{Cache, join_words};
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use crate::storage::layout::{Field, Overflow};
use std::mem::take;
use std::sync::Arc;

const CACHE_BITS: u32 = 18;

/// A set of actors, as a bit mask.
type ActorSet = u64;

pub struct AbandonedRequestFilter {
    dead_messages: Arc<DeadMessageAnalysis>,
    slots: Slots,
    /// For each actor and each of its inboxes, the senders of its messages. Empty until computed.
    senders: Vec<Vec<ActorSet>>,
    /// For each recipient and sender: from the sender's state and an inbox to the filtered inbox.
    kept: Vec<Cache>,
    /// For each changed successor, the actors whose states changed.
    changed: Vec<ActorSet>,
    candidates: Vec<(PendingSuccessor, ActorSet)>,
}

impl AbandonedRequestFilter {
    /// `None` if the system has more actors than an `ActorSet` holds.
    pub fn new(dead_messages: Arc<DeadMessageAnalysis>, slots: Slots) -> Option<Self> {
        (slots.actors <= ActorSet::BITS as usize).then(|| {
            let kept = (0..slots.actors.pow(2)).map(|_| Cache::new(1, CACHE_BITS)).collect();
            Self {
                dead_messages,
                slots,
                senders: vec![Vec::new(); slots.actors],
                kept,
                changed: Vec::new(),
                candidates: Vec::new(),
            }
        })
    }

    /// Only a changed inbox or a changed sender can have a newly abandoned request.
    #[inline(always)]
    pub fn drop_abandoned(
        &mut self,
        fields: &[Field],
        successors: &mut PendingSuccessors,
        changes: &[u64],
    ) -> Result<(), Overflow> {
        let slots = self.slots;
        let mut changed = take(&mut self.changed);
        let mut candidates = take(&mut self.candidates);
        let changes = changes.chunks_exact(1 + successors.words);
        changed.clear();
        changed.resize(changes.len(), 0);
        for actor in 0..slots.actors {
            let locals = fields[slots.local(actor)];
            for (changed, change) in changed.iter_mut().zip(changes.clone()) {
                *changed |= ActorSet::from(locals.get(&change[1..]) != Code(0)) << actor;
            }
        }
        for recipient in 0..slots.actors {
            let inboxes = fields[slots.inbox(recipient)];
            filter_map_into(
                &mut candidates,
                changes.clone().zip(&changed),
                #[inline(always)]
                |(change, &changed)| {
                    let successor = change[0] as PendingSuccessor;
                    let all_senders = ActorSet::from(inboxes.get(&change[1..]) != Code(0)).wrapping_neg();
                    let senders =
                        self.get_senders(recipient, successors.get(successor, inboxes)) & (changed | all_senders);
                    Ok::<_, Overflow>(((successor, senders), senders != 0))
                },
            )?;
            for &(successor, mut senders) in &candidates {
                let old = successors.get(successor, inboxes);
                let mut inbox = old;
                while senders != 0 {
                    let sender = senders.trailing_zeros() as usize;
                    senders &= senders - 1;
                    let key = [join_words(successors.get(successor, fields[slots.local(sender)]).0, inbox.0)];
                    let kept = self.kept[recipient * slots.actors + sender].get(&key);
                    inbox = Code(kept.unwrap_or_else(|| self.compute_kept(recipient, sender, key)) as u32);
                }
                successors.set(successor, inboxes, old, inbox)?;
            }
        }
        self.changed = changed;
        self.candidates = candidates;
        Ok(())
    }

    #[inline(always)]
    fn get_senders(&mut self, recipient: usize, inbox: Code) -> ActorSet {
        match self.senders[recipient].get(inbox.index()) {
            Some(&senders) if (senders != 0) | (inbox == Code(0)) => senders,
            _ => self.compute_senders(recipient, inbox),
        }
    }

    #[inline(never)]
    fn compute_senders(&mut self, recipient: usize, inbox: Code) -> ActorSet {
        let known = &mut self.senders[recipient];
        let messages = self.dead_messages.handlers.inboxes(recipient).get(inbox);
        let senders =
            messages.iter().fold(0, |all, &it| all | 1 << usize::from(self.dead_messages.handlers.get_link(it).0));
        *get_or_grow(known, inbox.index(), || 0) = senders;
        senders
    }

    #[inline(never)]
    fn compute_kept(&mut self, recipient: usize, sender: usize, key: [u64; 1]) -> u64 {
        let handlers = &self.dead_messages.handlers;
        let local = Code((key[0] >> 32) as u32);
        let old = Code(key[0] as u32);
        let inboxes = handlers.inboxes(recipient);
        let is_kept = |&it: &InputId| {
            usize::from(handlers.get_link(it).0) != sender || !self.dead_messages.try_drop_abandoned(local, it)
        };
        let kept = Vec::from_iter(inboxes.get(old).iter().copied().filter(is_kept));
        let kept = if kept.len() == inboxes.get(old).len() { old } else { inboxes.intern_ref(&kept[..]) };
        self.kept[recipient * self.slots.actors + sender].put(&key, kept.0.into());
        kept.0.into()
    }
}
