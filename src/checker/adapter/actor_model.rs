//! Adapts stateright's `ActorModel`, with exactly its transitions.

use crate::property::condition::Condition;
use crate::property::proposition::Reads;
use crate::report::reductions::Reductions;
use crate::space::actor::local::{self, Input, InputOf, Local, LocalOf, Reaction};
use crate::space::actor::system::{ActorSystem, Direction, NetworkKind, Parts, SharedActor, StepKind, Threadsafe};
use crate::space::prepared::{Checkable, EncodingConfig, PreparedModel, StateIdentityFix};
use crate::space::traits::Encoding;
use crate::storage::read_barrier::{Fields, list_fields};
use stateright::actor::{ActorModel, ActorModelAction, ActorModelState, Envelope, Id, LossyNetwork, Network};
use std::borrow::Cow;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

impl<A, C, H> Checkable for ActorModel<A, C, H>
where
    A: SharedActor,
    C: Threadsafe,
    H: Clone + Debug + Hash + PartialEq + Threadsafe,
{
    fn encode(config: EncodingConfig<Self>) -> Arc<dyn Encoding<Self>> {
        super::actor_space::encode(config)
    }

    fn prepare(self) -> PreparedModel<Self> {
        // Equal function addresses imply equal code. An unrecognised default boundary only costs time.
        let blank = ActorModel::<A, C, H>::new(self.cfg, self.init_history);
        let unbounded = std::ptr::fn_addr_eq(blank.within_boundary, self.within_boundary);
        let model = ActorModel { cfg: blank.cfg, init_history: blank.init_history, ..self };
        let mut prepared = super::actor_space::prepare_actor_system(model);
        prepared.identity_fix = Some(StateIdentityFix { normalize: forget_last_message, hash_more: hash_lengths });
        if unbounded {
            prepared.boundary = Condition::always_true();
        }
        prepared
    }
}

fn forget_last_message<A: SharedActor, H>(state: &mut ActorModelState<A, H>) {
    if let Network::UnorderedDuplicating(_, last) = &mut state.network {
        *last = None;
    }
}

/// stateright's sets and maps hash without their lengths, so moving an item to the adjacent collection leaves
/// the hash unchanged. Hashing each actor's lengths distinguishes such states.
fn hash_lengths<A: SharedActor, H>(state: &ActorModelState<A, H>, mut hasher: &mut dyn Hasher) {
    struct Length(usize);
    impl Hasher for Length {
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.len();
        }
        fn finish(&self) -> u64 {
            self.0 as u64
        }
    }
    fn count_hashed_bytes(value: impl Hash) -> u64 {
        let mut length = Length(0);
        value.hash(&mut length);
        length.finish()
    }
    for (actor, own) in state.actor_states.iter().enumerate() {
        let timers = state.timers_set[actor].iter().count();
        let choices = state.random_choices[actor].map.len();
        (timers, choices, count_hashed_bytes(own), count_hashed_bytes(&state.actor_storages[actor])).hash(&mut hasher);
    }
}

impl<A, C, H> ActorSystem for ActorModel<A, C, H>
where
    A: SharedActor,
    C: Threadsafe,
    H: Clone + Debug + Hash + PartialEq + Threadsafe,
{
    type Actor = A;
    type History = H;
    /// The number of crashed actors.
    type Environment = usize;

    fn actor_count(&self) -> usize {
        self.actors.len()
    }

    fn get_network_kind(&self, _: &usize) -> NetworkKind {
        match self.init_network {
            Network::Ordered(_) => NetworkKind::Queues,
            Network::UnorderedNonDuplicating(_) => NetworkKind::Bag,
            Network::UnorderedDuplicating(..) => NetworkKind::Set,
        }
    }

    fn get_next_environment(&self, &crashed_count: &usize, kind: StepKind, _: bool) -> Option<usize> {
        match kind {
            StepKind::Deliver | StepKind::Timeout | StepKind::Choose => Some(crashed_count),
            StepKind::Drop => (self.lossy_network == LossyNetwork::Yes).then_some(crashed_count),
            StepKind::Crash => (crashed_count < self.max_crashes).then_some(crashed_count + 1),
            StepKind::Recover => crashed_count.checked_sub(1),
            StepKind::Duplicate
            | StepKind::EarlyTimeout
            | StepKind::BudgetedTimeout
            | StepKind::Lose
            | StepKind::Heal => None,
        }
    }

    fn react(&self, id: Id, local: &LocalOf<A>, input: InputOf<A>) -> Option<Reaction<A>> {
        if local.crashed != (input == Input::Start) {
            return None;
        }
        let consumes = matches!((&input, &self.init_network), (Input::Message(..), Network::Ordered(_)));
        let reaction = local::react(&self.actors[usize::from(id)], id, local, input);
        (consumes || !reaction.no_op).then_some(reaction)
    }

    fn list_reductions(&self) -> Reductions {
        let moot_losses = self.lossy_network == LossyNetwork::Yes && self.get_network_kind(&0) == NetworkKind::Set;
        Reductions { moot_losses, ..Reductions::default() }
    }

    fn enters_network(&self, _: Id) -> bool {
        true
    }

    fn is_recorded(&self, _: Id) -> bool {
        true
    }

    fn record(&self, history: &mut Cow<H>, direction: Direction, message: Envelope<&A::Msg>) {
        let record = match direction {
            Direction::In => self.record_msg_in,
            Direction::Out => self.record_msg_out,
        };
        if let Some(changed) = record(&self.cfg, history, message) {
            *history = Cow::Owned(changed);
        }
    }

    fn action(&self, kind: StepKind, id: Id, input: InputOf<A>) -> Self::Action {
        match input {
            Input::Message(src, msg) if kind == StepKind::Drop => {
                ActorModelAction::Drop(Envelope { src, dst: id, msg })
            }
            Input::Message(src, msg) => ActorModelAction::Deliver { src, dst: id, msg },
            Input::Timer(timer) => ActorModelAction::Timeout(id, timer),
            Input::Choice(key, random) => ActorModelAction::SelectRandom { actor: id, key, random },
            Input::Crash => ActorModelAction::Crash(id),
            Input::Start => ActorModelAction::Recover(id),
            Input::AnyOption(_) | Input::Loss => unreachable!("an actor model has no such step"),
        }
    }

    fn parse_action(&self, action: Self::Action) -> (StepKind, Id, InputOf<A>) {
        match action {
            ActorModelAction::Deliver { src, dst, msg } => (StepKind::Deliver, dst, Input::Message(src, msg)),
            ActorModelAction::Drop(Envelope { src, dst, msg }) => (StepKind::Drop, dst, Input::Message(src, msg)),
            ActorModelAction::Timeout(id, timer) => (StepKind::Timeout, id, Input::Timer(timer)),
            ActorModelAction::SelectRandom { actor, key, random } => {
                (StepKind::Choose, actor, Input::Choice(key, random))
            }
            ActorModelAction::Crash(id) => (StepKind::Crash, id, Input::Crash),
            ActorModelAction::Recover(id) => (StepKind::Recover, id, Input::Start),
        }
    }

    fn split_state(&self, state: &Self::State) -> Parts<Self> {
        let local = |actor: usize| {
            let mut timers: Vec<_> = state.timers_set[actor].iter().cloned().collect();
            let choices = state.random_choices[actor].map.iter();
            let mut choices: Vec<_> = choices.map(|(key, options)| (key.clone(), options.clone())).collect();
            timers.sort();
            choices.sort();
            let storage = state.actor_storages[actor].clone();
            let crashed = state.crashed[actor];
            Local { state: state.actor_states[actor].clone(), timers, choices, storage, crashed }
        };
        // `Network::iter_all` does not terminate on an ordered network, and miscounts duplicates.
        let messages = match &state.network {
            Network::UnorderedDuplicating(set, _) => set.iter().cloned().collect(),
            Network::UnorderedNonDuplicating(bag) => {
                bag.iter().flat_map(|(message, &count)| std::iter::repeat_n(message.clone(), count)).collect()
            }
            Network::Ordered(queues) => (queues.iter())
                .flat_map(|(&(src, dst), queue)| queue.iter().map(move |msg| Envelope { src, dst, msg: msg.clone() }))
                .collect(),
        };
        Parts {
            locals: (0..self.actors.len()).map(local).collect(),
            messages,
            history: state.history.clone(),
            environment: state.crashed.iter().filter(|&&crashed| crashed).count(),
        }
    }

    fn set_local(state: &mut Self::State, actor: usize, local: &Arc<LocalOf<A>>) {
        state.actor_states[actor] = local.state.clone();
        state.actor_storages[actor].clone_from(&local.storage);
        state.crashed[actor] = local.crashed;
        let timers = &mut state.timers_set[actor];
        let choices = &mut state.random_choices[actor].map;
        timers.cancel_all();
        for timer in &local.timers {
            timers.set(timer.clone());
        }
        choices.clear();
        choices.extend(local.choices.iter().cloned());
    }

    fn list_fields() -> Fields<Self::State, Option<Reads>> {
        list_fields!(ActorModelState<A, H> as ActorModelState {
            actor_states => Some(Reads::Actors),
            timers_set => Some(Reads::Actors),
            random_choices => Some(Reads::Actors),
            crashed => Some(Reads::Actors),
            actor_storages => Some(Reads::Actors),
            network => Some(Reads::Network),
            history => Some(Reads::History),
        })
    }

    fn history_mut(state: &mut Self::State) -> &mut H {
        &mut state.history
    }

    fn set_environment(_: &mut Self::State, _: &usize) {}

    fn remove_message(state: &mut Self::State, message: &Envelope<A::Msg>) {
        match &mut state.network {
            Network::UnorderedDuplicating(set, _) => drop(set.remove(message)),
            Network::UnorderedNonDuplicating(bag) => {
                if let Some((message, count @ 2..)) = bag.remove_entry(message) {
                    bag.insert(message, count - 1);
                }
            }
            Network::Ordered(queues) => {
                let link = (message.src, message.dst);
                if queues.get_mut(&link).is_some_and(|queue| queue.pop_front().is_some() && queue.is_empty()) {
                    queues.remove(&link);
                }
            }
        }
    }

    fn add_message(state: &mut Self::State, message: Envelope<A::Msg>) {
        match &mut state.network {
            Network::UnorderedDuplicating(set, _) => drop(set.insert(message)),
            Network::UnorderedNonDuplicating(bag) => *bag.entry(message).or_insert(0) += 1,
            Network::Ordered(queues) => queues.entry((message.src, message.dst)).or_default().push_back(message.msg),
        }
    }
}
