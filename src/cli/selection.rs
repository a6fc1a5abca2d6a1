//! Resolves the scenarios and properties that a command line names.

use crate::args::PropertyArgs;
use crate::error::Error;
use crate::registry::get_registry;
use rpstar_models::{CheckOptions, Scenario, look_up_property};
use rpstar_properties::Kind;
use std::path::{Path, PathBuf};

/// A file if `argument` looks like a path; otherwise built-in scenarios or, if none matches, a file.
fn load_scenarios(argument: &Path) -> Result<Vec<Scenario>, Error> {
    let is_path = argument.extension().is_some() || argument.components().count() > 1;
    match Scenario::load_built_in(&argument.to_string_lossy()) {
        Err(_) if is_path || argument.is_file() => Ok(vec![get_registry().read_scenario(argument)?]),
        scenarios => Ok(scenarios?),
    }
}

/// Resolves `--property` into `options.properties`. Each must apply to one of `scenarios`.
pub fn select_properties(scenarios: &[Scenario], args: &PropertyArgs, options: &mut CheckOptions) -> Result<(), Error> {
    let applicable = Vec::from_iter(scenarios.iter().flat_map(|scenario| scenario.properties()).copied());
    for name in &args.property_names {
        match look_up_property(name, &applicable)? {
            property if options.safety_only && property.kind() == Kind::Liveness => {
                return Err(Error::SkippedProperty(property));
            }
            property if !applicable.contains(&property) => return Err(Error::InapplicableProperty(property)),
            property => options.properties.push(property),
        }
    }
    Ok(())
}

/// Loads every scenario before any is searched, so that an error in the last is reported immediately.
pub fn select_scenarios(
    arguments: &[PathBuf],
    properties: &PropertyArgs,
    options: &mut CheckOptions,
) -> Result<Vec<Scenario>, Error> {
    let mut scenarios = if arguments.is_empty() { Scenario::load_standard_suite() } else { Vec::new() };
    for argument in arguments {
        for scenario in load_scenarios(argument)? {
            if !scenarios.iter().any(|other| other.name == scenario.name && other.source == scenario.source) {
                scenarios.push(scenario);
            }
        }
    }
    select_properties(&scenarios, properties, options)?;
    scenarios.retain(|scenario| !scenario.select_properties(options).is_empty());
    Ok(scenarios)
}

/// The one scenario that `argument` names.
pub fn select_one_scenario(
    argument: &Path,
    properties: &PropertyArgs,
    options: &mut CheckOptions,
) -> Result<Scenario, Error> {
    match <[_; 1]>::try_from(select_scenarios(&[argument.to_owned()], properties, options)?) {
        Ok([scenario]) => Ok(scenario),
        Err(scenarios) => Err(Error::AmbiguousScenario(scenarios.iter().map(|it| it.name.clone()).collect())),
    }
}
