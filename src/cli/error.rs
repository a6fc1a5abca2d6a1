//! The errors of all commands.

use crate::exit::Exit;
use crate::style::ERROR_STYLE;
use rpstar_models::{ScenarioError, TraceError, UnknownName, escape_text};
use rpstar_properties::Property;
use rpstar_runtime::{Error as RuntimeError, Refusal, RequestError};
use std::io::Write;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Scenario(#[from] ScenarioError),
    #[error(transparent)]
    Name(#[from] UnknownName),
    #[error("property `{}` applies to none of these scenarios", .0.name())]
    InapplicableProperty(Property),
    #[error("`{}` is a liveness property, which `--safety-only` and stateright's engines skip", .0.name())]
    SkippedProperty(Property),
    #[error("`{}` is a reachability property, which only `check` decides", .0.name())]
    NotSimulated(Property),
    #[error("cannot save a trace in {}: {source}; name another directory with `--traces`", escape_text(&.directory.to_string_lossy()))]
    SavingTrace { directory: PathBuf, source: std::io::Error },
    #[error("{}: {source}", escape_text(&.file.to_string_lossy()))]
    Trace { file: PathBuf, source: TraceError },
    #[error("this command takes one scenario, but that names several: {}", .0.join(", "))]
    AmbiguousScenario(Vec<String>),
    #[error("cannot serve on port {port}: {source}; name another with `--port`, or 0 for any free one")]
    Serving { port: u16, source: std::io::Error },
    #[error(transparent)]
    Simulation(#[from] rpstar_models::workload::SimulationError),
    #[error(transparent)]
    Cluster(#[from] RuntimeError),
    #[error(transparent)]
    Request(#[from] RequestError),
    /// An error type that one command defines, with the exit code that it maps to.
    #[error("{source}")]
    Command { source: Box<dyn std::error::Error + Send + Sync>, exit: Exit },
    #[error(transparent)]
    Torture(#[from] rpstar_torture::Error),
    #[error(transparent)]
    Search(rpstar_checker::Cause),
    #[error(transparent)]
    Joining(#[from] rpstar_mesh::JoinError),
    #[error(transparent)]
    KeyFile(#[from] rpstar_mesh::KeyError),
    #[error(
        "`--hosts` needs `--key-file`: run `(umask 077; openssl rand -hex 32 > search.key)`, and copy that file to every host"
    )]
    MissingKeyFile,
    #[error("`--process {index}` names none of the {hosts} hosts, which count from 0")]
    NoSuchHost { index: usize, hosts: usize },
    #[error("cannot listen at {address}: {source}; `--process` must name this machine's index among the hosts")]
    Listening { address: std::net::SocketAddr, source: std::io::Error },
    #[error("a system call failed: {0}")]
    System(std::io::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] std::io::Error),
}

impl Error {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Joining(_) => Exit::NoAnswer,
            Self::Cluster(RuntimeError::Stalled(_) | RuntimeError::Refused(Refusal::NodeDown(_))) => Exit::NoAnswer,
            Self::Request(error) => error.into(),
            Self::Command { exit, .. } => *exit,
            _ => Exit::BadInput,
        }
    }

    pub fn report(&self) {
        // If standard error is closed too, only the exit code reports the error.
        let _ = writeln!(anstream::stderr(), "{ERROR_STYLE}error{ERROR_STYLE:#}: {self}");
    }
}
