//! The kinds of fault.

/// A fault that a torture run injects. Network loss, duplication and delay accompany all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum FaultKind {
    /// SIGKILL of one node.
    Kill,
    /// SIGKILL of every node.
    KillAll,
    /// SIGSTOP of one node.
    Pause,
    /// A network partition of nodes and clients.
    Partition,
    /// The last written sectors of a store are zeroed or garbled.
    DamagedTail,
    /// A store is overwritten with an earlier copy of itself.
    Rollback,
    /// A node's store cannot grow.
    FullDisk,
    /// A sync of a node's store fails with EIO. The node is restarted, and later the page cache is lost.
    FailedSync,
    /// `init` fails or is killed half-way, and is retried.
    FailedInit,
    /// `add-node` fails or is killed half-way, and is retried.
    FailedAddNode,
    /// One node's disk is lost and replaced, if `status` allows it.
    DiskLoss,
    /// Each node's disk in turn is replaced, as soon as `status` allows it.
    RollingReplace,
    /// A node is started with the `cluster.toml` from before nodes were added.
    StaleSettings,
    /// A backup is taken, and restored into a new cluster.
    Backup,
    /// A node is added.
    AddNode,
    /// A node is removed.
    RemoveNode,
    /// After the trial, R disks are lost at once, and the loss is accepted.
    Recover,
}

impl FaultKind {
    /// The faults that apply to every family, each as often as a cycle has it.
    pub const COMMON: [Self; 13] = {
        use FaultKind::*;
        [
            Kill,
            Kill,
            Kill,
            KillAll,
            Pause,
            Partition,
            Partition,
            DamagedTail,
            Rollback,
            FullDisk,
            FailedSync,
            FailedInit,
            Backup,
        ]
    };
}
