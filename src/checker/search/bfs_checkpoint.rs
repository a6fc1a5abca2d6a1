//! Saves and restores a breadth-first search. The body of its checkpoint is the states, then the edge logs.

use super::checkpoint::{Checkpointer, SavedSearch};
use super::explored::ExploredSpace;
use super::graph::EdgeLog;
use super::totals::Totals;
use crate::failure::{Cause, CheckpointProblem as Problem};
use crate::storage::layout::Layout;
use crate::storage::store::{Span, Store};
use serde::{Deserialize, Serialize};
use std::io::{Read, Write};

/// The progress of a search within its last level.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    /// The unexpanded spans of the last level.
    pub unexpanded: Vec<Span>,
    /// The depth at which each target test first passed.
    pub depths: Vec<Option<usize>>,
}

#[derive(Serialize, Deserialize)]
pub struct BfsSummary {
    layout: Layout,
    spans: Vec<Span>,
    level_ends: Vec<usize>,
    position: Position,
    totals: Totals,
    /// For each edge log, its spans and its length in words.
    logs: Vec<(Vec<Span>, usize)>,
}

impl BfsSummary {
    /// An exclusive upper bound on the state ids.
    pub fn id_bound(&self) -> usize {
        self.spans.iter().filter_map(|span| span.ids().next_back()).max().map_or(0, |last| last.index() + 1)
    }
}

impl Checkpointer {
    pub fn save_bfs(&mut self, explored: &ExploredSpace, position: &Position) -> Result<(), Cause> {
        let store = &explored.store;
        let summary = BfsSummary {
            layout: store.layout().clone(),
            spans: store.spans().to_vec(),
            level_ends: explored.level_ends.clone(),
            position: position.clone(),
            totals: explored.totals(),
            logs: explored.edges().map(|log| (log.spans.clone(), log.words.len())).collect(),
        };
        self.save(&summary, &|out: &mut dyn Write| {
            let mut states = Vec::new();
            for &span in store.spans() {
                states.clear();
                store.read(span, &mut states);
                out.write_all(bytemuck::cast_slice(&states))?;
            }
            explored.edges().try_for_each(|log| out.write_all(bytemuck::cast_slice(&log.words)))
        })
    }

    /// Loads `saved` into an empty search whose store has enough capacity.
    pub fn restore_bfs(&self, saved: SavedSearch<BfsSummary>, explored: &mut ExploredSpace) -> Result<Position, Cause> {
        let SavedSearch { mut body, summary, translation } = saved;
        let BfsSummary { layout, spans, level_ends, position, totals, logs } = summary;
        let mut fill = |store: &mut Store| {
            let mut remote = Vec::new();
            let mut local = Vec::new();
            for &span in &spans {
                remote.resize(span.len() * layout.words, 0);
                body.read_exact(bytemuck::cast_slice_mut(&mut remote))?;
                translation.repack(&layout, &remote, store.layout(), &mut local).ok_or(Problem::OtherSearch)?;
                store.restore(span, &local);
            }
            let mut edges = EdgeLog::default();
            for (spans, words) in &logs {
                let start = edges.words.len();
                edges.spans.extend(spans);
                edges.words.resize(start + words, 0);
                body.read_exact(bytemuck::cast_slice_mut(&mut edges.words[start..]))?;
            }
            Ok::<_, Problem>(edges)
        };
        explored.workers[0].edges = fill(&mut explored.store).map_err(|problem| self.wrap_error(problem))?;
        explored.level_ends = level_ends;
        explored.add(&totals, &*self.translator, &translation);
        Ok(position)
    }
}
