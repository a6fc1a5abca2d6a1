//! Locking that tolerates poisoning.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Model code may panic under a lock. The search reports that panic, and the data stays consistent.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
