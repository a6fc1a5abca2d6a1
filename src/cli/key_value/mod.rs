//! Runs a user's key-value protocol under every command, by implementing the family traits of the models, the runtime
//! and the torture test for it.

mod context;
mod model_family;
mod node_family;
mod protocol;

pub use context::{ClientStep, ClusterConfig, ServerStep};
pub use protocol::{Adapter, ClientContext, Input, KeyValueProtocol, ServerContext};
