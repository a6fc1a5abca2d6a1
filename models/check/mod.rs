//! Checks, replays and explores a scenario of any family. The results carry none of the model's types.

mod options;
mod replay;
mod result;
mod search;

pub use options::CheckOptions;
pub use replay::Replay;
pub(crate) use replay::replay_trace;
pub use result::{CheckResult, Coverage, PropertyResult, Verdict};
pub(crate) use search::{PreparedSearch, check_scenario, create_site, prepare_search};
