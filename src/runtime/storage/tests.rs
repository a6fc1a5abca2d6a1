//! The log loses no acknowledged change, whatever happens to its file.

use super::commit_queue::CommitQueue;
use super::compaction::{Compaction, NEW_STORE_FILE, STORE_FILE};
use super::crashing_file_system::{CrashingFileSystem, SECTOR_BYTES};
use super::file_system::{FileSystem, StoreFile};
use super::fixtures::{
    build_identity, build_snapshot, build_store, create_compactable_log, create_file_system, encode_change, open_log,
};
use super::frames::{FrameWriter, PREAMBLE_LEN, Salt, read_range};
use super::writer::run_writer;
use crate::common::{build_proptest_config, encode};
use crate::error::StoreError;
use proptest::prelude::*;
use rpstar_protocol::moulinette::{Digests, Store};
use std::time::Duration;

fn read_store_file(file_system: &CrashingFileSystem) -> Vec<u8> {
    let file = file_system.open(STORE_FILE).unwrap();
    read_range(&file, 0..file.get_size().unwrap()).unwrap()
}

/// Returns the file before and after the last of `change_count` batches, each with the end of its frames.
fn write_batches(change_count: u8) -> [(Vec<u8>, usize); 2] {
    let file_system = create_file_system();
    let (mut log, _) = open_log(&file_system).unwrap();
    (0..change_count - 2).for_each(|index| log.append(&[], &encode_change(index)).unwrap());
    [change_count - 2, change_count - 1].map(|index| {
        log.append(&[], &encode_change(index)).unwrap();
        (read_store_file(&file_system), log.size())
    })
}

fn mount(bytes: &[u8]) -> CrashingFileSystem {
    let file_system = CrashingFileSystem::default();
    file_system.create(STORE_FILE).unwrap().write(0, bytes).unwrap();
    file_system
}

fn recover_store(bytes: &[u8]) -> Result<Store, StoreError> {
    open_log(&mount(bytes)).map(|(_, store)| store)
}

#[test]
fn no_flipped_bit_or_truncation_silently_loses_a_change() {
    let [_, (bytes, end)] = write_batches(3);
    for offset in 0..end {
        let mut flipped = bytes.clone();
        flipped[offset] ^= 4;
        // A frame's padding is not checksummed.
        assert!(recover_store(&flipped).map_or(true, |store| store == build_store(3)), "flipped byte {offset}");
        assert!(recover_store(&bytes[..offset]).is_err(), "truncated at {offset}");
    }
}

#[test]
fn zeroed_or_garbled_last_sectors_are_refused() {
    let [_, (bytes, end)] = write_batches(12);
    for first_sector in 0..end.div_ceil(SECTOR_BYTES) {
        for fill in [0, 0xa5] {
            let mut damaged = bytes.clone();
            damaged[first_sector * SECTOR_BYTES..].fill(fill);
            assert!(matches!(recover_store(&damaged), Err(StoreError::Corrupt(_))), "sector {first_sector}");
        }
    }
}

#[test]
fn a_torn_write_loses_only_its_own_batch() {
    let [(before, start), (after, end)] = write_batches(3);
    for written in (start..end).step_by(8).flat_map(|offset| [start..offset, offset + 8..end]) {
        let mut torn = before.clone();
        torn[written.clone()].copy_from_slice(&after[written.clone()]);
        let file_system = mount(&torn);
        let (mut log, store) = open_log(&file_system).unwrap();
        assert_eq!(store, build_store(if torn[start..] == after[start..] { 3 } else { 2 }), "{written:?}");
        log.append(&[], &encode_change(2)).unwrap();
        assert_eq!(open_log(&file_system).unwrap().1, build_store(3));
    }
}

const CHANGE_COUNT: u8 = 12;

/// Opens the store and appends the remaining changes, with appends before and during each phase of two compactions.
/// `acknowledged_count` counts the changes that were synced or read. Returns whether the power lasted.
fn run_workload(file_system: &CrashingFileSystem, acknowledged_count: &mut u8) -> Result<bool, StoreError> {
    let mut run = || {
        let (mut log, store) = open_log(file_system)?;
        let recovered_count = store.load() as u8;
        if recovered_count < *acknowledged_count || store != build_store(recovered_count) {
            return Err(StoreError::Missing);
        }
        *acknowledged_count = recovered_count;
        let mut started = None;
        let mut prepared = None;
        for index in recovered_count..CHANGE_COUNT {
            log.append(&[], &encode_change(index))?;
            *acknowledged_count = index + 1;
            if let Some(compaction) = prepared.take() {
                log.finish_compaction(compaction)??;
            } else if let Some((source, snapshot)) = started.take() {
                prepared = Some(Compaction::prepare(source, snapshot)?);
            } else if index % 5 == 2 {
                started = Some((log.begin_compaction(), Box::new(build_snapshot(index + 1))));
            }
        }
        Ok(())
    };
    match run() {
        Err(StoreError::Io(_)) => Ok(false),
        result => result.map(|()| true),
    }
}

/// Crashes at each operation in turn, in several ways, and if `is_nested` again at each operation of the recovery.
/// Returns the number of cases.
fn crash_everywhere(
    initial: &CrashingFileSystem,
    acknowledged_count: u8,
    is_nested: bool,
) -> Result<usize, StoreError> {
    let mut case_count = 0;
    for operation_count in 0..if is_nested { usize::MAX } else { 14 } {
        let file_system = initial.simulate_kill();
        file_system.set_faults(|it| it.remaining_operations = Some(operation_count));
        let mut acknowledged_count = acknowledged_count;
        let is_complete = run_workload(&file_system, &mut acknowledged_count)?;
        let mut rng = fastrand::Rng::with_seed(operation_count as u64);
        let mut outcomes = vec![file_system.simulate_kill(), file_system.simulate_power_loss(|_| 0)];
        outcomes.extend((0..3).map(|_| file_system.simulate_power_loss(|count| rng.usize(..count))));
        for outcome in outcomes {
            case_count += 1 + if is_nested { crash_everywhere(&outcome, acknowledged_count, false)? } else { 0 };
            outcome.set_faults(|it| it.remaining_operations = None);
            let mut final_count = acknowledged_count;
            assert_eq!((run_workload(&outcome, &mut final_count)?, final_count), (true, CHANGE_COUNT));
        }
        if is_complete {
            break;
        }
    }
    Ok(case_count)
}

#[test]
fn no_crash_loses_an_acknowledged_change() {
    assert!(crash_everywhere(&create_file_system(), 0, true).unwrap() > 10_000);
}

#[test]
fn the_crash_test_detects_a_disk_that_ignores_syncs() {
    let file_system = create_file_system();
    file_system.set_faults(|it| it.ignores_syncs = true);
    assert!(crash_everywhere(&file_system, 0, true).is_err());
}

#[test]
fn a_batch_that_is_recovered_after_a_failed_sync_is_durable() {
    let file_system = create_file_system();
    let (mut log, _) = open_log(&file_system).unwrap();
    file_system.set_faults(|it| it.fails_syncs = true);
    assert!(log.append(&[], &encode_change(0)).is_err());
    assert!(matches!(open_log(&file_system), Err(StoreError::Io(_))));
    file_system.set_faults(|it| it.fails_syncs = false);
    assert_eq!(open_log(&file_system).unwrap().1, build_store(1));
    assert_eq!(open_log(&file_system.simulate_power_loss(|_| 0)).unwrap().1, build_store(1));
}

#[test]
fn a_full_disk_fails_only_the_compaction_and_leaves_no_file() {
    let (file_system, mut log) = create_compactable_log();
    let size = read_store_file(&file_system).len();
    file_system.set_faults(|it| it.capacity_bytes = Some(size + 50));
    let (mut queue, jobs) = CommitQueue::new();
    let writer = std::thread::spawn(move || run_writer(&mut log, jobs, |_, _| {}, || {}));
    let compact = |queue: &mut CommitQueue<()>, change_count| {
        queue.request_compaction(build_snapshot(change_count));
        while queue.get_stats().is_compacting {
            std::thread::sleep(Duration::from_millis(1));
        }
        queue.get_stats()
    };
    assert!(compact(&mut queue, 1).has_compaction_failed);
    assert_eq!(file_system.list_files(), [STORE_FILE]);
    queue.submit(&[], &encode_change(1));
    file_system.set_faults(|it| it.capacity_bytes = None);
    let stats = compact(&mut queue, 2);
    assert!(!stats.has_compaction_failed && stats.file_bytes < size / 4);
    queue.close();
    writer.join().unwrap().unwrap();
    assert_eq!(open_log(&file_system).unwrap().1, build_store(2));
}

#[test]
fn a_store_opens_on_a_disk_that_an_interrupted_compaction_has_filled() {
    let (file_system, _) = create_compactable_log();
    file_system.create(NEW_STORE_FILE).unwrap().write(0, &[1; 5000]).unwrap();
    let size = read_store_file(&file_system).len();
    file_system.set_faults(|it| it.capacity_bytes = Some(size));
    open_log(&file_system).unwrap().0.append(&[], &encode_change(1)).unwrap();
    assert_eq!(file_system.list_files(), [STORE_FILE]);
}

#[test]
fn a_log_that_outruns_its_snapshot_is_throttled_until_the_compaction_has_caught_up() {
    let (_, mut log) = create_compactable_log();
    let source = log.begin_compaction();
    log.append(&[], &encode_change(1)).unwrap();
    assert!(!log.should_throttle());
    log.append(&[], &encode_change(1).repeat(600_000)).unwrap();
    assert!(log.should_throttle());
    Compaction::prepare(source, Box::new(build_snapshot(1))).unwrap();
    assert!(!log.should_throttle());
}

#[test]
fn a_log_stays_in_the_page_cache_only_with_its_first_and_last_unit() {
    let (file_system, mut log) = create_compactable_log();
    (0..50).for_each(|_| log.append(&[], &encode_change(1).repeat(10)).unwrap());
    let cached_bytes = log.size() - file_system.count_evicted_bytes();
    assert!(log.size() > 10_000 && (512..1024).contains(&cached_bytes), "{cached_bytes} of {}", log.size());
}

fn encode_format_1_store(store: &Store) -> Vec<u8> {
    let derived = (store.load(), store.values(), Digests::default());
    let is_catching_up = false;
    encode(&(
        Vec::from_iter(store.entries().iter()),
        store.doubled(),
        derived,
        store.boots(),
        store.incarnations(),
        is_catching_up,
    ))
}

/// Returns a file system with a store of format 1 that has these frames.
fn mount_format_1(payloads: &[Vec<u8>]) -> CrashingFileSystem {
    let file_system = mount(&[&b"rpstar store"[..], &1u32.to_le_bytes(), &9u64.to_le_bytes()].concat());
    let mut writer = FrameWriter::new(file_system.open(STORE_FILE).unwrap(), Salt(9), PREAMBLE_LEN);
    payloads.iter().chain([&Vec::new()]).for_each(|payload| writer.write_frame(&[payload]).unwrap());
    writer.file.sync().and_then(|()| file_system.sync()).unwrap();
    file_system
}

#[test]
fn no_crash_during_the_migration_from_format_1_loses_a_change() {
    let file_system =
        mount_format_1(&[encode(&build_identity()), encode_format_1_store(&build_store(2)), encode_change(2)]);
    assert!(crash_everywhere(&file_system, 3, false).unwrap() > 50);
    assert_eq!(open_log(&file_system).unwrap().1, build_store(3));
    assert_eq!(read_store_file(&file_system)[12], 2);
}

proptest! {
    #![proptest_config(build_proptest_config(500))]

    /// The frames' checksums are valid, so that their payloads reach the parsers.
    #[test]
    fn any_file_opens_or_is_refused_in_bounded_memory(
        payloads in prop::collection::vec(prop::collection::vec(prop_oneof![0..4u8, any::<u8>()], 1..80), 0..4),
        valid_frame_count in 0..3usize,
        tail in prop::collection::vec(any::<u8>(), 0..100),
    ) {
        let (metadata, store) = build_snapshot(2);
        let format_1 = mount_format_1(&[&[encode(&metadata.identity), encode_format_1_store(&store)][..valid_frame_count], &payloads].concat());
        let format_2 = CrashingFileSystem::default();
        let mut writer = FrameWriter::create(format_2.create(STORE_FILE).unwrap()).unwrap();
        for payload in [encode(&metadata), encode(&store)][..valid_frame_count].iter().chain(&payloads) {
            writer.write_frame(&[payload]).unwrap();
        }
        writer.write_marker().unwrap();
        for file_system in [format_1, format_2] {
            let file = file_system.open(STORE_FILE).unwrap();
            file.write(file.get_size().unwrap(), &tail).unwrap();
            let allocations = allocation_counter::measure(|| drop(open_log(&file_system)));
            prop_assert!(allocations.bytes_max < 4 << 20);
        }
    }
}
