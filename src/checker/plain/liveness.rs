//! Hands the graph of a plain search to the liveness analysis.

use super::bfs::{Bfs, PlainSearch};
use super::tree::Replayer;
use super::visited::get_shard_index;
use crate::failure::{Cause, catch};
use crate::liveness::analysis::{Analysis, GraphProperties, LivenessResult};
use crate::liveness::source::GraphSource;
use crate::property::claim::Kind;
use crate::report::{Counterexample, Ending, Outcome, Report};
use crate::search::abort::Abort;
use crate::search::graph::EdgeLog;
use crate::space::prepared::Searchable;
use crate::space::traits::{FairnessConstraint, Label};
use crate::storage::store::StateId;
use crate::trace::inspector::violates;
use crate::trace::walk::Walk;

struct PlainGraph<'a, M: Searchable> {
    bfs: &'a Bfs<'a, M>,
    edges: EdgeLog,
    /// The depth of the state that was rebuilt last, and the replayer for that depth.
    replayer: Option<(usize, Replayer<'a, M>)>,
    actions: Vec<M::Action>,
    has_failed_replay: bool,
}

impl<M: Searchable> PlainGraph<'_, M> {
    fn rebuild_state(&mut self, id: StateId) -> Option<M::State> {
        if let Some(state) = self.bfs.explored.get_stored_state(id) {
            return Some(state.clone());
        }
        let depth = self.bfs.level_starts.partition_point(|&start| start <= id.index()) - 1;
        self.replayer.take_if(|(cached_depth, _)| *cached_depth != depth);
        let (_, replayer) = self.replayer.get_or_insert_with(|| (depth, self.bfs.explored.create_replayer(depth)));
        replayer.rebuild_state(id).filter(|state| find_id(self.bfs, state.clone()) == Some(id))
    }
}

fn find_id<M: Searchable>(bfs: &Bfs<M>, mut state: M::State) -> Option<StateId> {
    bfs.explored.identity.normalize(&mut state);
    let fingerprint = bfs.explored.identity.compute_key(&state).ok()?.fingerprint;
    bfs.shards[get_shard_index(fingerprint)].find_id(fingerprint)
}

impl<M: Searchable> GraphSource for PlainGraph<'_, M> {
    fn id_bound(&self) -> usize {
        self.bfs.explored.tree.id_bound()
    }

    fn list_initial_states(&self) -> Vec<StateId> {
        Vec::from_iter((1..=self.bfs.initial_count as u32).map(StateId))
    }

    fn take_edge_logs(&mut self) -> Vec<EdgeLog> {
        vec![std::mem::take(&mut self.edges)]
    }

    fn list_steps(&mut self, id: StateId, out: &mut Vec<(Label, Option<StateId>)>) {
        let Some(state) = &self.rebuild_state(id) else {
            self.has_failed_replay = true;
            return;
        };
        let explored = &self.bfs.explored;
        explored.model.actions(state, &mut self.actions);
        for action in self.actions.drain(..) {
            if let Some(next) = explored.model.next_state(state, action.clone()) {
                out.push((self.bfs.search.encoding.label(&action), find_id(self.bfs, next)));
            }
        }
    }

    fn get_constraint(&self, label: Label) -> Option<FairnessConstraint> {
        self.bfs.search.encoding.get_constraint(label)
    }
}

pub fn check_liveness<M: Searchable>(bfs: &mut Bfs<M>, report: &mut Report<M>) -> Result<(), Abort> {
    let search = bfs.search;
    let PlainSearch { prepared, monitor, .. } = *search;
    let operators = Vec::from_iter(search.liveness_claims.iter().map(|claim| claim.operator));
    let is_bounded = report.outside > 0 && !prepared.is_boundary_assumed;
    let properties = GraphProperties { is_bounded, is_exact: true, starts_pending: false };
    let poller = monitor.create_poller(report.states as usize, report.depth);
    let edges = std::mem::take(&mut bfs.edges);
    let mut graph = PlainGraph { bfs, edges, replayer: None, actions: Vec::new(), has_failed_replay: false };
    let analysis = catch(|| Analysis::new(&mut graph, properties, &operators, poller)).map_err(Cause::Panic)??;
    if graph.has_failed_replay {
        return Err(Cause::DoesNotReplay.into());
    }

    let is_complete = report.ending == Ending::Exhausted;
    let claims = prepared.claims.iter().enumerate().filter(|(_, claim)| claim.kind() == Kind::Liveness);
    for (position, (index, claim)) in claims.enumerate() {
        match analysis.decide(position)? {
            LivenessResult::Holds { vacuous } if is_complete => {
                report.verdicts[index].outcome = Outcome::Holds;
                report.verdicts[index].vacuous = vacuous;
            }
            LivenessResult::Holds { .. } | LivenessResult::Unknown => {}
            LivenessResult::Violated(lasso) => {
                let locate = |state: &M::State| find_id(bfs, state.clone());
                let replay = || {
                    let mut walk = Walk::new(&*prepared.model, &*search.encoding, &locate, false);
                    let (tail, path) = lasso.replay(&mut walk).zip(walk.into_path())?;
                    let is_violated = violates(&*prepared.model, claim, &path.clone().into_states(), tail);
                    is_violated.then_some(Counterexample { path, tail, is_shortest: is_complete })
                };
                let Some(counterexample) = catch(replay).map_err(Cause::Panic)? else {
                    monitor.poll(|| report.states as usize, report.depth)?;
                    return Err(Cause::DoesNotReplay.into());
                };
                report.record_counterexample(index, counterexample);
            }
        }
    }
    Ok(())
}
