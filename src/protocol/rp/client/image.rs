//! A client's cached map of the file.

use super::published_image::Table;
use super::row::Row;
use crate::rp::directory::Location;
use crate::rp::{Config, Directory, Iam, Level, PathNode, Query, Variant};
use crate::safeguard::Safeguard;
use crate::types::{Bound, Range, ServerId};
use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

/// A client's image of the file. RP\*N's stays empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    variant: Variant,
    representation: Representation,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Representation {
    Merged(BTreeMap<Level, Directory>),
    Published(Table),
}

impl Image {
    /// The image of a new client: bucket 0 holds every key.
    pub fn new(config: &Config) -> Self {
        let merges = match config.variant {
            Variant::N => true,
            Variant::C => config.has(Safeguard::MergeIams),
            Variant::S => config.has(Safeguard::MergeIaTrees),
        };
        let representation =
            if merges { Representation::Merged(BTreeMap::new()) } else { Representation::Published(Table::new()) };
        let mut image = Self { variant: config.variant, representation };
        image.learn(Iam::new(ServerId(0), Range::ALL));
        image
    }

    pub(super) fn learn(&mut self, bucket: Iam) {
        self.adjust(&[PathNode { level: Level::BUCKET, node: bucket, entries: Vec::new() }]);
    }

    /// Applies the IAMs of a reply.
    pub fn adjust(&mut self, path: &[PathNode]) {
        match (self.variant, &mut self.representation) {
            (Variant::N, _) => {}
            (_, Representation::Merged(levels)) => {
                for PathNode { level, node, entries } in path {
                    levels.entry(*level).or_default().merge(node);
                    entries.iter().for_each(|entry| levels.entry(level.below()).or_default().merge(entry));
                }
            }
            (Variant::C, Representation::Published(table)) => {
                path.iter().for_each(|bucket| table.apply_iam(&bucket.node))
            }
            (Variant::S, Representation::Published(table)) => table.apply_ia_tree(path),
        }
    }

    /// Calls `visit` with each part of `query` and its destination. RP\*S always has one.
    pub fn address(&self, query: Query, visit: &mut dyn FnMut(Query, Option<ServerId>)) {
        let fallback = (self.variant == Variant::S).then_some(ServerId(0));
        match &self.representation {
            Representation::Merged(levels) => self.address_from(levels.values(), query, None, visit),
            Representation::Published(table) => {
                table.address(&query, &mut |part, server| visit(part, server.or(fallback)))
            }
        }
    }

    /// What falls in a gap goes to the lowest index node that covers it, or else to the bucket on
    /// its left.
    fn address_from<'a>(
        &self,
        mut levels: impl Iterator<Item = &'a Directory> + Clone,
        query: Query,
        neighbour: Option<ServerId>,
        visit: &mut dyn FnMut(Query, Option<ServerId>),
    ) {
        let Some(level) = levels.next() else { return visit(query, neighbour.filter(|_| self.variant == Variant::S)) };
        level.locate(query, &mut |part, location| match location {
            Location::Listed(server) => visit(part, Some(server)),
            Location::After(left) => self.address_from(levels.clone(), part, neighbour.or(left), visit),
        });
    }

    /// The entries of each level from the buckets up, with their versions. The published image has none.
    pub fn list_levels(&self) -> Vec<Vec<Iam>> {
        match &self.representation {
            Representation::Merged(levels) => levels.values().map(|level| level.entries().collect()).collect(),
            Representation::Published(_) => Vec::new(),
        }
    }

    /// The image as the slides write it: one table, or one for each level from the buckets up.
    pub fn tables(&self) -> Vec<Vec<Row>> {
        match &self.representation {
            Representation::Merged(levels) => levels.values().map(build_rows).collect(),
            Representation::Published(table) => vec![table.rows().cloned().collect()],
        }
    }
}

fn build_rows(directory: &Directory) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    let pad = |rows: &mut Vec<Row>, high: Bound| {
        if *rows.last().map_or(&Bound::Bottom, |row| &row.high) < high {
            rows.push(Row { high, address: None });
        }
    };
    for Iam { address, range, .. } in directory.entries() {
        pad(&mut rows, range.low);
        rows.push(Row { high: range.high, address: Some(address) });
    }
    pad(&mut rows, Bound::Top);
    rows
}
