//! Partitions an actor's states into classes that no condition distinguishes. The first state of each class is
//! its representative.

use crate::failure::catch;
use crate::property::projection::Projection;
use crate::storage::dense_map::get_or_grow;
use crate::storage::interner::Code;
use hashbrown::HashTable;
use std::any::Any;
use std::sync::Arc;

/// Maps an actor index and one of its states to the representative of that state's class.
pub type Classifier = Box<dyn FnMut(usize, Code) -> Code + Send + Sync>;

pub struct EquivalenceClasses {
    pub actor: usize,
    /// The projections of all conditions that read the actor.
    projections: Vec<Arc<dyn Projection>>,
    representatives: Vec<Code>,
    class_table: HashTable<(u64, Code)>,
}

impl EquivalenceClasses {
    pub fn new(actor: usize, projections: Vec<Arc<dyn Projection>>) -> Self {
        Self { actor, projections, representatives: Vec::new(), class_table: HashTable::new() }
    }

    #[inline(always)]
    pub fn get_representative<'a>(&mut self, code: Code, state_of: impl Fn(Code) -> &'a dyn Any) -> Code {
        match self.representatives.get(code.index()) {
            Some(&known) if known != Code::UNKNOWN => known,
            _ => self.compute_representative(code, &state_of),
        }
    }

    #[cold]
    fn compute_representative<'a>(&mut self, code: Code, state_of: &dyn Fn(Code) -> &'a dyn Any) -> Code {
        let projections = &self.projections;
        let state = state_of(code);
        let classify = || {
            let hash = projections.iter().fold(0, |hash: u64, projection| hash.rotate_left(7) ^ projection.hash(state));
            let is_alike = |&(_, other): &_| {
                projections.iter().all(|projection| projection.are_equivalent(state, state_of(other)))
            };
            self.class_table.entry(hash, is_alike, |&(hash, _)| hash).or_insert((hash, code)).get().1
        };
        // If a projection panics, so will its condition, and that panic is the one reported.
        let representative = catch(classify).unwrap_or(code);
        *get_or_grow(&mut self.representatives, code.index(), || Code::UNKNOWN) = representative;
        representative
    }
}
