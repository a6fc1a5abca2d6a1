//! The reactions of an actor's states to one input. They are read for sorted sets of states, so pages keep the
//! accesses sequential, and the table sparse.

use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;

const PAGE_LEN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TransitionId(pub u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reaction {
    Ignored,
    /// It is ignored, and hinted to stay so.
    Dead,
    /// It is dead in the whole of some set, from which it may have been dropped.
    Dropped,
    /// The step uses no budget, records nothing and either stays within the class or is hinted to undo another.
    Inner {
        id: TransitionId,
        target: Code,
        has_sends: bool,
    },
    Exit(TransitionId),
}

impl Reaction {
    pub fn get_transition(self) -> Option<TransitionId> {
        match self {
            Self::Inner { id, .. } | Self::Exit(id) => Some(id),
            Self::Ignored | Self::Dead | Self::Dropped => None,
        }
    }
}

#[derive(Default)]
pub struct Column(Vec<Option<Box<[Option<Reaction>; PAGE_LEN]>>>);

impl Column {
    #[inline]
    pub fn get(&self, local: Code) -> Option<Reaction> {
        self.0.get(local.index() / PAGE_LEN)?.as_ref()?[local.index() % PAGE_LEN]
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn set(&mut self, local: Code, reaction: Reaction) {
        let page = get_or_grow(&mut self.0, local.index() / PAGE_LEN, || None);
        page.get_or_insert_default()[local.index() % PAGE_LEN] = Some(reaction);
    }

    pub fn list_drops(&self) -> Vec<Code> {
        let pages = self.0.iter().enumerate().filter(|(_, page)| page.is_some());
        let locals = pages.flat_map(|(index, _)| index * PAGE_LEN..(index + 1) * PAGE_LEN).map(|it| Code(it as u32));
        locals.filter(|&local| self.get(local) == Some(Reaction::Dropped)).collect()
    }
}
