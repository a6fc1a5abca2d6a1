//! The family-independent description of a scenario.

use crate::names::format_safeguard_flags;
use rpstar_properties::Property;
use rpstar_protocol::{Safeguard, Safeguards};

/// A scenario's name, source text and declared results.
#[derive(Clone, Debug, Default)]
pub struct ScenarioMetadata {
    /// A built-in name, or the file's name without its extension.
    pub name: String,
    /// Its purpose.
    pub description: String,
    /// The complete text of the file.
    pub source: String,
    /// Whether it is embedded in the program.
    pub is_built_in: bool,
    /// The reachability properties that must hold.
    pub reaches: Vec<Property>,
    /// Safeguards, each with a property that this scenario violates without it.
    pub catches: Vec<(Safeguard, Property)>,
}

impl ScenarioMetadata {
    /// The name, followed by the flags that select `safeguards`.
    pub fn format_title(&self, safeguards: Safeguards) -> String {
        [vec![self.name.clone()], format_safeguard_flags(safeguards)].concat().join(" ")
    }
}
