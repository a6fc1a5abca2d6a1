//! Compiles properties to the checker's claims.

use super::actor::{ActorMessage, HistoryState, Model};
use crate::expression::UserInvariant;
use crate::family::{ActorState, Family, Formula, InvariantInputs, Invariants, MessageTest, ModelConfig, Predicate};
use rpstar_checker::{Claim, Condition};
use rpstar_properties::{History, Kind, Property};
use rpstar_protocol::{Operation, Termination};
use stateright::actor::Envelope;
use std::sync::Arc;

type ModelCondition<F> = Condition<Model<F>>;

/// The claim for `property`, if it applies to the model.
pub fn create_claim<F: Family>(
    setup: &F::Setup,
    model: &Arc<ModelConfig<F>>,
    property: Property,
) -> Option<Claim<Model<F>>> {
    let formula = define_invariant(model, property).or_else(|| F::define_property(setup, model, property));
    formula.map(|formula| compile_formula(model, property, formula)).or_else(|| create_request_claim(model, property))
}

/// The claim for an invariant of a scenario file. Like the family's invariants, it reads only the stores.
pub fn create_user_claim<F: Family>(
    model: &ModelConfig<F>,
    invariant: Arc<UserInvariant<F::Store>>,
) -> Claim<Model<F>> {
    let property = invariant.property;
    let condition = ModelCondition::<F>::on_parts(model.list_server_ids(), ActorState::store, move |view| {
        invariant.holds(&Vec::from_iter(view.optional_parts()))
    });
    create_state_claim(property, condition)
}

fn define_invariant<F: Family>(model: &Arc<ModelConfig<F>>, property: Property) -> Option<Formula<F>> {
    let mut inputs = None;
    let mut record_inputs = |declared, declared_inputs| {
        if declared == property && !model.vacuous_invariants.contains(&property) {
            inputs = Some(declared_inputs);
        }
        false
    };
    Invariants::find_violation(None, &mut record_inputs, |it| F::check_invariants(&model.config, &[], it));
    let config = model.config.clone();
    let holds = move |stores: &[&F::Store], history: Option<&History>| {
        let mut is_selected = |declared, _| declared == property;
        Invariants::find_violation(history, &mut is_selected, |it| F::check_invariants(&config, stores, it)).is_none()
    };
    Some(Formula::State(match inputs? {
        InvariantInputs::Stores => Predicate::on_stores(move |stores| holds(stores, None)),
        InvariantInputs::History => Predicate::History(Arc::new(move |history| holds(&[], Some(history)))),
        InvariantInputs::StoresAndHistory => {
            Predicate::StoresAndHistory(Arc::new(move |stores, history| holds(stores, Some(history))))
        }
    }))
}

fn create_state_claim<F: Family>(property: Property, condition: ModelCondition<F>) -> Claim<Model<F>> {
    match property.kind() {
        Kind::Reachability => Claim::sometimes(property.name(), condition),
        Kind::Safety | Kind::Liveness => Claim::always(property.name(), condition),
    }
}

fn compile_formula<F: Family>(model: &Arc<ModelConfig<F>>, property: Property, formula: Formula<F>) -> Claim<Model<F>> {
    let compile = |predicate| compile_predicate(model, predicate);
    match formula {
        Formula::State(predicate) => create_state_claim(property, compile(predicate)),
        Formula::Witnessed => {
            let expected = property.kind() == Kind::Reachability;
            let predicate = Predicate::History(Arc::new(move |history| history.has_witnessed(property) == expected));
            create_state_claim(property, compile(predicate))
        }
        Formula::LeadsTo(trigger, goal) => Claim::leads_to(property.name(), compile(trigger), compile(goal)),
        Formula::EventuallyAlways(goal) => Claim::eventually_always(property.name(), compile(goal)),
    }
}

pub fn compile_predicate<F: Family>(model: &Arc<ModelConfig<F>>, predicate: Predicate<F>) -> ModelCondition<F> {
    let servers = model.list_server_ids();
    let test_envelope = |test: MessageTest<F::Message>| {
        let model = model.clone();
        move |envelope: &Envelope<ActorMessage<F>>| match &envelope.msg {
            ActorMessage::Protocol(message) => test(model.get_address(envelope.src), message),
            ActorMessage::Event(_) => false,
        }
    };
    match predicate {
        Predicate::Stores(test) => {
            ModelCondition::<F>::on_parts(servers, ActorState::store, move |view| test(&Vec::from_iter(view.actors())))
        }
        Predicate::StoresAndHistory(test) => {
            ModelCondition::<F>::on_parts_and_history(servers, ActorState::store, move |view, history| {
                test(&Vec::from_iter(view.actors()), &history.0)
            })
        }
        Predicate::ServersAndHistory(test) => {
            ModelCondition::<F>::on_parts_and_history(servers, ActorState::server, move |view, history| {
                test(&Vec::from_iter(view.actors()), &history.0)
            })
        }
        Predicate::History(test) => ModelCondition::<F>::on_history(move |history: &HistoryState| test(&history.0)),
        Predicate::ServerCount(filter, test) => {
            ModelCondition::<F>::on_parts(servers, filter, move |view| test(view.actors().count()))
        }
        Predicate::AnyClient(filter) => {
            ModelCondition::<F>::on_parts(model.list_client_ids(), filter, |view| view.actors().next().is_some())
        }
        Predicate::AnyMessage(test) => ModelCondition::<F>::any_message(test_envelope(test)),
        Predicate::NoMessage(test) => ModelCondition::<F>::no_message(test_envelope(test)),
        Predicate::And(operands) => {
            let [left, right] = *operands;
            compile_predicate(model, left).and(compile_predicate(model, right))
        }
    }
}

fn is_scan(operation: &Operation) -> bool {
    matches!(operation, Operation::Scan(..))
}

/// The properties of users' requests and their results. Each applies only if a script has a request that it concerns.
fn create_request_claim<F: Family>(model: &Arc<ModelConfig<F>>, property: Property) -> Option<Claim<Model<F>>> {
    let has_open_request = |filter: fn(&Operation) -> bool, expected: bool| {
        ModelCondition::<F>::on_parts(model.list_client_ids(), ActorState::open_request, move |view| {
            view.actors().any(filter) == expected
        })
    };
    let concerns: fn(&Operation) -> bool = match property {
        Property::Linearizable | Property::Retry => |_| true,
        Property::RequestsAnswered => |operation| !is_scan(operation),
        Property::ScanNoRepeats | Property::ScanValuesReal | Property::ScansEnd => is_scan,
        Property::ScanComplete => |operation| matches!(operation, Operation::Scan(_, Termination::Deterministic)),
        Property::ScanMissesKey => |operation| matches!(operation, Operation::Scan(_, Termination::Probabilistic)),
        Property::ExpectedResults
            if model.clients.iter().flat_map(|(_, script)| script).any(|it| it.expected.is_some()) =>
        {
            |_| true
        }
        _ => return None,
    };
    model.has_operation(concerns).then(|| match property {
        Property::Linearizable => {
            compile_formula(model, property, Formula::State(Predicate::History(Arc::new(History::is_linearizable))))
        }
        // Scripts are finite, so every request completes only if a state with no open request is reached.
        Property::RequestsAnswered | Property::ScansEnd => {
            Claim::leads_to(property.name(), has_open_request(concerns, true), has_open_request(concerns, false))
        }
        Property::Retry => {
            let is_network_empty = compile_predicate(model, Predicate::no_message(|_| true));
            create_state_claim(property, has_open_request(concerns, true).and(is_network_empty))
        }
        _ => compile_formula(model, property, Formula::Witnessed),
    })
}
