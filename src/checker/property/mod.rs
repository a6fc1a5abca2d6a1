//! Properties: claims, conditions, atomic propositions, projections and fairness.

pub mod claim;
pub mod condition;
pub mod indexed;
pub mod projection;
pub mod proposition;
