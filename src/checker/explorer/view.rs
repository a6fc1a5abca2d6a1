//! What the page shows of one run: its steps, the selected state, and the actions from that state.

use super::diagram::{Diagram, Presenter};
use crate::property::claim::{Claim, Kind};
use crate::report::Tail;
use crate::space::prepared::Searchable;
use crate::trace::inspector::{Inspector, Run};
use serde_json::{Value, json};
use std::fmt::Debug;
use std::ops::Range;

/// A counterexample or an example that the page links to.
#[derive(Clone)]
pub struct KnownRun {
    pub properties: Vec<&'static str>,
    pub indices: Vec<usize>,
    pub tail: Tail,
}

pub struct RunViewer<M: Searchable> {
    pub inspector: Inspector<M>,
    pub presenter: Box<dyn Presenter<M>>,
}

pub fn format_path(indices: &[usize]) -> String {
    Vec::from_iter(indices.iter().map(usize::to_string)).join("/")
}

/// The steps that repeat in a known cycle which `indices` follows, or has completed. One that `run_indices` completes
/// comes first, since several counterexamples may share a prefix.
fn find_cycle(indices: &[usize], run_indices: &[usize], counterexamples: &[KnownRun]) -> Option<Range<usize>> {
    let cycles = counterexamples.iter().filter_map(|known| match known.tail {
        Tail::Cycle { start } => Some((known, start..known.indices.len() - 1)),
        Tail::Unsafe | Tail::DeadEnd => None,
    });
    let cycles = cycles.filter(|(known, _)| known.indices.starts_with(indices) || indices.starts_with(&known.indices));
    cycles
        .min_by_key(|(known, _)| (run_indices != known.indices, !run_indices.starts_with(&known.indices)))
        .map(|(_, steps)| steps)
}

impl<M: Searchable<State: Debug>> RunViewer<M> {
    /// The view of the run with `indices`, in which the state `offset` steps before the last is selected. An
    /// offset beyond the first state selects the list of initial states.
    pub fn build_view(&self, indices: &[usize], offset: usize, counterexamples: &[KnownRun]) -> Result<Value, String> {
        let selected_len = indices.len().saturating_sub(offset);
        let initial_runs = self.inspector.list_initial_runs().map_err(|cause| cause.to_string())?;
        let mut view = json!({"path": [], "selected": selected_len, "initial_count": initial_runs.len()});
        if selected_len == 0 {
            view["choices"] = initial_runs.iter().map(|run| self.describe_step(run, 0, None, None)).collect();
        }
        if indices.is_empty() {
            return Ok(view);
        }
        let mut run = self.replay_run(initial_runs, indices)?;
        let selected_state = selected_len.checked_sub(1).map(|step| run.states[step].clone());
        let cycle = find_cycle(indices, indices, counterexamples);
        let steps =
            (0..indices.len()).map(|step| self.describe_step(&run, step, selected_state.as_ref(), cycle.clone()));
        view["path"] = steps.collect();
        let Some(selected_state) = selected_state else { return Ok(view) };

        while run.indices.len() > selected_len {
            run.pop();
        }
        let cycle = find_cycle(&run.indices, indices, counterexamples);
        let summary = self.presenter.state(&selected_state);
        view["svg"] = json!(Diagram::with_cycle(&self.inspector, &*self.presenter, &run, cycle).to_html());
        view["state"] = json!(format!("{summary}\n\n{selected_state:?}"));
        view["summary"] = json!(summary);
        view["choices"] = self.list_choices(&mut run, counterexamples).into();
        Ok(view)
    }

    fn replay_run(&self, initial_runs: Vec<Run<M>>, indices: &[usize]) -> Result<Run<M>, String> {
        let initial_count = initial_runs.len();
        let missing_start = || {
            format!("The address names initial state {}, but there are {initial_count}, counted from 0.", indices[0])
        };
        let mut run = initial_runs.into_iter().nth(indices[0]).ok_or_else(missing_start)?;
        for (step, &index) in indices.iter().enumerate().skip(1) {
            let take_step = || {
                let action = self.inspector.list_actions(run.last()).ok()?.into_iter().nth(index)?;
                Some((self.inspector.apply_action(run.last(), &action).ok()??, action))
            };
            let (state, action) = take_step().ok_or_else(|| {
                format!("Step {step} of the address names action {index}, which is not possible there.")
            })?;
            run.push(index, action, state);
        }
        Ok(run)
    }

    fn list_choices(&self, run: &mut Run<M>, counterexamples: &[KnownRun]) -> Vec<Value> {
        let actions = match self.inspector.list_actions(run.last()) {
            Ok(actions) => actions,
            Err(cause) => return vec![json!({"action": cause.to_string(), "properties": []})],
        };
        let step = run.states.len();
        let mut choices = Vec::new();
        for (index, action) in actions.into_iter().enumerate() {
            match self.inspector.apply_action(run.last(), &action) {
                Ok(None) => {}
                Ok(Some(state)) => {
                    run.push(index, action, state);
                    let cycle = find_cycle(&run.indices, &run.indices, counterexamples);
                    choices.push(self.describe_step(run, step, Some(&run.states[step - 1]), cycle));
                    run.pop();
                }
                Err(cause) => {
                    let action = format!("{}: {cause}", self.presenter.action(run.last(), &action));
                    choices.push(json!({"action": action, "properties": []}));
                }
            }
        }
        choices
    }

    /// Step 0 is the choice of the initial state.
    fn describe_step(
        &self,
        run: &Run<M>,
        step: usize,
        selected: Option<&M::State>,
        cycle: Option<Range<usize>>,
    ) -> Value {
        let action = match step.checked_sub(1) {
            None => format!("start {}", run.indices[0] + 1),
            Some(before) => {
                let mark = if cycle.is_some_and(|cycle| cycle.contains(&before)) { "↻ " } else { "" };
                format!("{mark}{}", self.presenter.action(&run.states[before], &run.actions[before]))
            }
        };
        let false_conditions = self.inspector.list_false_conditions(&run.states[step]);
        let describe_property = |claim: &Claim<M>| {
            let (icon, summary) =
                match (claim.kind(), false_conditions.as_ref().map(|names| !names.contains(&claim.name))) {
                    (_, Err(_)) => ("?", "Cannot be evaluated here:"),
                    (Kind::Safety, Ok(false)) => ("⚠", "Violated here:"),
                    (Kind::Safety, Ok(true)) => ("·", "Not violated here:"),
                    (Kind::Reachability, Ok(true)) => ("✓", "Reached here:"),
                    (Kind::Reachability, Ok(false)) => ("·", "Not reached here:"),
                    (Kind::Liveness, Ok(true)) => ("·", "Goal met here:"),
                    (Kind::Liveness, Ok(false)) => ("…", "Goal not met here:"),
                };
            json!({"expectation": "", "name": claim.name, "icon": icon, "summary": summary})
        };
        json!({
            "action": action,
            "index": run.indices[step],
            "is_same_state": selected == Some(&run.states[step]),
            "properties": Vec::from_iter(self.inspector.claims.iter().map(describe_property)),
        })
    }
}
