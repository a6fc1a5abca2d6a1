//! `rpstar add-node`.

use super::shared::ClusterArgs;
use crate::args::Format;
use crate::error::Error;
use crate::exit::Exit;
use serde_json::json;
use std::io::Write;
use std::net::SocketAddr;

#[derive(clap::Args)]
pub struct Args {
    /// The node's IP address and port [default: the port after the highest]
    address: Option<SocketAddr>,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let mut cluster = args.cluster.open()?;
    let id = cluster.add_node(args.address)?;
    let address = &cluster.settings().nodes[id.index()];
    if args.format.json {
        writeln!(out, "{:#}", json!({"id": id.0, "address": address}))?;
    } else {
        writeln!(
            out,
            "Added node {id} at {address}. A running `rpstar up` starts it; otherwise run `rpstar node {id}`."
        )?;
    }
    Ok(Exit::Done)
}
