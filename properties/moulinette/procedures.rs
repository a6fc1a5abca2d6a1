//! The properties of `status`, `remove-node` and `recover`, over the very plans that those commands follow.

use super::Table;
use super::durability::has_started;
use rpstar_protocol::moulinette::{Config, Message, Moulinette, Phase, Store, plan_recovery, plan_removal};
use rpstar_protocol::{ClusterStatus, Membership, NodeReport, Plan, Protocol, Refusal, ServerId};
use std::collections::BTreeSet;

/// The operator's view of a table.
pub struct Procedures<'a> {
    config: &'a Config,
    stores: &'a [&'a Store],
}

impl<'a> Procedures<'a> {
    /// `stores` are those of the CLs that are not gone, in order.
    pub fn new(config: &'a Config, stores: &'a [&'a Store]) -> Self {
        Self { config, stores }
    }

    fn build_table(&self) -> Table<'a> {
        Table::new(self.config, self.stores.iter().copied())
    }

    /// `None` once a CL is gone for good, because a store's index is then no longer its id.
    fn build_reports(&self) -> Option<Vec<Option<NodeReport>>> {
        let build_report = |store: &&Store| Some(Moulinette::build_report(store, self.config));
        (self.stores.len() == self.config.servers as usize).then(|| self.stores.iter().map(build_report).collect())
    }

    /// The CL for which [`CommandsTruthful`](crate::Property::CommandsTruthful) fails of `remove-node`. The other
    /// invariants do not count a retired CL, so they show that nothing is lost with its disk.
    pub fn find_premature_removal(&self) -> Option<ServerId> {
        let reports = self.build_reports()?;
        let is_premature = |&id: &ServerId| {
            let is_known = self.stores.iter().all(|store| store.view().epoch.membership.is_retired(id));
            let is_idle = matches!(self.stores[id.index()].phase(), Phase::Retired | Phase::CatchingUp);
            plan_removal(self.config, id, &reports) == Ok(Plan::Done) && !(is_known && is_idle)
        };
        (0..self.config.servers).map(ServerId).find(is_premature)
    }

    /// A serving CL that `remove-node` refuses for lack of CLs although R others serve, or accepts although fewer do.
    pub fn find_wrong_refusal(&self) -> Option<ServerId> {
        let reports = self.build_reports()?;
        let is_serving = |id: &ServerId| self.stores[id.index()].phase() == Phase::Serving;
        let serving_ids = (0..self.config.servers).map(ServerId).filter(is_serving);
        let has_enough = serving_ids.clone().count() > self.config.redundancy;
        let is_wrong = |&id: &ServerId| {
            matches!(plan_removal(self.config, id, &reports), Err(Refusal::TooFewNodes { .. })) == has_enough
        };
        serving_ids.clone().find(is_wrong)
    }

    /// Whether `status` says that no disk can be lost if it reports a problem, and otherwise says as much as it can of a
    /// table whose CLs all serve and know each other.
    pub fn is_status_accurate(&self) -> bool {
        self.is_described_by(&self.build_table().evaluate_status())
    }

    /// [`Self::is_status_accurate`], for any `status`.
    pub fn is_described_by(&self, status: &ClusterStatus) -> bool {
        let members = Vec::from_iter(self.stores.iter().filter(|store| has_started(store)));
        let is_healthy = |store: &&&Store| {
            let Membership { id_count, departures, .. } = &store.view().epoch.membership;
            let has_no_loss = !store.has_unverified_stubs() && store.lost_keys().is_empty();
            store.phase() == Phase::Serving
                && has_no_loss
                && departures.is_empty()
                && *id_count as usize == members.len()
        };
        match members.len().checked_sub(self.config.redundancy).filter(|_| members.iter().all(is_healthy)) {
            Some(margin) => status.problems.is_empty() && status.can_lose == margin.min(self.config.redundancy - 1),
            None => status.problems.is_empty() || status.can_lose == 0,
        }
    }

    /// The goal of [`MembershipSettles`](crate::Property::MembershipSettles): no CL is joining or leaving, and each of
    /// `removed_ids` has retired or is gone. All that `remove-node` may have left to do is to notify the others.
    pub fn is_membership_settled(&self, removed_ids: &BTreeSet<ServerId>) -> bool {
        let table = self.build_table();
        let is_finished = |reports: &[Option<NodeReport>], id| match plan_removal(self.config, id, reports) {
            Ok(Plan::Done) => true,
            Ok(Plan::Send(messages)) => matches!(messages.first(), Some((_, Message::Gossip(_)))),
            Err(_) => false,
        };
        !table.is_membership_changing()
            && table.stores.len() + removed_ids.len() <= self.config.servers as usize
            && self.build_reports().is_none_or(|reports| removed_ids.iter().all(|&id| is_finished(&reports, id)))
    }

    /// The goal of [`RecoveryEnds`](crate::Property::RecoveryEnds).
    pub fn is_recovered(&self) -> bool {
        self.build_table().evaluate_status().is_serving()
            && self.build_reports().is_none_or(|reports| plan_recovery(self.config, &reports) == Ok(Plan::Done))
    }

    /// Whether [`CommandsTruthful`](crate::Property::CommandsTruthful) holds of `recover`.
    pub fn is_recovery_truthful(&self) -> bool {
        let table = self.build_table();
        !table.is_catching_up() && table.keys().all(|key| table.count_copies(key) > 0)
            || self.build_reports().is_none_or(|reports| plan_recovery(self.config, &reports) != Ok(Plan::Done))
    }
}
