//! The counters of a search, summed over its threads.

use crate::space::traits::{Label, StepCounts};
use crate::space::translation::{CodeTranslator, Translation};
use crate::storage::dense_map::get_or_grow;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub transitions: u64,
    /// The number of states outside the boundary.
    pub outside: u64,
    pub label_checksum: u64,
    /// How often each action was taken and had an effect.
    pub actions: Vec<(Label, u64)>,
}

impl Totals {
    pub fn sum_steps<'a>(threads: impl Iterator<Item = &'a StepCounts> + Clone) -> Self {
        let sum_action = |action: usize| threads.clone().filter_map(|steps| steps.actions.get(action)).sum();
        let actions = 0..threads.clone().map(|steps| steps.actions.len()).max().unwrap_or(0);
        let counts = actions.map(|action| (Label::new(action, false, false), sum_action(action)));
        Self {
            transitions: threads.clone().map(|steps| steps.transitions).sum(),
            actions: counts.filter(|&(_, count)| count > 0).collect(),
            ..Self::default()
        }
    }

    /// Adds the steps of another process or of a checkpoint to `steps`.
    pub fn add_steps_to(&self, steps: &mut StepCounts, translator: &dyn CodeTranslator, translation: &Translation) {
        steps.transitions += self.transitions;
        for &(remote, count) in &self.actions {
            if let Some(label) = translator.translate_action(remote, translation) {
                *get_or_grow(&mut steps.actions, label.action(), || 0) += count;
            }
        }
    }
}
