//! Converts between a model's runs and traces.

use super::file::{Trace, TraceEnding, TraceError};
use super::step::{Step, StepInput};
use crate::family::Family;
use crate::model::{Model, ModelAction, ModelPresenter, ModelState, StepFormatter};
use crate::scenario::ScenarioMetadata;
use rpstar_checker::{Cause, Inspector, Run};
use rpstar_properties::Property;
use rpstar_protocol::Safeguards;
use stateright::Path;

/// An action in which the model's own code fails, and the cause.
pub type FailedStep<F> = (ModelAction<F>, Cause);

/// The steps of a trace that ran, and the step in which the model failed, if any.
type Execution<F> = (Run<Model<F>>, Option<FailedStep<F>>);

pub struct TraceBuilder<'a, F: Family> {
    pub metadata: &'a ScenarioMetadata,
    pub safeguards: Safeguards,
    pub presenter: ModelPresenter<F>,
    pub inspector: Inspector<Model<F>>,
}

impl<F: Family> TraceBuilder<'_, F> {
    pub fn convert_path(&self, path: &Path<ModelState<F>, ModelAction<F>>) -> Option<Run<Model<F>>> {
        self.inspector.replay(&self.inspector.find_indices(path)?)
    }

    /// `failed_action` follows `run`, and makes the model's own code fail.
    pub fn build_trace(
        &self,
        property: Option<Property>,
        run: &Run<Model<F>>,
        failed_action: Option<&ModelAction<F>>,
        ending: TraceEnding,
    ) -> Trace {
        let build_step = |(index, action)| {
            let before = &run.states[index];
            let find_action_index = || self.inspector.list_actions(before).ok()?.iter().position(|it| it == action);
            let format_results = |after| self.presenter.formatter.format_results(before, action, after);
            Step {
                action: run.indices.get(index + 1).copied().or_else(find_action_index).unwrap_or(0),
                input: Some(StepInput::from_action(&self.presenter.formatter.model, action)),
                text: self.presenter.formatter.format_action(before, action),
                results: run.states.get(index + 1).map_or_else(Vec::new, format_results),
            }
        };
        Trace {
            source: self.metadata.source.clone(),
            initial: run.indices[0],
            start: self.presenter.formatter.format_servers(&run.states[0]),
            steps: run.actions.iter().chain(failed_action).enumerate().map(build_step).collect(),
            explanation: property.map(|property| self.presenter.explain_violation(run, ending.into(), property)),
            ending,
            ..Trace::new(self.metadata.name.clone(), self.safeguards, property)
        }
    }

    /// Executes the steps of `trace`, up to the first in which the model's own code fails.
    pub fn execute_trace(&self, trace: &Trace) -> Result<Execution<F>, TraceError> {
        let mut run = self.inspector.replay(&[trace.initial]).ok_or(TraceError::InitialState)?;
        if trace.version == 1 && self.presenter.formatter.format_servers(run.last()) != trace.start {
            return Err(TraceError::InitialState);
        }
        for (step, number) in trace.steps.iter().zip(1..) {
            let create_error = || TraceError::DisabledStep(number, step.text.clone());
            let (index, action) = self.find_action(run.last(), step, trace.version)?.ok_or_else(create_error)?;
            match self.inspector.apply_action(run.last(), &action) {
                Ok(state) => run.push(index, action, state.ok_or_else(create_error)?),
                Err(cause) => return Ok((run, Some((action, cause)))),
            }
        }
        Ok((run, None))
    }

    /// The enabled action that `step` identifies. Format 1 identifies it by text, and the saved index breaks ties.
    fn find_action(
        &self,
        state: &ModelState<F>,
        step: &Step,
        version: u32,
    ) -> Result<Option<(usize, ModelAction<F>)>, Cause> {
        let format_1_formatter = StepFormatter { uses_format_1_text: true, ..self.presenter.formatter.clone() };
        let is_match = |action: &ModelAction<F>| match version {
            1 => format_1_formatter.format_action(state, action) == step.text,
            _ => Some(StepInput::from_action(&self.presenter.formatter.model, action)) == step.input,
        };
        let matches =
            self.inspector.list_actions(state)?.into_iter().enumerate().filter(|(_, action)| is_match(action));
        Ok(matches.min_by_key(|&(index, _)| index != step.action))
    }
}
