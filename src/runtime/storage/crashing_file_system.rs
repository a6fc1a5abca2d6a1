//! An in-memory file system that injects power loss, failed syncs and a full disk.

use super::file_system::{FileSystem, StoreFile};
use crate::error::StoreError;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

/// The unit that a disk writes atomically.
pub const SECTOR_BYTES: usize = 512;

#[derive(Clone, Default)]
struct Inode {
    /// What a read returns.
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// What the disk would hold if it had received each write since the last sync, in order.
    unsynced_versions: Vec<Vec<u8>>,
}

impl Inode {
    fn update(&mut self, change: impl Fn(&mut Vec<u8>)) {
        change(&mut self.cached);
        let mut version = self.unsynced_versions.last().unwrap_or(&self.durable).clone();
        change(&mut version);
        self.unsynced_versions.push(version);
    }
}

#[derive(Clone, Default)]
struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    faults: Faults,
    evicted_bytes: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Faults {
    /// Every operation after this many fails.
    pub remaining_operations: Option<usize>,
    pub ignores_syncs: bool,
    /// A sync of a file fails and, as on Linux, marks its pages clean.
    pub fails_syncs: bool,
    /// The total size that the named files can have.
    pub capacity_bytes: Option<usize>,
}

#[derive(Clone, Default)]
pub struct CrashingFileSystem(Arc<Mutex<State>>);

pub struct FileHandle(CrashingFileSystem, usize);

impl CrashingFileSystem {
    pub fn set_faults(&self, update: impl FnOnce(&mut Faults)) {
        update(&mut self.0.lock().unwrap().faults);
    }

    pub fn list_files(&self) -> Vec<String> {
        self.0.lock().unwrap().names.keys().cloned().collect()
    }

    #[cfg(not(rpstar_loom))]
    pub fn count_evicted_bytes(&self) -> usize {
        self.0.lock().unwrap().evicted_bytes
    }

    fn begin_operation(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock().unwrap();
        if let Some(remaining) = &mut state.faults.remaining_operations {
            *remaining = remaining.checked_sub(1).ok_or(io::Error::other("the power is off"))?;
        }
        Ok(state)
    }

    /// Returns the file system as the next process finds it after a kill, with the page cache intact.
    #[cfg(not(rpstar_loom))]
    pub fn simulate_kill(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().unwrap().clone())))
    }

    /// Returns the file system after a power loss. For each sector, each size and the directory, `choose` gets the
    /// number of versions and returns the index of the one that survives; 0 is the durable one.
    pub fn simulate_power_loss(&self, mut choose: impl FnMut(usize) -> usize) -> Self {
        let mut state = self.0.lock().unwrap().clone();
        for inode in &mut state.inodes {
            let versions = Vec::from_iter([&inode.durable].into_iter().chain(&inode.unsynced_versions));
            let mut content = vec![0; versions[choose(versions.len())].len()];
            for (index, sector) in content.chunks_mut(SECTOR_BYTES).enumerate() {
                let written = versions[choose(versions.len())].iter().skip(index * SECTOR_BYTES);
                sector.iter_mut().zip(written).for_each(|(to, from)| *to = *from);
            }
            *inode = Inode { cached: content.clone(), durable: content, unsynced_versions: Vec::new() };
        }
        state.names = [&state.durable_names, &state.names][choose(2)].clone();
        state.durable_names = state.names.clone();
        Self(Arc::new(Mutex::new(state)))
    }
}

impl FileSystem for CrashingFileSystem {
    type File = FileHandle;
    type Lock = ();

    fn lock(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn open(&self, name: &str) -> io::Result<FileHandle> {
        Ok(FileHandle(self.clone(), *self.begin_operation()?.names.get(name).ok_or(ErrorKind::NotFound)?))
    }

    fn create(&self, name: &str) -> io::Result<FileHandle> {
        let state = &mut *self.begin_operation()?;
        let index = *state.names.entry(name.to_owned()).or_insert(state.inodes.len());
        state.inodes.resize_with(state.inodes.len().max(index + 1), Inode::default);
        state.inodes[index].update(Vec::clear);
        Ok(FileHandle(self.clone(), index))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.begin_operation()?;
        let index = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.to_owned(), index);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.begin_operation()?.names.remove(name);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.begin_operation()?;
        state.durable_names = state.names.clone();
        Ok(())
    }
}

impl StoreFile for FileHandle {
    fn get_size(&self) -> io::Result<usize> {
        Ok(self.0.0.lock().unwrap().inodes[self.1].cached.len())
    }

    fn read(&self, offset: usize, buffer: &mut [u8]) -> io::Result<usize> {
        io::Read::read(&mut self.0.0.lock().unwrap().inodes[self.1].cached.get(offset..).unwrap_or_default(), buffer)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.0.begin_operation()?;
        let used_bytes: usize = state.names.values().map(|&index| state.inodes[index].cached.len()).sum();
        let growth = (offset + bytes.len()).saturating_sub(state.inodes[self.1].cached.len());
        if growth > 0 && state.faults.capacity_bytes.is_some_and(|capacity| used_bytes + growth > capacity) {
            return Err(ErrorKind::StorageFull.into());
        }
        state.inodes[self.1].update(|content| {
            content.resize(content.len().max(offset + bytes.len()), 0);
            content[offset..][..bytes.len()].copy_from_slice(bytes);
        });
        Ok(())
    }

    fn truncate(&self, size: usize) -> io::Result<()> {
        self.0.begin_operation()?.inodes[self.1].update(|content| content.resize(size, 0));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.0.begin_operation()?;
        let inode = &mut state.inodes[self.1];
        if state.faults.fails_syncs {
            inode.unsynced_versions.clear();
            return Err(io::Error::other("input/output error"));
        }
        if !state.faults.ignores_syncs
            && let Some(latest) = std::mem::take(&mut inode.unsynced_versions).pop()
        {
            inode.durable = latest;
        }
        Ok(())
    }

    /// Later reads get what the disk holds.
    fn evict(&self, range: Range<usize>) {
        let state = &mut *self.0.0.lock().unwrap();
        let Inode { cached, durable, .. } = &mut state.inodes[self.1];
        if !state.faults.ignores_syncs {
            cached[range.clone()].copy_from_slice(&durable[range.clone()]);
        }
        state.evicted_bytes += range.len();
    }
}
