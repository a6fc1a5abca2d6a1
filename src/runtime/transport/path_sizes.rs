//! Finds how large a datagram reaches each peer, by probing (packetization layer path MTU discovery, RFC 8899).
//!
//! A size above the default is used only while the peer has recently acknowledged a probe of that size. So a path
//! that shrinks, or that drops large datagrams silently, costs at most one lease.

use super::envelope::Peer;
use lru::LruCache;
use std::num::NonZero;
use std::time::{Duration, Instant};

/// The UDP payloads that fit Ethernet, jumbo frames and loopback, with IPv6's header.
pub const PROBE_LENS: [u16; 3] = [1500 - 48, 9000 - 48, 65_000];
/// A peer is probed only after this much traffic, so that probes add a few percent at most.
const BYTES_PER_PROBE: usize = 2 << 20;
const PROBE_INTERVAL: Duration = Duration::from_millis(250);
const LEASE: Duration = Duration::from_secs(1);
const MAX_PEERS: NonZero<usize> = NonZero::new(1024).unwrap();

#[derive(Default)]
struct Path {
    unprobed_bytes: usize,
    last_probe: Option<Instant>,
    /// For each of `PROBE_LENS`.
    lease_ends: [Option<Instant>; PROBE_LENS.len()],
}

pub struct PathSizes {
    pub default_len: usize,
    paths: LruCache<Peer, Path, foldhash::fast::RandomState>,
    /// The time of the endpoint's last wait or receive.
    pub now: Instant,
}

impl PathSizes {
    pub fn new(default_len: usize) -> Self {
        Self { default_len, paths: LruCache::with_hasher(MAX_PEERS, Default::default()), now: Instant::now() }
    }

    pub fn get_datagram_len(&self, recipient: Peer) -> usize {
        let lease_ends = self.paths.peek(&recipient).map(|path| path.lease_ends).unwrap_or_default();
        let leased = PROBE_LENS.into_iter().zip(lease_ends).rfind(|&(_, end)| end > Some(self.now));
        leased.map_or(self.default_len, |(len, _)| len.into())
    }

    /// Counts the bytes of one flush, and returns whether to send probes now.
    pub fn record_traffic(&mut self, recipient: Peer, byte_count: usize) -> bool {
        if byte_count <= self.default_len || recipient == Peer::AllNodes {
            return false;
        }
        let path = self.paths.get_or_insert_mut(recipient, Path::default);
        path.unprobed_bytes += byte_count;
        let is_due = path.unprobed_bytes >= BYTES_PER_PROBE
            && path.last_probe.is_none_or(|time| self.now >= time + PROBE_INTERVAL);
        if is_due {
            path.unprobed_bytes = 0;
            path.last_probe = Some(self.now);
        }
        is_due
    }

    pub fn record_acknowledgement(&mut self, peer: Peer, len: u16) {
        if let Some(path) = self.paths.get_mut(&peer)
            && let Some(index) = PROBE_LENS.iter().position(|&probed| probed == len)
        {
            path.lease_ends[index] = path.last_probe.map(|time| time + LEASE);
        }
    }
}
