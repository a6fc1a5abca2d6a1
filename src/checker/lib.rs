//! An exhaustive safety and liveness checker for [stateright] models.
//!
//! ```
//! use rpstar_checker::Search;
//! use stateright::Expectation;
//! use stateright::actor::{Actor, ActorModel, Id, Out, model_timeout};
//! use std::borrow::Cow;
//!
//! struct Alarm;
//!
//! impl Actor for Alarm {
//!     type Msg = ();
//!     type Timer = ();
//!     type State = bool;
//!     type Storage = ();
//!     type Random = ();
//!
//!     fn on_start(&self, _: Id, _: &Option<()>, out: &mut Out<Self>) -> bool {
//!         out.set_timer((), model_timeout());
//!         false
//!     }
//!
//!     fn on_timeout(&self, _: Id, rang: &mut Cow<bool>, _: &(), _: &mut Out<Self>) {
//!         *rang.to_mut() = true;
//!     }
//! }
//!
//! let model = ActorModel::new((), ())
//!     .actors([Alarm, Alarm, Alarm, Alarm])
//!     .property(Expectation::Eventually, "all ring", |_, state| {
//!         state.actor_states.iter().all(|rang| **rang)
//!     });
//! let report = Search::new(model).threads(2).run();
//! assert_eq!(report.unique_states(), 16);
//! report.assert_verified();
//! ```

mod adapter;
mod api;
pub mod compat;
mod explorer;
mod failure;
pub mod faulty;
mod limits;
mod liveness;
mod plain;
mod property;
mod reduction;
mod reference;
mod report;
mod search;
mod space;
mod storage;
mod trace;

pub use api::builder::Search;
pub use explorer::diagram::{AsDebug, Diagram, Picture, Presenter, Tile};
pub use explorer::replay::Replay;
pub use explorer::{Explorer, Site};
pub use failure::{Cause, CheckpointProblem, Failure};
pub use limits::{Limit, Limits, Progress};
pub use property::claim::{Claim, Fairness, Kind};
pub use property::condition::Condition;
pub use property::proposition::{MAX_CONDITIONS, Reads};
pub use reference::Engine;
pub use report::reductions::Reductions;
pub use report::{Counterexample, Ending, Frontier, Growth, Outcome, Part, Report, Tail, Verdict};
pub use search::distributed::group::Mesh;
pub use space::prepared::Checkable;
pub use trace::inspector::{Inspector, Run};
pub use trace::saved::{Trace, TraceError};
