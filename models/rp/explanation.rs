//! Explains the violations of RP\*'s own properties.

use super::format;
use crate::family::ViolationContext;
use crate::names::join_strings;
use rpstar_properties::rp::{File, belongs_under};
use rpstar_properties::{Event, Property};
use rpstar_protocol::rp::{Content, Iam, Level, Node, Rp, Server};
use rpstar_protocol::{Bound, Key, Range, ServerId};

fn format_name(id: ServerId, node: &Node) -> String {
    format!("{} {id}", format::get_role(Some(node)))
}

/// What the buckets and hand-overs that own `key` store for it.
pub fn format_key_state(servers: &[Option<&Server>], key: &Key) -> String {
    let file = File::new(servers.iter().flatten().map(|server| server.store()));
    let owners = Vec::from_iter(file.list_values(key).into_iter().map(|(id, value)| match value {
        Some(value) => format!("bucket {id} stores {key} = {value}"),
        None => format!("bucket {id}, which owns {key}, has no record of it"),
    }));
    if owners.is_empty() { format!("no bucket owns {key}") } else { owners.join(", and ") }
}

pub fn explain_violation(context: &ViolationContext<Rp>) -> Option<String> {
    let file = File::new(context.list_stores());
    let reason = match context.property {
        Property::OneOwner => find_tiling_error(&file, Level::BUCKET)?,
        Property::RecordsInRange => find_misplaced_record(&file)?,
        Property::IndexCovers => find_index_error(&file)?,
        Property::ImageNamesHolders => find_wrong_image_entry(context)?,
        Property::CommandsTruthful => match file.find_misreported_removal(context.config) {
            Some(id) => format!("`remove-node` is wrong about whether server {id} has retired"),
            None => {
                let id = file.find_wrong_refusal(context.config)?;
                format!("`remove-node` is wrong about whether another server has room for the node of server {id}")
            }
        },
        Property::SplitsEnd => return find_unfinished_split(context, &file),
        Property::ServersReclaimed => return find_unreclaimed_server(&file),
        Property::ImageNeverRegresses => explain_regression(context),
        Property::RoutesBounded => {
            format!(
                "a request has been forwarded {} times among {} servers without reaching its bucket",
                context.config.hop_limit(),
                context.config.servers
            )
        }
        Property::NodesRegistered => {
            let (id, node) = file.nodes().find(|(_, node)| node.registering)?;
            let name = format_name(id, node);
            return Some(format!("the index never acknowledges the registration of {name} for {}", node.header.range));
        }
        _ => return None,
    };
    Some(format!("{} {reason}", context.format_time()))
}

/// The first empty range, overlap or gap among the nodes of `level`.
fn find_tiling_error(file: &File, level: Level) -> Option<String> {
    let role = if level == Level::BUCKET { "bucket" } else { "index node" };
    let mut owners = file.list_ranges(level);
    owners.sort_by_key(|&(id, range)| (range, id));
    let mut previous: Option<(ServerId, &Range)> = None;
    for (id, range) in owners {
        let covered = previous.map_or(&Bound::Bottom, |(_, range)| &range.high);
        match previous {
            _ if range.is_empty() => return Some(format!("{role} {id} has the empty range {range}")),
            Some((other_id, other)) if range.low < other.high => {
                let overlap = Range::new(&range.low, (&range.high).min(&other.high));
                return Some(format!("{role} {other_id} {other} and {role} {id} {range} both own {overlap}"));
            }
            _ if range.low > *covered => return Some(format!("no {role} owns {}", Range::new(covered, &range.low))),
            _ => previous = Some((id, range)),
        }
    }
    let covered = previous.map_or(&Bound::Bottom, |(_, range)| &range.high);
    (*covered != Bound::Top).then(|| format!("no {role} owns {}", Range::new(covered, &Bound::Top)))
}

fn find_misplaced_record(file: &File) -> Option<String> {
    file.nodes().find_map(|(id, node)| {
        let Content::Bucket(bucket) = &node.content else { return None };
        let (key, value) = bucket.records().iter().find(|(key, _)| !node.header.range.contains(key))?;
        Some(format!("bucket {id} stores {key} = {value}, outside its range {}", node.header.range))
    })
}

fn find_index_error(file: &File) -> Option<String> {
    let matches_node = |entry: &Iam, id: ServerId, range: &Range| {
        entry.address == id && entry.range.low == range.low && entry.range.high >= range.high
    };
    let levels = std::iter::successors(Some(Level::BUCKET), |level| Some(level.above()));
    levels.take_while(|level| !file.list_ranges(level.above()).is_empty()).find_map(|level| {
        let children = file.list_ranges(level);
        let parents = file.nodes().filter(|(_, node)| node.header.level == level.above());
        let entries = Vec::from_iter(parents.flat_map(|(id, node)| match &node.content {
            Content::Index(index) => index.entries().map(|entry| (id, node, entry)).collect(),
            Content::Bucket(_) => Vec::new(),
        }));
        let find_wrong_entry = || {
            entries.iter().find_map(|(id, node, entry @ Iam { address, range, .. })| {
                let listing = format!("index node {id} {} lists server {address} for {range}", node.header.range);
                match children.iter().find(|(child, _)| child == address) {
                    _ if !belongs_under(entry, &node.header.range) => Some(format!("{listing}, outside its own range")),
                    _ if file.is_being_replaced(entry, level, &node.header.range) => None,
                    Some((child, actual)) if matches_node(entry, *child, actual) => None,
                    Some((_, actual)) => Some(format!("{listing}, but that server owns {actual}")),
                    None => Some(format!("{listing}, but that server is no node of the level below")),
                }
            })
        };
        let find_unlisted_node = || {
            let mut registered = file.nodes().filter(|(_, node)| node.header.level == level && !node.registering);
            let (id, node) = registered
                .find(|(id, node)| !entries.iter().any(|(.., entry)| matches_node(entry, *id, &node.header.range)))?;
            Some(format!("no index node lists {} {}", format_name(id, node), node.header.range))
        };
        find_tiling_error(file, level.above()).or_else(find_wrong_entry).or_else(find_unlisted_node)
    })
}

/// An entry that the last step added to an image, for keys that the named server does not own.
fn find_wrong_image_entry(context: &ViolationContext<Rp>) -> Option<String> {
    let events = context.events.iter().filter(|(step, _)| *step == context.step);
    let mut entries =
        events.filter_map(|(_, it)| if let Event::ImageEntryAdded(entry) = it { Some(entry) } else { None });
    entries.find_map(|Iam { address, range, .. }| {
        let actual = match context.servers.get(address.index()).copied().flatten().and_then(|it| it.store().node()) {
            Some(node) if node.header.range.low <= range.low => return None,
            Some(node) => format!("has never owned a key in {}", Range::new(&range.low, &node.header.range.low)),
            None => "is a spare".to_owned(),
        };
        Some(format!("a client's image names server {address} for {range}, but that server {actual}"))
    })
}

fn explain_regression(context: &ViolationContext<Rp>) -> String {
    let events = context.events.iter().filter(|(step, _)| *step == context.step);
    let entries = Vec::from_iter(events.filter_map(|(_, event)| match event {
        Event::ImageEntryAdded(Iam { address, range, .. }) => Some(format!("server {address} for {range}")),
        _ => None,
    }));
    match entries.is_empty() {
        true => "a reply leaves a client's image with a repeated bound, or without +∞".to_owned(),
        false => format!(
            "a reply makes a client's image name {}, which contradicts its newer entries",
            entries.join(" and ")
        ),
    }
}

fn find_unfinished_split(context: &ViolationContext<Rp>, file: &File) -> Option<String> {
    let has_spare = file.has_spare();
    let reasons = file.list_stores().filter_map(|(id, store)| {
        let name = format!("{} {id}", format::get_role(store.node()));
        match (store.reservation(), store.outbox()) {
            (Some(reservation), _) => {
                Some(format!("{name} stays reserved for a hand-over of server {}", reservation.source))
            }
            (_, Some(outbox)) => {
                Some(format!("{name} never finishes handing {} to server {}", outbox.header().range, outbox.to))
            }
            (None, None) => (has_spare && store.node()?.is_overfull(&context.config.limits))
                .then(|| format!("{name} stays overfull, although a spare is free")),
        }
    });
    Some(join_strings(reasons.take(3), ", and ")).filter(|text| !text.is_empty())
}

fn find_unreclaimed_server(file: &File) -> Option<String> {
    let id = file.find_unreclaimed_server()?;
    let (_, store) = file.list_stores().nth(id.index())?;
    Some(match store.node().filter(|_| !store.is_leaving) {
        Some(node) => format!("{} {} stays empty, and never merges", format_name(id, node), node.header.range),
        None => format!("server {id} is leaving, but never becomes a free spare"),
    })
}
