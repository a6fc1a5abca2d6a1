//! Why `load` stopped.

use crate::error::Error;
use crate::exit::Exit;
use rpstar_models::escape_text;
use rpstar_runtime::RequestError;

/// The longest key and value fit, with every byte escaped.
pub const MAX_LINE_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadCause {
    #[error("cannot read it: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("a line has at most {MAX_LINE_BYTES} bytes")]
    LineTooLong,
    #[error("expected {expected}, but this is {found}")]
    WrongFormat { expected: &'static str, found: &'static str },
    #[error("expected UTF-8 text, but this line has other bytes; save the file as UTF-8")]
    NotUtf8,
    #[error("expected lines that end in LF or CRLF, but this one has a lone carriage return")]
    LoneCarriageReturn,
    #[error("{}", escape_text(&.0.to_string().replace(" at line 1 column ", " at column ")))]
    Json(#[from] serde_json::Error),
    #[error("expected JSON Lines, each {{\"key\": \"…\", \"value\": \"…\"}}; `--format tsv` or `csv` reads a table")]
    NotAJsonObject,
    #[error("expected 2 fields, a key and a value, separated by `{}`, but found {count}", .delimiter.escape_debug())]
    FieldCount { delimiter: char, count: usize },
    #[error("`\\{}` does not begin a valid escape; write a backslash as `\\\\`", escape_text(.0))]
    InvalidEscape(String),
    #[error("this row does not end within {MAX_LINE_BYTES} bytes or before the end of the file; is a quote unclosed?")]
    UnterminatedRow,
    #[error("expected the header `key,value` in the first row, but this row is above it; remove the title rows")]
    TitleAboveHeader,
    #[error("the header has a space after its delimiter, and spaces in CSV are data; remove them from every row")]
    SpaceAfterDelimiter,
    #[error("expected a key, but its field is empty")]
    EmptyKey,
    #[error(transparent)]
    Request(#[from] RequestError),
}

/// The first line that is not known to be loaded, and the state of the others.
#[derive(Debug, thiserror::Error)]
#[error("{file}:{line_number}: {cause}\n  {}", self.describe_progress())]
pub struct LoadError {
    pub file: String,
    pub line_number: u64,
    pub cause: LoadCause,
    pub loaded_count: u64,
    pub last_sent_line_number: u64,
}

impl LoadError {
    fn describe_progress(&self) -> String {
        let Self { line_number, loaded_count, last_sent_line_number, .. } = self;
        let rest = match last_sent_line_number >= line_number {
            true => format!("Lines {line_number} to {last_sent_line_number} may be, and no later one is."),
            false => "Nothing from there on is.".to_owned(),
        };
        format!(
            "{loaded_count} records are loaded, among them all before line {line_number}. {rest} \
             Loading the file again is safe."
        )
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        let exit = if let LoadCause::Request(request) = &error.cause { request.into() } else { Exit::BadInput };
        Self::Command { source: Box::new(error), exit }
    }
}
