//! Event counts of a torture run.

use serde::Serialize;

macro_rules! define_counts {
    ($($(#[$attribute:meta])* $field:ident,)*) => {
        /// Event counts. The serialized names are keys of `rpstar torture --json`.
        #[derive(Clone, Copy, Debug, Default, Serialize)]
        pub struct TortureCounts {
            $($(#[$attribute])* pub $field: u64,)*
        }

        impl std::ops::AddAssign for TortureCounts {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

define_counts! {
    /// Trials, each on a new cluster.
    #[serde(rename = "bouts")]
    trials,
    /// Writes that were answered.
    writes,
    /// Gets that were answered.
    reads,
    /// Scans that completed.
    scans,
    /// Requests whose outcome is unknown.
    unanswered,
    /// Nodes that a split created.
    splits,
    /// CLs that had been leader since their last start, when last observed.
    leaders,
    /// Node processes that were killed.
    kills,
    /// Node processes that were suspended.
    pauses,
    /// Network partitions.
    partitions,
    /// CLs that were replaced.
    lost_disks,
    /// Stores whose last sectors were damaged.
    damaged_stores,
    /// Stores that were overwritten with an earlier copy.
    rollbacks,
    /// Starts with an earlier `cluster.toml`.
    stale_settings,
    /// Starts that a node refused after one of those three.
    refused_starts,
    /// Nodes that stopped because their disks were full.
    full_disks,
    /// Syncs of a store that failed.
    failed_syncs,
    /// Runs of `init` and `add-node` that were made to fail or killed.
    failed_commands,
    /// Nodes that were added under load.
    added_nodes,
    /// Nodes that were removed.
    removed_nodes,
    /// Backups that were restored and read.
    backups,
    /// Recoveries from the loss of R disks.
    recoveries,
    /// Datagrams that the proxy received.
    datagrams,
    /// Datagrams that the proxy dropped.
    dropped,
    /// Datagrams that the proxy forwarded twice.
    duplicated,
    /// Datagrams that the proxy delayed.
    delayed,
    /// Records that the final scan returned.
    read_back,
    /// Steps that the audit replayed.
    audited_steps,
}
