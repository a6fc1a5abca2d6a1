//! A wrapper of the model that corrects the verdicts of stateright's checkers.
//!
//! It completes the state's hash, keeps a property's first discovery rather than its last, turns a
//! panic into a failure, and stops the search on request.

use crate::failure::{Cause, Failure, catch};
use crate::property::claim::{Claim, Kind};
use crate::property::indexed::{self, IndexedConditions};
use crate::report::Ending;
use crate::space::prepared::{PreparedModel, Searchable, StateIdentityFix};
use stateright::{Model, Path, Property};
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;

/// The property that only a panicked step violates. It also keeps stateright searching when the
/// model has no property of its own.
pub const NO_PANIC: &str = "\0no panic";

pub struct ReferenceModel<M: Searchable> {
    model: Arc<M>,
    identity_fix: Option<StateIdentityFix<M>>,
    /// Each safety or reachability claim, and whether it has a discovery.
    claims: Vec<(Claim<M>, AtomicBool)>,
    /// The first panic, and the property whose discovery is the path to it.
    pub first_panic: OnceLock<(Cause, &'static str)>,
    pub stop_reason: OnceLock<Ending>,
    /// A state was left unexpanded because of `stop_reason`.
    pub is_truncated: AtomicBool,
    pub outside_count: AtomicU64,
    /// The thread that rebuilds paths, and so still needs actions after a stop.
    supervisor: ThreadId,
}

pub struct ReferenceState<M: Searchable> {
    state: M::State,
    hash_more: Option<fn(&M::State, &mut dyn Hasher)>,
    /// The step from `state` that led here panicked.
    has_panicked: bool,
}

impl<M: Searchable> Clone for ReferenceState<M> {
    fn clone(&self) -> Self {
        Self { state: self.state.clone(), ..*self }
    }
}

impl<M: Searchable> PartialEq for ReferenceState<M> {
    fn eq(&self, other: &Self) -> bool {
        self.has_panicked == other.has_panicked && self.state == other.state
    }
}

impl<M: Searchable> Hash for ReferenceState<M> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.has_panicked, &self.state).hash(hasher);
        self.hash_more.inspect(|hash_more| hash_more(&self.state, hasher));
    }
}

impl<M: Searchable> ReferenceModel<M> {
    pub fn new(prepared: PreparedModel<M>) -> Self {
        let claims = prepared.claims.into_iter().filter(|claim| claim.kind() != Kind::Liveness);
        Self {
            model: prepared.model,
            identity_fix: prepared.identity_fix,
            claims: claims.map(|claim| (claim, AtomicBool::new(false))).collect(),
            first_panic: OnceLock::new(),
            stop_reason: OnceLock::new(),
            is_truncated: AtomicBool::new(false),
            outside_count: AtomicU64::new(0),
            supervisor: std::thread::current().id(),
        }
    }

    fn wrap_state(&self, mut state: M::State, has_panicked: bool) -> ReferenceState<M> {
        self.identity_fix.as_ref().inspect(|fix| (fix.normalize)(&mut state));
        ReferenceState { state, hash_more: self.identity_fix.as_ref().map(|fix| fix.hash_more), has_panicked }
    }

    /// Returns whether this was the first panic.
    pub fn record_panic(&self, cause: Cause, property: &'static str) -> bool {
        self.stop_reason.get_or_init(|| Ending::Failed);
        self.first_panic.set((cause, property)).is_ok()
    }

    pub fn has_violation(&self) -> bool {
        self.claims.iter().any(|(claim, is_discovered)| claim.kind() == Kind::Safety && is_discovered.load(Relaxed))
    }

    /// Replays a path of the wrapper on the model. A last step that panicked is returned as `action`.
    pub fn replay_path(&self, path: Path<ReferenceState<M>, M::Action>) -> Failure<M> {
        let has_panicked = path.last_state().has_panicked;
        let first = path.clone().into_states().swap_remove(0);
        let mut actions = path.into_actions();
        let action = if has_panicked { actions.pop() } else { None };
        let initial = self.model.init_states().into_iter().find(|state| self.wrap_state(state.clone(), false) == first);
        let path = initial.and_then(|initial| catch(|| Path::from_actions(&*self.model, initial, &actions)).ok()?);
        Failure { cause: Cause::DoesNotReplay, path, action }
    }
}

impl<M: Searchable> IndexedConditions for ReferenceModel<M> {
    fn holds(&self, index: usize, state: &ReferenceState<M>) -> bool {
        let (claim, is_discovered) = &self.claims[index];
        let value_without_discovery = claim.kind() == Kind::Safety;
        if is_discovered.load(Relaxed) || state.has_panicked || matches!(self.stop_reason.get(), Some(Ending::Cut(_))) {
            return value_without_discovery;
        }
        let is_discovery = match catch(|| claim.condition.holds(&self.model, &state.state)) {
            Ok(holds) => holds != value_without_discovery && !is_discovered.swap(true, Relaxed),
            Err(message) => {
                !is_discovered.swap(true, Relaxed)
                    && self.record_panic(Cause::PropertyPanic { property: claim.name, message }, claim.name)
            }
        };
        if is_discovery && self.claims.iter().all(|(_, is_discovered)| is_discovered.load(Relaxed)) {
            self.stop_reason.get_or_init(|| Ending::Decided);
        }
        is_discovery != value_without_discovery
    }
}

impl<M: Searchable> Model for ReferenceModel<M> {
    type State = ReferenceState<M>;
    type Action = M::Action;

    fn init_states(&self) -> Vec<Self::State> {
        self.model.init_states().into_iter().map(|state| self.wrap_state(state, false)).collect()
    }

    fn actions(&self, state: &Self::State, actions: &mut Vec<M::Action>) {
        if self.stop_reason.get().is_some() && std::thread::current().id() != self.supervisor {
            self.is_truncated.store(true, Relaxed);
        } else if let Err(message) = catch(|| self.model.actions(&state.state, actions)) {
            self.record_panic(Cause::Panic(message), NO_PANIC);
        }
    }

    fn next_state(&self, last: &Self::State, action: M::Action) -> Option<Self::State> {
        match catch(|| self.model.next_state(&last.state, action)) {
            Ok(next) => Some(self.wrap_state(next?, false)),
            Err(message) => {
                self.record_panic(Cause::Panic(message), NO_PANIC);
                Some(self.wrap_state(last.state.clone(), true))
            }
        }
    }

    fn within_boundary(&self, state: &Self::State) -> bool {
        if state.has_panicked {
            return true;
        }
        let is_inside = catch(|| self.model.within_boundary(&state.state)).unwrap_or_else(|message| {
            self.record_panic(Cause::PropertyPanic { property: "within_boundary", message }, NO_PANIC);
            false
        });
        if !is_inside {
            self.outside_count.fetch_add(1, Relaxed);
        }
        is_inside
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let to_property = |(index, (claim, _)): (usize, &(Claim<M>, _))| match claim.kind() {
            Kind::Safety => Property::always(claim.name, indexed::get_condition(index)),
            _ => Property::sometimes(claim.name, indexed::get_condition(index)),
        };
        let no_panic = Property::always(NO_PANIC, |_, state: &Self::State| !state.has_panicked);
        self.claims.iter().enumerate().map(to_property).chain([no_panic]).collect()
    }
}
