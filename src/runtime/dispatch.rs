//! The only dispatch on a protocol: a table of the entry points of its [`Family`].

use crate::client::Client;
use crate::config::{Cluster, Settings, register_protocol_name};
use crate::error::Error;
use crate::family::Family;
use crate::node::Node;
use crate::storage::{Directory, Identity, Metadata, create_store, replace_store};
use rpstar_protocol::moulinette::Moulinette;
use rpstar_protocol::rp::Rp;
use rpstar_protocol::{ClusterStatus, NodeReport, ProtocolName, ServerId};
use std::io;
use std::sync::{PoisonError, RwLock};

pub type StoreCreator = fn(&Directory, &Metadata, ServerId) -> io::Result<()>;
type StoreWriter = Box<dyn FnOnce(&Directory, Identity) -> io::Result<()>>;

static CUSTOM_FAMILIES: RwLock<Vec<(ProtocolName, EntryPoints)>> = RwLock::new(Vec::new());

#[derive(Clone, Copy)]
pub struct EntryPoints {
    open_node: fn(&Cluster, ServerId) -> Result<Node, Error>,
    connect_client: fn(Cluster) -> Result<Client, Error>,
    pub create_store: StoreCreator,
    pub create_added_store: StoreCreator,
    /// Takes a random token. Returns `None` if the family cannot replace a store.
    pub prepare_replacement: fn(&Settings, u64) -> Option<StoreWriter>,
    pub evaluate_status: fn(&Settings, &[Option<NodeReport>]) -> ClusterStatus,
}

impl EntryPoints {
    fn of<F: Family>() -> Self {
        Self {
            open_node: Node::open_family::<F>,
            connect_client: Client::connect_family::<F>,
            create_store: |directory, metadata, id| create_store::<F>(directory, metadata, &F::new_store(id)),
            create_added_store: |directory, metadata, id| {
                create_store::<F>(directory, metadata, &F::new_added_store(id))
            },
            prepare_replacement: |settings, token| {
                let store = F::new_replacement_store(settings, token)?;
                Some(Box::new(move |directory, identity| replace_store::<F>(directory, identity, &store)))
            },
            evaluate_status: |settings, reports| F::evaluate_status(&F::build_config(settings), reports),
        }
    }
}

/// Lets this process run clusters of a user's `protocol`, whose machines are those of `F`.
pub fn register_family<F: Family>(protocol: ProtocolName) {
    CUSTOM_FAMILIES.write().unwrap_or_else(PoisonError::into_inner).push((protocol, EntryPoints::of::<F>()));
    register_protocol_name(protocol);
}

impl Cluster {
    pub(crate) fn get_entry_points(&self) -> EntryPoints {
        match self.settings().protocol {
            ProtocolName::RpN | ProtocolName::RpC | ProtocolName::RpS => EntryPoints::of::<Rp>(),
            ProtocolName::Moulinette => EntryPoints::of::<Moulinette>(),
            protocol @ ProtocolName::Custom(_) => {
                let families = CUSTOM_FAMILIES.read().unwrap_or_else(PoisonError::into_inner);
                families
                    .iter()
                    .find(|(name, _)| *name == protocol)
                    .expect("valid settings name a registered protocol")
                    .1
            }
        }
    }
}

impl Node {
    /// Recovers a node's store, and binds its address.
    pub fn open(cluster: &Cluster, id: ServerId) -> Result<Self, Error> {
        cluster.check_id(id)?;
        (cluster.get_entry_points().open_node)(cluster, id)
    }
}

impl Client {
    /// Opens a socket. Nothing is sent yet.
    pub fn connect(cluster: Cluster) -> Result<Self, Error> {
        (cluster.get_entry_points().connect_client)(cluster)
    }
}
