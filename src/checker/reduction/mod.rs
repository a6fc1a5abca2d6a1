//! State-space reductions. Each module starts with its soundness argument.
//!
//! `moot-losses` has no module, since it only disables a kind of step: on an `ActorModel`'s duplicating network a
//! message need never be delivered, so a run with a loss has the same actor states as the run without it. It applies
//! only if no condition reads the network and liveness is not checked.

pub mod abandoned_requests;
pub mod dead_messages;
mod eager_sends;
pub mod hints;
pub mod irreversible_steps;
pub mod lazy_drops;
pub mod reducer;
pub mod silent_steps;
pub mod state_merging;
pub mod subsumption;
