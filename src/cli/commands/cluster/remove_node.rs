//! `rpstar remove-node`.

use super::shared::ClientArgs;
use crate::error::Error;
use crate::exit::Exit;
use rpstar_runtime::ServerId;
use std::io::Write;

#[derive(clap::Args)]
pub struct Args {
    /// The node's index in cluster.toml, from 0
    id: u32,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(Args { id, client }: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    client.open_cluster()?.remove_node(ServerId(*id), client.timeout)?;
    if client.format.json {
        writeln!(out, "{:#}", serde_json::json!({"id": id}))?;
    } else {
        writeln!(
            out,
            "Node {id} is retired, and its files can be deleted. Copy cluster.toml to every other host: the node stops once it reads it."
        )?;
    }
    Ok(Exit::Done)
}
