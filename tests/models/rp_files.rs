//! An RP\* file behaves as one ordered map, however it is spread and whatever the network does.

use crate::reference_map::{apply_to_map, choose_step, generate_operation};
use crate::support::create_proptest_config;
use proptest::prelude::*;
use rpstar_models::Cluster;
use rpstar_models::rp::create_cluster;
use rpstar_properties::rp::File;
use rpstar_protocol::rp::{Client, Config, Level, Limits, Rp, Variant};
use rpstar_protocol::{Operation, Range, Size, Termination};
use std::collections::BTreeMap;

/// Returns the height of the file's tree. Each of `random_numbers` determines one step.
fn assert_behaves_as_map(
    config: &Config,
    operations: Vec<Operation>,
    random_numbers: &[u32],
) -> Result<Level, TestCaseError> {
    let mut cluster = create_cluster(config);
    let mut map = BTreeMap::new();
    let mut random_numbers = random_numbers.iter();
    let everything = Operation::Scan(Range::ALL, Termination::Deterministic);
    for (number, operation) in operations.into_iter().chain([everything]).enumerate() {
        if number % 50 == 49 {
            cluster.replace_client(Client::new(Cluster::<Rp>::CLIENT, config));
        }
        let choose = |in_flight| choose_step(random_numbers.next(), in_flight, config.servers);
        prop_assert_eq!(
            cluster.run_request_with_schedule(operation.clone(), choose),
            Ok(apply_to_map(&mut map, &operation))
        );
    }
    prop_assert_eq!(cluster.run_until_idle(), Ok(()));
    let file = File::new(cluster.stores());
    prop_assert!(file.has_one_owner_per_key() && file.has_records_in_range() && !file.is_splitting(&config.limits));
    prop_assert_eq!(file.find_unreclaimed_server(), None);
    prop_assert!(config.variant != Variant::S || file.index_covers() && !file.is_registering());
    Ok(file.nodes().map(|(_, node)| node.header.level).max().unwrap())
}

fn generate_tight_limits() -> impl Strategy<Value = Limits> {
    let size = || (1..4usize, 1..60usize).prop_map(|(items, bytes)| Size { items, bytes });
    (2..6usize, 2..5usize, 40..200usize, size(), size(), 1..4usize, 1..8usize).prop_map(
        |(items, index_entries, bytes, page, chunk, window, iams)| Limits {
            bucket: Size { items, bytes },
            page,
            chunk,
            window,
            iams,
            ..Limits::new(items, index_entries)
        },
    )
}

proptest! {
    #![proptest_config(create_proptest_config(60))]

    #[test]
    fn a_file_is_a_map_under_loss_duplication_reordering_and_restarts(
        variant in prop::sample::select(vec![Variant::N, Variant::C, Variant::S]),
        limits in generate_tight_limits(),
        operations in prop::collection::vec(generate_operation(4), 1..80),
        random_numbers in prop::collection::vec(any::<u32>(), 0..4000),
    ) {
        assert_behaves_as_map(&Config::new(variant, 90, limits), operations, &random_numbers)?;
    }
}

proptest! {
    #![proptest_config(create_proptest_config(12))]

    #[test]
    fn a_deep_tree_is_a_map(
        index_capacity in 2..=4usize,
        operations in prop::collection::vec(generate_operation(40), 600..900),
        random_numbers in prop::collection::vec(any::<u32>(), 0..20_000),
    ) {
        let config = Config::new(Variant::S, 2000, Limits::new(3, index_capacity));
        prop_assert!(assert_behaves_as_map(&config, operations, &random_numbers)? >= Level(3));
    }
}
