//! Tests of two endpoints on loopback.

use super::aead::{GcmKey, TAG_LEN};
use super::cipher::{Cipher, HEADER_LEN, NonceSequence};
use super::envelope::{EnvelopeId, Frame, RoutingHeader};
use super::format_1::Format1Detector;
use super::fragments::MAX_ENVELOPE_BYTES;
use super::{ClientAddress, Endpoint, Envelope, Peer};
use crate::common::{Codec, build_proptest_config, encode};
use crate::config::{Cluster, ClusterKey, Settings};
use crate::status::{Warning, WarningKind};
use proptest::prelude::*;
use rpstar_protocol::{ClientId, ProtocolName, ServerId, moulinette, rp};
use std::net::UdpSocket;
use std::time::{Duration, Instant};

fn bind_node_and_client() -> (Endpoint, Endpoint) {
    let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let settings = Settings::new(ProtocolName::RpC, vec![address]);
    let cluster = Cluster::new("unused".into(), settings, String::new(), ClusterKey::generate().unwrap());
    (Endpoint::bind_node(cluster.clone(), ServerId(0)).unwrap(), Endpoint::bind_client(cluster).unwrap().0)
}

/// Returns the messages in the pending datagrams, of which the first `drop_count` are discarded.
fn receive_messages(endpoint: &mut Endpoint, drop_count: usize) -> Vec<Vec<u8>> {
    let now = Instant::now();
    let mut inbox = Vec::new();
    endpoint.wait(now, now + Duration::from_millis(100)).unwrap();
    (0..drop_count).for_each(|_| _ = endpoint.sockets.next_datagram());
    while endpoint.receive::<Vec<u8>>(now, &mut inbox) {}
    inbox.iter().filter_map(|(_, envelope)| envelope.message().cloned()).collect()
}

#[test]
fn a_lost_fragment_costs_one_retransmitted_datagram() {
    let (mut node, mut client) = bind_node_and_client();
    let reply = vec![7; 20_000];
    node.send(client.outbox.sender, &encode(&Envelope::Message(&reply)));
    node.flush();
    let sent_count = node.traffic.sent;
    assert!(receive_messages(&mut client, 1).is_empty());
    client.wait(Instant::now() + Duration::from_secs(1), Instant::now()).unwrap();
    receive_messages(&mut node, 0);
    node.flush();
    assert_eq!((receive_messages(&mut client, 0), node.traffic.sent), (vec![reply], sent_count + 1));
}

#[test]
fn a_nack_for_an_unknown_envelope_or_another_recipients_is_not_answered() {
    let (mut node, mut client) = bind_node_and_client();
    let foreign_id = node.outbox.retransmissions.insert(Peer::Node(ServerId(0)), 1000, &[7; 20_000]);
    for id in [foreign_id, EnvelopeId(9)] {
        client.outbox.push_frame(node.outbox.sender, &Frame::Nack(id, vec![0]), 16);
    }
    client.flush();
    receive_messages(&mut node, 0);
    node.flush();
    assert_eq!((node.traffic.received, node.traffic.sent), (1, 0));
}

#[test]
fn a_client_refuses_a_datagram_for_another_client_at_its_address() {
    let (mut node, mut client) = bind_node_and_client();
    let Peer::Client(address) = client.outbox.sender else { unreachable!() };
    let other_client = Peer::Client(ClientAddress { id: ClientId(!address.id.0), ..address });
    node.send(other_client, &encode(&Envelope::Message(vec![1u8])));
    node.flush();
    assert_eq!((receive_messages(&mut client, 0).len(), client.traffic.refused), (0, 1));
}

#[test]
fn default_datagrams_fit_the_minimum_ipv6_mtu() {
    let (mut node, mut client) = bind_node_and_client();
    node.send(client.outbox.sender, &[7; 20_000]);
    node.flush();
    client.sockets.wait(Duration::from_secs(10)).unwrap();
    let lengths = Vec::from_iter(std::iter::from_fn(|| client.sockets.next_datagram().map(|it| it.len())));
    assert_eq!(lengths.iter().max(), Some(&(1280 - 40 - 8)));
}

/// Sends `count` messages from `node` over a path that drops any datagram above `mtu`, and lets `client` acknowledge
/// probes. Returns the number of messages received, and the length of the largest datagram that was not dropped.
fn transfer_messages(node: &mut Endpoint, client: &mut Endpoint, now: Instant, mtu: usize, count: usize) -> [usize; 2] {
    let Peer::Client(address) = client.outbox.sender else { unreachable!() };
    let message = Vec::from_iter((0..30_000u32).map(|number| (number % 101) as u8));
    let mut inbox = Vec::new();
    let mut max_len = 0;
    for _ in 0..count {
        node.wait(now, now).unwrap();
        while node.receive::<Vec<u8>>(now, &mut inbox) {}
        (0..3).for_each(|_| node.send(client.outbox.sender, &encode(&Envelope::Message(&message))));
        node.flush();
        client.sockets.wait(Duration::ZERO).unwrap();
        let datagrams = Vec::from_iter(std::iter::from_fn(|| client.sockets.next_datagram().map(|it| it.to_vec())));
        for datagram in datagrams.iter().filter(|datagram| datagram.len() <= mtu) {
            max_len = max_len.max(datagram.len());
            node.sockets.send(address.address, datagram, datagram.len()).unwrap();
            client.sockets.wait(Duration::from_secs(10)).unwrap();
            assert!(client.receive(now, &mut inbox));
        }
        client.flush();
    }
    assert!(inbox.iter().all(|(_, envelope)| envelope.message() == Some(&message)));
    [inbox.len() / 3, max_len]
}

#[cfg(target_os = "linux")]
#[test]
fn datagrams_grow_to_what_the_path_carries_and_shrink_when_it_changes() {
    let now = Instant::now();
    for (mtu, expected_len) in
        [(1280 - 48, 1232), (1420 - 48, 1232), (1500 - 28, 1452), (9001 - 28, 8952), (65_507, 65_000)]
    {
        let (mut node, mut client) = bind_node_and_client();
        assert_eq!(transfer_messages(&mut node, &mut client, now, mtu, 40), [40, expected_len]);
        assert_eq!(node.outbox.path_sizes.get_datagram_len(client.outbox.sender), expected_len);
        assert_eq!(transfer_messages(&mut node, &mut client, now + Duration::from_secs(1), 1232, 40), [40, 1232]);
    }
}

#[test]
fn a_datagram_of_wire_format_1_is_refused_with_a_warning_and_a_probe_is_ignored() {
    let (node, mut client) = bind_node_and_client();
    let mut detector = Format1Detector::new(node.cluster()).unwrap();
    let probe = detector.build_probe(Peer::Node(ServerId(0)), ServerId(0));
    deliver::<()>(&mut client, &node, &probe);
    assert_eq!((client.traffic.refused, client.list_warnings(Instant::now())), (0, Vec::new()));

    // As release 0.1.0 derives its key and lays out a datagram.
    let mut old_cipher = Cipher::<GcmKey>::new(1, &node.cluster().key().secret, b"rp-c 0 1".to_vec()).unwrap();
    let peers = encode(&(node.outbox.sender, client.outbox.sender));
    let mut datagram = [&[0; HEADER_LEN][..], &peers, &encode(&Frame::Whole(&[2])), &[0; TAG_LEN]].concat();
    old_cipher.encrypt(NonceSequence(0), &mut datagram);
    assert_eq!(deliver::<()>(&mut client, &node, &datagram).0, 0);
    let expected = Warning { node: ServerId(0), kind: WarningKind::OldWireFormat };
    assert_eq!((client.traffic.refused, client.list_warnings(Instant::now())), (1, vec![expected]));
}

/// Returns the number of envelopes that `receiver` decodes from `datagram`, and its peak allocation.
fn deliver<M: Codec>(receiver: &mut Endpoint, sender: &Endpoint, datagram: &[u8]) -> (usize, u64) {
    let mut inbox = Vec::new();
    sender.sockets.send(receiver.local_address().unwrap(), datagram, datagram.len()).unwrap();
    receiver.sockets.wait(Duration::from_secs(10)).unwrap();
    let allocations = allocation_counter::measure(|| assert!(receiver.receive::<M>(Instant::now(), &mut inbox)));
    (inbox.len(), allocations.bytes_max)
}

#[test]
fn any_datagram_is_accepted_or_dropped_in_bounded_memory() {
    let endpoints = std::cell::RefCell::new(bind_node_and_client());
    let bytes = prop::collection::vec(prop_oneof![3 => 0..4u8, 1 => any::<u8>()], 1..120);
    proptest!(build_proptest_config(3000), |(bytes in bytes)| {
        let (node, client) = &mut *endpoints.borrow_mut();
        prop_assert!(matches!(deliver::<rp::Message>(node, client, &bytes), (0, ..4096)));
        // Only a holder of the key reaches the frame parser and the envelope parser.
        for (frames, max_bytes) in [(bytes.clone(), 2 * MAX_ENVELOPE_BYTES), (encode(&Frame::Whole(&bytes)), 4 << 20)] {
            let sender = client.outbox.sender;
            let membership = client.outbox.membership;
            let header = encode(&RoutingHeader { sender, recipient: node.outbox.sender, membership });
            let [first, second] = [(); 2].map(|()| {
                let mut datagram = [&[0; HEADER_LEN][..], &header, &frames, &[0; TAG_LEN]].concat();
                client.cipher.encrypt(NonceSequence(0), &mut datagram);
                datagram
            });
            prop_assert!(deliver::<rp::Message>(node, client, &first).1 < max_bytes as u64);
            prop_assert!(deliver::<moulinette::Message>(node, client, &second).1 < max_bytes as u64);
        }
    });
    assert_eq!(endpoints.borrow().0.traffic.refused, 3000);
}
