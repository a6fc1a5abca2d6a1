//! A loopback UDP proxy between clients and a node, which captures datagrams and drops some.

use super::test_cluster::TestCluster;
use rpstar_runtime::{Client, Cluster};
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const ETHERNET_PAYLOAD_BYTES: usize = 1500 - 28;

pub struct Proxy {
    pub node: SocketAddr,
    /// Every datagram that clients have sent, dropped or not.
    pub captured: Arc<Mutex<Vec<Vec<u8>>>>,
    cluster: Cluster,
}

impl Proxy {
    /// Forwards to node 0, dropping one datagram in `loss_period` and any that Ethernet cannot carry.
    /// Its thread exits when the proxy is dropped.
    pub fn start(cluster: &TestCluster, loss_period: u32) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let node = cluster.open().settings().nodes[0].socket_address().unwrap();
        let proxy_address = socket.local_addr().unwrap();
        let directory = cluster.get_path("proxied");
        let settings = std::fs::read_to_string(cluster.get_path("cluster.toml")).unwrap();
        std::fs::create_dir(&directory).unwrap();
        std::fs::copy(cluster.get_path("cluster.key"), directory.join("cluster.key")).unwrap();
        std::fs::write(directory.join("cluster.toml"), settings.replace(&node.to_string(), &proxy_address.to_string()))
            .unwrap();
        let captured = Arc::new(Mutex::new(Vec::new()));
        let weak_captured = Arc::downgrade(&captured);
        let mut rng = fastrand::Rng::with_seed(1);
        socket.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Some(captured) = weak_captured.upgrade() {
                if let Ok(len @ ..=ETHERNET_PAYLOAD_BYTES) = socket.recv(&mut buffer) {
                    captured.lock().unwrap().push(buffer[..len].to_vec());
                    if rng.u32(..loss_period) > 0 {
                        socket.send_to(&buffer[..len], node).unwrap();
                    }
                }
            }
        });
        Self { node, captured, cluster: Cluster::open(directory).unwrap() }
    }

    pub fn connect(&self) -> Client {
        let mut client = Client::connect(self.cluster.clone()).unwrap();
        client.set_timeout(Duration::from_secs(60));
        client
    }
}
