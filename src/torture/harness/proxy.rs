//! A UDP proxy with one loopback port for each node and client. Every datagram to an endpoint passes through its port.

use crate::report::TortureCounts;
use fastrand::Rng;
use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

const MAX_DELAY_MICROS: u64 = 100_000;
const MAX_DELAYED_DATAGRAMS: usize = 10_000;
const IDLE_POLL_TIMEOUT: Duration = Duration::from_millis(50);

/// The index of a node's or a client's port. Nodes come first, in order of id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EndpointIndex(pub usize);

/// Fault probabilities for each datagram, and the current partition.
#[derive(Default)]
pub struct NetworkFaults {
    pub loss_probability: f64,
    pub duplication_probability: f64,
    pub delay_probability: f64,
    /// The endpoints that are partitioned from all others.
    pub partitioned: Vec<EndpointIndex>,
}

#[derive(Default)]
pub struct ProxyRoutes {
    /// The socket address of each endpoint that is running.
    pub targets: Vec<Option<SocketAddr>>,
    pub faults: NetworkFaults,
    pub counts: TortureCounts,
}

/// A handle on the forwarding thread, which exits soon after this is dropped.
pub struct Proxy {
    pub addresses: Vec<SocketAddr>,
    routes: Arc<Mutex<ProxyRoutes>>,
}

fn lock_routes(routes: &Mutex<ProxyRoutes>) -> MutexGuard<'_, ProxyRoutes> {
    routes.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Proxy {
    pub fn start(port_count: usize, rng: Rng) -> io::Result<Self> {
        let poll = Poll::new()?;
        let bind_port = |index| {
            let mut socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0).into())?;
            poll.registry().register(&mut socket, Token(index), Interest::READABLE).map(|()| socket)
        };
        let sockets = (0..port_count).map(bind_port).collect::<io::Result<Vec<_>>>()?;
        let addresses = sockets.iter().map(UdpSocket::local_addr).collect::<io::Result<_>>()?;
        let routes = Arc::new(Mutex::new(ProxyRoutes { targets: vec![None; port_count], ..ProxyRoutes::default() }));
        let forwarder = Forwarder { sockets, delayed: BinaryHeap::new(), rng };
        let weak_routes = Arc::downgrade(&routes);
        std::thread::Builder::new().name("proxy".to_owned()).spawn(move || forwarder.run(poll, &weak_routes))?;
        Ok(Self { addresses, routes })
    }

    pub fn lock_routes(&self) -> MutexGuard<'_, ProxyRoutes> {
        lock_routes(&self.routes)
    }
}

struct Forwarder {
    sockets: Vec<UdpSocket>,
    /// Each delayed datagram with its deadline and destination, earliest first.
    delayed: BinaryHeap<Reverse<(Instant, EndpointIndex, Vec<u8>)>>,
    rng: Rng,
}

impl Forwarder {
    fn run(mut self, mut poll: Poll, routes: &Weak<Mutex<ProxyRoutes>>) {
        let mut events = Events::with_capacity(self.sockets.len());
        let mut buffer = vec![0; 1 << 16];
        loop {
            let deadline = self.delayed.peek().map(|Reverse((deadline, ..))| *deadline);
            let timeout = deadline.map_or(IDLE_POLL_TIMEOUT, |it| it.saturating_duration_since(Instant::now()));
            // It fails only with EINTR, which is an early wake-up.
            let _ = poll.poll(&mut events, Some(timeout));
            let Some(routes) = routes.upgrade() else { return };
            let mut routes = lock_routes(&routes);
            let now = Instant::now();
            for destination in events.iter().map(|event| EndpointIndex(event.token().0)) {
                while let Ok((len, source)) = self.sockets[destination.0].recv_from(&mut buffer) {
                    self.route_datagram(&mut routes, source, destination, &buffer[..len], now);
                }
            }
            while self.delayed.peek().is_some_and(|Reverse((deadline, ..))| *deadline <= now)
                && let Some(Reverse((_, destination, datagram))) = self.delayed.pop()
            {
                self.send_datagram(&routes, destination, &datagram);
            }
        }
    }

    fn route_datagram(
        &mut self,
        routes: &mut ProxyRoutes,
        source: SocketAddr,
        destination: EndpointIndex,
        datagram: &[u8],
        now: Instant,
    ) {
        // An operator's command has no port, and is never partitioned.
        let sender = routes.targets.iter().position(|target| *target == Some(source)).map(EndpointIndex);
        let NetworkFaults { loss_probability, duplication_probability, delay_probability, ref partitioned } =
            routes.faults;
        routes.counts.datagrams += 1;
        let crosses_partition =
            sender.is_some_and(|sender| partitioned.contains(&sender)) != partitioned.contains(&destination);
        if crosses_partition || self.rng.f64() < loss_probability {
            routes.counts.dropped += 1;
            return;
        }
        let duplicate_count = u64::from(self.rng.f64() < duplication_probability);
        routes.counts.duplicated += duplicate_count;
        for _ in 0..=duplicate_count {
            if self.rng.f64() < delay_probability && self.delayed.len() < MAX_DELAYED_DATAGRAMS {
                let max_micros = MAX_DELAY_MICROS >> self.rng.u32(..6);
                let deadline = now + Duration::from_micros(self.rng.u64(..max_micros));
                self.delayed.push(Reverse((deadline, destination, datagram.to_vec())));
                routes.counts.delayed += 1;
            } else {
                self.send_datagram(routes, destination, datagram);
            }
        }
    }

    fn send_datagram(&self, routes: &ProxyRoutes, destination: EndpointIndex, datagram: &[u8]) {
        if let Some(target) = routes.targets[destination.0] {
            // A failed send is one more lost datagram.
            let _ = self.sockets[destination.0].send_to(datagram, target);
        }
    }
}
