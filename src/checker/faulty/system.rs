//! The `ActorSystem` implementation of the `Faulty` model.

use super::faults::{Faults, Network};
use super::model::{Action, Faulty, History, State, StateOf, get_history_id};
use crate::property::claim::Fairness;
use crate::property::condition::Condition;
use crate::property::proposition::Reads;
use crate::report::reductions::Reductions;
use crate::space::actor::local::{Input, InputOf, LocalOf, Reaction};
use crate::space::actor::system::{ActorSystem, Direction, MergeHint, NetworkKind, Parts, SharedActor, StepKind};
use crate::space::prepared::{Checkable, EncodingConfig, InitialStates, PreparedModel};
use crate::space::traits::Encoding;
use crate::storage::read_barrier::{Fields, list_fields};
use stateright::actor::{Envelope, Id};
use std::borrow::Cow;
use std::sync::Arc;

impl<A: SharedActor, H: History<A::Msg>> Checkable for Faulty<A, H> {
    fn encode(config: EncodingConfig<Self>) -> Arc<dyn Encoding<Self>> {
        crate::adapter::actor_space::encode(config)
    }

    fn prepare(mut self) -> PreparedModel<Self> {
        let claims = std::mem::take(&mut self.claims);
        let work_ratio = self.faults.estimate_work_ratio();
        let boundary = self.constraint.clone().unwrap_or_else(Condition::always_true);
        // A timer is enabled only in idle states, so under weak fairness one timer could starve another.
        let fairness =
            |action: &_| if matches!(action, Action::Timeout(..)) { Fairness::Strong } else { Fairness::Weak };
        let prepared = crate::adapter::actor_space::prepare_actor_system(self);
        PreparedModel {
            claims,
            boundary,
            is_boundary_assumed: true,
            work_ratio,
            fairness: Arc::new(fairness),
            ..prepared
        }
    }
}

impl<A: SharedActor, H: History<A::Msg>> ActorSystem for Faulty<A, H> {
    type Actor = A;
    type History = H;
    type Environment = Faults;

    fn actor_count(&self) -> usize {
        self.actors.len()
    }

    fn generate_initial_states(&self) -> InitialStates<'_, Self> {
        Box::new(self.build_initial_states())
    }

    fn get_network_kind(&self, faults: &Faults) -> NetworkKind {
        faults.get_network_kind()
    }

    fn get_next_environment(&self, faults: &Faults, kind: StepKind, idle: bool) -> Option<Faults> {
        faults.apply_step(kind, idle)
    }

    fn react(&self, id: Id, local: &LocalOf<A>, input: InputOf<A>) -> Option<Reaction<A>> {
        self.compute_reaction(id, local, input)
    }

    fn is_budgeted_timer(&self, id: Id, timer: &A::Timer) -> bool {
        (self.is_budgeted_timer)(&self.actors[usize::from(id)], timer)
    }

    fn may_fire_early(&self, id: Id, timer: &A::Timer) -> bool {
        self.has_early_timeouts() || ActorSystem::is_budgeted_timer(self, id, timer)
    }

    fn covers_environment(larger: &Faults, smaller: &Faults) -> bool {
        larger.covers(*smaller)
    }

    fn relax_environment(faults: Faults) -> Faults {
        Faults { network: Network::Unreliable, drops: 0, duplicates: 0, timeouts: 0, ..faults }
    }

    /// With only dead messages in flight, the reduced search treats an early timeout as an idle timeout. The two
    /// are the same step unless the idle timeout renumbers.
    fn list_reductions(&self) -> Reductions {
        let spent_messages = self.is_spent.is_some() && !(self.renumbers() && self.has_early_timeouts());
        let is_unreliable = self.faults.network == Network::Unreliable;
        // Renumbering happens only in idle timeouts, which the unreliable network has only after it heals.
        let is_monotone = !self.renumbers();
        Reductions {
            spent_messages,
            lazy_drops: !is_unreliable && self.faults.drops > 0,
            eager_sends: is_unreliable,
            subsumption: is_unreliable && is_monotone,
            over_approximation: !is_unreliable && is_monotone,
            state_merging: is_monotone,
            ..Reductions::default()
        }
    }

    fn is_spent(&self, id: Id, state: &A::State, message: &A::Msg) -> bool {
        self.is_spent.is_some_and(|is_spent| is_spent(&self.actors[usize::from(id)], state, message))
    }

    fn has_abandoned_hint(&self) -> bool {
        self.is_forsaken.is_some()
    }

    fn is_forsaken(&self, id: Id, state: &A::State, message: &A::Msg) -> bool {
        self.is_forsaken.is_some_and(|is_forsaken| is_forsaken(&self.actors[usize::from(id)], state, message))
    }

    fn compute_merge_key(&self, state: &A::State) -> Option<u64> {
        self.compute_merge_key.map(|compute| compute(state))
    }

    fn get_merge_hint(&self, message: &A::Msg) -> MergeHint {
        (self.get_merge_hint)(message)
    }

    fn erase_crash_budget(faults: &Faults) -> Faults {
        Faults { crashes: 0, ..*faults }
    }

    fn renumbers(&self) -> bool {
        self.renumber.is_some()
    }

    fn renumber_local(&self, _: Id, local: &LocalOf<A>) -> LocalOf<A> {
        let mut local = local.clone();
        self.renumber.inspect(|renumber| renumber(Arc::make_mut(&mut local.state)));
        local
    }

    fn enters_network(&self, recipient: Id) -> bool {
        recipient != get_history_id()
    }

    fn is_recorded(&self, recipient: Id) -> bool {
        recipient == get_history_id()
    }

    fn record(&self, history: &mut Cow<H>, _: Direction, message: Envelope<&A::Msg>) {
        history.to_mut().record(message.src, message.msg);
    }

    fn action(&self, kind: StepKind, id: Id, input: InputOf<A>) -> Self::Action {
        match (kind, input) {
            (StepKind::Deliver, Input::Message(src, msg)) => Action::Deliver(Envelope { src, dst: id, msg }),
            (StepKind::Duplicate, Input::Message(src, msg)) => Action::Duplicate(Envelope { src, dst: id, msg }),
            (StepKind::Drop, Input::Message(src, msg)) => Action::Drop(Envelope { src, dst: id, msg }),
            (StepKind::Timeout, Input::Timer(timer)) => Action::Timeout(id, timer),
            (StepKind::EarlyTimeout, Input::Timer(timer)) => Action::EarlyTimeout(id, timer),
            (StepKind::BudgetedTimeout, Input::Timer(timer)) => Action::BudgetedTimeout(id, timer),
            (StepKind::Choose, Input::Choice(key, option)) => Action::Choose(id, key, option),
            (StepKind::Crash, _) => Action::Crash(id),
            (StepKind::Lose, _) => Action::Lose(id),
            (StepKind::Heal, _) => Action::Heal,
            (kind, input) => unreachable!("{kind:?} does not take {input:?}"),
        }
    }

    fn parse_action(&self, action: Self::Action) -> (StepKind, Id, InputOf<A>) {
        let message = |kind, Envelope { src, dst, msg }| (kind, dst, Input::Message(src, msg));
        match action {
            Action::Deliver(envelope) => message(StepKind::Deliver, envelope),
            Action::Duplicate(envelope) => message(StepKind::Duplicate, envelope),
            Action::Drop(envelope) => message(StepKind::Drop, envelope),
            Action::Timeout(id, timer) => (StepKind::Timeout, id, Input::Timer(timer)),
            Action::EarlyTimeout(id, timer) => (StepKind::EarlyTimeout, id, Input::Timer(timer)),
            Action::BudgetedTimeout(id, timer) => (StepKind::BudgetedTimeout, id, Input::Timer(timer)),
            Action::Choose(id, key, option) => (StepKind::Choose, id, Input::Choice(key, option)),
            Action::Crash(id) => (StepKind::Crash, id, Input::Crash),
            Action::Lose(id) => (StepKind::Lose, id, Input::Loss),
            Action::Heal => (StepKind::Heal, Id::from(0), Input::Start),
        }
    }

    fn split_state(&self, state: &Self::State) -> Parts<Self> {
        Parts {
            locals: state.actors.iter().map(|local| (**local).clone()).collect(),
            messages: state.network.clone(),
            history: (*state.history).clone(),
            environment: state.faults,
        }
    }

    fn set_local(state: &mut Self::State, actor: usize, local: &Arc<LocalOf<A>>) {
        state.actors[actor] = local.clone();
    }

    fn list_fields() -> Fields<Self::State, Option<Reads>> {
        list_fields!(StateOf<A, H> as State {
            actors => Some(Reads::Actors),
            network => Some(Reads::Network),
            history => Some(Reads::History),
            faults => None,
        })
    }

    fn history_mut(state: &mut Self::State) -> &mut H {
        Arc::make_mut(&mut state.history)
    }

    fn set_environment(state: &mut Self::State, faults: &Faults) {
        state.faults = *faults;
    }

    fn remove_message(state: &mut Self::State, message: &Envelope<A::Msg>) {
        state.remove_message(message);
    }

    fn add_message(state: &mut Self::State, message: Envelope<A::Msg>) {
        // The caller tracks the number of copies, and the state's network type may not be updated yet.
        state.insert(message, false);
    }
}
