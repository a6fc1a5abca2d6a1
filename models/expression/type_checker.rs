//! Infers the type of a parsed expression, which the CEL crate does not.
//!
//! Evaluation alone would miss errors: a misspelt field passes while its list is empty, `||` absorbs an error, and
//! `!=` between different types is always true.

use crate::names::UnknownName;
use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SelectExpr, operators};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// The greatest depth of the syntax tree, after macro expansion.
const MAX_TREE_DEPTH: usize = 64;
/// Each nested collection or concatenation can multiply the size of a value, so these two limits bound memory.
const MAX_COLLECTION_DEPTH: usize = 3;
const MAX_CONCATENATIONS: usize = 8;

const FUNCTIONS: [&str; 7] = ["size", "contains", "startsWith", "endsWith", "int", "double", "string"];

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// The element of an empty literal.
    Any,
    Bool,
    Int,
    Double,
    String,
    /// A list that is derived from a map is not ordered.
    List {
        element: Box<Type>,
        is_ordered: bool,
    },
    /// The types of its keys and values.
    Map(Box<[Type; 2]>),
    /// An element of the variable with this index.
    Object(usize),
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("dyn"),
            Self::Bool => f.write_str("bool"),
            Self::Int => f.write_str("int"),
            Self::Double => f.write_str("double"),
            Self::String => f.write_str("string"),
            Self::List { element, .. } => write!(f, "list({element})"),
            Self::Map(types) => write!(f, "map({}, {})", types[0], types[1]),
            Self::Object(_) => f.write_str("object"),
        }
    }
}

impl Type {
    fn create_list(element: Self, is_ordered: bool) -> Self {
        Self::List { element: Box::new(element), is_ordered }
    }

    fn compute_depth(&self) -> usize {
        match self {
            Self::List { element, .. } => 1 + element.compute_depth(),
            Self::Map(types) => 1 + types[1].compute_depth(),
            _ => 0,
        }
    }

    fn is_scalar(&self) -> bool {
        matches!(self, Self::Bool | Self::Int | Self::Double | Self::String)
    }

    /// Whether equality would compare lists in an unspecified order.
    fn has_unordered_list(&self) -> bool {
        match self {
            Self::List { element, is_ordered } => !is_ordered || element.has_unordered_list(),
            Self::Map(types) => types[1].has_unordered_list(),
            _ => false,
        }
    }

    /// The type that both `self` and `other` have.
    fn unify(&self, other: &Self) -> Result<Self, TypeError> {
        Ok(match (self, other) {
            (Self::Any, known) | (known, Self::Any) => known.clone(),
            (Self::List { element, is_ordered }, Self::List { element: other, is_ordered: is_other_ordered }) => {
                Self::create_list(element.unify(other)?, *is_ordered && *is_other_ordered)
            }
            (Self::Map(left), Self::Map(right)) => {
                Self::Map(Box::new([left[0].unify(&right[0])?, left[1].unify(&right[1])?]))
            }
            _ if self == other => self.clone(),
            _ => return Err(TypeError::Mismatch { expected: self.clone(), actual: other.clone() }),
        })
    }
}

/// A list of objects with these fields.
pub struct VariableType {
    pub name: &'static str,
    pub fields: Vec<(&'static str, Type)>,
}

#[derive(Debug, thiserror::Error)]
pub enum TypeError {
    #[error(transparent)]
    Name(#[from] UnknownName),
    #[error("the result must be a bool, but is of type {0}")]
    NotBoolean(Type),
    #[error("expected a value of type {expected}, but found one of type {actual}")]
    Mismatch { expected: Type, actual: Type },
    #[error("`{function}` does not apply to ({})", Vec::from_iter(.arguments.iter().map(Type::to_string)).join(", "))]
    NoOverload { function: String, arguments: Vec<Type> },
    #[error("a list that is derived from a map has no order, so it cannot be indexed or compared")]
    UnorderedList,
    #[error("only bool, int, double, string, list and map literals are supported")]
    UnsupportedLiteral,
    #[error("an expression has at most {limit} {items}")]
    TooMany { items: &'static str, limit: usize },
}

/// For the index of each variable that an expression reads, the indices of the fields that it reads.
pub type UsedFields = BTreeMap<usize, BTreeSet<usize>>;

struct TypeChecker<'a> {
    variables: &'a [VariableType],
    /// The variables that comprehensions bind, innermost last.
    scope: Vec<(&'a str, Type)>,
    used_fields: UsedFields,
    depth: usize,
    concatenation_count: usize,
}

/// Checks that `expression` is a well-typed Boolean over `variables`.
pub fn check_types(expression: &IdedExpr, variables: &[VariableType]) -> Result<UsedFields, TypeError> {
    let mut checker =
        TypeChecker { variables, scope: Vec::new(), used_fields: UsedFields::new(), depth: 0, concatenation_count: 0 };
    match checker.infer_type(expression)? {
        Type::Bool => Ok(checker.used_fields),
        other => Err(TypeError::NotBoolean(other)),
    }
}

fn check_limit(count: usize, limit: usize, items: &'static str) -> Result<(), TypeError> {
    if count > limit { Err(TypeError::TooMany { items, limit }) } else { Ok(()) }
}

impl<'a> TypeChecker<'a> {
    fn infer_type(&mut self, node: &'a IdedExpr) -> Result<Type, TypeError> {
        self.depth += 1;
        check_limit(self.depth, MAX_TREE_DEPTH, "levels of operators")?;
        let inferred = match &node.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Type::Bool,
            Expr::Literal(LiteralValue::Int(_)) => Type::Int,
            Expr::Literal(LiteralValue::Double(_)) => Type::Double,
            Expr::Literal(LiteralValue::String(_)) => Type::String,
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => return Err(TypeError::UnsupportedLiteral),
            Expr::Ident(name) => self.resolve_variable(name)?,
            Expr::Select(select) => self.infer_selection(select)?,
            Expr::Call(call) => self.infer_call(call)?,
            Expr::Comprehension(comprehension) => self.infer_comprehension(comprehension)?,
            Expr::List(list) => {
                let element = list.elements.iter().try_fold(Type::Any, |it, node| it.unify(&self.infer_type(node)?))?;
                Type::create_list(element, true)
            }
            Expr::Map(map) => {
                map.entries.iter().try_fold(Type::Map(Box::new([Type::Any, Type::Any])), |it, entry| {
                    let EntryExpr::MapEntry(entry) = &entry.expr else { return Err(TypeError::UnsupportedLiteral) };
                    it.unify(&Type::Map(Box::new([self.infer_type(&entry.key)?, self.infer_type(&entry.value)?])))
                })?
            }
        };
        check_limit(inferred.compute_depth(), MAX_COLLECTION_DEPTH, "levels of lists and maps")?;
        self.depth -= 1;
        Ok(inferred)
    }

    fn resolve_variable(&mut self, name: &str) -> Result<Type, TypeError> {
        if let Some((_, bound)) = self.scope.iter().rfind(|(bound, _)| *bound == name) {
            return Ok(bound.clone());
        }
        let Some(index) = self.variables.iter().position(|variable| variable.name == name) else {
            let bound = self.scope.iter().map(|(name, _)| *name).filter(|name| !is_accumulator(name));
            let candidates = Vec::from_iter(self.variables.iter().map(|variable| variable.name).chain(bound));
            return Err(UnknownName::new("variable", name, &candidates).into());
        };
        // An explanation always shows `id`, the first field.
        self.used_fields.entry(index).or_default().insert(0);
        Ok(Type::create_list(Type::Object(index), true))
    }

    fn infer_selection(&mut self, SelectExpr { operand, field, test }: &'a SelectExpr) -> Result<Type, TypeError> {
        let selected = match self.infer_type(operand)? {
            Type::Object(variable) => {
                let fields = &self.variables[variable].fields;
                let names = Vec::from_iter(fields.iter().map(|(name, _)| *name));
                let index = names.iter().position(|name| name == field);
                let index = index.ok_or_else(|| UnknownName::new("field", field, &names))?;
                self.used_fields.entry(variable).or_default().insert(index);
                fields[index].1.clone()
            }
            Type::Map(types) if types[0] == Type::String => types[1].clone(),
            other => return Err(TypeError::NoOverload { function: format!(".{field}"), arguments: vec![other] }),
        };
        Ok(if *test { Type::Bool } else { selected })
    }

    fn infer_comprehension(&mut self, comprehension: &'a ComprehensionExpr) -> Result<Type, TypeError> {
        let (element, is_ordered) = match self.infer_type(&comprehension.iter_range)? {
            Type::List { element, is_ordered } => (*element, is_ordered),
            Type::Map(types) => (types[0].clone(), false),
            other => return Err(TypeError::Mismatch { expected: Type::create_list(Type::Any, true), actual: other }),
        };
        let initial = self.infer_type(&comprehension.accu_init)?;
        self.scope.extend([(&comprehension.accu_var[..], initial.clone()), (&comprehension.iter_var[..], element)]);
        let accumulated = match initial.unify(&self.infer_type(&comprehension.loop_step)?)? {
            Type::List { element, .. } => Type::List { element, is_ordered },
            other => other,
        };
        self.scope.truncate(self.scope.len() - 2);
        self.scope.push((&comprehension.accu_var, accumulated));
        let result = self.infer_type(&comprehension.result);
        self.scope.pop();
        result
    }

    /// Equality compares every field of an object, so all of them are read.
    fn check_equality(&mut self, left: &Type, right: &Type) -> Result<(), TypeError> {
        let mut compared = left.unify(right)?;
        if compared.has_unordered_list() {
            return Err(TypeError::UnorderedList);
        }
        loop {
            compared = match compared {
                Type::List { element, .. } => *element,
                Type::Map(types) => types[1].clone(),
                Type::Object(variable) => {
                    self.used_fields.insert(variable, (0..self.variables[variable].fields.len()).collect());
                    return Ok(());
                }
                _ => return Ok(()),
            }
        }
    }

    fn infer_call(&mut self, call: &'a CallExpr) -> Result<Type, TypeError> {
        use Type::{Bool, Double, Int, List, Map, String};
        use operators::*;
        let operands = call.target.as_deref().into_iter().chain(&call.args);
        let arguments = operands.map(|operand| self.infer_type(operand)).collect::<Result<Vec<_>, _>>()?;
        let is_method = call.target.is_some();
        Ok(match (&call.func_name[..], &arguments[..]) {
            (LOGICAL_AND | LOGICAL_OR, [Bool, Bool]) | (LOGICAL_NOT, [Bool]) => Bool,
            (CONDITIONAL, [Bool, left, right]) => left.unify(right)?,
            (EQUALS | NOT_EQUALS | LESS | LESS_EQUALS | GREATER | GREATER_EQUALS, [Int | Double, Int | Double]) => Bool,
            (LESS | LESS_EQUALS | GREATER | GREATER_EQUALS, [String, String]) => Bool,
            (EQUALS | NOT_EQUALS, [left, right]) => self.check_equality(left, right).map(|()| Bool)?,
            (IN, [item, List { element, .. }]) => self.check_equality(element, item).map(|()| Bool)?,
            (IN, [key, Map(types)]) => types[0].unify(key).map(|_| Bool)?,
            (INDEX, [List { is_ordered: false, .. }, _]) => return Err(TypeError::UnorderedList),
            (INDEX, [List { element, .. }, Int]) => (**element).clone(),
            (INDEX, [Map(types), key]) => types[0].unify(key).map(|_| types[1].clone())?,
            (ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO, [Int, Int]) | (NEGATE, [Int]) => Int,
            (ADD | SUBSTRACT | MULTIPLY | DIVIDE, [Double, Double]) | (NEGATE, [Double]) => Double,
            (ADD, [left @ (String | List { .. }), right]) => {
                let is_macro = matches!(&call.args[0].expr, Expr::Ident(name) if is_accumulator(name));
                self.concatenation_count += usize::from(!is_macro);
                check_limit(self.concatenation_count, MAX_CONCATENATIONS, "concatenations")?;
                left.unify(right)?
            }
            ("size", [String | List { .. } | Map(_)]) => Int,
            ("contains" | "startsWith" | "endsWith", [String, String]) if is_method => Bool,
            ("int", [Int | Double | String]) if !is_method => Int,
            ("double", [Int | Double | String]) if !is_method => Double,
            ("string", [scalar]) if scalar.is_scalar() && !is_method => String,
            (name, _) if name.starts_with(char::is_alphabetic) && !FUNCTIONS.contains(&name) => {
                return Err(UnknownName::new("function", name, &FUNCTIONS).into());
            }
            (name, _) => return Err(TypeError::NoOverload { function: name.replace(['_', '@'], ""), arguments }),
        })
    }
}

/// Macros bind their accumulator to a name that no source text can contain.
fn is_accumulator(name: &str) -> bool {
    name.starts_with('@')
}
