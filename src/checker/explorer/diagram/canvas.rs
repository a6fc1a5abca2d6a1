//! An SVG fragment that grows downwards. All text passes through here, and is escaped.

use std::fmt::Write;

/// Fits beside the Explorer's list of steps on a screen of 1280 pixels.
pub const WIDTH: usize = 820;
pub const LINE_HEIGHT: usize = 15;
/// At 12 pixels, no common monospace font is wider than this many tenths of one.
const CHARACTER_WIDTH_TENTHS: usize = 73;
/// A longer text is truncated.
const MAX_LINES: usize = 6;

const STYLE: &str = "<style>\
    .rpstar text{font:12px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;fill:#1c2430;white-space:pre}\
    .rpstar .strong{font-weight:bold}.rpstar .faint{fill:#566274}.rpstar .broken{fill:#b3261e;font-weight:bold}\
    .rpstar path{fill:none;stroke:#1c2430}.rpstar .guide{stroke:#b9c2ce}.rpstar .fault{stroke:#b3261e;stroke-dasharray:4 2}\
    .rpstar .tile{fill:#eaf1fb;stroke:#4a6fa5}.rpstar .ghost{fill:#fff;stroke-dasharray:4 3}\
    .rpstar .changed{fill:#ffefb8}.rpstar .cycle{fill:#f1e6fb}</style>";

#[derive(Clone, Copy)]
pub enum TextStyle {
    Plain,
    Strong,
    Faint,
    Violation,
}

#[derive(Default)]
pub struct Canvas {
    pub width: usize,
    pub height: usize,
    body: String,
}

pub fn measure_text(text: &str) -> usize {
    textwrap::core::display_width(text) * CHARACTER_WIDTH_TENTHS / 10
}

pub fn wrap_text(text: &str, width: usize) -> Vec<String> {
    // XML cannot hold a control character, even escaped.
    let text: String = text.chars().map(|it| if it.is_control() { char::REPLACEMENT_CHARACTER } else { it }).collect();
    let mut lines = Vec::from_iter(
        textwrap::wrap(&text, (width * 10 / CHARACTER_WIDTH_TENTHS).max(1)).into_iter().map(String::from),
    );
    if lines.len() > MAX_LINES {
        lines.splice(MAX_LINES - 1.., ["…".to_owned()]);
    }
    lines
}

impl Canvas {
    /// Writes text that [`wrap_text`] fits within `width`, from `top` down, and returns where it ends.
    pub fn draw_text(&mut self, left: usize, top: usize, width: usize, text: &str, style: TextStyle) -> usize {
        let class = ["plain", "strong", "faint", "broken"][style as usize];
        wrap_text(text, width).iter().fold(top, |top, line| {
            let line = html_escape::encode_text(line);
            let baseline = top + LINE_HEIGHT - 3;
            let _ = writeln!(self.body, r#"<text x="{left}" y="{baseline}" class="{class}">{line}</text>"#);
            top + LINE_HEIGHT
        })
    }

    pub fn append_paragraph(&mut self, left: usize, width: usize, text: &str, style: TextStyle) {
        self.height = self.draw_text(left, self.height + 4, width, text, style);
    }

    pub fn draw_path(&mut self, class: &'static str, commands: std::fmt::Arguments) {
        let _ = writeln!(self.body, r#"<path class="{class}" d="{commands}"/>"#);
    }

    pub fn draw_rectangle(&mut self, classes: &[&'static str], [x, y, width, height]: [usize; 4]) {
        let class = classes.join(" ");
        let _ =
            writeln!(self.body, r#"<rect class="{class}" x="{x}" y="{y}" width="{width}" height="{height}" rx="3"/>"#);
    }

    pub fn append(&mut self, below: &Self) {
        let _ = writeln!(self.body, "<g transform=\"translate(0 {})\">\n{}</g>", self.height, below.body);
        self.width = self.width.max(below.width);
        self.height += below.height;
    }

    pub fn to_svg(&self) -> String {
        let width = self.width.max(WIDTH);
        let Self { height, body, .. } = self;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"rpstar\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\">{STYLE}\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>"
        )
    }
}
