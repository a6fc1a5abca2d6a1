//! The worked examples of the RP\* slides, and the costs that they claim.

use crate::support::{create_insert, create_range};
use rpstar_models::Cluster;
use rpstar_models::rp::{create_cluster, format};
use rpstar_properties::rp::File;
use rpstar_protocol::rp::{Client, Config, Content, Iam, Image, Level, Limits, PathNode, Rp, Variant};
use rpstar_protocol::{Operation, Outcome, Safeguards, ServerId};

const WORDS: &str = "the of and to a in that is i it for";
const BUCKETS: [&str; 4] = [
    "(−∞, for] {a=0 and=0 for=0}",
    "(for, in] {i=0 in=0}",
    "(in, of] {is=0 it=0 of=0}",
    "(of, +∞] {that=0 the=0 to=0}",
];

fn create_config(variant: Variant, safeguards: Safeguards) -> Config {
    Config { safeguards, ..Config::new(variant, 8, Limits::new(4, 4)) }
}

fn build_file(config: &Config, words: &str) -> Cluster<Rp> {
    let mut cluster = create_cluster(config);
    for word in words.split(' ') {
        assert_eq!(cluster.run_request(create_insert(word)).unwrap().outcome, Outcome::Done);
    }
    cluster
}

/// The nodes of a level, in order of key. An index entry shows the range of the node that it names,
/// since which spare becomes which node is not the slides' to say.
fn format_level(cluster: &Cluster<Rp>, level: u32) -> Vec<String> {
    let file = File::new(cluster.stores());
    let mut nodes: Vec<_> = file.nodes().map(|(_, node)| node).filter(|it| it.header.level == Level(level)).collect();
    nodes.sort_by_key(|node| &node.header.range);
    let entry = |entry: Iam| {
        assert_eq!(cluster.stores()[entry.address.index()].node().unwrap().header.range, entry.range);
        entry.range.high.to_string()
    };
    let shown = nodes.into_iter().map(|node| match &node.content {
        Content::Bucket(_) => format::format_node(node),
        Content::Index(listed) => {
            format!("{} {}", node.header.range, Vec::from_iter(listed.entries().map(entry)).join(" "))
        }
    });
    shown.collect()
}

#[test]
fn the_example_file_has_the_slides_buckets_in_every_variant() {
    for variant in [Variant::N, Variant::C, Variant::S] {
        for safeguards in [Safeguards::ALL, Safeguards::NONE] {
            assert_eq!(
                format_level(&build_file(&create_config(variant, safeguards), WORDS), 0),
                BUCKETS,
                "{variant:?}"
            );
        }
    }
}

#[test]
fn slide_26_has_one_index_node() {
    for safeguards in [Safeguards::ALL, Safeguards::NONE] {
        let file = build_file(&create_config(Variant::S, safeguards), WORDS);
        assert_eq!(format_level(&file, 1), ["(−∞, +∞] for in of +∞"]);
        assert!(format_level(&file, 2).is_empty());
    }
}

#[test]
fn slide_27_has_a_root_above_two_index_nodes() {
    for safeguards in [Safeguards::ALL, Safeguards::NONE] {
        let file = build_file(&create_config(Variant::S, safeguards), &format!("{WORDS} this these"));
        assert_eq!(format_level(&file, 0)[..3], BUCKETS[..3]);
        assert_eq!(format_level(&file, 0)[3..], ["(of, these] {that=0 the=0 these=0}", "(these, +∞] {this=0 to=0}"]);
        assert_eq!(format_level(&file, 1), ["(−∞, in] for in", "(in, +∞] of these +∞"]);
        assert_eq!(format_level(&file, 2), ["(−∞, +∞] in +∞"]);
    }
}

#[test]
fn slide_20s_iams_give_its_images() {
    let table = [
        (("*", 0, "for"), "0 for │ * +∞"),
        (("in", 2, "of"), "0 for │ * in │ 2 of │ * +∞"),
        (("of", 1, "*"), "0 for │ * in │ 2 of │ 1 +∞"),
        (("for", 3, "in"), "0 for │ 3 in │ 2 of │ 1 +∞"),
    ];
    for safeguards in [Safeguards::ALL, Safeguards::NONE] {
        let mut image = Image::new(&create_config(Variant::C, safeguards));
        assert_eq!(format::format_image(&image), "0 +∞");
        for ((low, address, high), expected) in table {
            let node = Iam::new(ServerId(address), create_range(low, high));
            image.adjust(&[PathNode { level: Level::BUCKET, node, entries: Vec::new() }]);
            assert_eq!(format::format_image(&image), expected);
        }
    }
}

#[test]
fn hardening_adds_no_message_to_a_request_without_faults() {
    // A new client's first get of a far key, then its second.
    for (variant, costs) in [(Variant::N, [2, 2]), (Variant::C, [3, 2]), (Variant::S, [4, 2])] {
        let config = create_config(variant, Safeguards::ALL);
        let mut file = build_file(&config, WORDS);
        file.replace_client(Client::new(Cluster::<Rp>::CLIENT, &config));
        let measured = costs.map(|_| {
            let before = file.messages_sent();
            assert_eq!(file.run_request(Operation::Get("to".into())).unwrap().outcome, Outcome::Found("0".into()));
            file.messages_sent() - before
        });
        assert_eq!(measured, costs, "{variant:?}");
    }
}
