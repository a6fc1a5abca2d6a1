//! The protocols that this program's `check`, `replay`, `explore` and `simulate` know.

use rpstar_models::Registry;
use std::sync::OnceLock;

static REGISTRY: OnceLock<Registry> = OnceLock::new();

/// Only the first call has an effect, since a process runs one command.
pub fn install_registry(registry: Registry) {
    REGISTRY.get_or_init(|| registry);
}

pub fn get_registry() -> &'static Registry {
    REGISTRY.get().expect("the program installs its registry before it runs a command")
}
