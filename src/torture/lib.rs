//! Validates real runs against the checked models: [`Torture`] injects faults into a local cluster, and [`audit`]
//! replays the recordings of any cluster.
//!
//! Each module uses only those above it:
//!
//! | Module | Contents |
//! |---|---|
//! | `error`, `report` | Errors, violations, counts and reports |
//! | `family` | Everything that is particular to RP\* or to the Moulinette |
//! | `audit` | Replay of recordings, and the properties on consistent cuts |
//! | `dispatch` | The table of each protocol's entry points |
//! | `harness` | Node processes, the interception of their writes and syncs, the UDP proxy and the client workload |
//! | `trial` | Fault injection, and validation of the clients' history |

mod audit;
mod dispatch;
mod error;
mod family;
mod harness;
mod report;
mod trial;

pub use dispatch::{audit, register_family};
pub use error::Error;
pub use family::{Family, FaultKind, TrialPlan};
pub use report::{AuditReport, InconclusiveReason, TortureCounts, TortureReport, Violation, ViolationKind};
pub use trial::Torture;
