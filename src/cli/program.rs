//! The entry point of the command, and the registration of users' protocols.

use crate::commands::{self, Args};
use crate::key_value::{Adapter, KeyValueProtocol};
use crate::registry::install_registry;
use clap::Parser;
use rpstar_models::Registry;
use rpstar_protocol::ProtocolName;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// The `rpstar` command. The default knows the built-in protocols.
pub struct Program {
    registry: Registry,
}

impl Default for Program {
    fn default() -> Self {
        Self { registry: Registry::built_in().clone() }
    }
}

impl Program {
    /// Adds protocol `K` to every command, under each of its names.
    ///
    /// # Panics
    ///
    /// If a name is invalid, or is that of a built-in protocol.
    #[must_use]
    pub fn register<K: KeyValueProtocol>(self) -> Self {
        K::NAMES.iter().fold(self, |program, name| program.register_family::<Adapter<K>>(name))
    }

    /// Adds a protocol that implements the family traits itself, as the built-in ones do. It panics as
    /// [`register`](Self::register) does.
    #[must_use]
    pub fn register_family<F: rpstar_torture::Family>(mut self, name: &'static str) -> Self {
        let protocol = ProtocolName::create_custom(name).unwrap_or_else(|error| panic!("protocol `{name}`: {error}"));
        self.registry.register::<F>(protocol);
        rpstar_torture::register_family::<F>(protocol);
        self
    }

    /// Parses the process's arguments, and runs the command that they name.
    pub fn run(self) -> ExitCode {
        install_registry(self.registry);
        let exit = commands::run(Args::parse().command, &mut Output(anstream::stdout())).unwrap_or_else(|error| {
            error.report();
            error.exit()
        });
        ExitCode::from(exit as u8)
    }
}

/// Standard output. A reader that closes the pipe early does not change the exit code.
struct Output(anstream::Stdout);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        match self.0.write(bytes) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(bytes.len()),
            result => result,
        }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
