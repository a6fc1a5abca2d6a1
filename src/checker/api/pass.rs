//! A pass: one search for some of a model's properties, under one set of reductions.

use super::options::Options;
use crate::failure::{Cause, catch};
use crate::limits::Limit;
use crate::limits::monitor::LimitMonitor;
use crate::property::claim::{Kind, TemporalOperator};
use crate::property::proposition::{self, AtomicProposition, PropositionSet, ReadScope, Reads};
use crate::report::reductions::Reductions;
use crate::report::{Ending, Report};
use crate::search::abort::Abort;
use crate::search::checkpoint::Checkpointer;
use crate::search::distributed::group::{ProcessGroup, share_limit};
use crate::search::goals::SearchGoals;
use crate::search::identity::SearchIdentity;
use crate::space::prepared::{Checkable, EncodingConfig, PreparedModel};
use crate::space::traits::Encoding;
use crate::space::translation::CodeTranslator;
use crate::storage::interner::Code;
use std::sync::Arc;

/// The number of initial states that are built whatever the memory limit is.
const UNLIMITED_INITIAL_STATES: usize = 16;

pub struct Pass<'a, M: Checkable> {
    pub prepared: &'a PreparedModel<M>,
    pub options: &'a Options,
    pub monitor: &'a LimitMonitor,
    /// Indices into the model's claims.
    pub claims: Vec<usize>,
    pub reductions: Reductions,
    pub max_states: Option<u64>,
    /// Its checkpoint has a fixed name, so that the checkpoint of another search is detected and rejected.
    pub is_first: bool,
}

impl<M: Checkable> Clone for Pass<'_, M> {
    fn clone(&self) -> Self {
        Self { claims: self.claims.clone(), ..*self }
    }
}

pub enum PassResult {
    /// A reduction proved unsound, and nothing is reported. These reductions may still be sound.
    Unsound(Reductions),
    /// The report has every verdict except for these claims, which need a pass with fewer reductions.
    Sound { undecided: Vec<usize> },
}

/// A pass's claims as tests on packed states, and the model's encoding.
pub struct CompiledPass<M: Checkable> {
    pub goals: SearchGoals,
    pub propositions: Vec<AtomicProposition<M>>,
    /// The claim index of each of `goals.target_tests`.
    pub target_claims: Vec<usize>,
    /// The claim index of each of `goals.liveness`.
    pub liveness_claims: Vec<usize>,
    pub encoding: Arc<dyn Encoding<M>>,
    pub initial: Vec<Vec<Code>>,
}

impl<M: Checkable> CompiledPass<M> {
    pub fn select_network_propositions(&self) -> PropositionSet {
        proposition::select(&self.propositions, |proposition| proposition.scope == ReadScope::AnyInbox)
    }

    /// Removes the target tests, and the history unless liveness reads it. Returns the slot of a removed history.
    pub fn keep_only_liveness(&mut self) -> Option<usize> {
        self.goals.target_tests.clear();
        self.goals.violations.clear();
        self.target_claims.clear();
        let of_history = proposition::select(&self.propositions, |it| it.scope.includes(&Reads::History));
        if of_history.intersects(self.goals.collect_liveness_propositions() | self.goals.boundary.propositions()) {
            return None;
        }
        let history_slot;
        (self.encoding, history_slot) = self.encoding.clone().without_history();
        Some(history_slot)
    }
}

/// Whether a search that ended so left time and memory for further work.
pub fn allows_further_work(ending: Ending) -> bool {
    matches!(
        ending,
        Ending::Exhausted | Ending::Decided | Ending::Cut(Limit::States(_) | Limit::Depth(_) | Limit::OnceViolated(_))
    )
}

impl<M: Checkable> Pass<'_, M> {
    /// The same pass for the claims of other kinds than liveness.
    pub fn without_liveness(&self) -> Self {
        let mut pass = self.clone();
        pass.claims.retain(|&index| self.prepared.claims[index].kind() != Kind::Liveness);
        pass
    }

    pub fn create_report(&self) -> Report<M> {
        let mut report = Report::new(&self.prepared.claims, self.options.liveness);
        report.is_safety_only = !self.options.liveness;
        report
    }

    pub fn compile(&self) -> Result<CompiledPass<M>, Abort> {
        let PreparedModel { model, claims, boundary, fairness, .. } = self.prepared;
        let (liveness_claims, target_claims): (Vec<_>, Vec<_>) =
            self.claims.iter().partition(|&&index| claims[index].kind() == Kind::Liveness);
        let mut propositions = Vec::new();
        let mut goals = SearchGoals {
            target_tests: Vec::new(),
            violations: Vec::new(),
            liveness: Vec::new(),
            boundary: boundary.compile("within_boundary", &mut propositions)?,
            max_states: self.max_states.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX),
            max_depth: self.options.limits.depth.unwrap_or(usize::MAX),
        };
        for claim in target_claims.iter().map(|&index: &usize| &claims[index]) {
            let test = claim.condition.compile(claim.name, &mut propositions)?;
            let is_safety = claim.operator == TemporalOperator::Always;
            goals.violations.extend(is_safety.then_some(goals.target_tests.len()));
            goals.target_tests.push(if is_safety { test.negated() } else { test });
        }
        for claim in liveness_claims.iter().map(|&index: &usize| &claims[index]) {
            let trigger = claim.trigger.compile(claim.name, &mut propositions)?;
            goals.liveness.push((trigger, claim.condition.compile(claim.name, &mut propositions)?));
        }
        let of_safety: PropositionSet =
            goals.violations.iter().map(|&index| goals.target_tests[index].propositions()).collect();
        let config = EncodingConfig {
            model: model.clone(),
            propositions: propositions.clone(),
            fairness: fairness.clone(),
            reductions: self.reductions,
            protected: of_safety | goals.collect_liveness_propositions(),
            logs_interning: self.options.checkpoint.is_some() || self.options.mesh.is_some(),
        };
        let encoding = catch(|| M::encode(config)).map_err(Cause::Panic)?;
        let initial = self.encode_initial_states(&*encoding);
        if let Some(mesh) = &self.options.mesh {
            let limit = if let Err(Abort::Cut(limit)) = initial { Some(limit) } else { None };
            share_limit(&**mesh, limit, self.monitor.get_deadline())?;
        }
        Ok(CompiledPass { goals, propositions, target_claims, liveness_claims, encoding, initial: initial? })
    }

    /// A model may have thousands of large initial states, so the limits are polled after each.
    fn encode_initial_states(&self, encoding: &dyn Encoding<M>) -> Result<Vec<Vec<Code>>, Abort> {
        let poller = self.monitor.create_poller(0, 0).with_grace();
        let encode_state = |(index, state)| match self.monitor.poll(|| 0, 0) {
            // A search with few initial states proceeds to spill them, or to write its checkpoint.
            Err(limit @ Limit::Memory(_)) if index >= UNLIMITED_INITIAL_STATES => Err(limit),
            _ => poller.poll().map(|()| encoding.encode_initial_state(&state)),
        };
        let PreparedModel { model, generate_initial_states, .. } = self.prepared;
        let encode_all = || generate_initial_states(model).enumerate().map(encode_state).collect::<Result<_, _>>();
        Ok(catch(encode_all).map_err(Cause::Panic)??)
    }

    fn identify(&self, compiled: &CompiledPass<M>) -> Result<(SearchIdentity, Arc<dyn CodeTranslator>), Cause> {
        let CompiledPass { goals, propositions, encoding, .. } = compiled;
        let translator = encoding.clone().translator();
        let initial_hash = translator.get_initial_digest();
        let names = Vec::from_iter(self.claims.iter().map(|&index| self.prepared.claims[index].name));
        let scopes = Vec::from_iter(propositions.iter().map(|proposition| &proposition.scope));
        let tests = (&goals.target_tests, &goals.liveness, goals.boundary);
        let identity = SearchIdentity::of((&self.options.about, names, scopes, tests, self.reductions, initial_hash));
        Ok((identity.map_err(Cause::UnknownBuild)?, translator))
    }

    pub fn open_checkpointer(&self, compiled: &CompiledPass<M>) -> Result<Option<Checkpointer>, Cause> {
        let Options { checkpoint: Some(directory), checkpoint_interval, mesh, .. } = self.options else {
            return Ok(None);
        };
        if mesh.is_some() {
            return Err(Cause::Unsupported("`checkpoint` and `across` cannot be combined"));
        }
        let (identity, translator) = self.identify(compiled)?;
        let name = if self.is_first { "search".to_owned() } else { format!("search-{:016x}", identity.search) };
        Checkpointer::open(directory, &name, identity, translator, *checkpoint_interval).map(Some)
    }

    pub fn join_group(&self, compiled: &CompiledPass<M>) -> Result<Option<ProcessGroup>, Abort> {
        let Some(mesh) = &self.options.mesh else { return Ok(None) };
        let (identity, translator) = self.identify(compiled)?;
        ProcessGroup::join(mesh.clone(), identity, translator, self.monitor.get_deadline()).map(Some)
    }
}
