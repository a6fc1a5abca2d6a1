//! Evicts a store file from the page cache as it is written or copied. The store is in memory anyway, so the cache would
//! hold it a second time, and filling new cache pages costs several times as much as reusing them.

use super::file_system::StoreFile;

/// The largest unit of the page cache. The system evicts only whole units.
const UNIT_BYTES: usize = if cfg!(test) { 512 } else { 2 << 20 };

pub struct CacheEvictor {
    evicted_end: usize,
}

impl CacheEvictor {
    /// The first unit is never evicted, since every commit writes the marker in it.
    pub fn starting_at(offset: usize) -> Self {
        Self { evicted_end: (offset - offset % UNIT_BYTES).max(UNIT_BYTES) }
    }

    pub fn evict_through(&mut self, file: &impl StoreFile, durable_end: usize) {
        let end = durable_end - durable_end % UNIT_BYTES;
        if end > self.evicted_end {
            file.evict(std::mem::replace(&mut self.evicted_end, end)..end);
        }
    }
}
