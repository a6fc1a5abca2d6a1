//! Serialization, random bytes and timers, which every layer uses.

mod timers;

pub use timers::{TimerPolicy, Timers};

use ring::rand::{SecureRandom, SystemRandom};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io;

/// A type that can be stored and sent. The encoding is postcard's, so fields and variants are identified by position.
pub trait Codec: Serialize + DeserializeOwned {}
impl<T: Serialize + DeserializeOwned> Codec for T {}

/// Appends the encoding of `value` to `bytes`.
pub fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    postcard::serialize_with_flavor(value, Appender(bytes)).expect("every serialized sequence has a known length");
}

/// postcard's own flavour appends through an iterator, which is slower than copying a slice.
struct Appender<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appender<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match *bytes {
            // Most lengths and variant indices.
            [byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_into(&mut bytes, value);
    bytes
}

/// Returns cryptographically secure random bytes.
pub fn generate_random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| io::Error::other("the system's random number source failed"))?;
    Ok(bytes)
}

pub fn generate_random_u64() -> io::Result<u64> {
    generate_random_bytes().map(u64::from_le_bytes)
}

#[cfg(all(test, not(rpstar_loom)))]
pub fn build_proptest_config(cases: u32) -> proptest::prelude::ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::prelude::ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
