//! `rpstar gateway`: serves the Redis serialization protocol (RESP) over the client library.
//!
//! Each connection has a thread. It decodes every request that has arrived, runs them as one batch on a pooled
//! client, and writes the replies in order. Each module uses only those above it:
//!
//! | Module | Contents |
//! |---|---|
//! | `error`, `resp` | Errors; requests and replies as bytes |
//! | `command` | The supported commands and their arguments |
//! | `cursors`, `backend` | `SCAN` cursors; batches of operations on the cluster |
//! | `session` | The commands of one connection |
//! | `connection`, `listener` | Sockets and limits |

mod backend;
mod command;
mod connection;
mod cursors;
mod error;
mod listener;
mod resp;
mod session;

use super::shared::{ClientArgs, CommandError, init_logging};
use crate::error::Error;
use crate::exit::Exit;
use crate::signals;
use backend::Backend;
use error::GatewayError;
use listener::Listener;
use rpstar_models::escape_text;
use std::fs::File;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const SOCKET_FILE: &str = "gateway.sock";

#[derive(clap::Args)]
pub struct Args {
    /// Listen on TCP at this address, such as 127.0.0.1:6379, and not on a Unix socket
    #[arg(long, value_name = "ADDRESS", requires = "password_file")]
    listen: Option<SocketAddr>,
    /// Require the password on the first line of this file
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The Unix socket's path [default: gateway.sock in the cluster's directory]
    #[arg(long, value_name = "PATH", conflicts_with = "listen")]
    socket: Option<PathBuf>,
    /// Refuse connections beyond this many
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    max_connections: u16,
    #[command(flatten)]
    client: ClientArgs,
}

fn read_password(path: &Path) -> Result<String, Error> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(2 * error::MAX_PASSWORD_BYTES as u64).read_to_string(&mut text))
        .map_err(|source| CommandError::Unreadable { path: path.into(), source })?;
    let password = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
    if password.trim().is_empty() || password.len() > error::MAX_PASSWORD_BYTES {
        return Err(GatewayError::InvalidPassword(path.into()).into());
    }
    Ok(password.to_owned())
}

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let password = args.password_file.as_deref().map(read_password).transpose()?;
    let backend = Arc::new(Backend::new(args.client.open_cluster()?, args.client.timeout, password));
    init_logging(args.client.format.json);
    let is_interrupted = signals::register_interrupt_flag()?;
    let listener = match (args.listen, &args.socket) {
        (Some(address), _) => Listener::bind_tcp(address),
        (None, Some(path)) => Listener::bind_unix(path),
        (None, None) => Listener::bind_unix(&args.client.cluster.directory.join(SOCKET_FILE)),
    }?;
    let address = listener.format_address().map_err(Error::System)?;
    if args.client.format.json {
        writeln!(out, "{}", serde_json::json!({"address": address}))?;
    } else {
        writeln!(out, "The gateway is up at {}. Ctrl-C stops it.", escape_text(&address))?;
    }
    out.flush()?;
    listener.serve_connections(&backend, args.max_connections.into(), &is_interrupted).map_err(Error::System)?;
    Ok(Exit::Done)
}
