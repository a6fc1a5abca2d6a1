//! `rpstar simulate SCENARIO`.

use super::args::Args;
use super::seeds::{FailedSeeds, Output, SeedResult, run_seeds};
use crate::error::Error;
use crate::exit::Exit;
use crate::output::progress;
use crate::output::steps::{write_explanation, write_steps, write_trace_commands};
use crate::output::traces::TraceWriter;
use crate::selection::select_one_scenario;
use crate::style::ERROR_STYLE;
use indicatif::HumanCount;
use rpstar_models::sampling::{SampleOutcome, ScheduleSampler};
use rpstar_models::{CheckOptions, escape_text};
use rpstar_properties::Kind;
use serde_json::{Value, json};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

const DEFAULT_SEED_COUNT: u64 = 1000;

pub fn run(target: &Path, args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let mut options = CheckOptions { safeguards: args.safeguards.to_safeguards(), ..CheckOptions::default() };
    let scenario = select_one_scenario(target, &args.properties, &mut options)?;
    if let Some(&property) = options.properties.iter().find(|property| property.kind() == Kind::Reachability) {
        return Err(Error::NotSimulated(property));
    }
    let sampler = scenario.create_sampler(&options, args.max_steps as usize).map_err(Error::Search)?;
    let truncated = AtomicU64::new(0);
    let run_seed = |seed| {
        let result = sampler.run_seed(seed);
        truncated.fetch_add((result.outcome == SampleOutcome::Truncated).into(), Ordering::Relaxed);
        let failure = match result.outcome {
            SampleOutcome::Passed | SampleOutcome::Truncated => None,
            SampleOutcome::Violated(property) => Some(Some(property)),
            SampleOutcome::Failed => Some(None),
        };
        Ok(SeedResult { steps: result.steps as u64, failure })
    };
    let mut output = Output::default();
    output.json.extend([("scenario".into(), json!(scenario.name)), ("seed".into(), json!(args.seed))]);
    write!(output.text, "{}: ", escape_text(&scenario.format_title(options.safeguards)))?;
    let failures = run_seeds(args.seed, args.seeds.unwrap_or(DEFAULT_SEED_COUNT), &run_seed, &mut output)?;
    let truncated = truncated.into_inner();
    output.json.insert("truncated".into(), truncated.into());
    if truncated > 0 {
        let count = HumanCount(truncated);
        writeln!(output.text, "  {count} runs reached `--max-steps`, so only their safety was checked.")?;
    }
    let mut trace_writer = TraceWriter::new(&args.traces.directory);
    let failures = failures.iter().map(|it| report_failure(&*sampler, it, &mut trace_writer, &mut output.text));
    let failures = failures.collect::<io::Result<_>>()?;
    output.finish(failures, args.format.json, out)
}

/// Writes the failure to `text`, and returns it as JSON.
fn report_failure(
    sampler: &dyn ScheduleSampler,
    failure: &FailedSeeds,
    trace_writer: &mut TraceWriter,
    text: &mut Vec<u8>,
) -> io::Result<Value> {
    let minimized = progress::run_with_spinner("minimising the trace", || sampler.minimize_seed(failure.first_seed));
    let (trace, cause) = minimized.expect("a seed that has failed fails again");
    let cause = cause.map(|cause| cause.to_string());
    let file = trace_writer.save_trace(&trace);
    let verdict = match &trace.property {
        Some(name) => format!("{ERROR_STYLE}{name}{ERROR_STYLE:#} is violated in {} steps", trace.steps.len()),
        None => format!("{ERROR_STYLE}failed{ERROR_STYLE:#}: {}", escape_text(cause.as_deref().unwrap_or_default())),
    };
    writeln!(text, "\n{}: {verdict}", failure.format_heading())?;
    write_steps(&trace, text)?;
    write_explanation(trace.explanation.as_deref(), text)?;
    write_trace_commands(file.as_deref(), text)?;
    Ok(json!({
        "seed": failure.first_seed,
        "seeds": failure.count,
        "property": trace.property,
        "steps": trace.steps.len(),
        "explanation": trace.explanation,
        "failure": cause,
        "trace": file.as_deref().map(Path::to_string_lossy),
    }))
}
