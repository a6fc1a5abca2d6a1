//! One search thread: labels a span of states, expands it and stores the new successors.

use super::distributed::partitioner::Partitioner;
use super::graph::{EdgeLog, Node};
use crate::property::proposition::{PropositionSet, PropositionTest};
use crate::space::traits::{Expander, ExpansionError, ModelError, Space, StateLabeler, StepCounts, Successors};
use crate::storage::layout::hash_words;
use crate::storage::store::{Full, IdAllocator, Span, StateId, Store};
use crate::storage::successor_cache::SuccessorCache;
use std::sync::Arc;

/// The tests to evaluate on the states of one level.
#[derive(Clone, Default)]
pub struct LevelGoals {
    pub requested: PropositionSet,
    /// The undecided target tests, each with its index.
    pub target_tests: Vec<(usize, PropositionTest)>,
    pub boundary: PropositionTest,
    /// The trigger and goal of each liveness claim. Edges are logged if there is any.
    pub liveness: Vec<(PropositionTest, PropositionTest)>,
}

/// Reason to re-expand a span of states: the table is full, or a code overflowed its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryReason {
    Full,
    Overflow,
}

#[derive(Default)]
pub struct WorkerCounters {
    pub steps: StepCounts,
    pub outside: u64,
    /// The sum of a hash of each expanded state's id and labels.
    pub label_checksum: u64,
    pub found: Vec<usize>,
    pub errors: Vec<(StateId, Box<ModelError>)>,
}

#[repr(align(128))]
pub struct Worker {
    pub expander: Box<dyn Expander>,
    pub labeler: Box<dyn StateLabeler>,
    pub allocator: IdAllocator,
    pub successor_cache: SuccessorCache,
    /// Present in a distributed search.
    pub partitioner: Option<Partitioner>,
    pub counters: WorkerCounters,
    pub edges: EdgeLog,
    pub retry_reason: Option<RetryReason>,
    pub sources: Vec<u64>,
    pub successors: Successors,
    /// The propositions that hold in each state of the span, or `None` if it is not expanded.
    holding: Vec<Option<PropositionSet>>,
    /// The labels of the states of the span, up to the first on which a condition fails.
    labels: Vec<PropositionSet>,
    targets: Vec<StateId>,
    nodes: Vec<Node>,
}

impl Worker {
    pub fn new(space: &Arc<dyn Space>) -> Self {
        Self {
            expander: space.clone().create_expander(),
            labeler: space.clone().create_labeler(),
            allocator: IdAllocator::default(),
            successor_cache: SuccessorCache::default(),
            partitioner: None,
            counters: WorkerCounters::default(),
            edges: EdgeLog::default(),
            retry_reason: None,
            sources: Vec::new(),
            successors: Successors::default(),
            holding: Vec::new(),
            labels: Vec::new(),
            targets: Vec::new(),
            nodes: Vec::new(),
        }
    }

    /// Expands `span`. Counters change only on success, so a failed span can be retried.
    pub fn visit(&mut self, store: &Store, span: Span, level_goals: &LevelGoals) -> Result<(), RetryReason> {
        let words = store.layout().words;
        self.sources.clear();
        store.read(span, &mut self.sources);
        let outside = self.label_sources(span, words, level_goals);
        self.successors.clear();
        match self.expander.expand(&self.sources, &mut self.successors) {
            Ok(()) => {}
            Err(ExpansionError::Overflow) => return Err(RetryReason::Overflow),
            Err(ExpansionError::ModelError(error)) => return self.find_errors(span, words, error),
        }
        self.successor_cache.filter_duplicates(words, &mut self.successors.states);
        if let Some(partitioner) = &mut self.partitioner {
            partitioner.partition(store.layout(), &self.successors.states);
        } else if let Err(Full) = store.insert_all(&mut self.allocator, &self.successors.states, &mut self.targets) {
            self.successor_cache.clear();
            return Err(RetryReason::Full);
        }
        self.counters.outside += outside;
        self.counters.label_checksum = self.counters.label_checksum.wrapping_add(self.compute_label_checksum(span));
        self.counters.steps.add(&self.successors);
        if !level_goals.liveness.is_empty() {
            self.log_edges(span, level_goals);
        }
        Ok(())
    }

    /// Labels the states of `span` without expanding them, and returns their label checksum.
    pub fn relabel(&mut self, store: &Store, span: Span, level_goals: &LevelGoals) -> u64 {
        self.sources.clear();
        store.read(span, &mut self.sources);
        self.label_sources(span, store.layout().words, level_goals);
        self.compute_label_checksum(span)
    }

    fn compute_label_checksum(&self, span: Span) -> u64 {
        let hash = |(id, holding): (StateId, &Option<PropositionSet>)| {
            hash_words([u64::from(id.0), holding.map_or(u64::MAX, |holding| holding.0)])
        };
        span.ids().zip(&self.holding).map(hash).fold(0, u64::wrapping_add)
    }

    /// Stores states received from other processes.
    pub fn store_received(&mut self, store: &Store, states: &[u64]) -> Result<(), RetryReason> {
        store.insert_all(&mut self.allocator, states, &mut self.targets).map_err(|Full| RetryReason::Full)
    }

    /// Retains the sources that are to be expanded, and returns the number outside the boundary.
    fn label_sources(&mut self, span: Span, words: usize, level_goals: &LevelGoals) -> u64 {
        let mut kept = 0;
        let mut outside = 0;
        let LevelGoals { boundary, requested, .. } = *level_goals;
        let mut tested = None;
        self.holding.clear();
        self.labels.clear();
        self.labeler.label_states(&self.sources, words, requested | boundary.propositions(), &mut self.labels);
        for (index, id) in span.ids().enumerate() {
            let start = index * words;
            let labels = match self.labels.get(index) {
                Some(&holding) => Ok(boundary.passes(holding).then_some(holding)),
                None => label_within_boundary(&mut *self.labeler, &self.sources[start..][..words], boundary, requested),
            };
            outside += u64::from(matches!(labels, Ok(None)));
            let holding = labels.map_err(|error| self.counters.errors.push((id, error))).ok().flatten();
            self.holding.push(holding);
            let Some(holding) = holding else { continue };
            if tested.replace(holding) != Some(holding) {
                for &(index, test) in &level_goals.target_tests {
                    if test.passes(holding) && !self.counters.found.contains(&index) {
                        self.counters.found.push(index);
                    }
                }
            }
            if kept < start {
                self.sources.copy_within(start..start + words, kept);
            }
            kept += words;
        }
        self.sources.truncate(kept);
        outside
    }

    /// Expands the sources one at a time, to identify those in which the model fails.
    #[cold]
    fn find_errors(&mut self, span: Span, words: usize, first: Box<ModelError>) -> Result<(), RetryReason> {
        let mut ids = span.ids().zip(&self.holding).filter_map(|(id, holding)| holding.map(|_| id));
        let before = self.counters.errors.len();
        for (id, state) in ids.clone().zip(self.sources.chunks_exact(words)) {
            self.successors.clear();
            match self.expander.expand(state, &mut self.successors) {
                Ok(()) => {}
                Err(ExpansionError::Overflow) => return Err(RetryReason::Overflow),
                Err(ExpansionError::ModelError(error)) => self.counters.errors.push((id, error)),
            }
        }
        // An error that does not recur still fails the search.
        if self.counters.errors.len() == before {
            self.counters.errors.extend(ids.next().map(|id| (id, first)));
        }
        Ok(())
    }

    fn log_edges(&mut self, span: Span, level_goals: &LevelGoals) {
        let mut labels = &self.successors.labels[..];
        let mut degrees = self.successors.degrees.iter();
        self.successor_cache.expand_ids(&mut self.targets);
        self.nodes.clear();
        for &holding in &self.holding {
            let own;
            (own, labels) = labels.split_at(holding.and_then(|_| degrees.next().copied()).unwrap_or(0));
            self.nodes.push(Node::new(holding, &level_goals.liveness, own));
        }
        self.edges.append(span, &self.nodes, &self.targets);
    }
}

/// The propositions that hold in `state`, or `None` if it lies outside the boundary.
#[inline]
pub fn label_within_boundary(
    labeler: &mut dyn StateLabeler,
    state: &[u64],
    boundary: PropositionTest,
    requested: PropositionSet,
) -> Result<Option<PropositionSet>, Box<ModelError>> {
    match labeler.label_state(state, requested | boundary.propositions()) {
        Ok(holding) => Ok(boundary.passes(holding).then_some(holding)),
        // A condition may be undefined outside the boundary.
        Err(_) if !boundary.passes(labeler.label_state(state, boundary.propositions())?) => Ok(None),
        Err(error) => Err(error),
    }
}
