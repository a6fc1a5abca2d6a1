//! The subcommands, each in a module of its own.

mod check;
mod cluster;
mod explore;
mod findings;
mod list;
mod replay;
mod simulate;

use crate::args::Format;
use crate::error::Error;
use crate::exit::Exit;
use clap::{CommandFactory, Parser, Subcommand};
use std::io::Write;

/// Verifies the RP* and Moulinette protocols by exploring every schedule of their state
/// machines, and runs those machines as real nodes.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 verified or done, 1 violated, absent or full, 2 bad input, 3 incomplete or no answer."
)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Verify scenarios
    Check(Box<check::Args>),
    /// List the scenarios, properties and safeguards
    List(Format),
    /// Show, for each safeguard, the shortest counterexample without it
    Findings(findings::Args),
    /// Run a saved counterexample again, and print it
    Replay(replay::Args),
    /// Browse a scenario or a counterexample in stateright's Explorer
    Explore(explore::Args),
    /// Run random schedules of a scenario, or simulate a protocol at scale
    Simulate(Box<simulate::Args>),
    #[command(flatten)]
    Cluster(cluster::Command),
    /// Print a script that completes this command's arguments in a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

pub fn run(command: Command, out: &mut dyn Write) -> Result<Exit, Error> {
    match command {
        Command::Check(args) => check::run(&args, out),
        Command::List(format) => list::run(format, out),
        Command::Findings(args) => findings::run(&args, out),
        Command::Replay(args) => replay::run(&args, out),
        Command::Explore(args) => explore::run(&args, out),
        Command::Simulate(args) => simulate::run(&args, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "rpstar", &mut script);
            Ok(out.write_all(&script).map(|()| Exit::Done)?)
        }
        Command::Cluster(command) => cluster::run(&command, out),
    }
}
