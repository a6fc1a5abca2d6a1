//! Intercepts a child's positioned writes and syncs, with a seccomp filter that notifies this process. It needs Linux
//! 5.5, and no privileges.
//!
//! The `unsafe` blocks are system calls that `rustix` does not wrap. Each passes a pointer to a live value of the type
//! that seccomp(2) or seccomp_unotify(2) specifies.

#![allow(unsafe_code)]

use super::file_calls::{CallHandler, CallVerdict, FileCall};
use libc::{seccomp_notif, seccomp_notif_resp, sock_filter, sock_fprog};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc;

/// Filters the calling thread and its later children, and returns the descriptor that receives their calls.
fn install_filter() -> io::Result<OwnedFd> {
    let build_instruction = |code: u32, k: u32, jt: u8| sock_filter { code: code as u16, jt, jf: 0, k };
    let skip_if_equal =
        |number, count| build_instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, number as u32, count);
    let mut instructions = [
        // The call's number is at offset 0.
        build_instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        skip_if_equal(libc::SYS_pwrite64, 3),
        skip_if_equal(libc::SYS_fsync, 2),
        skip_if_equal(libc::SYS_fdatasync, 1),
        build_instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
        build_instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0),
    ];
    let program = sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // SAFETY: the kernel only reads `program` and its instructions, which outlive the call.
    match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the call has returned a new descriptor, which nothing else owns.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) }),
    }
}

/// Returns `None` if a signal has ended the call.
fn receive_call(listener: &OwnedFd) -> Option<seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut call = seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request writes one `seccomp_notif`.
    let result = unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) };
    (result == 0).then_some(call)
}

/// It fails only if a signal has ended the call, which then needs no response.
fn send_response(listener: &OwnedFd, mut response: seccomp_notif_resp) {
    // SAFETY: the request reads one `seccomp_notif_resp`.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
}

/// Returns once the process of `pidfd` has exited.
fn handle_calls(listener: &OwnedFd, pidfd: &OwnedFd, mut handler: CallHandler) -> io::Result<()> {
    loop {
        let mut descriptors = [pidfd, listener].map(|descriptor| PollFd::new(descriptor, PollFlags::IN));
        retry_on_intr(|| poll(&mut descriptors, None))?;
        if !descriptors[0].revents().is_empty() {
            return Ok(());
        }
        let Some(seccomp_notif { id, pid, data, .. }) = receive_call(listener) else { continue };
        let [descriptor, _, len, offset, ..] = data.args.map(|argument| argument as usize);
        let is_write = libc::c_long::from(data.nr) == libc::SYS_pwrite64;
        let call = if is_write { FileCall::Write(offset..offset + len) } else { FileCall::Sync };
        let (error, flags) = match handler(Path::new(&format!("/proc/{pid}/fd/{}", descriptor as RawFd)), call) {
            CallVerdict::Run => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            CallVerdict::Fail => (-libc::EIO, 0),
            CallVerdict::Kill => return Ok(pidfd_send_signal(pidfd, Signal::KILL)?),
        };
        send_response(listener, seccomp_notif_resp { id, val: 0, error, flags });
    }
}

/// Spawns `command`, and passes its calls to `handler`.
///
/// A filter cannot be removed, so a new thread installs it and spawns the child. That thread then handles the calls,
/// and `handler` must not make one itself. It lasts as long as the child, whose parent-death signal is tied to it.
pub fn spawn_intercepted(mut command: Command, handler: CallHandler) -> io::Result<Child> {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().name("interceptor".to_owned()).spawn(move || {
        let listener = install_filter()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot install a seccomp filter: {error}")))?;
        let child = command.spawn()?;
        let pidfd = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        sender.send(child).map_err(io::Error::other)?;
        handle_calls(&listener, &pidfd, handler)
    })?;
    receiver.recv().or_else(|error| {
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Err(io::Error::other(error))
    })
}
