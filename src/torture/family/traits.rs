//! The interface between a protocol family and the rest of this crate.

use super::fault_kind::FaultKind;
use fastrand::Rng;
use rpstar_properties::History;
use rpstar_protocol::{ProtocolName, Safeguards, ServerId};
use rpstar_runtime::Settings;

/// The cluster and workload of one trial.
pub struct TrialPlan {
    /// The cluster's settings, without node addresses.
    pub settings: Settings,
    /// The number of nodes.
    pub node_count: usize,
    /// The faults that apply, each as often as one cycle injects it.
    pub faults: Vec<FaultKind>,
    /// Whether the workload has inserts and updates, in addition to puts.
    pub has_conditional_writes: bool,
    /// The history of the empty cluster.
    pub initial_history: History,
}

/// A protocol family that both real nodes and models run.
pub trait Family: rpstar_runtime::Family + rpstar_models::Family {
    /// Chooses settings with which a short trial has many splits or rounds.
    fn plan_trial(protocol: ProtocolName, rng: &mut Rng) -> TrialPlan;

    /// Builds the configuration of a recorded run that had only `safeguards` enabled.
    fn build_replay_config(settings: &Settings, safeguards: Safeguards) -> Self::Config;

    /// Whether `new` is the store that `replace-node` creates for node `id` to replace `old`.
    fn is_replacement(id: ServerId, new: &Self::Store, old: &Self::Store) -> bool;
}
