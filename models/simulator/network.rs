//! Samples message loss, duplication and latency, and the durations of timers.

use crate::workload::{NetworkFaultRates, VirtualTime};
use fastrand::Rng;
use rpstar_protocol::Address;
use std::hash::BuildHasher;

/// Latency exceeds t with probability (`MIN_LATENCY_MICROS` / t)², which gives a mean of 100 µs.
const MIN_LATENCY_MICROS: f64 = 50.0;
const MAX_LATENCY: VirtualTime = VirtualTime::from_millis(5);
const MAX_INJECTED_DELAY: VirtualTime = VirtualTime::from_millis(200);
/// If a broken protocol forwards messages in a cycle, duplicates would otherwise multiply without bound.
const MAX_IN_FLIGHT_FOR_DUPLICATION: usize = 10_000;

/// The number of injected faults of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[allow(missing_docs, reason = "each is named as in `Simulation`")]
pub struct FaultCounts {
    pub lost: u64,
    pub duplicated: u64,
    pub delayed: u64,
    pub early_timers: u64,
    pub partitions: u64,
    pub crashes: u64,
    pub lost_disks: u64,
}

#[derive(Clone, Copy)]
pub struct Partition {
    /// Seeds the hash that assigns each address to a side.
    pub seed: u64,
    pub end: VirtualTime,
}

#[derive(Default)]
pub struct Network {
    pub rates: NetworkFaultRates,
    pub partition: Option<Partition>,
    pub in_flight: usize,
    pub fault_counts: FaultCounts,
}

impl Network {
    pub fn is_reliable(&self) -> bool {
        self.rates == NetworkFaultRates::default() && self.partition.is_none()
    }

    /// Whether a message that is sent at `now` is lost.
    pub fn sample_loss(&mut self, from: Address, to: Address, now: VirtualTime, rng: &mut Rng) -> bool {
        let get_side = |seed, address| foldhash::quality::FixedState::with_seed(seed).hash_one(address) % 3 == 0;
        let is_partitioned =
            self.partition.is_some_and(|it| now < it.end && get_side(it.seed, from) != get_side(it.seed, to));
        let is_lost = is_partitioned || self.rates.loss.sample(rng);
        self.fault_counts.lost += u64::from(is_lost);
        is_lost
    }

    pub fn sample_duplication(&mut self, rng: &mut Rng) -> bool {
        let is_duplicated = self.rates.duplication.sample(rng) && self.in_flight < MAX_IN_FLIGHT_FOR_DUPLICATION;
        self.fault_counts.duplicated += u64::from(is_duplicated);
        is_duplicated
    }

    pub fn sample_latency(&mut self, rng: &mut Rng) -> VirtualTime {
        let latency = VirtualTime((MIN_LATENCY_MICROS / rng.f64().sqrt()) as u64).min(MAX_LATENCY);
        let is_delayed = self.rates.delay.sample(rng);
        self.fault_counts.delayed += u64::from(is_delayed);
        if is_delayed { latency + MAX_INJECTED_DELAY.sample_fraction(rng) } else { latency }
    }

    /// As on real nodes, jitter adds up to a quarter to `timeout`, so that timers do not fire in lockstep.
    pub fn sample_timeout(&mut self, timeout: VirtualTime, rng: &mut Rng) -> VirtualTime {
        let is_early = self.rates.early_timers.sample(rng);
        self.fault_counts.early_timers += u64::from(is_early);
        let sampled =
            if is_early { timeout.sample_fraction(rng) } else { timeout + VirtualTime(rng.u64(..=timeout.0 / 4)) };
        sampled + VirtualTime(1)
    }
}
