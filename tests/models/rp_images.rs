//! An image depends only on label a client has received, not on the order or on repeats.

use crate::support::{create_insert, create_proptest_config};
use proptest::prelude::*;
use rpstar_models::rp::create_cluster;
use rpstar_properties::rp::File;
use rpstar_protocol::rp::{Config, Content, Image, Level, Limits, PathNode, Query, Variant};
use rpstar_protocol::{Bound, Key, Safeguards, ServerId};
use std::collections::BTreeMap;

fn create_config(variant: Variant) -> Config {
    Config::new(variant, 200, Limits::new(2, 3))
}

/// All that any node of a growing file could ever have put in a reply.
fn collect_path_nodes(variant: Variant, keys: &[String]) -> Vec<PathNode> {
    let mut cluster = create_cluster(&create_config(variant));
    let mut seen = Vec::new();
    for key in keys {
        cluster.run_request(create_insert(key)).unwrap();
        seen.extend(File::new(cluster.stores()).nodes().map(|(address, node)| {
            let entries = if let Content::Index(it) = &node.content { it.entries().collect() } else { Vec::new() };
            PathNode { level: node.header.level, node: node.build_iam(address), entries }
        }));
    }
    seen.sort();
    seen.dedup();
    seen
}

/// Some IA-trees, and the same in another order with repeats.
fn generate_replies(variant: Variant) -> impl Strategy<Value = (Vec<Vec<PathNode>>, Vec<Vec<PathNode>>)> {
    prop::collection::vec("[a-z]{2}", 1..40)
        .prop_flat_map(move |keys| {
            prop::collection::vec(
                prop::collection::vec(prop::sample::select(collect_path_nodes(variant, &keys)), 1..4),
                0..12,
            )
        })
        .prop_flat_map(|trees| (Just(trees.clone()), Just([trees.clone(), trees].concat()).prop_shuffle()))
}

fn build_image(config: &Config, trees: &[Vec<PathNode>]) -> Image {
    let mut image = Image::new(config);
    trees.iter().for_each(|tree| image.adjust(tree));
    image
}

fn list_addressed_servers(image: &Image, key: &Key) -> Vec<Option<ServerId>> {
    let mut servers = Vec::new();
    image.address(Query::Get(key.clone()), &mut |_, server| servers.push(server));
    servers
}

proptest! {
    #![proptest_config(create_proptest_config(200))]

    #[test]
    fn ia_trees_give_one_image_in_any_order_and_it_keeps_infinity((trees, shuffled) in generate_replies(Variant::S), key in "[a-z]{2}") {
        let image = build_image(&create_config(Variant::S), &trees);
        prop_assert_eq!(&image, &build_image(&create_config(Variant::S), &shuffled));
        for received in 0..=shuffled.len() {
            let image = build_image(&create_config(Variant::S), &shuffled[..received]);
            prop_assert!(image.tables().iter().all(|table| table[table.len() - 1].high == Bound::Top));
            prop_assert!(matches!(list_addressed_servers(&image, &key[..].into())[..], [Some(_)]));
        }
    }

    #[test]
    fn an_image_is_a_map_from_each_low_bound_to_the_smallest_range((iams, shuffled) in generate_replies(Variant::C), key in "[a-z]{2}") {
        let mut map = BTreeMap::from([(Bound::Bottom, (Bound::Top, ServerId(0)))]);
        for PathNode { node, level, .. } in iams.iter().flatten() {
            prop_assert_eq!(*level, Level::BUCKET);
            let received = (node.range.high.clone(), node.address);
            let known = map.entry(node.range.low.clone()).or_insert(received.clone());
            *known = received.min(known.clone());
        }
        let key = Key::from(&key[..]);
        let (_, (high, address)) = map.range(..Bound::Key(key.clone())).next_back().unwrap();
        let expected = (Bound::Key(key.clone()) <= *high).then_some(*address);
        prop_assert_eq!(list_addressed_servers(&build_image(&create_config(Variant::C), &shuffled), &key), [expected]);
    }
}

#[test]
fn the_published_rules_depend_on_the_order() {
    for variant in [Variant::C, Variant::S] {
        let keys = ["m", "f", "t", "c", "a", "x", "z", "b"].map(String::from);
        let mut trees: Vec<_> = collect_path_nodes(variant, &keys).into_iter().map(|node| vec![node]).collect();
        let published = Config { safeguards: Safeguards::NONE, ..create_config(variant) };
        let forwards = build_image(&published, &trees);
        trees.reverse();
        assert_ne!(forwards, build_image(&published, &trees), "{variant:?}");
    }
}
