//! Resolves the names that users type, and suggests the closest match for a misspelt one.

use rpstar_properties::Property;
use rpstar_protocol::{Safeguard, Safeguards};

/// A suggestion with a lower similarity would mislead.
const MIN_SIMILARITY: f64 = 0.6;
/// With more candidates, the error refers to `rpstar list`.
const MAX_LISTED_CANDIDATES: usize = 20;
const MAX_QUOTED_CHARACTERS: usize = 80;

/// A name that matches no candidate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no {category} is named `{}`{hint}", escape_text(.name))]
pub struct UnknownName {
    category: &'static str,
    name: String,
    hint: String,
}

impl UnknownName {
    pub(crate) fn new(category: &'static str, name: &str, candidates: &[&str]) -> Self {
        let lowercase = name.to_lowercase();
        let compute_similarity = |candidate: &str| {
            let prefix_similarity = strsim::jaro_winkler(&lowercase, candidate) - 0.2;
            strsim::normalized_damerau_levenshtein(&lowercase, candidate).max(prefix_similarity)
        };
        let scored = candidates.iter().map(|candidate| (compute_similarity(candidate), candidate));
        let hint = match scored.max_by(|left, right| left.0.total_cmp(&right.0)) {
            Some((similarity, closest)) if similarity >= MIN_SIMILARITY => format!("; did you mean `{closest}`?"),
            _ if candidates.len() <= MAX_LISTED_CANDIDATES => format!("; expected one of {}", candidates.join(", ")),
            _ => "; `rpstar list` shows them".to_owned(),
        };
        Self { category, name: name.chars().take(MAX_QUOTED_CHARACTERS).collect(), hint }
    }
}

/// Finds `name` among `candidates`, ignoring letter case and surrounding whitespace.
pub(crate) fn look_up_name<T: Copy>(
    category: &'static str,
    name: &str,
    candidates: &[(&str, T)],
) -> Result<T, UnknownName> {
    match candidates.iter().find(|(candidate, _)| candidate.eq_ignore_ascii_case(name.trim())) {
        Some(&(_, value)) => Ok(value),
        None => Err(UnknownName::new(category, name, &Vec::from_iter(candidates.iter().map(|(name, _)| *name)))),
    }
}

/// An enumeration whose values users select by name.
pub trait Named: Sized {
    /// The value called `name`.
    fn from_name(name: &str) -> Result<Self, UnknownName>;
}

impl Named for Safeguard {
    fn from_name(name: &str) -> Result<Self, UnknownName> {
        look_up_name("safeguard", name, &Vec::from_iter(Self::ALL.iter().map(|&it| (it.name(), it))))
    }
}

impl Named for Property {
    fn from_name(name: &str) -> Result<Self, UnknownName> {
        look_up_property(name, &[])
    }
}

/// The property called `name`, among the built-in ones and `additional`.
pub fn look_up_property(name: &str, additional: &[Property]) -> Result<Property, UnknownName> {
    look_up_name("property", name, &Vec::from_iter(Property::ALL.iter().chain(additional).map(|&it| (it.name(), it))))
}

/// Escapes the control and other unprintable characters of `text`, so that a terminal does not interpret them.
pub fn escape_text(text: &str) -> String {
    let is_verbatim = |character: char| matches!(character, '\'' | '"' | '\\');
    text.chars().map(|it| if is_verbatim(it) { it.to_string() } else { it.escape_debug().to_string() }).collect()
}

/// The command-line flags that leave only `safeguards` enabled.
pub fn format_safeguard_flags(safeguards: Safeguards) -> Vec<String> {
    if safeguards == Safeguards::NONE {
        return vec!["--as-published".to_owned()];
    }
    safeguards.disabled().map(|safeguard| format!("--without {}", safeguard.name())).collect()
}

pub(crate) fn join_strings(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts).join(separator)
}
