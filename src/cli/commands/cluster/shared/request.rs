//! Input and output of single requests.

use super::args::ClientArgs;
use super::error::CommandError;
use crate::error::Error;
use crate::exit::Exit;
use rpstar_runtime::{Key, MAX_KEY_BYTES, Operation, Outcome, RequestError};
use std::ffi::OsStr;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;

pub fn parse_key(argument: &OsStr) -> Result<Key, RequestError> {
    let len = argument.len();
    if len > MAX_KEY_BYTES { Err(RequestError::KeyTooLong(len)) } else { Ok(argument.as_bytes().into()) }
}

/// Gives `print` a buffered standard output that, unlike the styled one, does not strip escape sequences. A closed
/// pipe ends the output and is not an error.
pub fn print_unstyled(print: impl FnOnce(&mut dyn Write) -> Result<(), Error>) -> Result<(), Error> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match print(&mut out).and(out.flush().map_err(Error::from)) {
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Sends one write, and reports its outcome.
pub fn run_write(write: rpstar_runtime::Write, args: &ClientArgs, out: &mut dyn Write) -> Result<Exit, Error> {
    let key = write.key.clone();
    let outcome = args.connect()?.request(Operation::Write(write))?;
    if args.format.json {
        let name = match outcome {
            Outcome::Present => "present",
            Outcome::Absent => "absent",
            _ => "done",
        };
        writeln!(out, "{}", serde_json::json!({"outcome": name}))?;
    }
    if outcome == Outcome::Done { Ok(Exit::Done) } else { Err(CommandError::ConditionFailed { key, outcome }.into()) }
}
