//! `rpstar scan`.

use super::shared::{ClientArgs, JsonRecord, parse_key, print_unstyled};
use crate::error::Error;
use crate::exit::Exit;
use rpstar_runtime::{Bound, Range, RequestError, Termination};
use std::ffi::OsString;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// Begin after this key
    #[arg(long, value_name = "KEY")]
    after: Option<OsString>,
    /// End with this key
    #[arg(long, value_name = "KEY")]
    through: Option<OsString>,
    /// Only the keys with this prefix
    #[arg(long, value_name = "P")]
    prefix: Option<OsString>,
    /// Only the first N records
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// A probabilistic scan ends on a timeout, and may miss keys
    #[arg(long, value_enum, default_value_t = TerminationArg::Deterministic, ignore_case = true)]
    termination: TerminationArg,
    /// The time without a reply that ends a probabilistic scan
    #[arg(long, value_name = "TIME", default_value = "50ms", value_parser = humantime::parse_duration)]
    quiet: Duration,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TerminationArg {
    Deterministic,
    Probabilistic,
}

fn parse_range(args: &Args) -> Result<Range, RequestError> {
    let parse_bound = |argument: &Option<OsString>, default| {
        argument.as_deref().map_or(Ok(default), |key| parse_key(key).map(Bound::Key))
    };
    let range = Range { low: parse_bound(&args.after, Bound::Bottom)?, high: parse_bound(&args.through, Bound::Top)? };
    let prefix = parse_key(args.prefix.as_deref().unwrap_or_default())?;
    Ok(range.intersection(&Range::with_prefix(prefix.bytes())).unwrap_or(Range { low: Bound::Top, high: Bound::Top }))
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let range = parse_range(args)?;
    let termination = match args.termination {
        TerminationArg::Deterministic => Termination::Deterministic,
        TerminationArg::Probabilistic => Termination::Probabilistic,
    };
    let mut client = args.client.connect()?;
    client.set_quiet(args.quiet);
    print_unstyled(|out| {
        for record in client.scan(range, termination)?.take(args.limit.unwrap_or(usize::MAX)) {
            let (key, value) = record?;
            if args.client.format.json {
                JsonRecord::new(&key, Some(&value)).write_line(out)?;
            } else {
                writeln!(out, "{key}\t{value}")?;
            }
        }
        Ok(())
    })?;
    Ok(Exit::Done)
}
