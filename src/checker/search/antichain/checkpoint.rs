//! Runs an antichain search to its end, saving and resuming it if there is a checkpointer.
//!
//! The body of its checkpoint is each node in turn: parent, depth, flags and codes.

use super::engine::{AntichainProgress, AntichainSearch};
use super::store::{AntichainStore, NodeId, NodeInfo};
use crate::failure::{Cause, CheckpointProblem};
use crate::limits::monitor::LimitMonitor;
use crate::report::Ending;
use crate::search::bfs::LevelSummary;
use crate::search::checkpoint::{Checkpointer, SavedSearch};
use crate::search::totals::Totals;
use crate::storage::interner::Code;
use serde::{Deserialize, Serialize};
use std::io::{Read, Write};
use std::time::Instant;

const HEADER_WORDS: usize = 3;

#[derive(Serialize, Deserialize)]
struct AntichainSummary {
    node_count: u32,
    progress: AntichainProgress,
    totals: Totals,
}

impl AntichainSearch {
    /// `on_batch` returns whether it has decided, by other means, the liveness claims and every target test that has no
    /// discovery.
    pub fn run(
        &mut self,
        mut checkpointer: Option<Checkpointer>,
        monitor: &LimitMonitor,
        on_batch: &mut dyn FnMut(LevelSummary) -> bool,
    ) -> Result<Ending, Cause> {
        let start_time = Instant::now();
        if let Some(checkpointer) = &mut checkpointer
            && let Some(saved) = checkpointer.find()?
        {
            self.restore(saved, checkpointer).map_err(|problem| checkpointer.wrap_error(problem))?;
            monitor.exclude_time(start_time.elapsed());
        }
        loop {
            let ending = self.advance(monitor).or_else(|| self.report_batch(on_batch).then_some(Ending::Decided));
            // A checkpoint would record the failing node as expanded.
            if let Some(checkpointer) = checkpointer.as_mut().filter(|_| self.error.is_none())
                && (ending.is_some() || checkpointer.due <= Instant::now())
            {
                self.save(checkpointer)?;
            }
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    }

    fn save(&self, checkpointer: &mut Checkpointer) -> Result<(), Cause> {
        let node_count = self.store.id_bound().0;
        let summary = AntichainSummary { node_count, progress: self.progress.clone(), totals: self.get_totals() };
        checkpointer.save(&summary, &|out: &mut dyn Write| {
            let mut words = Vec::new();
            (0..node_count).map(NodeId).try_for_each(|id| {
                let NodeInfo { parent, depth, is_maximal, is_expanded, is_outside, .. } = self.store.get_info(id);
                words.clear();
                words.extend([
                    parent.0,
                    depth,
                    u32::from_le_bytes([is_maximal, is_expanded, is_outside, false].map(u8::from)),
                ]);
                words.extend(self.store.get_state(id).iter().map(|code| code.0));
                out.write_all(bytemuck::cast_slice(&words))
            })
        })
    }

    fn restore(
        &mut self,
        saved: SavedSearch<AntichainSummary>,
        checkpointer: &Checkpointer,
    ) -> Result<(), CheckpointProblem> {
        let SavedSearch { mut body, summary, translation } = saved;
        self.store = AntichainStore::new(self.store.width, self.workers[0].expander.list_key_slots());
        let mut words = vec![0u32; HEADER_WORDS + self.store.width];
        for _ in 0..summary.node_count {
            body.read_exact(bytemuck::cast_slice_mut(&mut words))?;
            let translate = |(slot, &code): (usize, &u32)| translation.get(slot, Code(code));
            let state: Option<Vec<_>> = words[HEADER_WORDS..].iter().enumerate().map(translate).collect();
            let [is_maximal, is_expanded, is_outside, _] = words[2].to_le_bytes().map(|flag| flag != 0);
            let info = NodeInfo { is_maximal, is_expanded, is_outside, ..NodeInfo::new(NodeId(words[0]), words[1]) };
            self.store.restore(&state.ok_or(CheckpointProblem::OtherSearch)?, info);
        }
        self.progress = summary.progress;
        summary.totals.add_steps_to(&mut self.workers[0].steps, &*checkpointer.translator, &translation);
        self.has_same_labels().then_some(()).ok_or(CheckpointProblem::OtherSearch)
    }

    /// Evaluates the conditions again on every expanded node. A condition is a closure, and may depend on settings
    /// that the identity of the search does not cover.
    fn has_same_labels(&mut self) -> bool {
        let open = self.list_open_tests(|_| false);
        for id in (0..self.store.id_bound().0).map(NodeId).filter(|&id| self.store.get_info(id).is_expanded) {
            let is_inside = self.workers[0].label_node(id, self.store.get_state(id), &open).ok();
            if is_inside != Some(!self.store.get_info(id).is_outside) || !self.workers[0].discoveries.is_empty() {
                return false;
            }
        }
        let discoveries = self.progress.discoveries.clone().into_iter().enumerate();
        discoveries.filter_map(|(index, discovery)| Some((index, discovery?))).all(|(index, discovery)| {
            let reopened = self.list_open_tests(|other| other == index);
            let worker = &mut self.workers[0];
            let is_inside = worker.label_node(discovery.node, self.store.get_state(discovery.node), &reopened).ok();
            is_inside == Some(true) && std::mem::take(&mut worker.discoveries) == [(index, discovery)]
        })
    }
}
