//! A state, as boxes along an axis.

use super::canvas::{Canvas, LINE_HEIGHT, TextStyle, WIDTH, measure_text, wrap_text};
use std::collections::BTreeMap;
use std::ops::Range;

const MARGIN: usize = 8;
const PADDING: usize = 4;
const MIN_COLUMN_WIDTH: usize = 90;
/// Leaves room for the lines from a box to its children.
const BAND_SPACING: usize = 14;

/// A picture of a state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Picture {
    /// The boxes.
    pub tiles: Vec<Tile>,
    /// The labels of the columns' edges, if they have any.
    pub axis: Vec<String>,
}

/// A box in a picture.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tile {
    /// Its heading.
    pub title: String,
    /// Its content.
    pub lines: Vec<String>,
    /// Bands are drawn from the lowest number down. Boxes that overlap in one are stacked.
    pub band: usize,
    /// The columns that it spans.
    pub columns: Range<usize>,
    /// It is drawn dashed.
    pub is_ghost: bool,
    /// The titles of the boxes that it points to.
    pub children: Vec<String>,
}

impl Picture {
    /// Marks the boxes that are not in the picture `before`.
    pub(super) fn draw(&self, before: &Self) -> Canvas {
        let mut canvas = Canvas::default();
        let Some(columns) = self.tiles.iter().map(|tile| tile.columns.end.max(1)).max() else { return canvas };
        let column = ((WIDTH - 2 * MARGIN) / columns).max(MIN_COLUMN_WIDTH);
        canvas.width = columns * column + 2 * MARGIN;
        let width = |tile: &Tile| tile.columns.len().max(1) * column - PADDING;
        let texts = |tile: &'_ Tile| Vec::from_iter([&tile.title].into_iter().chain(&tile.lines).cloned());
        let height = |tile| {
            texts(tile).iter().map(|it| wrap_text(it, width(tile) - 2 * PADDING).len()).sum::<usize>() * LINE_HEIGHT
                + PADDING
        };

        let mut boxes = Vec::new();
        for (band, rows) in self.arrange_rows() {
            canvas.height += if boxes.is_empty() || band == 0 { 0 } else { BAND_SPACING - PADDING };
            for row in rows {
                let tallest = row.iter().map(|tile| height(tile)).max().unwrap_or(0);
                let get_bounds = |tile: &Tile| {
                    [MARGIN + tile.columns.start * column + PADDING / 2, canvas.height, width(tile), tallest]
                };
                boxes.extend(row.into_iter().map(|tile| (tile, get_bounds(tile))));
                canvas.height += tallest + PADDING;
            }
        }
        for &(parent, [left, top, width, height]) in &boxes {
            for (_, [x, y, child_width, _]) in boxes.iter().filter(|(child, _)| parent.children.contains(&child.title))
            {
                let middle = x + child_width / 2;
                let from = middle.clamp(left + PADDING, left + width - PADDING);
                canvas.draw_path("link", format_args!("M{from} {}L{middle} {y}", top + height));
            }
        }
        for &(tile, bounds @ [left, top, width, _]) in &boxes {
            let is_unchanged = before.tiles.iter().any(|old| (&old.title, &old.lines) == (&tile.title, &tile.lines));
            let marks = [Some("tile"), tile.is_ghost.then_some("ghost"), (!is_unchanged).then_some("changed")];
            canvas.draw_rectangle(&Vec::from_iter(marks.into_iter().flatten()), bounds);
            let mut top = top + PADDING / 2;
            for (index, text) in texts(tile).iter().enumerate() {
                let style = if index == 0 { TextStyle::Strong } else { TextStyle::Plain };
                top = canvas.draw_text(left + PADDING, top, width - 2 * PADDING, text, style);
            }
        }
        self.draw_axis(&mut canvas, column);
        canvas.height += PADDING;
        canvas
    }

    fn arrange_rows(&self) -> BTreeMap<usize, Vec<Vec<&Tile>>> {
        let mut bands: BTreeMap<usize, Vec<Vec<&Tile>>> = BTreeMap::new();
        for tile in &self.tiles {
            let rows = bands.entry(tile.band).or_default();
            let end = |tile: &Tile| tile.columns.end.max(tile.columns.start + 1);
            let is_disjoint = |other: &&Tile| end(other) <= tile.columns.start || end(tile) <= other.columns.start;
            match rows.iter_mut().find(|row| row.iter().all(is_disjoint)) {
                Some(row) => row.push(tile),
                None => rows.push(vec![tile]),
            }
        }
        bands
    }

    fn draw_axis(&self, canvas: &mut Canvas, column: usize) {
        let top = canvas.height + PADDING;
        let right = canvas.width - MARGIN;
        for (edge, label) in self.axis.iter().enumerate() {
            let x = MARGIN + edge * column;
            let width = measure_text(label).min(column - MARGIN);
            canvas.draw_path("axis", format_args!("M{x} {}v6m0 -3H{}", top - 3, right.min(x + column)));
            let left = x.saturating_sub(width / 2).clamp(MARGIN, right - width);
            canvas.height =
                canvas.height.max(canvas.draw_text(left, top + 3, column - MARGIN, label, TextStyle::Faint));
        }
    }
}
