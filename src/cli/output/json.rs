//! Results as JSON. Users script against these keys, so keys are added but never changed.

use super::scenario_result::ScenarioResult;
use rpstar_checker::{Cause, Ending};
use rpstar_models::{PropertyResult, Scenario, Trace};
use rpstar_properties::Property;
use rpstar_protocol::Safeguard;
use serde_json::{Map, Value, json};
use std::path::Path;

pub fn encode_check(results: &[ScenarioResult]) -> Value {
    json!({"scenarios": Vec::from_iter(results.iter().map(encode_scenario))})
}

fn encode_scenario(scenario: &ScenarioResult) -> Value {
    let check = &scenario.check;
    let find_file = |property| scenario.find_trace_file(property).map(|file| file.to_string_lossy());
    let encode_property = |result: &PropertyResult| {
        json!({
            "name": result.property.name(),
            "kind": result.property.kind().name(),
            "outcome": result.outcome.name(),
            "steps": result.trace.as_ref().map(|trace| trace.steps.len()),
            "trace": find_file(Some(result.property)),
            "shortest": result.trace.as_ref().map(|_| result.is_shortest),
            "explanation": result.trace.as_ref().map(|trace| &trace.explanation),
            "vacuous": result.vacuous,
        })
    };
    let handled = check.coverage.handled.iter().map(|&(kind, count)| (kind.to_owned(), count.into()));
    json!({
        "name": scenario.name,
        "outcome": check.verdict.name(),
        "states": check.states,
        "reductions": check.reductions.names(),
        "transitions": check.transitions,
        "depth": check.depth,
        "seconds": check.elapsed.as_secs_f64(),
        "properties": Vec::from_iter(check.properties.iter().map(encode_property)),
        "notes": check.notes,
        "coverage": {
            "handled": Map::from_iter(handled),
            "never_handled": Vec::from_iter(check.coverage.list_unhandled()),
            "unreached": Vec::from_iter(check.coverage.unreached.iter().map(|property| property.name())),
        },
        "limit": if let Ending::Cut(limit) = check.ending { Some(limit.to_string()) } else { None },
        "growing": check.growing.first().map(|(part, growth)| json!({"part": part, "values": growth.distinct})),
        "frontier": check.frontier.map(|frontier| json!({
            "exhaustive_depth": frontier.exhaustive_depth,
            "states": frontier.states,
            "growth_factor": frontier.growth_factor,
        })),
        "bounds": check.bounds,
        "excluded_states": check.excluded_states,
        "failure": check.failure.as_ref().map(|(cause, _)| json!({"cause": cause.to_string(), "trace": find_file(None)})),
    })
}

pub fn encode_list(scenarios: &[Scenario]) -> Value {
    let encode_scenario = |it: &Scenario| json!({"name": it.name, "description": it.description});
    let encode_property =
        |it: &Property| json!({"name": it.name(), "kind": it.kind().name(), "statement": it.statement()});
    let encode_safeguard = |it: &Safeguard| json!({"name": it.name(), "summary": it.summary()});
    json!({
        "scenarios": Vec::from_iter(scenarios.iter().map(encode_scenario)),
        "properties": Vec::from_iter(Property::ALL.iter().map(encode_property)),
        "safeguards": Vec::from_iter(Safeguard::ALL.iter().map(encode_safeguard)),
    })
}

pub fn encode_finding(safeguard: Safeguard, trace: Option<&Trace>, file: Option<&Path>) -> Value {
    json!({
        "safeguard": safeguard.name(),
        "scenario": trace.map(|trace| &trace.scenario),
        "property": trace.map(|trace| &trace.property),
        "explanation": trace.map(|trace| &trace.explanation),
        "steps": trace.map(|trace| trace.steps.len()),
        "trace": file.map(Path::to_string_lossy),
    })
}

pub fn encode_replay(violated: &[Property], failure: Option<&Cause>, trace: Option<&Trace>) -> Value {
    json!({
        "outcome": if violated.is_empty() && failure.is_none() { "holds" } else { "violated" },
        "violated": Vec::from_iter(violated.iter().map(|property| property.name())),
        "explanation": trace.map(|trace| &trace.explanation),
        "failure": failure.map(ToString::to_string),
        "trace": trace,
    })
}
