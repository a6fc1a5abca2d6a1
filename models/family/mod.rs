//! The [`Family`] trait, the plain data that it exchanges with the drivers, and the step functions that they share.

mod actor_state;
mod definition;
mod events;
mod explanation;
mod format;
mod formula;
mod invariants;
mod model_config;
mod monitor;
mod request_log;
mod violation_context;

pub use actor_state::{ActorState, OpenRequest, ScriptPosition};
pub use definition::Family;
pub use events::{recover_server, step_client, step_server};
pub(crate) use explanation::explain_violation;
pub use format::{format_address, format_input};
pub(crate) use formula::MessageTest;
pub use formula::{Formula, Predicate};
pub(crate) use invariants::InvariantInputs;
pub use invariants::Invariants;
pub use model_config::{ModelConfig, Operator, Placements};
pub use monitor::Monitor;
pub(crate) use request_log::RequestLog;
pub use violation_context::{NumberedEvent, ViolationContext};

pub use crate::workload::MAX_OPEN_REQUESTS;
