//! Carries envelopes of any size in encrypted datagrams: wire format 2.
//!
//! A datagram is an authenticated cleartext header and a ciphertext. The ciphertext holds the sender, the recipient,
//! the sender's view of the cluster, and frames. The UDP source address is never used.

mod aead;
mod cipher;
mod endpoint;
mod envelope;
mod format_1;
mod fragments;
mod outbox;
mod path_sizes;
mod peer_table;
mod socket;
#[cfg(all(test, not(rpstar_loom)))]
mod tests;

pub use endpoint::{Endpoint, TrafficCounters};
pub use envelope::{ClientAddress, Envelope, Heartbeat, Peer, PollId};
