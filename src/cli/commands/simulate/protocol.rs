//! `rpstar simulate --protocol`.

use super::args::{Args, format_command};
use super::seeds::{FailedSeeds, Output, SeedResult, run_seeds};
use crate::error::Error;
use crate::exit::Exit;
use crate::output::progress;
use crate::output::steps::{format_simulation_violation, write_explanation, write_steps};
use crate::output::traces::{self, TraceWriter};
use crate::registry::get_registry;
use crate::style::SUCCESS_STYLE;
use indicatif::HumanCount;
use rpstar_models::simulator::{FaultCounts, SimulationReport, Violation};
use rpstar_protocol::ProtocolName;
use serde_json::{Value, json};
use std::io::{self, Write};

pub fn run(protocol: ProtocolName, args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let safeguards = args.safeguards.to_safeguards();
    let simulate = |seed| get_registry().run_simulation(&args.to_settings(protocol, seed), safeguards);
    let mut output = Output::default();
    output.json.extend([("protocol".into(), json!(protocol)), ("seed".into(), json!(args.seed))]);
    let mut violations = Vec::new();
    if let Some(seed_count) = args.seeds {
        let run_seed = |seed| {
            Ok(match simulate(seed)? {
                Ok(report) => SeedResult { steps: report.steps, failure: None },
                Err(violation) => SeedResult { steps: violation.step(), failure: Some(Some(violation.property())) },
            })
        };
        for failure in run_seeds(args.seed, seed_count, &run_seed, &mut output)? {
            violations.extend(simulate(failure.first_seed)?.err().map(|violation| (failure, violation)));
        }
    } else {
        match progress::run_with_spinner("simulating", || simulate(args.seed))? {
            Ok(report) => {
                let verdict = format!("{SUCCESS_STYLE}no property was violated{SUCCESS_STYLE:#}");
                writeln!(output.text, "{protocol}, seed {}: {verdict}", args.seed)?;
                write_report(&report, &mut output.text)?;
                output.json.extend(json!(report).as_object().cloned().unwrap_or_default());
            }
            Err(violation) => violations.push((FailedSeeds { first_seed: args.seed, count: 1 }, violation)),
        }
    }
    let mut trace_writer = TraceWriter::new(&args.traces.directory);
    let mut failures = Vec::new();
    for (failure, violation) in violations {
        let command = format_command(&args.to_settings(protocol, failure.first_seed), safeguards);
        failures.push(report_failure(args, &failure, violation, &command, &mut trace_writer, &mut output.text)?);
    }
    output.finish(failures, args.format.json, out)
}

/// Writes the failure to `text`, and returns it as JSON.
fn report_failure(
    args: &Args,
    failure: &FailedSeeds,
    mut violation: Violation,
    command: &str,
    trace_writer: &mut TraceWriter,
    text: &mut Vec<u8>,
) -> io::Result<Value> {
    let trace = progress::run_with_spinner("locating the step that causes it", || violation.locate_cause());
    let file = trace_writer.save_trace(&trace);
    writeln!(text, "{}: {}", failure.format_heading(), format_simulation_violation(&violation))?;
    if args.seeds.is_none() {
        write_steps(&trace, text)?;
    }
    write_explanation(trace.explanation.as_deref(), text)?;
    writeln!(text, "    $ {command}")?;
    file.iter().try_for_each(|file| writeln!(text, "    $ {}", traces::format_command("replay", file)))?;
    Ok(json!({
        "seed": failure.first_seed,
        "seeds": failure.count,
        "property": violation.property().name(),
        "key": violation.details().key.as_ref().map(ToString::to_string),
        "step": violation.step(),
        "explanation": trace.explanation,
        "command": command,
        "trace": file.map(|file| file.to_string_lossy().into_owned()),
    }))
}

fn write_report(report: &SimulationReport, out: &mut dyn Write) -> io::Result<()> {
    let SimulationReport { virtual_seconds: seconds, measurements, faults, .. } = report;
    let [keys, servers, requests, steps] =
        [report.keys.into(), report.servers.into(), report.requests, report.steps].map(HumanCount);
    writeln!(out, "  {keys} keys, {servers} servers, {requests} requests, {steps} steps in {seconds:.1} virtual s")?;
    write!(out, "  messages: {:.3} for an insert, ", measurements.messages_per_insert)?;
    writeln!(out, "{:.3} for a search", measurements.messages_per_search)?;
    measurements.summary.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
    let FaultCounts { lost, duplicated, delayed, early_timers, partitions, crashes, lost_disks } = faults;
    if *faults != FaultCounts::default() {
        write!(out, "  faults: {lost} messages lost, {duplicated} duplicated, {delayed} delayed; ")?;
        writeln!(
            out,
            "{early_timers} early timers, {partitions} partitions, {crashes} crashes, {lost_disks} lost disks"
        )?;
    }
    Ok(())
}
