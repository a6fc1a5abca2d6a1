//! Signal handling for commands that must not simply terminate.

use crate::error::Error;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag::register;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A flag that Ctrl-C and SIGTERM set from now on.
pub fn register_interrupt_flag() -> Result<Arc<AtomicBool>, Error> {
    let flag = Arc::new(AtomicBool::new(false));
    [SIGINT, SIGTERM]
        .into_iter()
        .try_for_each(|signal| register(signal, flag.clone()).map(drop))
        .map_err(Error::System)?;
    Ok(flag)
}

/// Makes a file size limit fail the write with an error, instead of killing the process.
pub fn handle_file_size_signal() -> Result<(), Error> {
    register(SIGXFSZ, Arc::default()).map(drop).map_err(Error::System)
}

/// Makes the kernel kill this process when its `parent` ends, even by `kill -9`. Only Linux can.
pub fn set_parent_death_signal(parent: u32) {
    // The parent kills it in every other case, so an error here is ignored.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    if std::os::unix::process::parent_id() != parent {
        std::process::exit(crate::exit::Exit::NoAnswer as i32);
    }
}
