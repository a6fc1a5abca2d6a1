//! Hints that load memory into the CPU cache without waiting for it, so that several misses overlap.

use prefetch_index::prefetch_index;

const CACHE_LINE_BYTES: usize = 64;
/// The hardware detects a longer sequential read.
const MAX_PREFETCHED_BYTES: usize = 8 << 10;

/// Prefetches the first cache line of `value`.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_index(core::slice::from_ref(value), 0);
}

/// Prefetches the start of `items`, with the cache line that follows them.
#[inline(always)]
pub fn prefetch_slice<T>(items: &[T]) {
    let len = items.len().min(MAX_PREFETCHED_BYTES / size_of::<T>());
    for index in (0..len).step_by((CACHE_LINE_BYTES / size_of::<T>()).max(1)) {
        prefetch_index(items, index);
    }
    prefetch_index(items, len);
}
