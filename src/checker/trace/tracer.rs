//! Converts the search's discoveries into paths of the model.

use super::inspector::{Inspector, violates};
use super::route::{confirm_discovery, follow_route, locate_in_route, replay_route, run_replay};
use super::walk::Walk;
use crate::failure::{Cause, Failure};
use crate::limits::Limit;
use crate::liveness::lasso::Lasso;
use crate::property::claim::Claim;
use crate::property::proposition::PropositionTest;
use crate::report::{PathOf, Report, Tail};
use crate::search::abort::Abort;
use crate::search::distributed::group::ProcessGroup;
use crate::search::explored::{ExploredSpace, Selection};
use crate::space::prepared::{PreparedModel, Searchable};
use crate::space::traits::{Encoding, Label};
use crate::storage::interner::Code;
use crate::storage::store::StateId;
use std::sync::Arc;

/// The explored states, with the model that replays paths through them.
pub struct Tracer<M: Searchable> {
    pub model: Arc<M>,
    pub encoding: Arc<dyn Encoding<M>>,
    pub explored: ExploredSpace,
    pub group: Option<ProcessGroup>,
    pub is_reduced: bool,
}

/// The end of a path: its owner's rank, and its state id if that is this process.
type End = (usize, Option<StateId>);

impl<M: Searchable> Tracer<M> {
    pub fn count(&mut self, states: usize, report: &mut Report<M>) -> Result<(), Abort> {
        if let Some(group) = &mut self.group {
            for (rank, totals) in
                group.gather(self.explored.totals())?.iter().enumerate().filter(|it| it.0 != group.rank())
            {
                self.explored.add(totals, &*group.translator, &group.translations[rank]);
            }
        }
        let totals = self.explored.totals();
        report.states = states as u64 - totals.outside;
        report.outside = totals.outside;
        report.transitions = totals.transitions;
        report.depth = self.explored.depth();
        report.action_counts =
            totals.actions.into_iter().map(|(label, count)| (self.encoding.action(label), count)).collect();
        Ok(())
    }

    fn create_walk<'a>(&'a self, locate: &'a dyn Fn(&M::State) -> Option<StateId>) -> Walk<'a, M> {
        Walk::new(&*self.model, &*self.encoding, locate, self.is_reduced)
    }

    /// The first shortest path to one of `goals`, or an error if it does not replay.
    fn find_path(&mut self, depth: usize, goals: Selection) -> Result<(Result<PathOf<M>, Cause>, End), Abort> {
        let Some(group) = &mut self.group else {
            let routes = self.explored.find_shortest_paths(depth, goals?)?;
            let locate = |state: &M::State| self.explored.find(self.encoding.encode(state));
            let mut walk = self.create_walk(&locate);
            let end = run_replay(|| routes.replay(&mut walk));
            return Ok((end.clone().and_then(|_| run_replay(|| walk.into_path())), (0, end.ok())));
        };
        let (route, owner) = group.find_route(&mut self.explored, depth, goals)?;
        let path = replay_route(&*self.model, &*self.encoding, &route, self.is_reduced);
        Ok((path, (owner, self.explored.find(route[depth].clone()))))
    }

    /// A path to a state at `depth` that passes `test`, confirmed by the claim itself.
    pub fn find_discovery(
        &mut self,
        claim: &Claim<M>,
        test: PropositionTest,
        depth: usize,
    ) -> Result<PathOf<M>, Abort> {
        let goals = self.explored.find_passing(depth, test);
        let path = self.find_path(depth, goals)?.0?;
        Ok(confirm_discovery(&*self.model, claim, path, self.is_reduced)?)
    }

    /// The lowest rank of a process in which model code failed.
    fn find_failed_rank(&mut self) -> Result<usize, Abort> {
        let has_error = self.explored.list_errors().next().is_some();
        let Some(group) = &mut self.group else { return Ok(0) };
        Ok(group.gather(has_error)?.iter().position(|&has_error| has_error).unwrap_or(0))
    }

    /// The failure has no path if the deadline passes first.
    pub fn find_failure(&mut self) -> Result<Failure<M>, Abort> {
        let goals = self.explored.list_errors().map(|(id, _)| id).collect();
        let (path, (owner, end)) = match self.find_path(self.explored.depth(), Ok(goals)) {
            Err(Abort::Cut(Limit::Time(_))) => (Err(Cause::DoesNotReplay), (self.find_failed_rank()?, None)),
            result => result?,
        };
        let error =
            self.explored.list_errors().find(|&(id, _)| end.is_none_or(|end| id == end)).map(|(_, error)| error);
        let (mut cause, mut label) =
            error.map_or((Cause::DoesNotReplay, None), |error| (error.cause.clone(), error.label));
        if let Some(group) = &mut self.group {
            let (text, remote): (String, Option<Label>) = group.gather((cause.to_string(), label))?.swap_remove(owner);
            if owner != group.rank() {
                let translated =
                    remote.and_then(|label| group.translator.translate_action(label, &group.translations[owner]));
                cause = Cause::RemoteProcess(text);
                label = translated;
            }
        }
        Ok(Failure { cause, path: path.ok(), action: label.map(|label| self.encoding.action(label)) })
    }

    /// The path of `lasso` with one iteration of its cycle, confirmed to violate `claim`. `prefix` is the route
    /// to the state before its first, unless that is an initial state.
    pub fn replay_lasso(
        &self,
        prefix: &[Vec<Code>],
        lasso: &Lasso,
        claim: &Claim<M>,
        prepared: &PreparedModel<M>,
    ) -> Result<(PathOf<M>, Tail), Cause> {
        let locate = |state: &M::State| {
            let codes = self.encoding.encode(state);
            locate_in_route(prefix, &codes).or_else(|| self.explored.find(codes))
        };
        let mut walk = self.create_walk(&locate);
        run_replay(|| follow_route(prefix, &mut walk))?;
        let (tail, path) = run_replay(|| lasso.replay(&mut walk).zip(walk.into_path()))?;
        // The implicit steps of a reduction may leave the real cycle open or unfair.
        if self.is_reduced {
            let inspector = Inspector::of(prepared);
            let run = run_replay(|| inspector.replay(&inspector.find_indices(&path)?))?;
            inspector.is_fair(&run, tail)?.then_some(()).ok_or(Cause::DoesNotReplay)?;
        }
        run_replay(|| violates(&*self.model, claim, &path.clone().into_states(), tail).then_some((path, tail)))
    }
}
