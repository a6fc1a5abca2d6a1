//! The Moulinette.

use super::fault_kind::FaultKind;
use super::traits::{Family, TrialPlan};
use fastrand::Rng;
use rpstar_properties::History;
use rpstar_properties::moulinette::CopyHistory;
use rpstar_protocol::moulinette::{Config, Moulinette, ReplacementToken, Store};
use rpstar_protocol::{ProtocolName, Safeguards, ServerId};
use rpstar_runtime::Settings;
use std::time::Duration;

impl Family for Moulinette {
    fn plan_trial(protocol: ProtocolName, rng: &mut Rng) -> TrialPlan {
        let mut settings = Settings::new(protocol, Vec::new());
        settings.redundancy = Some(rng.usize(2..=3));
        settings.interval = Some(Duration::from_millis(40));
        let initial_history = History::of_table([], CopyHistory::default());
        let own_faults = [
            FaultKind::DiskLoss,
            FaultKind::RollingReplace,
            FaultKind::StaleSettings,
            FaultKind::AddNode,
            FaultKind::FailedAddNode,
            FaultKind::RemoveNode,
            FaultKind::Recover,
        ];
        let faults = [&FaultKind::COMMON[..], &own_faults].concat();
        TrialPlan { settings, node_count: 5, faults, has_conditional_writes: false, initial_history }
    }

    fn build_replay_config(settings: &Settings, safeguards: Safeguards) -> Config {
        Config {
            safeguards,
            narrow_reads: safeguards != Safeguards::FORMAT_1,
            ..<Self as rpstar_runtime::Family>::build_config(settings)
        }
    }

    fn is_replacement(id: ServerId, new: &Store, old: &Store) -> bool {
        let incarnation = new.incarnations().of(id);
        let is_empty = new.is_catching_up() && new.entries().is_empty();
        // In format 1 the operator chose the incarnation.
        let is_format_1_replacement = is_empty && new.boots() == 0 && incarnation > old.incarnations().of(id);
        is_format_1_replacement
            || (new.boots() != old.boots() && *new == Store::replacement(ReplacementToken(new.boots())))
    }
}
