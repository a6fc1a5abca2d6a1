//! Path reconstruction and replay on the model.

pub mod distributed;
pub mod inspector;
pub mod recorded;
pub mod route;
pub mod saved;
pub mod tracer;
pub mod walk;
