//! `rpstar rotate-key`.

use super::shared::ClusterArgs;
use crate::args::Format;
use crate::error::Error;
use crate::exit::Exit;
use std::io::Write;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    args.cluster.open()?.rotate_key()?;
    if args.format.json {
        writeln!(out, "{:#}", serde_json::json!({"rotated": true}))?;
    } else {
        writeln!(out, "cluster.key has a new key. Copy it to every other host and client now, keeping its mode 600.")?;
    }
    Ok(Exit::Done)
}
