//! Replays a trace on the current model.

use super::options::CheckOptions;
use super::search::{PreparedSearch, prepare_search};
use crate::family::Family;
use crate::model::ScenarioModel;
use crate::trace::{Trace, TraceEnding, TraceError, convert_to_itf};
use rpstar_checker::{Cause, Diagram, Presenter, Site, Tail};
use rpstar_properties::{Kind, Property};

/// The result of replaying a trace.
pub struct Replay {
    /// The run, in the current format.
    pub trace: Trace,
    /// The scenario's name, and the flags that disable safeguards.
    pub title: String,
    /// The properties that the run violates.
    pub violated: Vec<Property>,
    /// The explanation of each of those violations.
    pub explanations: Vec<String>,
    /// A failure of the model's own code.
    pub failure: Option<Cause>,
    /// The run as a standalone SVG file.
    pub svg: String,
    /// The run in the Informal Trace Format.
    pub itf: serde_json::Value,
    /// The scenario for the Explorer, opened on the run.
    pub site: Site,
}

/// Replays `trace` with the safeguards that both it and `options` enable.
pub fn replay_trace<F: Family>(
    scenario: &ScenarioModel<F>,
    trace: &Trace,
    options: &CheckOptions,
) -> Result<Replay, TraceError> {
    let safeguards = options.safeguards.disabled().fold(trace.get_safeguards()?, |enabled, it| enabled.without(it));
    let options = CheckOptions { safeguards, ..options.clone() };
    let PreparedSearch { search, properties, builder } = prepare_search(scenario, &options);
    let (run, failed_step) = builder.execute_trace(trace)?;
    let (failed_action, failure) = failed_step.unzip();
    let evaluation = failure.map_or_else(|| builder.inspector.find_violated_properties(&run, trace.ending.into()), Err);
    let is_violated = |property: &Property| evaluation.as_ref().is_ok_and(|names| names.contains(&property.name()));
    let violated = Vec::from_iter(properties.into_iter().filter(is_violated));
    let violates_liveness = violated.iter().any(|property| property.kind() == Kind::Liveness);
    let tail = if violates_liveness { trace.ending.into() } else { Tail::Unsafe };
    let ending = if evaluation.is_err() { TraceEnding::Failure } else { tail.into() };
    let property = violated.iter().find(|it| Some(it.name()) == trace.property.as_deref()).or(violated.first());
    let title = builder.presenter.title();
    let site = Site::new(search, builder.presenter.clone());
    site.show(run.indices.clone(), tail);
    Ok(Replay {
        trace: builder.build_trace(property.copied(), &run, failed_action.as_ref(), ending),
        svg: Diagram::of(&builder.inspector, &builder.presenter, &run, tail).to_svg(&title),
        itf: convert_to_itf(&builder.presenter.formatter, &run, tail, &violated),
        explanations: violated.iter().map(|&it| builder.presenter.explain_violation(&run, tail, it)).collect(),
        failure: evaluation.err(),
        title,
        violated,
        site,
    })
}
