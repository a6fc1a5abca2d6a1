//! Parses the clients' scripts.

use super::diagnostic::{CommonError, ScenarioDiagnostic};
use super::expected_results::ExpectedResults;
use super::file::{ScenarioFile, check_length};
use crate::names::look_up_name;
use rpstar_protocol::{
    Bound, Key, MAX_BATCH_LEN, MAX_KEY_BYTES, MAX_VALUE_BYTES, Operation, Range, Termination, Value, Write, WriteKind,
};
use std::error::Error;
use toml::Spanned;

const MAX_CLIENTS: usize = 16;
const MAX_REQUESTS: usize = 256;

const ARROW: &str = "=>";
const BATCH_PREFIX: char = '&';
const CANCEL_PREFIX: char = '!';

#[derive(Debug, thiserror::Error)]
enum PrefixError {
    #[error("`&` adds a request to the batch of the request before it, and this is the first")]
    NothingToJoin,
    #[error("`!` lets a request cancel the request before it, and this is the first")]
    NothingToCancel,
    #[error("a batch may have only gets and writes")]
    ScanInBatch,
}

/// One line of a script.
#[derive(Clone, Debug)]
pub struct ScriptedRequest {
    /// The request.
    pub operation: Operation,
    /// The results that it may have, if the scenario lists them.
    pub expected: Option<ExpectedResults>,
    /// Whether it is in one batch with the request before it.
    pub joins_batch: bool,
    /// Whether it may begin while the request or batch before it is open, which cancels that.
    pub may_cancel: bool,
}

/// The requests of one client, in order.
pub type Script = Vec<ScriptedRequest>;
/// A [`Script`] with source spans, for a family to validate.
pub type SpannedScript = Spanned<Vec<Spanned<ScriptedRequest>>>;

#[derive(Clone, Copy)]
enum Verb {
    Get,
    Delete,
    Scan,
    Set(fn(Value) -> WriteKind),
}

/// Each verb, with its syntax.
const VERBS: [(&str, (Verb, &str)); 6] = [
    ("get", (Verb::Get, "get KEY")),
    ("put", (Verb::Set(WriteKind::Put), "put KEY VALUE")),
    ("insert", (Verb::Set(WriteKind::Insert), "insert KEY VALUE")),
    ("update", (Verb::Set(WriteKind::Update), "update KEY VALUE")),
    ("del", (Verb::Delete, "del KEY")),
    ("scan", (Verb::Scan, "scan AFTER THROUGH")),
];

impl ScenarioFile<'_> {
    /// The key `clients`. Range queries get `termination`.
    pub fn get_scripts(&self, termination: Termination) -> Result<Vec<SpannedScript>, ScenarioDiagnostic> {
        let parse_line = |line: &Spanned<String>| match parse_request(line.get_ref(), termination) {
            Ok(request) => Ok(Spanned::new(line.span(), request)),
            Err(error) => Err(ScenarioDiagnostic::at(error, line)),
        };
        let parse_script = |lines: &Spanned<Vec<Spanned<String>>>| {
            check_length(lines.get_ref(), MAX_REQUESTS, "requests for each client")?;
            let requests = lines.get_ref().iter().map(parse_line).collect::<Result<Vec<_>, _>>()?;
            check_prefixes(&requests)?;
            Ok(Spanned::new(lines.span(), requests))
        };
        self.get_list("clients", MAX_CLIENTS, "clients")?.iter().flatten().map(parse_script).collect()
    }
}

fn check_prefixes(requests: &[Spanned<ScriptedRequest>]) -> Result<(), ScenarioDiagnostic> {
    if let Some(first) = requests.first().filter(|first| first.get_ref().joins_batch) {
        return Err(ScenarioDiagnostic::at(PrefixError::NothingToJoin, first));
    }
    if let Some(first) = requests.first().filter(|first| first.get_ref().may_cancel) {
        return Err(ScenarioDiagnostic::at(PrefixError::NothingToCancel, first));
    }
    for batch in requests.chunk_by(|_, next| next.get_ref().joins_batch).filter(|batch| batch.len() > 1) {
        check_length(batch, MAX_BATCH_LEN, "requests in a batch")?;
        if let Some(scan) = batch.iter().find(|request| request.get_ref().operation.key().is_none()) {
            return Err(ScenarioDiagnostic::at(PrefixError::ScanInBatch, scan));
        }
    }
    Ok(())
}

/// The request at `index` of `script`, and those that join its batch.
pub fn get_batch(script: &[ScriptedRequest], index: usize) -> &[ScriptedRequest] {
    script[index..].chunk_by(|_, next| next.joins_batch).next().unwrap_or_default()
}

/// Converts validated scripts.
pub fn remove_spans(scripts: Vec<SpannedScript>) -> Vec<Script> {
    scripts.into_iter().map(|script| script.into_inner().into_iter().map(Spanned::into_inner).collect()).collect()
}

/// Parses a record's key, which is one word.
pub fn parse_key(text: &str) -> Result<Key, CommonError> {
    match Vec::from_iter(text.split_whitespace())[..] {
        [word] if word.len() <= MAX_KEY_BYTES => Ok(word.into()),
        [_] => Err(CommonError::TooMany { items: "bytes in a key", limit: MAX_KEY_BYTES }),
        _ => Err(CommonError::InvalidKey),
    }
}

fn parse_request(line: &str, termination: Termination) -> Result<ScriptedRequest, Box<dyn Error + Send + Sync>> {
    let batched = line.trim_start().strip_prefix(BATCH_PREFIX);
    let cancelling = line.trim_start().strip_prefix(CANCEL_PREFIX);
    let line = batched.or(cancelling).unwrap_or(line);
    let (request, results) = line.split_once(ARROW).map_or((line, None), |(request, results)| (request, Some(results)));
    // In `get e=>1`, the arrow could also be part of the key.
    if results.is_some() && !request.ends_with(char::is_whitespace) {
        return Err(CommonError::AttachedArrow.into());
    }
    let operation = parse_operation(request, termination)?;
    let expected = results.map(|results| ExpectedResults::parse(&operation, results)).transpose()?;
    Ok(ScriptedRequest { operation, expected, joins_batch: batched.is_some(), may_cancel: cancelling.is_some() })
}

fn parse_operation(line: &str, termination: Termination) -> Result<Operation, Box<dyn Error + Send + Sync>> {
    let mut words = line.split_whitespace();
    let (verb, syntax) = look_up_name("request", words.next().unwrap_or_default(), &VERBS)?;
    let parse_bound = |word, unbounded| if word == "*" { Ok(unbounded) } else { parse_key(word).map(Bound::Key) };
    Ok(match (verb, &Vec::from_iter(words)[..]) {
        (Verb::Get, [key]) => Operation::Get(parse_key(key)?),
        (Verb::Delete, [key]) => Operation::Write(Write { key: parse_key(key)?, kind: WriteKind::Delete }),
        (Verb::Set(_), [_, value]) if value.len() > MAX_VALUE_BYTES => {
            return Err(CommonError::TooMany { items: "bytes in a value", limit: MAX_VALUE_BYTES }.into());
        }
        (Verb::Set(create_kind), [key, value]) => {
            Operation::Write(Write { key: parse_key(key)?, kind: create_kind((*value).into()) })
        }
        (Verb::Scan, [after, through]) => {
            let range = Range { low: parse_bound(*after, Bound::Bottom)?, high: parse_bound(*through, Bound::Top)? };
            if range.is_empty() {
                return Err(CommonError::EmptyRange(range).into());
            }
            Operation::Scan(range, termination)
        }
        _ => return Err(CommonError::Syntax(syntax).into()),
    })
}
