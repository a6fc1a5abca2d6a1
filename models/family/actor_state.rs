//! The state of one actor of a model.

use rpstar_protocol::{Operation, Protocol, Record, RequestId};
use std::collections::BTreeSet;

/// A client's position in its script.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ScriptPosition {
    /// The request at this index is next. Invoking it is a step of its own, so that other clients' requests can
    /// interleave between two requests of this client.
    Ready(usize),
    /// The request or batch at this index is open.
    Waiting(usize, OpenRequest),
    /// Every request has completed.
    Finished,
    /// The last request is open again. The history does not record repetitions.
    Repeating,
}

impl ScriptPosition {
    /// Whether `request`, which had not completed, is earlier in the script than the open one.
    pub(crate) fn has_cancelled(&self, request: RequestId) -> bool {
        matches!(*self, Self::Waiting(index, _) if request.sequence.0 < index as u64)
    }
}

/// An open request, or the first of an open batch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OpenRequest {
    /// Its operation.
    pub operation: Operation,
    /// If it has expected results, the records so far, in order.
    pub received: Vec<Record>,
    /// The script's indices of the requests of its batch that have not completed.
    pub open_indices: BTreeSet<usize>,
}

/// An actor's state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ActorState<P: Protocol> {
    /// A running server.
    Server(P::Server),
    /// A server that is permanently lost.
    Lost,
    /// A scripted client.
    Client(P::Client, ScriptPosition),
}

impl<P: Protocol> ActorState<P> {
    /// The server, if the actor is a running one.
    pub fn server(&self) -> Option<&P::Server> {
        if let Self::Server(server) = self { Some(server) } else { None }
    }

    /// The durable state, if the actor is a running server.
    pub fn store(&self) -> Option<&P::Store> {
        self.server().map(P::store)
    }

    /// The client, if the actor is one.
    pub fn client(&self) -> Option<&P::Client> {
        if let Self::Client(client, _) = self { Some(client) } else { None }
    }

    /// The open request of a client's script.
    pub fn open_request(&self) -> Option<&Operation> {
        if let Self::Client(_, ScriptPosition::Waiting(_, request)) = self { Some(&request.operation) } else { None }
    }
}
