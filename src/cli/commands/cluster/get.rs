//! `rpstar get`.

use super::shared::{ClientArgs, CommandError, JsonRecord, parse_key, print_unstyled};
use crate::error::Error;
use crate::exit::Exit;
use rpstar_runtime::Outcome;
use std::ffi::OsString;
use std::io::{self, IsTerminal};

#[derive(clap::Args)]
pub struct Args {
    /// At most 256 bytes
    key: OsString,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    let key = parse_key(&args.key)?;
    let value = args.client.connect()?.get(key.bytes())?;
    print_unstyled(|out| {
        Ok(match &value {
            _ if args.client.format.json => JsonRecord::new(&key, value.as_ref()).write_line(out),
            Some(value) if io::stdout().is_terminal() => writeln!(out, "{value}"),
            Some(value) => out.write_all(value.bytes()),
            None => Ok(()),
        }?)
    })?;
    value.map(|_| Exit::Done).ok_or(CommandError::ConditionFailed { key, outcome: Outcome::Absent }.into())
}
