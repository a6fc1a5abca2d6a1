//! `rpstar node`.

use super::shared::{ClusterArgs, ServeArgs, serve_nodes};
use crate::error::Error;
use crate::exit::Exit;
use crate::signals;
use rpstar_runtime::ServerId;
use std::io::Write;
use std::net::SocketAddr;

#[derive(clap::Args)]
pub struct Args {
    /// The node's index in cluster.toml, from 0
    id: u32,
    /// Bind this address, to which the node's address in cluster.toml is forwarded
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Exit when this parent process does
    #[arg(long, hide = true, value_name = "PID")]
    parent_pid: Option<u32>,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    serve: ServeArgs,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    if let Some(parent_pid) = args.parent_pid {
        signals::set_parent_death_signal(parent_pid);
    }
    let cluster = args.cluster.open()?.with(|options| options.listen_address = args.listen);
    serve_nodes(cluster, Some(ServerId(args.id)), &args.serve, out)
}
