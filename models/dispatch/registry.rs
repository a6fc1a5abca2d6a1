//! Maps protocol names to families.

use super::scenario::Scenario;
use crate::check::{CheckOptions, Replay};
use crate::family::Family;
use crate::model::ScenarioModel;
use crate::scenario::{
    COMMON_KEYS, CommonError, ScenarioDiagnostic, ScenarioError, ScenarioFile, ScenarioMetadata, read_limited,
};
use crate::simulator::{SimulationResult, run_simulation};
use crate::trace::{Trace, TraceError};
use crate::workload::{Simulation, SimulationError};
use rpstar_protocol::{ProtocolName, Safeguards};
use std::path::Path;

/// No scenario that a search could finish comes near this size.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A protocol's name, and the entry points of its family.
#[derive(Clone)]
struct RegistryEntry {
    protocol: ProtocolName,
    family_name: &'static str,
    scenario_keys: &'static [&'static str],
    simulation_flags: &'static [&'static str],
    parse_scenario: fn(ScenarioMetadata, &str, &ScenarioFile) -> Result<Scenario, ScenarioDiagnostic>,
    run_simulation: fn(&Simulation, Safeguards) -> Result<SimulationResult, SimulationError>,
}

/// The protocols that scenario files, traces and simulations may name.
#[derive(Clone, Default)]
pub struct Registry {
    entries: Vec<RegistryEntry>,
}

impl Registry {
    /// Adds `protocol`, which belongs to family `F`.
    pub fn register<F: Family>(&mut self, protocol: ProtocolName) {
        self.entries.push(RegistryEntry {
            protocol,
            family_name: F::DISPLAY_NAME,
            scenario_keys: F::SCENARIO_KEYS,
            simulation_flags: F::SIMULATION_FLAGS,
            parse_scenario: |metadata, protocol, file| Ok(ScenarioModel::<F>::parse(metadata, protocol, file)?.into()),
            run_simulation: run_simulation::<F>,
        });
    }

    /// Reads a scenario file.
    pub fn read_scenario(&self, path: &Path) -> Result<Scenario, ScenarioError> {
        let origin = path.display().to_string();
        let source = read_limited(path, MAX_FILE_BYTES).map_err(|error| {
            ScenarioError::new(&origin, "", ScenarioDiagnostic::new(CommonError::Unreadable(error), None))
        })?;
        self.parse_scenario(&path.file_stem().unwrap_or_default().to_string_lossy(), &origin, &source)
    }

    /// Parses a scenario. An error names `origin` as the source of the text.
    pub fn parse_scenario(&self, name: &str, origin: &str, source: &str) -> Result<Scenario, ScenarioError> {
        let metadata = ScenarioMetadata { name: name.to_owned(), source: source.to_owned(), ..Default::default() };
        self.build_scenario(metadata).map_err(|diagnostic| ScenarioError::new(origin, source, diagnostic))
    }

    pub(crate) fn build_scenario(&self, metadata: ScenarioMetadata) -> Result<Scenario, ScenarioDiagnostic> {
        let source = metadata.source.clone();
        let file = ScenarioFile::parse(&source)?;
        let family_keys = self.entries.iter().flat_map(|entry| entry.scenario_keys);
        let mut known_keys = Vec::from_iter(COMMON_KEYS.iter().chain(family_keys).copied());
        known_keys.sort_unstable();
        known_keys.dedup();
        file.reject_unknown_keys(&known_keys)?;
        let protocols = Vec::from_iter(self.entries.iter().map(|entry| (entry.protocol.name(), entry)));
        let entry = file.get_choice("protocol", "protocol", &protocols)?;
        let entry = entry.ok_or_else(|| ScenarioDiagnostic::new(CommonError::MissingKey("protocol"), None))?;
        for other in &self.entries {
            let foreign_keys = other.scenario_keys.iter().copied().filter(|key| !entry.scenario_keys.contains(key));
            file.reject_keys(&Vec::from_iter(foreign_keys), other.family_name)?;
        }
        (entry.parse_scenario)(metadata, entry.protocol.name(), &file)
    }

    /// Replays a scenario's trace, with the safeguards that both it and `options` enable.
    pub fn replay_trace(&self, trace: &Trace, options: &CheckOptions) -> Result<Replay, TraceError> {
        self.parse_trace_scenario(trace)?.replay_trace(trace, options)
    }

    /// The scenario that `trace` embeds.
    pub fn parse_trace_scenario(&self, trace: &Trace) -> Result<Scenario, TraceError> {
        if trace.simulation.is_some() {
            return Err(TraceError::Simulated);
        }
        Ok(self.parse_scenario(&trace.scenario, "its scenario", &trace.source)?)
    }

    /// Runs a simulation at scale. The same arguments always give the same result.
    pub fn run_simulation(
        &self,
        settings: &Simulation,
        safeguards: Safeguards,
    ) -> Result<SimulationResult, SimulationError> {
        let protocols = Vec::from_iter(self.entries.iter().map(|entry| (entry.protocol.name(), entry)));
        let entry = crate::names::look_up_name("protocol", settings.protocol.name(), &protocols)?;
        for (flag, _) in settings.list_flags() {
            let owner = self.entries.iter().find(|other| other.simulation_flags.contains(&flag));
            if let Some(owner) = owner.filter(|_| !entry.simulation_flags.contains(&flag)) {
                return Err(SimulationError::WrongProtocol { flag, protocol: owner.family_name });
            }
        }
        settings.validate_durations()?;
        (entry.run_simulation)(settings, safeguards)
    }
}
