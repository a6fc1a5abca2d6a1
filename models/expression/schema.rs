//! The variables and fields that a family exposes to expressions.

use super::type_checker::{Type, VariableType};
use rpstar_protocol::{Key, Record, ServerId};

/// Reads one field from a server's store. The variant determines the field's type.
pub enum FieldReader<Store> {
    /// An `int`.
    Int(fn(&Store) -> i64),
    /// A `bool`.
    Bool(fn(&Store) -> bool),
    /// A `string`.
    String(fn(&Store) -> String),
    /// A map from each key to its value, as a `string`.
    Records(fn(&Store) -> Vec<Record>),
    /// A map from each key to an `int`.
    Counts(fn(&Store) -> Vec<(Key, i64)>),
}

/// A variable whose value is a list with one object for each server that it includes, in order of id.
pub struct StateVariable<Store> {
    /// Its name.
    pub name: &'static str,
    /// Selects the servers. A lost server is never included.
    pub includes: fn(&Store) -> bool,
    /// The objects' fields, in addition to `id`.
    pub fields: Vec<(&'static str, FieldReader<Store>)>,
}

pub const ID_FIELD: &str = "id";

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum FieldValue {
    Int(i64),
    Bool(bool),
    String(String),
    Records(Vec<Record>),
    Counts(Vec<(Key, i64)>),
}

impl<Store> StateVariable<Store> {
    pub(super) fn to_type(&self) -> VariableType {
        let get_type = |reader: &FieldReader<Store>| match reader {
            FieldReader::Int(_) => Type::Int,
            FieldReader::Bool(_) => Type::Bool,
            FieldReader::String(_) => Type::String,
            FieldReader::Records(_) => Type::Map(Box::new([Type::String, Type::String])),
            FieldReader::Counts(_) => Type::Map(Box::new([Type::String, Type::Int])),
        };
        let fields = self.fields.iter().map(|(name, reader)| (*name, get_type(reader)));
        VariableType { name: self.name, fields: [(ID_FIELD, Type::Int)].into_iter().chain(fields).collect() }
    }

    /// Reads the field at `index` of [`Self::to_type`].
    pub(super) fn read_field(&self, index: usize, id: ServerId, store: &Store) -> FieldValue {
        match index.checked_sub(1).map(|index| &self.fields[index].1) {
            None => FieldValue::Int(id.0.into()),
            Some(FieldReader::Int(read)) => FieldValue::Int(read(store)),
            Some(FieldReader::Bool(read)) => FieldValue::Bool(read(store)),
            Some(FieldReader::String(read)) => FieldValue::String(read(store)),
            Some(FieldReader::Records(read)) => FieldValue::Records(read(store)),
            Some(FieldReader::Counts(read)) => FieldValue::Counts(read(store)),
        }
    }
}
