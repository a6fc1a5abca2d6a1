//! The state of a simulation: servers and clients on one virtual network, under a monitor.

use super::event_queue::{EventId, EventQueue};
use super::failure_slice::FailureSlice;
use super::network::Network;
use crate::family::{Family, Monitor};
use crate::workload::{Counters, FaultPlan, Simulation, SystemSize, VirtualTime};
use fastrand::Rng;
use rpstar_protocol::{Address, ClientId, Effects, Operation, RequestId, ServerId};
use std::ops::RangeInclusive;

/// Invariant checks in addition to the monitor's: every `interval` steps within `steps`.
#[derive(Clone)]
pub struct ExtraChecks {
    pub steps: RangeInclusive<u64>,
    pub interval: u64,
}

impl ExtraChecks {
    pub fn is_due(&self, step: u64) -> bool {
        self.steps.contains(&step)
            && (step == *self.steps.start() || (self.steps.end() - step).is_multiple_of(self.interval))
    }
}

/// What a repeated run observes. It does not affect the schedule.
#[derive(Default)]
pub struct TraceFilter {
    pub extra_checks: Option<ExtraChecks>,
    pub slice: Option<FailureSlice>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InjectedFault {
    Partition,
    Crash,
    LostDisk,
}

pub enum SimulationEvent<F: Family> {
    /// With no recipient, it is a multicast.
    Arrival {
        from: Address,
        to: Option<Address>,
        message: F::Message,
    },
    Timer(Address, F::Timer),
    ClientReady(ClientId),
    Fault(InjectedFault),
    Restart(ServerId),
}

pub struct SimulatedClient<F: Family> {
    pub machine: F::Client,
    /// The machine as it was at the last invariant check.
    pub last_checked: F::Client,
    pub open_request: Option<(RequestId, Operation)>,
}

pub struct Simulator<'a, F: Family> {
    pub config: F::Config,
    pub settings: &'a Simulation,
    pub size: SystemSize,
    pub faults: FaultPlan,
    pub counters: Counters,
    pub rng: Rng,
    /// The longest delay between two requests of a client.
    pub think_time: VirtualTime,
    pub filter: &'a mut TraceFilter,
    pub servers: Vec<F::Server>,
    pub is_down: Vec<bool>,
    pub clients: Vec<SimulatedClient<F>>,
    pub network: Network,
    pub queue: EventQueue<SimulationEvent<F>>,
    /// The event of each running timer. Any other timer event is stale.
    pub timers: foldhash::HashMap<(Address, F::Timer), EventId>,
    /// Each fault with the index of the request that triggers it, in descending order.
    pub pending_faults: Vec<(u64, InjectedFault)>,
    pub last_changed_server: ServerId,
    pub have_faults_ended: bool,
    pub monitor: Monitor,
    pub last_check_step: u64,
    /// The effects of the current step. The buffer is reused.
    pub effects: Effects<F>,
}
