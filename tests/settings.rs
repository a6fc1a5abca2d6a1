//! The settings that the tests of the command and those of the models share.

use proptest::prelude::ProptestConfig;
use proptest::test_runner::RngSeed;
use rpstar_checker::Limits;
use rpstar_models::CheckOptions;

pub fn create_proptest_config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn create_limited_options(max_states: u64, max_bytes: u64) -> CheckOptions {
    let limits = Limits { states: Some(max_states), memory: Some(max_bytes), ..Limits::default() };
    CheckOptions { limits, ..CheckOptions::default() }
}
