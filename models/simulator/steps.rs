//! Delivers inputs to the machines, and applies their effects.

use super::event_queue::EventId;
use super::state::{SimulationEvent, Simulator};
use crate::family::{
    Family, ViolationContext, explain_violation, format_address, format_input, recover_server, step_client, step_server,
};
use crate::trace::StepInput;
use crate::workload::{Driver, Failure, VirtualTime};
use rpstar_properties::Event;
use rpstar_protocol::{Address, Effect, Input, Operation, RequestId, ServerId, Termination};

/// The longest delay of `Effect::SendLater`.
const MAX_SEND_DELAY: VirtualTime = VirtualTime::from_millis(10);

impl<F: Family> Simulator<'_, F> {
    pub(super) fn process_event(&mut self, id: EventId, event: SimulationEvent<F>) -> Result<(), Failure> {
        match event {
            SimulationEvent::Arrival { from, to, message } => {
                self.network.in_flight -= 1;
                match to {
                    Some(to) => self.step_machine(to, Input::Message(from, message)),
                    None => self.deliver_multicast(from, &message),
                }
            }
            SimulationEvent::Timer(owner, timer) => {
                let key = (owner, timer);
                if self.timers.get(&key) != Some(&id) {
                    return Ok(());
                }
                self.timers.remove(&key);
                self.step_machine(owner, Input::Timer(key.1))
            }
            SimulationEvent::Fault(fault) => self.inject_fault(fault),
            SimulationEvent::Restart(server) => self.restart_server(server),
            SimulationEvent::ClientReady(_) => Ok(()),
        }
    }

    /// A multicast reaches all servers at once. Under faults, each copy is then lost or delayed independently.
    fn deliver_multicast(&mut self, from: Address, message: &F::Message) -> Result<(), Failure> {
        let mut next = 0;
        while let Some(skipped) = self.servers[next..].iter().position(|it| !F::ignores_multicast(it, message)) {
            let to = Address::Server(ServerId((next + skipped) as u32));
            next += skipped + 1;
            match self.network.is_reliable() {
                _ if to == from => {}
                true => self.step_machine(to, Input::Message(from, message.clone()))?,
                false => self.send_message(from, Some(to), message.clone(), VirtualTime::ZERO),
            }
        }
        Ok(())
    }

    fn send_message(&mut self, from: Address, to: Option<Address>, message: F::Message, delay: VirtualTime) {
        if to.is_some_and(|to| self.network.sample_loss(from, to, self.queue.now(), &mut self.rng)) {
            return;
        }
        let duplicate = self.network.sample_duplication(&mut self.rng).then(|| message.clone());
        for message in duplicate.into_iter().chain([message]) {
            self.network.in_flight += 1;
            let latency = self.network.sample_latency(&mut self.rng);
            self.queue.schedule_event(delay + latency, SimulationEvent::Arrival { from, to, message });
        }
    }

    pub(super) fn start_server(&mut self, id: ServerId, store: F::Store) -> Result<(), Failure> {
        let (server, events) = recover_server(&self.config, id, store, &mut self.effects);
        match self.servers.get_mut(id.index()) {
            Some(previous) => *previous = server,
            None => self.servers.push(server),
        }
        self.is_down[id.index()] = false;
        self.record_events(&events, None)?;
        let actor = Address::Server(id);
        self.apply_effects(actor).map_or(Ok(()), |choice| self.step_machine(actor, Input::Choice(choice)))
    }

    pub(super) fn step_machine(&mut self, actor: Address, input: Input<F>) -> Result<(), Failure> {
        if matches!(actor, Address::Server(id) if self.is_down[id.index()]) {
            return Ok(());
        }
        self.counters.steps += 1;
        let step = self.counters.steps;
        let previous_changes = self.counters.changes;
        let request = self.find_request_id(actor, &input);
        let is_traced = self.filter.slice.as_ref().is_some_and(|slice| slice.is_candidate(step, request));
        let description = is_traced.then(|| (StepInput::from_input(actor, &input), self.format_step(actor, &input)));
        let events = self.run_handler(actor, input);
        let results = is_traced.then(|| self.format_results(actor, &events));
        let recorded = self.record_events(&events, request);
        let choice = self.apply_effects(actor);
        let has_changed = self.counters.changes > previous_changes;
        if let (Some(slice), Some((input, text)), Some(results)) = (&mut self.filter.slice, description, results) {
            slice.record_step(step, Some(input), text, results, request.is_none() && !has_changed);
        }
        recorded?;
        if self.monitor.count_step(has_changed) || self.filter.extra_checks.as_ref().is_some_and(|it| it.is_due(step)) {
            self.check_invariants().map_err(|failure| Failure { request, ..failure })?;
        }
        choice.map_or(Ok(()), |choice| self.step_machine(actor, Input::Choice(choice)))
    }

    fn find_request_id(&self, actor: Address, input: &Input<F>) -> Option<RequestId> {
        match (input, actor) {
            (Input::Message(_, message), _) => F::get_request_id(message),
            (_, Address::Client(id)) => self.clients[id.0 as usize].open_request.as_ref().map(|(id, _)| *id),
            _ => None,
        }
    }

    fn run_handler(&mut self, actor: Address, input: Input<F>) -> Vec<Event> {
        match actor {
            Address::Server(id) => {
                let server = &mut self.servers[id.index()];
                self.counters.rounds += u64::from(F::starts_round(server, &input));
                step_server(&self.config, id, server, input, &mut self.effects)
            }
            Address::Client(id) => {
                let client = &mut self.clients[id.0 as usize];
                // A probabilistic range query is only measured, and monitoring it would be slow.
                let is_monitored =
                    !matches!(client.open_request, Some((_, Operation::Scan(_, Termination::Probabilistic))));
                step_client(&self.config, &mut client.machine, input, &mut self.effects, |_| is_monitored)
            }
        }
    }

    pub(super) fn record_events(&mut self, events: &[Event], request: Option<RequestId>) -> Result<(), Failure> {
        self.filter.slice.iter_mut().for_each(|slice| slice.record_events(self.counters.steps, events));
        let recorded = events.iter().try_for_each(|event| self.monitor.record_event(event));
        recorded.map_err(|violation| Failure { request, ..self.create_failure(violation) })
    }

    /// Returns the drawn option, if the machine requested a choice.
    fn apply_effects(&mut self, actor: Address) -> Option<ServerId> {
        let mut effects = std::mem::take(&mut self.effects);
        let mut choice = None;
        for effect in effects.drain(..) {
            if let Effect::Send(_, message) | Effect::SendLater(_, message) | Effect::Multicast(message) = &effect {
                self.counters.messages += 1;
                self.counters.request_messages += u64::from(F::get_request_id(message).is_some());
                self.counters.repair_messages += u64::from(F::is_repair_message(message));
            }
            match (effect, actor) {
                (Effect::Persist(_), Address::Server(id)) => {
                    self.counters.changes += 1;
                    self.last_changed_server = id;
                }
                (Effect::Send(to, message), _) => self.send_message(actor, Some(to), message, VirtualTime::ZERO),
                (Effect::SendLater(to, message), _) => {
                    let delay = VirtualTime(self.rng.u64(..MAX_SEND_DELAY.0));
                    self.send_message(actor, Some(to), message, delay);
                }
                (Effect::Multicast(message), _) => self.send_message(actor, None, message, VirtualTime::ZERO),
                (Effect::SetTimer(timer), _) => {
                    let delay =
                        self.network.sample_timeout(F::get_simulated_timeout(&timer, self.settings), &mut self.rng);
                    let id = self.queue.schedule_event(delay, SimulationEvent::Timer(actor, timer.clone()));
                    self.timers.insert((actor, timer), id);
                }
                (Effect::CancelTimer(timer), _) => drop(self.timers.remove(&(actor, timer))),
                (Effect::Choose(options), _) => choice = Some(options[self.rng.u32(..options.len() as u32) as usize]),
                (Effect::Yield(_, records), _) => self.counters.scanned_records += records.len() as u64,
                (Effect::Complete(..), Address::Client(id)) => {
                    self.clients[id.0 as usize].open_request = None;
                    let delay = self.think_time.sample_fraction(&mut self.rng);
                    self.queue.schedule_event(delay, SimulationEvent::ClientReady(id));
                }
                (Effect::Persist(_) | Effect::Complete(..), _) => {}
            }
        }
        self.effects = effects;
        choice
    }

    pub(super) fn format_name(&self, address: Address) -> String {
        format_address::<F>(address, |id| self.servers.get(id.index()))
    }

    fn format_step(&self, actor: Address, input: &Input<F>) -> String {
        if let (Address::Server(id), Input::Message(from, message)) = (actor, input)
            && let Some(answer) = F::format_answer(&self.servers[id.index()], message)
        {
            return format!("{} → {}: {answer}", self.format_name(*from), self.format_name(actor));
        }
        format_input(&self.config, actor, input, |address| self.format_name(address))
    }

    /// Stores the explanation of `failure` in the failure slice, if there is one.
    pub(super) fn explain_failure(&mut self, failure: &Failure) {
        let Some(slice) = &mut self.filter.slice else { return };
        slice.explanation = explain_violation::<F>(&ViolationContext {
            config: &self.config,
            property: failure.violation.property,
            key: failure.violation.key.as_ref(),
            step: failure.step,
            servers: &Vec::from_iter(self.servers.iter().map(Some)),
            events: slice.events(),
            initial_value: None,
        });
    }

    fn format_results(&self, actor: Address, events: &[Event]) -> Vec<String> {
        let name = self.format_name(actor);
        let event_lines = events.iter().filter_map(|event| match event {
            Event::Executed(_) => Some(format!("{name} runs the write")),
            Event::Completed(_, outcome) => Some(format!("{name} ends its request: {outcome}")),
            _ => None,
        });
        let changed_state = match actor {
            Address::Server(id) if self.effects.iter().any(|effect| matches!(effect, Effect::Persist(_))) => {
                Some(format!("{name}: {}", F::format_server(&self.servers[id.index()])))
            }
            _ => None,
        };
        event_lines.chain(changed_state).collect()
    }

    /// Adds a fault or a restart to the failure slice.
    pub(super) fn record_fault_step(&mut self, format_text: impl FnOnce(&Self) -> String) {
        let step = self.counters.steps;
        let is_traced = self.filter.slice.as_ref().is_some_and(|slice| slice.is_candidate(step, None));
        if let (Some(text), Some(slice)) = (is_traced.then(|| format_text(self)), &mut self.filter.slice) {
            slice.record_step(step, None, text, Vec::new(), false);
        }
    }
}
