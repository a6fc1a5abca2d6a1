//! Errors in a scenario file, with their source positions.

use crate::names::escape_text;
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use rpstar_properties::Property;
use rpstar_protocol::Range;
use std::error::Error;
use std::fmt;
use toml::Spanned;

type Span = std::ops::Range<usize>;

/// The errors that a scenario of any family can have. A family defines its own for the rest.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum CommonError {
    #[error("cannot read it: {0}")]
    Unreadable(std::io::Error),
    #[error("{}", escape_text(.0))]
    Toml(String),
    #[error("`{0}` is missing")]
    MissingKey(&'static str),
    #[error("`{key}` must be from {min} to {max}, but is {value}")]
    OutOfRange { key: &'static str, value: i64, min: usize, max: usize },
    #[error("a scenario has at most {limit} {items}")]
    TooMany { items: &'static str, limit: usize },
    #[error("`{key}` is only for {protocol}")]
    WrongProtocol { key: &'static str, protocol: &'static str },
    #[error("the unreliable network injects these faults without limit, so it takes no budget of `{0}`")]
    RedundantBudget(&'static str),
    #[error("invalid syntax: expected `{0}`")]
    Syntax(&'static str),
    #[error("`=>` needs a space before it, to separate it from the request")]
    AttachedArrow,
    /// A script has a batch that is longer than this family's.
    #[error("too many requests begin with `&`: a client of {0} sends at most {1} at once")]
    BatchTooLong(&'static str, usize),
    #[error("a key must be one word, with no whitespace")]
    InvalidKey,
    #[error("the range {0} is empty: its upper bound must be above its lower bound")]
    EmptyRange(Range),
    #[error("`clients` has no request, so there is nothing to check")]
    NoRequests,
    #[error("`{key}` requires {requirement}")]
    Requires { key: &'static str, requirement: &'static str },
    #[error("`{}` is not a reachability property", .0.name())]
    NotReachability(Property),
    #[error("`{}` does not apply to this scenario", .0.name())]
    Inapplicable(Property),
}

/// An error, and the byte span of the scenario file that causes it.
#[derive(Debug)]
pub struct ScenarioDiagnostic {
    error: Box<dyn Error + Send + Sync>,
    span: Option<Span>,
}

impl ScenarioDiagnostic {
    /// An error in `span`, or in the file as a whole.
    pub fn new(error: impl Into<Box<dyn Error + Send + Sync>>, span: Option<Span>) -> Self {
        Self { error: error.into(), span }
    }

    /// An error in `value`.
    pub fn at<T>(error: impl Into<Box<dyn Error + Send + Sync>>, value: &Spanned<T>) -> Self {
        Self::new(error, Some(value.span()))
    }
}

/// A position in a file, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePosition {
    /// The line.
    pub line: usize,
    /// The character in that line.
    pub column: usize,
    /// The line, with the span underlined.
    excerpt: String,
}

impl SourcePosition {
    fn new(source: &str, span: Span) -> Option<Self> {
        let (preceding, remainder) = source.split_at_checked(span.start)?;
        let line = preceding.matches('\n').count() + 1;
        let prefix = preceding.rsplit('\n').next()?.trim_start_matches('\u{feff}');
        let remainder = remainder.lines().next().unwrap_or_default();
        let (spanned, suffix) = remainder.split_at_checked(span.len()).unwrap_or((remainder, ""));
        let parts = [prefix, spanned, suffix].map(|part| escape_text(&part.replace('\t', " ")));
        let annotation = AnnotationKind::Primary.span(parts[0].len()..parts[0].len() + parts[1].len());
        let snippet = Snippet::source(parts.concat()).line_start(line).annotation(annotation);
        let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        Some(Self { line, column: prefix.chars().count() + 1, excerpt })
    }
}

/// An invalid scenario.
#[derive(Debug)]
pub struct ScenarioError {
    origin: String,
    error: Box<dyn Error + Send + Sync>,
    position: Option<SourcePosition>,
}

impl ScenarioError {
    pub(crate) fn new(origin: &str, source: &str, ScenarioDiagnostic { error, span }: ScenarioDiagnostic) -> Self {
        Self { origin: escape_text(origin), error, position: span.and_then(|span| SourcePosition::new(source, span)) }
    }

    /// The position of the error, unless it concerns the whole file.
    pub fn position(&self) -> Option<&SourcePosition> {
        self.position.as_ref()
    }
}

impl fmt::Display for ScenarioError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { origin, error, position } = self;
        match position {
            Some(SourcePosition { line, column, excerpt }) => write!(f, "{origin}:{line}:{column}: {error}\n{excerpt}"),
            None => write!(f, "{origin}: {error}"),
        }
    }
}

impl Error for ScenarioError {}
