//! Creates a store, recovers it, and appends to it.
//!
//! The first frames hold the snapshot: the metadata, then the machine's store. Each later frame is a batch: a list of
//! metadata changes, then the machine's changes.

use super::compaction::{Compaction, CompactionControl, CompactionSource, NEW_STORE_FILE, NewFile, STORE_FILE};
use super::file_system::{Directory, FileSystem, StoreFile, map_not_found};
use super::format_1::{self, apply_changes};
use super::frames::{self, FIRST_FRAME_OFFSET, FrameReader, FrameWriter, Salt, read_marker, read_preamble, read_range};
use super::metadata::{Identity, Metadata, MetadataChange};
use super::snapshot::{Snapshot, SnapshotDecoder};
use super::sync::Arc;
use super::sync::atomic::Ordering;
use crate::common::encode;
use crate::error::StoreError;
use crate::family::Family;
use std::io::{self, ErrorKind};

fn write_store_file<S: FileSystem>(file_system: &S, snapshot: &dyn Snapshot) -> io::Result<FrameWriter<S::File>> {
    let writer = NewFile::create(file_system, snapshot, |_| Ok(()))?.install()?;
    file_system.sync().map(|()| writer)
}

/// Writes a store file atomically, replacing any existing one.
pub fn create_store<F: Family>(file_system: &impl FileSystem, metadata: &Metadata, store: &F::Store) -> io::Result<()> {
    write_store_file(file_system, &(metadata, store)).map(drop)
}

/// Installs a replacement store. Any existing store is kept under the first free name of the form `store.before-N`.
pub fn replace_store<F: Family>(directory: &Directory, identity: Identity, store: &F::Store) -> io::Result<()> {
    let mut names = (1u64..).map(|number| format!("{STORE_FILE}.before-{number}"));
    let name = names.find(|name| !directory.0.join(name).exists()).expect("a directory has finitely many entries");
    let new_file = NewFile::create(directory, &(Metadata::new_replacement(identity), store), |_| Ok(()))?;
    match directory.rename(STORE_FILE, &name) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => new_file.install().and_then(|_| directory.sync()),
    }
}

/// An open store file.
pub struct Log<S: FileSystem = Directory> {
    file_system: S,
    writer: FrameWriter<S::File>,
    /// Shared with the latest compaction.
    compaction_control: Option<Arc<CompactionControl>>,
    _lock: S::Lock,
}

/// The content of a store file, all of which is durable.
pub struct RecoveredStore<F: Family> {
    pub metadata: Metadata,
    pub store: F::Store,
    /// Whether the file had format 1, which has no log positions.
    pub is_migrated: bool,
}

/// Replays a file of format 2, and drops its torn tail.
fn recover<F: Family, File: StoreFile>(
    file: File,
    salt: Salt,
    expected: &Identity,
) -> Result<(FrameWriter<File>, RecoveredStore<F>), StoreError> {
    let size = file.get_size()?;
    let committed_end = read_marker(&file, salt)?;
    let mut decoder = SnapshotDecoder::new(FrameReader::new(&file, salt, FIRST_FRAME_OFFSET..size));
    let mut metadata: Metadata = decoder.decode()?;
    metadata.identity.check(expected)?;
    let mut store = decoder.decode()?;
    let mut reader = decoder.frames;
    let mut end = reader.offset;
    while reader.read_frame()? {
        let (metadata_changes, changes): (Vec<MetadataChange>, _) =
            postcard::take_from_bytes(&reader.payload).map_err(|_| StoreError::Corrupt(end))?;
        metadata_changes.into_iter().for_each(|change| metadata.apply(change));
        apply_changes::<F>(&mut store, changes).ok_or(StoreError::Corrupt(end))?;
        end = reader.offset;
    }
    if end < committed_end || salt.has_later_header(end, &read_range(&file, end..size)?) {
        return Err(StoreError::Corrupt(end));
    }
    // The frames after the marker may exist only in the page cache. After a failed sync the kernel marks such pages
    // clean, so they must be written again before a sync means anything.
    file.write(committed_end, &read_range(&file, committed_end..end)?)?;
    file.truncate(end)?;
    let mut writer = FrameWriter::new(file, salt, end);
    writer.sync()?;
    writer.write_marker()?;
    Ok((writer, RecoveredStore { metadata, store, is_migrated: false }))
}

impl<S: FileSystem> Log<S> {
    /// Locks and recovers a store. A file of format 1 is rewritten in format 2, and one that is refused is unchanged.
    pub fn open<F: Family>(file_system: S, expected: &Identity) -> Result<(Self, RecoveredStore<F>), StoreError> {
        let lock = file_system.lock()?;
        let file = file_system.open(STORE_FILE).map_err(map_not_found)?;
        file_system.remove(NEW_STORE_FILE)?;
        // The last run may have ended between a rename and its sync.
        file_system.sync()?;
        let (writer, recovered) = match read_preamble(&file)? {
            (frames::VERSION, salt) => recover(file, salt, expected)?,
            (format_1::VERSION, salt) => {
                let bytes = read_range(&file, 0..file.get_size()?)?;
                let (metadata, store) = format_1::read_store::<F>(&bytes, salt, expected)?;
                let writer = write_store_file(&file_system, &(&metadata, &store))?;
                (writer, RecoveredStore { metadata, store, is_migrated: true })
            }
            (version, _) => return Err(StoreError::Version(version)),
        };
        Ok((Self { file_system, writer, compaction_control: None, _lock: lock }, recovered))
    }

    /// Replaces the file's content atomically.
    pub fn rewrite<F: Family>(&mut self, metadata: &Metadata, store: &F::Store) -> io::Result<()> {
        self.writer = write_store_file(&self.file_system, &(metadata, store))?;
        Ok(())
    }

    /// The size of the file's frames in bytes.
    pub fn size(&self) -> usize {
        self.writer.end
    }

    /// Writes a batch without making it durable. After an error it can be called again.
    pub(super) fn write_batch(&mut self, metadata_changes: &[MetadataChange], changes: &[u8]) -> io::Result<()> {
        self.writer.write_frame(&[&encode(&metadata_changes), changes])
    }

    /// Makes the batch that was just written durable. After an error the log must be reopened.
    pub(super) fn commit(&mut self) -> io::Result<()> {
        self.writer.preallocate();
        self.writer.sync()?;
        if let Some(control) = &self.compaction_control {
            control.committed_end.store(self.writer.end, Ordering::Release);
        }
        self.writer.write_marker()
    }

    /// Writes a batch and makes it durable.
    pub fn append(&mut self, metadata_changes: &[MetadataChange], changes: &[u8]) -> io::Result<()> {
        self.write_batch(metadata_changes, changes).and_then(|()| self.commit())
    }

    /// Makes the commit marker durable, which otherwise happens with the next batch.
    pub(super) fn sync_marker(&self) -> io::Result<()> {
        self.writer.file.sync()
    }

    /// Starts a compaction whose snapshot holds exactly the batches appended so far.
    pub(super) fn begin_compaction(&mut self) -> CompactionSource<S> {
        let control = Arc::new(CompactionControl { snapshot_end: self.writer.end, ..CompactionControl::default() });
        control.committed_end.store(self.writer.end, Ordering::Release);
        self.compaction_control = Some(control.clone());
        CompactionSource {
            file_system: self.file_system.clone(),
            file: self.writer.file.clone(),
            salt: self.writer.salt,
            copied_end: self.writer.end,
            control,
        }
    }

    pub(super) fn should_throttle(&self) -> bool {
        self.compaction_control.as_ref().is_some_and(|control| control.should_throttle(self.writer.end))
    }

    pub(super) fn cancel_compaction(&mut self) {
        if let Some(control) = self.compaction_control.take() {
            control.is_cancelled.store(true, Ordering::Relaxed);
        }
    }

    /// Switches to the compacted file. After the inner error the log continues on the old file; after the outer error
    /// it must be reopened.
    pub(super) fn finish_compaction(&mut self, compaction: Compaction<S>) -> io::Result<io::Result<()>> {
        self.compaction_control = None;
        let old_writer = match compaction.finish(self.writer.end) {
            Ok(writer) => std::mem::replace(&mut self.writer, writer),
            Err(error) => return Ok(Err(error)),
        };
        self.file_system.sync()?;
        std::sync::Arc::into_inner(old_writer.file).into_iter().for_each(StoreFile::close_in_background);
        Ok(Ok(()))
    }
}
