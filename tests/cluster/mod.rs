//! Real nodes, as processes on real sockets.

mod audit;
mod backup;
mod compatibility;
mod diagnostics;
mod durability;
mod gateway;
mod life_cycle;
mod load;
mod membership;
mod network;
mod operations;
mod proxy;
mod requests;
mod rollback;
mod rp_life_cycle;
mod serving;
mod test_cluster;
mod torture;

pub use test_cluster::find_free_ports;
