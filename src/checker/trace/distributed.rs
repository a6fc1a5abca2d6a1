//! Reconstructs a shortest path whose states are distributed over several processes.

use crate::failure::Cause;
use crate::search::abort::Abort;
use crate::search::distributed::group::ProcessGroup;
use crate::search::explored::{ExploredSpace, Selection};
use crate::storage::interner::Code;
use crate::storage::store::StateId;

impl ProcessGroup {
    /// Among the `candidates` of all processes, the state with the lowest fingerprint, and its owner's rank.
    fn select_state(&mut self, explored: &ExploredSpace, candidates: Selection) -> Result<(Vec<Code>, usize), Abort> {
        let rated = |&id: &StateId| {
            let codes = explored.codes(id);
            let fingerprints = codes.iter().enumerate().map(|(slot, &code)| self.translator.fingerprint(slot, code));
            (fingerprints.fold(0, u64::wrapping_add), codes)
        };
        // The processes must take the same decisions, so one's deadline stops them all.
        let all = self.gather(candidates.map(|ids| ids.iter().map(rated).min()))?;
        let all = all.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().enumerate();
        let best = all.filter_map(|(rank, it)| it.map(|(rating, codes)| (rating, rank, codes))).min();
        let (_, rank, remote) = best.ok_or(Cause::DoesNotReplay)?;
        let translated =
            |(slot, code)| if rank == self.rank() { Some(code) } else { self.translations[rank].get(slot, code) };
        Ok((remote.into_iter().enumerate().map(translated).collect::<Option<_>>().ok_or(Cause::ProcessesDiffer)?, rank))
    }

    /// The states of a shortest path to one of the processes' `goals`, which all lie at `depth`, and the rank
    /// that owns the last state.
    pub fn find_route(
        &mut self,
        explored: &mut ExploredSpace,
        depth: usize,
        goals: Selection,
    ) -> Result<(Vec<Vec<Code>>, usize), Abort> {
        let (goal, owner) = self.select_state(explored, goals)?;
        let mut route = vec![goal];
        for depth in (0..depth).rev() {
            let before = explored.find_predecessors(depth, &route[route.len() - 1]);
            route.push(self.select_state(explored, before)?.0);
        }
        route.reverse();
        Ok((route, owner))
    }
}
