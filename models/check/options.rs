//! The options of a check.

use crate::scenario::ScenarioMetadata;
use rpstar_checker::{Engine, Limits, Mesh, Progress};
use rpstar_properties::{Kind, Property};
use rpstar_protocol::Safeguards;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// The reachability properties that are reported as coverage for a user's file.
const COVERAGE_PROPERTIES: [Property; 6] = [
    Property::Release,
    Property::Split,
    Property::Redirect,
    Property::Retry,
    Property::ScanMissesKey,
    Property::IndexSplit,
];

type ProgressListener = Arc<dyn Fn(&Progress) + Send + Sync>;

/// The options of a check. The default checks every property, with all safeguards, on every core.
#[derive(Clone, Default)]
pub struct CheckOptions {
    /// The checker.
    pub engine: Engine,
    /// The number of threads.
    pub threads: Option<usize>,
    /// The enabled safeguards.
    pub safeguards: Safeguards,
    /// If not empty, only these properties are checked.
    pub properties: Vec<Property>,
    /// Skips liveness.
    pub safety_only: bool,
    /// Disables reductions.
    pub no_reduce: bool,
    /// The state count from which over-approximations run beside the search, if not the default.
    pub approximation_threshold: Option<u64>,
    /// The limits on states, time and memory.
    pub limits: Limits,
    /// The directory in which the search is saved, and from which it resumes.
    pub checkpoint: Option<PathBuf>,
    /// The time between checkpoints.
    pub checkpoint_interval: Option<Duration>,
    /// The processes that share the search.
    pub mesh: Option<Arc<dyn Mesh>>,
    /// The search stops when this flag is set.
    pub interrupt_flag: Option<Arc<AtomicBool>>,
    /// Receives progress reports.
    pub progress: Option<ProgressListener>,
}

impl CheckOptions {
    /// Selects those of a scenario's `applicable` properties that these options check.
    pub(crate) fn select_properties(&self, metadata: &ScenarioMetadata, applicable: &[Property]) -> Vec<Property> {
        let is_selected = |property: &Property| match property.kind() {
            _ if !self.properties.is_empty() => {
                self.properties.iter().any(|it| it.name().eq_ignore_ascii_case(property.name()))
            }
            Kind::Reachability => {
                metadata.reaches.contains(property) || !metadata.is_built_in && COVERAGE_PROPERTIES.contains(property)
            }
            Kind::Safety | Kind::Liveness => true,
        };
        applicable.iter().copied().filter(is_selected).collect()
    }

    /// Whether the check fails if the reachability property is not reached. With a safeguard disabled, a scenario need
    /// not reach what it declares.
    pub(super) fn requires_reaching(&self, metadata: &ScenarioMetadata, property: Property) -> bool {
        self.properties.contains(&property)
            || self.safeguards == Safeguards::ALL && metadata.reaches.contains(&property)
    }
}
