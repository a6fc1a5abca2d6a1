//! The flags of `rpstar simulate`, and their conversion to and from settings.

use crate::args::{Format, PropertyArgs, SafeguardArgs, ThreadArgs, TraceArgs};
use crate::output::traces;
use clap::value_parser;
use rpstar_models::format_safeguard_flags;
use rpstar_models::sampling::MAX_RANDOM_STEPS;
use rpstar_models::workload::{Probability, Simulation};
use rpstar_protocol::{ProtocolName, Safeguards};
use std::path::PathBuf;
use std::time::Duration;

/// The quiet period of `--termination probabilistic`, as for `rpstar scan`.
const DEFAULT_QUIET_PERIOD: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum TerminationArg {
    Probabilistic,
}

#[derive(clap::Args)]
pub struct Args {
    /// A built-in name or a .toml file, of which to run random schedules
    #[arg(value_name = "SCENARIO", required_unless_present = "protocol", conflicts_with = "protocol")]
    pub scenario: Option<PathBuf>,
    /// Simulate rp-n, rp-c, rp-s or moulinette at scale
    #[arg(long, value_name = "P", conflicts_with = "property_names", value_parser = rpstar_runtime::parse_protocol_name)]
    pub protocol: Option<ProtocolName>,
    /// Determines the keys, the schedule and the faults; with --seeds, the first
    #[arg(long, value_name = "S", default_value_t = 1)]
    pub seed: u64,
    /// Run N seeds in parallel [default with SCENARIO: 1000]; with --protocol, it implies --random-faults
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    pub seeds: Option<u64>,
    /// With SCENARIO: the most random steps of one run
    #[arg(long, value_name = "N", default_value_t = 1000, conflicts_with = "protocol", value_parser = value_parser!(u64).range(1..=MAX_RANDOM_STEPS as u64))]
    pub max_steps: u64,
    #[command(flatten)]
    pub properties: PropertyArgs,
    #[command(flatten)]
    pub safeguards: SafeguardArgs,
    #[command(flatten)]
    pub threads: ThreadArgs,
    #[command(flatten)]
    pub traces: TraceArgs,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    scale: ScaleArgs,
}

/// The flags that apply only with `--protocol`.
#[derive(clap::Args)]
#[group(conflicts_with = "scenario")]
#[command(next_help_heading = "With --protocol")]
struct ScaleArgs {
    /// The keys to insert [default: 100000], or the Moulinette's first entries [default: 10000]
    #[arg(long, value_name = "N")]
    keys: Option<u32>,
    /// [default: twice what a file may need, or 8 CLs]
    #[arg(long, value_name = "N")]
    servers: Option<u32>,
    /// Each has one request in flight [default: 1]
    #[arg(long, value_name = "N")]
    clients: Option<u32>,
    /// RP*: the records at which a bucket splits [default: a thousandth of the keys, and at least 100]
    #[arg(long, value_name = "B")]
    bucket_capacity: Option<u32>,
    /// RP*S: the entries at which an index node splits [default: 100]
    #[arg(long, value_name = "M")]
    index_capacity: Option<u32>,
    /// RP*: how long a client uses a ticket [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    ticket_life: Option<Duration>,
    /// RP*: also measure scans with this termination
    #[arg(long, value_enum, ignore_case = true)]
    termination: Option<TerminationArg>,
    /// RP*: the silence that ends such a scan; implies --termination probabilistic [default: 50ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    quiet: Option<Duration>,
    /// Moulinette: the copies of each entry [default: 2]
    #[arg(long, value_name = "R")]
    redundancy: Option<u32>,
    /// Moulinette: the CLs that a census lists at once [default: all]
    #[arg(long, value_name = "n")]
    sample: Option<u32>,
    /// Draw the faults, and small sizes, from the seed wherever no flag gives them
    #[arg(long, help_heading = "Faults, with --protocol")]
    random_faults: bool,
    /// The probability that a message is lost, such as 0.05 or 5%
    #[arg(long, value_name = "PROBABILITY", help_heading = "Faults, with --protocol")]
    loss: Option<Probability>,
    /// The probability that a message is duplicated
    #[arg(long, value_name = "PROBABILITY", help_heading = "Faults, with --protocol")]
    duplication: Option<Probability>,
    /// The probability that a message is delayed, by at most 200 ms
    #[arg(long, value_name = "PROBABILITY", help_heading = "Faults, with --protocol")]
    delay: Option<Probability>,
    /// The probability that a timer fires early
    #[arg(long, value_name = "PROBABILITY", help_heading = "Faults, with --protocol")]
    early_timers: Option<Probability>,
    /// The number of temporary network partitions
    #[arg(long, value_name = "N", help_heading = "Faults, with --protocol")]
    partitions: Option<u32>,
    /// The number of temporary server crashes
    #[arg(long, value_name = "N", help_heading = "Faults, with --protocol")]
    crashes: Option<u32>,
    /// Moulinette: the number of CL disks that are lost and replaced; fewer than R
    #[arg(long, value_name = "N", help_heading = "Faults, with --protocol")]
    lost_disks: Option<u32>,
}

impl Args {
    pub fn to_settings(&self, protocol: ProtocolName, seed: u64) -> Simulation {
        let scale = &self.scale;
        Simulation {
            protocol,
            seed,
            random_faults: scale.random_faults || self.seeds.is_some(),
            quiet: scale.quiet.or(scale.termination.map(|_| DEFAULT_QUIET_PERIOD)),
            keys: scale.keys,
            servers: scale.servers,
            clients: scale.clients,
            bucket_capacity: scale.bucket_capacity,
            index_capacity: scale.index_capacity,
            ticket_life: scale.ticket_life,
            redundancy: scale.redundancy,
            sample: scale.sample,
            loss: scale.loss,
            duplication: scale.duplication,
            delay: scale.delay,
            early_timers: scale.early_timers,
            partitions: scale.partitions,
            crashes: scale.crashes,
            lost_disks: scale.lost_disks,
        }
    }
}

/// The command line that runs one simulation.
pub fn format_command(settings: &Simulation, safeguards: Safeguards) -> String {
    let Simulation { protocol, seed, random_faults, .. } = settings;
    let mut words = vec![format!("{} simulate --protocol {protocol} --seed {seed}", traces::format_program())];
    words.extend(random_faults.then(|| "--random-faults".to_owned()));
    words.extend(settings.list_flags().into_iter().map(|(flag, value)| format!("--{flag} {value}")));
    [words, format_safeguard_flags(safeguards)].concat().join(" ")
}
