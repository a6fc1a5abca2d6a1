//! The parts of a local cluster under test: the UDP proxy, the node processes, their simulated disks and the client workload.

mod clients;
mod disk;
mod file_calls;
mod processes;
mod proxy;
#[cfg(target_os = "linux")]
mod seccomp;

pub use clients::{Observation, OperationLog, lock_log, run_client};
pub use disk::{SECTOR_BYTES, SimulatedDisk};
#[cfg(not(target_os = "linux"))]
pub use file_calls::spawn_intercepted;
pub use file_calls::{CallHandler, CallVerdict};
pub use processes::NodeProcesses;
pub use proxy::{EndpointIndex, NetworkFaults, Proxy};
#[cfg(target_os = "linux")]
pub use seccomp::spawn_intercepted;
