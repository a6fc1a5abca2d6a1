//! Runs a plain search in the storage mode that is sound for its model, and fills in the report.

use super::bfs::{Bfs, PlainSearch};
use super::chunk::Interruption;
use super::dfs::{ActionPath, DfsResult, run_dfs};
use super::identity::StorageMode;
use super::liveness::check_liveness;
use super::tree::UNEXPLORED;
use crate::failure::{Cause, Failure, catch};
use crate::limits::Limit;
use crate::property::claim::Kind;
use crate::report::{Counterexample, Ending, Outcome, PathOf, Report, Tail};
use crate::search::abort::Abort;
use crate::space::prepared::Searchable;
use crate::storage::store::StateId;

pub fn run_search<M: Searchable>(search: &PlainSearch<M>, report: &mut Report<M>) -> Result<(), Abort> {
    // A restart would call the visitor twice on some states.
    if search.options.is_exact || search.options.visitor.is_some() {
        return run_in_mode(search, StorageMode::Exact, report);
    }
    let mut exact = Report { verdicts: report.verdicts.clone(), ..Report::new(&[], !report.is_safety_only) };
    let is_refuted = match run_in_mode(search, StorageMode::Fingerprints, report) {
        Err(Abort::Failed(Cause::DoesNotReplay)) => true,
        Ok(()) if relies_on_sample(report) && report.states <= search.options.max_exact_states => false,
        result => return result,
    };
    let result = run_in_mode(search, StorageMode::Exact, &mut exact);
    let ending = if let Err(Abort::Cut(limit)) = result { Ending::Cut(limit) } else { exact.ending };
    // The states may not fit the limits that their fingerprints did. The first report says what it relies on.
    let is_unaffordable = matches!(ending, Ending::Cut(Limit::Time(_) | Limit::Memory(_)));
    if is_unaffordable && !is_refuted && !contradicts(&exact, report) {
        return Ok(());
    }
    *report = exact;
    result
}

/// Whether `report` claims to cover every state up to some depth, though only a sample was compared by equality.
fn relies_on_sample<M: Searchable>(report: &Report<M>) -> bool {
    report.fingerprint_bits.is_some() && matches!(report.ending, Ending::Exhausted | Ending::Cut(Limit::Depth(_)))
}

/// Whether an incomplete `exact` search has found a state or a discovery that the search by fingerprints missed.
fn contradicts<M: Searchable>(exact: &Report<M>, by_fingerprints: &Report<M>) -> bool {
    let mut verdicts = exact.verdicts.iter().zip(&by_fingerprints.verdicts);
    exact.states > by_fingerprints.states
        || verdicts.any(|(exact, other)| exact.outcome != Outcome::Unknown && exact != other)
}

fn run_in_mode<M: Searchable>(search: &PlainSearch<M>, mode: StorageMode, report: &mut Report<M>) -> Result<(), Abort> {
    let mut bfs = Bfs::new(search, mode)?;
    let mut failure = None;
    let mut dfs_discoveries = None;
    let mut is_depth_first = false;
    let summary = loop {
        match bfs.run(dfs_discoveries.is_none()) {
            Ok(Some(ending)) => break bfs.summarize(ending),
            Ok(None) => {
                let DfsResult { summary, discoveries } = run_dfs(&mut bfs);
                dfs_discoveries = Some(discoveries);
                is_depth_first = summary.is_some();
                match summary {
                    Some(summary) => break summary,
                    None => bfs = Bfs::new(search, mode)?,
                }
            }
            Err(Interruption::Limit(limit)) => break bfs.summarize(Ending::Cut(limit)),
            Err(Interruption::NeedsExactStorage) => return Err(Cause::DoesNotReplay.into()),
            Err(Interruption::Failure { cause, id, action_index }) => {
                failure = Some(describe_failure(&bfs, cause, id, action_index));
                break bfs.summarize(Ending::Failed);
            }
        }
    };
    report.ending = summary.ending;
    report.states = summary.state_count as u64;
    report.transitions = summary.transition_count;
    report.outside = summary.outside_count;
    report.depth = summary.depth;
    report.frontier = matches!(report.ending, Ending::Cut(_)).then_some(summary.frontier);
    report.fingerprint_bits = summary.fingerprint_bits;
    record_discoveries(&bfs, &dfs_discoveries.unwrap_or_default(), report)?;
    if let Some(failure) = failure {
        report.fail(failure);
    }
    let has_graph = matches!(
        report.ending,
        Ending::Exhausted | Ending::Cut(Limit::States(_) | Limit::Depth(_) | Limit::OnceViolated(_))
    );
    if is_depth_first && report.ending == Ending::Exhausted {
        // The search has ended only because the graph is graded, with no exception to any goal.
        report.verdicts.iter_mut().filter(|it| it.kind == Kind::Liveness).for_each(|it| it.outcome = Outcome::Holds);
    } else if has_graph && !search.liveness_claims.is_empty() {
        check_liveness(&mut bfs, report)?;
    }
    Ok(())
}

fn describe_failure<M: Searchable>(bfs: &Bfs<M>, cause: Cause, id: StateId, action_index: Option<usize>) -> Failure<M> {
    let path = (id != UNEXPLORED).then(|| catch(|| bfs.explored.replay_path(id)).ok()?).flatten();
    let action = path.as_ref().zip(action_index).and_then(|(path, index)| {
        let mut actions = Vec::new();
        catch(|| bfs.explored.model.actions(path.last_state(), &mut actions)).ok()?;
        actions.into_iter().nth(index)
    });
    Failure { cause, path, action }
}

/// A violation among `dfs_discoveries` is needed only if a limit ended the second breadth-first search before it.
fn record_discoveries<M: Searchable>(
    bfs: &Bfs<M>,
    dfs_discoveries: &[(usize, ActionPath)],
    report: &mut Report<M>,
) -> Result<(), Cause> {
    let explored = &bfs.explored;
    let claims = bfs.search.prepared.claims.iter().enumerate();
    for (index, claim) in claims.filter(|(_, claim)| claim.kind() != Kind::Liveness) {
        let is_example = claim.kind() == Kind::Reachability;
        let ids = &bfs.discoveries[index];
        let dfs_path =
            dfs_discoveries.iter().find(|(claim, _)| *claim == index && ids.is_empty()).map(|(_, path)| path);
        let path_len = ids.first().map(|&id| explored.tree.list_ancestors(id).count()).or(dfs_path.map(Vec::len));
        report.record_verdict(index, path_len.map(|len| len - 1));
        let replay_paths = || {
            let bfs_paths = ids.iter().map(|&id| explored.replay_path(id));
            let paths = bfs_paths.chain(dfs_path.map(|indices| explored.replay_indices(indices, &[])));
            let is_confirmed =
                |path: &PathOf<M>| claim.condition.holds(explored.model, path.last_state()) == is_example;
            paths.map(|path| path.filter(is_confirmed)).collect::<Option<Vec<_>>>()
        };
        for (rank, path) in catch(replay_paths).ok().flatten().ok_or(Cause::DoesNotReplay)?.into_iter().enumerate() {
            if is_example {
                report.examples.push((claim.name, path));
            } else {
                let is_shortest = rank == 0 && dfs_path.is_none();
                report.counterexamples.push((claim.name, Counterexample { path, tail: Tail::Unsafe, is_shortest }));
            }
        }
    }
    Ok(())
}
