//! `rpstar replay`.

use crate::error::Error;
use crate::exit::Exit;
use crate::output::json;
use crate::output::steps::{format_simulation_violation, write_explanation, write_steps};
use crate::registry::get_registry;
use crate::style::{BOLD_STYLE, ERROR_STYLE, SUCCESS_STYLE};
use rpstar_models::simulator::Violation;
use rpstar_models::{CheckOptions, Replay, Trace, TraceError, escape_text};
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `check`, `findings` or `simulate` saved
    trace: PathBuf,
    /// ITF is the Informal Trace Format of Quint and Apalache
    #[arg(long, value_enum, default_value_t = OutputFormat::Text, ignore_case = true)]
    format: OutputFormat,
    /// Print JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OutputFormat {
    Text,
    Svg,
    Itf,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let registry = get_registry();
    let create_error = |source: TraceError| Error::Trace { file: args.trace.clone(), source };
    let trace = Trace::read(&args.trace).map_err(create_error)?;
    if let (Some(settings), OutputFormat::Text) = (&trace.simulation, args.format) {
        let safeguards = trace.get_safeguards().map_err(|error| create_error(error.into()))?;
        let result = registry.run_simulation(settings, safeguards).map_err(|error| create_error(error.into()))?;
        return Ok(write_simulation(result.err(), args.json, out)?);
    }
    let replay = registry.replay_trace(&trace, &CheckOptions::default()).map_err(create_error)?;
    let is_violated = !replay.violated.is_empty() || replay.failure.is_some();
    match args.format {
        _ if args.json => {
            writeln!(out, "{:#}", json::encode_replay(&replay.violated, replay.failure.as_ref(), Some(&replay.trace)))?
        }
        OutputFormat::Svg => write!(out, "{}", replay.svg)?,
        OutputFormat::Itf => writeln!(out, "{:#}", replay.itf)?,
        OutputFormat::Text => write_replay(&replay, out)?,
    }
    Ok(if is_violated { Exit::Violated } else { Exit::Done })
}

fn write_replay(replay: &Replay, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{BOLD_STYLE}{}{BOLD_STYLE:#}", replay.title)?;
    write_steps(&replay.trace, out)?;
    for (property, explanation) in replay.violated.iter().zip(&replay.explanations) {
        writeln!(out, "{ERROR_STYLE}{}{ERROR_STYLE:#} is violated: {}", property.name(), property.statement())?;
        write_explanation(Some(explanation), out)?;
    }
    match &replay.failure {
        Some(cause) => writeln!(out, "{ERROR_STYLE}failed{ERROR_STYLE:#}: {}", escape_text(&cause.to_string())),
        None if replay.violated.is_empty() => {
            writeln!(out, "{SUCCESS_STYLE}The steps run, and no longer violate anything.{SUCCESS_STYLE:#}")
        }
        None => Ok(()),
    }
}

fn write_simulation(mut violation: Option<Violation>, is_json: bool, out: &mut dyn Write) -> io::Result<Exit> {
    let trace = violation.as_mut().map(Violation::locate_cause);
    match violation.as_ref().zip(trace.as_ref()) {
        _ if is_json => {
            let violated = violation.as_ref().map(Violation::property);
            writeln!(out, "{:#}", json::encode_replay(violated.as_slice(), None, trace.as_ref()))?;
        }
        Some((violation, trace)) => {
            writeln!(out, "{}: the last relevant steps", trace.scenario)?;
            write_steps(trace, out)?;
            writeln!(out, "{}", format_simulation_violation(violation))?;
            write_explanation(trace.explanation.as_deref(), out)?;
        }
        None => writeln!(out, "{SUCCESS_STYLE}The simulation runs, and no longer violates anything.{SUCCESS_STYLE:#}")?,
    }
    Ok(if violation.is_some() { Exit::Violated } else { Exit::Done })
}
