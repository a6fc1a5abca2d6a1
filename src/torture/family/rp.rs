//! RP\*.

use super::fault_kind::FaultKind;
use super::traits::{Family, TrialPlan};
use fastrand::Rng;
use rpstar_properties::History;
use rpstar_protocol::rp::{Config, Rp, Store};
use rpstar_protocol::{ProtocolName, Safeguards, ServerId};
use rpstar_runtime::Settings;

impl Family for Rp {
    fn plan_trial(protocol: ProtocolName, rng: &mut Rng) -> TrialPlan {
        let has_index = protocol == ProtocolName::RpS;
        let mut settings = Settings::new(protocol, Vec::new());
        settings.bucket_capacity = Some(16);
        settings.index_capacity = has_index.then_some(3);
        // With a table this small, some delayed writes arrive after their caller was evicted.
        settings.callers = rng.bool().then_some(8);
        let node_count = if has_index { 14 } else { 10 };
        TrialPlan {
            settings,
            node_count,
            faults: [&FaultKind::COMMON[..], &[FaultKind::AddNode, FaultKind::FailedAddNode, FaultKind::RemoveNode]]
                .concat(),
            has_conditional_writes: true,
            initial_history: History::of_file([]),
        }
    }

    fn build_replay_config(settings: &Settings, safeguards: Safeguards) -> Config {
        Config { safeguards, ..<Self as rpstar_runtime::Family>::build_config(settings) }
    }

    fn is_replacement(_: ServerId, _: &Store, _: &Store) -> bool {
        false
    }
}
