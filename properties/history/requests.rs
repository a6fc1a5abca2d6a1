//! Requests and their outcomes, validated against a correct store.

use super::key_history::{DeleteSemantics, KeyHistory};
use super::violation::PropertyViolation;
use crate::catalogue::Property;
use rpstar_protocol::{Key, Operation, Outcome, Range, Record, RequestId, Termination, Value};
use std::collections::{BTreeMap, BTreeSet};

/// What an open range query may still return for a key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Expected {
    /// The values that the key may have had since the query began.
    OneOf(BTreeSet<Option<Value>>),
    Returned,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct OpenScan {
    range: Range,
    termination: Termination,
    /// Any other key has been absent throughout.
    keys: BTreeMap<Key, Expected>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requests {
    deletes: DeleteSemantics,
    keys: BTreeMap<Key, KeyHistory>,
    /// The key of each open get and write.
    open: BTreeMap<RequestId, Key>,
    scans: BTreeMap<RequestId, OpenScan>,
}

impl Requests {
    pub fn new(records: impl IntoIterator<Item = Record>, deletes: DeleteSemantics) -> Self {
        let keys = records.into_iter().map(|(key, value)| (key, KeyHistory::Settled(Some(value))));
        Self { deletes, keys: keys.collect(), open: BTreeMap::new(), scans: BTreeMap::new() }
    }

    pub fn get_settled_value(&self, key: &Key) -> Option<&Value> {
        if let Some(KeyHistory::Settled(value)) = self.keys.get(key) { value.as_ref() } else { None }
    }

    pub fn are_linearizable(&self) -> bool {
        self.keys.values().all(KeyHistory::is_linearizable)
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub fn count_open_requests(&self, key: &Key) -> usize {
        self.keys.get(key).map_or(0, KeyHistory::count_open)
    }

    /// The first key that is not stored with a value that its acknowledged and open writes allow.
    pub fn find_lost_write(&self, mut is_stored: impl FnMut(&Key, Option<&Value>) -> bool) -> Option<&Key> {
        self.keys.iter().find(|(key, history)| !history.values().any(|value| is_stored(key, value))).map(|(key, _)| key)
    }

    pub fn forget(&mut self, key: &Key) {
        self.keys.remove(key);
        self.open.retain(|_, open| open != key);
        self.scans.values_mut().for_each(|scan| drop(scan.keys.remove(key)));
    }

    pub fn invoke(&mut self, id: RequestId, operation: &Operation) {
        let (key, write) = match operation {
            Operation::Get(key) => (key, None),
            Operation::Write(write) => (&write.key, Some(write)),
            Operation::Scan(range, termination) => {
                let collect_values =
                    |history: &KeyHistory| Expected::OneOf(history.values().map(Option::<&Value>::cloned).collect());
                let keys = range.of(&self.keys).map(|(key, history)| (key.clone(), collect_values(history))).collect();
                return drop(self.scans.insert(id, OpenScan { range: range.clone(), termination: *termination, keys }));
            }
        };
        self.open.insert(id, key.clone());
        self.keys.entry(key.clone()).or_insert(KeyHistory::Settled(None)).invoke(id, write, self.deletes);
        let Some(write) = write else { return };
        for scan in self.scans.values_mut().filter(|scan| scan.range.contains(key)) {
            if let Expected::OneOf(values) = scan.keys.entry(key.clone()).or_insert(Expected::OneOf([None].into())) {
                values.insert(write.value().cloned());
            }
        }
    }

    /// Returns the property that a range query violates by returning this record.
    pub fn receive(&mut self, id: RequestId, (key, value): &Record) -> Option<PropertyViolation> {
        let property = match self.scans.get_mut(&id)?.keys.insert(key.clone(), Expected::Returned) {
            Some(Expected::OneOf(values)) if values.contains(&Some(value.clone())) => return None,
            Some(Expected::Returned) => Property::ScanNoRepeats,
            _ => Property::ScanValuesReal,
        };
        Some(PropertyViolation::at(property, key))
    }

    /// Returns the property that `outcome` violates or satisfies.
    pub fn complete(&mut self, id: RequestId, outcome: &Outcome) -> Option<PropertyViolation> {
        if let Some(key) = self.open.remove(&id) {
            let history = self.keys.get_mut(&key)?;
            // A replicated write that has reached one server may take effect at any later time.
            if *outcome == Outcome::Unknown && self.deletes == DeleteSemantics::Blind && history.is_open_write(id) {
                return None;
            }
            history.complete(id, outcome);
            return (!history.is_linearizable()).then(|| PropertyViolation::at(Property::Linearizable, &key));
        }
        let scan = self.scans.remove(&id).filter(|_| *outcome == Outcome::Done)?;
        let is_missed = |key: &Expected| matches!(key, Expected::OneOf(values) if !values.contains(&None));
        let property = match scan.termination {
            Termination::Deterministic => Property::ScanComplete,
            Termination::Probabilistic => Property::ScanMissesKey,
        };
        scan.keys.iter().find(|(_, expected)| is_missed(expected)).map(|(key, _)| PropertyViolation::at(property, key))
    }
}
