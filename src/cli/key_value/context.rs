//! What a user's server or client can read and do during one step.

use rpstar_protocol::{
    Address, ClientId, Effect, Effects, Outcome, Protocol, ProtocolName, Record, RequestId, ServerId,
};

/// The configuration that all machines of a cluster share.
#[derive(Clone, Copy, Debug)]
pub struct ClusterConfig {
    /// The one of the protocol's names that the scenario, flag or `cluster.toml` selects.
    pub protocol: ProtocolName,
    /// The number of servers. Their ids count from 0.
    pub server_count: u32,
}

/// A server during one step.
pub struct ServerStep<'a, P: Protocol, Volatile> {
    /// This server's id.
    pub id: ServerId,
    /// The cluster's configuration.
    pub config: &'a ClusterConfig,
    /// The state that a crash resets.
    pub volatile: &'a mut Volatile,
    pub(super) store: &'a mut P::Store,
    pub(super) effects: &'a mut Effects<P>,
}

impl<P: Protocol, Volatile> ServerStep<'_, P, Volatile> {
    /// The durable state.
    pub fn store(&self) -> &P::Store {
        self.store
    }

    /// Applies `change` to the store, and logs it. The changes of one step become durable together, and before any
    /// later message leaves.
    pub fn persist(&mut self, change: P::Change) {
        P::apply(self.store, &change);
        self.effects.push(Effect::Persist(change));
    }

    /// Sends `message`, which may be lost, duplicated or reordered.
    pub fn send(&mut self, to: Address, message: P::Message) {
        self.effects.push(Effect::Send(to, message));
    }

    /// Starts or restarts `timer`.
    pub fn set_timer(&mut self, timer: P::Timer) {
        self.effects.push(Effect::SetTimer(timer));
    }

    /// Stops `timer`, if it is running.
    pub fn cancel_timer(&mut self, timer: P::Timer) {
        self.effects.push(Effect::CancelTimer(timer));
    }
}

/// A client during one step.
pub struct ClientStep<'a, P: Protocol, State> {
    /// This client's id.
    pub id: ClientId,
    /// The cluster's configuration.
    pub config: &'a ClusterConfig,
    /// The client's state.
    pub state: &'a mut State,
    pub(super) effects: &'a mut Effects<P>,
}

impl<P: Protocol, State> ClientStep<'_, P, State> {
    /// Sends `message`, which may be lost, duplicated or reordered.
    pub fn send(&mut self, to: ServerId, message: P::Message) {
        self.effects.push(Effect::Send(Address::Server(to), message));
    }

    /// Starts or restarts `timer`.
    pub fn set_timer(&mut self, timer: P::Timer) {
        self.effects.push(Effect::SetTimer(timer));
    }

    /// Stops `timer`, if it is running.
    pub fn cancel_timer(&mut self, timer: P::Timer) {
        self.effects.push(Effect::CancelTimer(timer));
    }

    /// Completes request `id`. `records` is the whole result of a scan, and empty for any other request.
    pub fn complete_request(&mut self, id: RequestId, outcome: Outcome, records: Vec<Record>) {
        self.effects.extend((!records.is_empty()).then_some(Effect::Yield(id, records)));
        self.effects.push(Effect::Complete(id, outcome));
    }
}
