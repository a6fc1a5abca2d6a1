//! Moulinette tables far larger than a search could take, under one schedule each.

use crate::reference_map::{apply_to_map, choose_step, generate_operation};
use crate::support::{create_insert, create_proptest_config};
use proptest::prelude::*;
use rpstar_models::{Cluster, Response, ScheduleStep};
use rpstar_properties::moulinette::Table;
use rpstar_protocol::moulinette::{Client, Config, Moulinette, ReplacementToken, Store};
use rpstar_protocol::{Operation, Outcome, Range, ServerId, Termination, Write, WriteKind};
use std::collections::BTreeMap;

const EVERYTHING: Operation = Operation::Scan(Range::ALL, Termination::Deterministic);
const ENTRIES: usize = 3000;

fn create_table(config: &Config) -> Cluster<Moulinette> {
    Cluster::new(config.clone(), vec![Store::default(); config.servers as usize], Client::default())
}

fn send_request(table: &mut Cluster<Moulinette>, operation: Operation) -> Response {
    table.run_request_with_schedule(operation, |_| ScheduleStep::Deliver(0)).unwrap()
}

fn is_healthy(config: &Config, table: &Cluster<Moulinette>, down: &[usize]) -> bool {
    let live = table.stores().iter().enumerate().filter(|(id, _)| !down.contains(id));
    let table = Table::new(config, live.map(|(_, store)| store));
    table.is_settled() && table.is_balanced() && !table.is_catching_up()
}

#[track_caller]
fn wait_until_healthy(config: &Config, table: &mut Cluster<Moulinette>, down: &[usize]) {
    assert!((0..100).any(|_| table.fire_timers(20).is_ok() && is_healthy(config, table, down)));
}

fn create_put(number: usize) -> Operation {
    Operation::Write(Write { key: number.to_string()[..].into(), kind: WriteKind::Put("0".into()) })
}

fn create_filled_table() -> (Config, Cluster<Moulinette>) {
    let mut config = Config::new(5, 2);
    config.limits.page.items = 50;
    let mut table = create_table(&config);
    for number in 0..ENTRIES {
        assert_eq!(send_request(&mut table, create_put(number)).outcome, Outcome::Done);
    }
    wait_until_healthy(&config, &mut table, &[]);
    (config, table)
}

#[test]
fn a_silent_cl_is_left_out_and_takes_its_share_when_it_returns() {
    let (config, mut table) = create_filled_table();
    table.stop_server(ServerId(1));
    wait_until_healthy(&config, &mut table, &[1]);
    assert_eq!(table.stores()[0].load(), ENTRIES * 2 / 4);
    table.start_server(ServerId(1));
    wait_until_healthy(&config, &mut table, &[]);
    assert!(table.stores().iter().all(|store| store.load() == ENTRIES * 2 / 5));
}

#[test]
fn every_cl_in_turn_can_lose_its_disk() {
    let (config, mut table) = create_filled_table();
    for id in (0..5).map(ServerId) {
        *table.stop_server(id) = Store::replacement(ReplacementToken(u64::MAX));
        table.start_server(id);
        assert_eq!(send_request(&mut table, EVERYTHING).records.len(), ENTRIES);
        wait_until_healthy(&config, &mut table, &[]);
    }
}

#[test]
fn a_rolling_replacement_that_waits_only_for_status_loses_nothing() {
    let (config, mut table) = create_filled_table();
    let can_lose_a_disk =
        |table: &Cluster<Moulinette>| Table::new(&config, table.stores()).evaluate_status().can_lose > 0;
    for id in (0..5).map(ServerId) {
        *table.stop_server(id) = Store::replacement(ReplacementToken(u64::MAX));
        table.start_server(id);
        assert!(!can_lose_a_disk(&table));
        // A request runs the schedule without any timer, and so without a round.
        assert!(
            (0..1000)
                .any(|_| send_request(&mut table, create_put(0)).outcome == Outcome::Done && can_lose_a_disk(&table))
        );
    }
    assert_eq!(send_request(&mut table, EVERYTHING).records.len(), ENTRIES);
}

#[test]
fn late_and_partial_rounds_and_retries_leave_few_surplus_copies() {
    const KEY_COUNT: usize = 2000;
    let config = Config::new(16, 2);
    let mut table = create_table(&config);
    let mut random = fastrand::Rng::with_seed(1);
    let mut peak_copy_count = 0;
    for number in 0..KEY_COUNT {
        let choose_step = |in_flight: usize| match random.u32(..200) {
            0 => ScheduleStep::Timeout,
            1..=20 => ScheduleStep::Drop(random.usize(..in_flight)),
            _ => ScheduleStep::Deliver(random.usize(..in_flight)),
        };
        assert_eq!(table.run_request_with_schedule(create_put(number), choose_step).unwrap().outcome, Outcome::Done);
        peak_copy_count = peak_copy_count.max(table.stores().iter().map(Store::load).sum());
    }
    assert!(peak_copy_count <= KEY_COUNT * config.redundancy * 5 / 4, "{peak_copy_count} copies");
}

#[test]
fn rounds_on_a_healthy_table_list_nothing() {
    let (_, mut table) = create_filled_table();
    table.fire_timers(200).unwrap();
    let before = table.messages_sent();
    table.fire_timers(100).unwrap();
    // At most an election and a census of four peers for each; a listing would take 24 pages of each.
    assert!(table.messages_sent() - before <= 100 * (9 + 8));
}

#[test]
fn a_conditional_put_is_refused() {
    assert_eq!(
        send_request(&mut create_table(&Config::new(3, 2)), create_insert("a")).outcome,
        Outcome::NeedsConsensus
    );
}

proptest! {
    #![proptest_config(create_proptest_config(60))]

    #[test]
    fn a_table_is_a_map_under_faults_and_then_heals(
        (servers, redundancy, sample) in (1..6usize).prop_flat_map(|servers| (Just(servers), 1..=servers, 1..=servers)),
        page in 1..5usize,
        operations in prop::collection::vec(generate_operation(4), 1..80),
        random_numbers in prop::collection::vec(any::<u32>(), 0..6000),
    ) {
        let mut config = Config { sample, ..Config::new(servers as u32, redundancy) };
        config.limits.page.items = page;
        let mut table = create_table(&config);
        let mut map = BTreeMap::new();
        let mut random_numbers = random_numbers.iter();
        for mut operation in operations {
            if let Operation::Write(write) = &mut operation {
                write.kind = write.value().cloned().map_or(WriteKind::Delete, WriteKind::Put);
            }
            let mut expected = apply_to_map(&mut map, &operation);
            if let Operation::Write(_) = operation {
                expected.outcome = Outcome::Done;
            }
            let choose = |in_flight| choose_step(random_numbers.next(), in_flight, config.servers);
            prop_assert_eq!(table.run_request_with_schedule(operation, choose), Ok(expected));
        }
        wait_until_healthy(&config, &mut table, &[]);
        prop_assert_eq!(send_request(&mut table, EVERYTHING), apply_to_map(&mut map, &EVERYTHING));
    }
}
