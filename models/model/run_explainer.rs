//! Locates the violation in a run of a model, and explains it.

use super::actor::{ActorMessage, Model, ModelState};
use super::step_formatter::StepFormatter;
use crate::expression::UserInvariant;
use crate::family::{ActorState, Family, Invariants, NumberedEvent, RequestLog, ViolationContext, explain_violation};
use rpstar_checker::faulty::Action;
use rpstar_checker::{Run, Tail};
use rpstar_properties::{Kind, Property, PropertyViolation};
use rpstar_protocol::{ClientId, Key, Operation};

pub struct RunExplainer<'a, F: Family> {
    formatter: &'a StepFormatter<F>,
    run: &'a Run<Model<F>>,
    property: Property,
    events: Vec<NumberedEvent>,
}

impl<'a, F: Family> RunExplainer<'a, F> {
    pub fn new(formatter: &'a StepFormatter<F>, run: &'a Run<Model<F>>, property: Property) -> Self {
        let steps = run.states.iter().zip(&run.actions).zip(1..);
        let events = steps.flat_map(|((before, action), number)| {
            formatter.derive_events(before, action).into_iter().map(move |event| (number, event))
        });
        Self { formatter, run, property, events: events.collect() }
    }

    /// `invariant` defines the property, if it is a user's.
    pub fn explain_run(&self, tail: Tail, invariant: Option<&UserInvariant<F::Store>>) -> String {
        let last_step = self.run.actions.len();
        if self.property.kind() == Kind::Liveness {
            return self.explain_liveness(if let Tail::Cycle { start } = tail { start } else { last_step });
        }
        if let Some(explanation) = invariant.and_then(|invariant| self.explain_invariant(invariant)) {
            return explanation;
        }
        let located = (0..=last_step).find_map(|step| Some((step, self.find_violation(step)?.key)));
        let (step, key) = located.unwrap_or((last_step, None));
        let explanation = match self.property {
            Property::ExpectedResults => self.explain_unexpected_result(step),
            _ => self.explain_state(step, key.as_ref()),
        };
        explanation.unwrap_or_else(|| self.describe_step(step))
    }

    fn list_actors(&self, step: usize) -> impl Iterator<Item = &'a ActorState<F>> + use<'a, F> {
        self.run.states[step].actors.iter().take(self.formatter.model.server_count()).map(|local| &*local.state)
    }

    fn get_events_through(&self, step: usize) -> &[NumberedEvent] {
        &self.events[..self.events.partition_point(|&(number, _)| number <= step as u64)]
    }

    /// The violation of the property by an event of `step`, or by the stores after it.
    fn find_violation(&self, step: usize) -> Option<PropertyViolation> {
        let get_history = |state: &'a ModelState<F>| &state.history.0;
        let mut history = get_history(&self.run.states[step.saturating_sub(1)]).clone();
        let events = self.events.iter().filter(|&&(number, _)| number == step as u64);
        let by_event = events.filter_map(|(_, event)| history.record(event)).find(|it| it.property == self.property);
        by_event.or_else(|| {
            let stores = Vec::from_iter(self.list_actors(step).filter_map(ActorState::store));
            let mut is_selected = |property, _| property == self.property;
            Invariants::find_violation(Some(get_history(&self.run.states[step])), &mut is_selected, |invariants| {
                F::check_invariants(&self.formatter.model.config, &stores, invariants)
            })
        })
    }

    fn explain_state(&self, step: usize, key: Option<&Key>) -> Option<String> {
        let model = &self.formatter.model;
        explain_violation::<F>(&ViolationContext {
            config: &model.config,
            property: self.property,
            key,
            step: step as u64,
            servers: &Vec::from_iter(self.list_actors(step).map(ActorState::server)),
            events: self.get_events_through(step),
            initial_value: key.and_then(|key| model.history.get_settled_value(key)),
        })
    }

    /// The fallback: the violating step and its effects.
    fn describe_step(&self, step: usize) -> String {
        let Some(index) = step.checked_sub(1) else { return "the initial state violates it".to_owned() };
        let [before, after] = [index, step].map(|index| &self.run.states[index]);
        let action = &self.run.actions[index];
        let results = self.formatter.format_results(before, action, after).into_iter().map(|line| format!("; {line}"));
        format!(
            "step {step} violates it ({}{})",
            self.formatter.format_action(before, action),
            String::from_iter(results)
        )
    }

    fn explain_invariant(&self, invariant: &UserInvariant<F::Store>) -> Option<String> {
        (0..self.run.states.len()).find_map(|step| {
            let reason = invariant.explain_violation(&Vec::from_iter(self.list_actors(step).map(ActorState::store)))?;
            Some(if step == 0 { format!("initially {reason}") } else { format!("after step {step} {reason}") })
        })
    }

    fn explain_unexpected_result(&self, step: usize) -> Option<String> {
        let log = RequestLog::new(self.get_events_through(step));
        let request = log.find_completed(step as u64)?;
        let script = self.formatter.model.get_script(ClientId(request.id.caller.0));
        let expected = script[request.id.sequence.0 as usize].expected.as_ref()?;
        let actual = match request.operation {
            Operation::Scan(..) => {
                let records = Vec::from_iter(request.received.iter().map(|(_, (key, value))| format!("{key}={value}")));
                format!("{} returned {{{}}} at step {step}", request.format_subject(), records.join(" "))
            }
            _ => request.format_status(),
        };
        Some(format!("{actual}, but the scenario expects {expected}"))
    }

    /// The states from index `cycle_start` on recur for ever.
    fn explain_liveness(&self, cycle_start: usize) -> String {
        let last_step = self.run.actions.len();
        let find_repair_step = || {
            (cycle_start..last_step).find_map(|index| match &self.run.actions[index] {
                action @ Action::Deliver(envelope)
                    if matches!(&envelope.msg, ActorMessage::Protocol(message) if F::is_repair_message(message)) =>
                {
                    let text = self.formatter.format_action(&self.run.states[index], action);
                    Some(format!("step {} ({text}) recurs for ever, so the system never converges", index + 1))
                }
                _ => None,
            })
        };
        let by_state = (cycle_start..=last_step).rev().find_map(|step| self.explain_state(step, None));
        by_state
            .or_else(find_repair_step)
            .unwrap_or_else(|| format!("its goal is never reached after step {cycle_start}"))
    }
}
