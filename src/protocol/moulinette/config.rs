//! The settings that all machines of one table share.

use crate::membership::{Departure, Membership};
use crate::safeguard::{Safeguard, Safeguards};
use crate::types::{ServerId, Size};
use alloc::collections::BTreeSet;
use alloc::vec;
use alloc::vec::Vec;

/// A kind of round that a leader runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Round {
    /// Spreads the copies that a CL counts more than once.
    Dedup,
    /// Moves entries from heavy CLs to light ones.
    Balance,
    /// Brings each entry's number of copies to R.
    Redundancy,
    /// Purges tombstones. After another round, it runs only if that one has seen a tombstone.
    Collect,
}

/// How leaders are selected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leadership {
    /// By election. A leader runs them once.
    Elected,
    /// These CLs run them whenever they start, which lets a scenario leave elections out.
    Appointed {
        /// The CLs.
        leaders: Vec<ServerId>,
        /// They repeat the rounds indefinitely.
        repeat: bool,
    },
}

/// The bound on every message and table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The entries in one message. The last may take it past its bytes.
    pub page: Size,
    /// The entries that a CL is releasing at once.
    pub releases: usize,
    /// How often a census is resent to an unresponsive CL before it is excluded.
    pub census_retries: u32,
    /// How often a client resends a write to the same CLs before it adds another.
    pub write_retries: u32,
    /// How many requests of a client are broad after a narrow read has timed out.
    pub broad_requests: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            page: Size { items: 512, bytes: 32 << 10 },
            releases: 1 << 16,
            census_retries: 4,
            write_retries: 4,
            broad_requests: 64,
        }
    }
}

/// The settings of one table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// The number of CL ids that the operator has assigned. Quorums follow the membership that the CLs have logged,
    /// which starts from this number, and count the members that are silent too.
    pub servers: u32,
    /// The CLs that the operator has seen retire.
    pub retired: BTreeSet<ServerId>,
    /// How many copies each entry should have: R.
    pub redundancy: usize,
    /// The CLs that a redundancy census asks at once: the source's n.
    pub sample: usize,
    /// The CLs that an election asks.
    pub neighbours: usize,
    /// How leaders are selected.
    pub leadership: Leadership,
    /// What a leader runs, in order.
    pub rounds: Vec<Round>,
    /// A leader waits between two rounds, and a tombstone is retained before it is collected.
    pub pauses: bool,
    /// A leader skips what has not changed since it last found it healthy.
    pub digests: bool,
    /// A client first asks only a quorum, and for each value once. It falls back on asking every CL for everything.
    pub narrow_reads: bool,
    /// The source leaves the amount to balance open. Without its safeguard, half the difference is
    /// rounded up, unless this is set.
    pub rounds_down: bool,
    /// The bounds.
    pub limits: Limits,
    /// The safeguards that are on.
    pub safeguards: Safeguards,
}

impl Config {
    /// The hardened protocol.
    pub fn new(servers: u32, redundancy: usize) -> Self {
        Self {
            servers,
            retired: BTreeSet::new(),
            redundancy,
            sample: servers as usize,
            neighbours: servers as usize - 1,
            leadership: Leadership::Elected,
            rounds: vec![Round::Redundancy, Round::Dedup, Round::Balance, Round::Collect],
            pauses: true,
            digests: true,
            narrow_reads: false,
            rounds_down: false,
            limits: Limits::default(),
            safeguards: Safeguards::ALL,
        }
    }

    /// The membership according to the operator.
    pub(super) fn build_membership(&self) -> Membership {
        let departures = self.retired.iter().map(|&server| (server, Departure::Retired)).collect();
        Membership { departures, ..Membership::new(self.servers) }
    }

    pub(super) fn collects_tombstones(&self) -> bool {
        self.has(Safeguard::CollectTombstones) && self.rounds.contains(&Round::Collect)
    }

    pub(super) fn has(&self, safeguard: Safeguard) -> bool {
        self.safeguards.has(safeguard)
    }
}
