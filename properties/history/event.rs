//! The events that a history records.

use super::copy_history::CopyEvent;
use crate::catalogue::Property;
use rpstar_protocol::rp::Iam;
use rpstar_protocol::{Operation, Outcome, Record, RequestId};

/// An observable effect of a step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Event {
    /// A user made a request.
    Invoked(RequestId, Operation),
    /// A range query gave its user a record.
    Received(RequestId, Record),
    /// A request ended.
    Completed(RequestId, Outcome),
    /// A write changed a record.
    Executed(RequestId),
    /// A server began to serve a range, as a new node or by a merge.
    NodeCreated(Iam),
    /// An image began to name a node for a range.
    ImageEntryAdded(Iam),
    /// A Moulinette step changed a copy or appointed a leader.
    Moulinette(CopyEvent),
    /// The step violates a safety property, or satisfies a reachability property.
    Witnessed(Property),
}
