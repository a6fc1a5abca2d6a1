//! Typed access to the keys of a scenario file, with their source spans.

use super::diagnostic::{CommonError, ScenarioDiagnostic};
use crate::names::{UnknownName, look_up_name};
use rpstar_checker::faulty::{Faults, Network};
use serde::de::DeserializeOwned;
use std::error::Error;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

const MAX_SERVERS: usize = 64;
/// The largest value of a capacity, or of a key in `[limits]`.
pub const MAX_LIMIT: usize = 1 << 30;

/// The keys of every family. A dot separates a table from its key.
pub const COMMON_KEYS: &[&str] = &[
    "description",
    "protocol",
    "servers",
    "clients",
    "reaches",
    "catches",
    "invariants",
    "faults.network",
    "faults.drops",
    "faults.duplicates",
    "faults.timeouts",
    "faults.crashes",
];

const NETWORKS: [(&str, Network); 3] =
    [("fifo", Network::Fifo), ("reordering", Network::Reordering), ("unreliable", Network::Unreliable)];

/// A parsed scenario file. Each `path` is a top-level key, or `table.key`.
pub struct ScenarioFile<'a> {
    root: DeTable<'a>,
}

impl<'a> ScenarioFile<'a> {
    pub(crate) fn parse(source: &'a str) -> Result<Self, ScenarioDiagnostic> {
        Ok(Self { root: DeTable::parse(source).map_err(convert_toml_error)?.into_inner() })
    }

    /// Rejects the first key that is not in `known_paths`.
    pub(crate) fn reject_unknown_keys(&self, known_paths: &[&str]) -> Result<(), ScenarioDiagnostic> {
        let mut top_level_keys = Vec::from_iter(known_paths.iter().filter_map(|path| path.split('.').next()));
        top_level_keys.sort_unstable();
        top_level_keys.dedup();
        reject_unknown_keys(&self.root, &top_level_keys)?;
        for (name, value) in &self.root {
            let prefix = format!("{}.", name.get_ref());
            let keys = Vec::from_iter(known_paths.iter().filter_map(|path| path.strip_prefix(&prefix)));
            match value.get_ref().as_table() {
                _ if keys.is_empty() => {}
                Some(table) => reject_unknown_keys(table, &keys)?,
                None => {
                    let message = format!("invalid type: {}, expected a table of {name}", value.get_ref().type_str());
                    return Err(ScenarioDiagnostic::at(CommonError::Toml(message), value));
                }
            }
        }
        Ok(())
    }

    /// Rejects the first of `paths` that the file sets: they are only for `protocol`.
    pub fn reject_keys(&self, paths: &[&'static str], protocol: &'static str) -> Result<(), ScenarioDiagnostic> {
        match paths.iter().filter_map(|&path| Some((self.find_value(path)?.span().start, path))).min() {
            Some((_, path)) => {
                Err(self.diagnose_key(path, CommonError::WrongProtocol { key: get_key(path), protocol }))
            }
            None => Ok(()),
        }
    }

    fn find_value(&self, path: &str) -> Option<&Spanned<DeValue<'a>>> {
        match path.split_once('.') {
            Some((table, key)) => self.root.get(table)?.get_ref().get(key),
            None => self.root.get(path),
        }
    }

    /// Whether the file sets `path`.
    pub fn contains_key(&self, path: &str) -> bool {
        self.find_value(path).is_some()
    }

    /// Locates `error` at the value of `path`.
    pub fn diagnose_key(&self, path: &str, error: impl Into<Box<dyn Error + Send + Sync>>) -> ScenarioDiagnostic {
        ScenarioDiagnostic::new(error, self.find_value(path).map(Spanned::span))
    }

    /// The value of `path`. Wrap `T`, or its elements, in [`Spanned`] to get source spans.
    pub fn get_value<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ScenarioDiagnostic> {
        let deserialize = |value: &Spanned<DeValue>| T::deserialize(ValueDeserializer::from(value.clone()));
        self.find_value(path).map(deserialize).transpose().map_err(convert_toml_error)
    }

    /// The integer at `path`, which must be in `allowed`.
    pub fn get_integer(
        &self,
        path: &'static str,
        allowed: RangeInclusive<usize>,
    ) -> Result<Option<usize>, ScenarioDiagnostic> {
        self.get_value(path)?.map(|value| parse_integer(get_key(path), &value, allowed)).transpose()
    }

    /// The budget at `path`, which defaults to 0.
    pub fn get_budget(&self, path: &'static str) -> Result<u8, ScenarioDiagnostic> {
        Ok(self.get_integer(path, 0..=u8::MAX.into())?.unwrap_or(0) as u8)
    }

    /// The one of `choices` that `path` names. An error calls them `category`.
    pub fn get_choice<T: Copy>(
        &self,
        path: &str,
        category: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, ScenarioDiagnostic> {
        self.get_value(path)?.map(|name| parse_choice(category, &name, choices)).transpose()
    }

    /// The list at `path`, of at most `limit` elements. An error calls them `items`.
    pub fn get_list<T: DeserializeOwned>(
        &self,
        path: &str,
        limit: usize,
        items: &'static str,
    ) -> Result<Option<Vec<Spanned<T>>>, ScenarioDiagnostic> {
        let list: Option<Vec<_>> = self.get_value(path)?;
        check_length(list.as_deref().unwrap_or_default(), limit, items)?;
        Ok(list)
    }

    /// The required key `servers`.
    pub fn get_server_count(&self) -> Result<usize, ScenarioDiagnostic> {
        let server_count = self.get_integer("servers", 1..=MAX_SERVERS)?;
        server_count.ok_or_else(|| ScenarioDiagnostic::new(CommonError::MissingKey("servers"), None))
    }

    /// The network and the budgets of `[faults]` that every family has.
    pub fn get_faults(&self) -> Result<Faults, ScenarioDiagnostic> {
        let network = self.get_choice("faults.network", "network", &NETWORKS)?.unwrap_or_default();
        let get_network_budget = |path| match self.get_budget(path)? {
            1.. if network == Network::Unreliable => {
                Err(self.diagnose_key(path, CommonError::RedundantBudget(get_key(path))))
            }
            budget => Ok(budget),
        };
        Ok(Faults {
            network,
            drops: get_network_budget("faults.drops")?,
            duplicates: get_network_budget("faults.duplicates")?,
            timeouts: get_network_budget("faults.timeouts")?,
            crashes: self.get_budget("faults.crashes")?,
            ..Faults::default()
        })
    }
}

fn get_key(path: &str) -> &str {
    path.split_once('.').map_or(path, |(_, key)| key)
}

fn convert_toml_error(error: toml::de::Error) -> ScenarioDiagnostic {
    let message = error.message().replace("i64", "an integer").replace("a sequence", "a list");
    ScenarioDiagnostic::new(CommonError::Toml(message), error.span())
}

fn reject_unknown_keys(table: &DeTable, known_keys: &[&str]) -> Result<(), ScenarioDiagnostic> {
    let unknown_keys = table.keys().filter(|key| !known_keys.contains(&key.get_ref().as_ref()));
    match unknown_keys.min_by_key(|key| key.span().start) {
        Some(key) => Err(ScenarioDiagnostic::at(UnknownName::new("key", key.get_ref(), known_keys), key)),
        None => Ok(()),
    }
}

/// Converts `value`, which must be in `allowed`. An error calls it `key`.
pub fn parse_integer(
    key: &'static str,
    value: &Spanned<i64>,
    allowed: RangeInclusive<usize>,
) -> Result<usize, ScenarioDiagnostic> {
    let error = CommonError::OutOfRange { key, value: *value.get_ref(), min: *allowed.start(), max: *allowed.end() };
    let integer = usize::try_from(*value.get_ref()).ok().filter(|integer| allowed.contains(integer));
    integer.ok_or_else(|| ScenarioDiagnostic::at(error, value))
}

/// The one of `choices` that is called `name`. An error calls them `category`.
pub fn parse_choice<T: Copy>(
    category: &'static str,
    name: &Spanned<String>,
    choices: &[(&str, T)],
) -> Result<T, ScenarioDiagnostic> {
    look_up_name(category, name.get_ref(), choices).map_err(|error| ScenarioDiagnostic::at(error, name))
}

pub fn check_length<T>(list: &[Spanned<T>], limit: usize, items: &'static str) -> Result<(), ScenarioDiagnostic> {
    list.get(limit).map_or(Ok(()), |excess| Err(ScenarioDiagnostic::at(CommonError::TooMany { items, limit }, excess)))
}

/// Reads a text file of at most `max_bytes`.
pub fn read_limited(path: &Path, max_bytes: u64) -> io::Result<String> {
    let mut text = String::new();
    if std::fs::File::open(path)?.take(max_bytes + 1).read_to_string(&mut text)? as u64 > max_bytes {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("expected at most {max_bytes} bytes")));
    }
    Ok(text)
}
