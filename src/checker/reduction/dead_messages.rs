//! Dead-message elimination (`spent-messages`): a message that its recipient will always ignore is dropped.
//!
//! # Soundness
//!
//! The model only hints that a message is dead. The search drops it on that hint, and the handler memo records every
//! step that any actor takes. Afterwards, [`DeadMessageAnalysis::validate`] confirms that the message is ignored in
//! every state that those steps lead to from the state in which it was dropped. By induction on the length of a run,
//! keeping it would then have enabled no other step. If the validation fails, the search restarts without this
//! reduction.
//!
//! An abandoned request (see [`super::abandoned_requests`]) is validated too: no state of its recipient may do more
//! than reply to its sender, and every such reply must be dead at the sender.
//!
//! A message that a safety or liveness property observes is never dropped.
//!
//! Dropping a message makes the system idle earlier, and so enables timers earlier and without interruption. That
//! preserves liveness if the delivery of each dropped message is fair, so that the real system becomes idle too, and
//! no timer is weakly fair, so that an interruption does not matter: see [`DeadMessageAnalysis::preserves_fairness`].

use super::hints::ReductionHints;
use crate::limits::Limit;
use crate::limits::monitor::Poller;
use crate::property::claim::Fairness;
use crate::property::proposition::PropositionSet;
use crate::space::actor::handlers::{Handlers, get_action_index};
use crate::space::actor::inbox::InputId;
use crate::space::actor::intern_log::{InternLog, InternLogEntry};
use crate::space::actor::system::StepKind;
use crate::space::label::Label;
use crate::storage::interner::Code;
use crate::storage::mutex::lock;
use hashbrown::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

/// The messages that a search removed, all confirmed to be dead.
pub struct RemovedMessages {
    pub dropped: HashSet<InputId>,
    /// The possible replies to dropped requests.
    pub unsent_replies: HashSet<InputId>,
}

pub struct DeadMessageAnalysis {
    pub handlers: Arc<dyn Handlers>,
    pub hints: Box<dyn ReductionHints>,
    intern_log: Arc<InternLog>,
    protected: PropositionSet,
    /// Each dropped dead message, with its recipient's state.
    dead: Mutex<HashSet<(Code, InputId)>>,
    /// Each dropped abandoned request, with its sender's state.
    abandoned: Mutex<HashSet<(Code, InputId)>>,
    observers: Mutex<HashMap<InputId, PropositionSet>>,
}

impl DeadMessageAnalysis {
    pub fn new(
        handlers: Arc<dyn Handlers>,
        hints: Box<dyn ReductionHints>,
        intern_log: Arc<InternLog>,
        protected: PropositionSet,
    ) -> Self {
        Self {
            handlers,
            hints,
            intern_log,
            protected,
            dead: Mutex::default(),
            abandoned: Mutex::default(),
            observers: Mutex::default(),
        }
    }

    pub fn has_abandoned_hint(&self) -> bool {
        self.hints.has_abandoned_hint()
    }

    /// The network propositions that `message` satisfies.
    pub fn find_observers(&self, message: InputId) -> PropositionSet {
        *lock(&self.observers).entry(message).or_insert_with(|| {
            self.intern_log.record(InternLogEntry::Observers(message));
            self.hints.find_observing_propositions(message)
        })
    }

    /// Whether a safety or liveness property observes `message`.
    pub fn is_protected(&self, message: InputId) -> bool {
        self.find_observers(message).intersects(self.protected)
    }

    fn is_ignored(&self, local: Code, message: InputId) -> bool {
        matches!(self.handlers.step(local, message), Ok(Some(step)) if step.no_op)
    }

    /// Whether `message` is to be dropped while its recipient is in state `local`. If so, it is recorded.
    pub fn try_drop_dead(&self, local: Code, message: InputId) -> bool {
        let is_dead =
            self.hints.is_dead(local, message) && !self.is_protected(message) && self.is_ignored(local, message);
        if is_dead && lock(&self.dead).insert((local, message)) {
            self.intern_log.record(InternLogEntry::DropDead(local, message));
        }
        is_dead
    }

    /// Whether `message` is to be dropped while its sender is in state `sender`. If so, it is recorded.
    pub fn try_drop_abandoned(&self, sender: Code, message: InputId) -> bool {
        let is_abandoned = self.hints.is_abandoned(sender, message) && !self.is_protected(message);
        if is_abandoned && lock(&self.abandoned).insert((sender, message)) {
            self.intern_log.record(InternLogEntry::DropAbandoned(sender, message));
        }
        is_abandoned
    }

    /// Every reply that `request` can get, or `None` if it can have another effect.
    fn list_replies(&self, request: InputId) -> Option<HashSet<InputId>> {
        let (sender, recipient) = self.handlers.get_link(request);
        let mut replies = HashSet::new();
        for local in (0..self.hints.count_locals(recipient.into()) as u32).map(Code) {
            let step = self.handlers.step(local, request).ok()?;
            let step = step.filter(|step| step.local == local && step.events.is_none())?;
            replies.extend(step.sends.iter().map(|&(_, reply)| reply));
        }
        let is_droppable = |&reply: &InputId| self.handlers.get_link(reply).1 == sender && !self.is_protected(reply);
        replies.iter().all(is_droppable).then_some(replies)
    }

    /// The successors of each state of each actor.
    fn build_local_graph(&self) -> HashMap<(usize, Code), Vec<Code>> {
        let mut edges = self.hints.list_local_edges();
        edges.sort_unstable();
        edges.dedup();
        let mut graph = HashMap::<_, Vec<_>>::new();
        for (actor, source, target) in edges {
            graph.entry((actor, source)).or_default().push(target);
        }
        graph
    }

    /// Whether removing these messages leaves the fair runs of the actors unchanged.
    pub fn preserves_fairness(&self, removed: &RemovedMessages) -> bool {
        let get_fairness = |kind, input| {
            let constraint = self.handlers.get_constraint(Label::new(get_action_index(kind, input), false, false));
            constraint.map_or(Fairness::Unfair, |constraint| constraint.fairness)
        };
        let mut messages = removed.dropped.iter().chain(&removed.unsent_replies);
        let mut timers = self.hints.list_timers().into_iter();
        removed.dropped.is_empty()
            || messages.all(|&message| get_fairness(StepKind::Deliver, message) != Fairness::Unfair)
                && timers.all(|timer| get_fairness(StepKind::Timeout, timer) != Fairness::Weak)
    }

    /// The removed messages, or `None` if one of them might have had an effect.
    pub fn validate(&self, poller: &Poller) -> Result<Option<RemovedMessages>, Limit> {
        let mut seen = lock(&self.dead).clone();
        let mut dropped = HashSet::from_iter(seen.iter().map(|&(_, message)| message));
        let mut replies = HashMap::new();
        for (sender, request) in lock(&self.abandoned).clone() {
            poller.poll()?;
            let Some(replies) = replies.entry(request).or_insert_with(|| self.list_replies(request)) else {
                return Ok(None);
            };
            seen.extend(replies.iter().map(|&reply| (sender, reply)));
            dropped.insert(request);
        }
        let graph = self.build_local_graph();
        let mut unvisited = Vec::from_iter(seen.iter().copied());
        while let Some((local, message)) = unvisited.pop() {
            poller.tick()?;
            if !self.is_ignored(local, message) {
                return Ok(None);
            }
            let successors = graph.get(&(self.handlers.get_inbox_index(message), local)).into_iter().flatten();
            unvisited.extend(successors.map(|&successor| (successor, message)).filter(|&pair| seen.insert(pair)));
        }
        Ok(Some(RemovedMessages { dropped, unsent_replies: replies.into_values().flatten().flatten().collect() }))
    }
}
