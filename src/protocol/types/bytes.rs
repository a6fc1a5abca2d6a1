//! Keys and values.

use super::prefetch::prefetch_slice;
use alloc::sync::Arc;
use core::cmp::Ordering;
use core::fmt::{self, Write};
use core::hash::{Hash, Hasher};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The longest key that a driver accepts.
pub const MAX_KEY_BYTES: usize = 256;
/// The longest value that a driver accepts.
pub const MAX_VALUE_BYTES: usize = 64 << 10;

const MAX_INLINE_BYTES: usize = 23;
const MAX_OVERWRITTEN_BYTES: usize = 256;

/// A short string, padded with zeros, and then its length. So two compare as three big-endian words do.
///
/// It is aligned to a word because a move of unaligned fields reads them in other widths than they were written in,
/// which stalls the CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(align(8))]
struct InlineBytes([u8; MAX_INLINE_BYTES + 1]);

impl InlineBytes {
    #[inline(always)]
    fn new(bytes: &[u8]) -> Self {
        let len = bytes.len();
        let read_word = |offset: usize| match (bytes.get(offset..).and_then(<[u8]>::first_chunk), bytes.last_chunk()) {
            (Some(word), _) => u64::from_le_bytes(*word),
            (None, Some(last)) => u64::from_le_bytes(*last).unbounded_shr(8 * (offset + 8 - len) as u32),
            (None, None) => bytes.iter().skip(offset).rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let mut padded = [0; MAX_INLINE_BYTES + 1];
        padded[..8].copy_from_slice(&read_word(0).to_le_bytes());
        padded[8..16].copy_from_slice(&read_word(8).to_le_bytes());
        padded[16..].copy_from_slice(&(read_word(16) | (len as u64) << 56).to_le_bytes());
        Self(padded)
    }

    /// Slice patterns, unlike `array::from_fn`, are fast in test builds too.
    #[inline(always)]
    fn to_words(self) -> (u128, u64) {
        let [head @ .., _, _, _, _, _, _, _, _] = self.0;
        let [.., a, b, c, d, e, f, g, h] = self.0;
        (u128::from_be_bytes(head), u64::from_be_bytes([a, b, c, d, e, f, g, h]))
    }
}

/// Cheap to clone, and if it is short, compared without a call or a pointer to follow.
#[derive(Clone, PartialEq, Eq)]
enum Bytes {
    Short(InlineBytes),
    Long(Arc<[u8]>),
}

impl Bytes {
    #[inline(always)]
    fn new(bytes: &[u8]) -> Self {
        if bytes.len() <= MAX_INLINE_BYTES { Self::Short(InlineBytes::new(bytes)) } else { Self::Long(bytes.into()) }
    }

    #[inline]
    fn as_slice(&self) -> &[u8] {
        match self {
            Self::Short(InlineBytes(padded)) => &padded[..usize::from(padded[MAX_INLINE_BYTES])],
            Self::Long(bytes) => bytes,
        }
    }
}

impl Ord for Bytes {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Short(own), Self::Short(other)) => own.to_words().cmp(&other.to_words()),
            _ => self.as_slice().cmp(other.as_slice()),
        }
    }
}

impl PartialOrd for Bytes {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Bytes {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.as_slice().hash(hasher);
    }
}

/// Copies its input instead of borrowing it, so that a store can be read as a stream.
struct BytesVisitor;

impl serde::de::Visitor<'_> for BytesVisitor {
    type Value = Bytes;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a byte string")
    }

    #[inline]
    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Bytes, E> {
        Ok(Bytes::new(bytes))
    }

    fn visit_str<E>(self, text: &str) -> Result<Bytes, E> {
        Ok(Bytes::new(text.as_bytes()))
    }
}

macro_rules! byte_string {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Bytes);

        impl $name {
            /// The bytes.
            #[inline]
            pub fn bytes(&self) -> &[u8] {
                self.0.as_slice()
            }
        }

        impl From<&[u8]> for $name {
            #[inline(always)]
            fn from(bytes: &[u8]) -> Self {
                Self(Bytes::new(bytes))
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                text.as_bytes().into()
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_bytes(self.bytes())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_byte_buf(BytesVisitor).map(Self)
            }
        }

        /// Escapes control characters and invalid UTF-8.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write_escaped(self.bytes(), f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "`{self}`")
            }
        }
    };
}

byte_string! {
    /// A record's key. Keys are ordered byte by byte.
    Key
}

byte_string! {
    /// A record's value.
    Value
}

impl Value {
    /// Becomes equal to `other`. A small value of the same length is overwritten in place, so the allocator next
    /// returns the block of `other`, which is in the CPU cache, instead of a block that has long left it.
    #[inline]
    pub(crate) fn assign(&mut self, other: &Self) {
        if let Bytes::Long(own) = &mut self.0
            && own.len() == other.bytes().len()
            && own.len() <= MAX_OVERWRITTEN_BYTES
            && let Some(own) = Arc::get_mut(own)
        {
            return own.copy_from_slice(other.bytes());
        }
        *self = other.clone();
    }

    /// Prefetches what [`Self::assign`] and a drop access.
    #[inline]
    pub(crate) fn prefetch_start(&self) {
        if let Bytes::Long(bytes) = &self.0 {
            prefetch_slice(&bytes[..bytes.len().min(MAX_OVERWRITTEN_BYTES)]);
        }
    }
}

/// A borrowed key that, if it is short, is compared without a call.
#[derive(Clone, Copy)]
pub struct KeyRef<'a> {
    /// The words of its first `MAX_INLINE_BYTES` bytes.
    words: (u128, u64),
    pub bytes: &'a [u8],
}

impl<'a> KeyRef<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { words: InlineBytes::new(&bytes[..bytes.len().min(MAX_INLINE_BYTES)]).to_words(), bytes }
    }
}

impl Ord for KeyRef<'_> {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let is_short = self.bytes.len() < MAX_INLINE_BYTES;
        if is_short { self.words.cmp(&other.words) } else { self.bytes.cmp(other.bytes) }
    }
}

impl PartialOrd for KeyRef<'_> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for KeyRef<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for KeyRef<'_> {}

fn write_escaped(bytes: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\'' | '"' => f.write_char(character)?,
                _ => write!(f, "{}", character.escape_debug())?,
            }
        }
        write!(f, "{}", chunk.invalid().escape_ascii())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;
    use crate::types::test_support::build_proptest_config;
    use proptest::prelude::*;

    #[test]
    fn an_assignment_leaves_a_clone_unchanged() {
        for [len, new_len] in [[8, 8], [100, 100], [100, 101], [100, 8], [300, 300]] {
            let [old, new, newer] = [(0, len), (1, new_len), (2, new_len)].map(|(byte, len)| alloc::vec![byte; len]);
            let mut value = Value::from(&old[..]);
            value.assign(&new[..].into());
            let clone = value.clone();
            value.assign(&newer[..].into());
            assert_eq!([clone.bytes(), value.bytes()], [&new, &newer]);
        }
    }

    proptest! {
        #![proptest_config(build_proptest_config())]

        #[test]
        fn keys_of_any_length_keep_their_bytes_and_their_order(
            bytes in prop::collection::vec(prop::sample::select(&[0, 0, 1, 255][..]), 30),
            changed_index in 0..30usize,
        ) {
            let mut changed = bytes.clone();
            changed[changed_index] ^= 0x80;
            let strings = || (0..=30).flat_map(|len| [&bytes[..len], &changed[..len]]);
            for string in strings() {
                let key = Key::from(string);
                prop_assert_eq!(key.bytes(), string);
                prop_assert!(strings().all(|other| key.cmp(&other.into()) == string.cmp(other)));
                prop_assert!(strings().all(|other| KeyRef::new(string).cmp(&KeyRef::new(other)) == string.cmp(other)));
            }
        }
    }
}
