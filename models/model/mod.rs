//! A family's machines as a model for the checker.

mod actor;
mod claims;
mod presenter;
mod reduction_hints;
mod run_explainer;
mod scenario_model;
mod step_formatter;

pub use actor::{ActorMessage, ActorTimer, Choice, Disk, HistoryState, Model, ModelAction, ModelActor, ModelState};
pub(crate) use presenter::ModelPresenter;
pub use scenario_model::{ScenarioModel, build_model};
pub(crate) use step_formatter::StepFormatter;
