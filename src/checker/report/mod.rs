//! The result of a search.

pub mod reductions;
mod text;

use crate::failure::Failure;
use crate::limits::Limit;
use crate::property::claim::{Claim, Kind};
use crate::report::reductions::Reductions;
use stateright::actor::Id;
use stateright::{Model, Path};
use std::fmt::{self, Display};
use std::time::Duration;

/// Why a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It explored every reachable state.
    Exhausted,
    /// Every property was decided before the state space was exhausted.
    Decided,
    /// It reached a limit.
    Cut(Limit),
    /// See [`Report::failure`].
    Failed,
}

/// The outcome for one property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It holds; a reachability property was reached.
    Holds,
    /// It has a counterexample; a reachability property can never be reached.
    Violated,
    /// The search ended before deciding it.
    Unknown,
    /// It is a liveness property, and only safety was checked.
    Skipped,
}

impl Outcome {
    /// The lower-case name of the outcome.
    pub fn name(self) -> &'static str {
        match self {
            Self::Holds => "holds",
            Self::Violated => "violated",
            Self::Unknown => "unknown",
            Self::Skipped => "skipped",
        }
    }
}

/// The result for one property.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The property's name.
    pub name: &'static str,
    /// The property's kind.
    pub kind: Kind,
    /// The outcome.
    pub outcome: Outcome,
    /// The length of its counterexample, or of its example if the search was not reduced.
    pub steps: Option<usize>,
    /// It is a leads-to that holds only because its trigger never does.
    pub vacuous: bool,
    /// It is [optional](crate::Search::optional), so its outcome does not affect [`Report::is_verified`].
    pub is_optional: bool,
}

/// How a counterexample continues after its last state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    /// The last state violates a safety property.
    Unsafe,
    /// No fair step is enabled in the last state.
    DeadEnd,
    /// The steps after the first `start` repeat for ever.
    Cycle {
        /// The number of steps before the cycle.
        start: usize,
    },
}

/// A run that violates a property.
pub struct Counterexample<M: Model> {
    /// The run, with one iteration of its cycle if it has one.
    pub path: Path<M::State, M::Action>,
    /// How the run continues.
    pub tail: Tail,
    /// It is proven that no shorter path leads to a violation or to a violating cycle.
    pub is_shortest: bool,
}

/// A part of a model's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// An actor's own state.
    Actor(Id),
    /// The messages in flight to an actor.
    Inbox(Id),
    /// The history.
    History,
}

/// A component of the state that was still taking new values when a limit ended the search.
#[derive(Clone, Debug)]
pub struct Growth {
    /// The component.
    pub part: Part,
    /// The number of its distinct values.
    pub distinct: usize,
    /// Its latest value, or an inbox's most repeated message, as `Debug` writes it.
    pub example: String,
}

impl Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.part {
            Part::Actor(id) => write!(f, "the state of actor {}", usize::from(id))?,
            Part::Inbox(id) => write!(f, "the inbox of actor {}", usize::from(id))?,
            Part::History => write!(f, "the history")?,
        }
        write!(f, " keeps growing: {} values so far, such as {}", self.distinct, self.example)
    }
}

/// The unexplored edge of a search that reached a limit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Frontier {
    /// Every run of at most this many steps was checked for safety. `None` if not even the initial states were.
    pub exhaustive_depth: Option<usize>,
    /// The number of states that were found but not expanded.
    pub states: u64,
    /// The size of the last level divided by that of the level before. Below 1, the search is past its widest level.
    pub growth_factor: f64,
}

impl Display for Frontier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(depth) = self.exhaustive_depth {
            write!(f, "exhaustive to depth {depth}; ")?;
        }
        let trend = if self.growth_factor < 1.0 { "shrinking" } else { "growing" };
        let percentage = (self.growth_factor - 1.0).abs() * 100.0;
        write!(f, "the frontier has {} states and is {trend} by {percentage:.0}% per level", self.states)
    }
}

pub(crate) type PathOf<M> = Path<<M as Model>::State, <M as Model>::Action>;
type FindExample<M> = Box<dyn Fn(&str) -> Option<PathOf<M>> + Send + Sync>;

/// The result of a search.
///
/// If a reachability property has an example, the report retains the explored states and reconstructs the path
/// on demand.
#[must_use = "a search that failed or was cut short says so only here"]
pub struct Report<M: Model> {
    pub(crate) ending: Ending,
    pub(crate) states: u64,
    pub(crate) transitions: u64,
    pub(crate) depth: usize,
    pub(crate) outside: u64,
    pub(crate) elapsed: Duration,
    pub(crate) verdicts: Vec<Verdict>,
    pub(crate) counterexamples: Vec<(&'static str, Counterexample<M>)>,
    pub(crate) examples: Vec<(&'static str, PathOf<M>)>,
    pub(crate) find_example: Option<FindExample<M>>,
    pub(crate) failure: Option<Failure<M>>,
    pub(crate) growth: Vec<Growth>,
    pub(crate) frontier: Option<Frontier>,
    /// Present if some states were compared by fingerprint alone.
    pub(crate) fingerprint_bits: Option<u32>,
    /// The user asked to skip liveness properties.
    pub(crate) is_safety_only: bool,
    pub(crate) reductions: Reductions,
    pub(crate) action_counts: Vec<(M::Action, u64)>,
}

impl<M: Model> Report<M> {
    /// A report in which all `claims` are undecided.
    pub(crate) fn new(claims: &[Claim<M>], liveness: bool) -> Self {
        let verdict = |claim: &Claim<M>| {
            let name = claim.name;
            let kind = claim.kind();
            let outcome = if kind == Kind::Liveness && !liveness { Outcome::Skipped } else { Outcome::Unknown };
            Verdict { name, kind, outcome, steps: None, vacuous: false, is_optional: claim.is_optional }
        };
        Self {
            ending: Ending::Failed,
            states: 0,
            transitions: 0,
            depth: 0,
            outside: 0,
            elapsed: Duration::ZERO,
            verdicts: claims.iter().map(verdict).collect(),
            counterexamples: Vec::new(),
            examples: Vec::new(),
            find_example: None,
            failure: None,
            growth: Vec::new(),
            frontier: None,
            fingerprint_bits: None,
            is_safety_only: !liveness,
            reductions: Reductions::default(),
            action_counts: Vec::new(),
        }
    }

    /// Decides the safety or reachability property at `index` from the depth of its discovery, if any.
    pub(crate) fn record_verdict(&mut self, index: usize, discovered_at: Option<usize>) {
        let verdict = &mut self.verdicts[index];
        if discovered_at.is_some() || self.ending == Ending::Exhausted {
            let holds = discovered_at.is_some() == (verdict.kind == Kind::Reachability);
            verdict.outcome = if holds { Outcome::Holds } else { Outcome::Violated };
            verdict.steps = discovered_at;
        }
    }

    pub(crate) fn record_counterexample(&mut self, index: usize, counterexample: Counterexample<M>)
    where
        PathOf<M>: Clone,
    {
        let verdict = &mut self.verdicts[index];
        verdict.outcome = Outcome::Violated;
        verdict.steps = Some(counterexample.path.clone().into_actions().len());
        self.counterexamples.retain(|(name, _)| *name != verdict.name);
        self.counterexamples.push((verdict.name, counterexample));
    }

    /// Merges the results of a further pass for the claims at the indices `claims`.
    pub(crate) fn merge(&mut self, mut other: Self, claims: &[usize])
    where
        PathOf<M>: Clone,
    {
        for &index in claims {
            let verdict = &other.verdicts[index];
            match other.counterexamples.iter().position(|(name, _)| *name == verdict.name) {
                Some(position) => self.record_counterexample(index, other.counterexamples.swap_remove(position).1),
                None if self.verdicts[index].outcome == Outcome::Unknown => self.verdicts[index] = verdict.clone(),
                None => {}
            }
        }
        let is_undecided = claims.iter().any(|&index| self.is_open(index));
        // A further pass has a state limit of its own, which says less than the limit that ended the first.
        let overrides_ending = match other.ending {
            Ending::Cut(Limit::States(_)) => !matches!(self.ending, Ending::Cut(_)),
            ending => matches!(ending, Ending::Cut(_)),
        };
        if let Some(failure) = other.failure {
            self.fail(failure);
        } else if is_undecided && overrides_ending {
            self.ending = other.ending;
        }
    }

    /// Adds the counts of a pass over other states.
    pub(crate) fn add_counts(&mut self, other: &mut Self) {
        self.states += other.states;
        self.transitions += other.transitions;
        self.outside += other.outside;
        self.action_counts.append(&mut other.action_counts);
    }

    /// Whether a safety property is violated, but the time limit came before its path was rebuilt.
    pub(crate) fn is_counterexample_missing(&self, verdict: &Verdict) -> bool {
        (verdict.kind, verdict.outcome) == (Kind::Safety, Outcome::Violated)
            && self.counterexample(verdict.name).is_none()
    }

    /// Whether the property at `index` still has to be decided.
    pub(crate) fn is_open(&self, index: usize) -> bool {
        self.verdicts[index].outcome == Outcome::Unknown && !self.verdicts[index].is_optional
    }

    /// Records a failure, which invalidates every verdict about all states.
    pub(crate) fn fail(&mut self, failure: Failure<M>) {
        self.ending = Ending::Failed;
        self.failure = Some(failure);
        for verdict in self.verdicts.iter_mut().filter(|verdict| verdict.outcome != Outcome::Skipped) {
            if verdict.steps.is_none() {
                verdict.outcome = Outcome::Unknown;
            }
        }
    }

    /// The distinct states found.
    pub fn unique_states(&self) -> u64 {
        self.states
    }

    /// The steps taken, including those that lead to a known state.
    pub fn transitions(&self) -> u64 {
        self.transitions
    }

    /// The number of breadth-first levels after the initial one.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The number of states outside `within_boundary`. The verdicts do not cover their successors.
    pub fn outside_boundary(&self) -> u64 {
        self.outside
    }

    /// The reductions that the counts reflect.
    pub fn reductions(&self) -> Reductions {
        self.reductions
    }

    /// How long the search took.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Why the search ended.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// Every reachable state was explored, and nothing panicked.
    pub fn is_complete(&self) -> bool {
        self.ending == Ending::Exhausted
    }

    /// The search ended by itself, and every property holds, except those that `safety_only` skipped.
    pub fn is_verified(&self) -> bool {
        matches!(self.ending, Ending::Exhausted | Ending::Decided)
            && self.verdicts.iter().all(|verdict| {
                verdict.is_optional
                    || verdict.outcome == Outcome::Holds
                    || verdict.outcome == Outcome::Skipped && self.is_safety_only
            })
    }

    /// Panics with the report unless [`Self::is_verified`].
    #[track_caller]
    pub fn assert_verified(&self)
    where
        Self: Display,
    {
        assert!(self.is_verified(), "{self}");
    }

    /// The result for each property, in the order given.
    pub fn verdicts(&self) -> &[Verdict] {
        &self.verdicts
    }

    /// The result for one property.
    pub fn verdict(&self, name: &str) -> Option<&Verdict> {
        self.verdicts.iter().find(|verdict| verdict.name == name)
    }

    /// The counterexample to a safety or liveness property. A violation has none if the time limit came while its path
    /// was being rebuilt.
    pub fn counterexample(&self, name: &str) -> Option<&Counterexample<M>> {
        self.counterexamples.iter().find(|(known, _)| *known == name).map(|(_, found)| found)
    }

    /// Every counterexample to a property, shortest first. There are several only with
    /// [`Search::counterexamples_per_property`](crate::Search::counterexamples_per_property).
    pub fn counterexamples(&self, name: &str) -> impl Iterator<Item = &Counterexample<M>> {
        self.counterexamples.iter().filter(move |(known, _)| *known == name).map(|(_, found)| found)
    }

    /// The chance that two states with different `Hash` input shared a fingerprint, so that one was
    /// missed. It is zero if all states were compared by equality.
    pub fn collision_probability(&self) -> f64 {
        self.fingerprint_bits.map_or(0.0, |bits| (self.states as f64).powi(2) / 2f64.powi(bits as i32 + 1))
    }

    /// A property's counterexample, or a reachability property's example.
    pub fn discovery(&self, name: &str) -> Option<Path<M::State, M::Action>>
    where
        M::State: Clone,
        M::Action: Clone,
    {
        let example = self.examples.iter().find(|(known, _)| *known == name).map(|(_, path)| path);
        let known = self.counterexample(name).map(|found| &found.path).or(example);
        known.cloned().or_else(|| self.find_example.as_ref()?(name))
    }

    /// The failure that ended the search, if any.
    pub fn failure(&self) -> Option<&Failure<M>> {
        self.failure.as_ref()
    }

    /// After a limit: the depth to which the search is exhaustive, and the size and trend of its frontier.
    pub fn frontier(&self) -> Option<Frontier> {
        self.frontier
    }

    /// After a limit: the components of the state that were still growing, largest first.
    pub fn growth(&self) -> &[Growth] {
        &self.growth
    }

    /// How often each action of an actor system was taken, in no fixed order. The delivery of a
    /// message that its recipient ignores is not counted.
    /// Under subsumption or an over-approximation, an action has an entry for each pass that took it.
    pub fn action_counts(&self) -> &[(M::Action, u64)] {
        &self.action_counts
    }
}
