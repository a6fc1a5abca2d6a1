//! Log positions, by which a node recognizes an old copy of its store.

use crate::common::encode;
use crate::config::ClusterId;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAX_RUNS: usize = 64;
const MAGIC: &[u8; 12] = b"rpstar posit";
const VERSION: u32 = 1;
const FILE_LEN: usize = 64;

/// A random number that identifies one run of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunId(pub u64);

/// Identifies a commit in the history of one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    /// Increases when the node's store is replaced.
    pub generation: u32,
    /// The number of commits of machine changes in this generation.
    pub sequence: u64,
    /// The run that made the commit. It distinguishes the commits of an old copy that has been written to since.
    pub run: RunId,
}

impl LogPosition {
    pub fn is_after(self, other: Self) -> bool {
        (self.generation, self.sequence) > (other.generation, other.sequence)
    }
}

/// The positions that a store has passed through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogHistory {
    /// The last position of each of the latest earlier runs of this generation, oldest first.
    run_ends: VecDeque<LogPosition>,
    current: LogPosition,
}

impl LogHistory {
    pub fn current(&self) -> LogPosition {
        self.current
    }

    pub fn advance(&mut self, position: LogPosition) {
        if position.generation != self.current.generation {
            self.run_ends.clear();
        } else if position.run != self.current.run && self.current.sequence > 0 {
            if self.run_ends.len() == MAX_RUNS {
                self.run_ends.pop_front();
            }
            self.run_ends.push_back(self.current);
        }
        self.current = position;
    }

    /// Whether the store includes the commit at `position`, or has replaced the store that did.
    pub fn includes(&self, position: LogPosition) -> bool {
        if position.generation != self.current.generation || position.sequence == 0 {
            return position.generation <= self.current.generation;
        }
        let mut run_ends = self.run_ends.iter().chain([&self.current]).enumerate();
        // A position from before the oldest retained run cannot be compared with its own run.
        run_ends
            .find(|(_, end)| end.sequence >= position.sequence)
            .is_some_and(|(index, end)| end.run == position.run || index == 0 && self.run_ends.len() == MAX_RUNS)
    }
}

/// A local record of a node's last durable position, apart from its store. It may lag after a power loss, but is never
/// ahead of the store.
pub struct PositionFile {
    file: File,
    checksum_seed: u64,
}

fn get_checksum_seed(cluster_id: &ClusterId) -> u64 {
    xxh3_64_with_seed(&cluster_id.0, 0)
}

fn encode_position(position: LogPosition, checksum_seed: u64) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &encode(&position)].concat();
    bytes.resize(FILE_LEN - 8, 0);
    bytes.extend(xxh3_64_with_seed(&bytes, checksum_seed).to_le_bytes());
    bytes
}

impl PositionFile {
    /// Returns `None` if the file is missing, damaged or of another cluster.
    pub fn read(path: &Path, cluster_id: &ClusterId) -> Option<LogPosition> {
        let mut bytes = [0; FILE_LEN];
        File::open(path).and_then(|mut file| file.read_exact(&mut bytes)).ok()?;
        let position = postcard::from_bytes(&bytes[MAGIC.len() + 4..]).ok()?;
        (encode_position(position, get_checksum_seed(cluster_id)) == bytes).then_some(position)
    }

    /// Opens or creates the file, and writes `position` to it.
    pub fn create(path: &Path, cluster_id: &ClusterId, position: LogPosition) -> io::Result<Self> {
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        let file = Self { file, checksum_seed: get_checksum_seed(cluster_id) };
        file.write(position).map(|()| file)
    }

    pub fn write(&self, position: LogPosition) -> io::Result<()> {
        self.file.write_all_at(&encode_position(position, self.checksum_seed), 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn position(generation: u32, sequence: u64, run: u64) -> LogPosition {
        LogPosition { generation, sequence, run: RunId(run) }
    }

    #[test]
    fn history_includes_its_own_commits_but_not_those_of_a_fork() {
        let mut history = LogHistory::default();
        [position(0, 5, 1), position(0, 9, 3)].into_iter().for_each(|it| history.advance(it));
        let included = [position(0, 0, 0), position(0, 5, 1), position(0, 6, 3), position(0, 9, 3)];
        let excluded = [position(0, 6, 1), position(0, 7, 2), position(0, 10, 3), position(1, 0, 4)];
        assert_eq!(included.map(|it| history.includes(it)), [true; 4]);
        assert_eq!(excluded.map(|it| history.includes(it)), [false; 4]);
        history.advance(position(1, 0, 4));
        assert!(history.includes(position(0, 1000, 2)));
    }

    #[test]
    fn history_is_bounded_and_still_includes_its_oldest_commits() {
        let mut history = LogHistory::default();
        (1..1000).for_each(|run| history.advance(position(0, run, run)));
        assert_eq!(history.run_ends.len(), MAX_RUNS);
        assert!((1..1000).all(|run| history.includes(position(0, run, run))));
        assert!(!history.includes(position(0, 990, 1)));
    }
}
