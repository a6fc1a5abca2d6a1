//! Data structures for packed states: interner, layout, visited set, archive and caches.

mod archive;
pub mod cache;
pub mod dense_map;
pub mod depth_table;
mod ids;
pub mod interner;
pub mod layout;
pub mod mutex;
#[allow(unsafe_code)]
pub mod page_guard;
#[allow(unsafe_code)]
pub mod pages;
pub mod parallel;
pub mod products;
#[allow(unsafe_code)]
pub mod read_barrier;
mod records;
pub mod scc;
pub mod store;
pub mod successor_cache;
mod sync;
mod table;

#[cfg(all(test, rpstar_loom))]
mod loom_tests;

#[cfg(all(test, not(rpstar_loom)))]
fn create_seeded_config() -> proptest::prelude::ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::prelude::ProptestConfig { rng_seed, failure_persistence: None, ..Default::default() }
}
