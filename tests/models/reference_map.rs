//! Random requests and faults, and the answers that a plain map gives.

use proptest::prelude::*;
use rpstar_models::{Response, ScheduleStep};
use rpstar_protocol::{Bound, Key, Operation, Outcome, Range, ServerId, Termination, Value, Write, WriteKind};
use std::collections::BTreeMap;

fn generate_key(alphabet: u8) -> impl Strategy<Value = Key> + Clone {
    prop::collection::vec((0..alphabet).prop_map(|byte| byte.wrapping_mul(85)), 0..4).prop_map(|it| Key::from(&it[..]))
}

pub fn generate_operation(alphabet: u8) -> impl Strategy<Value = Operation> {
    let value = || prop::collection::vec(any::<u8>(), 0..24).prop_map(|bytes| Value::from(&bytes[..]));
    let kind = prop_oneof![
        3 => value().prop_map(WriteKind::Put),
        3 => value().prop_map(WriteKind::Insert),
        1 => value().prop_map(WriteKind::Update),
        1 => Just(WriteKind::Delete),
    ];
    let bound = |open| prop_oneof![1 => Just(open), 3 => generate_key(alphabet).prop_map(Bound::Key)];
    prop_oneof![
        8 => (generate_key(alphabet), kind).prop_map(|(key, kind)| Operation::Write(Write { key, kind })),
        2 => generate_key(alphabet).prop_map(Operation::Get),
        1 => (bound(Bound::Bottom), bound(Bound::Top))
            .prop_map(|(low, high)| Operation::Scan(Range { low, high }, Termination::Deterministic)),
    ]
}

pub fn apply_to_map(map: &mut BTreeMap<Key, Value>, operation: &Operation) -> Response {
    let outcome = match operation {
        Operation::Get(key) => map.get(key).cloned().map_or(Outcome::Absent, Outcome::Found),
        Operation::Write(write) => match (&write.kind, map.contains_key(&write.key)) {
            (WriteKind::Insert(_), true) => Outcome::Present,
            (WriteKind::Update(_) | WriteKind::Delete, false) => Outcome::Absent,
            _ => {
                map.remove(&write.key);
                map.extend(write.value().map(|value| (write.key.clone(), value.clone())));
                Outcome::Done
            }
        },
        Operation::Scan(range, _) => {
            let records = map.clone().into_iter().filter(|(key, _)| range.contains(key)).collect();
            return Response { outcome: Outcome::Done, records };
        }
    };
    Response { outcome, records: Vec::new() }
}

/// `random` determines one step. Without it, there is no fault.
pub fn choose_step(random: Option<&u32>, in_flight: usize, servers: u32) -> ScheduleStep {
    match random.map(|&random| (random % 32, random as usize / 32)) {
        None => ScheduleStep::Deliver(0),
        Some((0, pick)) => ScheduleStep::Crash(ServerId(pick as u32 % servers.min(8))),
        Some((1, _)) => ScheduleStep::Timeout,
        Some((2 | 3, pick)) => ScheduleStep::Drop(pick % in_flight),
        Some((4 | 5, pick)) => ScheduleStep::Duplicate(pick % in_flight),
        Some((_, pick)) => ScheduleStep::Deliver(pick % in_flight),
    }
}
