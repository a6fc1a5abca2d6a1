//! The `Search` builder.

use super::initial_states::validate_initial_states;
use super::options::Options;
use super::plain_settings::PlainSettings;
use super::plan;
use crate::failure::Cause;
use crate::limits::monitor::{LimitMonitor, ProgressListener};
use crate::limits::{Limits, Progress};
use crate::property::claim::{Claim, Fairness, Kind};
use crate::property::condition::Condition;
use crate::property::proposition::Reads;
use crate::reference::{self, Engine};
use crate::report::{Ending, Report};
use crate::search::abort::Abort;
use crate::search::distributed::group::Mesh;
use crate::space::plain;
use crate::space::prepared::{Checkable, PreparedModel, Searchable};
use crate::trace::inspector::Inspector;
use stateright::Model;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// Upper bound on the thread count: more threads only cost memory.
const MAX_THREADS: usize = 1024;
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);
/// A smaller search takes a few tens of milliseconds.
const APPROXIMATION_THRESHOLD: u64 = 200_000;
/// Upper bound on the checkpoint interval, so that adding it to an `Instant` cannot overflow.
const MAX_INTERVAL: Duration = Duration::from_secs(365 * 86_400);

type EngineRunner<M> = fn(Search<M>, &LimitMonitor, &mut Report<M>) -> Result<(), Abort>;

/// The configuration of an exhaustive search of a model.
#[must_use = "a search does nothing until it is run"]
pub struct Search<M: Model> {
    prepared: PreparedModel<M>,
    engine: Engine,
    /// Each engine is set by the method that selects it, so that a program compiles only those that it can run.
    run_default_engine: EngineRunner<M>,
    run_reference_engine: Option<EngineRunner<M>>,
    options: Options,
    pub(super) plain: PlainSettings<M>,
    listener: Option<ProgressListener>,
    interruption: Option<Arc<AtomicBool>>,
    setup_error: Option<Cause>,
}

impl<M: Checkable> Search<M> {
    /// A search of an actor system for its own properties.
    pub fn new(model: M) -> Self {
        Self::of(model.prepare(), |search, monitor, report| {
            plan::run(search.prepared, &search.options, monitor, report)
        })
    }
}

impl<M: Searchable> Search<M> {
    /// A search of any stateright model for its own properties. It compares states by equality
    /// [up to a size](Search::exact_up_to), and by fingerprints beyond it.
    pub fn plain(model: M) -> Self
    where
        M::Action: Send,
    {
        let mut search = Self::of(PreparedModel::new(model, plain::encode), Self::run_plain_engine);
        search.plain.select_engine();
        search
    }

    fn of(prepared: PreparedModel<M>, run_default_engine: EngineRunner<M>) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            prepared,
            engine: Engine::Fast,
            run_default_engine,
            run_reference_engine: None,
            options: Options {
                threads,
                liveness: true,
                reduce: true,
                limits: Limits::default(),
                approximation_threshold: APPROXIMATION_THRESHOLD,
                about: String::new(),
                checkpoint: None,
                checkpoint_interval: CHECKPOINT_INTERVAL,
                mesh: None,
            },
            plain: PlainSettings::new(),
            interruption: None,
            listener: None,
            setup_error: None,
        }
    }

    /// Sets the number of threads. The default is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = threads.clamp(1, MAX_THREADS);
        self
    }

    /// Selects the checker. stateright's checkers do not check liveness.
    pub fn engine(mut self, engine: Engine) -> Self {
        self.engine = engine;
        self.run_reference_engine = (engine != Engine::Fast).then_some(Self::run_reference_engine);
        self
    }

    /// Skips liveness, which saves most of the memory.
    pub fn safety_only(mut self) -> Self {
        self.options.liveness = false;
        self
    }

    /// Disables all reductions, so that every reachable state is counted.
    pub fn no_reduce(mut self) -> Self {
        self.options.reduce = false;
        self
    }

    /// Sets the number of states from which a search of a [`Faulty`](crate::faulty::Faulty) model with fault budgets
    /// also tries to prove its properties on the unreliable network. The default is 200,000. On that network itself,
    /// state merging starts at a twentieth of it.
    pub fn over_approximate_from(mut self, states: u64) -> Self {
        self.options.approximation_threshold = states;
        self
    }

    /// Sets all limits at once.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.limits = limits;
        self
    }

    /// Stops the search instead of storing more than `states` states.
    pub fn max_states(mut self, states: u64) -> Self {
        self.options.limits.states = Some(states);
        self
    }

    /// Stops the search once every state within `depth` steps of an initial state is checked. A reduced search may
    /// check deeper states too.
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.options.limits.depth = Some(depth);
        self
    }

    /// Stops the search after `time`.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.options.limits.time = Some(time);
        self
    }

    /// Stops the search when the resident memory of the whole process reaches `bytes`.
    pub fn max_memory(mut self, bytes: u64) -> Self {
        self.options.limits.memory = Some(bytes);
        self
    }

    /// Stops the search once `flag` is set.
    pub fn stop_when(mut self, flag: Arc<AtomicBool>) -> Self {
        self.interruption = Some(flag);
        self
    }

    /// Writes a checkpoint to `directory` periodically and at the end, and resumes from an existing one. At the
    /// memory limit, the stored states are spilled to that directory too.
    pub fn checkpoint(mut self, directory: impl Into<PathBuf>) -> Self {
        self.options.checkpoint = Some(directory.into());
        self
    }

    /// Sets the interval between checkpoints. The default is 30 seconds. Whatever `interval` is, writing takes
    /// at most a sixth of the time.
    pub fn checkpoint_every(mut self, interval: Duration) -> Self {
        self.options.checkpoint_interval = interval.min(MAX_INTERVAL);
        self
    }

    /// Distributes the search over the processes of `mesh`, each of which must run this same search. Each stores
    /// one partition of the states, and all receive the verdicts. Liveness stays unknown.
    pub fn across(mut self, mesh: Arc<dyn Mesh>) -> Self {
        self.options.mesh = Some(mesh);
        self
    }

    /// Adds `description`, such as the model's settings, to the identity of the search. A checkpoint or a
    /// process is rejected if it differs in this, or in its build, initial states, properties or reductions.
    pub fn about(mut self, description: impl Into<String>) -> Self {
        self.options.about = description.into();
        self
    }

    /// Calls `listener` about a hundred times a second, from any of the search's threads.
    pub fn progress(mut self, listener: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.listener = Some(Box::new(listener));
        self
    }

    /// As [`Self::progress`], but it keeps an earlier listener.
    pub(crate) fn add_progress_listener(mut self, listener: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        let earlier = self.listener.take();
        self.progress(move |progress| {
            earlier.iter().for_each(|earlier| earlier(progress));
            listener(progress);
        })
    }

    /// Assigns a fairness level to each action. An actor system's faults stay unfair regardless of `rule`.
    pub fn fairness(mut self, rule: impl Fn(&M::Action) -> Fairness + Send + Sync + 'static) -> Self {
        self.prepared.fairness = Arc::new(rule);
        self
    }

    /// Adds a property.
    pub fn claim(mut self, claim: Claim<M>) -> Self {
        self.prepared.claims.push(claim);
        self
    }

    /// Adds the property that whenever `trigger` holds, `goal` holds then or later.
    pub fn leads_to(
        self,
        name: &'static str,
        trigger: impl Fn(&M, &M::State) -> bool + Send + Sync + 'static,
        goal: impl Fn(&M, &M::State) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.claim(Claim::leads_to(name, Condition::new(trigger), Condition::new(goal)))
    }

    /// Adds the property that `goal` holds from some point on.
    pub fn eventually_always(
        self,
        name: &'static str,
        goal: impl Fn(&M, &M::State) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.claim(Claim::eventually_always(name, Condition::new(goal)))
    }

    /// Of the properties added so far, checks only those whose names `keep` accepts. If it accepts none, the search
    /// fails with [`Cause::NoPropertySelected`].
    pub fn only(mut self, keep: impl Fn(&str) -> bool) -> Self {
        let names = Vec::from_iter(self.prepared.claims.iter().map(Claim::name));
        self.prepared.claims.retain(|claim| keep(claim.name));
        if self.prepared.claims.is_empty() {
            self.setup_error.get_or_insert(Cause::NoPropertySelected(names));
        }
        self
    }

    /// Makes a reachability property a coverage report: the search does little extra work to decide it, and it need
    /// not hold for the model to be verified.
    pub fn optional(mut self, property: &str) -> Self {
        match self.prepared.claims.iter_mut().find(|claim| claim.name == property) {
            Some(claim) if claim.kind() == Kind::Reachability => claim.is_optional = true,
            Some(_) => self.setup_error = Some(Cause::Unsupported("only a reachability property can be `optional`")),
            None => self.setup_error = Some(Cause::UnknownProperty(property.to_owned())),
        }
        self
    }

    /// Declares what a property reads, so that it is evaluated once for each distinct value of that part.
    ///
    /// The rest of the state is on protected pages, and reading it fails the search with [`Cause::WrongHint`]. The
    /// search installs a handler for `SIGSEGV` and `SIGBUS` to detect that, which passes on any other fault. A hint that
    /// names an actor is widened to all actors. Hints have an effect only on actor models, and only on Unix.
    pub fn reads(mut self, property: &str, reads: Reads) -> Self {
        let reads = (self.prepared.widen_hint)(&reads);
        match self.prepared.claims.iter_mut().find(|claim| claim.name == property) {
            Some(claim) => {
                [&mut claim.trigger, &mut claim.condition].into_iter().for_each(|it| it.hint(reads.as_ref()))
            }
            None => self.setup_error = Some(Cause::UnknownProperty(property.to_owned())),
        }
        self
    }

    /// Declares what the model's `within_boundary` reads, as [`Self::reads`] does for a property.
    pub fn boundary_reads(mut self, reads: Reads) -> Self {
        self.prepared.boundary.hint((self.prepared.widen_hint)(&reads).as_ref());
        self
    }

    /// Creates an [`Inspector`], which replays and evaluates single runs with these properties and this
    /// fairness.
    pub fn inspector(&self) -> Inspector<M> {
        Inspector::of(&self.prepared)
    }

    /// Searches until every property is decided, or a limit is reached.
    pub fn run(mut self) -> Report<M> {
        let mut monitor = LimitMonitor::start(self.options.limits, self.listener.take(), self.interruption.take());
        monitor.local_process_count = self.options.mesh.as_ref().map_or(1, |mesh| mesh.local_process_count().max(1));
        let is_liveness_requested = self.options.liveness;
        self.options.liveness &= self.engine == Engine::Fast;
        let mut report = Report::new(&self.prepared.claims, self.options.liveness);
        report.is_safety_only = !is_liveness_requested;
        let valid = self.setup_error.take().map_or_else(|| Claim::validate(&self.prepared.claims), Err);
        let valid = valid.map_err(Abort::from).and_then(|()| validate_initial_states(&self.prepared, &monitor));
        let run_engine = match self.run_reference_engine {
            _ if self.plain.is_customized => Self::run_plain_engine,
            run_reference_engine => run_reference_engine.unwrap_or(self.run_default_engine),
        };
        let result = valid.and_then(|()| run_engine(self, &monitor, &mut report));
        match result {
            Ok(()) => {}
            Err(Abort::Cut(limit)) => report.ending = Ending::Cut(limit),
            Err(Abort::Failed(cause)) => report.fail(cause.into()),
        }
        report.elapsed = monitor.elapsed();
        report
    }

    fn run_plain_engine(self, monitor: &LimitMonitor, report: &mut Report<M>) -> Result<(), Abort> {
        self.plain.run(&self.prepared, self.engine, &self.options, monitor, report)
    }

    fn run_reference_engine(self, monitor: &LimitMonitor, report: &mut Report<M>) -> Result<(), Abort> {
        if self.options.checkpoint.is_some() || self.options.mesh.is_some() {
            return Err(Cause::Unsupported("stateright's checkers support neither `checkpoint` nor `across`").into());
        }
        Ok(reference::run(self.prepared, self.engine, self.options.threads, monitor, report)?)
    }
}
