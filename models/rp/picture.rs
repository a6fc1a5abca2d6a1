//! Draws a file: its buckets along the key axis, under their index, above the clients' images.

use super::format;
use rpstar_checker::{Picture, Tile};
use rpstar_properties::rp::File;
use rpstar_protocol::rp::{Client, Content, Level};
use rpstar_protocol::{Bound, Range, ServerId};
use std::collections::BTreeSet;

pub fn draw_file(file: &File, clients: &[&Client]) -> Picture {
    let top = file.nodes().map(|(_, node)| node.header.level.above()).max().unwrap_or(Level::BUCKET);
    let get_band = |level: Level| top.0.saturating_sub(level.0) as usize;
    let format_title =
        |id: ServerId| format!("{} {id}", format::get_role(file.nodes().find(|it| it.0 == id).map(|it| it.1)));
    let mut tiles: Vec<(Range, Tile)> = Vec::new();
    for (id, node) in file.nodes() {
        let children = match &node.content {
            Content::Index(entries) => entries.entries().map(|entry| format_title(entry.address)).collect(),
            Content::Bucket(_) => Vec::new(),
        };
        let mut lines = vec![format::format_node(node)];
        lines.extend(node.registering.then(|| "registration not acknowledged".to_owned()));
        tiles.push((
            node.header.range.clone(),
            Tile { title: format_title(id), lines, band: get_band(node.header.level), children, ..Tile::default() },
        ));
    }
    for (id, outbox) in file.list_stores().filter_map(|(id, store)| Some((id, store.outbox()?))) {
        let title = format!("hand-over {id} → {}", outbox.to);
        let lines = vec![format::format_items(&outbox.items)];
        let tile = Tile { title, lines, band: get_band(outbox.header().level), is_ghost: true, ..Tile::default() };
        tiles.push((outbox.header().range.clone(), tile));
    }
    for (index, client) in clients.iter().enumerate() {
        let mut low = Bound::Bottom;
        for row in client.image().tables().into_iter().next().into_iter().flatten() {
            let range = Range { low: std::mem::replace(&mut low, row.high.clone()), high: row.high };
            let title = format!("client {index} asks {}", row.address.map_or("*".to_owned(), |it| it.to_string()));
            let tile = Tile { title, band: get_band(Level::BUCKET) + 1, is_ghost: true, ..Tile::default() };
            tiles.push((range, tile));
        }
    }
    let bounds: BTreeSet<Bound> = tiles.iter().flat_map(|(range, _)| [range.low.clone(), range.high.clone()]).collect();
    let get_column = |bound: &Bound| bounds.range(..bound).count();
    let position_tile =
        |(range, tile): (Range, Tile)| Tile { columns: get_column(&range.low)..get_column(&range.high), ..tile };
    Picture {
        tiles: tiles.into_iter().map(position_tile).collect(),
        axis: bounds.iter().map(Bound::to_string).collect(),
    }
}
