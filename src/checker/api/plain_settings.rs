//! Whether a search runs on the plain engine, and with which options.

use super::options::Options;
use crate::failure::Cause;
use crate::limits::monitor::LimitMonitor;
use crate::plain::PlainSearch;
use crate::plain::options::PlainOptions;
use crate::plain::verdicts::run_search;
use crate::property::claim::{Fairness, Kind};
use crate::reference::Engine;
use crate::report::Report;
use crate::search::abort::Abort;
use crate::space::prepared::{PreparedModel, Searchable};
use crate::trace::inspector::Inspector;
use stateright::Model;

type Runner<M> = Box<dyn Fn(&PlainSearch<M>, &mut Report<M>) -> Result<(), Abort> + Send + Sync>;

pub(super) struct PlainSettings<M: Model> {
    pub options: PlainOptions<M>,
    /// `None` selects the actor engine. A program that never sets it does not compile the plain engine.
    pub runner: Option<Runner<M>>,
    /// A setting was made that only the plain engine supports.
    pub is_customized: bool,
}

impl<M: Searchable> PlainSettings<M> {
    pub fn new() -> Self {
        Self { options: PlainOptions::default(), runner: None, is_customized: false }
    }

    pub fn select_engine(&mut self) {
        self.runner.get_or_insert_with(|| Box::new(run_search));
    }

    pub fn customize(&mut self) -> &mut PlainOptions<M> {
        self.select_engine();
        self.is_customized = true;
        &mut self.options
    }

    pub fn run(
        &self,
        prepared: &PreparedModel<M>,
        engine: Engine,
        options: &Options,
        monitor: &LimitMonitor,
        report: &mut Report<M>,
    ) -> Result<(), Abort> {
        let liveness_claims = prepared.claims.iter().filter(|claim| options.liveness && claim.kind() == Kind::Liveness);
        let liveness_claims = Vec::from_iter(liveness_claims);
        let unsupported = |message| Err(Cause::Unsupported(message).into());
        let (Some(runner), Engine::Fast) = (&self.runner, engine) else {
            return unsupported(
                "`symmetry`, `visitor`, `finish_when`, `counterexamples_per_property` and `simulation` \
                 need `Engine::Fast`",
            );
        };
        if options.checkpoint.is_some() || options.mesh.is_some() {
            return unsupported(
                "`checkpoint` and `across` need the actor engine, but this search uses the plain engine",
            );
        }
        if self.options.representative.is_some() && !liveness_claims.is_empty() {
            return unsupported("`symmetry` does not preserve liveness properties; remove it, or add `safety_only`");
        }
        let encoding = Inspector::of(prepared).encoding;
        // An actor system's encoding knows which actions are faults. That of a plain model is slower than its rule.
        let is_fair = |action: &M::Action| match prepared.endpoints {
            Some(_) => encoding.get_constraint(encoding.label(action)).is_some(),
            None => (prepared.fairness)(action) != Fairness::Unfair,
        };
        let search = PlainSearch {
            prepared,
            options: &self.options,
            monitor,
            liveness_claims,
            encoding: encoding.clone(),
            is_fair: &is_fair,
            thread_count: options.threads,
            max_depth: options.limits.depth,
        };
        runner(&search, report)
    }
}
