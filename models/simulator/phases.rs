//! Starts a simulation, and implements the phases that a family's workload runs.

use super::event_queue::EventQueue;
use super::faults::schedule_faults;
use super::network::Network;
use super::state::{SimulatedClient, SimulationEvent, Simulator, TraceFilter};
use crate::family::{Family, Monitor};
use crate::workload::{
    Counters, Driver, Failure, FaultPlan, LIVENESS_TIMEOUT, NetworkFaultRates, Plan, Simulation, SystemSize,
    VirtualTime,
};
use fastrand::Rng;
use rpstar_properties::{History, Property, PropertyViolation};
use rpstar_protocol::{Address, CallerId, ClientId, Input, Operation, RequestId, Sequence, ServerId};

/// Faults end early if no request has completed for this long.
const STALL_TIMEOUT_WITH_FAULTS: VirtualTime = VirtualTime::from_millis(10_000);

impl<'a, F: Family> Simulator<'a, F> {
    pub(super) fn start(plan: Plan<F>, settings: &'a Simulation, filter: &'a mut TraceFilter) -> Result<Self, Failure> {
        let Plan { config, stores, history, size, faults, mut rng } = plan;
        let mut simulator = Self {
            pending_faults: schedule_faults(&faults, size.requests, &mut rng),
            config,
            settings,
            size,
            faults,
            counters: Counters::default(),
            rng,
            think_time: VirtualTime::ZERO,
            filter,
            servers: Vec::new(),
            is_down: vec![false; stores.len()],
            clients: Vec::new(),
            network: Network { rates: faults.rates, ..Network::default() },
            queue: EventQueue::new(),
            timers: foldhash::HashMap::default(),
            last_changed_server: ServerId(0),
            have_faults_ended: !faults.has_faults(),
            monitor: Monitor::new(history, Vec::new()),
            last_check_step: 0,
            effects: Vec::new(),
        };
        stores.into_iter().zip(0..).try_for_each(|(store, id)| simulator.start_server(ServerId(id), store))?;
        Ok(simulator)
    }

    fn invoke_request(&mut self, client: ClientId, operation: Operation) -> Result<(), Failure> {
        self.counters.requests += 1;
        self.trigger_faults();
        let id = RequestId { caller: CallerId(client.0), sequence: Sequence(self.counters.requests) };
        self.filter.slice.iter_mut().for_each(|slice| slice.record_request(id, &operation));
        self.clients[client.0 as usize].open_request = Some((id, operation.clone()));
        self.step_machine(Address::Client(client), Input::Request(id, operation))
    }

    /// The longest time without a completed request. A probabilistic range query waits out its quiet period, which
    /// has jitter, and restarts at each reply.
    fn get_stall_timeout(&self) -> VirtualTime {
        let quiet_period = self.settings.quiet.map_or(VirtualTime::ZERO, VirtualTime::from);
        if self.have_faults_ended { LIVENESS_TIMEOUT + quiet_period + quiet_period } else { STALL_TIMEOUT_WITH_FAULTS }
    }

    fn create_stall_failure(&self) -> Failure {
        let open_request = self.clients.iter().find_map(|client| client.open_request.as_ref());
        let (id, operation) = open_request.expect("an active client has an open request");
        let violation = match operation.key() {
            Some(key) => PropertyViolation::at(Property::RequestsAnswered, key),
            None => Property::ScansEnd.into(),
        };
        Failure { request: Some(*id), ..self.create_failure(violation) }
    }
}

impl<F: Family> Driver<F> for Simulator<'_, F> {
    fn config(&self) -> &F::Config {
        &self.config
    }

    fn settings(&self) -> &Simulation {
        self.settings
    }

    fn size(&self) -> SystemSize {
        self.size
    }

    fn faults(&self) -> FaultPlan {
        self.faults
    }

    fn counters(&self) -> Counters {
        self.counters
    }

    fn now(&self) -> VirtualTime {
        self.queue.now()
    }

    fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    fn stores(&self) -> impl Iterator<Item = &F::Store> {
        self.servers.iter().map(F::store)
    }

    fn is_idle(&self, is_background: fn(&F::Timer) -> bool) -> bool {
        self.network.in_flight == 0 && self.timers.keys().all(|(_, timer)| is_background(timer))
    }

    fn add_clients(&mut self, count: u32) -> Vec<ClientId> {
        let ids = Vec::from_iter((self.clients.len() as u64..).map(ClientId).take(count as usize));
        for &id in &ids {
            let machine = F::create_simulated_client(id, &self.config);
            self.clients.push(SimulatedClient { last_checked: machine.clone(), machine, open_request: None });
        }
        ids
    }

    fn set_think_time(&mut self, maximum: VirtualTime) {
        self.think_time = maximum;
    }

    fn run_requests(
        &mut self,
        clients: &[ClientId],
        mut count: u64,
        generate: &mut dyn FnMut(&History) -> Operation,
    ) -> Result<(), Failure> {
        for &client in clients {
            self.queue.schedule_event(VirtualTime::ZERO, SimulationEvent::ClientReady(client));
        }
        let mut active_clients = clients.len();
        let mut deadline = self.now() + self.get_stall_timeout();
        while active_clients > 0 {
            match self.queue.pop_event(deadline) {
                Some((_, SimulationEvent::ClientReady(_))) if count == 0 => active_clients -= 1,
                Some((_, SimulationEvent::ClientReady(client))) => {
                    count -= 1;
                    self.invoke_request(client, generate(self.monitor.history()))?;
                }
                Some((id, event)) => {
                    self.process_event(id, event)?;
                    continue;
                }
                None if self.have_faults_ended => return Err(self.create_stall_failure()),
                None => self.end_faults()?,
            }
            deadline = self.now() + self.get_stall_timeout();
        }
        Ok(())
    }

    fn run_until(&mut self, timeout: VirtualTime, is_done: &dyn Fn(&Self) -> bool) -> Result<(), Failure> {
        let deadline = self.now() + timeout;
        while !is_done(self)
            && let Some((id, event)) = self.queue.pop_event(deadline)
        {
            self.process_event(id, event)?;
        }
        Ok(())
    }

    fn end_faults(&mut self) -> Result<(), Failure> {
        if !std::mem::replace(&mut self.have_faults_ended, true) {
            self.record_fault_step(|_| "faults end".to_owned());
        }
        self.network.rates = NetworkFaultRates::default();
        self.network.partition = None;
        self.think_time = VirtualTime::ZERO;
        (0..self.servers.len() as u32).try_for_each(|id| self.restart_server(ServerId(id)))
    }

    fn check_invariants(&mut self) -> Result<(), Failure> {
        let mut events = Vec::new();
        for client in self.clients.iter_mut().filter(|client| client.machine != client.last_checked) {
            events.extend(F::derive_client_state_events(&client.last_checked, &client.machine));
            client.last_checked.clone_from(&client.machine);
        }
        let stores = Vec::from_iter(self.servers.iter().map(F::store));
        let recorded = events.iter().try_for_each(|event| self.monitor.record_event(event));
        let checked = recorded.and_then(|()| self.monitor.check_invariants::<F>(&self.config, &stores));
        let last_passed_step = Some(std::mem::replace(&mut self.last_check_step, self.counters.steps));
        checked.map_err(|violation| Failure { last_passed_step, ..self.create_failure(violation) })
    }
}
