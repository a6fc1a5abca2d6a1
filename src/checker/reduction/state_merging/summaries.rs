//! Interns the summaries of actors, and memoizes the operations on them.

use super::images::{Images, LOOKUPS_PER_WORK_UNIT, SetId, Stimulus, sort_and_dedup};
use crate::limits::monitor::Poller;
use crate::space::actor::inbox::InputId;
use crate::space::actor::system::{MergeHint, StepKind};
use crate::space::merged::Inconclusive;
use crate::storage::cache::{Cache, join_words};
use crate::storage::interner::Code;
use hashbrown::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// An actor with more messages in a summary probably gets unboundedly many.
const MAX_MESSAGE_COUNT: usize = 1 << 14;
const CACHE_BITS: u32 = 21;
pub const EMPTY_INBOX: Code = Code(0);
/// `Deliver` stands for all steps that leave the budgets unchanged.
pub const EXIT_KINDS: [StepKind; 4] = [StepKind::Deliver, StepKind::BudgetedTimeout, StepKind::Crash, StepKind::Lose];

/// A set of an actor's states and a set of messages to it, closed under the steps within the class.
pub struct Summary {
    pub actor: usize,
    pub class: Code,
    locals: SetId,
    pub representatives: SetId,
    pub inbox: Code,
    /// The part of `inbox` that is hinted `Separate`.
    pub separate_messages: Code,
    /// For each recipient, the inbox of what the steps within the class send.
    pub sends: Box<[Code]>,
    /// Ranges of `Summaries::exits`.
    exits: [Option<Range<u32>>; EXIT_KINDS.len()],
}

#[derive(Clone, Copy)]
pub struct ExitId(u32);

/// The steps of a summary that lead to one class with the same events.
pub struct Exit {
    pub targets: SetId,
    /// The summary of `targets`, with the messages of the source.
    target_summary: Option<Code>,
    /// The steps keep the class of the source, and send no `Separate` message.
    pub keeps_class: bool,
    pub events: Option<Code>,
    pub sends: Box<[Code]>,
}

/// A summary is identified by a code.
pub struct Summaries {
    pub images: Images,
    summaries: Vec<Summary>,
    exits: Vec<Exit>,
    ids: HashMap<(usize, SetId, Code), Code>,
    /// For each recipient.
    unions: Vec<Cache>,
    deliveries: Cache,
    joins: Cache,
    additions: Cache,
}

impl Summaries {
    pub fn new(images: Images) -> Self {
        Self {
            unions: images.steps.rows.iter().map(|_| Cache::new(1, CACHE_BITS)).collect(),
            images,
            summaries: Vec::new(),
            exits: Vec::new(),
            ids: HashMap::new(),
            deliveries: Cache::new(1, CACHE_BITS),
            joins: Cache::new(1, CACHE_BITS),
            additions: Cache::new(1, CACHE_BITS),
        }
    }

    #[inline]
    pub fn get(&self, id: Code) -> &Summary {
        &self.summaries[id.index()]
    }

    pub fn list_locals(&self, id: Code) -> &[Code] {
        self.images.list_locals(self.get(id).locals)
    }

    pub fn list_messages(&self, recipient: usize, inbox: Code) -> &[InputId] {
        self.images.steps.get_handlers().inboxes(recipient).get(inbox)
    }

    fn intern_inbox(&self, recipient: usize, messages: Vec<InputId>) -> Code {
        match &sort_and_dedup(messages)[..] {
            [] => EMPTY_INBOX,
            messages => self.images.steps.get_handlers().inboxes(recipient).intern_ref(messages),
        }
    }

    #[inline]
    pub fn unite_inboxes(&mut self, recipient: usize, left: Code, right: Code) -> Code {
        let [low, high] = [left.min(right), left.max(right)];
        if low == EMPTY_INBOX || low == high {
            return high;
        }
        let key = [join_words(low.0, high.0)];
        Code(self.unions[recipient].get(&key).unwrap_or_else(|| {
            let messages = [low, high].map(|inbox| self.list_messages(recipient, inbox)).concat();
            self.images.steps.work += (messages.len() / LOOKUPS_PER_WORK_UNIT) as u64;
            let union = self.intern_inbox(recipient, messages).0.into();
            self.unions[recipient].put(&key, union);
            union
        }) as u32)
    }

    /// The least summary that includes summary `id` and the messages of `inbox`.
    #[inline]
    pub fn deliver(&mut self, id: Code, inbox: Code, poller: &Poller) -> Result<Code, Inconclusive> {
        let key = [join_words(id.0, inbox.0)];
        if let Some(known) = self.deliveries.get(&key) {
            return Ok(Code(known as u32));
        }
        let extended = self.extend(self.get(id).actor, Some(id), self.get(id).locals, inbox, poller)?;
        self.deliveries.put(&key, extended.0.into());
        self.deliveries.put(&[join_words(extended.0, inbox.0)], extended.0.into());
        Ok(extended)
    }

    /// The least summary that includes summary `id` and the states of `added`.
    #[inline]
    pub fn add_locals(&mut self, id: Code, added: SetId, poller: &Poller) -> Result<Code, Inconclusive> {
        let &Summary { actor, locals, .. } = self.get(id);
        let united = self.images.unite_sets(locals, added);
        let key = [join_words(id.0, united.to_bits())];
        if united == locals {
            return Ok(id);
        } else if let Some(known) = self.additions.get(&key) {
            return Ok(Code(known as u32));
        }
        let extended = self.extend(actor, Some(id), united, EMPTY_INBOX, poller)?;
        self.additions.put(&key, extended.0.into());
        Ok(extended)
    }

    /// The summary that `exit` of summary `id` leads to.
    #[inline]
    pub fn follow_exit(&mut self, id: Code, exit: ExitId, poller: &Poller) -> Result<Code, Inconclusive> {
        if let Some(known) = self.get_exit(exit).target_summary {
            return Ok(known);
        }
        let &Summary { actor, inbox, .. } = self.get(id);
        let target = self.extend(actor, None, self.get_exit(exit).targets, inbox, poller)?;
        Ok(*self.exits[exit.0 as usize].target_summary.insert(target))
    }

    /// The least summary that includes both.
    #[inline]
    pub fn join(&mut self, left: Code, right: Code, poller: &Poller) -> Result<Code, Inconclusive> {
        let key = [join_words(left.0.min(right.0), left.0.max(right.0))];
        if left == right {
            return Ok(left);
        } else if let Some(known) = self.joins.get(&key) {
            return Ok(Code(known as u32));
        }
        let locals = self.images.unite_sets(self.get(left).locals, self.get(right).locals);
        let [base, other] = if locals == self.get(left).locals { [left, right] } else { [right, left] };
        let joined = self.extend(self.get(base).actor, Some(base), locals, self.get(other).inbox, poller)?;
        self.joins.put(&key, joined.0.into());
        Ok(joined)
    }

    /// The least summary with `locals` and `inbox`. It also includes `base`, whose states are among `locals`.
    #[inline(never)]
    pub fn extend(
        &mut self,
        actor: usize,
        base: Option<Code>,
        mut locals: SetId,
        inbox: Code,
        poller: &Poller,
    ) -> Result<Code, Inconclusive> {
        let base_locals = base.map(|id| self.get(id).locals);
        let old_messages = self.list_messages(actor, base.map_or(EMPTY_INBOX, |id| self.get(id).inbox));
        let is_new = |message: &&InputId| old_messages.binary_search(message).is_err();
        let messages =
            Vec::from_iter(old_messages.iter().chain(self.list_messages(actor, inbox).iter().filter(is_new)).copied());
        let old_count = old_messages.len();
        if messages.len() > MAX_MESSAGE_COUNT {
            return Err(Inconclusive);
        }
        let (kept, sent) = loop {
            let is_grown = Some(locals) != base_locals;
            let (kept, unchecked) = messages.split_at(if is_grown { 0 } else { old_count });
            self.images.steps.work += 4 + unchecked.len() as u64 / 2;
            let mut kept = kept.to_vec();
            let mut added = Vec::new();
            let mut sent = Vec::new();
            for stimulus in unchecked.iter().copied().map(Stimulus::Message).chain(is_grown.then_some(Stimulus::Free)) {
                let id = self.images.find_or_add_image(actor, locals, stimulus, poller)?;
                let image = self.images.get_image(id);
                added.extend(&image.added);
                sent.extend(&image.sent);
                if let (Stimulus::Message(message), false) = (stimulus, image.is_dead) {
                    kept.push(message);
                }
            }
            if added.is_empty() {
                break (kept, sent);
            }
            locals = self.images.grow_set(actor, locals, added, &messages, poller)?;
        };
        if let Some(id) = base.filter(|_| Some(locals) == base_locals && kept.len() == old_count) {
            return Ok(id);
        }
        let kept = sort_and_dedup(kept);
        let inbox = self.images.steps.get_handlers().inboxes(actor).intern_ref(&kept[..]);
        if let Some(&id) = self.ids.get(&(actor, locals, inbox)) {
            return Ok(id);
        }
        let sends = self.intern_sends(base, sent);
        let is_separate = |&it: &InputId| self.images.steps.get_merge_hint(it) == MergeHint::Separate;
        let separate_messages = self.intern_inbox(actor, kept.iter().copied().filter(is_separate).collect());
        let class = self.images.select_class(actor, locals, &kept);
        let id = Code(self.summaries.len() as u32);
        let representatives = self.images.select_representatives(actor, locals);
        let exits = Default::default();
        self.summaries.push(Summary { actor, class, locals, representatives, inbox, separate_messages, sends, exits });
        self.ids.insert((actor, locals, inbox), id);
        Ok(id)
    }

    /// For each recipient, the inbox of what `base` sends and of `sent`.
    fn intern_sends(&self, base: Option<Code>, sent: Vec<(usize, InputId)>) -> Box<[Code]> {
        let mut added = vec![Vec::new(); self.unions.len()];
        sent.into_iter().for_each(|(recipient, message)| added[recipient].push(message));
        let intern = |(recipient, mut messages): (usize, Vec<InputId>)| {
            let old = base.map_or(EMPTY_INBOX, |id| self.get(id).sends[recipient]);
            let old_messages = self.list_messages(recipient, old);
            messages.retain(|message| old_messages.binary_search(message).is_err());
            if messages.is_empty() { old } else { self.intern_inbox(recipient, [old_messages, &messages].concat()) }
        };
        added.into_iter().enumerate().map(intern).collect()
    }

    /// The exits of summary `id` by the steps of `EXIT_KINDS[index]`.
    #[inline]
    pub fn list_exits(
        &mut self,
        id: Code,
        index: usize,
        poller: &Poller,
    ) -> Result<impl Iterator<Item = ExitId> + use<>, Inconclusive> {
        if let Some(known) = &self.get(id).exits[index] {
            return Ok(known.clone().map(ExitId));
        }
        let start = self.exits.len() as u32;
        self.add_exits(id, EXIT_KINDS[index], poller)?;
        Ok(self.summaries[id.index()].exits[index].insert(start..self.exits.len() as u32).clone().map(ExitId))
    }

    #[inline]
    pub fn get_exit(&self, id: ExitId) -> &Exit {
        &self.exits[id.0 as usize]
    }

    #[inline(never)]
    fn add_exits(&mut self, id: Code, kind: StepKind, poller: &Poller) -> Result<(), Inconclusive> {
        let &Summary { actor, class, locals, inbox, .. } = self.get(id);
        let messages = self.list_messages(actor, inbox).iter().copied().map(Stimulus::Message);
        let stimuli = if kind == StepKind::Deliver {
            messages.chain([Stimulus::Free]).collect()
        } else {
            vec![Stimulus::Budgeted(kind)]
        };
        self.images.steps.work += 4 + stimuli.len() as u64 / 2;
        let mut groups = BTreeMap::new();
        for stimulus in stimuli {
            let id = self.images.find_or_add_image(actor, locals, stimulus, poller)?;
            for exit in &self.images.get_image(id).exits {
                let (targets, sent): &mut (Vec<_>, Vec<_>) = groups.entry(exit.key.clone()).or_default();
                targets.push(exit.targets);
                sent.extend(&exit.sent);
            }
        }
        for (key, (targets, sent)) in groups {
            let targets = targets[1..].iter().fold(targets[0], |all, &set| self.images.unite_sets(all, set));
            self.exits.push(Exit {
                targets,
                target_summary: None,
                keeps_class: key.class == class && key.separate_messages.is_empty(),
                events: key.events,
                sends: self.intern_sends(None, sent),
            });
        }
        Ok(())
    }
}
