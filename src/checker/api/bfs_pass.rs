//! Runs a pass as a breadth-first search, and derives its verdicts.

use super::pass::{CompiledPass, Pass, PassResult, allows_further_work};
use crate::failure::Cause;
use crate::limits::monitor::{LimitMonitor, Poller};
use crate::limits::{Limit, Limits};
use crate::liveness::analysis::{Analysis, GraphProperties, LivenessResult};
use crate::property::claim::Kind;
use crate::reduction::lazy_drops::may_hide_cycle;
use crate::report::reductions::{ReductionEffect, Reductions};
use crate::report::{Counterexample, Ending, Outcome, Report, Tail};
use crate::search::abort::Abort;
use crate::search::antichain::routes::Route;
use crate::search::bfs::{self, LevelSummary, SearchContext, SearchResult};
use crate::search::distributed::group::ProcessGroup;
use crate::space::prepared::Checkable;
use crate::storage::interner::Code;
use crate::trace::tracer::Tracer;
use std::sync::Mutex;

/// Finds a route from an initial state of the model to the state before a healed one.
pub type FindPrefix<'a> = dyn FnMut(&[Code], &Poller) -> Option<Route> + 'a;

impl<M: Checkable> Pass<'_, M> {
    /// `find_prefix` is present if the initial states of `compiled` are healed states.
    pub fn run_bfs(
        &self,
        mut compiled: CompiledPass<M>,
        find_prefix: Option<&mut FindPrefix>,
        on_level: &mut dyn FnMut(LevelSummary) -> bool,
        report: &mut Report<M>,
    ) -> Result<PassResult, Abort> {
        let context = SearchContext {
            threads: self.options.threads,
            monitor: self.monitor,
            checkpointer: self.open_checkpointer(&compiled)?,
            group: self.join_group(&compiled)?,
        };
        let initial = std::mem::take(&mut compiled.initial);
        let SearchResult { explored, mut group, ending, states, depths, growth, frontier } =
            bfs::search(compiled.encoding.clone(), initial, &compiled.goals, context, on_level)?;
        let poller = self.monitor.create_poller(states, explored.depth()).with_grace();
        let validation = validate_reductions(&compiled, group.as_mut(), &poller);
        if validation.as_ref().is_ok_and(|(sound, _)| *sound != self.reductions) {
            return Ok(PassResult::Unsound(validation?.0));
        }
        let model = self.prepared.model.clone();
        let encoding = compiled.encoding.clone();
        let mut tracer = Tracer { model, encoding, explored, group, is_reduced: self.reductions.alters_paths() };
        report.ending = ending;
        report.growth = growth;
        report.frontier = frontier;
        report.reductions = self.reductions;
        tracer.count(states, report)?;
        if tracer.explored.is_lost() {
            return Ok(PassResult::Sound { undecided: Vec::new() });
        }
        let mut undecided = self.record_violations(&compiled, &depths, validation.is_ok(), &mut tracer, report)?;
        // Without the validation, only what has been replayed on the model is known.
        let (_, effect) = validation.inspect_err(|_| report.frontier = None)?;
        let mut examples = Vec::new();
        for ((&index, &test), depth) in compiled.target_claims.iter().zip(&compiled.goals.target_tests).zip(depths) {
            let claim = &self.prepared.claims[index];
            match (claim.kind(), depth) {
                (Kind::Safety, Some(_)) => {}
                (Kind::Reachability, _)
                    if tracer.is_reduced && !effect.preserves(test, &compiled.propositions, depth.is_some()) =>
                {
                    undecided.push(index)
                }
                (_, Some(_)) if tracer.is_reduced => report.verdicts[index].outcome = Outcome::Holds,
                _ => {
                    examples.extend(depth.map(|depth| (claim.clone(), test, depth)));
                    report.record_verdict(index, depth);
                }
            }
        }
        if ending == Ending::Failed {
            report.fail(tracer.find_failure()?);
        } else if allows_further_work(report.ending)
            && ending != Ending::Decided
            && !compiled.liveness_claims.is_empty()
        {
            match self.check_liveness(&compiled, find_prefix, &mut tracer, report)? {
                PassResult::Sound { undecided: of_liveness } => undecided.extend(of_liveness),
                unsound => return Ok(unsound),
            }
        }
        if !examples.is_empty() && tracer.group.is_none() {
            drop(tracer.explored.take_edges());
            tracer.explored.deadline = None;
            let tracer = Mutex::new(tracer);
            report.find_example = Some(Box::new(move |name| {
                let (claim, test, depth) = examples.iter().find(|(claim, ..)| claim.name == name)?;
                tracer.lock().ok()?.find_discovery(claim, *test, *depth).ok()
            }));
        }
        Ok(PassResult::Sound { undecided })
    }

    /// Records a counterexample for each violated safety claim. Returns those whose reduced path does not replay.
    fn record_violations(
        &self,
        compiled: &CompiledPass<M>,
        depths: &[Option<usize>],
        is_validated: bool,
        tracer: &mut Tracer<M>,
        report: &mut Report<M>,
    ) -> Result<Vec<usize>, Abort> {
        let mut undecided = Vec::new();
        for &position in &compiled.goals.violations {
            let Some(depth) = depths[position] else { continue };
            let index = compiled.target_claims[position];
            match tracer.find_discovery(&self.prepared.claims[index], compiled.goals.target_tests[position], depth) {
                Ok(path) => {
                    let is_shortest = !tracer.is_reduced;
                    report.record_counterexample(index, Counterexample { path, tail: Tail::Unsafe, is_shortest });
                }
                // A hint may call a message dead in one state and not in a later one, which misleads the replay.
                Err(Abort::Failed(Cause::DoesNotReplay)) if tracer.is_reduced => undecided.push(index),
                // The violation is real if the reductions are sound, though no time is left to show it.
                Err(Abort::Cut(limit @ Limit::Time(_))) => {
                    report.ending = Ending::Cut(limit);
                    report.record_verdict(index, is_validated.then_some(depth));
                }
                Err(abort) => return Err(abort),
            }
        }
        Ok(undecided)
    }

    /// The undecided claims are those that are violated in the reduced graph by a lasso that the model does not reproduce.
    fn check_liveness(
        &self,
        compiled: &CompiledPass<M>,
        mut find_prefix: Option<&mut FindPrefix>,
        tracer: &mut Tracer<M>,
        report: &mut Report<M>,
    ) -> Result<PassResult, Abort> {
        let claims = &self.prepared.claims;
        let operators = Vec::from_iter(compiled.liveness_claims.iter().map(|&index| claims[index].operator));
        let properties = GraphProperties {
            is_bounded: report.outside > 0 && !self.prepared.is_boundary_assumed,
            is_exact: !tracer.is_reduced,
            starts_pending: find_prefix.is_some(),
        };
        let create_poller = || self.monitor.create_poller(report.states as usize, report.depth);
        let poller = create_poller();
        let analysis = Analysis::new(&mut tracer.explored, properties, &operators, create_poller())?;
        let is_complete = report.ending == Ending::Exhausted;
        if is_complete && self.reductions.lazy_drops && analysis.starved_constraints.iter().any(may_hide_cycle) {
            return Ok(PassResult::Unsound(Reductions { lazy_drops: false, ..self.reductions }));
        }
        let mut undecided = Vec::new();
        for (position, &index) in compiled.liveness_claims.iter().enumerate() {
            let lasso = match analysis.decide(position)? {
                LivenessResult::Violated(lasso) => lasso,
                LivenessResult::Holds { vacuous } if is_complete => {
                    report.verdicts[index].outcome = Outcome::Holds;
                    report.verdicts[index].vacuous = vacuous;
                    continue;
                }
                LivenessResult::Holds { .. } | LivenessResult::Unknown => continue,
            };
            let prefix = match &mut find_prefix {
                Some(find_prefix) => find_prefix(&tracer.explored.codes(lasso.get_first_state()), &poller),
                None => Some(Vec::new()),
            };
            let replay = |prefix: Route| tracer.replay_lasso(&prefix, &lasso, &claims[index], self.prepared);
            match prefix.map_or(Err(Cause::DoesNotReplay), replay) {
                Ok((path, tail)) => {
                    let is_shortest = is_complete && !tracer.is_reduced;
                    report.record_counterexample(index, Counterexample { path, tail, is_shortest });
                }
                Err(cause) => {
                    poller.poll()?;
                    if !tracer.is_reduced {
                        return Err(cause.into());
                    }
                    undecided.push(index);
                }
            }
        }
        Ok(PassResult::Sound { undecided })
    }
}

/// The reductions that proved sound in every process, and their effect.
fn validate_reductions<M: Checkable>(
    compiled: &CompiledPass<M>,
    group: Option<&mut ProcessGroup>,
    poller: &Poller,
) -> Result<(Reductions, ReductionEffect), Abort> {
    let checks_liveness = !compiled.liveness_claims.is_empty();
    let Some(group) = group else { return Ok(compiled.encoding.validate_reductions(checks_liveness, poller)?) };
    // The processes must take the same decisions, so none of them may stop here alone.
    let unlimited = LimitMonitor::start(Limits { memory: Some(u64::MAX), ..Limits::default() }, None, None);
    let (sound, effect) = compiled.encoding.validate_reductions(checks_liveness, &unlimited.create_poller(0, 0))?;
    let intersect =
        |all: Reductions, (spent_messages, eager_sends)| all.and(Reductions { spent_messages, eager_sends, ..all });
    Ok((group.gather((sound.spent_messages, sound.eager_sends))?.into_iter().fold(sound, intersect), effect))
}
