//! The part of a scenario file that all families share: typed access to its keys, client scripts, and diagnostics.

mod diagnostic;
mod expected_results;
mod file;
mod metadata;
mod script;

pub use diagnostic::{CommonError, ScenarioDiagnostic, ScenarioError, SourcePosition};
pub use expected_results::ExpectedResults;
pub(crate) use file::{COMMON_KEYS, read_limited};
pub use file::{MAX_LIMIT, ScenarioFile, parse_choice, parse_integer};
pub use metadata::ScenarioMetadata;
pub use script::{Script, ScriptedRequest, SpannedScript, get_batch, parse_key, remove_spans};
pub use toml::Spanned;
