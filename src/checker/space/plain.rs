//! Numbers the states and actions of any stateright model, for the replay of a path and for fairness.

use crate::property::claim::Fairness;
use crate::space::prepared::{EncodingConfig, FairnessRule, Searchable};
use crate::space::traits::{ConstraintSource, FairnessConstraint, Label, StepEncoding};
use crate::storage::interner::{Code, Interner};
use crate::storage::mutex::lock;
use std::sync::{Arc, Mutex};

struct PlainEncoding<M: Searchable> {
    fairness: FairnessRule<M>,
    states: Interner<M::State>,
    /// Actions have no `Hash`, so a lookup is a linear search. Only those that fairness needs are numbered.
    actions: Mutex<Vec<M::Action>>,
}

pub fn encode<M: Searchable<Action: Send>>(config: EncodingConfig<M>) -> Arc<dyn StepEncoding<M>> {
    Arc::new(PlainEncoding::<M> { fairness: config.fairness, states: Interner::default(), actions: Mutex::default() })
}

impl<M: Searchable<Action: Send>> ConstraintSource for PlainEncoding<M> {
    fn get_constraint(&self, label: Label) -> Option<FairnessConstraint> {
        let fairness = (self.fairness)(&lock(&self.actions)[label.action()]);
        (fairness != Fairness::Unfair).then_some(FairnessConstraint { class: label, fairness })
    }
}

impl<M: Searchable<Action: Send>> StepEncoding<M> for PlainEncoding<M> {
    fn encode(&self, state: &M::State) -> Vec<Code> {
        vec![self.states.intern(state.clone())]
    }

    fn label(&self, action: &M::Action) -> Label {
        let mut actions = lock(&self.actions);
        let index = actions.iter().position(|known| known == action).unwrap_or_else(|| {
            actions.push(action.clone());
            actions.len() - 1
        });
        Label::new(index, false, false)
    }
}
