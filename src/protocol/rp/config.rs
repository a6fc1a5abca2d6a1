//! The settings that all machines of one file share.

use crate::safeguard::{Safeguard, Safeguards};
use crate::types::{ServerId, Size};
use alloc::collections::BTreeSet;

/// How a request finds its bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// RP\*N: every request is multicast.
    N,
    /// RP\*C: the client keeps an image, and a wrong server multicasts the request on.
    C,
    /// RP\*S: a wrong server forwards the request through an index.
    S,
}

/// The bound on every message and table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// A bucket that holds more than this splits. Its `items` is the slides' b.
    pub bucket: Size,
    /// A bucket refuses a write that would make it hold more than this.
    pub hard_cap: Size,
    /// An index node with more entries than this splits: the slides' m.
    pub index_entries: usize,
    /// The records in one reply to a range query.
    pub page: Size,
    /// The items in one message of a hand-over.
    pub chunk: Size,
    /// The chunks that a spare asks for at once.
    pub window: usize,
    /// The callers whose last results a bucket keeps.
    pub callers: usize,
    /// The IAMs in one request or reply.
    pub iams: usize,
}

impl Limits {
    /// Limits for buckets of `bucket_capacity` records and index nodes of `index_capacity` entries,
    /// with pages and chunks that fit an ordinary datagram.
    pub fn new(bucket_capacity: usize, index_capacity: usize) -> Self {
        let datagram = Size { items: 128, bytes: 1024 };
        Self {
            bucket: Size { items: bucket_capacity, bytes: 16 << 20 },
            hard_cap: Size { items: bucket_capacity.saturating_mul(4).max(16), bytes: 64 << 20 },
            index_entries: index_capacity,
            page: datagram,
            chunk: datagram,
            window: 32,
            callers: 4096,
            iams: 32,
        }
    }

    /// Whether two buckets of these sizes may become one.
    pub(super) fn can_merge(&self, left: Size, right: Size) -> bool {
        let fits = left.items + right.items <= self.hard_cap.items && left.bytes + right.bytes <= self.hard_cap.bytes;
        fits || left.items == 0 || right.items == 0
    }
}

/// The settings of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// Which protocol.
    pub variant: Variant,
    /// How many servers there are: buckets, index nodes and spares.
    pub servers: u32,
    /// The servers that have left. Each was a free spare by then, and none answers again.
    pub retired: BTreeSet<ServerId>,
    /// The bounds.
    pub limits: Limits,
    /// An RP\*S client multicasts a range query, as slide 34 allows.
    pub multicast_ranges: bool,
    /// The safeguards that are on.
    pub safeguards: Safeguards,
}

impl Config {
    /// The hardened protocol.
    pub fn new(variant: Variant, servers: u32, limits: Limits) -> Self {
        Self {
            variant,
            servers,
            retired: BTreeSet::new(),
            limits,
            multicast_ranges: false,
            safeguards: Safeguards::ALL,
        }
    }

    /// A request that has been forwarded this often is dropped. A sound route meets each server at
    /// most twice, once on the way up and once on the way down, so it stays below.
    pub fn hop_limit(&self) -> u32 {
        self.servers.saturating_mul(2)
    }

    /// Each server that is not retired, once, in cyclic order from `first`.
    pub(super) fn list_servers_from(&self, first: u64) -> impl Iterator<Item = ServerId> + Clone {
        let count = u64::from(self.servers);
        (first..first + count)
            .map(move |number| ServerId((number % count) as u32))
            .filter(|id| !self.retired.contains(id))
    }

    pub(super) fn has(&self, safeguard: Safeguard) -> bool {
        self.safeguards.has(safeguard)
    }
}
