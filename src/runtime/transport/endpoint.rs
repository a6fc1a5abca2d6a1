//! The network interface of one node or client.

use super::cipher::{Cipher, NonceSequence};
use super::envelope::{ClientAddress, Envelope, EnvelopeId, Frame, Membership, Peer, RoutingHeader};
use super::format_1::{self, Format1Datagram, Format1Detector};
use super::fragments::Reassembler;
use super::outbox::Outbox;
use super::path_sizes::PROBE_LENS;
use super::peer_table::{Observation, PeerTable};
use super::socket::Sockets;
use crate::common::{Codec, generate_random_u64};
use crate::config::{Cluster, Settings};
use crate::error::Error;
use crate::status::Warning;
use mio::Waker;
use rpstar_protocol::{ClientId, ServerId};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

const WIRE_FORMAT: u8 = 2;
/// This bounds the datagram buffers, and keeps them in the CPU cache.
const MAX_UNFLUSHED_BYTES: usize = 256 << 10;
const MAX_REJECTION_LEN: usize = 34;
const MAX_PROBE_ACK_LEN: usize = 4;
const OLD_CLIENT_LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Counts of datagrams.
#[derive(Clone, Copy, Default)]
pub struct TrafficCounters {
    pub received: u64,
    pub refused: u64,
    pub sent: u64,
    pub unsent: u64,
}

pub struct Endpoint {
    pub traffic: TrafficCounters,
    pub(super) sockets: Sockets,
    pub(super) cipher: Cipher,
    pub(super) outbox: Outbox,
    unflushed_bytes: usize,
    cluster: Cluster,
    reassembler: Reassembler,
    peers: PeerTable,
    format_1: Format1Detector,
    last_old_client_log: Option<Instant>,
}

fn new_cipher(cluster: &Cluster) -> io::Result<Cipher> {
    Cipher::new(WIRE_FORMAT, &cluster.key().secret, vec![WIRE_FORMAT])
}

fn find_route(cluster: &Cluster, recipient: Peer) -> (Option<SocketAddr>, NonceSequence) {
    match recipient {
        Peer::Node(id) => (cluster.get_address(id), NonceSequence(id.0)),
        Peer::Client(client) => (Some(client.address), NonceSequence(u32::MAX)),
        Peer::AllNodes => (cluster.settings().multicast, NonceSequence(u32::MAX - 1)),
    }
}

/// Whether a peer with the membership `remote` may exchange messages with an endpoint that has `settings`.
fn is_compatible(settings: &Settings, remote: Membership) -> bool {
    let local = Membership::new(settings);
    local == remote
        || !settings.has_fixed_membership() && local == Membership { node_count: local.node_count, ..remote }
}

impl Endpoint {
    pub fn bind_node(mut cluster: Cluster, id: ServerId) -> Result<Self, Error> {
        let address = cluster.options().listen_address.map_or_else(|| cluster.resolve_any(&[id]), Ok)?;
        let group = cluster.settings().multicast;
        let mut sockets = Sockets::bind(address, group).map_err(|source| Error::Socket { address, source })?;
        if let Some(address) = group {
            sockets.join_group(address).map_err(|source| Error::Socket { address, source })?;
        }
        Self::new(cluster, sockets, Peer::Node(id))
    }

    /// Binds the local address from which this host reaches the nodes.
    pub fn bind_client(mut cluster: Cluster) -> Result<(Self, ClientId), Error> {
        let address = cluster.resolve_any(&Vec::from_iter(cluster.node_ids()))?;
        let bind = || {
            let route_probe = UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
            let mut local_address = route_probe.connect(address).and_then(|()| route_probe.local_addr())?;
            local_address.set_port(0);
            Sockets::bind(local_address, cluster.settings().multicast)
        };
        let sockets = bind().map_err(|source| Error::Socket { address, source })?;
        let id = ClientId(generate_random_u64()?);
        let address = cluster.options().reply_address.unwrap_or(sockets.local_address()?);
        Ok((Self::new(cluster, sockets, Peer::Client(ClientAddress { id, address }))?, id))
    }

    fn new(cluster: Cluster, sockets: Sockets, local: Peer) -> Result<Self, Error> {
        let settings = cluster.settings();
        let first_id = EnvelopeId(generate_random_u64()?);
        Ok(Self {
            traffic: TrafficCounters::default(),
            sockets,
            cipher: new_cipher(&cluster)?,
            outbox: Outbox::new(local, Membership::new(settings), settings.datagram_bytes(), first_id),
            unflushed_bytes: 0,
            reassembler: Reassembler::default(),
            peers: PeerTable::default(),
            format_1: Format1Detector::new(&cluster)?,
            last_old_client_log: None,
            cluster,
        })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn local_address(&self) -> io::Result<SocketAddr> {
        self.sockets.local_address()
    }

    pub fn create_waker(&self) -> io::Result<Waker> {
        self.sockets.create_waker()
    }

    /// See [`Cluster::refresh`].
    pub fn refresh(&mut self, now: Instant) -> io::Result<bool> {
        let old_secret = self.cluster.key().secret;
        let has_changed_nodes = self.cluster.refresh(now);
        self.outbox.membership = Membership::new(self.cluster.settings());
        if self.cluster.key().secret != old_secret {
            self.cipher = new_cipher(&self.cluster)?;
            self.format_1 = Format1Detector::new(&self.cluster)?;
            tracing::info!("using the rotated cluster key");
        }
        Ok(has_changed_nodes)
    }

    pub fn list_warnings(&mut self, now: Instant) -> Vec<Warning> {
        self.peers.list_warnings(&self.cluster, now)
    }

    /// Records the address that node `id` has in its own `cluster.toml`.
    pub fn record_address(&mut self, id: ServerId, address: SocketAddr, now: Instant) {
        self.peers.record(id, Observation::Address(address), now);
    }

    /// Sends a silent node a datagram that it answers if it runs wire format 1.
    pub fn probe_wire_format(&mut self, id: ServerId) {
        let probe = self.format_1.build_probe(self.outbox.sender, id);
        // A probe that cannot be sent is like one that is lost.
        let _ = self.cluster.get_address(id).map(|address| self.sockets.send(address, &probe, probe.len()));
    }

    /// Queues an encoded envelope until the next flush, at the latest.
    #[inline]
    pub fn send(&mut self, recipient: Peer, envelope: &[u8]) {
        if recipient == Peer::AllNodes && self.cluster.settings().multicast.is_none() {
            let local = self.outbox.sender;
            let other_nodes = self.cluster.node_ids().map(Peer::Node).filter(|&node| node != local);
            self.outbox.push_envelope(recipient, other_nodes, envelope);
        } else {
            self.outbox.push_envelope(recipient, std::iter::once(recipient), envelope);
        }
        self.unflushed_bytes += envelope.len();
        if self.unflushed_bytes >= MAX_UNFLUSHED_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.unflushed_bytes = 0;
        let probed = self.outbox.drain(|recipient, datagrams, datagram_len| {
            let (address, sequence) = find_route(&self.cluster, recipient);
            datagrams.chunks_mut(datagram_len).for_each(|datagram| self.cipher.encrypt(sequence, datagram));
            let is_sent = address.is_some_and(|address| self.sockets.send(address, datagrams, datagram_len).is_ok());
            let counter = if is_sent { &mut self.traffic.sent } else { &mut self.traffic.unsent };
            *counter += datagrams.len().div_ceil(datagram_len) as u64;
        });
        probed.into_iter().for_each(|recipient| self.probe_path(recipient));
    }

    #[cold]
    fn probe_path(&mut self, recipient: Peer) {
        let (Some(address), sequence) = find_route(&self.cluster, recipient) else { return };
        if self.cluster.settings().datagram_bytes.is_none() && !self.sockets.may_fragment() {
            for len in PROBE_LENS {
                let mut probe = self.outbox.build_probe(recipient, len);
                self.cipher.encrypt(sequence, &mut probe);
                // A probe that exceeds the interface's MTU is like one that is lost.
                let _ = self.sockets.send(address, &probe, probe.len());
            }
        }
    }

    /// Flushes, and unless datagrams are pending, waits for one, for the waker or until `deadline`.
    pub fn wait(&mut self, now: Instant, deadline: Instant) -> io::Result<()> {
        self.outbox.path_sizes.now = now;
        let is_drained = self.sockets.is_drained();
        if is_drained {
            for (sender, id, indices) in self.reassembler.collect_nacks(now) {
                let max_frame_len = 3 * indices.len() + 16;
                self.outbox.push_frame(sender, &Frame::Nack(id, indices), max_frame_len);
            }
        }
        self.flush();
        if is_drained {
            let deadline = self.reassembler.get_next_deadline().map_or(deadline, |it| it.min(deadline));
            self.sockets.wait(deadline.saturating_duration_since(now))
        } else if self.cluster.settings().multicast.is_some() {
            // The other socket may be readable too.
            self.sockets.wait(Duration::ZERO)
        } else {
            Ok(())
        }
    }

    /// Flushes and waits for an event, regardless of pending datagrams.
    pub fn pause(&mut self, timeout: Duration) -> io::Result<()> {
        self.flush();
        self.sockets.wait(timeout)
    }

    /// Appends the envelopes of one datagram to `inbox`, and returns whether there was a datagram.
    #[inline]
    pub fn receive<M: Codec>(&mut self, now: Instant, inbox: &mut Vec<(Peer, Envelope<M>)>) -> bool {
        self.outbox.path_sizes.now = now;
        let Some(datagram) = self.sockets.next_datagram() else { return false };
        self.traffic.received += 1;
        if datagram.first() == Some(&format_1::WIRE_FORMAT) {
            let datagram = self.format_1.inspect(datagram);
            self.handle_format_1(datagram, now);
            return true;
        }
        let plaintext = self.cipher.decrypt(datagram);
        let Some((header, mut frames)) = plaintext.and_then(|it| postcard::take_from_bytes::<RoutingHeader>(it).ok())
        else {
            self.traffic.refused += 1;
            return true;
        };
        let RoutingHeader { sender, recipient, membership } = header;
        let local = self.outbox.sender;
        if sender == local && recipient == Peer::AllNodes {
            return true;
        }
        let mut is_acceptable = recipient.includes(local);
        let mut is_sender_known = true;
        if let Peer::Node(id) = sender {
            is_sender_known = id.index() < self.outbox.membership.node_count;
            if membership == self.outbox.membership {
                self.peers.record_agreement(id);
            } else {
                self.peers.record(id, Observation::Membership(membership), now);
            }
        }
        is_acceptable &= membership == self.outbox.membership || is_compatible(self.cluster.settings(), membership);
        if !(is_acceptable && is_sender_known) {
            self.traffic.refused += 1;
            // A rejection is never answered, so two nodes cannot loop.
            let is_rejection = matches!(postcard::from_bytes(frames), Ok(Frame::Rejection(_)));
            if matches!(local, Peer::Node(_))
                && !matches!(recipient, Peer::Client(_))
                && is_sender_known
                && !is_rejection
            {
                self.outbox.push_frame(sender, &Frame::Rejection(recipient), MAX_REJECTION_LEN);
            }
            return true;
        }
        let mut deliver = |bytes: &[u8]| inbox.extend(postcard::from_bytes(bytes).map(|envelope| (sender, envelope)));
        while let Ok((frame, rest)) = postcard::take_from_bytes(frames) {
            frames = rest;
            match frame {
                Frame::End => break,
                Frame::Whole(envelope) => deliver(envelope),
                Frame::Fragment(fragment) => {
                    self.reassembler.insert(sender, &fragment, now).iter().for_each(|it| deliver(it))
                }
                Frame::Nack(id, indices) => self.outbox.push_fragments(sender, id, indices),
                Frame::Probe(len) => self.outbox.push_frame(sender, &Frame::ProbeAck(len), MAX_PROBE_ACK_LEN),
                Frame::ProbeAck(len) => self.outbox.path_sizes.record_acknowledgement(sender, len),
                Frame::Rejection(intended) => {
                    if let (Peer::Node(intended), Peer::Node(actual)) = (intended, sender)
                        && intended != actual
                    {
                        self.peers.record(intended, Observation::AnsweredBy(actual), now);
                    }
                }
            }
        }
        true
    }

    #[cold]
    fn handle_format_1(&mut self, datagram: Option<Format1Datagram>, now: Instant) {
        match datagram {
            Some(Format1Datagram::Probe) => return,
            Some(Format1Datagram::From(Peer::Node(id))) => self.peers.record(id, Observation::OldWireFormat, now),
            Some(_) if self.last_old_client_log.is_none_or(|time| now > time + OLD_CLIENT_LOG_INTERVAL) => {
                self.last_old_client_log = Some(now);
                tracing::warn!(
                    "refusing a client that uses wire format 1; this rpstar uses format 2, so upgrade the client"
                );
            }
            _ => {}
        }
        self.traffic.refused += 1;
    }
}
