//! What several tests need.

use crate::settings::create_limited_options;
pub use crate::settings::create_proptest_config;
use rpstar_models::{CheckOptions, CheckResult, Registry, Scenario};
use rpstar_protocol::{Bound, Operation, Range, Write, WriteKind};
use std::sync::LazyLock;

/// The factor on the sizes of the comparisons between engines. `ci/agreement` raises it.
pub fn get_test_scale() -> u64 {
    std::env::var("RPSTAR_TEST_SCALE").map_or(1, |text| text.parse().expect("RPSTAR_TEST_SCALE is a positive integer"))
}

pub fn create_options() -> CheckOptions {
    create_limited_options(20_000_000, 8 << 30)
}

/// The standard suite, checked once for all tests.
pub static SUITE: LazyLock<Vec<(Scenario, CheckResult)>> = LazyLock::new(|| {
    let check = |scenario: Scenario| (scenario.clone(), scenario.check(&create_options()));
    Scenario::load_standard_suite().into_iter().map(check).collect()
});

pub fn parse_scenario(source: &str) -> Scenario {
    Registry::built_in().parse_scenario("test", "test", source).unwrap_or_else(|error| panic!("{error}"))
}

pub fn create_insert(key: &str) -> Operation {
    Operation::Write(Write { key: key.into(), kind: WriteKind::Insert("0".into()) })
}

/// `*` is an open end.
pub fn create_range(low: &str, high: &str) -> Range {
    let bound = |word: &str, open| if word == "*" { open } else { Bound::Key(word.into()) };
    Range { low: bound(low, Bound::Bottom), high: bound(high, Bound::Top) }
}
