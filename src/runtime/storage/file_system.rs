//! The file operations of the log, behind traits so that tests can inject power loss and I/O errors.

use crate::error::StoreError;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Freeing a large file at once stalls the file system's journal, and with it every sync.
const TRUNCATE_STEP_BYTES: u64 = 4 << 20;
const TRUNCATE_STEP_INTERVAL: Duration = Duration::from_millis(5);

/// A node's directory.
pub trait FileSystem: Clone + Send + 'static {
    type File: StoreFile;
    type Lock;

    fn lock(&self) -> Result<Self::Lock, StoreError>;
    fn open(&self, name: &str) -> io::Result<Self::File>;
    /// Truncates any existing file of that name.
    fn create(&self, name: &str) -> io::Result<Self::File>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Succeeds if the file does not exist.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the directory's entries durable.
    fn sync(&self) -> io::Result<()>;
}

/// A file that is open for reading and writing.
pub trait StoreFile: Sized + Send + Sync + 'static {
    fn get_size(&self) -> io::Result<usize>;
    /// Returns the number of bytes read, which is 0 at the end of the file.
    fn read(&self, offset: usize, buffer: &mut [u8]) -> io::Result<usize>;
    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: usize) -> io::Result<()>;
    /// Makes the file's content and size durable.
    fn sync(&self) -> io::Result<()>;
    /// Advises the system to drop the durable bytes in `range` from its page cache.
    fn evict(&self, _range: Range<usize>) {}
    /// Closes a file that has been replaced, without blocking while its blocks are freed.
    fn close_in_background(self) {}
}

pub fn map_not_found(error: io::Error) -> StoreError {
    if error.kind() == ErrorKind::NotFound { StoreError::Missing } else { error.into() }
}

/// An exclusive lock on a node's directory. The store file cannot carry the lock, since compaction replaces it.
pub struct DirectoryLock(#[expect(dead_code, reason = "closing it releases the lock")] File);

impl DirectoryLock {
    pub fn acquire(directory: &Path) -> Result<Self, StoreError> {
        let directory = File::open(directory).map_err(map_not_found)?;
        match directory.try_lock() {
            Ok(()) => Ok(Self(directory)),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

/// A directory of the real file system.
#[derive(Clone)]
pub struct Directory(pub PathBuf);

impl FileSystem for Directory {
    type File = File;
    type Lock = DirectoryLock;

    fn lock(&self) -> Result<DirectoryLock, StoreError> {
        DirectoryLock::acquire(&self.0)
    }

    fn open(&self, name: &str) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).open(self.0.join(name))
    }

    fn create(&self, name: &str) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).create(true).truncate(true).mode(0o600).open(self.0.join(name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        std::fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match std::fs::remove_file(self.0.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }
}

impl StoreFile for File {
    fn get_size(&self) -> io::Result<usize> {
        Ok(self.metadata()?.len() as usize)
    }

    fn read(&self, offset: usize, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_at(buffer, offset as u64)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset as u64)
    }

    fn truncate(&self, size: usize) -> io::Result<()> {
        self.set_len(size as u64)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn evict(&self, range: Range<usize>) {
        let Some(len) = std::num::NonZero::new(range.len() as u64) else { return };
        let _ = rustix::fs::fadvise(self, range.start as u64, Some(len), rustix::fs::Advice::DontNeed);
    }

    fn close_in_background(self) {
        let free_blocks = move || -> io::Result<()> {
            let metadata = self.metadata()?;
            // A file that still has a hard link belongs to whoever made the link.
            let step_count = if metadata.nlink() == 0 { metadata.len() / TRUNCATE_STEP_BYTES } else { 0 };
            for step in (1..step_count).rev() {
                self.set_len(step * TRUNCATE_STEP_BYTES)?;
                self.sync_data()?;
                std::thread::sleep(TRUNCATE_STEP_INTERVAL);
            }
            Ok(())
        };
        // After any failure, closing the file frees the rest.
        let _ = std::thread::Builder::new().name("truncation".to_owned()).spawn(free_blocks);
    }
}
