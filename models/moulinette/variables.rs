//! The variables of the Moulinette in users' invariants.

use crate::expression::{FieldReader, StateVariable};
use rpstar_protocol::moulinette::Store;
use rpstar_protocol::{Key, Record};

fn list_records(store: &Store) -> Vec<Record> {
    store.entries().iter().filter_map(|(key, entry)| Some((key.clone(), entry.value()?.clone()))).collect()
}

fn list_counters(store: &Store) -> Vec<(Key, i64)> {
    store.entries().keys().filter_map(|key| Some((key.clone(), store.copy(key)?.counter.0.into()))).collect()
}

fn list_versions(store: &Store) -> Vec<(Key, i64)> {
    store.entries().iter().map(|(key, entry)| (key.clone(), entry.version.number as i64)).collect()
}

fn list_incarnations(store: &Store) -> Vec<(Key, i64)> {
    let known = store.incarnations();
    known.servers().map(|id| (id.to_string().as_str().into(), known.of(id).0 as i64)).collect()
}

pub fn list_variables() -> Vec<StateVariable<Store>> {
    let fields = vec![
        ("entries", FieldReader::Records(list_records)),
        ("counters", FieldReader::Counts(list_counters)),
        ("versions", FieldReader::Counts(list_versions)),
        ("incarnations", FieldReader::Counts(list_incarnations)),
        ("catching_up", FieldReader::Bool(Store::is_catching_up)),
    ];
    vec![StateVariable { name: "servers", includes: |_| true, fields }]
}
