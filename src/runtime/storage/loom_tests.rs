//! Runs the commit queue, the log writer and the compaction thread under every interleaving.

use super::commit_queue::CommitQueue;
use super::crashing_file_system::Faults;
use super::fixtures::{build_snapshot, build_store, create_compactable_log, encode_change, open_log};
use super::writer::run_writer;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const STACK_BYTES: usize = 1 << 20;

/// Submits changes 1 to 3, with a read and a compaction between them, and with `faults` injected. A message is the
/// number of changes before it. Returns the released messages, and the number of completed compactions.
fn run_pipeline(faults: Faults) -> (Vec<u8>, u64) {
    let (file_system, mut log) = create_compactable_log();
    file_system.set_faults(|it| *it = faults);
    let (mut queue, jobs) = CommitQueue::<u8>::new();
    let writer = loom::thread::Builder::new().stack_size(STACK_BYTES);
    let writer = writer.spawn(move || run_writer(&mut log, jobs, |_, _| {}, || {}).is_ok()).unwrap();
    let mut released = Vec::new();
    let mut release = |queue: &mut CommitQueue<u8>| {
        while let Some(change_count) = queue.release() {
            let after_power_loss = file_system.simulate_power_loss(|_| 0);
            after_power_loss.set_faults(|it| *it = Faults::default());
            let (_, store) = open_log(&after_power_loss).unwrap();
            assert!(store.load() >= change_count.into(), "a message was released before its changes were durable");
            assert_eq!(store, build_store(store.load() as u8));
            released.push(change_count);
        }
    };
    queue.submit(&[], &encode_change(1));
    queue.hold(2);
    queue.hold(2);
    queue.request_compaction(build_snapshot(2));
    queue.submit(&[], &encode_change(2));
    queue.hold(3);
    release(&mut queue);
    queue.submit(&[], &encode_change(3));
    queue.hold(4);
    queue.close();
    assert_eq!(writer.join().unwrap(), !faults.fails_syncs);
    release(&mut queue);
    assert_eq!(file_system.list_files(), ["store"]);
    (released, queue.get_stats().compaction_count)
}

/// Without a preemption bound it takes many minutes.
fn check_model(test: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || loom::thread::Builder::new().stack_size(STACK_BYTES).spawn(test).unwrap().join().unwrap());
}

#[test]
fn every_message_is_released_after_its_changes_are_durable_during_a_compaction() {
    static COMPACTION_COUNT: AtomicUsize = AtomicUsize::new(0);
    check_model(|| {
        let (released, compaction_count) = run_pipeline(Faults::default());
        assert_eq!(released, [2, 2, 3, 4]);
        COMPACTION_COUNT.fetch_add(compaction_count as usize, Relaxed);
    });
    assert!(COMPACTION_COUNT.load(Relaxed) > 0, "no interleaving completed the compaction");
}

#[test]
fn no_message_is_released_after_a_failed_sync() {
    check_model(|| assert!(run_pipeline(Faults { fails_syncs: true, ..Faults::default() }).0.is_empty()));
}

#[test]
fn no_later_message_is_released_after_a_later_write_fails() {
    check_model(|| {
        let (file_system, mut log) = create_compactable_log();
        let (mut queue, jobs) = CommitQueue::<u8>::new();
        let inject_fault = move || file_system.set_faults(|it| it.fails_syncs = true);
        let writer = loom::thread::Builder::new().stack_size(STACK_BYTES);
        let writer = writer.spawn(move || run_writer(&mut log, jobs, |_, _| {}, inject_fault)).unwrap();
        for index in [1, 2] {
            queue.submit(&[], &encode_change(index));
            queue.hold(index);
            queue.request_marker_sync();
        }
        queue.close();
        assert!(writer.join().unwrap().is_err());
        assert_eq!([queue.release(), queue.release()], [Some(1), None]);
    });
}
