//! Runs one seed of a scenario, and builds the minimised trace of a seed that fails.

use super::execution::{Counterexample, Executor, copy_prefix};
use super::minimizer::{FailingRun, minimize_run};
use super::scheduler::run_random_prefix;
use crate::check::{CheckOptions, PreparedSearch, prepare_search};
use crate::family::Family;
use crate::model::{Model, ScenarioModel};
use crate::trace::{Trace, TraceBuilder, TraceEnding};
use rpstar_checker::{Cause, Run};
use rpstar_properties::Property;

/// The largest limit on a run's random steps. Its fair suffix may be as long, and both must fit a trace.
pub const MAX_RANDOM_STEPS: usize = Trace::MAX_STEPS / 2 - 1;
/// The fair suffix may take this many steps even if the random prefix is limited to fewer.
const MIN_SUFFIX_LIMIT: usize = 1000;

/// How a random run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SampleOutcome {
    /// It reached a dead end or a cycle, and violated nothing.
    Passed,
    /// It violated no safety property, but reached the step limit before liveness could be checked.
    Truncated,
    /// It violated this property.
    Violated(Property),
    /// The model's own code failed.
    Failed,
}

/// The result of one seed.
#[derive(Clone, Copy, Debug)]
pub struct SampleResult {
    /// How it ended.
    pub outcome: SampleOutcome,
    /// The number of steps.
    pub steps: usize,
}

/// Runs random schedules of one scenario. Each result depends only on the seed.
pub trait ScheduleSampler: Sync {
    /// Runs the schedule of `seed`.
    fn run_seed(&self, seed: u64) -> SampleResult;

    /// The minimised counterexample of `seed` and any failure of the model's own code, unless the seed passes.
    fn minimize_seed(&self, seed: u64) -> Option<(Trace, Option<Cause>)>;
}

struct ModelSampler<'a, F: Family> {
    model: Model<F>,
    builder: TraceBuilder<'a, F>,
    properties: Vec<Property>,
    initial_runs: Vec<Run<Model<F>>>,
    max_steps: usize,
}

/// A sampler whose runs have at most `max_steps` random steps.
pub fn create_sampler<'a, F: Family>(
    scenario: &'a ScenarioModel<F>,
    options: &CheckOptions,
    max_steps: usize,
) -> Result<Box<dyn ScheduleSampler + 'a>, Cause> {
    let PreparedSearch { properties, builder, .. } = prepare_search(scenario, options);
    let model = scenario.build_model(options.safeguards, &[]);
    let initial_runs = builder.inspector.list_initial_runs()?;
    Ok(Box::new(ModelSampler { model, builder, properties, initial_runs, max_steps: max_steps.min(MAX_RANDOM_STEPS) }))
}

impl<F: Family> ModelSampler<'_, F> {
    fn create_executor(&self) -> Executor<'_, F> {
        Executor { model: &self.model, inspector: &self.builder.inspector }
    }

    fn get_suffix_limit(&self) -> usize {
        self.max_steps.max(MIN_SUFFIX_LIMIT)
    }

    fn execute_seed(&self, seed: u64) -> Result<SampleResult, Box<FailingRun<F>>> {
        let executor = self.create_executor();
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut run = copy_prefix(&self.initial_runs[rng.usize(..self.initial_runs.len())], 0);
        let result = executor.check_safety(run.last());
        let result = result.and_then(|()| run_random_prefix(&executor, &mut run, rng, self.max_steps));
        let scheduled_steps = run.actions.len();
        match result.and_then(|()| executor.run_fair_suffix(&mut run, self.get_suffix_limit())) {
            Ok(true) => Ok(SampleResult { outcome: SampleOutcome::Passed, steps: run.actions.len() }),
            Ok(false) => Ok(SampleResult { outcome: SampleOutcome::Truncated, steps: run.actions.len() }),
            Err(counterexample) => Err(Box::new(FailingRun { run, scheduled_steps, counterexample })),
        }
    }

    fn find_property(&self, failing: &FailingRun<F>) -> Option<Property> {
        self.properties.iter().copied().find(|property| Some(property.name()) == failing.get_property_name())
    }
}

impl<F: Family> ScheduleSampler for ModelSampler<'_, F> {
    fn run_seed(&self, seed: u64) -> SampleResult {
        self.execute_seed(seed).unwrap_or_else(|failing| SampleResult {
            outcome: self.find_property(&failing).map_or(SampleOutcome::Failed, SampleOutcome::Violated),
            steps: failing.run.actions.len(),
        })
    }

    fn minimize_seed(&self, seed: u64) -> Option<(Trace, Option<Cause>)> {
        let failing = minimize_run(&self.create_executor(), *self.execute_seed(seed).err()?, self.get_suffix_limit());
        let property = self.find_property(&failing);
        Some(match failing.counterexample {
            Counterexample::Violation(_, tail) => {
                (self.builder.build_trace(property, &failing.run, None, tail.into()), None)
            }
            Counterexample::Failure(action, cause) => {
                (self.builder.build_trace(None, &failing.run, action.as_deref(), TraceEnding::Failure), Some(cause))
            }
        })
    }
}
