//! Recognizes nodes and clients of wire format 1, so that a mixed cluster gets a clear message.
//!
//! Such a node drops format 2 without a reply. It does answer a format 1 status request, which is sent as a probe.

use super::aead::{GcmKey, TAG_LEN};
use super::cipher::{Cipher, HEADER_LEN, NonceSequence};
use super::envelope::Peer;
use crate::common::encode;
use crate::config::Cluster;
use rpstar_protocol::ServerId;
use std::io;

pub const WIRE_FORMAT: u8 = 1;
/// A frame with a status request, the end of the frames, and a marker that format 1 never reads.
const PROBE_FRAMES: &[u8] = b"\x01\x01\x02\x00probe";

pub struct Format1Detector(Cipher<GcmKey>);

pub enum Format1Datagram {
    /// A probe from a peer of format 2.
    Probe,
    From(Peer),
}

impl Format1Detector {
    pub fn new(cluster: &Cluster) -> io::Result<Self> {
        let settings = cluster.settings();
        let node_count = if settings.protocol.variant().is_none() { settings.nodes.len() } else { 0 };
        let context = format!("{} {node_count} {}", settings.protocol, settings.redundancy());
        Cipher::new(WIRE_FORMAT, &cluster.key().secret, context.into_bytes()).map(Self)
    }

    pub fn build_probe(&mut self, sender: Peer, recipient: ServerId) -> Vec<u8> {
        let peers = encode(&(sender, Peer::Node(recipient)));
        let mut datagram = [&[0; HEADER_LEN][..], &peers, PROBE_FRAMES, &[0; TAG_LEN]].concat();
        self.0.encrypt(NonceSequence(recipient.0), &mut datagram);
        datagram
    }

    /// Returns `None` unless `datagram` is an authentic one of format 1.
    pub fn inspect(&mut self, datagram: &mut [u8]) -> Option<Format1Datagram> {
        let ((sender, _), frames): ((Peer, Peer), _) = postcard::take_from_bytes(self.0.decrypt(datagram)?).ok()?;
        Some(if frames == PROBE_FRAMES { Format1Datagram::Probe } else { Format1Datagram::From(sender) })
    }
}
