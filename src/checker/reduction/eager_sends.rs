//! Eager sends (`eager-sends`): on the unreliable network, a step that only sends messages is taken immediately.
//!
//! # Soundness
//!
//! It is a partial-order reduction. Such a step changes no actor, history or budget, and a message on that network
//! disables nothing and need never be delivered. So the state after the step simulates the state before it, with
//! the same actor states, and both heal to the same state. A step that sends a message which a safety or liveness
//! property observes is not taken early. Liveness is preserved only if healing is fair: a run that never heals has no
//! obligation to take an early timeout, but has one to deliver what that timeout sends.

use crate::space::actor::handler_cache::HandlerCache;
use crate::space::actor::inbox::{self, InputId};
use crate::space::actor::system::{NetworkKind, StepKind};
use crate::storage::cache::{Cache, join_words};
use crate::storage::interner::Code;
use hashbrown::HashMap;
use std::sync::Arc;

/// Send-only steps never end if each message differs from the last. Once an inbox exceeds this length, the search
/// restarts without this reduction.
pub const MAX_INBOX_LEN: usize = 1024;
const CACHE_BITS: u32 = 18;

/// Messages that are sent together, grouped by recipient.
type SendBatch = Arc<[(usize, Vec<InputId>)]>;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct BatchId(pub u32);

impl BatchId {
    pub const EMPTY: Self = Self(0);
}

/// Interns the batches of send-only steps, and caches their effect on inboxes.
pub struct SendBatches {
    batches: Vec<SendBatch>,
    ids: HashMap<SendBatch, BatchId>,
    /// For each actor, the inbox that results from a batch and an inbox.
    merged: Vec<Cache>,
}

impl SendBatches {
    pub fn new(actor_count: usize) -> Self {
        Self {
            batches: vec![SendBatch::default()],
            ids: [(SendBatch::default(), BatchId::EMPTY)].into(),
            merged: (0..actor_count).map(|_| Cache::new(1, CACHE_BITS)).collect(),
        }
    }

    /// The messages of the send-only steps of `actor`, other than steps that send a protected message. A step that
    /// fails is left to the search.
    pub fn collect_sends(
        &mut self,
        handler_cache: &mut HandlerCache,
        (actor, local): (usize, Code),
        mut inputs: Vec<InputId>,
        is_protected: impl Fn(InputId) -> bool,
    ) -> BatchId {
        let local_inputs = handler_cache.list_local_inputs(actor, local).iter();
        inputs.extend(local_inputs.filter(|(kind, _)| *kind == StepKind::EarlyTimeout).map(|&(_, timer)| timer));
        let mut sends = Vec::new();
        for input in inputs {
            if let Ok(Some(step)) = handler_cache.step(local, input)
                && step.local == local
                && step.events.is_none()
                && !step.sends.iter().any(|&(_, message)| is_protected(message))
            {
                sends.extend(&step.sends);
            }
        }
        sends.sort_unstable();
        sends.dedup();
        let group = |run: &[(usize, InputId)]| (run[0].0, run.iter().map(|&(_, message)| message).collect());
        let batch: SendBatch = sends.chunk_by(|a: &(usize, InputId), b| a.0 == b.0).map(group).collect();
        *self.ids.entry(batch.clone()).or_insert_with(|| {
            self.batches.push(batch);
            BatchId(self.batches.len() as u32 - 1)
        })
    }

    /// The recipient of the batch's group at `index`, if there is one.
    #[inline(always)]
    pub fn get_recipient(&self, batch: BatchId, index: usize) -> Option<usize> {
        self.batches[batch.0 as usize].get(index).map(|group| group.0)
    }

    /// The recipient's `inbox` with the batch's group at `index` added.
    #[inline(always)]
    pub fn merge(&mut self, handler_cache: &HandlerCache, batch: BatchId, index: usize, inbox: Code) -> Code {
        let recipient = self.batches[batch.0 as usize][index].0;
        match self.merged[recipient].get(&[join_words(batch.0, inbox.0)]) {
            Some(merged) => Code(merged as u32),
            None => self.compute_merged(handler_cache, batch, index, inbox),
        }
    }

    #[inline(never)]
    fn compute_merged(&mut self, handler_cache: &HandlerCache, batch: BatchId, index: usize, inbox: Code) -> Code {
        let (recipient, sent) = &self.batches[batch.0 as usize][index];
        let inboxes = handler_cache.handlers.inboxes(*recipient);
        let mut messages = inboxes.get(inbox).to_vec();
        sent.iter().for_each(|&message| inbox::add(&mut messages, message, NetworkKind::Set, |_| ()));
        let merged = inboxes.intern_ref(&messages[..]);
        self.merged[*recipient].put(&[join_words(batch.0, inbox.0)], merged.0.into());
        merged
    }
}
