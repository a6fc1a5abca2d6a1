//! A leader's sequence of rounds, and the two rounds that need only counts: dedup and balance.

use super::Step;
use super::census::{Answers, Census};
use super::digest_cache::DigestCache;
use super::random_order::RandomOrder;
use crate::machine::Effect;
use crate::moulinette::{CensusQuery, Leadership, Order, Round, Timer};
use crate::safeguard::Safeguard;
use crate::types::{Bound, ServerId};
use alloc::collections::VecDeque;
use alloc::vec::Vec;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Leader {
    /// The index in `Config::rounds`.
    round: usize,
    pub census: Option<Census>,
    /// The orders that wait for a random choice.
    pub random_orders: VecDeque<RandomOrder>,
    /// The round's next census, and its recipients.
    pub next: Option<(CensusQuery, Vec<ServerId>)>,
    /// What this round has found healthy so far.
    pub digest_cache: Option<DigestCache>,
    /// Whether some CL had tombstones at the last census.
    has_seen_tombstones: bool,
}

impl Step<'_> {
    pub(super) fn start_leading(&mut self) {
        if self.server.leader.is_none() && !self.config.rounds.is_empty() {
            self.server.leader = Some(Leader::default());
            self.begin_round();
        }
    }

    pub(super) fn begin_round(&mut self) {
        let Some(leader) = &self.server.leader else { return };
        let all_servers = self.members().list_active(self.server.id).collect();
        match self.config.rounds[leader.round] {
            Round::Dedup => self.begin_census(CensusQuery::Doubled, all_servers),
            Round::Balance => self.begin_census(CensusQuery::Load, all_servers),
            Round::Redundancy => self.begin_redundancy(all_servers),
            Round::Collect if self.config.has(Safeguard::AskLeavers) => {
                self.begin_census(CensusQuery::Tombstones(Bound::Bottom), self.members().list_all().collect())
            }
            Round::Collect => self.begin_census(CensusQuery::Tombstones(Bound::Bottom), all_servers),
        }
    }

    pub(super) fn on_census(&mut self, query: CensusQuery, answers: &Answers) {
        if let Some(leader) = &mut self.server.leader {
            leader.has_seen_tombstones = answers.values().any(|answer| answer.has_tombstones);
        }
        match query {
            CensusQuery::Doubled => self.plan_dedup(answers),
            CensusQuery::Load => self.plan_balance(answers),
            CensusQuery::Digests => self.compare_digests(answers),
            CensusQuery::List(after, shards) => self.evaluate_listings(&after, shards, answers),
            CensusQuery::Tombstones(_) => self.on_tombstones_listed(answers),
            CensusQuery::Mark(page) => self.on_tombstones_marked(page, answers),
            CensusQuery::Purge(page) => self.continue_collection(page.through, answers),
        }
        self.continue_round();
    }

    /// Takes the round's next step, or ends it.
    pub(super) fn continue_round(&mut self) {
        // Like every other CL, the leader executes its orders before the next census.
        self.process_loopback();
        let Some(leader) = &mut self.server.leader else { return };
        if let Some(order) = leader.random_orders.front() {
            return self.effects.push(Effect::Choose(order.list_options()));
        }
        match &leader.next {
            // With no other CL to wait for, one step would take every page. Recordings of format 1 have such steps, and
            // lack `orders-once`.
            Some((CensusQuery::List(..) | CensusQuery::Tombstones(_), members))
                if members[..] == [self.server.id] && self.config.pauses && self.config.has(Safeguard::OrdersOnce) =>
            {
                return self.effects.push(Effect::SetTimer(Timer::NextPage));
            }
            Some(_) => return self.begin_next_census(),
            None => {}
        }
        let is_due = |&index: &usize| self.config.rounds[index] != Round::Collect || leader.has_seen_tombstones;
        leader.round = (leader.round + 1..self.config.rounds.len()).find(is_due).unwrap_or(0);
        match (leader.round, &self.config.leadership) {
            (1.., _) if !self.config.pauses => self.begin_round(),
            (1.., _) | (_, Leadership::Appointed { repeat: true, .. }) => {
                self.effects.push(Effect::SetTimer(Timer::Pause));
            }
            _ => self.server.leader = None,
        }
    }

    pub(super) fn begin_next_census(&mut self) {
        if let Some((query, members)) = self.server.leader.as_mut().and_then(|leader| leader.next.take()) {
            self.begin_census(query, members);
        }
    }

    /// The CLs that answered, in ring order from the leader.
    pub(super) fn list_members(&self, answers: &Answers) -> Vec<ServerId> {
        self.members().list_active(self.server.id).filter(|server| answers.contains_key(server)).collect()
    }

    fn sort_members_by_load(&self, answers: &Answers) -> Vec<ServerId> {
        let mut members = self.list_members(answers);
        members.sort_by_key(|server| answers[server].load);
        members
    }

    fn plan_dedup(&mut self, answers: &Answers) {
        let members = self.sort_members_by_load(answers);
        for (&holder, _) in answers.iter().filter(|(_, answer)| answer.doubled > 0 && members.len() > 1) {
            let partners = members.iter().copied().filter(|&partner| partner != holder).collect();
            if self.config.has(Safeguard::RotatePartners) {
                self.send_order(holder, Order::Spread(partners));
            } else {
                self.queue_random_order(RandomOrder::Partner { holder, partners });
            }
        }
    }

    fn plan_balance(&mut self, answers: &Answers) {
        let members = self.sort_members_by_load(answers);
        let rounds_down = self.config.has(Safeguard::HalveDifference) || self.config.rounds_down;
        for (&light, &heavy) in members.iter().zip(members.iter().rev()).take(members.len() / 2) {
            let difference = answers[&heavy].load - answers[&light].load;
            let amount = if rounds_down { difference / 2 } else { difference.div_ceil(2) };
            if amount > 0 {
                self.send_order(heavy, Order::Shed(light, amount));
            }
        }
    }
}
