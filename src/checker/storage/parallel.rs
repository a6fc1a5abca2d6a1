//! Distributes a list of jobs over workers that have their own state.

use super::mutex::lock;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// With fewer jobs per thread, spawning threads costs more than it saves.
const JOBS_PER_THREAD: usize = 2;
/// Adjacent jobs access the same data, so a worker takes up to this many consecutive jobs.
const MAX_RUN: usize = 32;
/// A run has at most this fraction of the jobs that are left in its partition.
const RUN_DIVISOR: usize = 8;

pub fn for_each<W: Send, J: Sync>(workers: &mut [W], jobs: &[J], work: impl Fn(&mut W, &J) + Sync) {
    until_break(workers, jobs, |worker, job| {
        work(worker, job);
        ControlFlow::Continue(())
    });
}

/// Calls `work` on each job, on the calling thread and at most `thread_count - 1` others.
pub fn for_each_mut<J: Send>(jobs: &mut [J], thread_count: usize, work: &(dyn Fn(&mut J) + Sync)) {
    let thread_count = thread_count.min(jobs.len());
    let jobs = Mutex::new(jobs.iter_mut());
    run_on_threads(thread_count, &|| std::iter::from_fn(|| lock(&jobs).next()).for_each(work));
}

/// Runs both jobs, concurrently if `thread_count` allows.
pub fn join<A: Send, B: Send>(
    thread_count: usize,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let mut results = (None, None);
    let jobs: [Box<dyn FnOnce() + Send>; 2] =
        [Box::new(|| results.0 = Some(first())), Box::new(|| results.1 = Some(second()))];
    for_each_mut(&mut jobs.map(Some), thread_count, &|job| job.take().into_iter().for_each(|job| job()));
    results.0.zip(results.1).expect("every job has run")
}

fn run_on_threads(thread_count: usize, drain: &(dyn Fn() + Sync)) {
    std::thread::scope(|scope| {
        // If a thread cannot be spawned, the others take its jobs.
        (1..thread_count).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, drain)));
        drain();
    });
}

/// The jobs that one worker starts with. Aligned so that no two share a cache line.
#[repr(align(128))]
struct Partition<'a, J> {
    jobs: &'a [J],
    next: AtomicUsize,
}

impl<'a, J> Partition<'a, J> {
    /// The next jobs, or none if all are taken. Runs shrink towards the end, so that the workers finish together.
    fn take_run(&self) -> &'a [J] {
        let len = (self.jobs.len().saturating_sub(self.next.load(Relaxed)) / RUN_DIVISOR).clamp(1, MAX_RUN);
        let rest = self.jobs.get(self.next.fetch_add(len, Relaxed)..).unwrap_or_default();
        &rest[..len.min(rest.len())]
    }
}

/// Runs jobs until one breaks, and returns those that broke or were not started, in order. The first worker runs on the
/// calling thread.
///
/// Each worker starts with its own contiguous part of `jobs`, and then helps the others. A search lists a level by the
/// worker that found each state, so a worker mostly expands its own states, whose transitions it has cached.
pub fn until_break<'a, W: Send, J: Sync>(
    workers: &mut [W],
    jobs: &'a [J],
    work: impl Fn(&mut W, &J) -> ControlFlow<()> + Sync,
) -> Vec<&'a J> {
    let threads = workers.len().min(jobs.len() / JOBS_PER_THREAD).max(1);
    let get_start = |index: usize| index * jobs.len() / threads;
    let create_partition = |index| Partition { jobs: &jobs[get_start(index)..get_start(index + 1)], next: 0.into() };
    let partitions = Vec::from_iter((0..threads).map(create_partition));
    let stop = AtomicBool::new(false);
    let drain = |(index, worker): (usize, &mut W)| -> &'a [J] {
        for partition in partitions[index..].iter().chain(&partitions[..index]) {
            while let run @ [_, ..] = partition.take_run() {
                for (done, job) in run.iter().enumerate() {
                    if stop.load(Relaxed) || work(worker, job).is_break() {
                        stop.store(true, Relaxed);
                        return &run[done..];
                    }
                }
            }
        }
        &[]
    };
    let mut workers = workers[..threads].iter_mut().enumerate();
    let first = workers.next().expect("at least one worker");
    let mut unexpanded: Vec<&J> = Vec::new();
    std::thread::scope(|scope| {
        // If a thread cannot be spawned, the other workers take its jobs.
        let drain = &drain;
        let spawn = |worker| std::thread::Builder::new().spawn_scoped(scope, move || drain(worker)).ok();
        let handles: Vec<_> = workers.filter_map(spawn).collect();
        unexpanded.extend(drain(first));
        for handle in handles {
            unexpanded.extend(handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    });
    for Partition { jobs, next } in partitions {
        unexpanded.extend(jobs.get(next.into_inner()..).unwrap_or_default());
    }
    unexpanded.sort_by_key(|&job| std::ptr::from_ref(job));
    unexpanded
}
