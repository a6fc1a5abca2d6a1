//! A TCP stream that is authenticated and encrypted by the Noise protocol.
//!
//! Each Noise message is sent as a frame: its length in two big-endian bytes, then the ciphertext.

use crate::key::SharedKey;
use snow::{Builder, StatelessTransportState};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use timely::communication::allocator::zero_copy::stream::Stream;

const PROTOCOL: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
const MAX_MESSAGE_BYTES: usize = u16::MAX as usize;
const TAG_BYTES: usize = 16;
/// An ephemeral public key and the tag of an empty payload.
const HANDSHAKE_BYTES: usize = 32 + TAG_BYTES;

/// Clones share one session, so that no nonce is used twice.
#[derive(Clone)]
pub struct NoiseStream(Arc<Session>);

struct Session {
    socket: TcpStream,
    transport: StatelessTransportState,
    sender: Mutex<Sender>,
    receiver: Mutex<Receiver>,
}

#[derive(Default)]
struct Sender {
    nonce: u64,
    frame: Vec<u8>,
}

#[derive(Default)]
struct Receiver {
    nonce: u64,
    ciphertext: Vec<u8>,
    /// Decrypted bytes that have not been read yet.
    plaintext: VecDeque<u8>,
}

fn to_io_error(error: snow::Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error.to_string())
}

/// The side of a handshake.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Initiator,
    Responder,
}

impl NoiseStream {
    /// Fails unless the peer has the same `key` and `prologue`. The first handshake message can be
    /// replayed, so a responder has authenticated its peer only once it has also read from the stream.
    pub fn handshake(mut socket: TcpStream, role: Role, key: &SharedKey, prologue: &[u8]) -> io::Result<Self> {
        let build = || {
            let builder = Builder::new(PROTOCOL.parse()?).psk(0, &key.0)?.prologue(prologue)?;
            if role == Role::Initiator { builder.build_initiator() } else { builder.build_responder() }
        };
        let mut handshake = build().map_err(to_io_error)?;
        let mut message = [0; HANDSHAKE_BYTES];
        while !handshake.is_handshake_finished() {
            if handshake.is_my_turn() {
                handshake.write_message(&[], &mut message).map_err(to_io_error)?;
                socket.write_all(&message)?;
            } else {
                socket.read_exact(&mut message)?;
                handshake.read_message(&message, &mut []).map_err(to_io_error)?;
            }
        }
        let transport = handshake.into_stateless_transport_mode().map_err(to_io_error)?;
        Ok(Self(Arc::new(Session { socket, transport, sender: Mutex::default(), receiver: Mutex::default() })))
    }

    pub fn socket(&self) -> &TcpStream {
        &self.0.socket
    }
}

impl Read for NoiseStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut socket = &self.0.socket;
        let receiver = &mut *self.0.receiver.lock().unwrap_or_else(PoisonError::into_inner);
        while receiver.plaintext.is_empty() {
            let mut length = [0; 2];
            match socket.read_exact(&mut length) {
                // timely ends its streams with a marker, and so detects truncation by itself.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(0),
                result => result?,
            }
            receiver.ciphertext.resize(u16::from_be_bytes(length).into(), 0);
            socket.read_exact(&mut receiver.ciphertext)?;
            let mut plaintext = Vec::from(std::mem::take(&mut receiver.plaintext));
            plaintext.resize(receiver.ciphertext.len(), 0);
            let length = self.0.transport.read_message(receiver.nonce, &receiver.ciphertext, &mut plaintext);
            plaintext.truncate(length.map_err(to_io_error)?);
            receiver.plaintext = plaintext.into();
            receiver.nonce += 1;
        }
        receiver.plaintext.read(buffer)
    }
}

impl Write for NoiseStream {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let sender = &mut *self.0.sender.lock().unwrap_or_else(PoisonError::into_inner);
        let plaintext = &buffer[..buffer.len().min(MAX_MESSAGE_BYTES - TAG_BYTES)];
        let length = plaintext.len() + TAG_BYTES;
        sender.frame.resize(2 + length, 0);
        sender.frame[..2].copy_from_slice(&(length as u16).to_be_bytes());
        self.0.transport.write_message(sender.nonce, plaintext, &mut sender.frame[2..]).map_err(to_io_error)?;
        sender.nonce += 1;
        (&self.0.socket).write_all(&sender.frame)?;
        Ok(plaintext.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for NoiseStream {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.0.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.socket.shutdown(how)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::TcpListener;

    fn connect_pair() -> [NoiseStream; 2] {
        let key = SharedKey::generate().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        std::thread::scope(|scope| {
            let initiator = scope.spawn(|| NoiseStream::handshake(client, Role::Initiator, &key, b"").unwrap());
            let responder = NoiseStream::handshake(listener.accept().unwrap().0, Role::Responder, &key, b"").unwrap();
            [initiator.join().unwrap(), responder]
        })
    }

    #[test]
    fn a_payload_of_many_frames_arrives_unchanged() {
        let [mut sender, mut receiver] = connect_pair();
        let payload = Vec::from_iter((0..300_000u32).map(|index| (index % 251) as u8));
        let mut received = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| sender.write_all(&payload).and_then(|()| sender.shutdown(Shutdown::Write)).unwrap());
            receiver.read_to_end(&mut received).unwrap();
        });
        assert!(received == payload);
    }

    #[test]
    fn the_socket_carries_no_plaintext_and_a_repeated_frame_is_rejected() {
        let [mut sender, mut receiver] = connect_pair();
        let payload = b"the states of a search";
        sender.write_all(payload).unwrap();
        let mut frame = vec![0; 2 + payload.len() + TAG_BYTES];
        receiver.socket().read_exact(&mut frame).unwrap();
        assert!(!frame.windows(6).any(|window| window == b"states"));

        sender.socket().write_all(&frame.repeat(2)).unwrap();
        let mut buffer = [0; 64];
        assert_eq!(receiver.read(&mut buffer).unwrap(), payload.len());
        assert_eq!(receiver.read(&mut buffer).unwrap_err().kind(), ErrorKind::InvalidData);
    }
}
