//! The user's settings of a simulation.

use rpstar_protocol::ProtocolName;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// Keeps every sum of virtual times far from overflow.
const MAX_DURATION: Duration = Duration::from_secs(3650 * 24 * 3600);

/// Invalid settings of a simulation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum SimulationError {
    #[error("`--{flag}` must be from {min} to {max}, but is {value}")]
    OutOfRange { flag: &'static str, value: u32, min: u32, max: u32 },
    #[error("`--{flag}` must be at most 3650 days")]
    DurationTooLong { flag: &'static str },
    #[error("`--{flag}` is only for {protocol}")]
    WrongProtocol { flag: &'static str, protocol: &'static str },
    #[error("expected a probability from 0 to 1, such as 0.05, or a percentage")]
    InvalidProbability,
    #[error(transparent)]
    Name(#[from] crate::names::UnknownName),
    /// An error that one family defines.
    #[error(transparent)]
    Family(Box<dyn std::error::Error + Send + Sync>),
}

/// A probability, in millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probability(u32);

impl Probability {
    const ONE: u32 = 1_000_000;

    pub(crate) fn from_percent(percent: u32) -> Self {
        Self(percent * (Self::ONE / 100))
    }

    pub(crate) fn sample(self, rng: &mut fastrand::Rng) -> bool {
        self.0 > 0 && rng.u32(..Self::ONE) < self.0
    }
}

impl FromStr for Probability {
    type Err = SimulationError;

    fn from_str(text: &str) -> Result<Self, SimulationError> {
        let (number, scale) = text.trim().strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
        match number.trim().parse().map(|number: f64| number / scale) {
            Ok(value @ 0.0..=1.0) => Ok(Self((value * f64::from(Self::ONE)).round() as u32)),
            _ => Err(SimulationError::InvalidProbability),
        }
    }
}

impl fmt::Display for Probability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f64::from(self.0) / f64::from(Self::ONE)).fmt(f)
    }
}

/// One seeded run. A setting that is `None` has its default or, with `random_faults`, is drawn from the seed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Simulation {
    /// The protocol.
    pub protocol: ProtocolName,
    /// Determines the keys, the schedule and the faults.
    pub seed: u64,
    /// The run is small, and has its own mix of faults and of limits.
    pub random_faults: bool,
    /// The keys to insert into a file, or the entries that a table begins with.
    pub keys: Option<u32>,
    /// The servers. A file has as many as it may need.
    pub servers: Option<u32>,
    /// The clients, each with one request in flight.
    pub clients: Option<u32>,
    /// RP\*: the records at which a bucket splits.
    pub bucket_capacity: Option<u32>,
    /// RP\*S: the entries at which an index node splits.
    pub index_capacity: Option<u32>,
    /// RP\*: how long a client uses a ticket.
    pub ticket_life: Option<Duration>,
    /// RP\*: if set, probabilistic range queries that end after this silence are measured.
    pub quiet: Option<Duration>,
    /// The Moulinette's R.
    pub redundancy: Option<u32>,
    /// The Moulinette's n.
    pub sample: Option<u32>,
    /// The probability that a message is lost.
    pub loss: Option<Probability>,
    /// The probability that a message is duplicated.
    pub duplication: Option<Probability>,
    /// The probability that a message is delayed.
    pub delay: Option<Probability>,
    /// The probability that a timer fires early.
    pub early_timers: Option<Probability>,
    /// The number of temporary network partitions.
    pub partitions: Option<u32>,
    /// The number of temporary server crashes.
    pub crashes: Option<u32>,
    /// The number of CL disks that are lost and replaced.
    pub lost_disks: Option<u32>,
}

impl Simulation {
    /// The default run, which has no faults.
    pub fn new(protocol: ProtocolName, seed: u64) -> Self {
        Self {
            protocol,
            seed,
            random_faults: false,
            keys: None,
            servers: None,
            clients: None,
            bucket_capacity: None,
            index_capacity: None,
            ticket_life: None,
            quiet: None,
            redundancy: None,
            sample: None,
            loss: None,
            duplication: None,
            delay: None,
            early_timers: None,
            partitions: None,
            crashes: None,
            lost_disks: None,
        }
    }

    /// Each optional setting that is set: its flag, and its value as the command line takes it.
    pub fn list_flags(&self) -> Vec<(&'static str, String)> {
        let counts = [
            ("keys", self.keys),
            ("servers", self.servers),
            ("clients", self.clients),
            ("bucket-capacity", self.bucket_capacity),
            ("index-capacity", self.index_capacity),
            ("redundancy", self.redundancy),
            ("sample", self.sample),
            ("partitions", self.partitions),
            ("crashes", self.crashes),
            ("lost-disks", self.lost_disks),
        ];
        let rates = [
            ("loss", self.loss),
            ("duplication", self.duplication),
            ("delay", self.delay),
            ("early-timers", self.early_timers),
        ];
        let format_duration = |duration| humantime::format_duration(duration).to_string().replace(' ', "");
        let counts = counts.into_iter().filter_map(|(flag, value)| Some((flag, value?.to_string())));
        let rates = rates.into_iter().filter_map(|(flag, value)| Some((flag, value?.to_string())));
        counts.chain(rates).chain(self.list_durations().map(|(flag, value)| (flag, format_duration(value)))).collect()
    }

    fn list_durations(&self) -> impl Iterator<Item = (&'static str, Duration)> {
        let durations = [("ticket-life", self.ticket_life), ("quiet", self.quiet)];
        durations.into_iter().filter_map(|(flag, value)| Some((flag, value?)))
    }

    pub(crate) fn validate_durations(&self) -> Result<(), SimulationError> {
        let excessive = self.list_durations().find(|(_, duration)| *duration > MAX_DURATION);
        excessive.map_or(Ok(()), |(flag, _)| Err(SimulationError::DurationTooLong { flag }))
    }
}
