//! The types and framing of a recording.

use crate::common::encode;
use crate::family::Family;
use rpstar_protocol::{Address, Effects, Input, NodeReport, ServerId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub(super) const DIRECTORY: &str = "recording";
pub(super) const EXTENSION: &str = "steps";
/// The extension of an empty file `node-N`, which marks that the node has run without recording.
pub(super) const UNRECORDED_EXTENSION: &str = "unrecorded";
pub(super) const MAGIC: &[u8; 12] = b"rpstar steps";
pub(super) const VERSION: u32 = 2;

/// Nanoseconds since the Unix epoch, by the host's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

/// The hash of a message in transit, or of a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(u64);

impl Digest {
    /// The digest of a message for the recipient `to`, or for every server if that is `None`.
    pub fn of_message<F: Family>(to: Option<Address>, message: &F::Message) -> Self {
        Self::of_encodable(to, message)
    }

    pub(super) fn of_encodable(to: Option<Address>, message: &impl Serialize) -> Self {
        Self(xxh3_64(&encode(&(to, message))))
    }
}

/// An event of a node or client. It is written before the event has any external effect.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub enum Entry<F: Family> {
    /// A node recovered this store, with these effects.
    Started(F::Store, Effects<F>),
    /// The machine took a step.
    Step(Input<F>, Effects<F>),
    /// Nodes were added, and these are the settings now.
    Reconfigured(String),
    /// A client received a node's report.
    ReportReceived(ServerId, NodeReport),
    /// A snapshot of all changes so far was submitted. Only a node with a store of format 1 records this.
    Compacting(Digest),
    /// A snapshot became durable, if there is one, and then this many more bytes of changes.
    Synced(Option<Digest>, usize),
    /// A message was handed to the socket.
    Sent(Digest),
}

/// Returns the number of bytes that `change` takes in the log.
pub fn get_logged_size<F: Family>(change: &F::Change) -> usize {
    encode(change).len()
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub address: Address,
    pub start_time: Timestamp,
    pub settings: String,
}

pub(super) fn compute_checksum(len: [u8; 4], body: &[u8]) -> [u8; 8] {
    // The length has its own checksum, or a corrupt length would look like a truncated file.
    let [len, body] = [&len[..], body].map(|bytes| xxh3_64(bytes) as u32);
    (u64::from(body) << 32 | u64::from(len)).to_le_bytes()
}

pub(super) fn encode_frame(body: &impl Serialize) -> Vec<u8> {
    let body = encode(body);
    let len = (body.len() as u32).to_le_bytes();
    [&len[..], &compute_checksum(len, &body), &body].concat()
}

pub(super) fn encode_preamble(header: &Header) -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes(), &encode_frame(header)].concat()
}
