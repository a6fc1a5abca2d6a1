//! The steps of a run, a row each: an arrow between the actors' lifelines, and its description.

use super::canvas::{Canvas, LINE_HEIGHT, TextStyle, WIDTH, measure_text, wrap_text};
use crate::space::prepared::StepEndpoints;

const LIFELINE_SPACING: usize = 48;
const STEP_NUMBER_WIDTH: usize = 34;
const MIN_TEXT_WIDTH: usize = 360;

pub struct Row {
    pub step: Option<StepEndpoints>,
    pub text: String,
    pub results: Vec<String>,
}

fn get_lifeline_x(actor: usize) -> usize {
    4 + LIFELINE_SPACING / 2 + actor * LIFELINE_SPACING
}

/// The steps in `cycle` repeat.
pub fn draw_sequence(actors: &[String], rows: &[Row], cycle: std::ops::Range<usize>) -> Canvas {
    let left = 8 + actors.len() * LIFELINE_SPACING + STEP_NUMBER_WIDTH;
    let mut canvas = Canvas::default();
    canvas.width = WIDTH.max(left + MIN_TEXT_WIDTH);
    let width = canvas.width - left - 8;
    draw_names(&mut canvas, actors);
    for (index, row) in rows.iter().enumerate() {
        let heading =
            (cycle.start == index && !cycle.is_empty()).then_some(("↻ From here on, for ever:", 0, TextStyle::Strong));
        let results = row.results.iter().map(|result| (&result[..], LINE_HEIGHT, TextStyle::Faint));
        let texts: Vec<_> = heading.into_iter().chain([(&row.text[..], 0, TextStyle::Plain)]).chain(results).collect();
        let height = texts.iter().map(|(text, indent, _)| wrap_text(text, width - indent).len()).sum::<usize>()
            * LINE_HEIGHT
            + 3;
        let top = canvas.height;
        let highlight =
            if index + 1 == rows.len() { Some("changed") } else { cycle.contains(&index).then_some("cycle") };
        highlight
            .into_iter()
            .for_each(|highlight| canvas.draw_rectangle(&[highlight], [2, top, canvas.width - 4, height]));
        (0..actors.len())
            .for_each(|actor| canvas.draw_path("guide", format_args!("M{} {top}v{height}", get_lifeline_x(actor))));
        let line = top + 1 + if heading.is_some() { LINE_HEIGHT } else { 0 };
        row.step.into_iter().for_each(|step| draw_step(&mut canvas, step, actors.len(), line + LINE_HEIGHT / 2 + 1));
        canvas.draw_text(
            left - STEP_NUMBER_WIDTH,
            line,
            STEP_NUMBER_WIDTH,
            &format!("{:>3}.", index + 1),
            TextStyle::Faint,
        );
        texts.iter().fold(top + 1, |top, &(text, indent, style)| {
            canvas.draw_text(left + indent, top, width - indent, text, style)
        });
        canvas.height += height;
    }
    if !rows.is_empty() {
        draw_names(&mut canvas, actors);
    }
    canvas
}

/// Draws the first and last word of each name, on two lines.
fn draw_names(canvas: &mut Canvas, actors: &[String]) {
    for (actor, name) in actors.iter().enumerate() {
        let words = [name.split(' ').next(), name.split(' ').skip(1).last()];
        for (line, word) in words.into_iter().flatten().enumerate() {
            let word = String::from_iter(word.chars().take(6));
            let left = get_lifeline_x(actor).saturating_sub(measure_text(&word) / 2);
            canvas.draw_text(left, canvas.height + line * LINE_HEIGHT, 2 * LIFELINE_SPACING, &word, TextStyle::Strong);
        }
    }
    canvas.height += if actors.is_empty() { 0 } else { 2 * LINE_HEIGHT + 3 };
}

fn draw_step(canvas: &mut Canvas, step: StepEndpoints, actors: usize, y: usize) {
    let class = if step.is_fault { "fault" } else { "step" };
    // A message to an actor that does not exist is drawn past the last lifeline.
    let [from, to] = [step.from, step.at].map(|id| id.map(|id| get_lifeline_x(usize::from(id).min(actors))));
    match (from, to) {
        (Some(from), Some(to)) if from != to => {
            let (end, arrowhead_offset) =
                if step.is_lost { ((from + 3 * to) / 4, 0) } else { (to, if from < to { -6 } else { 6 }) };
            canvas.draw_path(class, format_args!("M{from} {y}H{end}"));
            if step.is_lost {
                canvas.draw_path("step", format_args!("M{end} {y}m-4 -4l8 8m0 -8l-8 8"));
            } else {
                canvas.draw_path(
                    "step",
                    format_args!("M{end} {y}m{arrowhead_offset} -4l{} 4l{arrowhead_offset} 4", -arrowhead_offset),
                );
            }
        }
        (_, Some(x)) => canvas.draw_path(class, format_args!("M{x} {y}m-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0")),
        (_, None) => canvas.draw_path("fault", format_args!("M8 {y}H{}", actors * LIFELINE_SPACING)),
    }
}
