//! Node addresses. Host names are resolved in the background, so that one that fails or hangs affects only its node.

use foldhash::HashMap;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A host name is resolved again when its last lookup is this old.
const LOOKUP_TTL: Duration = Duration::from_secs(5);

/// A node's entry in `cluster.toml`: an IP address or a host name, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeAddress {
    text: String,
    is_host_name: bool,
    resolved: Option<SocketAddr>,
}

impl NodeAddress {
    /// The IP address and port, or `None` while the host name does not resolve.
    #[inline]
    pub fn socket_address(&self) -> Option<SocketAddr> {
        self.resolved
    }

    /// The entry as it is written in the file.
    pub(crate) fn text(&self) -> &str {
        &self.text
    }
}

impl From<SocketAddr> for NodeAddress {
    fn from(address: SocketAddr) -> Self {
        Self { text: address.to_string(), is_host_name: false, resolved: Some(address) }
    }
}

impl fmt::Display for NodeAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resolved.map_or_else(|| self.text.clone(), |address| address.to_string()).fmt(f)
    }
}

impl Serialize for NodeAddress {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for NodeAddress {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?.trim().to_owned();
        if let Ok(address) = text.parse::<SocketAddr>() {
            return Ok(address.into());
        }
        let is_host = |host: &str| !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_graphic());
        match text.rsplit_once(':') {
            Some((host, port)) if is_host(host) && matches!(port.parse::<u16>(), Ok(1..)) => {
                Ok(Self { text, is_host_name: true, resolved: None })
            }
            _ => Err(D::Error::custom(format!("`{text}` is not a host and port"))),
        }
    }
}

struct Lookup {
    /// The last successful result, which outlasts a failure of the name service.
    address: Option<SocketAddr>,
    /// `None` while the lookup runs.
    finish_time: Option<Instant>,
}

/// A cache of host name lookups, which its clones share.
#[derive(Clone, Default)]
pub(super) struct Resolver(Arc<Mutex<HashMap<String, Lookup>>>);

impl Resolver {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Lookup>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Updates `address` from the cache without blocking, and starts a lookup if one is due. Returns whether `address`
    /// is unresolved with a lookup in progress.
    pub(super) fn poll(&self, address: &mut NodeAddress) -> bool {
        if !address.is_host_name {
            return false;
        }
        let mut lookups = self.lock();
        let is_due =
            lookups.get(&address.text).is_none_or(|it| it.finish_time.is_some_and(|it| it.elapsed() > LOOKUP_TTL));
        let lookup = lookups.entry(address.text.clone()).or_insert(Lookup { address: None, finish_time: None });
        if is_due {
            lookup.finish_time = self.spawn_lookup(address.text.clone()).err().map(|_| Instant::now());
        }
        address.resolved = lookup.address;
        lookup.address.is_none() && lookup.finish_time.is_none()
    }

    fn spawn_lookup(&self, name: String) -> std::io::Result<()> {
        let resolver = self.clone();
        let resolve = move || {
            let address = name.to_socket_addrs().ok().and_then(Iterator::min);
            resolver.lock().entry(name).and_modify(|lookup| {
                *lookup = Lookup { address: address.or(lookup.address), finish_time: Some(Instant::now()) };
            });
        };
        std::thread::Builder::new().name("resolver".to_owned()).spawn(resolve).map(drop)
    }
}
