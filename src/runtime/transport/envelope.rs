//! The types that are sent between nodes and clients.

use crate::config::Settings;
use crate::status::Status;
use crate::storage::{LogPosition, RunId};
use rpstar_protocol::{Address, ClientId, ProtocolName, ServerId};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

/// One run of a client, and the address at which it receives replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClientAddress {
    pub id: ClientId,
    pub address: SocketAddr,
}

/// A sender or a recipient. Formats 1 and 2 encode it alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Peer {
    Node(ServerId),
    Client(ClientAddress),
    AllNodes,
}

impl Peer {
    pub(super) fn includes(self, peer: Self) -> bool {
        self == peer || self == Self::AllNodes && matches!(peer, Self::Node(_))
    }

    pub fn to_address(self) -> Option<Address> {
        match self {
            Self::Node(id) => Some(Address::Server(id)),
            Self::Client(client) => Some(Address::Client(client.id)),
            Self::AllNodes => None,
        }
    }
}

/// The settings on which two endpoints must agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub protocol: ProtocolName,
    pub node_count: usize,
    pub redundancy: usize,
}

impl Membership {
    pub fn new(settings: &Settings) -> Self {
        Self { protocol: settings.protocol, node_count: settings.nodes.len(), redundancy: settings.redundancy() }
    }
}

/// The start of a datagram's plaintext. Frames follow it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RoutingHeader {
    pub sender: Peer,
    pub recipient: Peer,
    pub membership: Membership,
}

/// Matches a status with its request. An earlier reply may describe a disk that has been replaced since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PollId(pub u64);

/// A machine's message, or one of the runtime's own.
#[derive(Serialize, Deserialize)]
pub enum Envelope<M> {
    Message(M),
    /// A message that a client's request caused, with the address for the reply.
    Forwarded(ClientAddress, M),
    StatusRequest(PollId),
    Status(PollId, Box<Status>),
    /// A message that a client sends because its retransmission timer expired.
    Retry(M),
    Heartbeat(Box<Heartbeat>),
    /// The reply to a status request while a node waits for these peers to confirm its store.
    Starting(PollId, Vec<ServerId>),
    /// An operator's message, which no machine has sent.
    Command(M),
}

impl<M> Envelope<M> {
    pub fn message(&self) -> Option<&M> {
        match self {
            Self::Message(message) | Self::Forwarded(_, message) | Self::Retry(message) => Some(message),
            Self::StatusRequest(_) | Self::Status(..) | Self::Starting(..) => None,
            Self::Heartbeat(_) | Self::Command(_) => None,
        }
    }
}

/// What two nodes exchange to detect a rolled-back store.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub run: RunId,
    /// The recipient's run, which shows that this is no replay of an older heartbeat.
    pub echoed_run: Option<RunId>,
    /// The sender's durable position.
    pub position: LogPosition,
    /// The sender's record of the recipient's position.
    pub recorded_position: Option<LogPosition>,
    /// The recipient's record of the sender's position, which the sender has found in its own history.
    pub verified_position: Option<LogPosition>,
    /// The sender's address in its own `cluster.toml`.
    pub address: Option<SocketAddr>,
    pub expects_reply: bool,
}

/// Identifies one of a sender's fragmented envelopes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EnvelopeId(pub u64);

#[derive(Serialize, Deserialize)]
pub struct Fragment<'a> {
    pub envelope: EnvelopeId,
    pub envelope_len: u32,
    /// The length of every fragment but the last.
    pub fragment_len: u16,
    pub index: u32,
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
}

#[derive(Serialize, Deserialize)]
pub enum Frame<'a> {
    /// Encoded as a zero byte, so that padding ends the frames.
    End,
    Whole(#[serde(with = "serde_bytes")] &'a [u8]),
    Fragment(#[serde(borrow)] Fragment<'a>),
    /// A negative acknowledgement: the indices of the fragments to retransmit.
    Nack(EnvelopeId, Vec<u32>),
    /// The sender refused a datagram for this recipient, because of the recipient or of the membership in it.
    Rejection(Peer),
    /// Its datagram is padded to this length.
    Probe(u16),
    /// A probe of this length has arrived.
    ProbeAck(u16),
}
