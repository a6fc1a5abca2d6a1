//! Which servers belong to a cluster. Every field changes in one direction only, so any two values merge, and servers
//! need no consensus to agree.

use crate::types::ServerId;
use alloc::collections::BTreeMap;
use serde::{Deserialize, Serialize};

/// The progress of a server's removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Departure {
    /// It accepts no data, and is handing its own over. Reads still count it.
    Leaving,
    /// It is no longer a member, and its id is never used again.
    Retired,
}

/// What one machine knows of the cluster's members. The default knows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Membership {
    /// The number of servers that were members from the start, or 0 if that is unknown.
    pub initial_count: u32,
    /// One more than the highest id that has begun to join, or 0 if that is unknown.
    pub id_count: u32,
    /// The servers that are leaving or have left.
    pub departures: BTreeMap<ServerId, Departure>,
}

impl Membership {
    /// The membership of a new cluster.
    pub fn new(server_count: u32) -> Self {
        Self { initial_count: server_count, id_count: server_count, ..Self::default() }
    }

    /// Adds what `other` knows.
    pub fn merge(&mut self, other: &Self) {
        if other.initial_count != 0 && (self.initial_count == 0 || other.initial_count < self.initial_count) {
            self.initial_count = other.initial_count;
        }
        self.id_count = self.id_count.max(other.id_count);
        for (&server, &departure) in &other.departures {
            self.departures.entry(server).and_modify(|known| *known = departure.max(*known)).or_insert(departure);
        }
    }

    /// Whether `server` joined a running cluster.
    pub fn is_added(&self, server: ServerId) -> bool {
        self.initial_count != 0 && server.0 >= self.initial_count
    }

    /// Whether `server` has left.
    pub fn is_retired(&self, server: ServerId) -> bool {
        self.departures.get(&server) == Some(&Departure::Retired)
    }
}
