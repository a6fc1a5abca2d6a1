//! Encrypts and authenticates datagrams.
//!
//! A sender draws a session id of 128 random bits, and derives its run key from that and the cluster's secret. Its
//! nonces count up, so none repeats under one key. It starts a new session before the key reaches its usage limit.

use super::aead::{Aead, AegisKey, Nonce, TAG_LEN};
use crate::common::generate_random_bytes;
use crate::config::Secret;
use lru::LruCache;
use ring::hkdf::{HKDF_SHA256, Prk, Salt};
use std::io;
use std::num::NonZero;

/// The wire format, the session id and the nonce.
pub const HEADER_LEN: usize = 1 + 16 + 12;
const MAX_SESSIONS: NonZero<usize> = NonZero::new(4096).unwrap();
/// The 16-byte blocks per run key. That is within what TLS 1.3 allows even for AES-GCM, whose limit is far below AEGIS's.
const MAX_KEY_BLOCKS: u64 = 1 << 32;

type SessionId = [u8; 16];

/// Each recipient has its own sequence of nonces, so that its replay window sees few gaps.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NonceSequence(pub u32);

/// The latest counters that have been received in a nonce sequence.
#[derive(Default)]
struct ReplayWindow {
    highest_counter: u64,
    received_mask: u128,
}

impl ReplayWindow {
    /// Records `counter`, and returns whether it is new and inside the window.
    fn insert(&mut self, counter: u64) -> bool {
        let to_shift = |distance: u64| u32::try_from(distance).unwrap_or(u32::MAX);
        if counter > self.highest_counter {
            self.received_mask = self.received_mask.unbounded_shl(to_shift(counter - self.highest_counter));
            self.highest_counter = counter;
        }
        let bit = 1u128.unbounded_shl(to_shift(self.highest_counter - counter));
        let is_new = bit & !self.received_mask != 0;
        self.received_mask |= bit;
        is_new
    }
}

struct KeyDeriver {
    root_key: Prk,
    context: Vec<u8>,
}

impl KeyDeriver {
    fn derive_key<Key: Aead>(&self, session_id: &SessionId) -> Key {
        let info = [&session_id[..], &self.context];
        let mut key = [0; 32];
        self.root_key.expand(&info, HKDF_SHA256).and_then(|it| it.fill(&mut key)).expect("HKDF can output one key");
        Key::from_bytes(key)
    }
}

pub struct Cipher<Key = AegisKey> {
    wire_format: u8,
    deriver: KeyDeriver,
    session_id: SessionId,
    key: Key,
    key_block_count: u64,
    counters: foldhash::HashMap<NonceSequence, u64>,
    /// A datagram of an evicted sender can be replayed once, which the protocols treat as duplication.
    senders: LruCache<(SessionId, NonceSequence), (Key, ReplayWindow)>,
}

impl<Key: Aead> Cipher<Key> {
    /// Two ciphers interoperate only if all three arguments are equal.
    pub fn new(wire_format: u8, secret: &Secret, context: Vec<u8>) -> io::Result<Self> {
        let deriver = KeyDeriver { root_key: Salt::new(HKDF_SHA256, b"rpstar wire").extract(secret), context };
        let session_id = generate_random_bytes()?;
        Ok(Self {
            wire_format,
            key: deriver.derive_key(&session_id),
            deriver,
            session_id,
            key_block_count: 0,
            counters: Default::default(),
            senders: LruCache::new(MAX_SESSIONS),
        })
    }

    /// The next session id is as unique as the random first, and cannot fail to be drawn.
    #[cold]
    fn rotate_key(&mut self) {
        self.session_id = u128::from_le_bytes(self.session_id).wrapping_add(1).to_le_bytes();
        self.key = self.deriver.derive_key(&self.session_id);
        self.key_block_count = 0;
    }

    /// Encrypts `datagram` in place. Its first `HEADER_LEN` and last `TAG_LEN` bytes are overwritten.
    pub fn encrypt(&mut self, sequence: NonceSequence, datagram: &mut [u8]) {
        let block_count = datagram.len().div_ceil(16) as u64;
        if self.key_block_count + block_count > MAX_KEY_BLOCKS {
            self.rotate_key();
        }
        self.key_block_count += block_count;
        let counter = self.counters.entry(sequence).or_default();
        *counter += 1;
        let mut nonce = [0; 12];
        nonce[..4].copy_from_slice(&sequence.0.to_le_bytes());
        nonce[4..].copy_from_slice(&counter.to_le_bytes());
        let (header, rest) = datagram.split_at_mut(HEADER_LEN);
        let (plaintext, tag) = rest.split_at_mut(rest.len() - TAG_LEN);
        header[0] = self.wire_format;
        header[1..17].copy_from_slice(&self.session_id);
        header[17..].copy_from_slice(&nonce);
        tag.copy_from_slice(&self.key.encrypt(nonce, header, plaintext));
    }

    /// Returns the plaintext of a datagram that is authentic and not a replay.
    pub fn decrypt<'a>(&mut self, datagram: &'a mut [u8]) -> Option<&'a [u8]> {
        let (header, rest) = datagram.split_first_chunk_mut::<HEADER_LEN>()?;
        let (ciphertext, tag) = rest.split_last_chunk_mut()?;
        let (session_id, nonce) = header.strip_prefix(&[self.wire_format])?.split_first_chunk()?;
        let sender = (*session_id, NonceSequence(u32::from_le_bytes(*nonce.first_chunk()?)));
        let counter = u64::from_le_bytes(*nonce.last_chunk()?);
        let nonce = Nonce::try_from(nonce).ok()?;
        let mut decrypt_with = |key: &Key| key.decrypt(nonce, header, ciphertext, *tag);
        let window = match self.senders.get_mut(&sender) {
            Some((key, window)) => decrypt_with(key).then_some(window)?,
            None => {
                // Only an authentic datagram may evict a sender.
                let key = Some(self.deriver.derive_key(session_id)).filter(|key| decrypt_with(key))?;
                &mut self.senders.get_or_insert_mut(sender, || (key, ReplayWindow::default())).1
            }
        };
        window.insert(counter).then_some(ciphertext)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_cipher(secret: u8, context: &str) -> Cipher {
        Cipher::new(2, &[secret; 32], context.into()).unwrap()
    }

    fn encrypt_sample(cipher: &mut Cipher) -> Vec<u8> {
        let mut datagram = [&[0; HEADER_LEN][..], b"secret", &[0; TAG_LEN]].concat();
        cipher.encrypt(NonceSequence(0), &mut datagram);
        datagram
    }

    #[test]
    fn only_an_unmodified_datagram_decrypts_and_only_with_the_same_secret_and_context() {
        let datagram = encrypt_sample(&mut new_cipher(1, "context"));
        assert!(!datagram.windows(6).any(|bytes| bytes == b"secret"));
        let mut receiver = new_cipher(1, "context");
        for offset in 0..datagram.len() {
            let mut modified = datagram.clone();
            assert!(receiver.decrypt(&mut datagram.clone()[..offset]).is_none());
            modified[offset] ^= 1;
            assert!(receiver.decrypt(&mut modified).is_none());
        }
        for mut other in [new_cipher(2, "context"), new_cipher(1, "another context")] {
            assert!(other.decrypt(&mut datagram.clone()).is_none());
        }
        assert_eq!(receiver.decrypt(&mut datagram.clone()).unwrap(), b"secret");
    }

    #[test]
    fn a_reordered_datagram_decrypts_and_a_replayed_one_does_not() {
        let [mut sender, mut receiver] = [new_cipher(1, ""), new_cipher(1, "")];
        let datagrams = Vec::from_iter((0..200).map(|_| encrypt_sample(&mut sender)));
        let accepted =
            [150, 100, 150, 199, 100, 101, 0].map(|it| receiver.decrypt(&mut datagrams[it].clone()).is_some());
        assert_eq!(accepted, [true, true, false, true, false, true, false]);
    }

    #[test]
    fn two_runs_produce_different_ciphertexts() {
        let [first, second] = [(); 2].map(|()| encrypt_sample(&mut new_cipher(1, "")));
        assert_ne!(first[HEADER_LEN..], second[HEADER_LEN..]);
    }

    #[test]
    fn the_run_key_rotates_at_its_usage_limit_and_no_datagram_is_lost() {
        let [mut sender, mut receiver] = [new_cipher(1, ""), new_cipher(1, "")];
        sender.key_block_count = MAX_KEY_BLOCKS - 5;
        let mut datagrams = [(); 3].map(|()| encrypt_sample(&mut sender));
        let session_ids = datagrams.each_ref().map(|datagram| datagram[1..17].to_vec());
        assert!(session_ids[0] != session_ids[1] && session_ids[1] == session_ids[2]);
        assert!(datagrams.iter_mut().rev().all(|datagram| receiver.decrypt(datagram) == Some(b"secret")));
    }
}
