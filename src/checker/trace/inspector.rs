//! Replays and evaluates single runs of a model, without a search.

use crate::failure::{Cause, catch};
use crate::property::claim::{Claim, Fairness, Kind, TemporalOperator};
use crate::report::Tail;
use crate::space::prepared::{EncodingConfig, EndpointAccessors, PreparedModel, Searchable};
use crate::space::traits::{FairnessConstraint, StepEncoding};
use stateright::{Model, Path};
use std::sync::Arc;

/// A finite run from an initial state.
pub struct Run<M: Model> {
    /// The initial state, and the state after each step.
    pub states: Vec<M::State>,
    /// The steps.
    pub actions: Vec<M::Action>,
    /// The index of the initial state in `init_states`, and of each action in `actions`.
    pub indices: Vec<usize>,
}

impl<M: Model> Run<M> {
    /// The last state.
    pub fn last(&self) -> &M::State {
        &self.states[self.actions.len()]
    }

    /// Appends `action`, which the model lists at `index` and which leads to `state`.
    pub fn push(&mut self, index: usize, action: M::Action, state: M::State) {
        self.indices.push(index);
        self.actions.push(action);
        self.states.push(state);
    }

    pub(crate) fn pop(&mut self) {
        self.indices.pop();
        self.actions.pop();
        self.states.pop();
    }
}

/// A model with its properties and its fairness. [`Search::inspector`](crate::Search::inspector) creates one.
pub struct Inspector<M: Model> {
    pub(crate) model: Arc<M>,
    pub(crate) claims: Vec<Claim<M>>,
    pub(crate) endpoints: Option<EndpointAccessors<M>>,
    pub(crate) encoding: Arc<dyn StepEncoding<M>>,
}

impl<M: Searchable> Inspector<M> {
    pub(crate) fn of(prepared: &PreparedModel<M>) -> Self {
        let model = prepared.model.clone();
        let fairness = prepared.fairness.clone();
        let (propositions, reductions, protected) = Default::default();
        let config = EncodingConfig {
            model: model.clone(),
            propositions,
            fairness,
            reductions,
            protected,
            logs_interning: false,
        };
        let encoding = (prepared.encode_steps)(config);
        Self { model, claims: prepared.claims.clone(), endpoints: prepared.endpoints, encoding }
    }

    /// An empty run for each initial state.
    pub fn list_initial_runs(&self) -> Result<Vec<Run<M>>, Cause> {
        let start = |(index, state)| Run { states: vec![state], actions: Vec::new(), indices: vec![index] };
        Ok(catch(|| self.model.init_states()).map_err(Cause::Panic)?.into_iter().enumerate().map(start).collect())
    }

    /// The actions that the model lists for `state`, some of which may be disabled.
    pub fn list_actions(&self, state: &M::State) -> Result<Vec<M::Action>, Cause> {
        let mut actions = Vec::new();
        catch(|| self.model.actions(state, &mut actions)).map_err(Cause::Panic)?;
        Ok(actions)
    }

    /// The successor of `state` under `action`, or `None` if it is disabled.
    pub fn apply_action(&self, state: &M::State, action: &M::Action) -> Result<Option<M::State>, Cause> {
        catch(|| self.model.next_state(state, action.clone())).map_err(Cause::Panic)
    }

    /// The run with these [`Run::indices`].
    pub fn replay(&self, indices: &[usize]) -> Option<Run<M>> {
        let (&first, rest) = indices.split_first()?;
        let mut run = self.list_initial_runs().ok()?.into_iter().nth(first)?;
        for &index in rest {
            let action = self.list_actions(run.last()).ok()?.into_iter().nth(index)?;
            let state = self.apply_action(run.last(), &action).ok()??;
            run.push(index, action, state);
        }
        Some(run)
    }

    /// The [`Run::indices`] of a path.
    pub fn find_indices(&self, path: &Path<M::State, M::Action>) -> Option<Vec<usize>> {
        let states = path.clone().into_states();
        let actions = path.clone().into_actions();
        let first = self.list_initial_runs().ok()?.iter().position(|start| *start.last() == states[0]);
        let index = |(state, action)| self.list_actions(state).ok()?.iter().position(|offered| offered == action);
        [first].into_iter().chain(states.iter().zip(&actions).map(index)).collect()
    }

    /// The properties that `run` violates: safety in any of its states, and liveness if continuing as `tail` is
    /// fair.
    pub fn find_violated_properties(&self, run: &Run<M>, tail: Tail) -> Result<Vec<&'static str>, Cause> {
        let is_fair = self.is_fair(run, tail)?;
        self.filter_claims(|claim| match claim.kind() {
            Kind::Safety => !run.states.iter().all(|state| claim.condition.holds(&self.model, state)),
            Kind::Liveness => is_fair && violates(&*self.model, claim, &run.states, tail),
            Kind::Reachability => false,
        })
    }

    /// The properties whose condition or goal is false in a state.
    pub(crate) fn list_false_conditions(&self, state: &M::State) -> Result<Vec<&'static str>, Cause> {
        self.filter_claims(|claim| !claim.condition.holds(&self.model, state))
    }

    fn filter_claims(&self, predicate: impl Fn(&Claim<M>) -> bool) -> Result<Vec<&'static str>, Cause> {
        let evaluate = |claim: &Claim<M>| match catch(|| predicate(claim)) {
            Ok(is_selected) => is_selected.then_some(Ok(claim.name)),
            Err(message) => Some(Err(Cause::PropertyPanic { property: claim.name, message })),
        };
        self.claims.iter().filter_map(evaluate).collect()
    }

    fn get_constraint(&self, state: &M::State, action: &M::Action, next: &M::State) -> Option<FairnessConstraint> {
        let encode = |state| self.encoding.encode(state);
        self.encoding.get_constraint(self.encoding.label(action))?.for_step(|| encode(state) == encode(next))
    }

    fn list_constraints(&self, state: &M::State) -> Result<Vec<FairnessConstraint>, Cause> {
        let steps = catch(|| self.model.next_steps(state)).map_err(Cause::Panic)?;
        Ok(steps.iter().filter_map(|(action, next)| self.get_constraint(state, action, next)).collect())
    }

    pub(crate) fn is_fair(&self, run: &Run<M>, tail: Tail) -> Result<bool, Cause> {
        let start = match tail {
            Tail::DeadEnd => run.actions.len(),
            Tail::Cycle { start } if run.states.get(start) == Some(run.last()) => start,
            Tail::Cycle { .. } | Tail::Unsafe => return Ok(false),
        };
        let enabled =
            run.states[start..].iter().map(|state| self.list_constraints(state)).collect::<Result<Vec<_>, _>>()?;
        let is_taken = |constraint: &FairnessConstraint| {
            (start..run.actions.len()).any(|index| {
                self.get_constraint(&run.states[index], &run.actions[index], &run.states[index + 1])
                    == Some(*constraint)
            })
        };
        let is_disabled = |constraint: &FairnessConstraint| {
            constraint.fairness == Fairness::Weak && enabled.iter().any(|here| !here.contains(constraint))
        };
        Ok(enabled.iter().flatten().all(|constraint| is_taken(constraint) || is_disabled(constraint)))
    }
}

/// Whether the run through `states`, continued as `tail`, violates the liveness `claim`.
pub(crate) fn violates<M: Searchable>(model: &M, claim: &Claim<M>, states: &[M::State], tail: Tail) -> bool {
    let loop_start = if let Tail::Cycle { start } = tail { start } else { states.len() - 1 };
    let met = |state| claim.condition.holds(model, state);
    let unmet_from = states.iter().rposition(met).map_or(0, |last| last + 1);
    match claim.operator {
        TemporalOperator::EventuallyAlways => !states[loop_start..].iter().all(met),
        TemporalOperator::Eventually => unmet_from == 0,
        _ => unmet_from <= loop_start && states[unmet_from..].iter().any(|state| claim.trigger.holds(model, state)),
    }
}
