//! The faults that an operator or a disk causes. The operator trusts `status`, and undoes a change that a node refuses.

use crate::error::Error;
use crate::harness::{NodeProcesses, SECTOR_BYTES, SimulatedDisk};
use crate::report::{TortureCounts, ViolationKind};
use fastrand::Rng;
use rpstar_protocol::{Bound, ServerId};
use rpstar_runtime::{Client, Cluster, Status};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub const STATUS_TIMEOUT: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// A fault that needs a disk to spare is skipped if `status` does not report one in this time.
const REDUNDANCY_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a node may take to either serve or refuse its store.
const START_TIMEOUT: Duration = Duration::from_secs(20);
const BRIEF_RUN_DURATION: Duration = Duration::from_millis(300);
/// How long a node with a failing disk runs, if no write reaches it.
const FAILURE_TIMEOUT: Duration = Duration::from_millis(500);

/// A store ends with preallocated zeros.
fn find_written_end(store: &[u8]) -> usize {
    store.iter().rposition(|&byte| byte != 0).map_or(0, |index| index + 1)
}

/// The client may not yet know a node that has just been added.
fn find_status(statuses: &[Option<Status>], id: ServerId) -> Option<&Status> {
    statuses.get(id.index())?.as_ref()
}

/// The most that one round of status replies has shown. A restart forgets a leadership, and a merge undoes a split.
#[derive(Default, PartialEq)]
pub struct Activity {
    pub split_count: u64,
    pub leader_count: u64,
}

pub struct Operator<'a> {
    pub cluster: Cluster,
    pub directory: &'a Path,
    pub nodes: NodeProcesses<'a>,
    pub client: Client,
    /// The text of `cluster.toml` before the last nodes were added, and its node count.
    pub stale_settings: (String, usize),
    /// The number of the proxy's ports that are for nodes.
    pub max_node_count: usize,
    pub counts: TortureCounts,
    pub activity: Activity,
    pub is_interrupted: &'a AtomicBool,
    pub rng: Rng,
}

impl Operator<'_> {
    pub fn choose_node(&mut self) -> ServerId {
        let ids = Vec::from_iter(self.cluster.node_ids());
        ids[self.rng.usize(..ids.len())]
    }

    pub fn observe_activity(&mut self, timeout: Duration) -> Result<(), Error> {
        let statuses = self.client.get_status(timeout)?;
        let count_nodes = |predicate: fn(&&Status) -> bool| statuses.iter().flatten().filter(predicate).count() as u64;
        let Activity { split_count, leader_count } = &mut self.activity;
        *split_count =
            count_nodes(|it| it.report.role.range().is_some_and(|range| range.low != Bound::Bottom)).max(*split_count);
        *leader_count = count_nodes(|it| it.since_leadership.is_some()).max(*leader_count);
        Ok(())
    }

    /// Prefers a node with records, since most nodes of a young RP\* file are spares.
    fn choose_loaded_node(&mut self) -> Result<ServerId, Error> {
        let statuses = self.client.get_status(STATUS_TIMEOUT)?;
        let is_loaded = |id: &ServerId| find_status(&statuses, *id).is_some_and(|it| it.report.records > 0);
        let loaded = Vec::from_iter(self.cluster.node_ids().filter(is_loaded));
        Ok(self.rng.choice(loaded).unwrap_or_else(|| self.choose_node()))
    }

    fn get_store_path(&self, id: ServerId) -> PathBuf {
        self.directory.join(format!("node-{id}/store"))
    }

    /// Polls the nodes until `condition` holds, and returns whether it did before `timeout`.
    pub fn wait_for_status(
        &mut self,
        timeout: Duration,
        mut condition: impl FnMut(&mut Self, &[Option<Status>]) -> bool,
    ) -> Result<bool, Error> {
        let deadline = Instant::now() + timeout;
        while Instant::now() < deadline && !self.is_interrupted.load(Relaxed) {
            let statuses = self.client.get_status(STATUS_TIMEOUT)?;
            if condition(self, &statuses) {
                return Ok(true);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(false)
    }

    fn wait_for_redundancy(&mut self) -> Result<bool, Error> {
        self.wait_for_status(REDUNDANCY_TIMEOUT, |operator, it| operator.cluster.evaluate_status(it).can_lose > 0)
    }

    /// Starts the stopped nodes, and waits until node `id` serves.
    fn start_and_wait(&mut self, id: ServerId) -> Result<(), Error> {
        self.nodes.start_all()?;
        self.wait_for_status(START_TIMEOUT, |_, statuses| find_status(statuses, id).is_some()).map(drop)
    }

    /// Lets the stopped node `id` acknowledge some writes, and kills it.
    fn run_briefly(&mut self, id: ServerId) -> Result<(), Error> {
        self.start_and_wait(id)?;
        std::thread::sleep(BRIEF_RUN_DURATION);
        self.nodes.kill_node(id);
        Ok(())
    }

    /// Returns whether node `id`, whose disk is failing, has stopped by itself. Otherwise it is killed.
    fn wait_for_failure(&mut self, id: ServerId) -> Result<bool, Error> {
        let has_stopped = self.wait_for_status(FAILURE_TIMEOUT, |operator, _| operator.nodes.reap_refusal(id))?;
        self.nodes.kill_failing_node(id);
        Ok(has_stopped)
    }

    /// Starts the stopped node `id` with `content` in the file at `path`, and returns whether it serves. If it refuses
    /// to start, the file gets its earlier content back.
    fn start_with_file(&mut self, id: ServerId, path: &Path, content: &[u8]) -> Result<bool, Error> {
        let original = fs::read(path)?;
        fs::write(path, content)?;
        let mut is_refused = !self.nodes.try_start_node(id)?;
        if !is_refused {
            self.wait_for_status(START_TIMEOUT, |operator, statuses| {
                is_refused = operator.nodes.reap_refusal(id);
                is_refused || find_status(statuses, id).is_some()
            })?;
        }
        if is_refused {
            self.counts.refused_starts += 1;
            fs::write(path, original)?;
        }
        Ok(!is_refused)
    }

    /// If the node starts, the audit and the history show whether it has lost a write.
    pub fn damage_store_tail(&mut self) -> Result<(), Error> {
        let id = self.choose_loaded_node()?;
        let path = self.get_store_path(id);
        self.nodes.kill_node(id);
        let mut bytes = fs::read(&path)?;
        let end = find_written_end(&bytes);
        let start = end.div_ceil(SECTOR_BYTES).saturating_sub(self.rng.usize(1..=3)) * SECTOR_BYTES;
        if self.rng.bool() {
            bytes[start..end].fill(0)
        } else {
            self.rng.fill(&mut bytes[start..end])
        }
        self.counts.damaged_stores += 1;
        self.start_with_file(id, &path, &bytes).map(drop)
    }

    /// The node may acknowledge nothing that does not fit, and must stop with an error. It is restarted first, so that
    /// its recording is new and has room.
    pub fn fill_disk(&mut self) -> Result<(), Error> {
        let id = self.choose_loaded_node()?;
        self.nodes.kill_node(id);
        self.start_and_wait(id)?;
        let size = find_written_end(&fs::read(self.get_store_path(id))?) + self.rng.usize(..SECTOR_BYTES);
        self.nodes.limit_file_size(id, size as u64)?;
        self.counts.full_disks += u64::from(self.wait_for_failure(id)?);
        Ok(())
    }

    /// The restarted node reads from the page cache what the failed sync has not written. Unless it writes that again,
    /// the store has a hole once the cache is lost.
    pub fn fail_sync(&mut self) -> Result<(), Error> {
        let id = self.choose_loaded_node()?;
        self.nodes.kill_node(id);
        let disk = SimulatedDisk::open(&self.get_store_path(id))?;
        self.nodes.simulated_disk = Some((id, disk.clone()));
        self.start_and_wait(id)?;
        disk.set_failing(true);
        self.wait_for_failure(id)?;
        disk.set_failing(false);
        if disk.has_failed() {
            self.counts.failed_syncs += 1;
            self.run_briefly(id)?;
            disk.drop_page_cache()?;
        }
        self.nodes.simulated_disk = None;
        Ok(())
    }

    pub fn roll_back_store(&mut self) -> Result<(), Error> {
        let id = self.choose_loaded_node()?;
        let path = self.get_store_path(id);
        // A CL answers a rollback by discarding its store, which is a lost disk.
        if self.cluster.settings().redundancy() > 1 && !self.wait_for_redundancy()? {
            return Ok(());
        }
        self.nodes.kill_node(id);
        let copy = fs::read(&path)?;
        self.run_briefly(id)?;
        self.counts.rollbacks += 1;
        self.start_with_file(id, &path, &copy).map(drop)
    }

    /// Returns whether `status` allowed it.
    pub fn replace_disk(&mut self, id: ServerId) -> Result<bool, Error> {
        let is_allowed = self.wait_for_redundancy()?;
        if is_allowed {
            self.nodes.kill_node(id);
            self.cluster.replace_node(id)?;
            self.nodes.start_all()?;
            self.counts.lost_disks += 1;
        }
        Ok(is_allowed)
    }

    /// Elections are suspended meanwhile: over so few keys, the rounds would repair a missing copy before the next
    /// replacement could show that `status` had been wrong.
    pub fn replace_every_disk(&mut self) -> Result<(), Error> {
        let path = self.directory.join("cluster.toml");
        let original = fs::read_to_string(&path)?;
        let lines = original.lines().map(|line| if line.starts_with("interval") { "interval = \"1h\"" } else { line });
        fs::write(&path, Vec::from_iter(lines).join("\n"))?;
        self.nodes.restart_all()?;
        for id in self.cluster.node_ids() {
            if self.is_interrupted.load(Relaxed) || !self.replace_disk(id)? {
                break;
            }
        }
        fs::write(&path, original)?;
        self.nodes.restart_all()
    }

    /// Its quorums would miss the writes of the added nodes, so the node must refuse to start.
    pub fn start_with_stale_settings(&mut self) -> Result<(), Error> {
        let (text, node_count) = self.stale_settings.clone();
        let listed_ids = Vec::from_iter(self.cluster.node_ids().filter(|id| id.index() < node_count));
        let Some(id) = self.rng.choice(listed_ids) else { return Ok(()) };
        let path = self.directory.join("cluster.toml");
        let original = fs::read(&path)?;
        self.nodes.kill_node(id);
        self.counts.stale_settings += 1;
        fs::write(&path, text)?;
        let has_started = self.nodes.try_start_node(id)?;
        fs::write(&path, original)?;
        if has_started {
            self.nodes.record_violation(id, ViolationKind::StaleSettingsAccepted(id));
            self.nodes.kill_node(id);
        } else {
            self.counts.refused_starts += 1;
        }
        Ok(())
    }
}
