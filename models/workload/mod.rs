//! What a family's simulation is written against: settings, their resolution, request generation, and the driver.

mod driver;
mod generator;
mod plan;
mod settings;
mod time;

pub use driver::{Counters, Driver, Failure, LIVENESS_TIMEOUT, Measurements};
pub use generator::{MAX_OPEN_REQUESTS, REQUESTS_PER_KEY, Workload, create_key};
pub use plan::{FaultPlan, MAX_KEYS, NetworkFaultRates, Plan, SettingResolver, SystemSize};
pub use settings::{Probability, Simulation, SimulationError};
pub use time::VirtualTime;
