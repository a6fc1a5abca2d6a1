//! The slides' representation of an image.

use crate::types::{Bound, ServerId};

/// A row of slide 15's table. It covers the keys above the row before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Row {
    /// The highest of those keys.
    pub high: Bound,
    /// Who holds them, or the slides' `*`.
    pub address: Option<ServerId>,
}
