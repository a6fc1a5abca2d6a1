//! The identity that a checkpoint or a peer process must share with a search.

use serde::{Deserialize, Serialize};
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchIdentity {
    pub build: u64,
    pub search: u64,
}

static BUILD: LazyLock<Result<u64, String>> = LazyLock::new(|| {
    let program = std::env::current_exe().and_then(std::fs::read);
    program.map(|bytes| xxh3_64(&bytes)).map_err(|error| error.to_string())
});

impl SearchIdentity {
    /// Fails with the I/O error if the executable cannot be read.
    pub fn of(search: impl Hash) -> Result<Self, String> {
        let mut hasher = Xxh3::new();
        search.hash(&mut hasher);
        Ok(Self { build: BUILD.clone()?, search: hasher.finish() })
    }
}
