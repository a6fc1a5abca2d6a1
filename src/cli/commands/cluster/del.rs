//! `rpstar del`.

use super::shared::{BulkResult, BulkWriter, ClientArgs, CommandError, create_record_counter, parse_key, run_write};
use crate::error::Error;
use crate::exit::Exit;
use indicatif::HumanCount;
use rpstar_runtime::{Key, Range, Termination, Write, WriteKind};
use std::ffi::OsString;
use std::io;

#[derive(clap::Args)]
pub struct Args {
    /// At most 256 bytes
    #[arg(required_unless_present = "prefix")]
    key: Option<OsString>,
    /// Delete every key with this prefix, which may not be empty
    #[arg(long, value_name = "P", conflicts_with = "key")]
    prefix: Option<OsString>,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: &Args, out: &mut dyn io::Write) -> Result<Exit, Error> {
    match &args.key {
        Some(key) => run_write(Write { key: parse_key(key)?, kind: WriteKind::Delete }, &args.client, out),
        None => delete_prefix(&parse_key(args.prefix.as_deref().unwrap_or_default())?, &args.client, out),
    }
}

fn delete_prefix(prefix: &Key, args: &ClientArgs, out: &mut dyn io::Write) -> Result<Exit, Error> {
    if prefix.bytes().is_empty() {
        return Err(CommandError::EmptyPrefix.into());
    }
    let mut scan_client = args.connect()?;
    let mut writer = BulkWriter::new(args.connect()?);
    let records = scan_client.scan(Range::with_prefix(prefix.bytes()), Termination::Deterministic)?;
    let mut scan_error = None;
    for (record, position) in create_record_counter().wrap_iter(records).zip(0..) {
        match record {
            Ok((key, _)) => writer.submit(position, Write { key, kind: WriteKind::Delete }),
            Err(error) => scan_error = Some(error),
        }
        if writer.has_failed() {
            break;
        }
    }
    let BulkResult { applied_count, failure, .. } = writer.finish();
    if let Some(source) = failure.map(|(_, error)| error).or(scan_error) {
        return Err(CommandError::Unfinished { verb: "deleted", applied_count, source }.into());
    }
    if args.format.json {
        writeln!(out, "{}", serde_json::json!({"deleted": applied_count}))?;
    } else {
        writeln!(out, "Deleted {} records.", HumanCount(applied_count))?;
    }
    Ok(Exit::Done)
}
