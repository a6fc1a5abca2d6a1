//! Compiles an expression, and evaluates it once for each distinct view.

use super::schema::FieldValue;
use super::type_checker::{TypeError, UsedFields, VariableType, check_types};
use crate::names::{escape_text, join_strings};
use cel::{Context, Env, ExecutionError, IdedExpr, RuntimeOptions, Value};
use rpstar_protocol::Key;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

const MAX_SOURCE_BYTES: usize = 1000;
const MAX_NESTING: u16 = 16;
/// The most iterations of all comprehensions in one evaluation.
const MAX_ITERATIONS: u64 = 100_000;
/// The cache is cleared at this size, which bounds its memory.
const MAX_CACHED_VIEWS: usize = 1 << 15;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(false);
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(environment)
});

#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("an expression has at most {MAX_SOURCE_BYTES} bytes, but this one has {0}")]
    TooLong(usize),
    #[error("an expression has at most {MAX_NESTING} levels of nesting")]
    TooDeep,
    #[error("invalid CEL at character {column}: {}", escape_text(.message))]
    Syntax { column: isize, message: String },
    #[error(transparent)]
    Type(#[from] TypeError),
}

/// The part of a state that an expression reads. For each used variable in order, it has the number of objects as an
/// `Int`, and then each object's used fields.
pub type View = Vec<FieldValue>;

pub struct Evaluator {
    expression: IdedExpr,
    variables: Vec<VariableType>,
    pub used_fields: UsedFields,
    cache: RwLock<foldhash::HashMap<View, bool>>,
}

type Object<'a> = Vec<(&'static str, &'a FieldValue)>;

impl Evaluator {
    pub fn compile(source: &str, variables: Vec<VariableType>) -> Result<Self, CompileError> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(CompileError::TooLong(source.len()));
        }
        let expression = ENVIRONMENT.parser().max_recursion_depth(MAX_NESTING).parse(source).map_err(|errors| {
            match errors.errors.first() {
                _ if errors.errors.iter().any(|it| format!("{it:?}").contains("ecursion")) => CompileError::TooDeep,
                Some(error) => CompileError::Syntax { column: error.pos.1, message: error.msg.clone() },
                None => CompileError::Syntax { column: 1, message: errors.to_string() },
            }
        })?;
        let used_fields = check_types(&expression, &variables)?;
        Ok(Self { expression, variables, used_fields, cache: RwLock::default() })
    }

    /// Whether the expression is true of `view`. An evaluation error counts as false.
    pub fn holds(&self, view: View) -> bool {
        if let Some(&result) = self.cache.read().unwrap_or_else(PoisonError::into_inner).get(&view) {
            return result;
        }
        let result = self.evaluate(&view) == Ok(true);
        let mut cache = self.cache.write().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= MAX_CACHED_VIEWS {
            cache.clear();
        }
        cache.insert(view, result);
        result
    }

    pub fn evaluate(&self, view: &View) -> Result<bool, ExecutionError> {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for (name, objects) in self.split_view(view) {
            let convert_object = |object: Object| {
                Value::from(HashMap::from_iter(object.into_iter().map(|(name, value)| (name, convert_value(value)))))
            };
            context.add_variable_from_value(name, Vec::from_iter(objects.into_iter().map(convert_object)));
        }
        Ok(context.resolve(&self.expression)? == Value::Bool(true))
    }

    /// The variables of `view`, in CEL's syntax.
    pub fn format_view(&self, view: &View) -> String {
        let format_object = |object: Object| {
            let fields = object.into_iter().map(|(name, value)| format!("{name}: {}", format_value(value)));
            format!("{{{}}}", join_strings(fields, ", "))
        };
        let format_variable = |(name, objects): (_, Vec<Object>)| {
            format!("{name} = [{}]", join_strings(objects.into_iter().map(format_object), ", "))
        };
        join_strings(self.split_view(view).into_iter().map(format_variable), " and ")
    }

    fn split_view<'a>(&self, view: &'a View) -> Vec<(&'static str, Vec<Object<'a>>)> {
        let mut values = view.iter();
        let mut variables = Vec::new();
        for (&index, fields) in &self.used_fields {
            let variable = &self.variables[index];
            let Some(FieldValue::Int(count)) = values.next() else { unreachable!("a view counts each variable") };
            let names = fields.iter().map(|&field| variable.fields[field].0);
            variables.push((variable.name, (0..*count).map(|_| names.clone().zip(&mut values).collect()).collect()));
        }
        variables
    }
}

fn convert_value(value: &FieldValue) -> Value {
    let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    match value {
        FieldValue::Int(value) => Value::Int(*value),
        FieldValue::Bool(value) => Value::Bool(*value),
        FieldValue::String(value) => value.clone().into(),
        FieldValue::Records(records) => {
            HashMap::from_iter(records.iter().map(|(key, value)| (decode(key.bytes()), decode(value.bytes())))).into()
        }
        FieldValue::Counts(counts) => {
            HashMap::from_iter(counts.iter().map(|(key, count)| (decode(key.bytes()), Value::Int(*count)))).into()
        }
    }
}

fn format_value(value: &FieldValue) -> String {
    let format_map = |entries: &mut dyn Iterator<Item = (&Key, String)>| {
        format!("{{{}}}", join_strings(entries.map(|(key, value)| format!("'{key}': {value}")), ", "))
    };
    match value {
        FieldValue::Int(value) => value.to_string(),
        FieldValue::Bool(value) => value.to_string(),
        FieldValue::String(value) => format!("'{}'", escape_text(value)),
        FieldValue::Records(records) => format_map(&mut records.iter().map(|(key, value)| (key, format!("'{value}'")))),
        FieldValue::Counts(counts) => format_map(&mut counts.iter().map(|(key, count)| (key, count.to_string()))),
    }
}
