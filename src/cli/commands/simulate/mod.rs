//! `rpstar simulate`. Its output depends on neither the clock nor the thread count, so one seed gives the same bytes.

mod args;
mod protocol;
mod scenario;
mod seeds;

pub use args::Args;

use crate::error::Error;
use crate::exit::Exit;
use std::io::Write;

pub fn run(args: &Args, out: &mut dyn Write) -> Result<Exit, Error> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(args.threads.to_count().unwrap_or(0));
    pool.build_global().map_err(|error| Error::System(std::io::Error::other(error)))?;
    match (&args.scenario, args.protocol) {
        (Some(target), _) => scenario::run(target, args, out),
        (None, Some(protocol)) => protocol::run(protocol, args, out),
        (None, None) => unreachable!("clap requires one of them"),
    }
}
