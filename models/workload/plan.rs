//! Resolves the settings of a simulation: to the user's value, a default, or a draw from the seed.
//!
//! A saved simulation is only its settings, so the order and number of the draws are part of the trace format.

use super::settings::{Probability, Simulation, SimulationError};
use fastrand::Rng;
use rpstar_properties::History;
use rpstar_protocol::Protocol;
use std::ops::RangeInclusive;

/// The most stored records of a run. Each takes about 200 bytes.
pub const MAX_KEYS: u32 = 20_000_000;
const MAX_CLIENTS: u32 = 1024;
const MAX_INJECTED_FAULTS: u32 = 100_000;
/// Larger runs would be too slow with tight limits.
const MAX_KEYS_WITH_TIGHT_LIMITS: u32 = 1000;

/// The probability of each fault, per message or timer.
#[derive(Clone, Copy, Default, PartialEq)]
#[allow(missing_docs, reason = "each is named as in `Simulation`")]
pub struct NetworkFaultRates {
    pub loss: Probability,
    pub duplication: Probability,
    pub delay: Probability,
    pub early_timers: Probability,
}

/// The faults of a run.
#[derive(Clone, Copy)]
pub struct FaultPlan {
    pub(crate) rates: NetworkFaultRates,
    pub(crate) partitions: u32,
    pub(crate) crashes: u32,
    pub(crate) lost_disks: u32,
    is_random: bool,
}

impl FaultPlan {
    /// Whether the run has a fault phase, with requests of every kind.
    pub fn has_faults(&self) -> bool {
        self.is_random
            || self.rates != NetworkFaultRates::default()
            || self.partitions + self.crashes + self.lost_disks > 0
    }
}

/// The size of a run.
#[derive(Clone, Copy)]
pub struct SystemSize {
    /// The keys to insert, or the initial entries.
    pub keys: u32,
    /// The clients, each with one request in flight.
    pub clients: u32,
    /// The requests over which the partitions, crashes and disk losses are distributed.
    pub requests: u64,
}

/// The initial state of a simulation.
pub struct Plan<P: Protocol> {
    /// The machines' configuration.
    pub config: P::Config,
    /// Each server's initial store.
    pub stores: Vec<P::Store>,
    /// The initial history.
    pub history: History,
    /// The size.
    pub size: SystemSize,
    /// The faults.
    pub faults: FaultPlan,
    /// The generator, after the draws of planning.
    pub rng: Rng,
}

/// Resolves one setting after another.
pub struct SettingResolver<'a> {
    /// The generator, seeded with the simulation's seed.
    pub rng: Rng,
    settings: &'a Simulation,
}

impl<'a> SettingResolver<'a> {
    /// A resolver that has made no draw.
    pub fn new(settings: &'a Simulation) -> Self {
        Self { rng: Rng::with_seed(settings.seed), settings }
    }

    /// The value of `flag`: `given`, else a draw from `random` under `--random-faults`, else `default`.
    ///
    /// It always draws, so that giving one flag leaves the others as the seed had them.
    pub fn resolve_count(
        &mut self,
        flag: &'static str,
        given: Option<u32>,
        allowed: RangeInclusive<u32>,
        default: u32,
        random: RangeInclusive<u32>,
    ) -> Result<u32, SimulationError> {
        let (min, max) = allowed.into_inner();
        let drawn = self.rng.u32(random);
        let value = given.unwrap_or(if self.settings.random_faults { drawn } else { default }.clamp(min, max));
        (min..=max).contains(&value).then_some(value).ok_or(SimulationError::OutOfRange { flag, value, min, max })
    }

    /// Consumes the draw of a setting that only another family has.
    pub fn skip_setting(&mut self) {
        self.rng.u32(..);
    }

    /// The value of `--clients`.
    pub fn resolve_clients(&mut self) -> Result<u32, SimulationError> {
        self.resolve_count("clients", self.settings.clients, 1..=MAX_CLIENTS, 1, 1..=5)
    }

    /// The values of all fault flags.
    pub fn resolve_faults(&mut self, max_lost_disks: u32) -> Result<FaultPlan, SimulationError> {
        let settings = self.settings;
        Ok(FaultPlan {
            rates: NetworkFaultRates {
                loss: self.resolve_rate(settings.loss, 25),
                duplication: self.resolve_rate(settings.duplication, 25),
                delay: self.resolve_rate(settings.delay, 40),
                early_timers: self.resolve_rate(settings.early_timers, 100),
            },
            partitions: self.resolve_fault_count("partitions", settings.partitions, MAX_INJECTED_FAULTS)?,
            crashes: self.resolve_fault_count("crashes", settings.crashes, MAX_INJECTED_FAULTS)?,
            lost_disks: self.resolve_fault_count("lost-disks", settings.lost_disks, max_lost_disks)?,
            is_random: settings.random_faults,
        })
    }

    /// Under `--random-faults`, sets `limit` to a draw from `tight` in half of the small runs, so that it is reached.
    pub fn tighten_limit(&mut self, key_count: u32, limit: &mut usize, tight: RangeInclusive<u32>) {
        if self.settings.random_faults && key_count <= MAX_KEYS_WITH_TIGHT_LIMITS && self.rng.bool() {
            *limit = self.rng.u32(tight) as usize;
        }
    }

    /// A third of the runs lack each kind of fault, so that no kind masks another.
    fn draw_is_enabled(&mut self) -> bool {
        self.rng.u8(..3) > 0 && self.settings.random_faults
    }

    fn resolve_rate(&mut self, given: Option<Probability>, max_percent: u32) -> Probability {
        let percent = self.rng.u32(1..=max_percent) * u32::from(self.draw_is_enabled());
        given.unwrap_or(Probability::from_percent(percent))
    }

    fn resolve_fault_count(
        &mut self,
        flag: &'static str,
        given: Option<u32>,
        max: u32,
    ) -> Result<u32, SimulationError> {
        let is_enabled = self.draw_is_enabled() || given.is_some();
        Ok(self.resolve_count(flag, given, 0..=max, 0, 1..=20)? * u32::from(is_enabled))
    }
}
