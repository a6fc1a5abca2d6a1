//! Draws a run: the properties that it violates, a picture of its last state, and the sequence of its steps.

mod canvas;
mod picture;
mod sequence;

pub use picture::{Picture, Tile};

use crate::property::claim::Kind;
use crate::report::Tail;
use crate::space::prepared::Searchable;
use crate::trace::inspector::{Inspector, Run};
use canvas::{Canvas, TextStyle, WIDTH};
use sequence::Row;
use stateright::Model;
use stateright::actor::Id;
use std::fmt::Debug;
use std::ops::Range;

/// Formats the states and actions of a model. Every string that it returns is escaped, never interpreted as markup.
pub trait Presenter<M: Model>: Send + Sync + 'static {
    /// The title of the page or diagram.
    fn title(&self) -> String;

    /// A step, in a line.
    fn action(&self, before: &M::State, action: &M::Action) -> String;

    /// A state, in a few lines.
    fn state(&self, state: &M::State) -> String;

    /// The effects of a step, one on each line.
    fn results(&self, _before: &M::State, _action: &M::Action, _after: &M::State) -> Vec<String> {
        Vec::new()
    }

    /// An actor's name.
    fn actor(&self, _state: &M::State, id: Id) -> String {
        format!("actor {}", usize::from(id))
    }

    /// A picture of a state.
    fn picture(&self, _state: &M::State) -> Picture {
        Picture::default()
    }

    /// The statement of a property, in a sentence.
    fn statement(&self, _property: &str) -> Option<&str> {
        None
    }

    /// Why `run`, continued as `tail`, violates `property`, in a sentence.
    fn explain(&self, _run: &Run<M>, _tail: Tail, _property: &str) -> Option<String> {
        None
    }
}

/// Formats any model with `Debug`.
pub struct AsDebug;

impl<M: Model<State: Debug, Action: Debug>> Presenter<M> for AsDebug {
    fn title(&self) -> String {
        std::any::type_name::<M>().to_owned()
    }

    fn action(&self, _: &M::State, action: &M::Action) -> String {
        format!("{action:?}")
    }

    fn state(&self, state: &M::State) -> String {
        format!("{state:#?}")
    }
}

/// The SVG diagram of a run.
pub struct Diagram {
    verdict: Canvas,
    picture: Canvas,
    sequence: Canvas,
}

impl Diagram {
    /// Draws a run that continues as `tail` says. A cycle that it has not finished is marked so far.
    pub fn of<M: Searchable>(inspector: &Inspector<M>, presenter: &dyn Presenter<M>, run: &Run<M>, tail: Tail) -> Self {
        let cycle = if let Tail::Cycle { start } = tail { Some(start..run.actions.len()) } else { None };
        Self::draw(inspector, presenter, run, cycle, draw_verdict(inspector, presenter, run, tail))
    }

    /// Draws a run in which the steps in `cycle` can repeat. The run may end before the cycle does, or continue after
    /// it. Without a cycle, the inspector determines whether the run has reached a dead end.
    pub(super) fn with_cycle<M: Searchable>(
        inspector: &Inspector<M>,
        presenter: &dyn Presenter<M>,
        run: &Run<M>,
        cycle: Option<Range<usize>>,
    ) -> Self {
        let mut verdict = Canvas::default();
        if let Some(Range { start, end }) = cycle.clone().filter(|cycle| cycle.end <= run.actions.len())
            && let Some(lasso) = inspector.replay(&run.indices[..=end])
        {
            verdict = draw_verdict(inspector, presenter, &lasso, Tail::Cycle { start });
        }
        let is_violated = |names: Vec<_>| !names.is_empty();
        let is_past_cycle = cycle.as_ref().is_some_and(|cycle| cycle.end < run.actions.len());
        if verdict.height == 0
            || is_past_cycle && inspector.find_violated_properties(run, Tail::DeadEnd).is_ok_and(is_violated)
        {
            verdict.append(&draw_verdict(inspector, presenter, run, Tail::DeadEnd));
        }
        Self::draw(inspector, presenter, run, cycle, verdict)
    }

    fn draw<M: Searchable>(
        inspector: &Inspector<M>,
        presenter: &dyn Presenter<M>,
        run: &Run<M>,
        cycle: Option<Range<usize>>,
        verdict: Canvas,
    ) -> Self {
        let build_row = |(action, states): (&M::Action, &[M::State])| Row {
            step: inspector.endpoints.map(|endpoints| (endpoints.of_step)(&inspector.model, action)),
            text: presenter.action(&states[0], action),
            results: presenter.results(&states[0], action, &states[1]),
        };
        let rows = Vec::from_iter(run.actions.iter().zip(run.states.windows(2)).map(build_row));
        let actors = 0..inspector.endpoints.map_or(0, |endpoints| (endpoints.count)(&inspector.model));
        let names = Vec::from_iter(actors.map(|actor| presenter.actor(run.last(), Id::from(actor))));
        let previous_picture = presenter.picture(&run.states[run.actions.len().saturating_sub(1)]);
        Self {
            verdict,
            picture: presenter.picture(run.last()).draw(&previous_picture),
            sequence: sequence::draw_sequence(&names, &rows, cycle.unwrap_or_default()),
        }
    }

    /// A standalone SVG file.
    pub fn to_svg(&self, title: &str) -> String {
        let mut document = Canvas::default();
        document.append_paragraph(8, WIDTH - 16, title, TextStyle::Strong);
        [&self.verdict, &self.picture, &self.sequence].into_iter().for_each(|part| document.append(part));
        document.to_svg() + "\n"
    }

    /// The sequence scrolls by itself, so that the picture and the last step are seen together.
    pub(crate) fn to_html(&self) -> String {
        let [verdict, picture, sequence] = [&self.verdict, &self.picture, &self.sequence].map(Canvas::to_svg);
        format!(
            r#"<div id="verdict">{verdict}</div><div id="picture">{picture}</div><div id="sequence">{sequence}</div>"#
        )
    }
}

fn draw_verdict<M: Searchable>(
    inspector: &Inspector<M>,
    presenter: &dyn Presenter<M>,
    run: &Run<M>,
    tail: Tail,
) -> Canvas {
    let mut lines = Vec::new();
    match inspector
        .list_false_conditions(run.last())
        .and_then(|false_conditions| Ok((false_conditions, inspector.find_violated_properties(run, tail)?)))
    {
        Err(cause) => lines.push(cause.to_string()),
        Ok((false_conditions, violated)) => {
            for claim in inspector.claims.iter().filter(|claim| violated.contains(&claim.name)) {
                let subject = match (claim.kind(), tail) {
                    (Kind::Safety, _) if false_conditions.contains(&claim.name) => "This state violates".to_owned(),
                    (Kind::Safety, _) => "An earlier state violates".to_owned(),
                    (_, Tail::Cycle { start }) => {
                        format!("Steps {} to {} repeat for ever, which violates", start + 1, run.actions.len())
                    }
                    _ => "Nothing more has to happen, which violates".to_owned(),
                };
                let statement = presenter.statement(claim.name).map(|it| format!(": {it}")).unwrap_or_default();
                lines.push(format!("{subject} {}{statement}", claim.name));
                lines.extend(presenter.explain(run, tail, claim.name));
            }
        }
    }
    let mut canvas = Canvas::default();
    lines.iter().for_each(|line| canvas.append_paragraph(8, WIDTH - 16, line, TextStyle::Violation));
    if lines.is_empty() {
        canvas.append_paragraph(8, WIDTH - 16, "No property is violated so far.", TextStyle::Faint);
    }
    canvas.height += 6;
    canvas
}
