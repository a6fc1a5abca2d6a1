//! Runs a pass on the unreliable network: an antichain search for safety and reachability, and then a breadth-first
//! search from the healed states for liveness.

use super::pass::{CompiledPass, Pass, PassResult};
use crate::failure::{Cause, Failure};
use crate::limits::monitor::Poller;
use crate::property::claim::Kind;
use crate::report::reductions::Reductions;
use crate::report::{Counterexample, Ending, Outcome, Report, Tail};
use crate::search::abort::Abort;
use crate::search::antichain::engine::AntichainSearch;
use crate::search::bfs::LevelSummary;
use crate::space::prepared::Checkable;
use crate::storage::interner::Code;
use crate::trace::route::{confirm_discovery, replay_route};

/// Insertion is sequential, so more threads only duplicate caches.
const MAX_THREADS: usize = 16;

impl<M: Checkable> Pass<'_, M> {
    pub fn create_antichain_search(&self, compiled: &CompiledPass<M>) -> AntichainSearch {
        let visible = compiled.goals.collect_target_propositions();
        let create_expander =
            |_| compiled.encoding.clone().create_monotone_expander(visible).expect("the network is unreliable");
        let expanders = (0..self.options.threads.min(MAX_THREADS)).map(create_expander).collect();
        AntichainSearch::new(
            expanders,
            &compiled.initial,
            compiled.goals.clone(),
            compiled.select_network_propositions(),
        )
    }

    pub fn run_antichain(
        &self,
        compiled: CompiledPass<M>,
        on_batch: &mut dyn FnMut(LevelSummary) -> bool,
        report: &mut Report<M>,
    ) -> Result<PassResult, Abort> {
        let mut search = self.create_antichain_search(&compiled);
        let ending = search.run(self.open_checkpointer(&compiled)?, self.monitor, on_batch)?;
        let create_poller = || self.monitor.create_poller(search.count_states(), search.get_depth());
        let poller = create_poller();
        // Fairness does not matter before healing.
        let validation = compiled.encoding.validate_reductions(false, &create_poller().with_grace());
        if validation.as_ref().is_ok_and(|(sound, _)| *sound != self.reductions) {
            let sound = validation?.0;
            return Ok(PassResult::Unsound(Reductions { subsumption: sound.eager_sends, ..sound }));
        }
        self.record_counts(&compiled, &search, ending, report);
        let mut undecided = self.record_antichain_violations(&compiled, &mut search, report)?;
        let (_, effect) = validation.inspect_err(|_| report.frontier = None)?;
        for (position, &index) in compiled.target_claims.iter().enumerate() {
            let is_found = search.progress.discoveries[position].is_some();
            let test = compiled.goals.target_tests[position];
            match self.prepared.claims[index].kind() {
                Kind::Reachability if !effect.preserves(test, &compiled.propositions, is_found) => {
                    undecided.push(index)
                }
                Kind::Reachability if is_found => report.verdicts[index].outcome = Outcome::Holds,
                _ if is_found => {}
                _ => report.record_verdict(index, None),
            }
        }
        if let Some((node, error)) = search.error.take() {
            let route = search.find_route_to_error(node, error.label.is_some());
            let path =
                route.and_then(|route| replay_route(&*self.prepared.model, &*compiled.encoding, &route, true).ok());
            let action = error.label.map(|label| compiled.encoding.action(label));
            report.fail(Failure { cause: error.cause, path, action });
        } else if ending == Ending::Exhausted && !compiled.liveness_claims.is_empty() {
            match self.check_healed_liveness(compiled, search, &poller, report)? {
                PassResult::Sound { undecided: of_liveness } => undecided.extend(of_liveness),
                unsound => return Ok(unsound),
            }
        } else {
            undecided.extend(compiled.liveness_claims);
        }
        Ok(PassResult::Sound { undecided })
    }

    pub fn record_counts(
        &self,
        compiled: &CompiledPass<M>,
        search: &AntichainSearch,
        ending: Ending,
        report: &mut Report<M>,
    ) {
        let totals = search.get_totals();
        report.ending = ending;
        report.reductions = self.reductions;
        report.states = search.count_states() as u64 - totals.outside;
        report.outside = totals.outside;
        report.transitions = totals.transitions;
        report.depth = search.get_depth();
        let decode = |(label, count)| (compiled.encoding.action(label), count);
        report.action_counts = totals.actions.into_iter().map(decode).collect();
        if let Ending::Cut(_) = ending {
            report.frontier = Some(search.get_frontier());
            let slots = search.list_growing_slots().into_iter();
            report.growth = slots.filter_map(|slot| compiled.encoding.describe_growth(slot)).collect();
        }
    }

    /// Records a counterexample for each violated safety claim. Returns those whose path does not replay.
    fn record_antichain_violations(
        &self,
        compiled: &CompiledPass<M>,
        search: &mut AntichainSearch,
        report: &mut Report<M>,
    ) -> Result<Vec<usize>, Cause> {
        let model = &*self.prepared.model;
        let mut undecided = Vec::new();
        for &position in &compiled.goals.violations {
            let Some(discovery) = search.progress.discoveries[position] else { continue };
            let index = compiled.target_claims[position];
            let route = search.find_route_to_discovery(discovery).ok_or(Cause::DoesNotReplay);
            let path = route.and_then(|route| replay_route(model, &*compiled.encoding, &route, true));
            match path.and_then(|path| confirm_discovery(model, &self.prepared.claims[index], path, true)) {
                Ok(path) => {
                    report
                        .record_counterexample(index, Counterexample { path, tail: Tail::Unsafe, is_shortest: false });
                }
                Err(Cause::DoesNotReplay) => undecided.push(index),
                Err(cause) => return Err(cause),
            }
        }
        Ok(undecided)
    }

    /// In an over-approximation, a property is decided only if it holds under the restriction to cycles.
    pub fn check_healed_liveness(
        &self,
        mut compiled: CompiledPass<M>,
        mut search: AntichainSearch,
        poller: &Poller,
        report: &mut Report<M>,
    ) -> Result<PassResult, Abort> {
        let erased_slot = compiled.keep_only_liveness();
        compiled.initial = search.list_healed_states(erased_slot, poller)?;
        match compiled.encoding.find_local_components(&compiled.initial, poller)? {
            Some(components) => compiled.encoding = compiled.encoding.restrict_to_cycles(components, None),
            None if self.reductions.over_approximation => {
                return Ok(PassResult::Sound { undecided: compiled.liveness_claims });
            }
            None => {}
        }
        // A trigger that reads the network may hold only before healing, so the healed states cannot show that it is
        // vacuous.
        let of_network = compiled.select_network_propositions();
        let reads_network =
            compiled.goals.liveness.iter().map(|(trigger, _)| trigger.propositions().intersects(of_network));
        let claims = Vec::from_iter(compiled.liveness_claims.iter().copied().zip(reads_network));
        let mut find_prefix = |healed: &[Code], poller: &Poller| {
            if self.reductions.over_approximation {
                return None;
            }
            let mut route = search.find_route_before_healing(healed, erased_slot, poller)?;
            erased_slot.inspect(|&slot| route.iter_mut().for_each(|state| state[slot] = Code(0)));
            Some(route)
        };
        let mut healed = self.create_report();
        self.monitor.set_remote_state_count(report.states as usize);
        let result = Pass { is_first: false, ..self.clone() }.run_bfs(
            compiled,
            Some(&mut find_prefix),
            &mut |_| false,
            &mut healed,
        );
        self.monitor.set_remote_state_count(0);
        let mut undecided = match result {
            Ok(PassResult::Sound { undecided }) => undecided,
            Err(Abort::Cut(limit)) => {
                healed.ending = Ending::Cut(limit);
                Vec::new()
            }
            other => return other,
        };
        for &(index, reads_network) in &claims {
            if reads_network && healed.verdicts[index].vacuous {
                healed.verdicts[index] = report.verdicts[index].clone();
                undecided.push(index);
            }
        }
        report.add_counts(&mut healed);
        report.merge(healed, &Vec::from_iter(claims.iter().map(|&(index, _)| index)));
        Ok(PassResult::Sound { undecided })
    }
}
