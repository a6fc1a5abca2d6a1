//! Over-approximation (`over-approximation`): proves the properties of a model with fault budgets on the unreliable
//! network, whose antichain is often far smaller than the model's own state space. State merging, which is tried
//! first, is smaller still, and also serves a model whose own network is the unreliable one.
//!
//! # Soundness
//!
//! Every run on a FIFO or reordering network, with any drops, duplicates and early timeouts, is a run of the same
//! actors on the unreliable network, in which the messages in flight are a superset of its own. So a safety property
//! that holds there holds here, and a state that is unreachable there is unreachable here. A liveness property that
//! holds there holds here under the preconditions of [`crate::reduction::irreversible_steps`].
//!
//! Nothing else transfers. At the first safety violation or failure the over-approximation is abandoned, and the
//! model's own search decides. A reachability property, and the trigger of a leads-to, need an example within the
//! model's own faults, from that search or from a random walk.
//!
//! Neither search is known in advance to be cheaper, or even finite, so they alternate. Work is measured in
//! transitions, which makes the result independent of timing.

use super::examples::find_examples;
use super::merging_pass::drop_in_background;
use super::options::Options;
use super::pass::{CompiledPass, Pass};
use crate::limits::Limit;
use crate::property::claim::Kind;
use crate::report::reductions::Reductions;
use crate::report::{Ending, Outcome, Report};
use crate::search::antichain::engine::AntichainSearch;
use crate::search::bfs::LevelSummary;
use crate::search::merged::MergedSearch;
use crate::space::merged::Inconclusive;
use crate::space::prepared::Checkable;

/// A search of up to this many transitions takes seconds, so an over-approximation that is unlikely to help gets an
/// even smaller share of it, and none gets a turn while its frontier shrinks.
const SHORT_SEARCH_TRANSITIONS: u64 = 20_000_000;
/// State merging is rarely slower than the model's own antichain search. So it starts at the threshold divided by this,
/// and gets [`MERGING_SHARE`] units of work for each transition of that search.
const MERGING_THRESHOLD_DIVISOR: u64 = 20;
const MERGING_SHARE: u64 = 512;
/// With fault budgets, the model's own search may be the far smaller one. State merging then gets this many units for
/// each transition during a trial, and after it one unit divided by the model's work ratio. A ratio near 1 means faults of
/// every kind, which the model's own search rarely finishes, so there the share nears
/// [`MAX_BUDGETED_MERGING_SHARE`].
const MERGING_TRIAL_SHARE: u64 = 8;
const MERGING_TRIAL_WORK: u64 = 10_000_000;
const MAX_BUDGETED_MERGING_SHARE: u64 = 64;
/// More handler calls end the trial, since they show that the actors have far more states on the unreliable network.
const MAX_TRIAL_HANDLER_CALLS: u64 = 30_000;
/// A merged state stands for many, so a limit on their number alone would not bound the time.
const MAX_MERGING_WORK_PER_STATE: u64 = 8192;

#[derive(Clone, Copy)]
enum Method {
    StateMerging,
    Antichain,
}

enum Stage<M: Checkable> {
    /// The next method is not due yet, or none is left.
    Idle,
    Merging(Box<(CompiledPass<M>, MergedSearch)>),
    Antichain(Box<(CompiledPass<M>, AntichainSearch)>),
}

pub struct OverApproximation<'a, M: Checkable> {
    /// The model's own pass.
    own: Pass<'a, M>,
    /// The methods that have not started, the next one last.
    methods: Vec<Method>,
    stage: Stage<M>,
    /// State merging ran out of memory, which the model's own search may have held.
    lacked_memory: bool,
    /// The verdicts that transfer to the model, and the counts of the work.
    proved: Option<Box<Report<M>>>,
}

impl<'a, M: Checkable> OverApproximation<'a, M> {
    /// `options` are those of `pass` without a checkpoint. `allowed` selects the methods.
    pub fn new(pass: &Pass<'a, M>, options: &'a Options, allowed: Reductions) -> Self {
        let can_help = pass.claims.iter().any(|&index| pass.prepared.claims[index].kind() != Kind::Reachability);
        let methods = [(allowed.over_approximation, Method::Antichain), (allowed.state_merging, Method::StateMerging)];
        let methods = methods.into_iter().filter(|it| it.0 && can_help).map(|it| it.1).collect();
        Self { own: Pass { options, ..pass.clone() }, methods, stage: Stage::Idle, lacked_memory: false, proved: None }
    }

    fn create_pass(&self, method: Method) -> Pass<'a, M> {
        let relaxed = Reductions { over_approximation: true, ..Reductions::default() };
        let reductions = match method {
            Method::StateMerging => Reductions { state_merging: true, ..relaxed },
            Method::Antichain => Reductions {
                spent_messages: self.own.reductions.spent_messages,
                eager_sends: true,
                subsumption: true,
                ..relaxed
            },
        };
        Pass { reductions, ..self.own.clone() }
    }

    /// Takes its turn after a level of the model's own search. Returns whether that search has nothing left to decide.
    pub fn take_turn(&mut self, level: LevelSummary) -> bool {
        let kinds = self.own.claims.iter().map(|&index| self.own.prepared.claims[index].kind());
        let mut discoveries = kinds.filter(|&kind| kind != Kind::Liveness).zip(level.depths);
        if discoveries.any(|(kind, depth)| kind == Kind::Safety && depth.is_some()) {
            // Every method would find that violation too.
            self.methods.clear();
            self.lacked_memory = false;
            self.stage = Stage::Idle;
        }
        let ratio = self.own.prepared.work_ratio;
        let late_transitions = level.transitions.saturating_sub(SHORT_SEARCH_TRANSITIONS);
        let antichain_transitions = (level.transitions - late_transitions) / (ratio * ratio) + late_transitions / ratio;
        let is_unreliable = self.own.reductions.subsumption;
        let get_merging_work = |handler_call_count| {
            let trial_work = if handler_call_count > MAX_TRIAL_HANDLER_CALLS { 0 } else { MERGING_TRIAL_WORK };
            match is_unreliable {
                true => level.transitions * MERGING_SHARE,
                false => ((level.transitions * MERGING_TRIAL_SHARE).min(trial_work + level.transitions / ratio))
                    .max(level.transitions * MAX_BUDGETED_MERGING_SHARE / ratio.pow(3)),
            }
        };
        if !level.is_shrinking || level.transitions > SHORT_SEARCH_TRANSITIONS {
            self.run_until(level.states as u64, &get_merging_work, antichain_transitions);
        }
        let Some(proved) = &self.proved else { return false };
        let (liveness, targets): (Vec<usize>, Vec<usize>) =
            self.own.claims.iter().partition(|&&index| proved.verdicts[index].kind == Kind::Liveness);
        liveness.iter().all(|&index| !proved.is_open(index))
            && targets.iter().zip(level.depths).all(|(&index, depth)| depth.is_some() || !proved.is_open(index))
    }

    /// Runs each method that is due at `own_states`, until one has used its share of work.
    fn run_until(&mut self, own_states: u64, get_merging_work: &dyn Fn(u64) -> u64, antichain_transitions: u64) {
        let threshold = self.own.options.approximation_threshold;
        let is_unreliable = self.own.reductions.subsumption;
        let is_due = |method: &mut Method| match method {
            Method::StateMerging if is_unreliable => own_states >= threshold / MERGING_THRESHOLD_DIVISOR,
            Method::StateMerging | Method::Antichain => own_states >= threshold,
        };
        loop {
            let is_finished = match &mut self.stage {
                Stage::Idle => {
                    let Some(method) = self.methods.pop_if(is_due) else { return };
                    self.stage = self.start(method).unwrap_or(Stage::Idle);
                    continue;
                }
                Stage::Merging(running) => {
                    let poller = self.own.monitor.create_poller(own_states as usize + running.1.count_states(), 0);
                    running.1.run_until(get_merging_work, self.own.options.threads, &poller)
                }
                Stage::Antichain(running) => run_antichain(&self.own, &mut running.1, antichain_transitions),
            };
            if let Ok(false) = is_finished {
                return;
            }
            let stage = std::mem::replace(&mut self.stage, Stage::Idle);
            if is_finished.is_err() {
                self.discard(stage);
            } else if let Ok(proved) = self.derive_verdicts(stage) {
                let needs_liveness =
                    |&index: &usize| proved.verdicts[index].kind == Kind::Liveness && proved.is_open(index);
                if !self.own.claims.iter().any(needs_liveness) {
                    self.methods.clear();
                }
                self.proved = Some(Box::new(proved));
            }
            // The method's memory is free again.
            self.own.monitor.reset_memory();
        }
    }

    fn discard(&mut self, stage: Stage<M>) {
        let Stage::Merging(running) = stage else { return };
        match self.own.monitor.poll(|| running.1.count_states(), 0) {
            Err(Limit::Memory(_)) => self.lacked_memory = true,
            _ => drop_in_background(running),
        }
    }

    fn start(&self, method: Method) -> Result<Stage<M>, Inconclusive> {
        let pass = self.create_pass(method);
        let compiled = pass.compile().map_err(|_| Inconclusive)?;
        Ok(match method {
            Method::StateMerging => {
                let search = pass.create_merged_search(&compiled)?;
                Stage::Merging(Box::new((compiled, search)))
            }
            Method::Antichain => {
                let mut search = pass.create_antichain_search(&compiled);
                search.stops_at_violation = true;
                Stage::Antichain(Box::new((compiled, search)))
            }
        })
    }

    fn derive_verdicts(&self, stage: Stage<M>) -> Result<Report<M>, Inconclusive> {
        let mut proved = match stage {
            Stage::Idle => return Err(Inconclusive),
            Stage::Merging(it) => self.create_pass(Method::StateMerging).derive_merged_verdicts(it.0, it.1)?,
            Stage::Antichain(it) => derive_antichain_verdicts(&self.create_pass(Method::Antichain), it.0, it.1)?,
        };
        let poller = self.own.monitor.create_poller(proved.states as usize, proved.depth);
        find_examples(&self.own, &mut proved, &poller)?;
        if proved.failure.is_none() { Ok(proved) } else { Err(Inconclusive) }
    }

    /// Decides the properties that the model's own search left unknown.
    pub fn complete(mut self, report: &mut Report<M>) {
        if !matches!(report.ending, Ending::Decided | Ending::Cut(_)) {
            return;
        }
        if let Ending::Cut(Limit::Memory(_) | Limit::States(_)) = report.ending {
            self.own.monitor.reset_memory();
            if self.lacked_memory && self.proved.is_none() {
                self.stage = Stage::Idle;
                self.methods = vec![Method::StateMerging];
            }
            let max_work = self.own.max_states.map_or(u64::MAX, |it| it.saturating_mul(MAX_MERGING_WORK_PER_STATE));
            self.run_until(report.states, &|_| max_work, u64::MAX);
        }
        let stage = std::mem::replace(&mut self.stage, Stage::Idle);
        self.discard(stage);
        let Some(mut proved) = self.proved else { return };
        for &index in &self.own.claims {
            if report.verdicts[index].outcome == Outcome::Unknown {
                report.verdicts[index] = proved.verdicts[index].clone();
            }
        }
        report.add_counts(&mut proved);
        report.reductions.state_merging = proved.reductions.state_merging;
        if !report.reductions.subsumption {
            let Reductions { spent_messages, lazy_drops, .. } = report.reductions;
            report.reductions = Reductions { spent_messages, lazy_drops, ..proved.reductions };
        }
        if !self.own.claims.iter().any(|&index| report.is_open(index)) {
            report.ending = Ending::Decided;
            report.frontier = None;
            report.growth.clear();
        }
    }
}

/// Returns whether `search` is complete.
fn run_antichain<M: Checkable>(
    pass: &Pass<M>,
    search: &mut AntichainSearch,
    max_transitions: u64,
) -> Result<bool, Inconclusive> {
    while search.count_transitions() < max_transitions {
        match search.advance(pass.monitor) {
            None => {}
            // The model's own search is about to stop for the same reason, and will free its memory.
            Some(Ending::Cut(Limit::Memory(_))) => break,
            Some(Ending::Exhausted) if !search.is_violated() => return Ok(true),
            Some(_) => return Err(Inconclusive),
        }
    }
    Ok(false)
}

/// Validates a complete antichain search, and derives the verdicts that transfer to the model.
fn derive_antichain_verdicts<M: Checkable>(
    pass: &Pass<M>,
    compiled: CompiledPass<M>,
    search: AntichainSearch,
) -> Result<Report<M>, Inconclusive> {
    let poller = pass.monitor.create_poller(search.count_states(), search.get_depth());
    let (sound, effect) = compiled.encoding.validate_reductions(false, &poller)?;
    if sound != pass.reductions {
        return Err(Inconclusive);
    }
    let mut proved = pass.create_report();
    pass.record_counts(&compiled, &search, Ending::Exhausted, &mut proved);
    for (position, &index) in compiled.target_claims.iter().enumerate() {
        let test = compiled.goals.target_tests[position];
        let is_exact =
            proved.verdicts[index].kind == Kind::Safety || effect.preserves(test, &compiled.propositions, false);
        if is_exact && search.progress.discoveries[position].is_none() {
            proved.record_verdict(index, None);
        }
    }
    if !compiled.liveness_claims.is_empty() {
        // A limit or an unsound reduction in this pass only leaves liveness unknown.
        let _ = pass.check_healed_liveness(compiled, search, &poller, &mut proved);
    }
    Ok(proved)
}
