//! `rpstar init`.

use super::shared::{DEFAULT_PORT, list_addresses};
use crate::args::Format;
use crate::error::Error;
use crate::exit::Exit;
use crate::output::traces;
use clap::value_parser;
use rpstar_runtime::{Cluster, MAX_NODES, ProtocolName, Settings};
use serde_json::json;
use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// The directory to create it in
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// rp-n, rp-c, rp-s or moulinette
    #[arg(long, value_name = "P", value_parser = rpstar_runtime::parse_protocol_name)]
    protocol: ProtocolName,
    /// The number of nodes, spares included
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_NODES as i64))]
    nodes: u16,
    /// The first node's UDP port; the others follow it
    #[arg(long, value_name = "FIRST", default_value_t = DEFAULT_PORT, value_parser = value_parser!(u16).range(1..))]
    port: u16,
    /// The address that all nodes listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// RP*: the record count at which a bucket splits [default: 250000]
    #[arg(long, value_name = "B")]
    bucket_capacity: Option<usize>,
    /// RP*S: the entry count at which an index node splits [default: 64]
    #[arg(long, value_name = "M")]
    index_capacity: Option<usize>,
    /// Moulinette: the number of copies of each entry [default: 2]
    #[arg(long, value_name = "R")]
    redundancy: Option<usize>,
    /// Moulinette: the time between elections [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let mut settings = Settings::new(args.protocol, list_addresses(args.host, args.port, args.nodes)?);
    settings.bucket_capacity = args.bucket_capacity;
    settings.index_capacity = args.index_capacity;
    settings.redundancy = args.redundancy;
    settings.interval = args.interval;
    let cluster = Cluster::init(&args.directory, settings)?;
    if args.format.json {
        let directory = args.directory.to_string_lossy();
        writeln!(
            out,
            "{:#}",
            json!({"cluster": directory, "protocol": args.protocol, "nodes": cluster.settings().nodes})
        )?;
    } else {
        writeln!(out, "Created a cluster of {} {} nodes. To run them all:", args.nodes, args.protocol)?;
        writeln!(out, "  $ {}", traces::format_command("up", &args.directory))?;
    }
    Ok(Exit::Done)
}
