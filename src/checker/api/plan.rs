//! The sequence of passes that decides every property.
//!
//! The first pass applies all reductions that preserve the properties. Further passes, with fewer reductions, decide
//! what it could not, and look for the shortest counterexamples.

use super::options::Options;
use super::over_approximation::OverApproximation;
use super::pass::{Pass, PassResult, allows_further_work};
use crate::failure::Cause;
use crate::limits::Limit;
use crate::limits::monitor::LimitMonitor;
use crate::property::claim::{Claim, Kind};
use crate::report::reductions::Reductions;
use crate::report::{Ending, Outcome, Report};
use crate::search::abort::Abort;
use crate::search::bfs::LevelSummary;
use crate::space::prepared::{Checkable, PreparedModel};

/// Without a limit on states, the search for a shorter counterexample stops at this many.
const MAX_SHORTENING_STATES: u64 = 10_000_000;
/// The maximum number of states of a pass for optional properties alone.
const MAX_OPTIONAL_STATES: u64 = 500_000;

pub fn run<M: Checkable>(
    prepared: PreparedModel<M>,
    options: &Options,
    monitor: &LimitMonitor,
    report: &mut Report<M>,
) -> Result<(), Abort> {
    // No process has the whole graph, so liveness stays unknown.
    let checks_liveness = options.liveness && options.mesh.is_none();
    let is_checked = |claim: &Claim<M>| checks_liveness || claim.kind() != Kind::Liveness;
    let claims = Vec::from_iter((0..prepared.claims.len()).filter(|&index| is_checked(&prepared.claims[index])));
    let mut reductions = if options.reduce { prepared.select_reductions(&claims) } else { Reductions::default() };
    // The antichain search is neither distributed nor ordered by depth.
    let allows_antichain = options.mesh.is_none() && options.limits.depth.is_none();
    reductions.subsumption &= allows_antichain;
    let approximations = reductions;
    reductions = Reductions { over_approximation: false, state_merging: false, ..reductions };
    let max_states = options.limits.states;
    let mut first = Pass { prepared: &prepared, options, monitor, claims, reductions, max_states, is_first: true };
    let unsaved_options = Options { checkpoint: None, ..options.clone() };
    let mut approximation = allows_antichain.then(|| OverApproximation::new(&first, &unsaved_options, approximations));
    let undecided = run_pass(&mut first, approximation.as_mut(), report)?;
    approximation.into_iter().for_each(|approximation| approximation.complete(report));
    retry_without_liveness(&first, report)?;
    if first.reductions.alters_paths() && allows_further_work(report.ending) {
        refine(&first, undecided, report)?;
    }
    if report.reductions.alters_paths() && options.mesh.is_none() {
        offer_examples(prepared, unsaved_options, report);
    }
    Ok(())
}

/// Runs `pass`, removing reductions until the remaining ones prove sound. Returns the undecided claims.
fn run_pass<M: Checkable>(
    pass: &mut Pass<M>,
    mut approximation: Option<&mut OverApproximation<M>>,
    report: &mut Report<M>,
) -> Result<Vec<usize>, Cause> {
    loop {
        let mut on_level = |level: LevelSummary| approximation.as_mut().is_some_and(|it| it.take_turn(level));
        let result = pass.compile().and_then(|compiled| match pass.reductions.subsumption {
            true => pass.run_antichain(compiled, &mut on_level, report),
            false => pass.run_bfs(compiled, None, &mut on_level, report),
        });
        match result {
            Ok(PassResult::Sound { undecided }) => return Ok(undecided),
            Ok(PassResult::Unsound(sound)) => {
                pass.reductions = sound;
                pass.is_first = false;
                *report = pass.create_report();
            }
            Err(Abort::Cut(limit)) => {
                report.ending = Ending::Cut(limit);
                return Ok(Vec::new());
            }
            Err(Abort::Failed(cause)) => return Err(cause),
        }
    }
}

/// Runs a further pass, and merges its verdicts into `report`. Returns the claims that it leaves undecided.
fn run_further_pass<M: Checkable>(pass: Pass<M>, report: &mut Report<M>) -> Result<Vec<usize>, Cause> {
    if pass.claims.is_empty() {
        return Ok(Vec::new());
    }
    let mut pass = Pass { is_first: false, ..pass };
    let mut further = pass.create_report();
    let undecided = run_pass(&mut pass, None, &mut further)?;
    report.merge(further, &pass.claims);
    Ok(undecided)
}

/// The edges that liveness needs take most of the memory, so safety alone may fit where both did not.
fn retry_without_liveness<M: Checkable>(first: &Pass<M>, report: &mut Report<M>) -> Result<(), Cause> {
    let mut pass = first.without_liveness();
    let logged_edges = pass.claims.len() < first.claims.len() && !first.reductions.subsumption;
    pass.claims.retain(|&index| report.is_open(index));
    // A checkpoint has spilled the states already, and is resumed with more memory instead.
    if logged_edges && matches!(report.ending, Ending::Cut(Limit::Memory(_))) && first.options.checkpoint.is_none() {
        first.monitor.reset_memory();
        run_further_pass(pass, report)?;
    }
    Ok(())
}

/// Decides the claims that the first pass could not, and shortens its counterexamples.
fn refine<M: Checkable>(first: &Pass<M>, mut undecided: Vec<usize>, report: &mut Report<M>) -> Result<(), Cause> {
    let claims = &first.prepared.claims;
    let limit = first.options.limits.states;
    undecided.retain(|&index| report.verdicts[index].outcome == Outcome::Unknown);
    if first.reductions.subsumption {
        let of_liveness = undecided.extract_if(.., |index| claims[*index].kind() == Kind::Liveness).collect();
        let reductions = Reductions { subsumption: false, ..first.reductions };
        // After a limit, only a counterexample can still be found.
        let cap = first.options.limits.states_once_violated.filter(|_| report.ending != Ending::Exhausted);
        let pass = Pass { claims: of_liveness, reductions, max_states: limit.or(cap), ..first.clone() };
        undecided.extend(run_further_pass(pass, report)?);
    }
    undecided.retain(|&index| report.verdicts[index].outcome == Outcome::Unknown);
    let (optional, required): (Vec<_>, Vec<_>) = undecided.into_iter().partition(|&index| claims[index].is_optional);
    let is_violated = |&index: &usize| report.counterexample(claims[index].name).is_some();
    let violated = Vec::from_iter(first.claims.iter().copied().filter(is_violated));
    let shortening_limit = (!violated.is_empty()).then_some(MAX_SHORTENING_STATES);
    let optional_limit = limit.unwrap_or(u64::MAX).min(MAX_OPTIONAL_STATES);
    for (claims, max_states) in
        [([violated, required].concat(), limit.or(shortening_limit)), (optional, Some(optional_limit))]
    {
        if allows_further_work(report.ending) {
            run_further_pass(Pass { claims, reductions: Reductions::default(), max_states, ..first.clone() }, report)?;
        }
    }
    Ok(())
}

/// A reduced search has no path to an example that is fit to show, so an unreduced search finds one on demand.
fn offer_examples<M: Checkable>(prepared: PreparedModel<M>, options: Options, report: &mut Report<M>) {
    let is_reached = |&index: &usize| {
        prepared.claims[index].kind() == Kind::Reachability && report.verdicts[index].outcome == Outcome::Holds
    };
    let reached = Vec::from_iter((0..prepared.claims.len()).filter(is_reached));
    report.find_example = Some(Box::new(move |name| {
        let mut pass = Pass {
            prepared: &prepared,
            options: &options,
            monitor: &LimitMonitor::start(options.limits, None, None),
            claims: vec![*reached.iter().find(|&&index| prepared.claims[index].name == name)?],
            reductions: Reductions::default(),
            max_states: options.limits.states.or(Some(MAX_SHORTENING_STATES)),
            is_first: false,
        };
        let mut found = pass.create_report();
        run_pass(&mut pass, None, &mut found).ok()?;
        found.discovery(name)
    }));
}
