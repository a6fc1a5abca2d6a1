//! Traces as text.

use crate::output::traces::format_command;
use crate::style::{BOLD_STYLE, DIM_STYLE, ERROR_STYLE};
use indicatif::HumanCount;
use rpstar_models::simulator::Violation;
use rpstar_models::{Trace, TraceEnding};
use rpstar_properties::Kind;
use std::io::{Result, Write};
use std::path::Path;

pub fn write_steps(trace: &Trace, out: &mut dyn Write) -> Result<()> {
    trace.start.iter().try_for_each(|line| writeln!(out, "         {DIM_STYLE}{line}{DIM_STYLE:#}"))?;
    for (index, step) in trace.steps.iter().enumerate() {
        if trace.ending == (TraceEnding::Cycle { start: index }) {
            writeln!(out, "    {BOLD_STYLE}from here on, for ever:{BOLD_STYLE:#}")?;
        }
        let number = if trace.simulation.is_some() { step.action } else { index + 1 };
        writeln!(out, "    {number:>3}. {}", step.text)?;
        step.results.iter().try_for_each(|line| writeln!(out, "           {DIM_STYLE}{line}{DIM_STYLE:#}"))?;
    }
    match trace.ending {
        TraceEnding::DeadEnd => writeln!(out, "    {BOLD_STYLE}Nothing more has to happen.{BOLD_STYLE:#}"),
        TraceEnding::Cycle { start } => {
            writeln!(out, "    {BOLD_STYLE}Steps {} to {} repeat for ever.{BOLD_STYLE:#}", start + 1, trace.steps.len())
        }
        TraceEnding::Unsafe | TraceEnding::Failure => Ok(()),
    }
}

pub fn write_explanation(explanation: Option<&str>, out: &mut dyn Write) -> Result<()> {
    explanation.map_or(Ok(()), |text| writeln!(out, "    {BOLD_STYLE}Cause:{BOLD_STYLE:#} {text}."))
}

/// Writes the commands that open a scenario's saved trace.
pub fn write_trace_commands(file: Option<&Path>, out: &mut dyn Write) -> Result<()> {
    let Some(file) = file else { return Ok(()) };
    ["explore", "replay"]
        .into_iter()
        .try_for_each(|subcommand| writeln!(out, "    $ {}", format_command(subcommand, file)))
}

pub fn format_simulation_violation(violation: &Violation) -> String {
    let property = violation.property();
    let key = violation.details().key.as_ref().map_or_else(String::new, |key| format!(" for `{key}`"));
    let time = if property.kind() == Kind::Liveness { "long after the faults, at" } else { "at" };
    let name = format!("{ERROR_STYLE}{}{ERROR_STYLE:#}", property.name());
    format!("{name} is violated{key} {time} step {}: {}", HumanCount(violation.step()), property.statement())
}
