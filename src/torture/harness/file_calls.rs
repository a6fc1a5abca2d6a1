//! The system calls of a child that can be made to fail.

use std::ops::Range;
use std::path::Path;

pub enum FileCall {
    /// A `pwrite` of these bytes of the file.
    Write(Range<usize>),
    /// An `fsync` or an `fdatasync`.
    Sync,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallVerdict {
    Run,
    /// The call returns EIO, and has no effect.
    Fail,
    /// The process gets SIGKILL before the call runs.
    Kill,
}

/// Receives each call before it runs, with a path that leads to its file.
pub type CallHandler = Box<dyn FnMut(&Path, FileCall) -> CallVerdict + Send>;

/// Only Linux can intercept calls, so none fails.
#[cfg(not(target_os = "linux"))]
pub fn spawn_intercepted(mut command: std::process::Command, _: CallHandler) -> std::io::Result<std::process::Child> {
    command.spawn()
}
