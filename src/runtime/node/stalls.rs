//! Detects tasks, such as splits and catch-ups, that make no progress.

use crate::status::WarningKind;
use rpstar_protocol::{PendingTask, Task};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Several retransmissions at the longest backoff.
const STALL_TIMEOUT: Duration = Duration::from_secs(3);

/// The time at which each pending task was first seen with its current progress marker.
#[derive(Default)]
pub struct StallDetector(BTreeMap<(Task, u64), Instant>);

impl StallDetector {
    /// Takes the currently pending tasks, and returns a warning for each that is stalled.
    pub fn find_stalls(&mut self, tasks: Vec<PendingTask>, now: Instant) -> Vec<WarningKind> {
        let previous = std::mem::take(&mut self.0);
        let mut stalls = Vec::new();
        for PendingTask { task, awaited, progress } in tasks {
            let start_time = previous.get(&(task, progress)).copied().unwrap_or(now);
            self.0.insert((task, progress), start_time);
            stalls.extend((now >= start_time + STALL_TIMEOUT).then_some(WarningKind::Stalled { task, awaited }));
        }
        stalls
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rpstar_protocol::ServerId;

    #[test]
    fn a_task_is_stalled_only_while_it_is_pending_without_progress() {
        let mut detector = StallDetector::default();
        let start_time = Instant::now();
        let samples = [(0, Some(1)), (2, Some(1)), (3, Some(1)), (4, Some(2)), (7, Some(2)), (8, None), (9, Some(2))];
        let stall_counts = samples.map(|(seconds, progress)| {
            let task = progress.map(|progress| PendingTask { task: Task::Split, awaited: vec![ServerId(1)], progress });
            detector.find_stalls(Vec::from_iter(task), start_time + Duration::from_secs(seconds)).len()
        });
        assert_eq!(stall_counts, [0, 0, 1, 0, 1, 0, 0]);
    }
}
