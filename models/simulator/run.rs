//! Runs a simulation, and runs it again to locate the step that causes a violation.

use super::failure_slice::FailureSlice;
use super::network::FaultCounts;
use super::state::{ExtraChecks, Simulator, TraceFilter};
use crate::family::Family;
use crate::trace::Trace;
use crate::workload::{Driver, Failure, Measurements, Simulation, SimulationError};
use rpstar_properties::{Property, PropertyViolation};
use rpstar_protocol::Safeguards;
use serde::Serialize;

/// Each repetition divides the number of suspect steps by this.
const NARROWING_FACTOR: u64 = 64;

/// The outcome of a valid simulation.
pub type SimulationResult = Result<SimulationReport, Violation>;

/// The figures of a run that violated nothing.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SimulationReport {
    /// The servers, spares included.
    pub servers: u32,
    /// The keys inserted, or the initial entries.
    pub keys: u32,
    /// The users' requests.
    pub requests: u64,
    /// The machines' steps.
    pub steps: u64,
    /// The duration in virtual time.
    pub virtual_seconds: f64,
    /// The injected faults.
    pub faults: FaultCounts,
    /// What the workload measured.
    #[serde(flatten)]
    pub measurements: Measurements,
}

type Runner =
    fn(&Simulation, Safeguards, &mut TraceFilter) -> Result<Result<SimulationReport, Failure>, SimulationError>;

/// A run that violated a property.
pub struct Violation {
    failure: Box<Failure>,
    settings: Box<Simulation>,
    safeguards: Safeguards,
    runner: Runner,
}

pub fn run_simulation<F: Family>(
    settings: &Simulation,
    safeguards: Safeguards,
) -> Result<SimulationResult, SimulationError> {
    let runner: Runner = run_with_filter::<F>;
    let result = runner(settings, safeguards, &mut TraceFilter::default())?;
    Ok(result.map_err(|failure| Violation {
        failure: Box::new(failure),
        settings: Box::new(settings.clone()),
        safeguards,
        runner,
    }))
}

fn run_with_filter<F: Family>(
    settings: &Simulation,
    safeguards: Safeguards,
    filter: &mut TraceFilter,
) -> Result<Result<SimulationReport, Failure>, SimulationError> {
    let (plan, workload) = F::plan_simulation(settings, safeguards)?;
    Ok(Simulator::start(plan, settings, filter).and_then(|mut simulator| {
        let measurements = F::run_workload(&mut simulator, workload).inspect_err(|it| simulator.explain_failure(it))?;
        Ok(SimulationReport {
            servers: simulator.servers.len() as u32,
            keys: simulator.size.keys,
            requests: simulator.counters.requests,
            steps: simulator.counters.steps,
            virtual_seconds: simulator.now().as_seconds(),
            faults: simulator.network.fault_counts,
            measurements,
        })
    }))
}

impl Violation {
    /// The violated property.
    pub fn property(&self) -> Property {
        self.failure.violation.property
    }

    /// The violated property, and the key.
    pub fn details(&self) -> &PropertyViolation {
        &self.failure.violation
    }

    /// The step at which it was detected.
    pub fn step(&self) -> u64 {
        self.failure.step
    }

    /// Repeats the run until [`Self::step`] is the step that causes the violation. Returns the steps that lead to it.
    pub fn locate_cause(&mut self) -> Trace {
        let mut extra_checks = None;
        while let suspect_steps @ 2.. = self.failure.count_suspect_steps() {
            let steps = self.failure.step - suspect_steps..=self.failure.step;
            let checks = Some(ExtraChecks { steps, interval: suspect_steps.div_ceil(NARROWING_FACTOR) });
            let mut filter = TraceFilter { extra_checks: checks.clone(), slice: None };
            match (self.runner)(&self.settings, self.safeguards, &mut filter) {
                Ok(Err(failure)) if failure.count_suspect_steps() < suspect_steps => *self.failure = failure,
                _ => break,
            }
            extra_checks = checks;
        }
        let mut filter = TraceFilter { extra_checks, slice: Some(FailureSlice::new(&self.failure)) };
        // The run is deterministic, so its result is the known failure.
        let _ = (self.runner)(&self.settings, self.safeguards, &mut filter);
        let name = format!("{}-seed-{}", self.settings.protocol, self.settings.seed);
        Trace {
            simulation: Some((*self.settings).clone()),
            steps: filter.slice.as_mut().map_or_else(Vec::new, FailureSlice::take_steps),
            explanation: filter.slice.and_then(|slice| slice.explanation),
            ..Trace::new(name, self.safeguards, Some(self.property()))
        }
    }
}
