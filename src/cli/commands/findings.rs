//! `rpstar findings`.

use crate::args::{Format, SearchLimitArgs, TraceArgs};
use crate::error::Error;
use crate::exit::Exit;
use crate::output::steps::write_explanation;
use crate::output::traces::{self, TraceWriter};
use crate::output::{json, progress};
use crate::style::{BOLD_STYLE, DIM_STYLE, ERROR_STYLE};
use rpstar_models::{Scenario, Trace, Verdict, find_shortest_counterexample};
use rpstar_protocol::Safeguard;
use std::io::{self, Write};
use std::path::Path;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    limits: SearchLimitArgs,
    #[command(flatten)]
    traces: TraceArgs,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let scenarios = Scenario::load_standard_suite();
    let options = args.limits.to_options();
    let mut trace_writer = TraceWriter::new(&args.traces.directory);
    let mut findings = Vec::new();
    let mut verdicts_without_trace = Vec::new();
    for &safeguard in Safeguard::ALL {
        let result = progress::run_with_search_progress(safeguard.name(), &options, |options| {
            find_shortest_counterexample(safeguard, &scenarios, options)
        });
        let file = result.as_ref().ok().and_then(|trace| trace_writer.save_trace(trace));
        findings.push(json::encode_finding(safeguard, result.as_ref().ok(), file.as_deref()));
        verdicts_without_trace.extend(result.as_ref().err());
        if !args.format.json {
            write_finding(safeguard, &result, file.as_deref(), out)?;
        }
    }
    if args.format.json {
        writeln!(out, "{:#}", serde_json::json!({"findings": findings}))?;
    }
    Ok(match &verdicts_without_trace[..] {
        [] => Exit::Done,
        verdicts if verdicts.iter().all(|&verdict: &Verdict| verdict == Verdict::Incomplete) => Exit::NoAnswer,
        _ => Exit::Violated,
    })
}

fn write_finding(
    safeguard: Safeguard,
    result: &Result<Trace, Verdict>,
    file: Option<&Path>,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{BOLD_STYLE}{}{BOLD_STYLE:#}: {}", safeguard.name(), safeguard.summary())?;
    match result {
        Ok(Trace { scenario, property, steps, explanation, .. }) => {
            let property = format!("{ERROR_STYLE}{}{ERROR_STYLE:#}", property.as_deref().unwrap_or_default());
            writeln!(out, "  Without it, {scenario} violates {property} in {} steps.", steps.len())?;
            write_explanation(explanation.as_deref(), out)?;
        }
        Err(verdict) => {
            writeln!(out, "  {ERROR_STYLE}No counterexample{ERROR_STYLE:#}: the search says {}.", verdict.name())?
        }
    }
    file.iter()
        .try_for_each(|file| writeln!(out, "  {DIM_STYLE}$ {}{DIM_STYLE:#}", traces::format_command("explore", file)))
}
