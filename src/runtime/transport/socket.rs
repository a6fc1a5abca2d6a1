//! UDP sockets that send and receive many datagrams in one system call.

use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token, Waker};
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::{Domain, Socket, Type};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::time::{Duration, Instant};

/// The kernel may grant less.
const SOCKET_BUFFER_BYTES: usize = 8 << 20;
/// Generic receive offload coalesces datagrams up to this size.
const SLOT_BYTES: usize = 1 << 16;
const SLOT_COUNT: usize = if quinn_udp::BATCH_SIZE < 8 { quinn_udp::BATCH_SIZE } else { 8 };
pub const MAX_SEND_BYTES: usize = 65_000;
/// Waking a core takes longer than a request does. So after a wait that ended within `BUSY_THRESHOLD`, the next wait
/// busy-polls for at most `MAX_SPIN`.
const BUSY_THRESHOLD: Duration = Duration::from_micros(200);
const MAX_SPIN: Duration = Duration::from_micros(80);
const WAKER: Token = Token(usize::MAX);

struct Port {
    socket: UdpSocket,
    state: UdpSocketState,
    may_be_readable: bool,
}

/// The first socket sends. A node in a multicast group has a second, which only receives.
pub struct Sockets {
    poll: Poll,
    events: Events,
    is_busy: bool,
    ports: Vec<Port>,
    buffer: Vec<u8>,
    received: VecDeque<Range<usize>>,
}

fn new_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    // If the kernel refuses the size, its default applies.
    let _ = (socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES), socket.set_send_buffer_size(SOCKET_BUFFER_BYTES));
    Ok(socket)
}

impl Sockets {
    pub fn bind(address: SocketAddr, group: Option<SocketAddr>) -> io::Result<Self> {
        let socket = new_socket(address)?;
        socket.bind(&address.into())?;
        match (address.ip(), group) {
            (IpAddr::V4(interface), Some(_)) => socket.set_multicast_if_v4(&interface)?,
            (_, Some(SocketAddr::V6(group))) => socket.set_multicast_if_v6(group.scope_id())?,
            _ => {}
        }
        let mut sockets = Self {
            poll: Poll::new()?,
            events: Events::with_capacity(4),
            is_busy: false,
            ports: Vec::new(),
            buffer: vec![0; SLOT_BYTES * SLOT_COUNT],
            received: VecDeque::new(),
        };
        sockets.register(socket)?;
        Ok(sockets)
    }

    pub fn join_group(&mut self, group: SocketAddr) -> io::Result<()> {
        let socket = new_socket(group)?;
        socket.set_reuse_address(true)?;
        socket.bind(&group.into())?;
        match (group, self.local_address()?.ip()) {
            (SocketAddr::V4(group), IpAddr::V4(interface)) => socket.join_multicast_v4(group.ip(), &interface)?,
            (SocketAddr::V6(group), _) => socket.join_multicast_v6(group.ip(), group.scope_id())?,
            _ => return Err(ErrorKind::InvalidInput.into()),
        }
        self.register(socket)
    }

    fn register(&mut self, socket: Socket) -> io::Result<()> {
        let state = UdpSocketState::new((&socket).into())?;
        let mut socket = UdpSocket::from_std(socket.into());
        self.poll.registry().register(&mut socket, Token(self.ports.len()), Interest::READABLE)?;
        self.ports.push(Port { socket, state, may_be_readable: false });
        Ok(())
    }

    pub fn local_address(&self) -> io::Result<SocketAddr> {
        self.ports[0].socket.local_addr()
    }

    /// Creates the waker, which ends a wait from any thread. There can be only one.
    pub fn create_waker(&self) -> io::Result<Waker> {
        Waker::new(self.poll.registry(), WAKER)
    }

    /// Sends datagrams of `size` bytes, of which the last may be shorter.
    pub fn send(&self, destination: SocketAddr, datagrams: &[u8], size: usize) -> io::Result<()> {
        let Port { socket, state, .. } = &self.ports[0];
        let segments_per_call = state.max_gso_segments().min(MAX_SEND_BYTES / size).max(1);
        datagrams.chunks(segments_per_call * size).try_for_each(|contents| {
            let segment_size = (contents.len() > size).then_some(size);
            state.try_send(socket.into(), &Transmit { destination, ecn: None, contents, segment_size, src_ip: None })
        })
    }

    /// Whether the system may fragment a datagram that exceeds the path's MTU, instead of dropping it.
    pub fn may_fragment(&self) -> bool {
        self.ports[0].state.may_fragment()
    }

    pub fn is_drained(&self) -> bool {
        self.received.is_empty() && self.ports.iter().all(|port| !port.may_be_readable)
    }

    /// Waits until a socket is readable, the waker is woken, or `timeout` expires.
    pub fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        let start_time = Instant::now();
        self.events.clear();
        while self.is_busy && self.events.is_empty() && start_time.elapsed() < MAX_SPIN.min(timeout) {
            self.poll(Duration::ZERO)?;
            if self.events.is_empty() {
                std::thread::yield_now();
            }
        }
        if self.events.is_empty() {
            self.poll(timeout)?;
        }
        self.is_busy = !self.events.is_empty() && start_time.elapsed() < BUSY_THRESHOLD;
        for event in &self.events {
            self.ports.get_mut(event.token().0).into_iter().for_each(|port| port.may_be_readable = true);
        }
        Ok(())
    }

    fn poll(&mut self, timeout: Duration) -> io::Result<()> {
        self.poll
            .poll(&mut self.events, Some(timeout))
            .or_else(|it| if it.kind() == ErrorKind::Interrupted { Ok(()) } else { Err(it) })
    }

    pub fn next_datagram(&mut self) -> Option<&mut [u8]> {
        if self.received.is_empty() {
            self.receive();
        }
        Some(&mut self.buffer[self.received.pop_front()?])
    }

    /// The sockets divide the slots, so that neither can starve the other.
    fn receive(&mut self) {
        let slots_per_socket = (SLOT_COUNT / self.ports.len()).max(1);
        for (index, port) in self.ports.iter_mut().enumerate().filter(|(_, port)| port.may_be_readable) {
            let first_slot = (index * slots_per_socket).min(SLOT_COUNT - 1);
            let mut slots = self.buffer.chunks_exact_mut(SLOT_BYTES).skip(first_slot).take(slots_per_socket);
            let mut slots: [_; SLOT_COUNT] = std::array::from_fn(|_| IoSliceMut::new(slots.next().unwrap_or_default()));
            let mut metas = [RecvMeta::default(); SLOT_COUNT];
            let result =
                port.state.recv((&port.socket).into(), &mut slots[..slots_per_socket], &mut metas[..slots_per_socket]);
            // Any other error only reports an earlier datagram that was not delivered.
            port.may_be_readable = result
                .as_ref()
                .map_or_else(|it| it.kind() != ErrorKind::WouldBlock, |&count| count == slots_per_socket);
            for (meta, start) in
                metas[..result.unwrap_or(0)].iter().zip((first_slot * SLOT_BYTES..).step_by(SLOT_BYTES))
            {
                let stride = meta.stride.max(1);
                let end = start + meta.len;
                self.received.extend((start..end).step_by(stride).map(|offset| offset..end.min(offset + stride)));
            }
            if first_slot + slots_per_socket == SLOT_COUNT && !self.received.is_empty() {
                break;
            }
        }
    }
}
