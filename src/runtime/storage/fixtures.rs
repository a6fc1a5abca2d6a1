//! Stores and changes that the storage tests share.

use super::crashing_file_system::CrashingFileSystem;
use super::file_system::FileSystem;
use super::log::{Log, create_store};
use super::metadata::{Identity, Metadata};
use crate::common::encode;
use crate::config::ClusterId;
use crate::error::StoreError;
use rpstar_protocol::moulinette::{Change, Content, Entry, Moulinette, Store};
use rpstar_protocol::{Protocol, ProtocolName, ServerId};

pub fn build_identity() -> Identity {
    Identity {
        cluster_id: ClusterId(vec![7]),
        id: ServerId(0),
        protocol: ProtocolName::Moulinette,
        redundancy: 1,
        node_count: 1,
    }
}

/// Each change sets a new key, and later values span several sectors.
fn build_change(index: u8) -> Change {
    let content = Content::Value(vec![index; 20 + usize::from(index / 3) * 300][..].into());
    Change::Set([index][..].into(), Entry { version: Default::default(), content })
}

pub fn encode_change(index: u8) -> Vec<u8> {
    encode(&build_change(index))
}

/// Returns the store after the first `change_count` changes.
pub fn build_store(change_count: u8) -> Store {
    let mut store = Store::default();
    (0..change_count).for_each(|index| Moulinette::apply(&mut store, &build_change(index)));
    store
}

pub fn build_snapshot(change_count: u8) -> (Metadata, Store) {
    (Metadata::new(build_identity()), build_store(change_count))
}

pub fn create_file_system() -> CrashingFileSystem {
    let file_system = CrashingFileSystem::default();
    create_store::<Moulinette>(&file_system, &Metadata::new(build_identity()), &Store::default()).unwrap();
    file_system
}

pub fn open_log<S: FileSystem>(file_system: &S) -> Result<(Log<S>, Store), StoreError> {
    let (log, mut recovered) = Log::open::<Moulinette>(file_system.clone(), &build_identity())?;
    // A migrated store differs from `build_store` only in this flag.
    Moulinette::apply(&mut recovered.store, &Change::Unverified(false));
    Ok((log, recovered.store))
}

/// Returns a log with change 0 repeated so often that a compaction halves it.
pub fn create_compactable_log() -> (CrashingFileSystem, Log<CrashingFileSystem>) {
    let file_system = create_file_system();
    let (mut log, _) = open_log(&file_system).unwrap();
    log.append(&[], &encode_change(0).repeat(200)).unwrap();
    (file_system, log)
}
