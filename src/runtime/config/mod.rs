//! A cluster's directory: `cluster.toml`, `cluster.key`, and the paths of each node's files.

mod address;
mod cluster;
mod key;
mod protocol_names;
mod settings;

pub use address::NodeAddress;
pub use cluster::{
    Cluster, EndpointOptions, KEY_FILE, REFRESH_INTERVAL, SETTINGS_FILE, get_node_directory, read_text_file,
};
pub use key::{ClusterId, ClusterKey, Secret};
pub use protocol_names::{UnregisteredProtocol, parse_protocol_name, register_protocol_name};
pub use settings::{MAX_NODES, Settings};
