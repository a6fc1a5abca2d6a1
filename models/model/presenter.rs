//! Presents a model in diagrams and in the Explorer.

use super::actor::{Model, ModelAction, ModelState};
use super::run_explainer::RunExplainer;
use super::step_formatter::StepFormatter;
use crate::expression::UserInvariant;
use crate::family::Family;
use rpstar_checker::{Picture, Presenter, Run, Tail};
use rpstar_properties::Property;
use stateright::actor::Id;
use std::sync::Arc;

#[derive(Clone)]
pub struct ModelPresenter<F: Family> {
    pub formatter: StepFormatter<F>,
    pub properties: Vec<Property>,
    pub invariants: Vec<Arc<UserInvariant<F::Store>>>,
}

impl<F: Family> ModelPresenter<F> {
    fn find_property(&self, name: &str) -> Option<Property> {
        self.properties.iter().copied().find(|property| property.name() == name)
    }

    /// Why `run`, continued as `tail`, violates `property`.
    pub fn explain_violation(&self, run: &Run<Model<F>>, tail: Tail, property: Property) -> String {
        let invariant = self.invariants.iter().find(|invariant| invariant.property == property);
        RunExplainer::new(&self.formatter, run, property).explain_run(tail, invariant.map(Arc::as_ref))
    }
}

impl<F: Family> Presenter<Model<F>> for ModelPresenter<F> {
    fn title(&self) -> String {
        self.formatter.title.clone()
    }

    fn action(&self, before: &ModelState<F>, action: &ModelAction<F>) -> String {
        self.formatter.format_action(before, action)
    }

    fn results(&self, before: &ModelState<F>, action: &ModelAction<F>, after: &ModelState<F>) -> Vec<String> {
        self.formatter.format_results(before, action, after)
    }

    fn state(&self, state: &ModelState<F>) -> String {
        self.formatter.format_state(state)
    }

    fn actor(&self, state: &ModelState<F>, id: Id) -> String {
        self.formatter.format_name(state, id)
    }

    fn picture(&self, state: &ModelState<F>) -> Picture {
        self.formatter.draw_state(state)
    }

    fn statement(&self, property: &str) -> Option<&str> {
        self.find_property(property).map(Property::statement)
    }

    fn explain(&self, run: &Run<Model<F>>, tail: Tail, property: &str) -> Option<String> {
        Some(self.explain_violation(run, tail, self.find_property(property)?))
    }
}
