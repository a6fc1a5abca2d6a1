//! A validated scenario of one family, and the models that it builds.

use super::actor::{ActorTimer, Disk, HistoryState, Model, ModelActor};
use super::claims::{compile_predicate, create_claim, create_user_claim};
use super::reduction_hints::{compute_merge_key, get_merge_hint, is_abandoned, is_dead};
use crate::expression::{UserInvariant, parse_invariants};
use crate::family::Family;
use crate::names::{Named, look_up_property};
use crate::scenario::{CommonError, ScenarioDiagnostic, ScenarioFile, ScenarioMetadata, Spanned};
use rpstar_checker::faulty::Faulty;
use rpstar_properties::{Kind, Property};
use rpstar_protocol::{Safeguard, Safeguards};
use stateright::actor::Id;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Builds the model of `setup`, with those of `properties` that apply to it.
pub fn build_model<F: Family>(setup: &F::Setup, safeguards: Safeguards, properties: &[Property]) -> Model<F> {
    let model = Arc::new(F::configure_model(setup, safeguards));
    let ids = 0..model.server_count() + model.clients.len();
    let actors = ids.clone().map(|id| ModelActor::new(&model, Id::from(id))).collect();
    let list_disks =
        |variants: &Vec<usize>| ids.clone().map(|id| variants.get(id).copied().map(Disk::Initial)).collect();
    Faulty {
        starts: model.placements.variants.iter().map(list_disks).collect(),
        can_crash: |actor| actor.is_server,
        after_loss: |_, state| Some(state.store().map_or(Disk::Unused, |store| Disk::Lost(store.clone().into()))),
        is_budgeted_timer: |actor, timer| matches!(timer, ActorTimer::Machine(timer) if actor.model.budgeted_timer.as_ref() == Some(timer)),
        renumber: model.renumber_nonces,
        is_forsaken: F::IS_ABANDONED.filter(|_| !model.clients.is_empty()).map(|_| is_abandoned as _),
        constraint: model.constraint.clone().map(|predicate| compile_predicate(&model, predicate)),
        is_spent: Some(is_dead),
        compute_merge_key: Some(compute_merge_key),
        get_merge_hint,
        claims: properties.iter().filter_map(|&property| create_claim(setup, &model, property)).collect(),
        ..Faulty::new(actors, model.faults, HistoryState(model.history.clone()))
    }
}

/// A validated scenario of family `F`.
pub struct ScenarioModel<F: Family> {
    /// The family-independent part.
    pub metadata: ScenarioMetadata,
    /// The family's part.
    pub setup: F::Setup,
    /// Every property that applies to it.
    pub properties: Vec<Property>,
    /// The invariants that the file defines. They can read the servers' ids.
    pub(crate) invariants: Vec<Arc<UserInvariant<F::Store>>>,
}

impl<F: Family> ScenarioModel<F> {
    /// Validates `file`. `metadata` has only its name, source and origin yet.
    pub(crate) fn parse(
        metadata: ScenarioMetadata,
        protocol: &str,
        file: &ScenarioFile,
    ) -> Result<Self, ScenarioDiagnostic> {
        let setup = F::parse_scenario(protocol, file)?;
        let model = Arc::new(F::configure_model(&setup, Safeguards::ALL));
        let mut batches = model.clients.iter().flat_map(|(_, script)| script.chunk_by(|_, next| next.joins_batch));
        if batches.any(|batch| batch.len() > F::MAX_BATCH_LEN) {
            return Err(file.diagnose_key("clients", CommonError::BatchTooLong(F::DISPLAY_NAME, F::MAX_BATCH_LEN)));
        }
        let applies = |property: &Property| create_claim(&setup, &model, *property).is_some();
        let mut properties = Vec::from_iter(Property::ALL.iter().copied().filter(applies));
        let invariants = parse_invariants(file, F::list_state_variables())?;
        let safety_count = properties.partition_point(|property| property.kind() == Kind::Safety);
        properties.splice(safety_count..safety_count, invariants.iter().map(|invariant| invariant.property));
        Ok(Self { metadata: complete_metadata(metadata, &properties, file)?, setup, properties, invariants })
    }

    /// Builds the model, with those of `properties` that apply to it.
    pub fn build_model(&self, safeguards: Safeguards, properties: &[Property]) -> Model<F> {
        let mut model = build_model::<F>(&self.setup, safeguards, properties);
        for invariant in self.invariants.iter().filter(|invariant| properties.contains(&invariant.property)) {
            model.claims.push(create_user_claim(&model.actors[0].model, invariant.clone()));
        }
        model.claims.sort_by_key(|claim| properties.iter().position(|property| property.name() == claim.name()));
        model
    }
}

/// Reads `description`, `reaches` and `catches`, which may name only `applicable` properties.
fn complete_metadata(
    mut metadata: ScenarioMetadata,
    applicable: &[Property],
    file: &ScenarioFile,
) -> Result<ScenarioMetadata, ScenarioDiagnostic> {
    type Names = Vec<Spanned<String>>;
    let parse_property = |name: &Spanned<String>| match look_up_property(name.get_ref(), applicable) {
        Ok(property) if applicable.contains(&property) => Ok(property),
        Ok(property) => Err(ScenarioDiagnostic::at(CommonError::Inapplicable(property), name)),
        Err(error) => Err(ScenarioDiagnostic::at(error, name)),
    };
    metadata.description = file.get_value("description")?.unwrap_or_default();
    let reaches: Names = file.get_value("reaches")?.unwrap_or_default();
    for name in &reaches {
        match parse_property(name)? {
            property if property.kind() == Kind::Reachability => metadata.reaches.push(property),
            property => return Err(ScenarioDiagnostic::at(CommonError::NotReachability(property), name)),
        }
    }
    let catches: BTreeMap<Spanned<String>, Names> = file.get_value("catches")?.unwrap_or_default();
    for (safeguard, names) in &catches {
        let safeguard =
            Safeguard::from_name(safeguard.get_ref()).map_err(|error| ScenarioDiagnostic::at(error, safeguard))?;
        for name in names {
            metadata.catches.push((safeguard, parse_property(name)?));
        }
    }
    Ok(metadata)
}
