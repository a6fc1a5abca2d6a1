//! Evaluates the conditions on the states of merged states' products.

use crate::limits::monitor::Poller;
use crate::property::proposition::{PropositionSet, PropositionTest};
use crate::space::merged::Inconclusive;
use crate::space::traits::StateLabeler;
use crate::storage::interner::Code;
use crate::storage::layout::Layout;

pub struct ProductLabeler {
    labeler: Box<dyn StateLabeler>,
    layout: Layout,
    requested: PropositionSet,
    packed: Vec<u64>,
}

impl ProductLabeler {
    pub fn new(mut labeler: Box<dyn StateLabeler>, slot_count: usize, requested: PropositionSet) -> Self {
        let layout = Layout::of_widths(&vec![32; slot_count]);
        labeler.set_layout(&layout);
        Self { labeler, packed: vec![0; layout.words], layout, requested }
    }

    /// The distinct sets of the requested propositions that hold in those of `states` that pass `boundary`.
    pub fn list_labels(
        &mut self,
        states: &[Code],
        boundary: PropositionTest,
        poller: &Poller,
    ) -> Result<Vec<PropositionSet>, Inconclusive> {
        let mut labels = Vec::new();
        for codes in states.chunks_exact(self.layout.fields.len()) {
            poller.tick()?;
            self.layout.pack(codes.iter().copied(), &mut self.packed).expect("every code fits 32 bits");
            let holding = self.labeler.label_state(&self.packed, self.requested).map_err(|error| error.cause)?;
            labels.extend((boundary.passes(holding) && !labels.contains(&holding)).then_some(holding));
        }
        Ok(labels)
    }
}
