//! Linearizability of one key.
//!
//! It keeps no history, only the outcomes that are still possible, so two histories that allow the same
//! continuations are one state.

use rpstar_protocol::{Outcome, RequestId, Value, WriteKind};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write(WriteKind),
    /// Succeeds whatever the key holds.
    Assign(Option<Value>),
}

/// One way to order the requests so far.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Linearization {
    value: Option<Value>,
    /// The open requests that have taken effect, and the outcome that each must return.
    pending_outcomes: BTreeMap<RequestId, Outcome>,
}

impl Linearization {
    fn apply(&self, id: RequestId, access: &Access) -> Self {
        let unchanged = |outcome| (self.value.clone(), outcome);
        let (value, outcome) = match (access, &self.value) {
            (Access::Read, Some(value)) => unchanged(Outcome::Found(value.clone())),
            (Access::Read | Access::Write(WriteKind::Update(_) | WriteKind::Delete), None) => {
                unchanged(Outcome::Absent)
            }
            (Access::Write(WriteKind::Insert(_)), Some(_)) => unchanged(Outcome::Present),
            (Access::Write(WriteKind::Delete), Some(_)) => (None, Outcome::Done),
            (Access::Write(WriteKind::Put(new) | WriteKind::Insert(new) | WriteKind::Update(new)), _) => {
                (Some(new.clone()), Outcome::Done)
            }
            (Access::Assign(new), _) => (new.clone(), Outcome::Done),
        };
        let mut pending_outcomes = self.pending_outcomes.clone();
        pending_outcomes.insert(id, outcome);
        Self { value, pending_outcomes }
    }
}

/// What a request's outcome implies about its effect.
pub enum Completion<'a> {
    TookEffect(&'a Outcome),
    HadNoEffect,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    open: Vec<(RequestId, Access)>,
    /// In order, and closed under letting any open request take effect.
    linearizations: Vec<Linearization>,
}

impl Register {
    pub fn new(value: Option<Value>) -> Self {
        Self { open: Vec::new(), linearizations: vec![Linearization { value, pending_outcomes: BTreeMap::new() }] }
    }

    pub fn is_consistent(&self) -> bool {
        !self.linearizations.is_empty()
    }

    pub fn count_open(&self) -> usize {
        self.open.len()
    }

    pub fn is_open(&self, id: RequestId) -> bool {
        self.open.iter().any(|(open, _)| *open == id)
    }

    /// What the key holds, if no request is open and it can be only one thing.
    pub fn get_unique_value(&self) -> Option<&Option<Value>> {
        if let ([], [only]) = (&self.open[..], &self.linearizations[..]) { Some(&only.value) } else { None }
    }

    /// The values that the key may hold now.
    pub fn values(&self) -> impl Iterator<Item = Option<&Value>> {
        self.linearizations.iter().map(|linearization| linearization.value.as_ref())
    }

    pub fn invoke(&mut self, id: RequestId, access: Access) {
        self.open.insert(self.open.partition_point(|(open, _)| *open < id), (id, access));
        let mut unvisited = std::mem::take(&mut self.linearizations);
        let mut linearizations = BTreeSet::new();
        while let Some(linearization) = unvisited.pop() {
            if !linearizations.contains(&linearization) {
                let waiting = self.open.iter().filter(|(id, _)| !linearization.pending_outcomes.contains_key(id));
                unvisited.extend(waiting.map(|(id, access)| linearization.apply(*id, access)));
                linearizations.insert(linearization);
            }
        }
        self.linearizations.extend(linearizations);
    }

    /// Does nothing unless the request is open here.
    pub fn complete(&mut self, id: RequestId, completion: &Completion) {
        let Some(index) = self.open.iter().position(|(open, _)| *open == id) else { return };
        self.open.remove(index);
        self.linearizations.retain_mut(|linearization| {
            match (completion, linearization.pending_outcomes.remove(&id)) {
                (Completion::TookEffect(outcome), pending_outcomes) => pending_outcomes.as_ref() == Some(outcome),
                (Completion::HadNoEffect, pending_outcomes) => pending_outcomes.is_none(),
                (Completion::Unknown, _) => true,
            }
        });
        self.linearizations.sort();
        self.linearizations.dedup();
    }
}
