//! The primitives that threads share. `--cfg rpstar_loom` swaps in loom's.

#[cfg(rpstar_loom)]
pub use loom::sync::{
    Mutex,
    atomic::{AtomicU32, AtomicU64},
};
#[cfg(not(rpstar_loom))]
pub use std::sync::{
    Mutex,
    atomic::{AtomicU32, AtomicU64},
};
