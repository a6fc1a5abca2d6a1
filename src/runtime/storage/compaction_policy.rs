//! Decides when to take a snapshot. The compaction thread measures it, and rewrites the file only if that halves it.

use super::commit_queue::LogStats;
use std::time::{Duration, Instant};

/// A smaller file is never compacted.
const MIN_FILE_BYTES: usize = 4 << 20;
/// A store that shrinks barely grows its file, so a changed store is also measured periodically. The period grows with
/// the file, which bounds the share of CPU time.
const MEASURED_BYTES_PER_SECOND: usize = 32 << 20;
const MIN_PERIOD: Duration = Duration::from_secs(1);
const MAX_PERIOD: Duration = Duration::from_secs(15);
const FAILURE_RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// A file that grows by this much within `LOAD_WINDOW` is under heavy writes, which a compaction would slow.
const HEAVY_LOAD_BYTES: usize = 1 << 20;
const LOAD_WINDOW: Duration = Duration::from_secs(1);
/// Under heavy writes, the file may grow to twice the usual limit, but by no more than this.
const MAX_DEFERRED_BYTES: usize = 256 << 20;

pub struct CompactionPolicy {
    last_snapshot: Option<SnapshotPoint>,
    /// The time and the file's size at the start of the current window.
    window_start: Option<(Instant, usize)>,
    is_load_heavy: bool,
}

#[derive(Clone, Copy)]
struct SnapshotPoint {
    time: Instant,
    commit_count: u64,
    stats: LogStats,
}

impl CompactionPolicy {
    pub fn new() -> Self {
        Self { last_snapshot: None, window_start: None, is_load_heavy: false }
    }

    fn measure_load(&mut self, file_bytes: usize, now: Instant) {
        let (start_time, start_bytes) = *self.window_start.get_or_insert((now, file_bytes));
        let is_heavy = file_bytes >= start_bytes + HEAVY_LOAD_BYTES;
        if is_heavy || now >= start_time + LOAD_WINDOW {
            self.is_load_heavy = is_heavy;
            self.window_start = Some((now, file_bytes));
        } else if file_bytes < start_bytes {
            // A compaction has replaced the file.
            self.window_start = Some((now, file_bytes));
        }
    }

    /// Returns whether to take a snapshot now, and if so assumes that one is taken. `commit_count` increases with every
    /// change of the store.
    pub fn poll(&mut self, stats: LogStats, commit_count: u64, now: Instant) -> bool {
        self.measure_load(stats.file_bytes, now);
        let is_due = |last: SnapshotPoint| {
            if stats.has_compaction_failed {
                return now >= last.time + FAILURE_RETRY_INTERVAL;
            }
            let was_skipped = stats.compaction_count == last.stats.compaction_count;
            let min_size = if was_skipped { last.stats.file_bytes / 8 * 9 } else { 0 };
            let max_size = 2 * stats.live_bytes;
            if self.is_load_heavy {
                return stats.file_bytes > min_size.max(max_size + max_size.min(MAX_DEFERRED_BYTES));
            }
            let period = Duration::from_secs((stats.file_bytes / MEASURED_BYTES_PER_SECOND) as u64);
            stats.file_bytes > min_size.max(max_size)
                || commit_count != last.commit_count && now >= last.time + period.clamp(MIN_PERIOD, MAX_PERIOD)
        };
        let is_due = stats.file_bytes > MIN_FILE_BYTES && !stats.is_compacting && self.last_snapshot.is_none_or(is_due);
        if is_due {
            self.last_snapshot = Some(SnapshotPoint { time: now, commit_count, stats });
        }
        is_due
    }
}

#[cfg(all(test, not(rpstar_loom)))]
mod tests {
    use super::*;

    /// The size in MiB at which a file with `live_mib` is next compacted, if it grows by `step_bytes` each 100 ms until
    /// it has `final_mib`.
    fn find_compacted_size(live_mib: usize, step_bytes: usize, final_mib: usize) -> Option<usize> {
        let mut policy = CompactionPolicy::new();
        let mut stats = LogStats { file_bytes: live_mib << 20, live_bytes: live_mib << 20, ..LogStats::default() };
        let start_time = Instant::now();
        assert!(policy.poll(stats, 0, start_time));
        stats.compaction_count = 1;
        (1..1000).find_map(|step| {
            stats.file_bytes = (stats.file_bytes + step_bytes).min(final_mib << 20);
            let now = start_time + Duration::from_millis(100) * step;
            policy.poll(stats, step.into(), now).then_some(stats.file_bytes >> 20)
        })
    }

    #[test]
    fn heavy_writes_defer_a_compaction_until_a_bound_or_until_they_end() {
        assert_eq!(find_compacted_size(50, 1 << 20, 2000), Some(201));
        assert_eq!(find_compacted_size(500, 1 << 20, 2000), Some(1257));
        assert_eq!(find_compacted_size(50, 1 << 20, 120), Some(120));
        assert_eq!(find_compacted_size(50, 1 << 10, 2000), Some(50), "a light load is measured periodically");
    }
}
