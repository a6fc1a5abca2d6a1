//! Opens an authenticated stream between every two processes. timely's own setup has neither a
//! timeout nor authentication.

use crate::key::SharedKey;
use crate::noise::{NoiseStream, Role};
use socket2::{SockRef, TcpKeepalive};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

const WIRE_VERSION: &str = "rpstar mesh 2";
pub const JOIN_TIMEOUT: Duration = Duration::from_secs(60);
/// Bounds one connection attempt, and the time for which an idle client blocks the listener.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(5);
/// An unreachable host is detected after four of these.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);

/// Why the processes could not be connected.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// The process at this address did not complete a handshake before the timeout.
    #[error("the process at {0} did not join within a minute; each needs the same list of hosts and the same key")]
    Absent(SocketAddr),
    /// The process at this address closed the connection, or failed the handshake.
    #[error("the handshake with {0} failed; each process needs the same list of hosts and the same key")]
    HandshakeFailed(SocketAddr),
    /// The operating system refused a socket or a thread.
    #[error("cannot connect the processes: {0}")]
    System(#[from] io::Error),
}

fn retry_until<T>(deadline: Instant, mut attempt: impl FnMut() -> io::Result<T>) -> Option<T> {
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(RETRY_INTERVAL),
            result => return result.ok(),
        }
    }
}

fn configure_socket(socket: &TcpStream) -> io::Result<()> {
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_INTERVAL).with_interval(KEEPALIVE_INTERVAL).with_retries(3);
    SockRef::from(socket).set_tcp_keepalive(&keepalive)?;
    // Keepalives are sent only while no data waits to be acknowledged.
    #[cfg(target_os = "linux")]
    SockRef::from(socket).set_tcp_user_timeout(Some(4 * KEEPALIVE_INTERVAL))?;
    socket.set_read_timeout(None)?;
    socket.set_nodelay(true)
}

/// One process's parameters for connecting to the others.
pub struct Connector<'a> {
    pub hosts: &'a [SocketAddr],
    pub rank: usize,
    pub key: &'a SharedKey,
    pub timeout: Duration,
}

impl Connector<'_> {
    /// Connects to the processes with a lower rank, and accepts those with a higher one. Returns a
    /// stream for each rank but `rank`.
    pub fn connect_all(&self, listener: &TcpListener) -> Result<Vec<Option<NoiseStream>>, JoinError> {
        let deadline = Instant::now() + self.timeout;
        let mut streams = vec![None; self.hosts.len()];
        for (peer_rank, stream) in streams.iter_mut().enumerate().take(self.rank) {
            *stream = Some(self.connect_peer(peer_rank, deadline)?);
        }
        listener.set_nonblocking(true)?;
        while let Some(missing) = (self.rank + 1..self.hosts.len()).find(|&index| streams[index].is_none()) {
            let accepted = retry_until(deadline, || self.accept_peer(listener));
            let (peer_rank, stream) = accepted.ok_or(JoinError::Absent(self.hosts[missing]))?;
            streams[peer_rank] = Some(stream);
        }
        streams.iter().flatten().try_for_each(|stream| configure_socket(stream.socket()))?;
        Ok(streams)
    }

    /// Binds a handshake to the wire format, the process count and the responder.
    fn build_prologue(&self, responder_rank: usize) -> Vec<u8> {
        format!("{WIRE_VERSION}: {responder_rank} of {}", self.hosts.len()).into_bytes()
    }

    fn connect_peer(&self, peer_rank: usize, deadline: Instant) -> Result<NoiseStream, JoinError> {
        let address = self.hosts[peer_rank];
        let socket = retry_until(deadline, || TcpStream::connect_timeout(&address, ATTEMPT_TIMEOUT));
        let socket = socket.ok_or(JoinError::Absent(address))?;
        // The peer responds only after it has connected to its own predecessors.
        socket.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now()).max(ATTEMPT_TIMEOUT)))?;
        let handshake = NoiseStream::handshake(socket, Role::Initiator, self.key, &self.build_prologue(peer_rank));
        let mut stream = handshake.map_err(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => JoinError::Absent(address),
            _ => JoinError::HandshakeFailed(address),
        })?;
        stream.write_all(&(self.rank as u64).to_le_bytes())?;
        Ok(stream)
    }

    fn accept_peer(&self, listener: &TcpListener) -> io::Result<(usize, NoiseStream)> {
        let (socket, _) = listener.accept()?;
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(ATTEMPT_TIMEOUT))?;
        let mut stream = NoiseStream::handshake(socket, Role::Responder, self.key, &self.build_prologue(self.rank))?;
        // Only a peer with the session's keys can encrypt its rank, which rules out a replayed handshake.
        let mut encoded_rank = [0; 8];
        stream.read_exact(&mut encoded_rank)?;
        let mut expected_ranks = self.rank + 1..self.hosts.len();
        let peer_rank = expected_ranks.find(|&index| index as u64 == u64::from_le_bytes(encoded_rank));
        Ok((peer_rank.ok_or(ErrorKind::InvalidData)?, stream))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_with_another_key_is_rejected_and_the_right_one_still_joins() {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let hosts = listeners.each_ref().map(|listener| listener.local_addr().unwrap());
        let [key, other_key] = [(); 2].map(|()| SharedKey::generate().unwrap());
        let connect = |rank: usize, key| {
            Connector { hosts: &hosts, rank, key, timeout: JOIN_TIMEOUT }.connect_all(&listeners[rank])
        };
        std::thread::scope(|scope| {
            let responder = scope.spawn(|| connect(0, &key).unwrap());
            assert!(matches!(connect(1, &other_key), Err(JoinError::HandshakeFailed(address)) if address == hosts[0]));
            connect(1, &key).unwrap().remove(0).unwrap().write_all(b"ok").unwrap();
            let mut received = [0; 2];
            responder.join().unwrap().remove(1).unwrap().read_exact(&mut received).unwrap();
            assert_eq!(&received, b"ok");
        });
    }

    #[test]
    fn a_client_without_a_key_does_not_count_as_a_peer() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hosts = [listener.local_addr().unwrap(); 2];
        TcpStream::connect(hosts[0]).unwrap().write_all(&[0; 64]).unwrap();
        let key = SharedKey::generate().unwrap();
        let connector = Connector { hosts: &hosts, rank: 0, key: &key, timeout: Duration::from_millis(50) };
        assert!(matches!(connector.connect_all(&listener), Err(JoinError::Absent(_))));
    }
}
