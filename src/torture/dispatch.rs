//! The only dispatch on a protocol: a table of the entry points of its [`Family`].

use crate::audit::{Validator, audit_directory, validate_recordings};
use crate::error::Error;
use crate::family::{Family, TrialPlan};
use crate::report::AuditReport;
use fastrand::Rng;
use rpstar_protocol::ProtocolName;
use rpstar_protocol::moulinette::Moulinette;
use rpstar_protocol::rp::Rp;
use std::path::Path;
use std::sync::{PoisonError, RwLock};

static CUSTOM_FAMILIES: RwLock<Vec<(ProtocolName, EntryPoints)>> = RwLock::new(Vec::new());

#[derive(Clone, Copy)]
pub struct EntryPoints {
    pub plan_trial: fn(ProtocolName, &mut Rng) -> TrialPlan,
    validate_recordings: Validator,
}

impl EntryPoints {
    fn of<F: Family>() -> Self {
        Self { plan_trial: F::plan_trial, validate_recordings: validate_recordings::<F> }
    }
}

/// Lets this process run, torture and audit clusters of a user's `protocol`, whose machines are those of `F`.
pub fn register_family<F: Family>(protocol: ProtocolName) {
    CUSTOM_FAMILIES.write().unwrap_or_else(PoisonError::into_inner).push((protocol, EntryPoints::of::<F>()));
    rpstar_runtime::register_family::<F>(protocol);
}

pub fn get_entry_points(protocol: ProtocolName) -> EntryPoints {
    match protocol {
        ProtocolName::RpN | ProtocolName::RpC | ProtocolName::RpS => EntryPoints::of::<Rp>(),
        ProtocolName::Moulinette => EntryPoints::of::<Moulinette>(),
        ProtocolName::Custom(_) => {
            let families = CUSTOM_FAMILIES.read().unwrap_or_else(PoisonError::into_inner);
            families
                .iter()
                .find(|(name, _)| *name == protocol)
                .expect("`register_family` was called for the protocol")
                .1
        }
    }
}

/// Audits the recordings in a cluster's directory.
pub fn audit(directory: &Path) -> Result<AuditReport, Error> {
    audit_directory(directory, |protocol| get_entry_points(protocol).validate_recordings)
}
