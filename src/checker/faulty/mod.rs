//! Actors on a network with fault budgets, which `ActorModel` cannot express.
//!
//! [`Faulty`] is an ordinary stateright [`Model`](stateright::Model). Unlike `ActorModel`, it consumes a message
//! that its recipient ignores, fires timers only when the system is idle, and bounds each kind of fault, so that
//! a protocol with unlimited retries still has a finite state space.

mod faults;
mod model;
mod system;
mod view;

pub use crate::space::actor::local::{Local, LocalOf};
pub use crate::space::actor::system::MergeHint;
pub use crate::space::actor::system::SharedActor;
pub use faults::{Faults, Network};
pub use model::{Action, ActionOf, Faulty, History, State, get_history_id};
pub use view::View;
