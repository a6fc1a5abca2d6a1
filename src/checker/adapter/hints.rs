//! Evaluates an actor system's reduction hints on interned values.

use crate::failure::catch;
use crate::property::proposition::{self, PropositionSet, ReadScope};
use crate::reduction::hints::{InputKind, LocalStep, ReductionHints, StepOutput};
use crate::space::actor::handlers::StepResult;
use crate::space::actor::inbox::InputId;
use crate::space::actor::local::Input;
use crate::space::actor::system::{ActorSystem, MergeHint};
use crate::space::actor::tables::InternTables;
use crate::storage::interner::Code;
use crate::storage::mutex::lock;
use std::sync::{Arc, OnceLock};

pub struct ActorHints<S: ActorSystem> {
    tables: Arc<InternTables<S>>,
    empty_network_state: OnceLock<S::State>,
}

impl<S: ActorSystem> ActorHints<S> {
    pub fn new(tables: Arc<InternTables<S>>) -> Self {
        Self { tables, empty_network_state: OnceLock::new() }
    }

    /// The steps so far, other than crashes, losses and budgeted timeouts.
    pub fn list_fault_free_steps(&self) -> Vec<LocalStep> {
        let convert = |(&(source, input), step): (&(Code, InputId), &StepResult)| {
            let (id, kind) = match self.tables.inputs.get(input.0) {
                (id, Input::Message(..)) => (id, InputKind::Message),
                (id, Input::Choice(..)) => (id, InputKind::Choice),
                (id, Input::Timer(timer)) if !self.tables.config.model.is_budgeted_timer(*id, timer) => {
                    (id, InputKind::Timer)
                }
                _ => return None,
            };
            let step = step.as_ref().ok()?.as_ref()?;
            let output = Arc::new(StepOutput { sends: step.sends.clone(), events: step.events });
            Some(LocalStep { actor: usize::from(*id), source, target: step.local, input, kind, output })
        };
        lock(&self.tables.steps).iter().filter_map(convert).collect()
    }
}

impl<S: ActorSystem> ReductionHints for ActorHints<S> {
    fn is_dead(&self, local: Code, message: InputId) -> bool {
        let envelope = self.tables.get_envelope(message);
        let state = &self.tables.locals[usize::from(envelope.dst)].get(local).state;
        catch(|| self.tables.config.model.is_spent(envelope.dst, state, envelope.msg)).unwrap_or(false)
    }

    fn is_abandoned(&self, sender: Code, message: InputId) -> bool {
        let envelope = self.tables.get_envelope(message);
        let state = &self.tables.locals[usize::from(envelope.src)].get(sender).state;
        catch(|| self.tables.config.model.is_forsaken(envelope.src, state, envelope.msg)).unwrap_or(false)
    }

    fn has_abandoned_hint(&self) -> bool {
        self.tables.config.model.has_abandoned_hint()
    }

    fn find_observing_propositions(&self, message: InputId) -> PropositionSet {
        let model = &*self.tables.config.model;
        let propositions = &self.tables.config.propositions;
        let of_network = proposition::select(propositions, |it| it.scope == ReadScope::AnyInbox);
        if of_network == PropositionSet::NONE {
            return of_network;
        }
        let mut state = self.empty_network_state.get_or_init(|| self.tables.create_empty_network_state()).clone();
        S::add_message(&mut state, self.tables.get_envelope(message).to_cloned_msg());
        proposition::evaluate(propositions, of_network, model, &state).unwrap_or(of_network)
    }

    fn compute_merge_key(&self, actor: usize, local: Code) -> Option<u64> {
        catch(|| self.tables.config.model.compute_merge_key(&self.tables.locals[actor].get(local).state)).ok()?
    }

    fn get_merge_hint(&self, message: InputId) -> MergeHint {
        let get_hint = || self.tables.config.model.get_merge_hint(self.tables.get_envelope(message).msg);
        catch(get_hint).unwrap_or(MergeHint::Separate)
    }

    fn erase_crash_budget(&self, environment: Code) -> Code {
        self.tables.environments.intern(S::erase_crash_budget(self.tables.environments.get(environment)))
    }

    fn count_locals(&self, actor: usize) -> usize {
        self.tables.locals[actor].len()
    }

    fn list_timers(&self) -> Vec<InputId> {
        let is_timer = |input: &InputId| {
            let (id, input) = self.tables.inputs.get(input.0);
            matches!(input, Input::Timer(timer) if !self.tables.config.model.is_budgeted_timer(*id, timer))
        };
        (0..self.tables.inputs.len() as u32).map(Code).map(InputId).filter(is_timer).collect()
    }

    fn list_local_edges(&self) -> Vec<(usize, Code, Code)> {
        let system = &self.tables.config.model;
        let mut edges = Vec::new();
        for (&(local, input), step) in &*lock(&self.tables.steps) {
            let (id, input) = self.tables.inputs.get(input.0);
            let needs_idleness = !self.tables.config.reductions.over_approximation
                && matches!(input, Input::Timer(timer) if !system.may_fire_early(*id, timer));
            if let Ok(Some(step)) = step
                && step.local != local
                && !needs_idleness
            {
                edges.push((usize::from(*id), local, step.local));
            }
        }
        edges
    }
}
