//! Memoizes what one input does to a whole set of an actor's states. Many summaries share such a set.

use super::column::Reaction;
use super::steps::{StepTable, Transition};
use crate::limits::monitor::Poller;
use crate::space::actor::inbox::InputId;
use crate::space::actor::system::{MergeHint, StepKind};
use crate::space::merged::Inconclusive;
use crate::storage::cache::{Cache, join_words};
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::{Code, Interner};
use fixedbitset::FixedBitSet;
use hashbrown::{HashMap, HashSet};

/// An actor with more states in a summary is probably unbounded.
const MAX_SET_LEN: usize = 1 << 17;
/// A larger set is converted to a bit set before its members are looked up.
const MAX_SEARCHED_SET_LEN: usize = 16;
const CACHE_BITS: u32 = 18;
pub const LOOKUPS_PER_WORK_UNIT: usize = 4;

/// An interned set of states of one actor.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SetId(Code);

impl SetId {
    pub fn to_bits(self) -> u32 {
        self.0.0
    }
}

#[derive(Clone, Copy)]
pub struct ImageId(u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stimulus {
    Message(InputId),
    /// Every timer and choice that leaves the fault budgets unchanged.
    Free,
    /// Every step of this kind, which uses a budget.
    Budgeted(StepKind),
}

/// Steps with equal keys lead to one successor.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExitKey {
    pub class: Code,
    pub events: Option<Code>,
    pub separate_messages: Vec<InputId>,
}

pub struct ImageExit {
    pub key: ExitKey,
    pub targets: SetId,
    pub sent: Vec<(usize, InputId)>,
}

#[derive(Default)]
pub struct Image {
    /// The states outside the set that steps within the class lead to.
    pub added: Vec<Code>,
    /// What the steps within the class send.
    pub sent: Vec<(usize, InputId)>,
    pub exits: Vec<ImageExit>,
    /// The message is dead in every state.
    pub is_dead: bool,
}

pub struct Images {
    pub steps: StepTable,
    max_set_len: usize,
    sets: Interner<Box<[Code]>>,
    /// By set, so that the lookups for one summary share cache lines.
    image_ids: Vec<HashMap<(u32, Stimulus), ImageId>>,
    /// Most stimuli have one of the first two: that of an ignored message, and that of a dead one.
    images: Vec<Image>,
    unions: Cache,
    /// The messages that are known to change a state within its class.
    moving_messages: HashSet<InputId>,
    closures: HashMap<(usize, [SetId; 2], Vec<InputId>), SetId>,
    representatives: HashMap<(usize, SetId), SetId>,
}

pub fn sort_and_dedup<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    // The input is mostly repetitions and sorted runs, which the stable sort merges.
    items.dedup();
    items.sort();
    items.dedup();
    items
}

/// Neighbouring states mostly send the same messages.
fn extend_distinct(all: &mut Vec<(usize, InputId)>, sends: &[(usize, InputId)]) {
    if !all.ends_with(sends) {
        all.extend(sends);
    }
}

impl Images {
    pub fn new(steps: StepTable, max_states: usize) -> Self {
        Self {
            steps,
            max_set_len: MAX_SET_LEN.min(max_states),
            sets: Interner::default(),
            image_ids: Vec::new(),
            images: [false, true].map(|is_dead| Image { is_dead, ..Image::default() }).into(),
            unions: Cache::new(1, CACHE_BITS),
            moving_messages: HashSet::new(),
            closures: HashMap::new(),
            representatives: HashMap::new(),
        }
    }

    #[inline]
    pub fn list_locals(&self, set: SetId) -> &[Code] {
        self.sets.get(set.0)
    }

    pub fn intern_set(&self, locals: Vec<Code>) -> SetId {
        SetId(self.sets.intern_ref(&sort_and_dedup(locals)[..]))
    }

    pub fn unite_sets(&mut self, left: SetId, right: SetId) -> SetId {
        let key = [join_words(left.0.0, right.0.0)];
        if left == right {
            return left;
        } else if let Some(known) = self.unions.get(&key) {
            return SetId(Code(known as u32));
        }
        let locals = [self.list_locals(left), self.list_locals(right)].concat();
        self.steps.work += (locals.len() / LOOKUPS_PER_WORK_UNIT) as u64;
        let union = self.intern_set(locals);
        self.unions.put(&key, union.0.0.into());
        union
    }

    pub fn select_class(&mut self, actor: usize, set: SetId, messages: &[InputId]) -> Code {
        self.steps.select_class(actor, self.sets.get(set.0), messages)
    }

    /// One state for each group of `set` that no safety or reachability condition distinguishes.
    pub fn select_representatives(&mut self, actor: usize, set: SetId) -> SetId {
        if let Some(&known) = self.representatives.get(&(actor, set)) {
            return known;
        }
        let locals = self.sets.get(set.0).iter().map(|&local| self.steps.get_representative(actor, local)).collect();
        let representatives = self.intern_set(locals);
        self.representatives.insert((actor, set), representatives);
        representatives
    }

    #[inline]
    pub fn get_image(&self, id: ImageId) -> &Image {
        &self.images[id.0 as usize]
    }

    #[inline]
    pub fn find_or_add_image(
        &mut self,
        actor: usize,
        set: SetId,
        stimulus: Stimulus,
        poller: &Poller,
    ) -> Result<ImageId, Inconclusive> {
        let key = (actor as u32, stimulus);
        if let Some(&known) = self.image_ids.get(set.0.index()).and_then(|ids| ids.get(&key)) {
            return Ok(known);
        }
        let image = self.compute_image(actor, set, stimulus, poller)?;
        let is_empty = image.added.is_empty() && image.sent.is_empty() && image.exits.is_empty();
        let id = ImageId(if is_empty { image.is_dead.into() } else { self.images.len() as u32 });
        self.images.extend((!is_empty).then_some(image));
        get_or_grow(&mut self.image_ids, set.0.index(), HashMap::new).insert(key, id);
        Ok(id)
    }

    #[inline(never)]
    fn compute_image(
        &mut self,
        actor: usize,
        set: SetId,
        stimulus: Stimulus,
        poller: &Poller,
    ) -> Result<Image, Inconclusive> {
        let locals = self.sets.get(set.0);
        self.steps.work += 1 + locals.len() as u64;
        let mut reactions = Vec::with_capacity(locals.len());
        for &local in locals {
            poller.tick()?;
            list_reactions(&mut self.steps, actor, local, stimulus, &mut reactions)?;
        }
        let mut image = Image::default();
        if let Stimulus::Message(message) = stimulus {
            image.is_dead = reactions.iter().all(|reaction| matches!(reaction, Reaction::Dead | Reaction::Dropped));
            if image.is_dead {
                self.steps.record_drop(locals, message);
            }
        }
        reactions.retain(|reaction| reaction.get_transition().is_some());
        let members = (locals.len() > MAX_SEARCHED_SET_LEN && !reactions.is_empty())
            .then(|| FixedBitSet::from_iter(locals.iter().map(|local| local.index())));
        let is_member = |local: Code| members.as_ref().map_or_else(|| locals.contains(&local), |it| it[local.index()]);
        let mut exits = Vec::<(ExitKey, Vec<Code>, Vec<(usize, InputId)>)>::new();
        for reaction in reactions {
            let transition = match reaction {
                Reaction::Inner { id, target, has_sends } => {
                    if has_sends {
                        extend_distinct(&mut image.sent, &self.steps.get_transition(id).output.sends);
                    }
                    image.added.extend((!is_member(target)).then_some(target));
                    continue;
                }
                Reaction::Exit(id) => self.steps.get_transition(id),
                Reaction::Ignored | Reaction::Dead | Reaction::Dropped => continue,
            };
            let Transition { target, output, .. } = transition;
            let is_separate = |&it: &InputId| self.steps.get_merge_hint(it) == MergeHint::Separate;
            let separate_messages = output.sends.iter().map(|it| it.1).filter(is_separate).collect();
            let class = self.steps.get_known_class(actor, *target);
            let key = ExitKey { class, events: output.events, separate_messages };
            let index = exits.iter().position(|exit| exit.0 == key).unwrap_or_else(|| {
                exits.push((key, Vec::new(), Vec::new()));
                exits.len() - 1
            });
            exits[index].1.push(*target);
            extend_distinct(&mut exits[index].2, &output.sends);
        }
        let convert =
            |(key, targets, sent)| ImageExit { key, targets: self.intern_set(targets), sent: sort_and_dedup(sent) };
        image.exits = exits.into_iter().map(convert).collect();
        image.sent = sort_and_dedup(image.sent);
        image.added = sort_and_dedup(image.added);
        image.exits.shrink_to_fit();
        image.exits.iter_mut().for_each(|exit| exit.sent.shrink_to_fit());
        image.sent.shrink_to_fit();
        image.added.shrink_to_fit();
        if let (Stimulus::Message(message), false) = (stimulus, image.added.is_empty()) {
            self.moving_messages.insert(message);
        }
        Ok(image)
    }

    /// `set` with `added`, and with the states that timers, choices and some of `messages` lead to from those. The caller
    /// repeats this until no image adds a state.
    pub fn grow_set(
        &mut self,
        actor: usize,
        set: SetId,
        added: Vec<Code>,
        messages: &[InputId],
        poller: &Poller,
    ) -> Result<SetId, Inconclusive> {
        let moving = Vec::from_iter(messages.iter().copied().filter(|it| self.moving_messages.contains(it)));
        let stimuli = Vec::from_iter(moving.iter().copied().map(Stimulus::Message).chain([Stimulus::Free]));
        let added = self.intern_set(added);
        let key = (actor, [set, added], sort_and_dedup(moving));
        if let Some(&known) = self.closures.get(&key) {
            return Ok(known);
        }
        let mut unvisited = self.list_locals(added).to_vec();
        let mut members = [self.list_locals(set), &unvisited].concat();
        let mut seen = FixedBitSet::new();
        members.iter().for_each(|&local| _ = insert_code(&mut seen, local));
        let mut reactions = Vec::new();
        while let Some(local) = unvisited.pop() {
            poller.tick()?;
            if members.len() > self.max_set_len {
                return Err(Inconclusive);
            }
            self.steps.work += 1 + (stimuli.len() / LOOKUPS_PER_WORK_UNIT) as u64;
            for &stimulus in &stimuli {
                list_reactions(&mut self.steps, actor, local, stimulus, &mut reactions)?;
            }
            let get_target = |reaction| if let Reaction::Inner { target, .. } = reaction { Some(target) } else { None };
            for target in reactions.drain(..).filter_map(get_target).filter(|&it| insert_code(&mut seen, it)) {
                unvisited.push(target);
                members.push(target);
            }
        }
        let closure = self.intern_set(members);
        self.closures.insert(key, closure);
        Ok(closure)
    }
}

#[inline(always)]
fn list_reactions(
    steps: &mut StepTable,
    actor: usize,
    local: Code,
    stimulus: Stimulus,
    out: &mut Vec<Reaction>,
) -> Result<(), Inconclusive> {
    let kinds: &[StepKind] = match &stimulus {
        &Stimulus::Message(message) => {
            out.push(steps.get_reaction(actor, local, StepKind::Deliver, message)?);
            return Ok(());
        }
        Stimulus::Free => &[StepKind::EarlyTimeout, StepKind::Choose],
        Stimulus::Budgeted(kind) => std::slice::from_ref(kind),
    };
    for &(kind, input) in steps.list_local_inputs(actor, local).iter().filter(|it| kinds.contains(&it.0)) {
        out.push(steps.get_reaction(actor, local, kind, input)?);
    }
    Ok(())
}

/// Adds `code` to `seen`, and returns whether it is new.
fn insert_code(seen: &mut FixedBitSet, code: Code) -> bool {
    let is_new = !seen.contains(code.index());
    if is_new {
        seen.grow((code.index() + 1).next_power_of_two());
        seen.insert(code.index());
    }
    is_new
}
