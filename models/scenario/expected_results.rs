//! The results that a scenario allows for a request: the text after `=>`.

use super::diagnostic::CommonError;
use crate::names::{escape_text, look_up_name};
use rpstar_protocol::{Operation, Outcome, Record};
use std::error::Error;
use std::fmt;

const WRITE_OUTCOMES: [(&str, &Outcome); 5] = [
    ("done", &Outcome::Done),
    ("absent", &Outcome::Absent),
    ("present", &Outcome::Present),
    ("full", &Outcome::Full),
    ("unknown", &Outcome::Unknown),
];

/// The allowed results of one request. It displays as the scenario wrote them.
#[derive(Clone, Debug)]
pub struct ExpectedResults {
    /// Each outcome, with a range query's records in order.
    alternatives: Vec<(Outcome, Vec<Record>)>,
    source: String,
}

impl ExpectedResults {
    pub(super) fn parse(operation: &Operation, source: &str) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let alternatives = source.split('|').map(|text| parse_result(operation, text)).collect::<Result<_, _>>()?;
        Ok(Self { alternatives, source: escape_text(source.trim()) })
    }

    /// `records` must be sorted.
    pub(crate) fn allows(&self, outcome: &Outcome, records: &[Record]) -> bool {
        self.alternatives.iter().any(|(allowed, allowed_records)| allowed == outcome && allowed_records == records)
    }
}

impl fmt::Display for ExpectedResults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

fn parse_result(operation: &Operation, text: &str) -> Result<(Outcome, Vec<Record>), Box<dyn Error + Send + Sync>> {
    let outcome = match (operation, &Vec::from_iter(text.split_whitespace())[..]) {
        (Operation::Get(_), [word]) if word.eq_ignore_ascii_case("absent") => Outcome::Absent,
        (Operation::Get(_), [value]) => Outcome::Found((*value).into()),
        (Operation::Get(_), [word, value]) if word.eq_ignore_ascii_case("found") => Outcome::Found((*value).into()),
        (Operation::Get(_), _) => return Err(CommonError::Syntax("get KEY => VALUE|absent").into()),
        (Operation::Write(_), _) => look_up_name("result of a write", text.trim(), &WRITE_OUTCOMES)?.clone(),
        (Operation::Scan(..), [word]) if word.eq_ignore_ascii_case("empty") => Outcome::Done,
        (Operation::Scan(..), words) => {
            let parse_record = |word: &&str| word.split_once('=').map(|(key, value)| (key.into(), value.into()));
            let records = words.iter().map(parse_record).collect::<Option<Vec<Record>>>().filter(|it| !it.is_empty());
            let mut records = records.ok_or(CommonError::Syntax("scan AFTER THROUGH => KEY=VALUE KEY=VALUE|empty"))?;
            records.sort();
            return Ok((Outcome::Done, records));
        }
    };
    Ok((outcome, Vec::new()))
}
