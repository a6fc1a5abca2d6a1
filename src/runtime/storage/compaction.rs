//! Writes a new store file while the old one is still appended to: first a snapshot, then the frames that the old file
//! has gained since. The old file stays complete until the rename, so a compaction can fail or crash at any point.

use super::file_system::FileSystem;
use super::frames::{FrameReader, FrameWriter, Salt};
use super::page_cache::CacheEvictor;
use super::snapshot::Snapshot;
use super::sync::Arc;
use super::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::io::{self, ErrorKind};

pub const STORE_FILE: &str = "store";
pub const NEW_STORE_FILE: &str = "store.new";
/// The new file is synced in steps, since a sync of the log can have to wait for all its unwritten data.
const SYNC_STEP_BYTES: usize = 512 << 10;
/// The background copy continues until no more than this is left to copy while appends wait.
const MAX_FINAL_COPY_BYTES: usize = if cfg!(test) { 0 } else { 1 << 20 };
/// What is overwritten while a snapshot is held stays in memory twice. So after an allowance, the log may grow by only
/// one byte for this many bytes of the snapshot.
const SNAPSHOT_BYTES_PER_LOG_BYTE: usize = 16;
/// While the log's own frames are copied, it may grow by half of what is copied, so that little is left for the end.
const COPIED_BYTES_PER_LOG_BYTE: usize = 2;
const UNTHROTTLED_LOG_BYTES: usize = 12 << 20;

/// A store file under construction. Dropping it before [`Self::install`] removes it.
pub struct NewFile<S: FileSystem> {
    file_system: S,
    /// `None` once it is installed.
    writer: Option<FrameWriter<S::File>>,
    synced_end: usize,
}

impl<S: FileSystem> NewFile<S> {
    /// Creates the file and writes `snapshot` to it. `on_chunk` is called with each chunk's length.
    pub fn create(
        file_system: &S,
        snapshot: &dyn Snapshot,
        on_chunk: impl Fn(usize) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut file = Self { file_system: file_system.clone(), writer: None, synced_end: 0 };
        file.writer = Some(FrameWriter::create(file_system.create(NEW_STORE_FILE)?)?);
        snapshot.write_chunks(&mut |chunk| on_chunk(chunk.len()).and_then(|()| file.write_frame(chunk)))?;
        Ok(file)
    }

    fn get_writer(&mut self) -> &mut FrameWriter<S::File> {
        self.writer.as_mut().expect("`install` consumes the file")
    }

    fn write_frame(&mut self, payload: &[u8]) -> io::Result<()> {
        self.get_writer().write_frame(&[payload])?;
        if self.get_writer().end >= self.synced_end + SYNC_STEP_BYTES { self.sync() } else { Ok(()) }
    }

    fn sync(&mut self) -> io::Result<()> {
        self.synced_end = self.get_writer().end;
        self.get_writer().sync()
    }

    /// Makes the file durable and renames it over the store. The caller must sync the directory before it appends.
    pub fn install(mut self) -> io::Result<FrameWriter<S::File>> {
        self.get_writer().write_marker()?;
        self.sync()?;
        self.file_system.rename(NEW_STORE_FILE, STORE_FILE)?;
        Ok(self.writer.take().expect("`install` consumes the file"))
    }
}

impl<S: FileSystem> Drop for NewFile<S> {
    fn drop(&mut self) {
        // After a rename there is nothing to remove. After a failure, the next start removes the file.
        let _ = self.file_system.remove(NEW_STORE_FILE);
    }
}

/// The state that a log shares with its compaction.
#[derive(Default)]
pub struct CompactionControl {
    /// The end of the old file's frames when the snapshot was taken.
    pub snapshot_end: usize,
    /// The end of the old file's durable frames.
    pub committed_end: AtomicUsize,
    /// The bytes by which the compaction's progress so far allows the log to grow.
    pub earned_log_bytes: AtomicUsize,
    pub is_cancelled: AtomicBool,
}

impl CompactionControl {
    /// Whether a log that ends at `end` should wait for the compaction to make progress.
    pub fn should_throttle(&self, end: usize) -> bool {
        let excess = (end - self.snapshot_end).saturating_sub(UNTHROTTLED_LOG_BYTES);
        excess > self.earned_log_bytes.load(Ordering::Relaxed)
    }

    fn check_cancelled(&self) -> io::Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
    }
}

/// The file that is being compacted.
pub struct CompactionSource<S: FileSystem> {
    pub file_system: S,
    pub file: std::sync::Arc<S::File>,
    pub salt: Salt,
    /// The end of the frames whose changes the snapshot or the new file holds.
    pub copied_end: usize,
    pub control: Arc<CompactionControl>,
}

/// A compaction whose snapshot is written.
pub struct Compaction<S: FileSystem> {
    source: CompactionSource<S>,
    target: NewFile<S>,
}

impl<S: FileSystem> Compaction<S> {
    /// Does the part of a compaction that runs concurrently with appends. `snapshot` holds exactly the changes before
    /// `source.copied_end`.
    pub fn prepare(source: CompactionSource<S>, snapshot: Box<dyn Snapshot>) -> io::Result<Self> {
        let target = NewFile::create(&source.file_system, &*snapshot, |chunk_len| {
            source.control.earned_log_bytes.fetch_add(chunk_len / SNAPSHOT_BYTES_PER_LOG_BYTE, Ordering::Relaxed);
            source.control.check_cancelled()
        });
        drop(snapshot);
        let mut compaction = Self { source, target: target? };
        let mut previous_backlog = usize::MAX;
        loop {
            compaction.target.sync()?;
            let committed_end = compaction.source.control.committed_end.load(Ordering::Acquire);
            let backlog = committed_end - compaction.source.copied_end;
            // A backlog that does not shrink is left to the final copy, which holds appends back.
            if !(MAX_FINAL_COPY_BYTES + 1..previous_backlog).contains(&backlog) {
                return Ok(compaction);
            }
            compaction.copy_frames(committed_end)?;
            previous_backlog = backlog;
        }
    }

    fn copy_frames(&mut self, end: usize) -> io::Result<()> {
        let mut reader = FrameReader::new(&*self.source.file, self.source.salt, self.source.copied_end..end);
        let mut evictor = CacheEvictor::starting_at(reader.offset);
        while reader.offset < end {
            self.source.control.check_cancelled()?;
            if !reader.read_frame()? {
                return Err(io::Error::other(format!("the store is corrupt at byte {}", reader.offset)));
            }
            evictor.evict_through(&*self.source.file, reader.offset);
            self.target.write_frame(&reader.payload)?;
            self.source
                .control
                .earned_log_bytes
                .fetch_add(reader.payload.len() / COPIED_BYTES_PER_LOG_BYTE, Ordering::Relaxed);
        }
        self.source.copied_end = end;
        Ok(())
    }

    /// Copies the remaining frames before `end` and installs the new file. No append may run concurrently.
    pub fn finish(mut self, end: usize) -> io::Result<FrameWriter<S::File>> {
        self.copy_frames(end)?;
        self.target.install()
    }
}
