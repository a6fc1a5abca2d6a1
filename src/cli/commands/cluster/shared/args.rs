//! Arguments that several commands take.

use super::error::CommandError;
use crate::args::Format;
use crate::error::Error;
use rpstar_runtime::{Client, Cluster};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

pub const DEFAULT_DIRECTORY: &str = "rpstar-cluster";
pub const DEFAULT_PORT: u16 = 7400;

/// The addresses of `node_count` nodes on consecutive ports of `host`.
pub fn list_addresses(host: IpAddr, first_port: u16, node_count: u16) -> Result<Vec<SocketAddr>, CommandError> {
    let last_port =
        first_port.checked_add(node_count - 1).ok_or(CommandError::PortOverflow { first_port, node_count })?;
    Ok((first_port..=last_port).map(|port| SocketAddr::new(host, port)).collect())
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The cluster's directory
    #[arg(long = "cluster", value_name = "DIR", env = "RPSTAR_CLUSTER", default_value = DEFAULT_DIRECTORY)]
    pub directory: PathBuf,
}

impl ClusterArgs {
    pub fn open(&self) -> Result<Cluster, Error> {
        Ok(Cluster::open(&self.directory)?)
    }
}

#[derive(clap::Args)]
pub struct RecordingArgs {
    /// Record every step in the cluster's directory, for `rpstar audit`
    #[arg(long, env = "RPSTAR_RECORD", value_parser = clap::builder::FalseyValueParser::new())]
    pub record: bool,
}

#[derive(clap::Args)]
pub struct ClientArgs {
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// How long to wait for a response
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
    #[command(flatten)]
    recording: RecordingArgs,
    #[command(flatten)]
    pub format: Format,
}

impl ClientArgs {
    pub fn open_cluster(&self) -> Result<Cluster, Error> {
        Ok(self.cluster.open()?.with(|options| options.records = self.recording.record))
    }

    pub fn connect(&self) -> Result<Client, Error> {
        let mut client = Client::connect(self.open_cluster()?)?;
        client.set_timeout(self.timeout);
        Ok(client)
    }
}
