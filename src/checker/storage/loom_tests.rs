//! loom runs the real store and interner under every interleaving of their threads.

use super::depth_table::{DepthTable, Insertion};
use super::interner::Interner;
use super::layout::Layout;
use super::store::{IdAllocator, StateId, Store};
use loom::sync::Arc;
use loom::thread;

fn store(capacity: usize, allowed: usize) -> Store {
    let mut store = Store::new(Layout::fitting(&[1 << 20, 1 << 20]), capacity).unwrap();
    store.allow(allowed);
    store
}

/// Each thread inserts its own states. Returns each thread's ids, or `None` if the store was full.
fn insert_together(store: Store, work: [&'static [u64]; 2]) -> (Store, Vec<Option<Vec<StateId>>>) {
    let store = Arc::new(store);
    let threads = work.map(|states| {
        let store = store.clone();
        thread::spawn(move || {
            let mut allocator = IdAllocator::default();
            let mut ids = Vec::new();
            let result = store.insert_all(&mut allocator, states, &mut ids);
            (allocator, result.ok().map(|()| ids))
        })
    });
    let (mut allocators, ids): (Vec<_>, Vec<_>) = threads.into_iter().map(|thread| thread.join().unwrap()).unzip();
    let Ok(mut store) = Arc::try_unwrap(store) else { panic!("the threads have ended") };
    allocators.iter_mut().for_each(|allocator| store.collect(allocator));
    (store, ids)
}

#[test]
fn threads_that_insert_one_state_get_one_id() {
    loom::model(|| {
        let (store, ids) = insert_together(store(8, 8), [&[7 << 32 | 7], &[7 << 32 | 7]]);
        assert_eq!(store.len(), 1);
        assert_eq!(ids[0], ids[1]);
        assert_eq!(ids[0], store.find(&[7 << 32 | 7]).map(|id| vec![id]));
    });
}

#[test]
fn states_that_race_for_one_entry_are_all_kept() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let (store, ids) = insert_together(store(8, 8), [&[1, 2], &[2, 3]]);
        assert_eq!(store.len(), 3);
        let found = |states: [u64; 2]| states.iter().map(|&state| store.find(&[state])).collect::<Option<Vec<_>>>();
        assert_eq!(ids, [found([1, 2]), found([2, 3])]);
        assert!(ids.iter().all(Option::is_some));
    });
}

#[test]
fn the_last_id_goes_to_one_thread_and_the_other_gets_full() {
    loom::model(|| {
        let (store, ids) = insert_together(store(8, 1), [&[1], &[2]]);
        assert_eq!(store.len(), 1);
        assert_eq!(ids.iter().flatten().count(), 1);
    });
}

#[test]
fn threads_that_intern_one_value_get_one_code() {
    loom::model(|| {
        let interner = Arc::new(Interner::default());
        let threads = [["a", "b"], ["b", "a"]].map(|words| {
            let interner = interner.clone();
            thread::spawn(move || words.map(|word| interner.intern(word)))
        });
        let [[a, b], second] = threads.map(|thread| thread.join().unwrap());
        assert_eq!(second, [b, a]);
        assert_eq!((*interner.get(a), *interner.get(b), interner.len()), ("a", "b", 2));
    });
}

#[test]
fn threads_that_insert_one_fingerprint_count_it_once_and_keep_the_smaller_depth() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let table = Arc::new(DepthTable::with_capacity(0).unwrap());
        // The fingerprints share a key, so they race for both words of an entry.
        let threads = [[(1, 4), (2, 4)], [(2, 3), (1, 5)]].map(|entries| {
            let table = table.clone();
            thread::spawn(move || entries.map(|(fingerprint, depth)| table.insert(fingerprint << 16, depth)))
        });
        let insertions = threads.map(|thread| thread.join().unwrap()).concat();
        assert_eq!(insertions.iter().filter(|&&insertion| insertion == Insertion::New).count(), 2);
        assert_eq!([1, 2].map(|fingerprint| table.insert(fingerprint << 16, 1)), [4, 3].map(Insertion::Lowered));
    });
}
