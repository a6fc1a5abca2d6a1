//! The log writer: runs the jobs of a commit queue, and supervises the compaction thread.

use super::commit_queue::{Batch, Job, JobReceiver};
use super::compaction::Compaction;
use super::file_system::FileSystem;
use super::log::Log;
use super::snapshot::Snapshot;
use super::sync::thread::{self, JoinHandle};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

const THROTTLE_STEP: Duration = Duration::from_micros(500);
/// Whatever the compaction does, a batch causes at most this many steps, and one more for each `BYTES_PER_THROTTLE_STEP`.
const BASE_THROTTLE_STEPS: usize = 10;
const BYTES_PER_THROTTLE_STEP: usize = 24 << 10;
const COMPACTION_STACK_BYTES: usize = 1 << 20;

/// The snapshot's encoded size, and the prepared compaction unless it would not halve the file.
type CompactionResult<S> = (usize, Option<io::Result<Compaction<S>>>);

struct Writer<'a, S: FileSystem> {
    log: &'a mut Log<S>,
    jobs: JobReceiver,
    compaction_thread: Option<JoinHandle<CompactionResult<S>>>,
}

/// Runs `jobs` until their queue is closed. For each batch it calls `on_sync` with the write's latency, allows the
/// batch's messages to be released, and calls `wake`. After an error no further message is released.
pub fn run_writer<S: FileSystem>(
    log: &mut Log<S>,
    jobs: JobReceiver,
    mut on_sync: impl FnMut(&Batch, Duration),
    wake: impl Fn(),
) -> io::Result<()> {
    jobs.update_stats(|stats| stats.file_bytes = log.size());
    let mut writer = Writer { log, jobs, compaction_thread: None };
    while let Some(job) = writer.jobs.wait_for_job() {
        match job {
            Job::Append(batch) => {
                let start_time = Instant::now();
                writer.append(&batch)?;
                on_sync(&batch, start_time.elapsed());
                let batch_len = batch.changes.len();
                writer.jobs.mark_durable(batch, writer.log.size());
                wake();
                writer.throttle(batch_len);
            }
            Job::Compact(snapshot) => writer.start_compaction(snapshot),
            Job::FinishCompaction => writer.finish_compaction()?,
            Job::SyncMarker => writer.log.sync_marker()?,
        }
    }
    writer.log.sync_marker()
}

impl<S: FileSystem> Writer<'_, S> {
    fn append(&mut self, batch: &Batch) -> io::Result<()> {
        match self.log.write_batch(&batch.metadata_changes, &batch.changes) {
            // The compaction's file may have taken the space.
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
                    && self.compaction_thread.is_some() =>
            {
                self.abort_compaction();
                self.log.append(&batch.metadata_changes, &batch.changes)
            }
            result => result.and_then(|()| self.log.commit()),
        }
    }

    fn throttle(&self, batch_len: usize) {
        (0..BASE_THROTTLE_STEPS + batch_len / BYTES_PER_THROTTLE_STEP)
            .take_while(|_| self.log.should_throttle())
            .for_each(|_| std::thread::sleep(THROTTLE_STEP));
    }

    fn start_compaction(&mut self, snapshot: Box<dyn Snapshot>) {
        let source = self.log.begin_compaction();
        let jobs = self.jobs.clone();
        let compact = move || {
            let live_bytes = snapshot.get_encoded_size();
            let compaction = (source.copied_end > 2 * live_bytes).then(|| Compaction::prepare(source, snapshot));
            jobs.push_job(Job::FinishCompaction);
            (live_bytes, compaction)
        };
        match thread::Builder::new().name("compaction".to_owned()).stack_size(COMPACTION_STACK_BYTES).spawn(compact) {
            Ok(thread) => self.compaction_thread = Some(thread),
            Err(error) => self.report_compaction(Some(Err(error))),
        }
    }

    /// Waits until the compaction's file is removed. Its `FinishCompaction` job then reports the failure.
    fn abort_compaction(&mut self) {
        self.log.cancel_compaction();
        drop(self.compaction_thread.take().map(JoinHandle::join));
    }

    fn finish_compaction(&mut self) -> io::Result<()> {
        let Some(thread) = self.compaction_thread.take() else {
            self.report_compaction(Some(Err(ErrorKind::StorageFull.into())));
            return Ok(());
        };
        let (live_bytes, compaction) = thread.join().map_err(|_| io::Error::other("the compaction thread panicked"))?;
        let result = match compaction {
            Some(Ok(compaction)) => Some(self.log.finish_compaction(compaction)?),
            Some(Err(error)) => Some(Err(error)),
            None => None,
        };
        self.jobs.update_stats(|stats| stats.live_bytes = live_bytes);
        self.report_compaction(result);
        Ok(())
    }

    /// `result` is `None` if the compaction was skipped.
    fn report_compaction(&mut self, result: Option<io::Result<()>>) {
        self.log.cancel_compaction();
        if let Some(Err(error)) = &result {
            tracing::warn!(%error, "compaction failed; the store is intact, and compaction will be retried");
        }
        self.jobs.update_stats(|stats| {
            stats.file_bytes = self.log.size();
            stats.is_compacting = false;
            stats.has_compaction_failed = matches!(result, Some(Err(_)));
            stats.compaction_count += u64::from(matches!(result, Some(Ok(()))));
        });
    }
}

/// The compaction thread must not outlive the lock on the directory.
impl<S: FileSystem> Drop for Writer<'_, S> {
    fn drop(&mut self) {
        self.abort_compaction();
    }
}
