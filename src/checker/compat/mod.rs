//! A drop-in replacement for stateright's `model.checker()`.
//!
//! ```
//! use stateright::{Checker, Model, Property};
//!
//! struct Counter;
//!
//! impl Model for Counter {
//!     type State = u8;
//!     type Action = u8;
//!
//!     fn init_states(&self) -> Vec<u8> {
//!         vec![0]
//!     }
//!
//!     fn actions(&self, _: &u8, actions: &mut Vec<u8>) {
//!         actions.extend([2, 4]);
//!     }
//!
//!     fn next_state(&self, count: &u8, step: u8) -> Option<u8> {
//!         count.checked_add(step)
//!     }
//!
//!     fn properties(&self) -> Vec<Property<Self>> {
//!         vec![Property::always("even", |_, count| count % 2 == 0)]
//!     }
//! }
//!
//! // This was `Counter.checker()`.
//! let checker = rpstar_checker::compat::checker(Counter).threads(2).spawn_bfs().join();
//! checker.assert_properties();
//! assert_eq!(checker.unique_state_count(), 128);
//! ```

mod builder;
mod running;

pub use builder::{CheckerBuilder, actor_checker, checker};
