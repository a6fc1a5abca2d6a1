//! A subgraph with labelled edges, and its fair strongly connected components.

use super::source::GraphSource;
use crate::limits::Limit;
use crate::limits::monitor::Poller;
use crate::property::claim::Fairness;
use crate::space::traits::{FairnessConstraint, Label};
use crate::storage::scc;
use crate::storage::store::StateId;
use hashbrown::{HashMap, HashSet};
use std::ops::Range;

/// The target of an edge that leaves the component.
const OUTSIDE: u32 = u32::MAX;

/// Caches the fairness constraint of each action.
pub struct ConstraintCache {
    by_action: HashMap<usize, Option<FairnessConstraint>>,
    loops_stutter: bool,
}

impl ConstraintCache {
    /// Without `loops_stutter`, a self-loop counts as taking its action, which can only make more cycles fair.
    pub fn new(loops_stutter: bool) -> Self {
        Self { by_action: HashMap::new(), loops_stutter }
    }

    fn get_constraint(&mut self, label: Label, is_loop: bool, source: &dyn GraphSource) -> Option<FairnessConstraint> {
        let constraint = *self.by_action.entry(label.action()).or_insert_with(|| source.get_constraint(label));
        constraint?.for_step(|| is_loop && self.loops_stutter)
    }
}

/// A member's number is its index in `ids`.
#[derive(Default)]
pub struct Component {
    ids: Vec<StateId>,
    /// The end offset of each member's edges.
    ends: Vec<usize>,
    targets: Vec<u32>,
    constraints: Vec<Option<FairnessConstraint>>,
}

#[derive(Default)]
struct Usage {
    taken: bool,
    enabled_in: usize,
    last_member: Option<u32>,
}

impl Component {
    pub fn expand(
        mut ids: Vec<StateId>,
        source: &mut dyn GraphSource,
        constraints: &mut ConstraintCache,
        poller: &Poller,
    ) -> Result<Self, Limit> {
        ids.sort_unstable();
        let mut component = Self { ids, ..Self::default() };
        let mut steps = Vec::new();
        for member in 0..component.ids.len() {
            poller.tick()?;
            let id = component.ids[member];
            source.list_steps(id, &mut steps);
            for (label, target) in steps.drain(..) {
                component.targets.push(target.and_then(|id| component.find_member(id)).unwrap_or(OUTSIDE));
                component.constraints.push(constraints.get_constraint(label, target == Some(id), source));
            }
            component.ends.push(component.targets.len());
        }
        Ok(component)
    }

    pub fn ids(&self) -> &[StateId] {
        &self.ids
    }

    pub fn find_member(&self, id: StateId) -> Option<u32> {
        self.ids.binary_search(&id).ok().map(|member| member as u32)
    }

    fn members(&self) -> Range<u32> {
        0..self.ids.len() as u32
    }

    fn get_edge_range(&self, member: u32) -> Range<usize> {
        member.checked_sub(1).map_or(0, |before| self.ends[before as usize])..self.ends[member as usize]
    }

    /// The fairness constraint of each edge of `member`, and its target if that is a member.
    pub fn edges(&self, member: u32) -> impl Iterator<Item = (Option<FairnessConstraint>, Option<u32>)> {
        let edge = |at: usize| (self.constraints[at], Some(self.targets[at]).filter(|&target| target != OUTSIDE));
        self.get_edge_range(member).map(edge)
    }

    /// The subgraph induced by `kept`, which is in ascending order.
    fn restrict(&self, kept: &[u32], poller: &Poller) -> Result<Self, Limit> {
        let mut part = Self::default();
        for &member in kept {
            poller.tick()?;
            part.ids.push(self.ids[member as usize]);
            let renumbered = |target| kept.binary_search(target).map_or(OUTSIDE, |member| member as u32);
            part.targets.extend(self.targets[self.get_edge_range(member)].iter().map(renumbered));
            part.constraints.extend(&self.constraints[self.get_edge_range(member)]);
            part.ends.push(part.targets.len());
        }
        Ok(part)
    }

    /// The maximal strongly connected sets of `allowed` states that contain a fair run. The constraints that exclude
    /// a cycle through several states are added to `starved`.
    pub fn find_fair_components(
        &self,
        allowed: impl Fn(StateId) -> bool,
        starved: &mut HashSet<FairnessConstraint>,
        poller: &Poller,
    ) -> Result<Vec<Self>, Limit> {
        let mut fair = Vec::new();
        let mut candidates = self.split(|member| allowed(self.ids[member as usize]), poller)?;
        while let Some(part) = candidates.pop() {
            let violated = part.find_violated_constraints(poller)?;
            starved.extend(violated.iter().filter(|_| part.ids.len() > 1));
            if violated.is_empty() {
                fair.push(part);
            } else if violated.iter().all(|constraint| constraint.fairness == Fairness::Strong) {
                // A fair run may still exist among the states in which those constraints are disabled.
                let is_enabled = |(constraint, _): (Option<FairnessConstraint>, _)| {
                    constraint.is_some_and(|constraint| violated.contains(&constraint))
                };
                candidates.extend(part.split(|member| !part.edges(member).any(is_enabled), poller)?);
            }
        }
        Ok(fair)
    }

    /// The strongly connected components among the members that `keep` accepts.
    fn split(&self, keep: impl Fn(u32) -> bool, poller: &Poller) -> Result<Vec<Self>, Limit> {
        let kept: Vec<bool> = self.members().map(keep).collect();
        let targets =
            |member: u32| if kept[member as usize] { &self.targets[self.get_edge_range(member)] } else { &[] };
        let mut parts = Vec::new();
        scc::for_each_component(kept.len(), targets, poller, |members| {
            let first = members[0];
            let stays = || self.edges(first).any(|(_, target)| target == Some(first));
            let has_no_fair_step = || self.edges(first).all(|(constraint, _)| constraint.is_none());
            if members.len() > 1 || (kept[first as usize] && (stays() || has_no_fair_step())) {
                let mut members = members.to_vec();
                members.sort_unstable();
                parts.push(self.restrict(&members, poller)?);
            }
            Ok(())
        })?;
        Ok(parts)
    }

    /// The fairness constraints that a run through every internal edge would still violate.
    fn find_violated_constraints(&self, poller: &Poller) -> Result<Vec<FairnessConstraint>, Limit> {
        let mut usages: HashMap<FairnessConstraint, Usage> = HashMap::new();
        for member in self.members() {
            poller.tick()?;
            for (constraint, target) in self.edges(member) {
                let Some(constraint) = constraint else { continue };
                let usage = usages.entry(constraint).or_default();
                usage.taken |= target.is_some();
                usage.enabled_in += usize::from(usage.last_member.replace(member) != Some(member));
            }
        }
        let pending = |constraint: &FairnessConstraint, usage: &Usage| {
            constraint.fairness == Fairness::Strong || usage.enabled_in == self.ids.len()
        };
        Ok(usages
            .into_iter()
            .filter(|(constraint, usage)| !usage.taken && pending(constraint, usage))
            .map(|(constraint, _)| constraint)
            .collect())
    }
}
