//! Reads a cluster's directory, and follows its changes.

use super::address::Resolver;
use super::key::ClusterKey;
use super::settings::Settings;
use crate::error::{Error, StoreError};
use rpstar_protocol::ServerId;
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const SETTINGS_FILE: &str = "cluster.toml";
pub const KEY_FILE: &str = "cluster.key";
pub const REFRESH_INTERVAL: Duration = Duration::from_millis(250);
const MAX_FILE_BYTES: u64 = 1 << 20;
/// How long opening a cluster waits for host names. Slower lookups continue in the background.
const RESOLVE_TIMEOUT: Duration = Duration::from_millis(500);
const RESOLVE_POLL_INTERVAL: Duration = Duration::from_micros(500);

/// Options of one node or client, which the others need not share.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct EndpointOptions {
    /// Whether it writes every step to the cluster's directory, for an audit.
    pub records: bool,
    /// The address that a node binds, to which its address in the settings is forwarded.
    pub listen_address: Option<SocketAddr>,
    /// The address to which a client's replies are sent, which is forwarded to its own.
    pub reply_address: Option<SocketAddr>,
}

/// A cluster, as its directory describes it.
#[derive(Clone)]
pub struct Cluster {
    directory: PathBuf,
    settings: Settings,
    key: ClusterKey,
    options: EndpointOptions,
    resolver: Resolver,
    /// The content of `cluster.toml` when it was last read.
    settings_text: String,
    last_refresh: Instant,
}

pub fn read_text_file(file: &Path) -> io::Result<String> {
    let mut text = String::new();
    if std::fs::File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(ErrorKind::FileTooLarge.into());
    }
    Ok(text)
}

pub fn get_node_directory(cluster_directory: &Path, id: ServerId) -> PathBuf {
    cluster_directory.join(format!("node-{id}"))
}

fn read_key(directory: &Path) -> Result<ClusterKey, Error> {
    let file = directory.join(KEY_FILE);
    if file.metadata().map_err(Error::from_file(&file))?.permissions().mode() & 0o077 != 0 {
        return Err(Error::ExposedKey(file));
    }
    let text = read_text_file(&file).map_err(Error::from_file(&file))?;
    ClusterKey::parse(&text).ok_or(Error::BadKey(file))
}

impl Cluster {
    pub(crate) fn new(directory: PathBuf, settings: Settings, settings_text: String, key: ClusterKey) -> Self {
        Self {
            directory,
            settings,
            key,
            options: EndpointOptions::default(),
            resolver: Resolver::default(),
            settings_text,
            last_refresh: Instant::now(),
        }
    }

    /// Reads a cluster's settings and key.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, Error> {
        let directory = directory.as_ref().to_owned();
        let file = directory.join(SETTINGS_FILE);
        let text = match read_text_file(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(Error::NoCluster(directory)),
            text => text.map_err(Error::from_file(&file))?,
        };
        let to_error = |source| Error::SettingsFile { file: file.clone(), source };
        let settings = Settings::parse(&text).map_err(to_error)?;
        let key = read_key(&directory)?;
        let mut cluster = Self::new(directory, settings, text, key);
        while cluster.poll_lookups() && cluster.last_refresh.elapsed() < RESOLVE_TIMEOUT {
            std::thread::sleep(RESOLVE_POLL_INTERVAL);
        }
        cluster.settings.validate_addresses().map_err(to_error)?;
        Ok(cluster)
    }

    /// The settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The same cluster, with other options for the nodes and clients that are created from it.
    #[must_use]
    pub fn with(mut self, update: impl FnOnce(&mut EndpointOptions)) -> Self {
        update(&mut self.options);
        self
    }

    /// The id of every node that is not retired.
    pub fn node_ids(&self) -> impl Iterator<Item = ServerId> + Clone + use<> {
        self.settings.list_node_ids()
    }

    /// Adopts changed addresses, added and retired nodes and a rotated key from the directory, and returns whether
    /// nodes were added or retired. It reads the files at most four times a second. Any other change needs a restart.
    pub fn refresh(&mut self, now: Instant) -> bool {
        if now < self.last_refresh + REFRESH_INTERVAL {
            return false;
        }
        self.last_refresh = now;
        let old_counts = (self.settings.nodes.len(), self.settings.retired.len());
        if let Ok(key) = read_key(&self.directory)
            && key.cluster_id == self.key.cluster_id
        {
            self.key = key;
        }
        if let Ok(text) = read_text_file(&self.directory.join(SETTINGS_FILE))
            && text != self.settings_text
        {
            match Settings::parse(&text) {
                Ok(settings) => self.settings.adopt_nodes(settings),
                Err(error) => tracing::warn!(%error, "ignoring the changed cluster.toml"),
            }
            self.settings_text = text;
        }
        self.poll_lookups();
        (self.settings.nodes.len(), self.settings.retired.len()) != old_counts
    }

    /// Returns whether any node is unresolved with a lookup in progress.
    fn poll_lookups(&mut self) -> bool {
        self.node_ids().filter(|id| self.resolver.poll(&mut self.settings.nodes[id.index()])).count() > 0
    }

    /// Returns the address of the first of `ids` that resolves, waiting for lookups in progress. `ids` is not empty.
    pub(crate) fn resolve_any(&mut self, ids: &[ServerId]) -> Result<SocketAddr, Error> {
        loop {
            let mut is_pending = false;
            for id in ids {
                let address = &mut self.settings.nodes[id.index()];
                is_pending |= self.resolver.poll(address);
                if let Some(address) = address.socket_address() {
                    return Ok(address);
                }
            }
            if !is_pending {
                let address = self.settings.nodes[ids[0].index()].text().to_owned();
                return Err(Error::UnresolvedHost { id: ids[0], address });
            }
            std::thread::sleep(RESOLVE_POLL_INTERVAL);
        }
    }

    #[inline]
    pub(crate) fn get_address(&self, id: ServerId) -> Option<SocketAddr> {
        self.settings.nodes.get(id.index())?.socket_address()
    }

    pub(crate) fn options(&self) -> EndpointOptions {
        self.options
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(crate) fn key(&self) -> &ClusterKey {
        &self.key
    }

    pub(crate) fn settings_text(&self) -> &str {
        &self.settings_text
    }

    pub(crate) fn get_node_directory(&self, id: ServerId) -> PathBuf {
        get_node_directory(&self.directory, id)
    }

    /// The file is outside the node's directory, so that an old copy of that directory does not replace it.
    pub(crate) fn get_position_file(&self, id: ServerId) -> PathBuf {
        self.directory.join(format!("node-{id}.position"))
    }

    pub(crate) fn check_id(&self, id: ServerId) -> Result<(), Error> {
        let node_count = self.settings.nodes.len();
        if self.settings.retired.contains(&id) {
            return Err(Error::Retired(id));
        }
        if id.index() < node_count { Ok(()) } else { Err(Error::NoSuchNode { id, node_count }) }
    }

    pub(crate) fn wrap_store_error(&self, id: ServerId, source: StoreError) -> Error {
        Error::Store { id, directory: self.get_node_directory(id), source }
    }
}
