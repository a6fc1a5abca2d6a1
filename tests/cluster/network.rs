//! Loss, datagrams that are not authentic, IPv6 and IP multicast.

use super::proxy::Proxy;
use super::test_cluster::{PROTOCOLS, TestCluster};
use crate::support::{run_in_namespace, run_on_bridge, wait_until};
use std::net::UdpSocket;

#[test]
fn the_largest_records_survive_5_percent_loss_and_only_missing_fragments_are_resent() {
    const RECORD_COUNT: u8 = 40;
    for protocol in PROTOCOLS {
        let cluster = TestCluster::start_new(protocol, 1);
        let proxy = Proxy::start(&cluster, 20);
        let mut client = proxy.connect();
        for byte in 0..RECORD_COUNT {
            client.put([byte; 256], [byte; 65_536]).unwrap();
            assert_eq!(client.get([byte; 256]).unwrap().unwrap().bytes(), [byte; 65_536]);
        }
        // Resending whole values until one got through would take fourteen times as much.
        let captured = proxy.captured.lock().unwrap();
        assert!(captured.iter().map(Vec::len).sum::<usize>() < 4 * 65_536 * usize::from(RECORD_COUNT));
        assert_eq!(captured.iter().map(Vec::len).max(), Some(1500 - 48), "probing has found the path's size");
    }
}

#[test]
fn garbage_truncated_wrong_key_and_replayed_datagrams_change_nothing_and_get_no_answer() {
    for protocol in [PROTOCOLS[1], PROTOCOLS[3]] {
        let [mut cluster, foreign_cluster] = [(); 2].map(|()| TestCluster::start_new(protocol, 1));
        let [proxy, foreign_proxy] = [&cluster, &foreign_cluster].map(|cluster| Proxy::start(cluster, u32::MAX));
        proxy.connect().put("key", "secret and old").unwrap();
        foreign_proxy.connect().put("key", "foreign").unwrap();
        cluster.connect().put("key", "new").unwrap();
        let authentic = proxy.captured.lock().unwrap().clone();
        let mut rng = fastrand::Rng::with_seed(1);
        assert!(!authentic.concat().windows(6).any(|bytes| bytes == b"secret"));
        let mut datagrams = [authentic.clone(), foreign_proxy.captured.lock().unwrap().clone()].concat();
        datagrams.extend((1..authentic[0].len()).map(|len| authentic[0][..len].to_vec()));
        datagrams.extend((1..40).map(|len| Vec::from_iter((0..len * 30).map(|_| rng.u8(..2)))));

        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        datagrams.iter().for_each(|datagram| _ = socket.send_to(datagram, proxy.node).unwrap());
        wait_until(|| cluster.get_status()["nodes"][0]["refused"] == datagrams.len());
        // A restart clears the node's replay window.
        cluster.kill_node(0);
        cluster.start_node(0);
        authentic.iter().for_each(|datagram| _ = socket.send_to(datagram, proxy.node).unwrap());
        assert_eq!(cluster.run("scan").stdout, "key\tnew\n");
        socket.set_nonblocking(true).unwrap();
        assert!(socket.recv(&mut [0; 2000]).is_err());
    }
}

#[test]
fn up_needs_no_setup_and_ipv6_works() {
    run_in_namespace(
        r#"ip link set lo up
        wait_for() { until grep -qs "is up" "$1"; do sleep 0.05; done; }
        $R up > default & wait_for default
        $R put a 1; test "$($R get a)" = 1
        $R init six --protocol rp-s --nodes 4 --bucket-capacity 2 --host ::1
        $R up six > out & wait_for out
        export RPSTAR_CLUSTER=six
        for key in a b c d; do $R put $key 6; done
        test "$($R scan | wc -l)" = 4"#,
    );
}

#[test]
fn ip_multicast_carries_rp_n_and_rp_c_between_three_hosts() {
    for protocol in ["rp-n", "rp-c"] {
        run_on_bridge(&format!("PROTOCOL={protocol}\n{}", include_str!("multicast.sh")));
    }
}
