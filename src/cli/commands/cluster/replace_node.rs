//! `rpstar replace-node`.

use super::shared::ClusterArgs;
use crate::args::Format;
use crate::error::Error;
use crate::exit::Exit;
use rpstar_runtime::ServerId;
use std::io::Write;

#[derive(clap::Args)]
pub struct Args {
    /// The node's index in cluster.toml, from 0
    id: u32,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let cluster = args.cluster.open()?;
    cluster.replace_node(ServerId(args.id))?;
    if args.format.json {
        writeln!(out, "{:#}", serde_json::json!({"id": args.id}))?;
    } else if cluster.settings().redundancy() == 1 {
        writeln!(
            out,
            "Node {} has a new store. No other has its data, so start it and run `rpstar recover --accept-loss`.",
            args.id
        )?;
    } else {
        writeln!(out, "Node {} has a new store. Once it is started it catches up from the others.", args.id)?;
    }
    Ok(Exit::Done)
}
