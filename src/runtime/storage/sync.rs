//! The synchronization primitives, which loom replaces in its tests.

#[cfg(rpstar_loom)]
pub use loom::sync::{Arc, Condvar, Mutex, MutexGuard, atomic};
#[cfg(rpstar_loom)]
pub use loom::thread;
#[cfg(not(rpstar_loom))]
pub use std::sync::{Arc, Condvar, Mutex, MutexGuard, atomic};
#[cfg(not(rpstar_loom))]
pub use std::thread;
