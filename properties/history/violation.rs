//! The result of a failed check.

use crate::catalogue::Property;
use rpstar_protocol::Key;

/// A violated property.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PropertyViolation {
    /// The property.
    pub property: Property,
    /// The key for which it is violated, if any.
    pub key: Option<Key>,
}

impl PropertyViolation {
    /// The violation of `property` for `key`.
    pub fn at(property: Property, key: &Key) -> Self {
        Self { property, key: Some(key.clone()) }
    }
}

impl From<Property> for PropertyViolation {
    fn from(property: Property) -> Self {
        Self { property, key: None }
    }
}
