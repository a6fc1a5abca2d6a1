//! `rpstar recover`. The lost keys go to standard output, a line each, before they are deleted.

use super::shared::{ClientArgs, JsonRecord, print_unstyled};
use crate::error::Error;
use crate::exit::Exit;
use std::io::Write;

#[derive(clap::Args)]
pub struct Args {
    /// Give up whatever only the lost disks held. Such a key becomes absent, or returns to an older value
    #[arg(long, required = true)]
    accept_loss: bool,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(Args { client, .. }: &Args) -> Result<Exit, Error> {
    let cluster = client.open_cluster()?;
    let mut lost_count = 0u64;
    print_unstyled(|out| {
        Ok(cluster.accept_loss(client.timeout, |key| {
            lost_count += 1;
            if client.format.json { JsonRecord::new(key, None).write_line(out) } else { writeln!(out, "{key}") }?;
            out.flush()
        })?)
    })?;
    writeln!(
        anstream::stderr(),
        "Every key is served. Keys known to be lost, and now deleted: {lost_count}. A key of which no surviving node had any record is not listed."
    )?;
    Ok(Exit::Done)
}
