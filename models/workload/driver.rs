//! The simulator, as a family's workload controls it.

use super::plan::{FaultPlan, SystemSize};
use super::settings::Simulation;
use super::time::VirtualTime;
use rpstar_properties::{History, PropertyViolation};
use rpstar_protocol::{ClientId, Operation, Protocol, RequestId};

/// After faults end, a liveness goal that takes longer than this counts as violated.
pub const LIVENESS_TIMEOUT: VirtualTime = VirtualTime::from_millis(120_000);

/// Totals since the start of a run. A multicast counts as one message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// The machines' steps.
    pub steps: u64,
    /// The users' requests.
    pub requests: u64,
    /// The messages sent.
    pub messages: u64,
    /// The messages that belong to users' requests.
    pub request_messages: u64,
    /// The messages that a converged system no longer sends.
    pub repair_messages: u64,
    /// The maintenance rounds started.
    pub rounds: u64,
    /// The logged changes.
    pub changes: u64,
    /// The records that range queries returned.
    pub scanned_records: u64,
}

/// A violation that ends a run.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The property, and the key.
    pub violation: PropertyViolation,
    /// The step at which it was detected.
    pub step: u64,
    /// If a periodic invariant check detected it, the step of the previous check.
    pub(crate) last_passed_step: Option<u64>,
    pub(crate) request: Option<RequestId>,
}

impl Failure {
    /// The number of steps that may have caused the violation.
    pub(crate) fn count_suspect_steps(&self) -> u64 {
        self.last_passed_step.map_or(0, |passed| self.step - passed)
    }
}

/// What a workload measured.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Measurements {
    /// Messages for each request of the load phase, including its share of the splits.
    pub messages_per_insert: f64,
    /// Messages for each get of a new client.
    pub messages_per_search: f64,
    /// The family's own figures, as a JSON object.
    #[serde(flatten)]
    pub details: serde_json::Value,
    /// The same figures, as lines of text.
    #[serde(skip)]
    pub summary: Vec<String>,
}

/// A running simulation.
pub trait Driver<P: Protocol> {
    /// The machines' configuration.
    fn config(&self) -> &P::Config;

    /// The user's settings.
    fn settings(&self) -> &Simulation;

    /// The resolved size.
    fn size(&self) -> SystemSize;

    /// The resolved faults.
    fn faults(&self) -> FaultPlan;

    /// The totals so far.
    fn counters(&self) -> Counters;

    /// The current virtual time.
    fn now(&self) -> VirtualTime;

    /// The run's random number generator.
    fn rng(&mut self) -> &mut fastrand::Rng;

    /// Every server's durable state.
    fn stores(&self) -> impl Iterator<Item = &P::Store>;

    /// Whether no message is in flight, and every running timer satisfies `is_background`.
    fn is_idle(&self, is_background: fn(&P::Timer) -> bool) -> bool;

    /// Adds `count` new clients.
    fn add_clients(&mut self, count: u32) -> Vec<ClientId>;

    /// Sets the longest delay between two requests of a client, until faults end.
    fn set_think_time(&mut self, maximum: VirtualTime);

    /// Distributes `count` requests from `generate` among `clients`, and runs until all have completed.
    fn run_requests(
        &mut self,
        clients: &[ClientId],
        count: u64,
        generate: &mut dyn FnMut(&History) -> Operation,
    ) -> Result<(), Failure>;

    /// Runs until `is_done`, or for `timeout`.
    fn run_until(&mut self, timeout: VirtualTime, is_done: &dyn Fn(&Self) -> bool) -> Result<(), Failure>;

    /// Ends all faults, and restarts crashed servers. Delayed messages still arrive.
    fn end_faults(&mut self) -> Result<(), Failure>;

    /// Checks the stores and the clients' cached states now.
    fn check_invariants(&mut self) -> Result<(), Failure>;

    /// A failure at the current step.
    fn create_failure(&self, violation: PropertyViolation) -> Failure {
        Failure { violation, step: self.counters().steps, last_passed_step: None, request: None }
    }
}
