//! The errors that end a search without deciding its properties, and the capture of panics.

use stateright::{Model, Path};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::Once;

/// The cause of a failed search.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// An actor or the model panicked, with this message.
    #[error("the model panicked: {0}")]
    Panic(String),
    /// A property's condition panicked.
    #[error("property `{property}` panicked: {message}")]
    PropertyPanic {
        /// The property's name.
        property: &'static str,
        /// The panic's message and source location.
        message: String,
    },
    /// A handler returned two different results for the same state and input.
    #[error("{handler} is not deterministic: it returned two different results for the same state and input")]
    NotDeterministic {
        /// Such as "`on_msg` of actor 2".
        handler: String,
    },
    /// A property reads more than its hint declares.
    #[error("property `{0}` reads more of the state than its `reads` hint declares")]
    WrongHint(&'static str),
    /// Replay through the model's own `next_state` and conditions does not reproduce the search's result.
    #[error("a path found by the search does not replay: the model or a property is not deterministic")]
    DoesNotReplay,
    /// A hint or a selection names no property.
    #[error("no property is named `{0}`")]
    UnknownProperty(String),
    /// The filter of [`Search::only`](crate::Search::only) accepts none of these properties.
    #[error("`only` selects no property: its filter rejects all of {0:?}")]
    NoPropertySelected(Vec<&'static str>),
    /// A condition differs between a state and its representative.
    #[error("`{0}` differs between a state and its representative; remove `symmetry`, or make the condition symmetric")]
    NotSymmetric(&'static str),
    /// The model has no initial state.
    #[error("`init_states` returned no state; expected at least one")]
    NoInitialState,
    /// All of the model's initial states, of which there are this many, are outside its boundary.
    #[error("all {0} initial states are outside the boundary; expected at least one inside it")]
    InitialStatesOutsideBoundary(usize),
    /// Two properties have the same name.
    #[error("two properties are named `{0}`")]
    RepeatedProperty(&'static str),
    /// The model failed in another process of the search, with this message.
    #[error("{0}")]
    RemoteProcess(String),
    /// A checkpoint cannot be read or written.
    #[error("the checkpoint in {directory:?} {problem}")]
    Checkpoint {
        /// The checkpoint directory.
        directory: PathBuf,
        /// The error.
        problem: CheckpointProblem,
    },
    /// The processes of a distributed search differ in build, model or options.
    #[error("the processes differ: each must run the same build on the same model, with the same options")]
    ProcessesDiffer,
    /// The executable, whose hash identifies the build, cannot be read.
    #[error("cannot read the executable to identify the build: {0}")]
    UnknownBuild(String),
    /// Incompatible options.
    #[error("{0}")]
    Unsupported(&'static str),
    /// A count exceeds its supported maximum.
    #[error("a search supports at most {limit} {what}")]
    TooMany {
        /// The counted item.
        what: &'static str,
        /// The maximum.
        limit: usize,
    },
}

impl Cause {
    /// Whether the error is in the configuration of the search rather than in the model.
    pub fn is_setup_error(&self) -> bool {
        matches!(self, Self::Checkpoint { .. } | Self::ProcessesDiffer | Self::UnknownBuild(_) | Self::Unsupported(_))
    }
}

/// The reason why a checkpoint cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum CheckpointProblem {
    #[error("is of another scenario or model, or of other properties or options; use another directory, or delete it")]
    OtherSearch,
    #[error("was written by another build; use another directory, or delete it")]
    OtherBuild,
    #[error("is corrupt; delete it to restart the search")]
    Corrupt,
    #[error("is in use by another search")]
    InUse,
    #[error("cannot be read or written: {0}")]
    System(String),
}

/// A failed search, with the path to the failure.
pub struct Failure<M: Model> {
    /// The error.
    pub cause: Cause,
    /// The path to the failing state, unless the failure preceded the initial states.
    pub path: Option<Path<M::State, M::Action>>,
    /// The action enabled in that state that failed, if any.
    pub action: Option<M::Action>,
}

impl<M: Model> From<Cause> for Failure<M> {
    fn from(cause: Cause) -> Self {
        Self { cause, path: None, action: None }
    }
}

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static LOCATION: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs model code and converts its panic into a message. The panic is not printed, because a search may hit it
/// in a million states. Other panics go to the previously installed hook.
pub(crate) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    let was_catching = begin_catching();
    let result = panic::catch_unwind(AssertUnwindSafe(code));
    CATCHING.set(was_catching);
    result.map_err(format_panic)
}

/// Returns whether this thread was catching already. It is not generic, since [`catch`] has many instances.
#[inline]
fn begin_catching() -> bool {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| match info.location() {
            Some(position) if CATCHING.get() => LOCATION.set(format!(" (at {position})")),
            _ => earlier(info),
        }));
    });
    CATCHING.replace(true)
}

#[cold]
fn format_panic(payload: Box<dyn Any + Send>) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    format!("{text}{}", LOCATION.take())
}
