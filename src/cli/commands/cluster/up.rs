//! `rpstar up`.

use super::shared::{DEFAULT_DIRECTORY, DEFAULT_PORT, ServeArgs, list_addresses, serve_nodes};
use crate::error::Error;
use crate::exit::Exit;
use rpstar_runtime::{Cluster, ProtocolName, Settings};
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;

const DEFAULT_NODE_COUNT: u16 = 4;

#[derive(clap::Args)]
pub struct Args {
    /// The cluster's directory
    #[arg(value_name = "DIR", env = "RPSTAR_CLUSTER", default_value = DEFAULT_DIRECTORY)]
    directory: PathBuf,
    #[command(flatten)]
    serve: ServeArgs,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let cluster = match Cluster::open(&args.directory) {
        Err(rpstar_runtime::Error::NoCluster(_)) => {
            let addresses = list_addresses(Ipv4Addr::LOCALHOST.into(), DEFAULT_PORT, DEFAULT_NODE_COUNT)?;
            Cluster::init(&args.directory, Settings::new(ProtocolName::RpC, addresses))?
        }
        result => result?,
    };
    serve_nodes(cluster, None, &args.serve, out)
}
