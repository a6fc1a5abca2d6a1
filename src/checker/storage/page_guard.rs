//! Protects pages, and counts the accesses to them in a signal handler.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

/// Whether a guard can protect its pages on this system.
pub const IS_SUPPORTED: bool = cfg!(unix);

/// A range of pages. The signal handler reads it, so it is never freed, but is reused once `start` is 0.
#[derive(Default)]
pub struct PageGuard {
    start: AtomicUsize,
    len: AtomicUsize,
    fault_count: AtomicUsize,
}

static GUARDS: boxcar::Vec<PageGuard> = boxcar::Vec::new();

impl PageGuard {
    /// # Safety
    ///
    /// The range must be whole pages of a writable mapping that the caller owns until it calls `release`.
    pub unsafe fn acquire(start: usize, len: usize) -> &'static Self {
        loop {
            let is_claimed = |guard: &&Self| guard.start.compare_exchange(0, start, SeqCst, SeqCst).is_ok();
            if let Some(guard) = GUARDS.iter().map(|(_, guard)| guard).find(is_claimed) {
                guard.fault_count.store(0, SeqCst);
                guard.len.store(len, SeqCst);
                return guard;
            }
            GUARDS.push(Self::default());
        }
    }

    /// The first access to protected pages is counted, and removes the protection. Returns whether the call succeeded.
    pub fn set_protected(&self, is_protected: bool) -> bool {
        cfg_select! {
            unix => unix::set_protected(self, is_protected),
            _ => !is_protected,
        }
    }

    /// Returns whether the pages were accessed since the last call, and protects them again.
    pub fn take_access(&self) -> bool {
        let was_accessed = self.fault_count.load(SeqCst) > 0;
        if was_accessed && self.set_protected(true) {
            self.fault_count.store(0, SeqCst);
        }
        was_accessed
    }

    pub fn release(&self) {
        self.len.store(0, SeqCst);
        self.start.store(0, SeqCst);
    }
}

#[cfg(unix)]
mod unix {
    use super::{GUARDS, PageGuard, SeqCst};
    use std::ffi::{c_int, c_void};
    use std::sync::OnceLock;

    /// Some systems report a protection fault as `SIGBUS`.
    const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
    static PREVIOUS_HANDLERS: OnceLock<[libc::sigaction; 2]> = OnceLock::new();

    pub fn set_protected(guard: &PageGuard, is_protected: bool) -> bool {
        if is_protected {
            PREVIOUS_HANDLERS.get_or_init(|| SIGNALS.map(install_handler));
        }
        let protection = if is_protected { libc::PROT_NONE } else { libc::PROT_READ | libc::PROT_WRITE };
        // SAFETY: the guard's owner owns the pages, and the handler repairs any fault on them.
        unsafe { libc::mprotect(guard.start.load(SeqCst) as *mut c_void, guard.len.load(SeqCst), protection) == 0 }
    }

    fn contains_address(guard: &PageGuard, address: usize) -> bool {
        // `release` clears `len` first and `acquire` sets it last, so an unchanged `start` belongs to this `len`.
        let start = guard.start.load(SeqCst);
        start != 0 && address.wrapping_sub(start) < guard.len.load(SeqCst) && guard.start.load(SeqCst) == start
    }

    /// Counts a fault on a guard and lets the access proceed. Any other signal goes to the handler that was replaced.
    extern "C" fn handle_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel passes a valid `siginfo_t` to a handler with `SA_SIGINFO`.
        let address = unsafe { (*info).si_addr() } as usize;
        if let Some((_, guard)) = GUARDS.iter().find(|(_, guard)| contains_address(guard, address)) {
            guard.fault_count.fetch_add(1, SeqCst);
            if set_protected(guard, false) {
                return;
            }
        }
        if let Some(handlers) = PREVIOUS_HANDLERS.get() {
            let previous = &handlers[usize::from(signal == SIGNALS[1])];
            type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
            // SAFETY: with `SA_SIGINFO`, the field is a function of this type. Otherwise the action is reinstalled, and
            // takes effect when the instruction faults again.
            unsafe {
                if previous.sa_flags & libc::SA_SIGINFO != 0 && previous.sa_sigaction > libc::SIG_IGN {
                    std::mem::transmute::<usize, Handler>(previous.sa_sigaction)(signal, info, context);
                } else {
                    libc::sigaction(signal, previous, std::ptr::null_mut());
                }
            }
        }
    }

    fn install_handler(signal: c_int) -> libc::sigaction {
        // SAFETY: zeroes are a valid `sigaction`, and the handler uses only atomics and async-signal-safe calls.
        unsafe {
            let [mut action, mut previous]: [libc::sigaction; 2] = std::mem::zeroed();
            action.sa_sigaction = handle_fault as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(signal, &action, &mut previous);
            previous
        }
    }
}
