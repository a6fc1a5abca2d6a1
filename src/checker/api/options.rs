//! The options of a search.

use crate::limits::Limits;
use crate::search::distributed::group::Mesh;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Options {
    pub threads: usize,
    pub liveness: bool,
    pub reduce: bool,
    pub limits: Limits,
    /// The state count from which the over-approximation runs beside the search.
    pub approximation_threshold: u64,
    /// The description that distinguishes the model from others of the same program.
    pub about: String,
    pub checkpoint: Option<PathBuf>,
    pub checkpoint_interval: Duration,
    pub mesh: Option<Arc<dyn Mesh>>,
}
