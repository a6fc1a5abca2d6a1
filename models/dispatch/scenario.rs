//! A scenario of any family.

use crate::check::{CheckOptions, CheckResult, Replay, check_scenario, create_site, replay_trace};
use crate::family::Family;
use crate::model::ScenarioModel;
use crate::sampling::{ScheduleSampler, create_sampler};
use crate::scenario::ScenarioMetadata;
use crate::trace::{Trace, TraceError};
use rpstar_checker::{Cause, Site};
use rpstar_properties::Property;
use std::any::Any;
use std::sync::Arc;

trait DynScenario: Any + Send + Sync {
    fn metadata(&self) -> &ScenarioMetadata;
    fn properties(&self) -> &[Property];
    fn check(&self, options: &CheckOptions) -> CheckResult;
    fn create_site(&self, options: &CheckOptions) -> Site;
    fn create_sampler(&self, options: &CheckOptions, max_steps: usize) -> Result<Box<dyn ScheduleSampler + '_>, Cause>;
    fn replay_trace(&self, trace: &Trace, options: &CheckOptions) -> Result<Replay, TraceError>;
}

impl<F: Family> DynScenario for ScenarioModel<F> {
    fn metadata(&self) -> &ScenarioMetadata {
        &self.metadata
    }

    fn properties(&self) -> &[Property] {
        &self.properties
    }

    fn check(&self, options: &CheckOptions) -> CheckResult {
        check_scenario(self, options)
    }

    fn create_site(&self, options: &CheckOptions) -> Site {
        create_site(self, options)
    }

    fn create_sampler(&self, options: &CheckOptions, max_steps: usize) -> Result<Box<dyn ScheduleSampler + '_>, Cause> {
        create_sampler(self, options, max_steps)
    }

    fn replay_trace(&self, trace: &Trace, options: &CheckOptions) -> Result<Replay, TraceError> {
        replay_trace(self, trace, options)
    }
}

/// A validated scenario of any family. It dereferences to its metadata.
#[derive(Clone)]
pub struct Scenario(Arc<dyn DynScenario>);

impl<F: Family> From<ScenarioModel<F>> for Scenario {
    fn from(model: ScenarioModel<F>) -> Self {
        Self(Arc::new(model))
    }
}

impl std::ops::Deref for Scenario {
    type Target = ScenarioMetadata;

    fn deref(&self) -> &ScenarioMetadata {
        self.0.metadata()
    }
}

impl Scenario {
    /// The family's part of the scenario, if its family is `F`.
    pub fn get_setup<F: Family>(&self) -> Option<&F::Setup> {
        (&*self.0 as &dyn Any).downcast_ref::<ScenarioModel<F>>().map(|model| &model.setup)
    }

    /// Every property that applies to the scenario.
    pub fn properties(&self) -> &[Property] {
        self.0.properties()
    }

    /// The properties that `options` would check.
    pub fn select_properties(&self, options: &CheckOptions) -> Vec<Property> {
        options.select_properties(self, self.0.properties())
    }

    /// Searches every state of the scenario.
    pub fn check(&self, options: &CheckOptions) -> CheckResult {
        self.0.check(options)
    }

    /// The scenario for the Explorer. Its search has not run yet.
    pub fn create_site(&self, options: &CheckOptions) -> Site {
        self.0.create_site(options)
    }

    /// A sampler of random schedules, each of at most `max_steps` random steps.
    pub fn create_sampler(
        &self,
        options: &CheckOptions,
        max_steps: usize,
    ) -> Result<Box<dyn ScheduleSampler + '_>, Cause> {
        self.0.create_sampler(options, max_steps)
    }

    /// Replays a trace of this scenario, with the safeguards that both it and `options` enable.
    pub fn replay_trace(&self, trace: &Trace, options: &CheckOptions) -> Result<Replay, TraceError> {
        self.0.replay_trace(trace, options)
    }
}
