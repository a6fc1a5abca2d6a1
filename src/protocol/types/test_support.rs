//! Generators for the property tests of the maps.

extern crate std;

use super::bytes::Key;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn build_proptest_config() -> ProptestConfig {
    ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Keys that collide often, and share prefixes of several lengths.
pub fn generate_key() -> impl Strategy<Value = Key> {
    (prop::collection::vec(0..4u8, 0..5), prop::sample::select(&[0, 0, 14, 20][..]))
        .prop_map(|(end, zeros)| Key::from(&[&alloc::vec![0; zeros][..], &end].concat()[..]))
}
