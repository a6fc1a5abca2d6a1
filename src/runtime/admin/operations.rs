//! The administrative methods of [`Cluster`].

use super::transaction::Transaction;
use crate::client::Client;
use crate::common::generate_random_u64;
use crate::config::{Cluster, ClusterKey, KEY_FILE, SETTINGS_FILE, Settings};
use crate::dispatch::StoreCreator;
use crate::error::{Error, StoreError};
use crate::status::Status;
use crate::storage::{Directory, DirectoryLock, Identity, LogPosition, Metadata, PositionFile};
use rpstar_protocol::{ClusterStatus, ServerId};
use std::fs::{DirBuilder, File};
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long a node on another host has to show that it is running.
const RUNNING_PROBE_TIMEOUT: Duration = Duration::from_millis(300);

fn check_absent(mut paths: impl Iterator<Item = PathBuf>) -> Result<(), Error> {
    paths.find(|path| path.symlink_metadata().is_ok()).map_or(Ok(()), |path| Err(Error::Exists(path)))
}

fn sync_directory(directory: &Path) -> Result<(), Error> {
    File::open(directory).and_then(|it| it.sync_all()).map_err(Error::from_file(directory))
}

impl Cluster {
    /// Writes the settings, a new key and each node's empty store into a directory that has no cluster. After any error
    /// but [`Error::NotDurable`], nothing is left.
    pub fn init(directory: impl AsRef<Path>, settings: Settings) -> Result<Self, Error> {
        settings.validate()?;
        let directory = directory.as_ref();
        let text = settings.to_toml();
        let cluster = Self::new(directory.to_owned(), settings, text, ClusterKey::generate()?);
        let new_directories = Vec::from_iter(directory.ancestors().take_while(|it| !it.exists()));
        cluster.create_files().inspect_err(|_| new_directories.iter().for_each(|it| _ = std::fs::remove_dir(it)))?;
        Ok(cluster)
    }

    fn create_files(&self) -> Result<(), Error> {
        let directory = self.directory();
        std::fs::create_dir_all(directory).map_err(Error::from_file(directory))?;
        sync_directory(&directory.join(".."))?;
        let transaction = Transaction::begin(directory)?;
        let node_directories = self.node_ids().map(|id| self.get_node_directory(id));
        check_absent([SETTINGS_FILE, KEY_FILE].into_iter().map(|name| directory.join(name)).chain(node_directories))?;
        transaction.stage_settings(self.settings_text())?;
        transaction.write_key(&self.key().to_text())?;
        self.node_ids().try_for_each(|id| self.create_node(id, self.get_entry_points().create_store))?;
        transaction.commit_settings()?;
        self.node_ids().for_each(|id| self.create_position_file(id));
        Ok(())
    }

    /// Adds an empty node, by default on the port after the highest. It joins once it is started. After any error
    /// but [`Error::NotDurable`], nothing has changed.
    pub fn add_node(&mut self, address: Option<SocketAddr>) -> Result<ServerId, Error> {
        if self.settings().has_fixed_membership() {
            return Err(Error::FixedMembership(self.settings().protocol));
        }
        let transaction = Transaction::begin(self.directory())?;
        let mut current = Self::open(self.directory())?;
        let ids = Vec::from_iter(current.node_ids());
        let address = match address {
            Some(address) => address,
            None => {
                let mut addresses = ids.iter().map(|&id| current.resolve_any(&[id])).collect::<Result<Vec<_>, _>>()?;
                // A retired node may still be bound to its port.
                addresses.extend(current.settings().retired.iter().filter_map(|&id| current.get_address(id)));
                let highest = addresses.iter().max_by_key(|it| it.port()).unwrap_or(&addresses[0]);
                SocketAddr::new(highest.ip(), highest.port().wrapping_add(1))
            }
        };
        let mut settings = current.settings().clone();
        let id = ServerId(settings.nodes.len() as u32);
        settings.nodes.push(address.into());
        settings.validate()?;
        let text = Settings::append_node(current.settings_text(), &address.into())?;
        let grown = Self::new(self.directory().to_owned(), settings, text, current.key().clone());
        if PositionFile::read(&grown.get_position_file(id), &grown.key().cluster_id).is_some() {
            return Err(Error::OutdatedSettings { listed: id.index(), known: id.index() + 1 });
        }
        check_absent(std::iter::once(grown.get_node_directory(id)))?;
        transaction.stage_settings(grown.settings_text())?;
        grown.create_node(id, grown.get_entry_points().create_added_store)?;
        transaction.commit_settings()?;
        grown.create_position_file(id);
        *self = grown;
        Ok(id)
    }

    /// Gives a Moulinette CL a new store, which it fills from the others. Any old store is kept beside it.
    pub fn replace_node(&self, id: ServerId) -> Result<(), Error> {
        self.check_id(id)?;
        let write_store = (self.get_entry_points().prepare_replacement)(self.settings(), generate_random_u64()?);
        let write_store = write_store.ok_or(Error::Irreplaceable)?;
        let directory = self.get_node_directory(id);
        DirBuilder::new().mode(0o700).recursive(true).create(&directory).map_err(Error::from_file(&directory))?;
        let _lock = self.lock_stopped_node(id)?;
        write_store(&Directory(directory), Identity::new(self, id))
            .map_err(|error| self.wrap_store_error(id, error.into()))?;
        sync_directory(self.directory())
    }

    /// Replaces the secret in `cluster.key`. The stores stay valid. Running nodes and clients that read this directory
    /// switch to the new secret within a second; those on other hosts do once the file is copied there.
    pub fn rotate_key(&mut self) -> Result<(), Error> {
        let transaction = Transaction::begin(self.directory())?;
        transaction.write_key(&Self::open(self.directory())?.key().rotate()?.to_text())?;
        *self = Self::open(self.directory())?;
        Ok(())
    }

    /// Evaluates the replies that [`Client::get_status`] returned.
    pub fn evaluate_status(&self, statuses: &[Option<Status>]) -> ClusterStatus {
        let reports = Vec::from_iter(statuses.iter().map(|status| status.as_ref().map(|it| it.report.clone())));
        (self.get_entry_points().evaluate_status)(self.settings(), &reports)
    }

    /// Checks that node `id` runs neither on this host nor on another, and keeps it from starting on this one.
    fn lock_stopped_node(&self, id: ServerId) -> Result<DirectoryLock, Error> {
        let lock = DirectoryLock::acquire(&self.get_node_directory(id)).map_err(|error| match error {
            StoreError::Locked => Error::Running(id),
            error => self.wrap_store_error(id, error),
        })?;
        let mut client = Client::connect(self.clone())?;
        let is_running = client.get_status(RUNNING_PROBE_TIMEOUT)?[id.index()].is_some()
            || client.list_warnings().iter().any(|warning| warning.node == id && warning.kind.implies_running());
        if is_running { Err(Error::Running(id)) } else { Ok(lock) }
    }

    fn create_node(&self, id: ServerId, create_store: StoreCreator) -> Result<(), Error> {
        let directory = Directory(self.get_node_directory(id));
        DirBuilder::new().mode(0o700).create(&directory.0).map_err(Error::from_file(&directory.0))?;
        let metadata = Metadata::new(Identity::new(self, id));
        create_store(&directory, &metadata, id).map_err(|error| self.wrap_store_error(id, error.into()))
    }

    /// It is not part of the transaction: without it a node only needs a peer for its first start.
    fn create_position_file(&self, id: ServerId) {
        let _ = PositionFile::create(&self.get_position_file(id), &self.key().cluster_id, LogPosition::default());
    }
}
