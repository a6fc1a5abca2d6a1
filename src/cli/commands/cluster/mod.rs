//! The commands that run, administer, query and test a real cluster. Each has one module.

mod add_node;
mod audit;
mod backup;
mod bench;
mod del;
mod gateway;
mod get;
mod init;
mod load;
mod node;
mod put;
mod recover;
mod remove_node;
mod replace_node;
mod restore;
mod rotate_key;
mod scan;
mod shared;
mod status;
mod torture;
mod up;

use crate::error::Error;
use crate::exit::Exit;
use std::io::Write;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a cluster: its settings, its key and each node's empty store
    Init(init::Args),
    /// Run every node of a local cluster, creating a default one if there is none
    Up(up::Args),
    /// Run one node
    Node(node::Args),
    /// Set a key's value
    Put(put::Args),
    /// Print a key's value
    Get(get::Args),
    /// Delete a key, or every key with a prefix
    Del(del::Args),
    /// Print the records of a range, in key order
    Scan(scan::Args),
    /// Put the records of a JSON Lines, TSV or CSV file
    Load(load::Args),
    /// Write every record of a running cluster to a file
    Backup(backup::Args),
    /// Load a backup into an empty cluster of any protocol and size
    Restore(restore::Args),
    /// Serve Redis clients
    Gateway(gateway::Args),
    /// Show which nodes are up, and what each holds
    Status(status::Args),
    /// Add an empty node to a cluster
    AddNode(add_node::Args),
    /// Move a node's data to the others, and retire its id
    RemoveNode(remove_node::Args),
    /// Give a Moulinette node that lost its disk a new store
    ReplaceNode(replace_node::Args),
    /// Return a Moulinette that lost too many disks to service, and list the lost keys
    Recover(recover::Args),
    /// Replace the cluster key, keeping every store
    RotateKey(rotate_key::Args),
    /// Time requests for random keys under the prefix `~bench:`
    Bench(bench::Args),
    /// Inject faults into a real local cluster, and check what its clients saw
    Torture(torture::Args),
    /// Validate a recorded run against the machines and the properties
    Audit(audit::Args),
}

pub fn run(command: &Command, out: &mut dyn Write) -> Result<Exit, Error> {
    match command {
        Command::Init(args) => init::run(args, out),
        Command::Up(args) => up::run(args, out),
        Command::Node(args) => node::run(args, out),
        Command::Put(args) => put::run(args, out),
        Command::Get(args) => get::run(args),
        Command::Del(args) => del::run(args, out),
        Command::Scan(args) => scan::run(args),
        Command::Load(args) => load::run(args, out),
        Command::Backup(args) => backup::run(args, out),
        Command::Restore(args) => restore::run(args, out),
        Command::Gateway(args) => gateway::run(args, out),
        Command::Status(args) => status::run(args, out),
        Command::AddNode(args) => add_node::run(args, out),
        Command::ReplaceNode(args) => replace_node::run(args, out),
        Command::RemoveNode(args) => remove_node::run(args, out),
        Command::Recover(args) => recover::run(args),
        Command::RotateKey(args) => rotate_key::run(args, out),
        Command::Bench(args) => bench::run(args, out),
        Command::Torture(args) => torture::run(args, out),
        Command::Audit(args) => audit::run(args, out),
    }
}
