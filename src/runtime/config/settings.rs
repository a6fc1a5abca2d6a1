//! `cluster.toml`.

use super::address::NodeAddress;
use super::protocol_names::parse_protocol_name;
use crate::error::SettingsError;
use rpstar_protocol::{ProtocolName, ServerId};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;
use toml_edit::{Array, DocumentMut, Value};

/// The maximum number of nodes in a cluster.
pub const MAX_NODES: usize = 1024;
const VERSION: u32 = 1;
/// IPv6's minimum MTU of 1,280 bytes, less the IPv6 and UDP headers.
const DEFAULT_DATAGRAM_BYTES: usize = 1280 - 40 - 8;

/// What a cluster's nodes and clients agree on. A setting that is `None` has its default.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    version: u32,
    /// The protocol.
    #[serde(deserialize_with = "deserialize_protocol")]
    pub protocol: ProtocolName,
    /// Each node's address. Its index is the node's id.
    pub nodes: Vec<NodeAddress>,
    /// The nodes that have been removed. Each keeps its index in `nodes`.
    #[serde(default)]
    pub retired: BTreeSet<ServerId>,
    /// The record count above which an RP\* bucket splits.
    pub bucket_capacity: Option<usize>,
    /// The entry count above which an RP\*S index node splits.
    pub index_capacity: Option<usize>,
    /// The number of callers whose last result an RP\* bucket keeps.
    pub callers: Option<usize>,
    /// The number of copies that the Moulinette keeps of each entry.
    pub redundancy: Option<usize>,
    /// The time between the Moulinette's elections.
    #[serde(default, deserialize_with = "deserialize_duration")]
    pub interval: Option<Duration>,
    /// An IP multicast group and port. Without one, a multicast is sent to each node.
    pub multicast: Option<SocketAddr>,
    /// The maximum UDP payload size.
    pub datagram_bytes: Option<usize>,
}

fn deserialize_protocol<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ProtocolName, D::Error> {
    parse_protocol_name(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn deserialize_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    humantime::parse_duration(&String::deserialize(deserializer)?).map(Some).map_err(D::Error::custom)
}

fn to_toml_error(text: &str, span: Option<std::ops::Range<usize>>, message: &str) -> SettingsError {
    let line = text.bytes().take(span.map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count() + 1;
    SettingsError::Toml { line, message: message.to_owned() }
}

fn parse_document(text: &str) -> Result<DocumentMut, SettingsError> {
    text.parse().map_err(|error: toml_edit::TomlError| to_toml_error(text, error.span(), error.message()))
}

fn push_address(nodes: &mut Array, address: &NodeAddress) {
    nodes.push_formatted(Value::from(address.text()).decorated("\n    ", ""));
}

impl Settings {
    /// The defaults.
    pub fn new(protocol: ProtocolName, nodes: Vec<SocketAddr>) -> Self {
        Self {
            version: VERSION,
            protocol,
            nodes: nodes.into_iter().map(NodeAddress::from).collect(),
            retired: BTreeSet::new(),
            bucket_capacity: None,
            index_capacity: None,
            callers: None,
            redundancy: None,
            interval: None,
            multicast: None,
            datagram_bytes: None,
        }
    }

    /// Whether the protocol keeps several copies and reads quorums, so that `redundancy` and `interval` apply.
    pub(crate) fn is_replicated(&self) -> bool {
        match self.protocol {
            ProtocolName::RpN | ProtocolName::RpC | ProtocolName::RpS | ProtocolName::Custom(_) => false,
            ProtocolName::Moulinette => true,
        }
    }

    /// Whether all nodes and clients must list the same nodes. A user's protocol is verified for one set only.
    pub(crate) fn has_fixed_membership(&self) -> bool {
        matches!(self.protocol, ProtocolName::Custom(_))
    }

    pub(crate) fn bucket_capacity(&self) -> usize {
        self.bucket_capacity.unwrap_or(250_000)
    }

    pub(crate) fn index_capacity(&self) -> usize {
        self.index_capacity.unwrap_or(64)
    }

    pub(crate) fn callers(&self) -> usize {
        self.callers.unwrap_or(16_384)
    }

    /// The number of copies of each entry: 1 in RP\*.
    pub fn redundancy(&self) -> usize {
        self.redundancy.unwrap_or(if self.is_replicated() { self.nodes.len().min(2) } else { 1 })
    }

    pub(crate) fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(1))
    }

    pub(crate) fn datagram_bytes(&self) -> usize {
        self.datagram_bytes.unwrap_or(DEFAULT_DATAGRAM_BYTES)
    }

    /// Takes the addresses of `newer`, and its added and retired nodes if the protocol allows that while it runs.
    pub(super) fn adopt_nodes(&mut self, mut newer: Self) {
        if (newer.protocol, newer.redundancy()) == (self.protocol, self.redundancy())
            && newer.nodes.len() >= self.nodes.len()
        {
            if self.has_fixed_membership() {
                newer.nodes.truncate(self.nodes.len());
            } else {
                self.retired.append(&mut newer.retired);
            }
            self.nodes = newer.nodes;
        }
    }

    /// Parses and validates `text`. Host names are left unresolved.
    pub(crate) fn parse(text: &str) -> Result<Self, SettingsError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let to_error = |error: toml::de::Error| to_toml_error(text, error.span(), error.message());
        match toml::from_str(text).map_err(to_error)? {
            Versioned { version: VERSION } => {
                let settings: Self = toml::from_str(text).map_err(to_error)?;
                settings.validate().map(|()| settings)
            }
            Versioned { version } => Err(SettingsError::Version(version)),
        }
    }

    pub(crate) fn validate(&self) -> Result<(), SettingsError> {
        parse_protocol_name(self.protocol.name()).map_err(|_| SettingsError::Unregistered(self.protocol))?;
        let rp = ("RP*", self.protocol.variant().is_some());
        let rp_s = ("rp-s", self.protocol == ProtocolName::RpS);
        let moulinette = ("the Moulinette", self.is_replicated());
        let any = ("", true);
        let interval_millis = self.interval.map(|interval| interval.as_millis().try_into().unwrap_or(usize::MAX));
        let constraints: [(_, _, RangeInclusive<usize>, _); 7] = [
            ("nodes", Some(self.nodes.len()), 1..=MAX_NODES, any),
            ("bucket_capacity", self.bucket_capacity, 1..=1 << 30, rp),
            ("index_capacity", self.index_capacity, 2..=MAX_NODES, rp_s),
            ("callers", self.callers, 1..=1 << 24, rp),
            ("redundancy", self.redundancy, 1..=self.nodes.len(), moulinette),
            ("interval, in milliseconds,", interval_millis, 10..=86_400_000, moulinette),
            ("datagram_bytes", self.datagram_bytes, 512..=65_000, any),
        ];
        for (key, value, allowed, (protocol, is_applicable)) in constraints {
            match value {
                Some(_) if !is_applicable => return Err(SettingsError::WrongProtocol { key, protocol }),
                Some(value) if !allowed.contains(&value) => {
                    return Err(SettingsError::OutOfRange { key, value, min: *allowed.start(), max: *allowed.end() });
                }
                _ => {}
            }
        }
        let node_count = self.nodes.len();
        if let Some(&id) = self.retired.last().filter(|id| id.index() >= node_count) {
            return Err(SettingsError::UnknownRetiredNode { id, node_count });
        }
        let remaining = node_count - self.retired.len();
        if remaining < self.redundancy() {
            return Err(SettingsError::TooManyRetired { remaining, redundancy: self.redundancy() });
        }
        self.validate_addresses()
    }

    /// The ids of the nodes that are not retired.
    pub(super) fn list_node_ids(&self) -> impl Iterator<Item = ServerId> + Clone + use<> {
        let retired = self.retired.clone();
        (0..self.nodes.len() as u32).map(ServerId).filter(move |id| !retired.contains(id))
    }

    /// Validates the addresses that are resolved.
    pub(super) fn validate_addresses(&self) -> Result<(), SettingsError> {
        let addresses = Vec::from_iter(self.list_node_ids().filter_map(|id| self.nodes[id.index()].socket_address()));
        let get_scope = |address: SocketAddr| (address.is_ipv4(), address.ip().is_loopback());
        for (index, &address) in addresses.iter().enumerate() {
            if address.ip().is_unspecified() || address.ip().is_multicast() || address.port() == 0 {
                return Err(SettingsError::Unreachable(address));
            } else if addresses[..index].contains(&address) {
                return Err(SettingsError::DuplicateAddress(address));
            } else if get_scope(address) != get_scope(addresses[0]) {
                return Err(SettingsError::IncompatibleAddresses(addresses[0], address));
            }
        }
        match (self.multicast, addresses.first()) {
            (Some(group), _) if !group.ip().is_multicast() || group.port() == 0 => {
                Err(SettingsError::InvalidMulticastGroup(group))
            }
            (Some(group), Some(&first)) if group.is_ipv4() != first.is_ipv4() => {
                Err(SettingsError::IncompatibleAddresses(first, group))
            }
            _ => Ok(()),
        }
    }

    /// Writes out the settings that stores depend on even if they are defaults, so that a later default cannot
    /// change them.
    pub(crate) fn to_toml(&self) -> String {
        let is_replicated = self.is_replicated();
        let to_integer = |value: usize| Value::from(value as i64);
        let mut nodes = Array::new();
        self.nodes.iter().for_each(|address| push_address(&mut nodes, address));
        nodes.set_trailing_comma(true);
        nodes.set_trailing("\n");
        let entries = [
            ("version", Some(Value::from(i64::from(VERSION)))),
            ("protocol", Some(self.protocol.to_string().into())),
            ("bucket_capacity", self.protocol.variant().map(|_| to_integer(self.bucket_capacity()))),
            ("index_capacity", self.index_capacity.map(to_integer)),
            ("callers", self.callers.map(to_integer)),
            ("redundancy", is_replicated.then(|| to_integer(self.redundancy()))),
            ("interval", is_replicated.then(|| humantime::format_duration(self.interval()).to_string().into())),
            ("multicast", self.multicast.map(|group| group.to_string().into())),
            ("datagram_bytes", self.datagram_bytes.map(to_integer)),
            ("nodes", Some(nodes.into())),
            ("retired", (!self.retired.is_empty()).then(|| self.retired.iter().map(|id| i64::from(id.0)).collect())),
        ];
        let mut document = DocumentMut::new();
        document.extend(entries.into_iter().filter_map(|(key, value)| Some((key, value?))));
        if let Some(mut key) = document.key_mut("nodes") {
            key.leaf_decor_mut()
                .set_prefix("\n# A node's index is its id: change an address freely, but never the order.\n");
        }
        document.to_string()
    }

    /// Returns `text` with `address` appended to `nodes`, keeping its comments and layout.
    pub(crate) fn append_node(text: &str, address: &NodeAddress) -> Result<String, SettingsError> {
        let mut document = parse_document(text)?;
        if let Some(nodes) = document["nodes"].as_array_mut() {
            push_address(nodes, address);
        }
        Ok(document.to_string())
    }

    /// Returns `text` with `id` appended to `retired`, keeping its comments and layout.
    pub(crate) fn retire_node(text: &str, id: ServerId) -> Result<String, SettingsError> {
        let mut document = parse_document(text)?;
        if let Some(retired) = document["retired"].or_insert(toml_edit::value(Array::new())).as_array_mut() {
            retired.push(i64::from(id.0));
        }
        Ok(document.to_string())
    }
}
