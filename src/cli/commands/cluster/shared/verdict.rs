//! The report that `torture` and `audit` print.

use crate::exit::Exit;
use crate::style::{DIM_STYLE, ERROR_STYLE, SUCCESS_STYLE, WARNING_STYLE};
use rpstar_models::escape_text;
use rpstar_torture::{InconclusiveReason, Violation};
use serde_json::{Value, json};
use std::io::{self, Write};

pub struct RunVerdict {
    pub violation: Option<Violation>,
    pub inconclusive_reason: Option<InconclusiveReason>,
}

impl RunVerdict {
    pub fn get_exit(&self) -> Exit {
        match self {
            Self { violation: Some(_), .. } => Exit::Violated,
            Self { inconclusive_reason: Some(_), .. } => Exit::NoAnswer,
            _ => Exit::Done,
        }
    }

    /// Adds the verdict's keys to the object `report`, and prints it.
    pub fn print_json(&self, mut report: Value, out: &mut dyn Write) -> io::Result<()> {
        report["outcome"] = json!(match self.get_exit() {
            Exit::Done => "passed",
            Exit::Violated => "violated",
            _ => "incomplete",
        });
        report["doubt"] = json!(self.inconclusive_reason.as_ref().map(ToString::to_string));
        report["flaw"] = json!(self.violation.as_ref().map(|Violation { kind, location, context }| json!({
            "check": kind.get_check_name(),
            "message": kind.to_string(),
            "key": kind.get_key().map(ToString::to_string),
            "place": location,
            "context": context,
        })));
        writeln!(out, "{report:#}")
    }

    pub fn print_text(&self, title: &str, pass_text: &str, details: &[String], out: &mut dyn Write) -> io::Result<()> {
        match (&self.violation, &self.inconclusive_reason) {
            (Some(Violation { kind, location, context }), _) => {
                writeln!(out, "{title}: {ERROR_STYLE}{kind}{ERROR_STYLE:#}\n  at {}", escape_text(location))?;
                for line in context {
                    writeln!(out, "    {DIM_STYLE}{}{DIM_STYLE:#}", escape_text(line))?;
                }
            }
            (None, Some(reason)) => writeln!(out, "{title}: {WARNING_STYLE}incomplete{WARNING_STYLE:#}: {reason}")?,
            (None, None) => writeln!(out, "{title}: {SUCCESS_STYLE}{pass_text}{SUCCESS_STYLE:#}")?,
        }
        details.iter().try_for_each(|line| writeln!(out, "  {line}"))
    }
}
