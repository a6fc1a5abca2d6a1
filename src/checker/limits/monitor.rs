//! Enforces the limits of a search and reports its progress.

use super::{Limit, Limits, Progress, cgroup};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

pub(crate) type ProgressListener = Box<dyn Fn(&Progress) + Send + Sync>;

const POLL_INTERVAL_MILLIS: u64 = 10;
/// A measurement takes up to 0.3 ms, so they are this far apart while the memory limit is far away.
const MAX_POLL_INTERVAL_MILLIS: u64 = 50;
/// More than a search can fill in a millisecond.
const MAX_BYTES_PER_MILLI: u64 = 16 << 20;
/// Allocations below this size are not checked against the memory limit.
const MIN_CHECKED_BYTES: usize = 1 << 20;

pub struct LimitMonitor {
    limits: Limits,
    listener: Option<ProgressListener>,
    started: Instant,
    next_poll_millis: AtomicU64,
    system: Mutex<Option<System>>,
    default_memory: OnceLock<u64>,
    /// The number of processes on this machine, which divide the default memory limit.
    pub local_process_count: usize,
    interruption: Option<Arc<AtomicBool>>,
    is_out_of_memory: AtomicBool,
    excludes_file_pages: AtomicBool,
    excluded_millis: AtomicU64,
    reserved_millis: AtomicU64,
    remote_state_count: AtomicU64,
}

impl LimitMonitor {
    /// The shortest interval between two measurements of resident memory.
    pub const POLL_INTERVAL: Duration = Duration::from_millis(POLL_INTERVAL_MILLIS);

    pub fn start(limits: Limits, listener: Option<ProgressListener>, interruption: Option<Arc<AtomicBool>>) -> Self {
        let (is_out_of_memory, excludes_file_pages, excluded_millis, remote_state_count) = Default::default();
        Self {
            limits,
            listener,
            started: Instant::now(),
            next_poll_millis: AtomicU64::new(POLL_INTERVAL_MILLIS),
            system: Mutex::new(None),
            default_memory: OnceLock::new(),
            local_process_count: 1,
            interruption,
            is_out_of_memory,
            excludes_file_pages,
            excluded_millis,
            reserved_millis: AtomicU64::new(0),
            remote_state_count,
        }
    }

    /// A monitor with what is left of these limits, and at most `timeout`. It reports no progress.
    pub fn create_child(&self, timeout: Duration) -> Self {
        let time = self.limits.time.map_or(timeout, |time| time.saturating_sub(self.elapsed()).min(timeout));
        let limits = Limits { time: Some(time), memory: Some(self.get_memory_cap()), ..self.limits };
        Self::start(limits, None, self.interruption.clone())
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn get_remaining_states(&self, stored: usize) -> usize {
        let limit = self.limits.states.and_then(|limit| usize::try_from(limit).ok());
        limit.unwrap_or(usize::MAX).saturating_sub(stored)
    }

    /// The limit on states after a violation, if `stored` has reached it.
    pub fn check_violation_limit(&self, stored: usize) -> Option<Limit> {
        self.limits.states_once_violated.filter(|&limit| stored as u64 >= limit).map(Limit::OnceViolated)
    }

    /// Fails from the moment that the time or memory limit is reached. It is cheap, and any thread may call it.
    pub fn poll(&self, states: impl Fn() -> usize, depth: usize) -> Result<(), Limit> {
        self.poll_dyn(&states, depth)
    }

    fn poll_dyn(&self, states: &dyn Fn() -> usize, depth: usize) -> Result<(), Limit> {
        let elapsed = self.elapsed();
        let now = elapsed.as_millis() as u64;
        let due = self.next_poll_millis.load(Relaxed);
        let next = now + POLL_INTERVAL_MILLIS;
        if now >= due && self.next_poll_millis.compare_exchange(due, next, Relaxed, Relaxed).is_ok() {
            let memory = self.read_resident_bytes();
            if let Some(listener) = &self.listener {
                listener(&Progress {
                    states: states() as u64 + self.remote_state_count.load(Relaxed),
                    depth,
                    elapsed,
                    memory,
                });
            }
            let cap = self.get_memory_cap();
            self.is_out_of_memory.fetch_or(memory > cap, Relaxed);
            let safe_millis = cap.saturating_sub(memory) / MAX_BYTES_PER_MILLI;
            self.next_poll_millis
                .store(now + safe_millis.clamp(POLL_INTERVAL_MILLIS, MAX_POLL_INTERVAL_MILLIS), Relaxed);
        }
        let reserved = Duration::from_millis(self.reserved_millis.load(Relaxed));
        let charged = (elapsed + reserved).saturating_sub(self.get_excluded_time());
        match self.limits.time.filter(|&time| charged >= time) {
            _ if self.interruption.as_ref().is_some_and(|flag| flag.load(Relaxed)) => Err(Limit::Interrupted),
            _ if self.is_out_of_memory.load(Relaxed) => Err(self.memory_limit()),
            time => time.map(Limit::Time).map_or(Ok(()), Err),
        }
    }

    /// A poller for a phase that runs after `states` were found.
    pub fn create_poller(&self, states: usize, depth: usize) -> Poller<'_> {
        Poller { monitor: self, states, depth, call_count: Cell::new(0), grace_end: Duration::ZERO }
    }

    /// Forgets that the memory limit was reached, after a pass has freed its memory.
    pub fn reset_memory(&self) {
        self.is_out_of_memory.store(false, Relaxed);
    }

    /// Excludes `time` from the time limit, so that a resumed search always makes progress.
    pub fn exclude_time(&self, time: Duration) {
        self.excluded_millis.fetch_add(time.as_millis() as u64, Relaxed);
    }

    fn get_excluded_time(&self) -> Duration {
        Duration::from_millis(self.excluded_millis.load(Relaxed))
    }

    /// Makes polls reach the time limit earlier by `time`, which a later phase needs.
    pub fn set_reserved_time(&self, time: Duration) {
        self.reserved_millis.store(time.as_millis() as u64, Relaxed);
    }

    /// The deadline of the work that makes the results of a search usable, which no other limit stops.
    pub fn get_deadline(&self) -> Option<Deadline> {
        let time = self.limits.time?;
        let instant = self.started.checked_add(time.checked_add(self.get_excluded_time() + Poller::GRACE)?)?;
        Some(Deadline { instant, limit: Limit::Time(time) })
    }

    /// Sets the number of states that the other processes store.
    pub fn set_remote_state_count(&self, states: usize) {
        self.remote_state_count.store(states as u64, Relaxed);
    }

    /// Stops counting file-backed pages, which the kernel reclaims under memory pressure.
    pub fn exclude_file_pages(&self) {
        self.excludes_file_pages.store(true, Relaxed);
        self.is_out_of_memory.store(false, Relaxed);
    }

    /// Fails if allocating `bytes` would exceed the memory limit.
    pub fn reserve(&self, bytes: usize) -> Result<(), Limit> {
        let fits = bytes < MIN_CHECKED_BYTES || self.read_resident_bytes() + bytes as u64 <= self.get_memory_cap();
        if fits { Ok(()) } else { Err(self.memory_limit()) }
    }

    pub fn memory_limit(&self) -> Limit {
        Limit::Memory(self.get_memory_cap())
    }

    pub fn get_memory_cap(&self) -> u64 {
        let default = || {
            let available = self.with_system(|system| {
                system.refresh_memory();
                system.available_memory().min(cgroup::read_available_bytes().unwrap_or(u64::MAX))
            });
            (available + self.read_resident_bytes()) / 4 * 3 / self.local_process_count as u64
        };
        self.limits.memory.unwrap_or_else(|| *self.default_memory.get_or_init(default))
    }

    fn read_resident_bytes(&self) -> u64 {
        if let Some(bytes) = self.excludes_file_pages.load(Relaxed).then(read_anonymous_bytes).flatten() {
            return bytes;
        }
        let Ok(pid) = sysinfo::get_current_pid() else { return 0 };
        self.with_system(|system| {
            let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
            system.process(pid).map_or(0, sysinfo::Process::memory)
        })
    }

    fn with_system<T>(&self, read: impl FnOnce(&mut System) -> T) -> T {
        read(self.system.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(System::new))
    }
}

#[derive(Clone, Copy)]
pub struct Deadline {
    instant: Instant,
    limit: Limit,
}

impl Deadline {
    pub fn get_remaining_time(self) -> Duration {
        self.instant.saturating_duration_since(Instant::now())
    }

    pub fn check(self) -> Result<(), Limit> {
        if Instant::now() < self.instant { Ok(()) } else { Err(self.limit) }
    }
}

/// Polls the limits from a loop whose iterations are too short to read the clock in each.
#[derive(Clone)]
pub struct Poller<'a> {
    pub monitor: &'a LimitMonitor,
    states: usize,
    depth: usize,
    call_count: Cell<u32>,
    /// No limit applies before this elapsed time.
    grace_end: Duration,
}

impl Poller<'_> {
    const CALLS_PER_POLL: u32 = 256;
    const GRACE: Duration = Duration::from_millis(400);

    /// Allows a short overrun, for work that makes the results of an incomplete search usable.
    pub fn with_grace(self) -> Self {
        Self { grace_end: self.monitor.elapsed() + Self::GRACE, ..self }
    }

    #[inline]
    pub fn tick(&self) -> Result<(), Limit> {
        self.call_count.set(self.call_count.get().wrapping_add(1));
        if self.call_count.get().is_multiple_of(Self::CALLS_PER_POLL) { self.poll() } else { Ok(()) }
    }

    pub fn poll(&self) -> Result<(), Limit> {
        let result = self.monitor.poll(|| self.states, self.depth);
        if result.is_err() && self.monitor.elapsed() < self.grace_end { Ok(()) } else { result }
    }
}

/// Anonymous resident memory in bytes. Available only on Linux.
fn read_anonymous_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
