//! Simulates what the disk holds of one file, as opposed to the page cache.
//!
//! When a sync fails, Linux marks the unwritten pages clean. They still read as written, and later syncs succeed, but
//! they never reach the disk unless they are written again.

use super::file_calls::{CallHandler, CallVerdict, FileCall};
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub const SECTOR_BYTES: usize = 512;

struct DiskState {
    file: File,
    durable_bytes: Vec<u8>,
    /// What the next sync writes.
    dirty_ranges: Vec<Range<usize>>,
    should_fail: bool,
    has_failed: bool,
    /// The first error of the simulation itself.
    error: Option<io::Error>,
}

impl DiskState {
    fn write_back(&mut self) -> io::Result<()> {
        let size = self.file.metadata()?.len() as usize;
        self.durable_bytes.resize(size, 0);
        for range in self.dirty_ranges.drain(..).filter(|range| range.start < size) {
            self.file.read_exact_at(&mut self.durable_bytes[range.start..range.end.min(size)], range.start as u64)?;
        }
        Ok(())
    }

    fn handle_call(&mut self, path: &Path, call: FileCall) -> io::Result<CallVerdict> {
        let get_identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
        // The path is gone if the process has been killed since the call.
        if fs::metadata(path).ok().map(get_identity) != Some(get_identity(self.file.metadata()?)) {
            return Ok(CallVerdict::Run);
        }
        match call {
            FileCall::Write(range) => self.dirty_ranges.push(range),
            // A store's first sector alone has no data to lose.
            FileCall::Sync if self.should_fail && self.dirty_ranges.iter().any(|range| range.end > SECTOR_BYTES) => {
                self.dirty_ranges.clear();
                self.should_fail = false;
                self.has_failed = true;
                return Ok(CallVerdict::Fail);
            }
            FileCall::Sync => self.write_back()?,
        }
        Ok(CallVerdict::Run)
    }
}

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<DiskState>>);

impl SimulatedDisk {
    /// Assumes that the file at `path` is durable, and that only processes with [`Self::create_handler`] write it.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(Arc::new(Mutex::new(DiskState {
            file: File::options().read(true).write(true).open(path)?,
            durable_bytes: fs::read(path)?,
            dirty_ranges: Vec::new(),
            should_fail: false,
            has_failed: false,
            error: None,
        }))))
    }

    fn lock(&self) -> MutexGuard<'_, DiskState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn create_handler(&self) -> CallHandler {
        let disk = self.clone();
        Box::new(move |path, call| {
            let mut state = disk.lock();
            state.handle_call(path, call).unwrap_or_else(|error| {
                state.error.get_or_insert(error);
                CallVerdict::Run
            })
        })
    }

    /// Sets whether the next sync of data fails.
    pub fn set_failing(&self, should_fail: bool) {
        self.lock().should_fail = should_fail;
    }

    pub fn has_failed(&self) -> bool {
        self.lock().has_failed
    }

    /// Leaves in the file what a clean reboot would. No process may be writing it.
    pub fn drop_page_cache(&self) -> io::Result<()> {
        let mut state = self.lock();
        state.error.take().map_or(Ok(()), Err)?;
        state.write_back()?;
        state.file.write_all_at(&state.durable_bytes, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_of_a_failed_sync_are_lost_unless_they_are_written_again() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let disk = SimulatedDisk::open(file.path()).unwrap();
        let mut handler = disk.create_handler();
        let mut write_and_sync = |offset: usize, bytes: &[u8]| {
            let start = SECTOR_BYTES + offset;
            handler(file.path(), FileCall::Write(start..start + bytes.len()));
            file.as_file().write_all_at(bytes, start as u64).unwrap();
            handler(file.path(), FileCall::Sync) == CallVerdict::Run
        };
        assert!(write_and_sync(0, b"a"));
        disk.set_failing(true);
        assert!(!write_and_sync(1, b"bc"));
        assert!(write_and_sync(2, b"cd"));
        assert_eq!(&fs::read(file.path()).unwrap()[SECTOR_BYTES..], b"abcd");
        disk.drop_page_cache().unwrap();
        assert_eq!(&fs::read(file.path()).unwrap()[SECTOR_BYTES..], b"a\0cd");
    }
}
