//! The variables of RP\* in users' invariants.

use super::format;
use crate::expression::{FieldReader, StateVariable};
use rpstar_protocol::rp::{Content, Item, Node, Store};
use rpstar_protocol::{Bound, Record};

/// Stands for +∞, so that it compares above every key.
const UPPER_BOUND: &str = "\u{10ffff}";

fn convert_bound(bound: &Bound) -> String {
    match bound {
        Bound::Bottom => String::new(),
        Bound::Key(key) => String::from_utf8_lossy(key.bytes()).into_owned(),
        Bound::Top => UPPER_BOUND.to_owned(),
    }
}

fn get_node(store: &Store) -> &Node {
    store.node().expect("the variable includes only buckets or index nodes")
}

fn list_records(store: &Store) -> Vec<Record> {
    match store.node().map(|node| &node.content) {
        Some(Content::Bucket(bucket)) => bucket.records().iter().collect(),
        _ => Vec::new(),
    }
}

fn list_outgoing_records(store: &Store) -> Vec<Record> {
    let items = get_node(store).outbox.iter().flat_map(|outbox| &outbox.items);
    items.filter_map(|item| if let Item::Record(record) = item { Some(record.clone()) } else { None }).collect()
}

fn count_children(store: &Store) -> i64 {
    if let Content::Index(index) = &get_node(store).content { index.entries().count() as i64 } else { 0 }
}

pub fn list_variables() -> Vec<StateVariable<Store>> {
    let create_node_fields = |specific: [(_, FieldReader<Store>); 2]| {
        let mut fields = vec![
            ("low", FieldReader::String(|store| convert_bound(&get_node(store).header.range.low))),
            ("high", FieldReader::String(|store| convert_bound(&get_node(store).header.range.high))),
            ("splitting", FieldReader::Bool(|store| get_node(store).outbox.is_some())),
        ];
        fields.extend(specific);
        fields
    };
    vec![
        StateVariable {
            name: "buckets",
            includes: |store| matches!(store.node(), Some(Node { content: Content::Bucket(_), .. })),
            fields: create_node_fields([
                ("records", FieldReader::Records(list_records)),
                ("outgoing", FieldReader::Records(list_outgoing_records)),
            ]),
        },
        StateVariable {
            name: "index_nodes",
            includes: |store| matches!(store.node(), Some(Node { content: Content::Index(_), .. })),
            fields: create_node_fields([
                ("level", FieldReader::Int(|store| get_node(store).header.level.0.into())),
                ("children", FieldReader::Int(count_children)),
            ]),
        },
        StateVariable {
            name: "servers",
            includes: |_| true,
            fields: vec![
                ("role", FieldReader::String(|store| format::get_role(store.node()).to_owned())),
                ("records", FieldReader::Records(list_records)),
            ],
        },
    ]
}
