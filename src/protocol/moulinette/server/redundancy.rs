//! The redundancy round: the leader lists the table a page at a time, and orders corrections.

use super::Step;
use super::census::Answers;
use super::digest_cache::DigestCache;
use super::random_order::RandomOrder;
use crate::moulinette::{CensusQuery, Change, CopyMetadata, Correction, Counter, Order, Page, Shard, Version};
use crate::safeguard::Safeguard;
use crate::types::{Bound, Key, ServerId};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use smallvec::SmallVec;

type Holders = SmallVec<[(ServerId, CopyMetadata); 3]>;
type Loads = BTreeMap<ServerId, usize>;

/// The corrections that bring one entry to `target` holders of its newest version, each with a counter of 1.
fn plan_corrections(
    holders: &Holders,
    target: usize,
    redundancy: usize,
    loads: &mut Loads,
) -> Vec<(ServerId, Version, Correction)> {
    let first = CopyMetadata { counter: Counter::ONE, ..holders[0].1 };
    // Nearly every entry is like this.
    if holders.len() == redundancy && holders.iter().all(|(_, copy)| *copy == first) {
        return Vec::new();
    }
    let mut holders = holders.clone();
    holders.sort_by_key(|(holder, copy)| (core::cmp::Reverse(copy.version), loads[holder]));
    let fresh = holders.iter().take_while(|(_, copy)| copy.version == holders[0].1.version).count();
    let mut corrections = Vec::new();
    for (index, &(holder, CopyMetadata { version, counter })) in holders.iter().enumerate() {
        let expected = Counter(1 + if index == 0 { target.saturating_sub(fresh) as u32 } else { 0 });
        // With too few vouchers a stale copy cannot go, but dedup may bring it up to date.
        if index >= redundancy && fresh >= redundancy {
            loads.entry(holder).and_modify(|load| *load = load.saturating_sub(1));
            corrections.push((holder, version, Correction::Release));
        } else if counter != expected {
            corrections.push((holder, version, Correction::SetCounter(expected)));
        }
    }
    corrections
}

impl Step<'_> {
    /// On a lone CL, only a counter above 1 can need a correction. Recordings of format 1 have the listing regardless, and
    /// lack `orders-once`.
    fn can_skip_listing(&self, members: &[ServerId]) -> bool {
        let is_hardened = self.config.has(Safeguard::CapAtLive) && self.config.has(Safeguard::OrdersOnce);
        is_hardened && members == [self.server.id] && self.server.store.doubled().is_empty()
    }

    pub(super) fn begin_redundancy(&mut self, mut members: Vec<ServerId>) {
        if self.can_skip_listing(&members) {
            // Any census shows whether there are tombstones to collect.
            return self.begin_census(CensusQuery::Load, members);
        }
        if !self.config.has(Safeguard::WholeCensus) {
            members.truncate(self.config.sample);
        }
        let query = if self.server.digest_cache.is_some() {
            CensusQuery::Digests
        } else {
            CensusQuery::List(Bound::Bottom, None)
        };
        self.begin_census(query, members);
    }

    pub(super) fn compare_digests(&mut self, answers: &Answers) {
        let mut digest_cache =
            self.server.digest_cache.take().filter(|digest_cache| digest_cache.has_same_members(answers));
        let changed_shards = digest_cache.as_mut().map(|cache| cache.take_changed_shards(answers));
        let members = self.list_members(answers);
        match &mut self.server.leader {
            Some(leader) if changed_shards.as_ref().is_none_or(|shards| !shards.is_empty()) => {
                (leader.digest_cache, leader.next) =
                    (digest_cache, Some((CensusQuery::List(Bound::Bottom, changed_shards), members)));
            }
            _ => self.server.digest_cache = digest_cache,
        }
    }

    pub(super) fn evaluate_listings(&mut self, after: &Bound, shards: Option<BTreeSet<Shard>>, answers: &Answers) {
        let config = self.config;
        let members = self.list_members(answers);
        let counts_holders = config.has(Safeguard::CountHolders);
        let target = config.redundancy.min(if config.has(Safeguard::CapAtLive) { members.len() } else { usize::MAX });
        let mut digest_cache =
            self.server.leader.as_mut().and_then(|it| it.digest_cache.take()).filter(|it| it.has_same_members(answers));
        if *after == Bound::Bottom && shards.is_none() && config.digests && counts_holders {
            digest_cache = Some(DigestCache::new(answers));
        }
        let mut loads: Loads = answers.iter().map(|(&server, answer)| (server, answer.load)).collect();
        let mut orders: BTreeMap<ServerId, Vec<_>> = BTreeMap::new();
        let listings = members.iter().map(|server| (*server, &answers[server].listing));
        let Page { items, through } = Page::merge(listings, |versions| {
            Holders::from_iter(versions.iter().map(|&(holder, copy)| (holder, *copy)))
        });
        for (key, holders) in items {
            if !counts_holders {
                self.queue_random_order(RandomOrder::Holder { key, holders: holders.into_vec(), target });
                continue;
            }
            let corrections = plan_corrections(&holders, target, config.redundancy, &mut loads);
            let is_healthy = corrections.is_empty() && holders.iter().all(|(_, copy)| copy.counter == Counter::ONE);
            digest_cache.iter_mut().for_each(|digest_cache| digest_cache.record(&key, &holders, is_healthy));
            for (holder, version, correction) in corrections {
                orders.entry(holder).or_default().push((key.clone(), version, correction));
            }
        }
        orders.into_iter().for_each(|(holder, order)| self.send_order(holder, Order::Correct(order)));
        match &mut self.server.leader {
            Some(leader) if through != Bound::Top => {
                (leader.digest_cache, leader.next) =
                    (digest_cache, Some((CensusQuery::List(through, shards), members)));
            }
            _ => self.server.digest_cache = digest_cache.and_then(DigestCache::finish),
        }
    }

    /// A holder's side of the round.
    pub(super) fn apply_corrections(&mut self, corrections: Vec<(Key, Version, Correction)>) {
        let mut surplus = Vec::new();
        for (key, version, correction) in corrections {
            let Some(copy) = self.server.store.copy(&key).filter(|copy| copy.version == version) else { continue };
            let counter = match correction {
                Correction::Release => 0,
                Correction::SetCounter(counter) => counter.0,
                Correction::AddOne => copy.counter.0.saturating_add(1),
                Correction::RemoveOne => copy.counter.0 - 1,
            };
            match Counter(counter) {
                Counter(0) => surplus.push((key, version)),
                counter if counter != copy.counter => self.log(Change::Count(key, counter)),
                _ => {}
            }
        }
        self.begin_release(surplus);
    }
}
