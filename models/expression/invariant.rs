//! The table `[invariants]` of a scenario file.

use super::evaluator::{Evaluator, View};
use super::schema::{FieldValue, StateVariable};
use crate::names::{Named, escape_text};
use crate::scenario::{CommonError, ScenarioDiagnostic, ScenarioFile, Spanned};
use rpstar_properties::{CustomProperty, Kind, Property};
use rpstar_protocol::ServerId;
use std::collections::BTreeMap;
use std::sync::Arc;

const MAX_INVARIANTS: usize = 16;
const MAX_NAME_BYTES: usize = 64;

#[derive(Debug, thiserror::Error)]
enum NameError {
    #[error("an invariant's name has 1 to {MAX_NAME_BYTES} ASCII letters, digits, `-` and `_`")]
    Invalid,
    #[error("another property is already named `{0}`")]
    Duplicate(&'static str),
}

/// A compiled invariant over stores of type `Store`.
pub struct UserInvariant<Store> {
    pub property: Property,
    variables: Arc<[StateVariable<Store>]>,
    evaluator: Evaluator,
}

impl<Store> UserInvariant<Store> {
    fn build_view(&self, stores: &[Option<&Store>]) -> View {
        let mut view = View::new();
        for (&index, fields) in &self.evaluator.used_fields {
            let variable = &self.variables[index];
            let running = stores.iter().zip(0..).filter_map(|(store, id)| Some((ServerId(id), (*store)?)));
            let included = running.filter(|(_, store)| (variable.includes)(store));
            view.push(FieldValue::Int(included.clone().count() as i64));
            for (id, store) in included {
                view.extend(fields.iter().map(|&field| variable.read_field(field, id, store)));
            }
        }
        view
    }

    /// `stores` has `None` for a lost server.
    pub fn holds(&self, stores: &[Option<&Store>]) -> bool {
        self.evaluator.holds(self.build_view(stores))
    }

    /// Why the invariant does not hold of `stores`, if it does not.
    pub fn explain_violation(&self, stores: &[Option<&Store>]) -> Option<String> {
        let view = self.build_view(stores);
        let result = match self.evaluator.evaluate(&view) {
            Ok(true) => return None,
            Ok(false) => "the expression is false".to_owned(),
            Err(error) => format!("the expression fails ({})", escape_text(&error.to_string())),
        };
        Some(if view.is_empty() { result } else { format!("{result} for {}", self.evaluator.format_view(&view)) })
    }
}

/// Compiles each invariant of `file`, in order of appearance.
pub fn parse_invariants<Store>(
    file: &ScenarioFile,
    variables: Vec<StateVariable<Store>>,
) -> Result<Vec<Arc<UserInvariant<Store>>>, ScenarioDiagnostic> {
    let variables: Arc<[_]> = variables.into();
    let table: BTreeMap<Spanned<String>, Spanned<String>> = file.get_value("invariants")?.unwrap_or_default();
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(name, _)| name.span().start);
    if let Some((excess, _)) = entries.get(MAX_INVARIANTS) {
        return Err(ScenarioDiagnostic::at(
            CommonError::TooMany { items: "invariants", limit: MAX_INVARIANTS },
            excess,
        ));
    }
    let mut invariants: Vec<Arc<UserInvariant<Store>>> = Vec::new();
    for (name, source) in entries {
        let defined = invariants.iter().map(|invariant| invariant.property);
        validate_name(name.get_ref(), defined).map_err(|error| ScenarioDiagnostic::at(error, &name))?;
        let evaluator = Evaluator::compile(source.get_ref(), variables.iter().map(StateVariable::to_type).collect());
        let evaluator = evaluator.map_err(|error| ScenarioDiagnostic::at(error, &source))?;
        let statement = escape_text(&Vec::from_iter(source.get_ref().split_whitespace()).join(" "));
        // The checker, like stateright, takes property names as `&'static str`.
        let custom = CustomProperty { name: name.into_inner().leak(), kind: Kind::Safety, statement: statement.leak() };
        let property = Property::Custom(Box::leak(Box::new(custom)));
        invariants.push(Arc::new(UserInvariant { property, variables: variables.clone(), evaluator }));
    }
    Ok(invariants)
}

/// A name becomes part of a trace's file name, and `--property` ignores its letter case.
fn validate_name(name: &str, mut defined: impl Iterator<Item = Property>) -> Result<(), NameError> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_allowed) {
        return Err(NameError::Invalid);
    }
    let existing = Property::from_name(name).ok().or_else(|| defined.find(|it| it.name().eq_ignore_ascii_case(name)));
    existing.map_or(Ok(()), |property| Err(NameError::Duplicate(property.name())))
}
