//! `rpstar put`.

use super::shared::{ClientArgs, CommandError, parse_key, run_write};
use crate::error::Error;
use crate::exit::Exit;
use rpstar_runtime::{MAX_VALUE_BYTES, Value, Write, WriteKind};
use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

#[derive(clap::Args)]
pub struct Args {
    /// At most 256 bytes
    key: OsString,
    /// At most 64 KiB; - reads it from standard input
    #[arg(allow_negative_numbers = true)]
    value: OsString,
    /// Only if the key has no value
    #[arg(long, conflicts_with = "if_present")]
    if_absent: bool,
    /// Only if the key has a value
    #[arg(long)]
    if_present: bool,
    #[command(flatten)]
    client: ClientArgs,
}

fn read_value_from_stdin() -> Result<Value, CommandError> {
    let mut bytes = Vec::new();
    let result = io::stdin().take(MAX_VALUE_BYTES as u64 + 1).read_to_end(&mut bytes);
    match result.map_err(|source| CommandError::Unreadable { path: "-".into(), source })? {
        0..=MAX_VALUE_BYTES => Ok(bytes[..].into()),
        _ => Err(CommandError::StdinValueTooLong),
    }
}

pub fn run(args: &Args, out: &mut dyn io::Write) -> Result<Exit, Error> {
    let key = parse_key(&args.key)?;
    let value = if args.value == "-" { read_value_from_stdin()? } else { args.value.as_bytes().into() };
    let kind = match (args.if_absent, args.if_present) {
        (true, _) => WriteKind::Insert(value),
        (_, true) => WriteKind::Update(value),
        _ => WriteKind::Put(value),
    };
    run_write(Write { key, kind }, &args.client, out)
}
