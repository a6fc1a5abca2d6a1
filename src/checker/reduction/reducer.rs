//! Applies dead-message elimination and eager sends to batches of packed successors.
//!
//! Neither changes an actor or the history, and each message is evaluated against its recipient's state alone. The
//! result is therefore independent of the order of the work, which proceeds actor by actor over a whole batch.

use super::abandoned_requests::AbandonedRequestFilter;
use super::dead_messages::DeadMessageAnalysis;
use super::eager_sends::{BatchId, MAX_INBOX_LEN, SendBatches};
use crate::failure::Cause;
use crate::report::reductions::Reductions;
use crate::space::actor::handler_cache::HandlerCache;
use crate::space::actor::inbox::InputId;
use crate::space::actor::pending::{PendingSuccessor, PendingSuccessors, SuccessorReducer, filter_map_into};
use crate::space::actor::slots::Slots;
use crate::space::actor::system::NetworkKind;
use crate::space::traits::{ExpansionError, ModelError};
use crate::storage::cache::{Cache, join_words};
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use crate::storage::layout::{Layout, with_constant_width};
use hashbrown::HashMap;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const CACHE_BITS: u32 = 18;

/// What the reducers of all threads share.
#[derive(Clone)]
pub struct ReductionContext {
    pub slots: Slots,
    pub reductions: Reductions,
    pub dead_messages: Arc<DeadMessageAnalysis>,
    /// Set when an inbox exceeds [`MAX_INBOX_LEN`].
    pub has_inbox_overflow: Arc<AtomicBool>,
}

pub struct Reducer {
    context: ReductionContext,
    handler_cache: HandlerCache,
    /// For each actor: from its state and inbox to the inbox without dead messages, and its eager sends.
    reduced_inboxes: Vec<Cache>,
    batches: SendBatches,
    abandoned_requests: Option<AbandonedRequestFilter>,
    is_dead: HashMap<(Code, InputId), bool>,
    /// For each environment, whether eager sends apply in it.
    is_eager: Vec<Option<bool>>,
    layout: Layout,
    /// For each actor, the bit mask of its state and its inbox.
    masks: Vec<u64>,
    changes: Vec<u64>,
    /// For each actor, the successors in which its inbox is not reduced yet.
    worklists: Vec<Vec<PendingSuccessor>>,
    sending: Vec<(PendingSuccessor, BatchId)>,
}

impl SuccessorReducer for Reducer {
    fn set_layout(&mut self, layout: &Layout) {
        let slots = self.context.slots;
        self.layout = layout.clone();
        self.masks =
            (0..slots.actors).flat_map(|actor| layout.mask([slots.local(actor), slots.inbox(actor)])).collect();
    }

    fn reduce(&mut self, sources: &[u64], successors: &mut [u64]) -> Result<(), ExpansionError> {
        with_constant_width!(self.layout.words, |words| {
            self.reduce_successors(&mut PendingSuccessors { words, sources, successors })
        })
    }
}

impl Reducer {
    pub fn new(context: ReductionContext) -> Self {
        let actor_count = context.slots.actors;
        let drops_abandoned = context.reductions.spent_messages && context.dead_messages.has_abandoned_hint();
        let create_filter = || AbandonedRequestFilter::new(context.dead_messages.clone(), context.slots);
        Self {
            abandoned_requests: drops_abandoned.then(create_filter).flatten(),
            handler_cache: HandlerCache::new(context.dead_messages.handlers.clone()),
            reduced_inboxes: (0..actor_count).map(|_| Cache::new(1, CACHE_BITS)).collect(),
            batches: SendBatches::new(actor_count),
            is_dead: HashMap::new(),
            is_eager: Vec::new(),
            layout: Layout::default(),
            masks: Vec::new(),
            changes: Vec::new(),
            worklists: vec![Vec::new(); actor_count],
            sending: Vec::new(),
            context,
        }
    }

    /// Reduces an arbitrary state. After an inbox overflow the result is only partly reduced.
    pub fn reduce_state(mut self, codes: Vec<Code>) -> Vec<Code> {
        let layout = Layout::of_widths(&vec![32; codes.len()]);
        self.set_layout(&layout);
        let mut successor = vec![0; 1 + layout.words];
        layout.pack(codes, &mut successor[1..]).expect("every code fits 32 bits");
        // A source that differs in every bit marks every actor as changed.
        let source = Vec::from_iter(successor[1..].iter().map(|word| !word));
        let _ = self.reduce(&source, &mut successor);
        layout.unpack(&successor[1..]).collect()
    }

    /// Reduces successors whose sources are already reduced.
    #[inline(always)]
    fn reduce_successors(&mut self, successors: &mut PendingSuccessors) -> Result<(), ExpansionError> {
        let words = successors.words;
        successors.list_changes(&mut self.changes);
        for (worklist, mask) in self.worklists.iter_mut().zip(self.masks.chunks_exact(words)) {
            filter_map_into(
                worklist,
                self.changes.chunks_exact(1 + words),
                #[inline(always)]
                |change| {
                    let bits = (0..words).fold(0, |all, word| all | change[1 + word] & mask[word]);
                    Ok::<_, ExpansionError>((change[0] as PendingSuccessor, bits != 0))
                },
            )?;
        }
        for (actor, worklist) in self.worklists.iter().enumerate() {
            let locals = self.layout.fields[self.context.slots.local(actor)];
            let inboxes = self.layout.fields[self.context.slots.inbox(actor)];
            for &successor in worklist {
                let key = join_words(successors.get(successor, locals).0, successors.get(successor, inboxes).0);
                self.reduced_inboxes[actor].prefetch(&[key]);
            }
        }
        while let Some(actor) = self.worklists.iter().rposition(|successors| !successors.is_empty()) {
            let mut worklist = take(&mut self.worklists[actor]);
            let mut sending = take(&mut self.sending);
            let [locals, inboxes, environments] =
                [self.context.slots.local(actor), self.context.slots.inbox(actor), self.context.slots.environment()]
                    .map(|slot| self.layout.fields[slot]);
            filter_map_into(
                &mut sending,
                worklist.drain(..),
                #[inline(always)]
                |successor| {
                    let inbox = successors.get(successor, inboxes);
                    let (kept, batch) = self.reduce_inbox(actor, successors.get(successor, locals), inbox)?;
                    successors.set(successor, inboxes, inbox, kept)?;
                    Ok::<_, ExpansionError>((
                        (successor, batch),
                        (batch != BatchId::EMPTY) & self.is_eager(successors.get(successor, environments)),
                    ))
                },
            )?;
            self.worklists[actor] = worklist;
            for &(successor, batch) in &sending {
                self.apply_sends(successors, successor, batch)?;
            }
            self.sending = sending;
        }
        if let Some(abandoned_requests) = &mut self.abandoned_requests {
            successors.list_changes(&mut self.changes);
            abandoned_requests.drop_abandoned(&self.layout.fields, successors, &self.changes)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn apply_sends(
        &mut self,
        successors: &mut PendingSuccessors,
        successor: PendingSuccessor,
        batch: BatchId,
    ) -> Result<(), ExpansionError> {
        for index in 0.. {
            let Some(recipient) = self.batches.get_recipient(batch, index) else { break };
            let locals = self.layout.fields[self.context.slots.local(recipient)];
            let inboxes = self.layout.fields[self.context.slots.inbox(recipient)];
            let old = successors.get(successor, inboxes);
            let merged = self.batches.merge(&self.handler_cache, batch, index, old);
            let new = if merged == old {
                old
            } else {
                self.reduce_inbox(recipient, successors.get(successor, locals), merged)?.0
            };
            if new != old {
                successors.set(successor, inboxes, old, new)?;
                self.worklists[recipient].push(successor);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn is_eager(&mut self, environment: Code) -> bool {
        if let Some(&Some(known)) = self.is_eager.get(environment.index()) {
            return known;
        }
        let is_eager = self.context.reductions.eager_sends
            && self.handler_cache.get_rules(environment, false).network_kind == NetworkKind::Set;
        *get_or_grow(&mut self.is_eager, environment.index(), || None).insert(is_eager)
    }

    #[inline(always)]
    fn reduce_inbox(&mut self, actor: usize, local: Code, inbox: Code) -> Result<(Code, BatchId), Box<ModelError>> {
        let known = match self.reduced_inboxes[actor].get(&[join_words(local.0, inbox.0)]) {
            Some(known) => known,
            None => self.compute_reduced_inbox(actor, local, inbox)?,
        };
        Ok((Code(known as u32), BatchId((known >> 32) as u32)))
    }

    #[inline(never)]
    fn compute_reduced_inbox(&mut self, actor: usize, local: Code, inbox: Code) -> Result<u64, Box<ModelError>> {
        let ReductionContext { reductions, dead_messages, has_inbox_overflow, .. } = &self.context;
        let inboxes = dead_messages.handlers.inboxes(actor);
        let messages = inboxes.get(inbox);
        if messages.len() > MAX_INBOX_LEN && reductions.eager_sends {
            has_inbox_overflow.store(true, Relaxed);
            return Err(Cause::DoesNotReplay.into());
        }
        let mut is_dead = |message| {
            reductions.spent_messages
                && *self.is_dead.entry((local, message)).or_insert_with(|| dead_messages.try_drop_dead(local, message))
        };
        let live = Vec::from_iter(messages.iter().copied().filter(|&message| !is_dead(message)));
        let kept = if live.len() == messages.len() { inbox } else { inboxes.intern_ref(&live[..]) };
        let mut batch = BatchId::EMPTY;
        if reductions.eager_sends {
            let is_protected = |message| dead_messages.is_protected(message);
            batch = self.batches.collect_sends(&mut self.handler_cache, (actor, local), live, is_protected);
        }
        self.reduced_inboxes[actor].put(&[join_words(local.0, inbox.0)], join_words(batch.0, kept.0));
        Ok(join_words(batch.0, kept.0))
    }
}
