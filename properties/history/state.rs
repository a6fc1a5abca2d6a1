//! History variables, for the properties that one state does not decide.

use super::copy_history::{CopyEvent, CopyHistory};
use super::event::Event;
use super::key_history::DeleteSemantics;
use super::requests::Requests;
use super::violation::PropertyViolation;
use crate::catalogue::{Kind, Property};
use rpstar_protocol::rp::Iam;
use rpstar_protocol::{Bound, Key, Range, Record, RequestId, Value};
use std::collections::BTreeSet;

/// The part of a run's history that its properties need.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct History {
    requests: Requests,
    executed: BTreeSet<RequestId>,
    created_nodes: BTreeSet<Iam>,
    copy_history: CopyHistory,
    witnessed: BTreeSet<Property>,
}

impl History {
    /// The history of an RP\* file that holds `records`.
    pub fn of_file(records: impl IntoIterator<Item = Record>) -> Self {
        Self::new(Requests::new(records, DeleteSemantics::ReportsAbsence), CopyHistory::default())
    }

    /// The history of a Moulinette table that holds `records`.
    pub fn of_table(records: impl IntoIterator<Item = Record>, copy_history: CopyHistory) -> Self {
        Self::new(Requests::new(records, DeleteSemantics::Blind), copy_history)
    }

    fn new(requests: Requests, copy_history: CopyHistory) -> Self {
        Self {
            requests,
            executed: BTreeSet::new(),
            created_nodes: BTreeSet::new(),
            copy_history,
            witnessed: BTreeSet::new(),
        }
    }

    /// The history of the Moulinette's copies.
    pub fn copy_history(&self) -> &CopyHistory {
        &self.copy_history
    }

    /// Records `event`, and returns the safety property that it violates.
    pub fn record(&mut self, event: &Event) -> Option<PropertyViolation> {
        let mut witness = None;
        let is_waived = |key| self.copy_history.waived.contains(key);
        match event {
            Event::Invoked(_, operation) if operation.key().is_some_and(is_waived) => {}
            Event::Received(_, (key, _)) if is_waived(key) => {}
            Event::Invoked(id, operation) => self.requests.invoke(*id, operation),
            Event::Received(id, record) => witness = self.requests.receive(*id, record),
            Event::Completed(id, outcome) => witness = self.requests.complete(*id, outcome),
            Event::Executed(id) => witness = (!self.executed.insert(*id)).then(|| Property::WritesRunOnce.into()),
            Event::NodeCreated(node) => self.created_nodes.extend([node.clone()]),
            Event::ImageEntryAdded(named) => {
                witness = (!self.has_held(named)).then(|| Property::ImageNamesHolders.into())
            }
            Event::Moulinette(event) => {
                self.copy_history.record(event);
                if let CopyEvent::LossAccepted(_) = event {
                    self.copy_history.waived.iter().for_each(|key| self.requests.forget(key));
                }
            }
            Event::Witnessed(property) => witness = Some((*property).into()),
        }
        self.witnessed.extend(witness.as_ref().map(|witness| witness.property));
        witness.filter(|witness| witness.property.kind() == Kind::Safety)
    }

    /// Whether the ranges that the server has received cover `range`.
    fn has_held(&self, Iam { address, range, .. }: &Iam) -> bool {
        let first = Iam::new(*address, Range::new(&Bound::Bottom, &Bound::Bottom));
        let received = self.created_nodes.range(first..).take_while(|created| created.address == *address);
        let extend = |covered, Iam { range, .. }: &'_ Iam| {
            if range.low <= covered { range.high.clone().max(covered) } else { covered }
        };
        received.fold(range.low.clone(), extend) >= range.high
    }

    /// The number of keys that it tracks.
    pub fn key_count(&self) -> usize {
        self.requests.key_count()
    }

    /// How many gets and writes of a key are open. Checking them takes time exponential in this.
    pub fn count_open_requests(&self, key: &Key) -> usize {
        self.requests.count_open_requests(key)
    }

    /// Forgets a key and its open requests. No later event may name that key.
    pub fn forget(&mut self, key: &Key) {
        self.requests.forget(key);
    }

    /// Whether some event has violated a safety property, or satisfied a reachability property.
    pub fn has_witnessed(&self, property: Property) -> bool {
        self.witnessed.contains(&property)
    }

    /// The value of `key`, if it has one, no request for it is open, and the requests so far allow no other.
    pub fn get_settled_value(&self, key: &Key) -> Option<&Value> {
        self.requests.get_settled_value(key)
    }

    /// [`Property::Linearizable`].
    pub fn is_linearizable(&self) -> bool {
        self.requests.are_linearizable()
    }

    /// The first key that is not stored with any value that its acknowledged and open writes allow.
    pub fn find_lost_write(&self, is_stored: impl FnMut(&Key, Option<&Value>) -> bool) -> Option<&Key> {
        self.requests.find_lost_write(is_stored)
    }
}
