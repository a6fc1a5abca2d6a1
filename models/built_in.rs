//! The protocols and scenarios that are embedded in the program.

use crate::dispatch::{Registry, Scenario};
use crate::names::UnknownName;
use crate::scenario::ScenarioMetadata;
use include_dir::{Dir, include_dir};
use rpstar_protocol::ProtocolName;
use rpstar_protocol::moulinette::Moulinette;
use rpstar_protocol::rp::Rp;
use std::sync::LazyLock;

static SCENARIO_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// The name prefix of the scenarios that are too large for the standard suite.
const DEEP_PREFIX: &str = "deep";

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::default();
    for protocol in ProtocolName::ALL {
        match protocol {
            ProtocolName::RpN | ProtocolName::RpC | ProtocolName::RpS => registry.register::<Rp>(protocol),
            ProtocolName::Moulinette => registry.register::<Moulinette>(protocol),
            ProtocolName::Custom(_) => unreachable!("no custom protocol is built in"),
        }
    }
    registry
});

impl Registry {
    /// RP\*N, RP\*C, RP\*S and the Moulinette.
    pub fn built_in() -> &'static Self {
        &REGISTRY
    }
}

/// Each scenario's name and source, in order of name.
fn list_sources() -> impl Iterator<Item = (&'static str, &'static str)> {
    let files = SCENARIO_FILES.files();
    files.filter_map(|file| Some((file.path().to_str()?.strip_suffix(".toml")?, file.contents_utf8()?)))
}

fn load_scenarios(is_selected: impl Fn(&str) -> bool) -> Vec<Scenario> {
    let load_scenario = |(name, source): (&str, &str)| {
        let metadata =
            ScenarioMetadata { name: name.into(), source: source.into(), is_built_in: true, ..Default::default() };
        REGISTRY.build_scenario(metadata).unwrap_or_else(|error| panic!("built-in scenario {name}: {error:?}"))
    };
    list_sources().filter(|(name, _)| is_selected(name)).map(load_scenario).collect()
}

impl Scenario {
    /// The standard suite.
    pub fn load_standard_suite() -> Vec<Self> {
        load_scenarios(|name| !name.starts_with(DEEP_PREFIX))
    }

    /// The standard suite, then the deep scenarios.
    pub fn load_all_built_in() -> Vec<Self> {
        [Self::load_standard_suite(), load_scenarios(|name| name.starts_with(DEEP_PREFIX))].concat()
    }

    /// The built-in scenario called `name`, or else all that have it as a prefix.
    pub fn load_built_in(name: &str) -> Result<Vec<Self>, UnknownName> {
        let query = name.trim().to_lowercase();
        let is_exact = list_sources().any(|(candidate, _)| candidate == query);
        let scenarios =
            load_scenarios(|it| if is_exact { it == query } else { !query.is_empty() && it.starts_with(&query) });
        if scenarios.is_empty() {
            let prefixes = ProtocolName::ALL.iter().map(ProtocolName::name).chain([DEEP_PREFIX]);
            let candidates = Vec::from_iter(list_sources().map(|(name, _)| name).chain(prefixes));
            return Err(UnknownName::new("scenario", name, &candidates));
        }
        Ok(scenarios)
    }
}
