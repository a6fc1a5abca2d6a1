//! The hand-off between a node's network thread and its log writer. No message is released before every earlier
//! change is durable. Changes that are submitted during one sync share the next (group commit).

use super::metadata::MetadataChange;
use super::position::LogPosition;
use super::snapshot::Snapshot;
use super::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::collections::VecDeque;
use std::sync::PoisonError;

/// Above the size of a full batch, so that only a hand-over makes a buffer grow and shrink.
const MAX_IDLE_BUFFER_BYTES: usize = 8 << 20;

/// The changes of one log frame.
#[derive(Default)]
pub struct Batch {
    pub metadata_changes: Vec<MetadataChange>,
    /// The machine's changes, encoded.
    pub changes: Vec<u8>,
    /// The number of the last submission that it includes.
    last_submission: u64,
}

impl Batch {
    /// Returns the log position after this batch, if the batch changes it.
    pub fn get_position(&self) -> Option<LogPosition> {
        self.metadata_changes.iter().rev().find_map(|change| match change {
            MetadataChange::Position(position) => Some(*position),
            _ => None,
        })
    }
}

pub enum Job {
    Append(Batch),
    /// Compact the log if that halves it. The snapshot holds exactly the changes of the earlier jobs.
    Compact(Box<dyn Snapshot>),
    /// The compaction thread has ended.
    FinishCompaction,
    SyncMarker,
}

/// The log writer's statistics.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogStats {
    pub file_bytes: usize,
    /// The encoded size of the last snapshot.
    pub live_bytes: usize,
    /// Whether a [`Job::Compact`] is queued or running.
    pub is_compacting: bool,
    pub has_compaction_failed: bool,
    pub compaction_count: u64,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// A written batch, whose buffers are reused.
    free_batch: Batch,
    durable_submission: u64,
    stats: LogStats,
    is_closed: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    job_available: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update_and_notify(&self, update: impl FnOnce(&mut State)) {
        update(&mut self.lock());
        self.job_available.notify_one();
    }
}

/// The network thread's end. It holds messages of type `T`.
pub struct CommitQueue<T> {
    shared: Arc<Shared>,
    submission_count: u64,
    /// The last submission with machine changes.
    barrier: u64,
    /// Messages, each with the submission that must be durable before it is released.
    held: VecDeque<(u64, T)>,
}

/// The log writer's end.
#[derive(Clone)]
pub struct JobReceiver(Arc<Shared>);

impl<T> CommitQueue<T> {
    pub fn new() -> (Self, JobReceiver) {
        let shared = Arc::new(Shared::default());
        (Self { shared: shared.clone(), submission_count: 0, barrier: 0, held: VecDeque::new() }, JobReceiver(shared))
    }

    /// Submits the changes of whole steps, which become durable atomically. A submission with only peer positions
    /// holds no message back.
    pub fn submit(&mut self, metadata_changes: &[MetadataChange], changes: &[u8]) {
        if metadata_changes.is_empty() && changes.is_empty() {
            return;
        }
        self.submission_count += 1;
        if !changes.is_empty() || metadata_changes.iter().any(|it| !matches!(it, MetadataChange::PeerPosition(..))) {
            self.barrier = self.submission_count;
        }
        self.shared.update_and_notify(|state| {
            if !matches!(state.jobs.back(), Some(Job::Append(_))) {
                state.jobs.push_back(Job::Append(std::mem::take(&mut state.free_batch)));
            }
            let Some(Job::Append(batch)) = state.jobs.back_mut() else { unreachable!("a batch was just pushed") };
            for &change in metadata_changes {
                match (batch.metadata_changes.last_mut(), change) {
                    (Some(last @ MetadataChange::Position(_)), MetadataChange::Position(_)) => *last = change,
                    _ => batch.metadata_changes.push(change),
                }
            }
            batch.changes.extend_from_slice(changes);
            batch.last_submission = self.submission_count;
        });
    }

    /// Holds `messages` until every change submitted so far is durable.
    pub fn hold(&mut self, messages: T) {
        self.held.push_back((self.barrier, messages));
    }

    /// Returns the oldest held messages, if they may be sent.
    pub fn release(&mut self) -> Option<T> {
        let &(barrier, _) = self.held.front()?;
        let is_durable = self.is_durable(barrier);
        self.held.pop_front_if(|_| is_durable).map(|(_, messages)| messages)
    }

    /// The last submission that holds messages back.
    pub fn barrier(&self) -> u64 {
        self.barrier
    }

    pub fn is_durable(&self, submission: u64) -> bool {
        submission <= self.shared.lock().durable_submission
    }

    /// Requests a compaction, unless one is in progress. `snapshot` holds exactly the changes submitted so far.
    pub fn request_compaction(&mut self, snapshot: impl Snapshot + 'static) {
        self.shared.update_and_notify(|state| {
            if !std::mem::replace(&mut state.stats.is_compacting, true) {
                state.jobs.push_back(Job::Compact(Box::new(snapshot)));
            }
        });
    }

    pub fn request_marker_sync(&mut self) {
        self.shared.update_and_notify(|state| state.jobs.push_back(Job::SyncMarker));
    }

    pub fn get_stats(&self) -> LogStats {
        self.shared.lock().stats
    }

    pub fn submission_count(&self) -> u64 {
        self.submission_count
    }

    /// Makes the log writer return once it has run the queued jobs.
    pub fn close(&self) {
        self.shared.update_and_notify(|state| state.is_closed = true);
    }
}

/// A panic of the network thread must not leave the log writer waiting.
impl<T> Drop for CommitQueue<T> {
    fn drop(&mut self) {
        self.close();
    }
}

impl JobReceiver {
    /// Waits for the next job. Returns `None` once the queue is closed and empty.
    pub(super) fn wait_for_job(&self) -> Option<Job> {
        let mut state = self.0.lock();
        while state.jobs.is_empty() && !state.is_closed {
            state = self.0.job_available.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state.jobs.pop_front()
    }

    pub(super) fn push_job(&self, job: Job) {
        self.0.update_and_notify(|state| state.jobs.push_back(job));
    }

    /// Allows the messages that wait for `batch` to be released.
    pub(super) fn mark_durable(&self, mut batch: Batch, file_bytes: usize) {
        batch.metadata_changes.clear();
        batch.changes.clear();
        batch.changes.shrink_to(MAX_IDLE_BUFFER_BYTES);
        let mut state = self.0.lock();
        state.durable_submission = batch.last_submission;
        state.stats.file_bytes = file_bytes;
        state.free_batch = batch;
    }

    pub(super) fn update_stats(&self, update: impl FnOnce(&mut LogStats)) {
        update(&mut self.0.lock().stats);
    }
}
