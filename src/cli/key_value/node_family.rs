//! A user's protocol on real nodes: for the cluster commands, `torture` and `audit`.

use super::context::ClusterConfig;
use super::protocol::{Adapter, ClientMachine, KeyValueProtocol};
use rpstar_properties::History;
use rpstar_protocol::{CallerId, ClientId, ProtocolName, Range, Safeguards, ServerId};
use rpstar_runtime::{Settings, TimerPolicy};
use rpstar_torture::{FaultKind, TrialPlan};
use std::time::Duration;

const TORTURE_NODE_COUNT: usize = 3;

impl<K: KeyValueProtocol> rpstar_runtime::Family for Adapter<K> {
    type Format1Store = Self::Store;
    type Format1Message = Self::Message;

    fn build_config(settings: &Settings) -> ClusterConfig {
        ClusterConfig { protocol: settings.protocol, server_count: settings.nodes.len() as u32 }
    }

    fn new_store(_: ServerId) -> K::Store {
        K::Store::default()
    }

    fn new_client(id: ClientId, _: &ClusterConfig) -> Self::Client {
        ClientMachine::new(id)
    }

    fn get_timer_policy(timer: &K::Timer, _: &Settings, _: Duration) -> TimerPolicy {
        TimerPolicy::Fixed(K::get_timeout(timer))
    }

    /// A scan's records arrive all at once, so its whole range is unanswered until it completes.
    fn get_first_gap(client: &Self::Client, caller: CallerId) -> Option<Range> {
        client.open_scans.get(&caller).cloned()
    }
}

impl<K: KeyValueProtocol> rpstar_torture::Family for Adapter<K> {
    fn plan_trial(protocol: ProtocolName, _: &mut fastrand::Rng) -> TrialPlan {
        TrialPlan {
            settings: Settings::new(protocol, Vec::new()),
            node_count: TORTURE_NODE_COUNT,
            faults: FaultKind::COMMON.into(),
            has_conditional_writes: true,
            initial_history: History::of_file([]),
        }
    }

    fn build_replay_config(settings: &Settings, _: Safeguards) -> ClusterConfig {
        <Self as rpstar_runtime::Family>::build_config(settings)
    }

    fn is_replacement(_: ServerId, _: &K::Store, _: &K::Store) -> bool {
        false
    }
}
