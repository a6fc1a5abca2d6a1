//! Adapts a server or a scripted client to stateright's `Actor`.

use crate::family::{
    ActorState, Family, ModelConfig, OpenRequest, ScriptPosition, recover_server, step_client, step_server,
};
use crate::scenario::get_batch;
use rpstar_checker::faulty::{self, ActionOf, Faulty, get_history_id};
use rpstar_properties::{Event, History, Property};
use rpstar_protocol::{Address, ClientId, Effect, Input, Operation, ServerId};
use stateright::actor::{Actor, Id, Out, model_timeout};
use std::borrow::Cow;
use std::sync::Arc;

/// Servers, then clients, on a faulty network.
pub type Model<F> = Faulty<ModelActor<F>, HistoryState>;
/// A state of a [`Model`].
pub type ModelState<F> = <Model<F> as stateright::Model>::State;
/// An action of a [`Model`].
pub type ModelAction<F> = ActionOf<ModelActor<F>>;

/// What an actor sends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ActorMessage<F: Family> {
    /// A message to another machine.
    Protocol(F::Message),
    /// An event for the history.
    Event(Event),
}

/// The history, as a component of the model's state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HistoryState(pub History);

impl<F: Family> faulty::History<ActorMessage<F>> for HistoryState {
    fn record(&mut self, _: Id, message: &ActorMessage<F>) {
        if let ActorMessage::Event(event) = message {
            self.0.record(event);
        }
    }
}

/// An actor's timer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ActorTimer<F: Family> {
    /// A timer of the machine.
    Machine(F::Timer),
    /// Makes a client repeat its last request.
    RepeatRequest,
}

/// A nondeterministic choice of an actor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Choice {
    /// A client invokes its next request, or the batch that begins with it.
    Request(Operation),
    /// A server draws one of its peers at random.
    Server(ServerId),
    /// A server receives the operator's command.
    Command,
}

/// The storage that a server starts from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Disk<F: Family> {
    /// The variant of its initial store with this index.
    Initial(usize),
    /// Its store.
    Intact(Arc<F::Store>),
    /// The store that it has just lost.
    Lost(Arc<F::Store>),
    /// Nothing, because it never starts again.
    Unused,
}

/// A server or a client of a model. Its id determines which.
pub struct ModelActor<F: Family> {
    pub(crate) model: Arc<ModelConfig<F>>,
    pub(crate) is_server: bool,
}

impl<F: Family> ModelActor<F> {
    pub(crate) fn new(model: &Arc<ModelConfig<F>>, id: Id) -> Self {
        Self { model: model.clone(), is_server: usize::from(id) < model.server_count() }
    }

    fn send_events(events: Vec<Event>, out: &mut Out<Self>) {
        events.into_iter().for_each(|event| out.send(get_history_id(), ActorMessage::Event(event)));
    }

    /// Applies the effects on the network, the timers and the choices.
    fn apply_effects(&self, id: Id, effects: Vec<Effect<F>>, out: &mut Out<Self>) {
        for effect in effects {
            match effect {
                Effect::Send(to, message) | Effect::SendLater(to, message) => {
                    out.send(self.model.get_actor_id(to), ActorMessage::Protocol(message))
                }
                Effect::Multicast(message) => {
                    let servers = self.model.list_server_ids();
                    out.broadcast(servers.iter().filter(|&&to| to != id), &ActorMessage::Protocol(message));
                }
                Effect::SetTimer(timer) => out.set_timer(ActorTimer::Machine(timer), model_timeout()),
                Effect::CancelTimer(timer) => out.cancel_timer(ActorTimer::Machine(timer)),
                Effect::Choose(options) => out.choose_random("draw", options.into_iter().map(Choice::Server).collect()),
                Effect::Persist(_) | Effect::Yield(..) | Effect::Complete(..) => {}
            }
        }
    }

    /// Saves the result of applying the logged changes to `before`, which must equal `after`.
    fn persist_changes(&self, before: &F::Store, after: &F::Store, effects: &[Effect<F>], out: &mut Out<Self>) {
        let mut replayed = Cow::Borrowed(before);
        for effect in effects {
            if let Effect::Persist(change) = effect {
                F::apply(replayed.to_mut(), change);
            }
        }
        assert!(*replayed == *after, "a server's durable state changed without a logged change");
        if let Cow::Owned(store) = replayed
            && self.model.faults.crashes > 0
        {
            out.save(Disk::Intact(Arc::new(store)));
        }
    }

    fn start_server(&self, id: ServerId, disk: Option<&Disk<F>>, out: &mut Out<Self>) -> ActorState<F> {
        let store = match disk {
            Some(Disk::Initial(variant)) => Some(Arc::new((self.model.placements.create_store)(id, *variant))),
            Some(Disk::Intact(store)) => Some(store.clone()),
            Some(Disk::Lost(lost)) => {
                Self::send_events(F::derive_loss_events(lost), out);
                self.model.create_replacement.and_then(|create| create(&self.model.config, id, lost)).map(Arc::new)
            }
            Some(Disk::Unused) | None => None,
        };
        // Without crashes, saved storage would only distinguish equivalent states.
        out.save(store.clone().filter(|_| self.model.faults.crashes > 0).map_or(Disk::Unused, Disk::Intact));
        let Some(store) = store else { return ActorState::Lost };
        let mut effects = Vec::new();
        let (server, events) = recover_server::<F>(&self.model.config, id, (*store).clone(), &mut effects);
        self.persist_changes(&store, F::store(&server), &effects, out);
        Self::send_events(events, out);
        self.apply_effects(Id::from(id.index()), effects, out);
        let state = ActorState::Server(server);
        self.update_command_choice(Id::from(id.index()), None, &state, out);
        state
    }

    /// Enables the operator's command for `state` unless it is `previous`, so that a refused one is not repeated.
    fn update_command_choice(&self, id: Id, previous: Option<F::Message>, state: &ActorState<F>, out: &mut Out<Self>) {
        let command = self.model.get_operator_command(id, state);
        if command != previous {
            out.choose_random("command", Vec::from_iter(command.map(|_| Choice::Command)));
        }
    }

    /// Enables the request at `index` of the client's script, if there is one.
    fn enable_request(&self, client: ClientId, index: usize, out: &mut Out<Self>) -> ScriptPosition {
        if let Some(request) = self.model.get_script(client).get(index) {
            out.choose_random("request", vec![Choice::Request(request.operation.clone())]);
            return ScriptPosition::Ready(index);
        }
        if self.model.repeats_last_request && index > 0 {
            out.set_timer(ActorTimer::RepeatRequest, model_timeout());
        }
        ScriptPosition::Finished
    }

    fn step_machine(&self, id: Id, state: &mut Cow<ActorState<F>>, input: Input<F>, out: &mut Out<Self>) {
        // It is usually borrowed, so this copies only a reference.
        let before = state.clone();
        let state = state.to_mut();
        let config = &self.model.config;
        let mut effects = Vec::new();
        let command = self.model.get_operator_command(id, state);
        match (self.model.get_address(id), &*before, &mut *state) {
            (Address::Server(id), ActorState::Server(before), ActorState::Server(server)) => {
                Self::send_events(step_server(config, id, server, input, &mut effects), out);
                self.persist_changes(F::store(before), F::store(server), &effects, out);
            }
            (Address::Client(id), ActorState::Client(before, _), ActorState::Client(client, position)) => {
                // A cancelled request stays open in the history, since it may take effect at any later time.
                let is_recorded = |event: &Event| match event {
                    Event::Completed(request, _) if position.has_cancelled(*request) => false,
                    _ => matches!(position, ScriptPosition::Waiting(..)),
                };
                Self::send_events(step_client(config, client, input, &mut effects, is_recorded), out);
                Self::send_events(F::derive_client_state_events(before, client), out);
                self.record_results(id, position, &effects, out);
            }
            _ => {}
        }
        self.apply_effects(id, effects, out);
        self.update_command_choice(id, command, state, out);
    }

    /// Checks the results in `effects` against those that the script expects, and advances it when all have arrived.
    fn record_results(
        &self,
        client: ClientId,
        position: &mut ScriptPosition,
        effects: &[Effect<F>],
        out: &mut Out<Self>,
    ) {
        let script = self.model.get_script(client);
        for effect in effects {
            let (Effect::Yield(id, _) | Effect::Complete(id, _)) = effect else { continue };
            if position.has_cancelled(*id) {
                continue;
            }
            let ScriptPosition::Waiting(index, open) = position else {
                if matches!(effect, Effect::Complete(..)) {
                    *position = self.enable_request(client, script.len(), out);
                }
                continue;
            };
            let expected = script.get(id.sequence.0 as usize).and_then(|request| request.expected.as_ref());
            match effect {
                Effect::Yield(_, records) if expected.is_some() => {
                    open.received.extend_from_slice(records);
                    open.received.sort();
                }
                Effect::Complete(_, outcome) => {
                    if expected.is_some_and(|expected| !expected.allows(outcome, &open.received)) {
                        Self::send_events(vec![Event::Witnessed(Property::ExpectedResults)], out);
                    }
                    let was_open = open.open_indices.remove(&(id.sequence.0 as usize));
                    assert!(was_open, "a client completed request {} of its script twice", id.sequence.0);
                    if open.open_indices.is_empty() {
                        *position = self.enable_request(client, *index + get_batch(script, *index).len(), out);
                    }
                }
                _ => {}
            }
        }
    }

    /// Invokes the request or batch at `index` of the client's script.
    fn invoke_request(&self, id: Id, state: &mut Cow<ActorState<F>>, index: usize, out: &mut Out<Self>) {
        let Address::Client(client) = self.model.get_address(id) else { return };
        self.step_machine(id, state, self.model.build_request_input(client, index), out);
    }
}

impl<F: Family> Actor for ModelActor<F> {
    type Msg = ActorMessage<F>;
    type Timer = ActorTimer<F>;
    type State = ActorState<F>;
    type Storage = Disk<F>;
    type Random = Choice;

    fn on_start(&self, id: Id, storage: &Option<Self::Storage>, out: &mut Out<Self>) -> Self::State {
        match self.model.get_address(id) {
            Address::Server(server) => self.start_server(server, storage.as_ref(), out),
            Address::Client(client) => {
                let (machine, _) = &self.model.clients[client.0 as usize];
                ActorState::Client(machine.clone(), self.enable_request(client, 0, out))
            }
        }
    }

    fn on_msg(&self, id: Id, state: &mut Cow<Self::State>, from: Id, message: Self::Msg, out: &mut Out<Self>) {
        if let ActorMessage::Protocol(message) = message {
            self.step_machine(id, state, Input::Message(self.model.get_address(from), message), out);
        }
    }

    fn on_timeout(&self, id: Id, state: &mut Cow<Self::State>, timer: &Self::Timer, out: &mut Out<Self>) {
        if let ActorTimer::Machine(timer) = timer {
            self.step_machine(id, state, Input::Timer(timer.clone()), out);
        } else if let (Address::Client(client), ActorState::Client(_, position)) =
            (self.model.get_address(id), state.to_mut())
        {
            *position = ScriptPosition::Repeating;
            self.invoke_request(id, state, self.model.get_script(client).len() - 1, out);
        }
    }

    fn on_random(&self, id: Id, state: &mut Cow<Self::State>, choice: &Choice, out: &mut Out<Self>) {
        match (choice, state.to_mut()) {
            (Choice::Server(server), _) => self.step_machine(id, state, Input::Choice(*server), out),
            (Choice::Request(operation), ActorState::Client(_, position)) => {
                if let Address::Client(client) = self.model.get_address(id)
                    && let Some(index) = self.model.find_enabled_request(client, position)
                {
                    let open_indices = (index..).take(get_batch(self.model.get_script(client), index).len()).collect();
                    let request = OpenRequest { operation: operation.clone(), received: Vec::new(), open_indices };
                    *position = ScriptPosition::Waiting(index, request);
                    if let Some(next) = self.model.find_enabled_request(client, position) {
                        self.enable_request(client, next, out);
                    }
                    self.invoke_request(id, state, index, out);
                }
            }
            (Choice::Request(_), _) => {}
            (Choice::Command, _) => {
                if let Some(command) = self.model.get_operator_command(id, state) {
                    self.step_machine(id, state, Input::Message(Address::OPERATOR, command), out);
                }
            }
        }
    }
}
