//! The authenticated encryption of each wire format.

use aegis::aegis256::Aegis256;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, UnboundKey};

pub const TAG_LEN: usize = 16;

pub type Nonce = [u8; 12];
pub type Tag = [u8; TAG_LEN];

/// A key of an AEAD algorithm.
pub trait Aead {
    fn from_bytes(key: [u8; 32]) -> Self;
    fn encrypt(&self, nonce: Nonce, header: &[u8], plaintext: &mut [u8]) -> Tag;
    /// Returns whether `tag` is valid.
    fn decrypt(&self, nonce: Nonce, header: &[u8], ciphertext: &mut [u8], tag: Tag) -> bool;
}

/// AEGIS-256, for wire format 2. It uses the same CPU instructions as AES-GCM, and needs under half the time.
pub struct AegisKey([u8; 32]);

impl AegisKey {
    fn create_state(&self, nonce: Nonce) -> Aegis256<TAG_LEN> {
        let mut padded_nonce = [0; 32];
        padded_nonce[..nonce.len()].copy_from_slice(&nonce);
        Aegis256::new(&self.0, &padded_nonce)
    }
}

impl Aead for AegisKey {
    fn from_bytes(key: [u8; 32]) -> Self {
        Self(key)
    }

    fn encrypt(&self, nonce: Nonce, header: &[u8], plaintext: &mut [u8]) -> Tag {
        self.create_state(nonce).encrypt_in_place(plaintext, header)
    }

    fn decrypt(&self, nonce: Nonce, header: &[u8], ciphertext: &mut [u8], tag: Tag) -> bool {
        self.create_state(nonce).decrypt_in_place(ciphertext, &tag, header).is_ok()
    }
}

/// AES-256-GCM, with which peers of wire format 1 are recognized.
pub struct GcmKey(LessSafeKey);

impl Aead for GcmKey {
    fn from_bytes(key: [u8; 32]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).expect("the key has 256 bits")))
    }

    fn encrypt(&self, nonce: Nonce, header: &[u8], plaintext: &mut [u8]) -> Tag {
        let nonce = ring::aead::Nonce::assume_unique_for_key(nonce);
        let tag = self.0.seal_in_place_separate_tag(nonce, Aad::from(header), plaintext);
        tag.ok().and_then(|tag| tag.as_ref().try_into().ok()).expect("a datagram is within AES-GCM's size limit")
    }

    fn decrypt(&self, nonce: Nonce, header: &[u8], ciphertext: &mut [u8], tag: Tag) -> bool {
        let nonce = ring::aead::Nonce::assume_unique_for_key(nonce);
        self.0.open_in_place_separate_tag(nonce, Aad::from(header), tag.into(), ciphertext, 0..).is_ok()
    }
}
