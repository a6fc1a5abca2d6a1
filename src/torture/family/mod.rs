//! Everything that is particular to a protocol family.

mod fault_kind;
mod moulinette;
mod rp;
mod traits;

pub use fault_kind::FaultKind;
pub use traits::{Family, TrialPlan};
