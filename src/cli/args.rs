//! The flags that several commands share.

use clap::value_parser;
use rpstar_checker::Limits;
use rpstar_models::{CheckOptions, Named};
use rpstar_protocol::{Safeguard, Safeguards};
use std::path::PathBuf;
use std::time::Duration;

/// With no `--max-states`, a search that has found a violation looks for more in this many states.
const STATES_ONCE_VIOLATED: u64 = 1_000_000;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct TraceArgs {
    /// The directory for counterexamples
    #[arg(long = "traces", value_name = "DIR", default_value = "rpstar-traces")]
    pub directory: PathBuf,
}

#[derive(clap::Args)]
pub struct SafeguardArgs {
    /// Disable a safeguard; may be repeated
    #[arg(long, value_name = "SAFEGUARD", value_parser = Safeguard::from_name, value_delimiter = ',')]
    without: Vec<Safeguard>,
    /// Disable every safeguard
    #[arg(long)]
    as_published: bool,
}

impl SafeguardArgs {
    pub fn to_safeguards(&self) -> Safeguards {
        let initial = if self.as_published { Safeguards::NONE } else { Safeguards::ALL };
        self.without.iter().copied().fold(initial, Safeguards::without)
    }
}

#[derive(clap::Args)]
pub struct PropertyArgs {
    /// Check only this property, or this invariant of a scenario file; may be repeated
    #[arg(long = "property", value_name = "NAME", value_delimiter = ',')]
    pub property_names: Vec<String>,
}

#[derive(clap::Args)]
pub struct ThreadArgs {
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl ThreadArgs {
    pub fn to_count(&self) -> Option<usize> {
        self.threads.map(usize::from)
    }
}

#[derive(clap::Args)]
pub struct SearchLimitArgs {
    #[command(flatten)]
    threads: ThreadArgs,
    /// Stop a scenario after this many states
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_states: Option<u64>,
    /// Stop a scenario once every run of this many steps is checked
    #[arg(long, value_name = "N")]
    max_depth: Option<usize>,
    /// Stop a scenario after this time, such as 30s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
    /// Stop at this much memory, such as 4GiB [default: 3/4 of what is available]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    max_memory: Option<u64>,
}

impl SearchLimitArgs {
    pub fn to_options(&self) -> CheckOptions {
        let states_once_violated = self.max_states.is_none().then_some(STATES_ONCE_VIOLATED);
        let limits = Limits {
            states: self.max_states,
            depth: self.max_depth,
            time: self.max_time,
            memory: self.max_memory,
            states_once_violated,
        };
        CheckOptions { threads: self.threads.to_count(), limits, ..CheckOptions::default() }
    }
}
