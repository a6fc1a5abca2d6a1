//! The contract between a machine and its driver.

use crate::status::{ClusterStatus, NodeReport, PendingTask};
use crate::types::{Address, Operation, Outcome, Record, RequestId, ServerId};
use alloc::vec::Vec;
use core::fmt;
use core::hash::Hash;
use serde::{Deserialize, Serialize};

/// Plain data, which a checker can copy, compare and share among threads.
pub trait Data: Clone + fmt::Debug + Eq + Hash + Send + Sync + 'static {}

impl<T: Clone + fmt::Debug + Eq + Hash + Send + Sync + 'static> Data for T {}

/// A protocol family: its server and client state machines, and their shared types.
pub trait Protocol: Data + Ord {
    /// The settings that all machines share.
    type Config: Clone + Send + Sync + 'static;
    /// A message between two machines.
    type Message: Data + Ord;
    /// Identifies a timer. The driver sets its duration.
    type Timer: Data + Ord;
    /// An entry of a server's log.
    type Change: Clone + fmt::Debug + PartialEq;
    /// A server's durable state.
    type Store: Data;
    /// A server.
    type Server: Machine<Self>;
    /// A client.
    type Client: Machine<Self>;

    /// The most requests in an [`Input::Batch`]. With 1, its clients get no batch.
    const MAX_BATCH_LEN: usize = 1;

    /// Applies a logged change. Steps and recovery both use this, and nothing else changes a store.
    fn apply(store: &mut Self::Store, change: &Self::Change);

    /// Starts a server on `store`, and resumes any split or catch-up recorded in it.
    fn recover(id: ServerId, store: Self::Store, config: &Self::Config, effects: &mut Effects<Self>) -> Self::Server;

    /// A server's durable state.
    fn store(server: &Self::Server) -> &Self::Store;

    /// Summarizes a server's durable state for [`evaluate_status`](Self::evaluate_status).
    fn build_report(store: &Self::Store, config: &Self::Config) -> NodeReport;

    /// The status that an operator is shown. `reports` has `None` for each server that does not answer.
    fn evaluate_status(config: &Self::Config, reports: &[Option<NodeReport>]) -> ClusterStatus;

    /// Whether `timer` may run for ever on a server that has no task.
    fn is_periodic(_timer: &Self::Timer) -> bool {
        false
    }

    /// The tasks of `server` that wait for other servers.
    fn list_pending_tasks(server: &Self::Server, config: &Self::Config) -> Vec<PendingTask>;
}

/// A server or a client.
pub trait Machine<P: Protocol>: Data {
    /// Takes one input, and appends its effects to `effects`.
    fn step(&mut self, config: &P::Config, input: Input<P>, effects: &mut Effects<P>);
}

/// The input of one step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(
    serialize = "P::Message: Serialize, P::Timer: Serialize",
    deserialize = "P::Message: Deserialize<'de>, P::Timer: Deserialize<'de>"
))]
pub enum Input<P: Protocol> {
    /// A message, with its sender.
    Message(Address, P::Message),
    /// A timer has fired.
    Timer(P::Timer),
    /// A user's request, which only a client takes. It replaces any unfinished one of its caller.
    Request(RequestId, Operation),
    /// The driver's answer to [`Effect::Choose`].
    Choice(ServerId),
    /// Up to [`Protocol::MAX_BATCH_LEN`] gets and writes of one caller, with consecutive ids from this one.
    /// They replace its unfinished requests, and each completes by itself.
    Batch(RequestId, Vec<Operation>),
}

impl<P: Protocol> Input<P> {
    /// The user's requests that it starts.
    pub fn list_requests(&self) -> impl Iterator<Item = (RequestId, &Operation)> {
        let requests = match self {
            Self::Request(id, operation) => Some((id, core::slice::from_ref(operation))),
            Self::Batch(id, operations) => Some((id, &operations[..])),
            Self::Message(..) | Self::Timer(_) | Self::Choice(_) => None,
        };
        requests.into_iter().flat_map(|(id, operations)| (0..).map(|index| id.offset_by(index)).zip(operations))
    }
}

/// An action that a machine requests from its driver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(
    serialize = "P::Change: Serialize, P::Message: Serialize, P::Timer: Serialize",
    deserialize = "P::Change: Deserialize<'de>, P::Message: Deserialize<'de>, P::Timer: Deserialize<'de>"
))]
pub enum Effect<P: Protocol> {
    /// Log a change. The changes of one step must become durable together, and no message may
    /// leave until every change before it is durable.
    Persist(P::Change),
    /// Send a message, which may be lost, duplicated or reordered.
    Send(Address, P::Message),
    /// Send a message after a short, random delay.
    SendLater(Address, P::Message),
    /// Send a message to every server but the sender.
    Multicast(P::Message),
    /// Start a timer, or restart it.
    SetTimer(P::Timer),
    /// Stop a timer, if it runs.
    CancelTimer(P::Timer),
    /// Pick one of these at random. A machine has one choice open at most.
    Choose(Vec<ServerId>),
    /// Return more records of a range query. Batches come in any order.
    Yield(RequestId, Vec<Record>),
    /// Return the outcome of a request.
    Complete(RequestId, Outcome),
}

/// The effects of a step, in order.
pub type Effects<P> = Vec<Effect<P>>;
