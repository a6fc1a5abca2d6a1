//! Tests of the protocols: through the checker, against their sources, and against plain maps.

mod agreement;
mod every_property_can_fail;
mod moulinette_durability;
mod moulinette_published;
mod moulinette_renumbering;
mod moulinette_steps;
mod moulinette_tables;
mod reductions;
mod reference_map;
mod rp_files;
mod rp_images;
mod rp_merges;
mod rp_slides;
#[path = "../settings.rs"]
mod settings;
mod simulations;
mod suite;
mod support;

/// The handlers allocate on every step.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
