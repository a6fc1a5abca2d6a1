//! `rpstar explore`.

use crate::args::{PropertyArgs, SafeguardArgs, SearchLimitArgs};
use crate::error::Error;
use crate::exit::Exit;
use crate::output::progress;
use crate::registry::get_registry;
use crate::selection::{select_one_scenario, select_properties};
use rpstar_checker::Explorer;
use rpstar_models::{CheckOptions, Trace};
use std::io::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in name, a .toml file, or a .json trace
    #[arg(value_name = "SCENARIO|TRACE")]
    target: PathBuf,
    #[command(flatten)]
    safeguards: SafeguardArgs,
    #[command(flatten)]
    properties: PropertyArgs,
    /// The port on 127.0.0.1; 0 is any free one
    #[arg(long, value_name = "N", default_value_t = 0)]
    port: u16,
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    limits: SearchLimitArgs,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let mut options = CheckOptions { safeguards: args.safeguards.to_safeguards(), ..args.limits.to_options() };
    let flags = Vec::from_iter(args.properties.property_names.iter().map(|name| format!("--property {name}")));
    let filter = (!flags.is_empty()).then(|| flags.join(" "));
    let create_error = |source| Error::Serving { port: args.port, source };
    let explorer = Explorer::bind(args.port).map_err(create_error)?;
    let site = if args.target.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        let create_error = |source| Error::Trace { file: args.target.clone(), source };
        let trace = Trace::read(&args.target).map_err(create_error)?;
        let scenario = get_registry().parse_trace_scenario(&trace).map_err(create_error)?;
        select_properties(std::slice::from_ref(&scenario), &args.properties, &mut options)?;
        scenario.replay_trace(&trace, &options).map_err(create_error)?.site
    } else {
        let scenario = select_one_scenario(&args.target, &args.properties, &mut options)?;
        progress::run_with_search_progress(&scenario.name, &options, |options| {
            let site = scenario.create_site(options);
            site.search();
            site
        })
    };
    writeln!(out, "{}", explorer.url())?;
    // The address is already printed, so neither a failure to write the hint nor a missing browser matters.
    let _ = writeln!(std::io::stderr(), "Serving the Explorer; Ctrl-C stops it.");
    if !args.no_open {
        let _ = open::that_detached(explorer.url());
    }
    Err(create_error(explorer.serve(site.with_property_filter(filter))))
}
