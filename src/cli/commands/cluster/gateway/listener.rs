//! The listening socket, and a thread for each connection.

use super::backend::Backend;
use super::connection::{serve_connection, wait_for_events};
use super::error::{GatewayError, ReplyError};
use super::resp::ReplyBuffer;
use rustix::event::PollFlags;
use rustix::fs::Mode;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// How often the interrupt flag is checked, and how long to wait after a failed `accept`.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub enum Listener {
    Tcp(TcpListener),
    /// The path is removed on drop.
    Unix(UnixListener, PathBuf),
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            let _ = fs::remove_file(path);
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Tcp(listener) => listener.as_fd(),
            Self::Unix(listener, _) => listener.as_fd(),
        }
    }
}

/// Whether `path` is the socket of a process that was killed.
fn is_stale_socket(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

impl Listener {
    pub fn bind_tcp(address: SocketAddr) -> Result<Self, GatewayError> {
        TcpListener::bind(address).map(Self::Tcp).map_err(|source| GatewayError::Tcp { address, source })
    }

    /// The socket has mode 600 from its creation. The umask is process-wide, so call this before any thread starts.
    pub fn bind_unix(path: &Path) -> Result<Self, GatewayError> {
        let to_error = |source| GatewayError::Unix { path: path.into(), source };
        if is_stale_socket(path) {
            fs::remove_file(path).map_err(to_error)?;
        }
        let previous_umask = rustix::process::umask(Mode::from_raw_mode(0o177));
        let listener = UnixListener::bind(path);
        rustix::process::umask(previous_umask);
        Ok(Self::Unix(listener.map_err(to_error)?, path.into()))
    }

    pub fn format_address(&self) -> io::Result<String> {
        match self {
            Self::Tcp(listener) => Ok(listener.local_addr()?.to_string()),
            Self::Unix(_, path) => Ok(path.to_string_lossy().into_owned()),
        }
    }

    fn accept_connection(&self) -> io::Result<OwnedFd> {
        let socket: OwnedFd = match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                // Otherwise a peer whose host has gone would hold its connection slot for ever.
                rustix::net::sockopt::set_socket_keepalive(&stream, true)?;
                stream.into()
            }
            Self::Unix(listener, _) => listener.accept()?.0.into(),
        };
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket)
    }

    pub fn serve_connections(
        &self,
        backend: &Arc<Backend>,
        max_connections: usize,
        is_interrupted: &AtomicBool,
    ) -> io::Result<()> {
        rustix::io::ioctl_fionbio(self, true)?;
        // Each connection's thread holds a clone.
        let connection_counter = Arc::new(());
        while !is_interrupted.load(Relaxed) {
            wait_for_events(self, PollFlags::IN, Some(POLL_INTERVAL))?;
            let result = self.accept_connection().and_then(|socket| {
                if Arc::strong_count(&connection_counter) > max_connections {
                    refuse_connection(socket);
                    return Ok(());
                }
                spawn_connection_thread(socket, backend.clone(), connection_counter.clone())
            });
            if let Err(error) = result
                && error.kind() != ErrorKind::WouldBlock
            {
                tracing::warn!(%error, "cannot accept a connection");
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(())
    }
}

fn refuse_connection(socket: OwnedFd) {
    let mut reply = ReplyBuffer::default();
    reply.write_error(&ReplyError::TooManyConnections);
    // The client may have gone already.
    let _ = File::from(socket).write_all(&reply.bytes);
}

fn spawn_connection_thread(socket: OwnedFd, backend: Arc<Backend>, counter: Arc<()>) -> io::Result<()> {
    let serve = move || {
        if serve_connection(socket, &backend).is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            tracing::warn!("closed a connection that did not authenticate, or did not read its replies, in time");
        }
        drop(counter);
    };
    std::thread::Builder::new().name("connection".to_owned()).spawn(serve).map(drop)
}
