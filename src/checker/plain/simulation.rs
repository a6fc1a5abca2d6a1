//! Random runs of a model, for state spaces that are too large to search.

use super::bfs::PlainSearch;
use super::fingerprint::Fingerprint;
use crate::failure::{Cause, Failure, catch};
use crate::limits::Limit;
use crate::property::claim::Kind;
use crate::report::{Counterexample, Ending, Outcome, PathOf, Report, Tail};
use crate::space::prepared::Searchable;
use crate::trace::inspector::{Inspector, Run, violates};
use crate::trace::recorded::build_path;
use hashbrown::HashMap;
use stateright::Chooser;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

struct Simulation<'a, M: Searchable> {
    search: &'a PlainSearch<'a, M>,
    inspector: Inspector<M>,
    report: Mutex<&'a mut Report<M>>,
    ending: OnceLock<Ending>,
    /// A bit for each claim that is checked and has no discovery yet.
    open_claims: AtomicU64,
    state_count: AtomicUsize,
}

/// Runs until `finish_when` is met or a limit is reached. Run number `n` uses the seed `seed + n`.
pub fn run_simulation<'a, M: Searchable<Action: Send>>(
    search: &'a PlainSearch<'a, M>,
    seed: u64,
    chooser: impl Chooser<M>,
    report: &'a mut Report<M>,
) {
    let checked = report.verdicts.iter().enumerate().filter(|(_, verdict)| verdict.outcome != Outcome::Skipped);
    let simulation = Simulation {
        search,
        inspector: Inspector::of(search.prepared),
        open_claims: AtomicU64::new(checked.map(|(index, _)| 1 << index).sum()),
        report: Mutex::new(report),
        ending: OnceLock::new(),
        state_count: AtomicUsize::new(0),
    };
    let next_seed = AtomicU64::new(seed);
    std::thread::scope(|scope| {
        for chooser in std::iter::repeat_n(chooser, search.thread_count) {
            scope.spawn(|| {
                let chooser = chooser;
                while simulation.ending.get().is_none() {
                    simulation.simulate_run(&chooser, next_seed.fetch_add(1, Relaxed));
                }
            });
        }
    });
    let mut report = simulation.lock_report();
    report.states = simulation.state_count.load(Relaxed) as u64;
    if report.failure.is_none() {
        report.ending = simulation.ending.get().copied().unwrap_or(Ending::Failed);
    }
}

fn to_path<M: Searchable>(run: &Run<M>) -> Option<PathOf<M>> {
    build_path(run.states.clone(), run.actions.clone())
}

impl<'a, M: Searchable<Action: Send>> Simulation<'a, M> {
    fn lock_report(&self) -> MutexGuard<'_, &'a mut Report<M>> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stop(&self, ending: Ending) {
        self.ending.get_or_init(|| ending);
    }

    fn simulate_run(&self, chooser: &impl Chooser<M>, seed: u64) {
        let mut run = Run { states: Vec::new(), actions: Vec::new(), indices: Vec::new() };
        let mut pending_action = None;
        let result = catch(|| self.extend_run(&mut run, &mut pending_action, chooser, seed));
        let mut report = self.lock_report();
        report.transitions += run.actions.len() as u64;
        report.depth = report.depth.max(run.actions.len());
        if let Err(cause) = result.map_err(Cause::Panic).flatten() {
            report.fail(Failure { cause, path: to_path(&run), action: pending_action });
            self.stop(Ending::Failed);
        }
    }

    /// A run ends at a terminal state, at a repeated state, at the boundary, or at a limit.
    fn extend_run(
        &self,
        run: &mut Run<M>,
        pending_action: &mut Option<M::Action>,
        chooser: &impl Chooser<M>,
        seed: u64,
    ) -> Result<(), Cause> {
        let PlainSearch { prepared, max_depth, .. } = *self.search;
        let model = &*prepared.model;
        let mut chooser_state = chooser.new_state(seed);
        let mut initial_states = model.init_states();
        initial_states.retain(|state| prepared.boundary.holds(model, state));
        run.states.push(initial_states.swap_remove(chooser.choose_initial_state(&mut chooser_state, &initial_states)));
        let mut first_visits = HashMap::<Fingerprint, usize>::new();
        let mut actions = Vec::new();
        while self.count_state(run.actions.len()) {
            let start = *first_visits.entry(Fingerprint::of(run.last())).or_insert(run.actions.len());
            if start < run.actions.len() && run.states[start] == *run.last() {
                return self.check_liveness(run, Tail::Cycle { start });
            }
            self.check_state(run)?;
            if max_depth == Some(run.actions.len()) {
                break;
            }
            actions.clear();
            model.actions(run.last(), &mut actions);
            let (action, next) = loop {
                if actions.is_empty() {
                    return self.check_liveness(run, Tail::DeadEnd);
                }
                let action = actions.swap_remove(chooser.choose_action(&mut chooser_state, run.last(), &actions));
                let next = model.next_state(run.last(), pending_action.insert(action).clone());
                if let Some(step) = pending_action.take().zip(next) {
                    break step;
                }
            };
            if !prepared.boundary.holds(model, &next) {
                self.lock_report().outside += 1;
                break;
            }
            run.actions.push(action);
            run.states.push(next);
        }
        Ok(())
    }

    /// Returns whether the simulation continues.
    fn count_state(&self, depth: usize) -> bool {
        let monitor = self.search.monitor;
        let increment = |count| (monitor.get_remaining_states(count) > 0).then_some(count + 1);
        let count = self.state_count.fetch_update(Relaxed, Relaxed, increment);
        let count = count.map_err(|count| Limit::States(count as u64));
        if let Err(limit) = count.and_then(|count| monitor.poll(|| count, depth)) {
            self.stop(Ending::Cut(limit));
        }
        self.ending.get().is_none()
    }

    fn list_open_claims(&self, are_liveness: bool) -> impl Iterator<Item = usize> {
        let claims = &self.search.prepared.claims;
        let open_claims = self.open_claims.load(Relaxed);
        (0..claims.len()).filter(move |&index| {
            open_claims >> index & 1 == 1 && (claims[index].kind() == Kind::Liveness) == are_liveness
        })
    }

    fn check_state(&self, run: &Run<M>) -> Result<(), Cause> {
        let PlainSearch { prepared, options, .. } = *self.search;
        if let Some(visitor) = &options.visitor {
            visitor.visit(&prepared.model, to_path(run).ok_or(Cause::DoesNotReplay)?);
        }
        for index in self.list_open_claims(false) {
            let claim = &prepared.claims[index];
            let holds = catch(|| claim.condition.holds(&prepared.model, run.last()))
                .map_err(|message| Cause::PropertyPanic { property: claim.name, message })?;
            if holds == (claim.kind() == Kind::Reachability) {
                self.record_discovery(index, run, Tail::Unsafe)?;
            }
        }
        Ok(())
    }

    fn check_liveness(&self, run: &Run<M>, tail: Tail) -> Result<(), Cause> {
        let prepared = self.search.prepared;
        for index in self.list_open_claims(true) {
            if violates(&*prepared.model, &prepared.claims[index], &run.states, tail)
                && self.inspector.is_fair(run, tail)?
            {
                self.record_discovery(index, run, tail)?;
            }
        }
        Ok(())
    }

    fn record_discovery(&self, index: usize, run: &Run<M>, tail: Tail) -> Result<(), Cause> {
        let claims = &self.search.prepared.claims;
        let path = to_path(run).ok_or(Cause::DoesNotReplay)?;
        let mut report = self.lock_report();
        let open_claims = self.open_claims.fetch_and(!(1 << index), Relaxed);
        if open_claims >> index & 1 == 0 {
            return Ok(());
        }
        if claims[index].kind() == Kind::Reachability {
            report.record_verdict(index, Some(run.actions.len()));
            report.examples.push((claims[index].name, path));
        } else {
            report.record_counterexample(index, Counterexample { path, tail, is_shortest: false });
        }
        if open_claims == 1 << index {
            self.stop(Ending::Decided);
        } else if self.search.options.is_finished(claims, |index| report.verdicts[index].steps.is_some()) {
            self.stop(Ending::Cut(Limit::Discoveries));
        }
        Ok(())
    }
}
