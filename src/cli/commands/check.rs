//! `rpstar check`.

use crate::args::{Format, PropertyArgs, SafeguardArgs, SearchLimitArgs, TraceArgs};
use crate::error::Error;
use crate::exit::Exit;
use crate::lookahead::Lookahead;
use crate::output::check_report::CheckReport;
use crate::output::traces::TraceWriter;
use crate::output::{ScenarioResult, json, progress};
use crate::processes::{self, DistributionArgs, Processes};
use crate::selection::select_scenarios;
use crate::signals;
use rpstar_checker::{Ending, Engine, Limit};
use rpstar_models::{CheckOptions, Scenario, Verdict};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in name, a prefix such as `rp-s` or `deep`, or a .toml file [default: the standard suite]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    safeguards: SafeguardArgs,
    #[command(flatten)]
    properties: PropertyArgs,
    /// Skip liveness
    #[arg(long)]
    safety_only: bool,
    /// Count every state, even those that cannot affect the verdicts
    #[arg(long)]
    no_reduce: bool,
    /// The checker; stateright's imply --safety-only
    #[arg(long, value_enum, default_value_t = EngineArg::Fast, ignore_case = true)]
    engine: EngineArg,
    #[command(flatten)]
    limits: SearchLimitArgs,
    #[command(flatten)]
    traces: TraceArgs,
    /// Save the search here periodically, and at a limit or Ctrl-C; the same command resumes from it
    #[arg(long, value_name = "DIR", conflicts_with_all = ["processes", "hosts"])]
    checkpoint: Option<PathBuf>,
    /// The time between checkpoints [default: 30s]
    #[arg(long, value_name = "TIME", requires = "checkpoint", value_parser = humantime::parse_duration)]
    checkpoint_every: Option<Duration>,
    #[command(flatten)]
    distribution: DistributionArgs,
    /// Show every property and counterexample, and the coverage
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EngineArg {
    Fast,
    StaterightBfs,
    StaterightDfs,
}

impl From<EngineArg> for Engine {
    fn from(engine: EngineArg) -> Self {
        match engine {
            EngineArg::Fast => Self::Fast,
            EngineArg::StaterightBfs => Self::StaterightBfs,
            EngineArg::StaterightDfs => Self::StaterightDfs,
        }
    }
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let engine = args.engine.into();
    let mut options = CheckOptions {
        engine,
        safeguards: args.safeguards.to_safeguards(),
        safety_only: args.safety_only || engine != Engine::Fast,
        no_reduce: args.no_reduce,
        checkpoint_interval: args.checkpoint_every,
        interrupt_flag: args.checkpoint.as_ref().map(|_| signals::register_interrupt_flag()).transpose()?,
        ..args.limits.to_options()
    };
    let scenarios = select_scenarios(&args.scenarios, &args.properties, &mut options)?;
    let processes = Processes::start(&args.distribution)?;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = options.threads.or(args.distribution.processes.map(|count| (cores / usize::from(count)).max(1)));
    let options = CheckOptions { threads, mesh: processes.mesh.clone(), ..options };
    if processes::is_worker() {
        scenarios.iter().for_each(|scenario| drop(scenario.check(&options)));
        return Ok(Exit::Done);
    }
    let results = check_scenarios(&scenarios, args, &options, out)?;
    Ok(match results.iter().map(|result| result.check.verdict).max() {
        Some(Verdict::Violated) => Exit::Violated,
        Some(Verdict::Incomplete) => Exit::NoAnswer,
        Some(Verdict::Verified) | None => Exit::Done,
    })
}

fn check_scenarios(
    scenarios: &[Scenario],
    args: &Args,
    options: &CheckOptions,
    out: &mut dyn Write,
) -> Result<Vec<ScenarioResult>, Error> {
    let mut report = CheckReport::new(scenarios, options, args.verbose, args.checkpoint.is_some());
    let mut trace_writer = TraceWriter::new(&args.traces.directory);
    let mut results = Vec::new();
    let mut lookahead = Lookahead::start(scenarios, options);
    for (index, scenario) in scenarios.iter().enumerate() {
        let checkpoint = args.checkpoint.as_ref().map(|directory| directory.join(format!("scenario-{}", index + 1)));
        let options = CheckOptions { checkpoint, ..options.clone() };
        let check = lookahead.take_result(index).unwrap_or_else(|| {
            progress::run_with_search_progress(&scenario.name, &options, |options| scenario.check(options))
        });
        if let Some((cause, _)) = check.failure.as_ref().filter(|(cause, _)| cause.is_setup_error()) {
            return Err(Error::Search(cause.clone()));
        }
        let violations = check.list_violated().filter_map(|it| Some((Some(it.property), it.trace.as_ref()?)));
        let failure = check.failure.iter().filter_map(|(_, trace)| Some((None, trace.as_ref()?)));
        let save_trace = |(property, trace)| Some((property, trace_writer.save_trace(trace)?));
        let trace_files = violations.chain(failure).filter_map(save_trace).collect();
        let is_aborted = matches!(check.ending, Ending::Cut(Limit::Interrupted | Limit::ProcessLost));
        let is_its_file =
            |path: &&PathBuf| !scenario.is_built_in && path.file_stem().is_some_and(|stem| *stem == *scenario.name);
        let argument = args
            .scenarios
            .iter()
            .find(is_its_file)
            .map_or_else(|| scenario.name.clone(), |path| path.display().to_string());
        let result = ScenarioResult { name: scenario.name.clone(), argument, check, trace_files };
        if !args.format.json {
            report.write_scenario(&result, out)?;
        }
        results.push(result);
        if is_aborted {
            break;
        }
    }
    if args.format.json {
        writeln!(out, "{:#}", json::encode_check(&results))
    } else {
        report.write_summary(&results, out)
    }?;
    Ok(results)
}
