//! One connection's non-blocking I/O, and the limits on it.

use super::backend::Backend;
use super::resp::decode_request;
use super::session::Session;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

const READ_BYTES: usize = 128 << 10;
const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_UNAUTHENTICATED_REQUEST_BYTES: usize = 4 << 10;
/// Many clients send a whole pipeline before they read, so replies must queue. Beyond this, requests wait.
const MAX_QUEUED_REPLY_BYTES: usize = 64 << 20;
/// How long a client may take to authenticate, and how long it may leave a full or final queue of replies unread.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the events of `socket` among `flags`, which are none after `timeout` or a signal.
pub fn wait_for_events(socket: impl AsFd, flags: PollFlags, timeout: Option<Duration>) -> io::Result<PollFlags> {
    let mut descriptors = [PollFd::new(&socket, flags)];
    match poll(&mut descriptors, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(descriptors[0].revents()),
        Err(error) => Err(error.into()),
    }
}

fn ignore_would_block(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        result => result.map(Some),
    }
}

struct Connection<'a> {
    socket: File,
    session: Session<'a>,
    /// Only `input[..input_len]` holds received bytes.
    input: Vec<u8>,
    input_len: usize,
    /// The bytes at the start of the session's replies that have been sent.
    sent_len: usize,
    last_progress_time: Instant,
}

impl Connection<'_> {
    fn count_queued_bytes(&self) -> usize {
        self.session.replies.bytes.len() - self.sent_len
    }

    fn accepts_requests(&self) -> bool {
        let max_bytes = if self.session.is_authenticated { MAX_QUEUED_REPLY_BYTES } else { READ_BYTES };
        !self.session.is_closing && self.count_queued_bytes() < max_bytes
    }

    fn receive_bytes(&mut self) -> io::Result<()> {
        self.input.resize(self.input.len().max(self.input_len + READ_BYTES), 0);
        match ignore_would_block(self.socket.read(&mut self.input[self.input_len..]))? {
            Some(0) => self.session.is_closing = true,
            len => self.input_len += len.unwrap_or(0),
        }
        Ok(())
    }

    /// Handles the complete requests that have been received. Returns whether any were left for lack of room.
    fn handle_requests(&mut self, deadline: Instant) -> bool {
        let mut offset = 0;
        let mut arguments = Vec::new();
        let has_backlog = loop {
            if !self.accepts_requests() {
                break true;
            }
            let max_bytes = match self.session.is_authenticated {
                true => MAX_REQUEST_BYTES,
                false if Instant::now() < deadline => MAX_UNAUTHENTICATED_REQUEST_BYTES,
                false => break false,
            };
            match decode_request(&self.input[offset..self.input_len], max_bytes, &mut arguments) {
                Ok(Some(len)) => {
                    offset += len;
                    self.session.handle_request(&arguments);
                }
                Ok(None) => break false,
                // The start of the next request is unknown.
                Err(error) => {
                    self.session.reply_with_error(&error);
                    self.session.is_closing = true;
                }
            }
        };
        self.session.complete_batch();
        self.input.copy_within(offset..self.input_len, 0);
        self.input_len -= offset;
        if offset > 0 {
            self.last_progress_time = Instant::now();
        }
        has_backlog
    }

    fn send_replies(&mut self) -> io::Result<()> {
        let replies = &mut self.session.replies.bytes;
        if self.sent_len < replies.len()
            && let Some(len) = ignore_would_block(self.socket.write(&replies[self.sent_len..]))?
        {
            self.sent_len += len;
            self.last_progress_time = Instant::now();
        }
        // Moving the rest only when it is the smaller part keeps the total cost linear.
        if self.sent_len >= replies.len() - self.sent_len {
            replies.drain(..std::mem::take(&mut self.sent_len));
            replies.shrink_to(MAX_REQUEST_BYTES.max(2 * replies.len()));
        }
        Ok(())
    }
}

/// Serves a non-blocking socket until the client closes it or exceeds a limit.
pub fn serve_connection(socket: OwnedFd, backend: &Backend) -> io::Result<()> {
    let authentication_deadline = Instant::now() + CLIENT_TIMEOUT;
    let mut connection = Connection {
        socket: socket.into(),
        session: Session::new(backend),
        input: Vec::new(),
        input_len: 0,
        sent_len: 0,
        last_progress_time: Instant::now(),
    };
    loop {
        let has_backlog = connection.handle_requests(authentication_deadline);
        connection.send_replies()?;
        let accepts_requests = connection.accepts_requests();
        if has_backlog && accepts_requests {
            continue;
        }
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, accepts_requests);
        flags.set(PollFlags::OUT, connection.count_queued_bytes() > 0);
        let deadline = match connection.session.is_authenticated {
            true => (!accepts_requests).then(|| connection.last_progress_time + CLIENT_TIMEOUT),
            false => Some(authentication_deadline),
        };
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if flags.is_empty() {
            return Ok(());
        } else if timeout == Some(Duration::ZERO) {
            return Err(ErrorKind::TimedOut.into());
        }
        let events = wait_for_events(&connection.socket, flags, timeout)?;
        if accepts_requests && !events.difference(PollFlags::OUT).is_empty() {
            connection.receive_bytes()?;
        }
    }
}
