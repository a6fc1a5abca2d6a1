//! Formats a model's states and steps with the family's terms.

use super::actor::{ActorMessage, ActorTimer, Choice, Model, ModelAction, ModelActor, ModelState};
use crate::family::{ActorState, Family, ModelConfig, format_address, format_input};
use crate::names::{escape_text, join_strings};
use rpstar_checker::Picture;
use rpstar_checker::faulty::{Action, LocalOf};
use rpstar_properties::Event;
use rpstar_protocol::{Address, ClientId, Input};
use stateright::actor::{Actor, Command, Envelope, Id, Out};
use std::borrow::Cow;
use std::sync::Arc;

#[derive(Clone)]
pub struct StepFormatter<F: Family> {
    pub model: Arc<ModelConfig<F>>,
    pub title: String,
    /// Formats messages as format 1 traces did, which identify a step by its text.
    pub uses_format_1_text: bool,
}

/// The actor whose handler `action` runs, if any.
fn get_acting_id<F: Family>(action: &ModelAction<F>) -> Option<Id> {
    match action {
        Action::Deliver(envelope) | Action::Duplicate(envelope) => Some(envelope.dst),
        Action::Choose(id, ..)
        | Action::Timeout(id, _)
        | Action::EarlyTimeout(id, _)
        | Action::BudgetedTimeout(id, _)
        | Action::Crash(id)
        | Action::Lose(id) => Some(*id),
        Action::Drop(_) | Action::Heal => None,
    }
}

fn get_actor_state<F: Family>(state: &ModelState<F>, id: Id) -> &ActorState<F> {
    &state.actors[usize::from(id)].state
}

impl<F: Family> StepFormatter<F> {
    pub fn new(model: &Model<F>, title: &str) -> Self {
        Self { model: model.actors[0].model.clone(), title: escape_text(title), uses_format_1_text: false }
    }

    pub fn format_name(&self, state: &ModelState<F>, id: Id) -> String {
        self.format_address(state, self.model.get_address(id))
    }

    /// The name of an actor in the first initial state. It builds only that actor.
    pub fn format_initial_name(&self, id: Id) -> String {
        let disk = self.model.placements.variants[0].get(usize::from(id)).copied().map(super::actor::Disk::Initial);
        let state = ModelActor::new(&self.model, id).on_start(id, &disk, &mut Out::new());
        format_address::<F>(self.model.get_address(id), |_| state.server())
    }

    fn format_address(&self, state: &ModelState<F>, address: Address) -> String {
        format_address::<F>(address, |id| get_actor_state(state, Id::from(id.index())).server())
    }

    fn format_input(&self, state: &ModelState<F>, id: Id, input: Input<F>) -> String {
        let format_name = |address| self.format_address(state, address);
        format_input(&self.model.config, self.model.get_address(id), &input, format_name)
    }

    /// The state of an actor. A client may have none to show.
    pub fn format_actor_state(&self, state: &ModelState<F>, id: Id) -> Option<String> {
        match get_actor_state(state, id) {
            ActorState::Server(server) => Some(F::format_server(server)),
            ActorState::Lost => Some("gone".to_owned()),
            ActorState::Client(client, _) => F::format_client(client),
        }
    }

    fn format_named_state(&self, state: &ModelState<F>, id: Id) -> Option<String> {
        Some(format!("{}: {}", self.format_name(state, id), self.format_actor_state(state, id)?))
    }

    pub fn format_servers(&self, state: &ModelState<F>) -> Vec<String> {
        self.model.list_server_ids().into_iter().filter_map(|id| self.format_named_state(state, id)).collect()
    }

    pub fn format_message(&self, state: &ModelState<F>, recipient: Id, message: &ActorMessage<F>) -> String {
        match message {
            ActorMessage::Protocol(message) => {
                let server = get_actor_state(state, recipient).server().filter(|_| !self.uses_format_1_text);
                let text = server.and_then(|server| F::format_answer(server, message));
                text.unwrap_or_else(|| F::format_message(&self.model.config, message))
            }
            ActorMessage::Event(event) => format!("{event:?}"),
        }
    }

    fn format_envelope(&self, state: &ModelState<F>, Envelope { src, dst, msg }: &Envelope<ActorMessage<F>>) -> String {
        format!(
            "{} → {}: {}",
            self.format_name(state, *src),
            self.format_name(state, *dst),
            self.format_message(state, *dst, msg)
        )
    }

    fn format_timeout(&self, state: &ModelState<F>, id: Id, timer: &ActorTimer<F>) -> String {
        match timer {
            ActorTimer::Machine(timer) => self.format_input(state, id, Input::Timer(timer.clone())),
            ActorTimer::RepeatRequest => format!("{} repeats its last request", self.format_name(state, id)),
        }
    }

    /// The history events of a step. States do not retain them, so the handler runs again.
    pub fn derive_events(&self, state: &ModelState<F>, action: &ModelAction<F>) -> Vec<Event> {
        let Some(id) = get_acting_id(action) else { return Vec::new() };
        let actor = ModelActor::new(&self.model, id);
        let mut actor_state = Cow::Borrowed(get_actor_state(state, id));
        let mut out = Out::new();
        match action {
            Action::Deliver(envelope) | Action::Duplicate(envelope) => {
                actor.on_msg(id, &mut actor_state, envelope.src, envelope.msg.clone(), &mut out)
            }
            Action::Timeout(_, timer) | Action::EarlyTimeout(_, timer) | Action::BudgetedTimeout(_, timer) => {
                actor.on_timeout(id, &mut actor_state, timer, &mut out)
            }
            Action::Choose(_, _, choice) => actor.on_random(id, &mut actor_state, choice, &mut out),
            Action::Crash(_) | Action::Lose(_) | Action::Drop(_) | Action::Heal => {}
        }
        let get_event = |command| match command {
            Command::Send(_, ActorMessage::Event(event)) => Some(event),
            _ => None,
        };
        out.into_iter().filter_map(get_event).collect()
    }

    pub fn format_action(&self, state: &ModelState<F>, action: &ModelAction<F>) -> String {
        match action {
            Action::Deliver(envelope) => self.format_envelope(state, envelope),
            Action::Duplicate(envelope) => {
                format!("{} (a copy stays in flight)", self.format_envelope(state, envelope))
            }
            Action::Drop(envelope) => format!("lost: {}", self.format_envelope(state, envelope)),
            Action::Choose(id, _, Choice::Request(_)) => {
                match (get_actor_state(state, *id), self.model.get_address(*id)) {
                    (ActorState::Client(_, position), Address::Client(client))
                        if let Some(index) = self.model.find_enabled_request(client, position) =>
                    {
                        self.format_input(state, *id, self.model.build_request_input(client, index))
                    }
                    _ => unreachable!("only a client with an enabled request chooses one"),
                }
            }
            Action::Choose(id, _, Choice::Server(server)) => self.format_input(state, *id, Input::Choice(*server)),
            Action::Choose(id, _, Choice::Command) => {
                let command = self.model.get_operator_command(*id, get_actor_state(state, *id));
                let format_command = |it| self.format_input(state, *id, Input::Message(Address::OPERATOR, it));
                command.map(format_command).unwrap_or_default()
            }
            Action::Lose(id) => format!("{} loses its disk", self.format_name(state, *id)),
            Action::Timeout(id, timer) | Action::BudgetedTimeout(id, timer) => self.format_timeout(state, *id, timer),
            Action::EarlyTimeout(id, timer) => format!("{} early", self.format_timeout(state, *id, timer)),
            Action::Crash(id) => format!("{} crashes and restarts", self.format_name(state, *id)),
            Action::Heal => "the network loses all that is in flight, and faults end".to_owned(),
        }
    }

    pub fn format_results(
        &self,
        before: &ModelState<F>,
        action: &ModelAction<F>,
        after: &ModelState<F>,
    ) -> Vec<String> {
        let Some(id) = get_acting_id(action) else { return Vec::new() };
        let name = self.format_name(before, id);
        let event_lines = self.derive_events(before, action).into_iter().filter_map(|event| match event {
            Event::Executed(_) => Some(format!("{name} runs the write")),
            Event::Received(_, (key, value)) => Some(format!("{name} returns {key}={value}")),
            Event::Completed(request, outcome) => {
                let scripted = self.model.get_script(ClientId(request.caller.0)).get(request.sequence.0 as usize)?;
                Some(format!("{name} ends {}: {outcome}", scripted.operation))
            }
            _ => None,
        });
        let previous_state = self.format_named_state(before, id);
        let changed_state = self.format_named_state(after, id).filter(|it| Some(it) != previous_state.as_ref());
        let results: Vec<_> = event_lines.chain(changed_state).collect();
        let is_ignored = before.actors == after.actors && after.network.iter().all(|it| before.network.contains(it));
        if results.is_empty() && is_ignored && matches!(action, Action::Deliver(_) | Action::Duplicate(_)) {
            return vec![format!("{name} ignores it")];
        }
        results
    }

    pub fn format_state(&self, state: &ModelState<F>) -> String {
        let format_actor = |(index, local): (usize, &Arc<LocalOf<ModelActor<F>>>)| {
            let id = Id::from(index);
            let timers = local.timers.iter().filter_map(|timer| match timer {
                ActorTimer::Machine(timer) => Some(format!("; {} set", F::format_timer(timer))),
                ActorTimer::RepeatRequest => None,
            });
            let request = local.state.open_request().map(|operation| format!("; waits for {operation}"));
            let heading = self.format_named_state(state, id).unwrap_or_else(|| self.format_name(state, id));
            heading + &String::from_iter(request.into_iter().chain(timers))
        };
        let in_flight = state.network.iter().map(|it| format!("in flight: {}", self.format_envelope(state, it)));
        join_strings(state.actors.iter().enumerate().map(format_actor).chain(in_flight), "\n")
    }

    pub fn draw_state(&self, state: &ModelState<F>) -> Picture {
        let actors = state.actors.iter().map(|local| &*local.state);
        let servers = Vec::from_iter(actors.clone().take(self.model.server_count()).map(ActorState::server));
        F::draw_state(&servers, &Vec::from_iter(actors.filter_map(ActorState::client)))
    }
}
