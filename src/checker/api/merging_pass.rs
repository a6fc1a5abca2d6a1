//! Runs a pass by state merging, and derives the verdicts that transfer to the model.

use super::pass::{CompiledPass, Pass};
use crate::limits::monitor::Poller;
use crate::report::{Ending, Outcome, Report};
use crate::search::merged::MergedSearch;
use crate::space::merged::{CycleRoots, Inconclusive};
use crate::space::prepared::Checkable;
use std::collections::BTreeMap;

/// Freeing millions of memoized steps takes longer than a time limit may be overrun.
pub fn drop_in_background(value: impl Send + 'static) {
    // Without a thread, the value is dropped here.
    let _ = std::thread::Builder::new().spawn(move || drop(value));
}

impl<M: Checkable> Pass<'_, M> {
    pub fn create_merged_search(&self, compiled: &CompiledPass<M>) -> Result<MergedSearch, Inconclusive> {
        let goals = &compiled.goals;
        let of_liveness = goals.collect_liveness_propositions() | goals.boundary.propositions();
        let space = compiled.encoding.clone().create_merged_space(
            goals.collect_target_propositions(),
            of_liveness,
            goals.max_states,
        );
        MergedSearch::new(
            space,
            compiled.encoding.clone(),
            &compiled.initial,
            goals.clone(),
            &self.monitor.create_poller(0, 0),
        )
    }

    /// `search` is complete, and has found no violation.
    pub fn derive_merged_verdicts(
        &self,
        compiled: CompiledPass<M>,
        search: MergedSearch,
    ) -> Result<Report<M>, Inconclusive> {
        let poller = self.monitor.create_poller(search.count_states(), 0);
        search.get_space().validate(self.options.threads, &poller)?;
        let mut proved = self.create_report();
        proved.ending = Ending::Exhausted;
        proved.reductions = self.reductions;
        proved.outside = search.count_outside() as u64;
        proved.states = search.count_states() as u64 - proved.outside;
        proved.transitions = search.count_transitions();
        let mut counts = BTreeMap::new();
        search
            .get_space()
            .list_labels()
            .into_iter()
            .for_each(|label| counts.entry(label.action()).or_insert((label, 0)).1 += 1);
        proved.action_counts =
            counts.into_values().map(|(label, count)| (compiled.encoding.action(label), count)).collect();
        for (position, &index) in compiled.target_claims.iter().enumerate() {
            if !search.may_reach(compiled.goals.target_tests[position]) {
                proved.record_verdict(index, None);
            }
        }
        if compiled.liveness_claims.is_empty() {
            drop_in_background((compiled, search));
        } else {
            // Without a result, liveness stays unknown.
            let _ = self.check_merged_liveness(compiled, search, &poller, &mut proved);
        }
        Ok(proved)
    }

    fn check_merged_liveness(
        &self,
        mut compiled: CompiledPass<M>,
        mut search: MergedSearch,
        poller: &Poller,
        proved: &mut Report<M>,
    ) -> Result<(), Inconclusive> {
        let erased_slot = compiled.keep_only_liveness();
        let (space, states) = search.list_states();
        let CycleRoots { components, states } =
            space.find_cycle_roots(&states, erased_slot.is_none(), compiled.goals.max_states, poller)?;
        drop_in_background(search);
        let claims = compiled.liveness_claims.clone();
        if states.is_empty() {
            claims.into_iter().for_each(|index| proved.verdicts[index].outcome = Outcome::Holds);
            return Ok(());
        }
        // Every cycle of interest passes through a root, so a run that takes an irreversible step leaves the boundary.
        let sink_label;
        (compiled.goals.boundary, sink_label) = compiled.goals.boundary.with_failing_set();
        compiled.encoding = compiled.encoding.restrict_to_cycles(components, Some(sink_label));
        compiled.initial = states;
        let mut healed = self.create_report();
        let pass = Pass { is_first: false, ..self.clone() };
        self.monitor.set_remote_state_count(proved.states as usize);
        let result = pass.run_bfs(compiled, Some(&mut |_, _| None), &mut |_| false, &mut healed);
        self.monitor.set_remote_state_count(0);
        result.map_err(|_| Inconclusive)?;
        healed.outside = 0;
        proved.add_counts(&mut healed);
        // The roots omit most states, so they do not show whether a trigger ever holds.
        for index in claims.into_iter().filter(|&index| healed.verdicts[index].outcome == Outcome::Holds) {
            proved.verdicts[index].outcome = Outcome::Holds;
        }
        Ok(())
    }
}
