//! An RP\* file shrinks as it grows: empty nodes free their servers, and a server can leave.

use crate::reference_map::{apply_to_map, choose_step};
use crate::support::create_proptest_config;
use proptest::prelude::*;
use rpstar_models::Cluster;
use rpstar_models::rp::create_cluster;
use rpstar_properties::rp::File;
use rpstar_protocol::rp::{Client, Config, Level, Limits, Rp, Variant};
use rpstar_protocol::{Key, Operation, Range, ServerId, Termination, Value, Write, WriteKind};
use std::collections::BTreeMap;

/// A file under random faults, beside the map that it must equal.
struct TestFile {
    config: Config,
    cluster: Cluster<Rp>,
    map: BTreeMap<Key, Value>,
    random_numbers: std::vec::IntoIter<u32>,
    /// A client that rarely makes a request, and so has a stale image.
    idle_client: Client,
}

fn format_key(number: usize) -> Key {
    format!("{number:05}").as_str().into()
}

impl TestFile {
    fn new(config: Config, random_numbers: Vec<u32>) -> Self {
        let idle_client = Client::new(Cluster::<Rp>::CLIENT, &config);
        let cluster = create_cluster(&config);
        Self { config, cluster, map: BTreeMap::new(), random_numbers: random_numbers.into_iter(), idle_client }
    }

    fn run_request(&mut self, operation: Operation) -> Result<(), TestCaseError> {
        let choose = |in_flight| choose_step(self.random_numbers.next().as_ref(), in_flight, self.config.servers);
        let response = self.cluster.run_request_with_schedule(operation.clone(), choose);
        prop_assert_eq!(response, Ok(apply_to_map(&mut self.map, &operation)), "{}", operation);
        let file = File::new(self.cluster.stores());
        prop_assert!(file.has_one_owner_per_key() && file.has_records_in_range());
        prop_assert!(self.config.variant != Variant::S || file.index_covers());
        Ok(())
    }

    fn write(&mut self, number: usize, kind: WriteKind) -> Result<(), TestCaseError> {
        self.run_request(Operation::Write(Write { key: format_key(number), kind }))
    }

    fn scan_with_stale_image(&mut self) -> Result<(), TestCaseError> {
        let active_client = self.cluster.replace_client(self.idle_client.clone());
        self.run_request(Operation::Scan(Range::ALL, Termination::Deterministic))?;
        self.idle_client = self.cluster.replace_client(active_client);
        Ok(())
    }

    fn assert_settled(&mut self) -> Result<(), TestCaseError> {
        prop_assert_eq!(self.cluster.run_until_idle(), Ok(()));
        let file = File::new(self.cluster.stores());
        prop_assert_eq!(file.find_unreclaimed_server(), None);
        prop_assert!(!file.is_registering());
        self.scan_with_stale_image()
    }

    fn count_buckets(&self) -> usize {
        File::new(self.cluster.stores()).list_ranges(Level::BUCKET).len()
    }
}

fn generate_variant() -> impl Strategy<Value = Variant> {
    prop::sample::select(vec![Variant::N, Variant::C, Variant::S, Variant::S])
}

fn generate_faults() -> impl Strategy<Value = Vec<u32>> {
    prop::collection::vec(any::<u32>(), 0..10_000)
}

proptest! {
    #![proptest_config(create_proptest_config(16))]

    /// Without merges, these keys would need 100 buckets.
    #[test]
    fn a_bounded_queue_runs_on_a_bounded_number_of_servers(
        variant in generate_variant(),
        index_capacity in 2..=3usize,
        queue_len in 1..=10usize,
        is_descending: bool,
        random_numbers in generate_faults(),
    ) {
        const COUNT: usize = 200;
        let servers = if variant == Variant::S { 24 } else { 7 };
        let mut file = TestFile::new(Config::new(variant, servers, Limits::new(3, index_capacity)), random_numbers);
        let get_number = |position| if is_descending { 2 * COUNT - position } else { position };
        for position in 0..COUNT + queue_len {
            if position < COUNT {
                file.write(get_number(position), WriteKind::Insert("0".into()))?;
            }
            if position >= queue_len {
                file.write(get_number(position - queue_len), WriteKind::Delete)?;
            }
            if position % 25 == 0 {
                file.scan_with_stale_image()?;
            }
        }
        file.assert_settled()?;
        prop_assert_eq!(file.count_buckets(), 1);
    }

    #[test]
    fn a_file_is_a_map_while_it_grows_and_shrinks_and_its_servers_leave(
        variant in generate_variant(),
        rounds in prop::collection::vec((Just(Vec::from_iter(0..24usize)).prop_shuffle(), 0..24usize, 0..8u32), 1..5),
        random_numbers in generate_faults(),
    ) {
        let mut file = TestFile::new(Config::new(variant, 48, Limits::new(2, 2)), random_numbers);
        for (numbers, kept_count, leaver) in rounds {
            numbers.iter().try_for_each(|&number| file.write(number, WriteKind::Put("0".into())))?;
            file.cluster.stop_server(ServerId(leaver)).is_leaving = true;
            file.cluster.start_server(ServerId(leaver));
            numbers[kept_count..].iter().try_for_each(|&number| file.write(number, WriteKind::Delete))?;
            file.assert_settled()?;
            prop_assert!(file.count_buckets() <= file.map.len().max(1));
            file.config.retired.insert(ServerId(leaver));
            file.cluster.reconfigure(file.config.clone());
            file.scan_with_stale_image()?;
        }
    }
}
