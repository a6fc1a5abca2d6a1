//! A leader sends one query to the CLs, and waits for all replies or a timeout.

use super::Step;
use super::leader::Leader;
use super::nonces::Sequence;
use crate::machine::Effect;
use crate::moulinette::{Answer, CensusQuery, CopyMetadata, Epoch, Message, Nonce, Page, Purpose, Shard, Timer};
use crate::types::{Bound, Range, ServerId};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

pub type Answers = BTreeMap<ServerId, Answer>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Census {
    pub nonce: Nonce,
    query: CensusQuery,
    unqueried: Vec<ServerId>,
    pub awaited: Vec<ServerId>,
    retry_count: u32,
    answers: Answers,
}

impl super::Server {
    /// The query of this leader's current census, if that census has `nonce`.
    pub fn get_census_query(&self, nonce: Nonce) -> Option<&CensusQuery> {
        self.leader.as_ref()?.census.as_ref().filter(|census| census.nonce == nonce).map(|census| &census.query)
    }

    /// Whether this leader lists only the shards that have changed since the same CLs answered it last.
    pub fn is_listing_changes(&self) -> bool {
        matches!(
            &self.leader,
            Some(Leader {
                digest_cache: Some(_),
                census: Some(Census { query: CensusQuery::List(_, Some(_)), .. }),
                ..
            })
        )
    }
}

impl Step<'_> {
    fn census_mut(&mut self) -> Option<&mut Census> {
        self.server.leader.as_mut()?.census.as_mut()
    }

    pub(super) fn begin_census(&mut self, query: CensusQuery, unqueried: Vec<ServerId>) {
        let nonce = self.take_nonce(Sequence::Census);
        let Some(leader) = &mut self.server.leader else { return };
        leader.census =
            Some(Census { nonce, query, unqueried, awaited: Vec::new(), retry_count: 0, answers: Answers::new() });
        self.query_next_sample();
    }

    /// Listings are costly, so only n CLs are asked at once. Their answers accumulate.
    fn query_next_sample(&mut self) {
        let sample = self.config.sample;
        let Some(census) = self.census_mut() else { return };
        let batch_size = if let CensusQuery::List(..) = census.query { sample } else { usize::MAX };
        census.awaited = census.unqueried.drain(..batch_size.min(census.unqueried.len())).collect();
        census.retry_count = 0;
        if !census.awaited.is_empty() {
            return self.query_awaited();
        }
        self.effects.push(Effect::CancelTimer(Timer::Census));
        if let Some(Census { query, answers, .. }) = self.server.leader.as_mut().and_then(|it| it.census.take()) {
            self.on_census(query, &answers);
        }
    }

    fn query_awaited(&mut self) {
        let epoch = self.epoch().clone();
        let Some(census) = self.census_mut() else { return };
        let ask = Message::Ask(census.nonce, census.query.clone(), epoch);
        census.awaited.clone().into_iter().for_each(|server| self.send(server, ask.clone()));
        self.effects.push(Effect::SetTimer(Timer::Census));
    }

    pub(super) fn on_census_timeout(&mut self) {
        let census_retries = self.config.limits.census_retries;
        let Some(census) = self.census_mut() else { return };
        census.retry_count += 1;
        if census.retry_count <= census_retries { self.query_awaited() } else { self.query_next_sample() }
    }

    pub(super) fn on_answer(&mut self, from: ServerId, nonce: Nonce, mut answer: Answer) {
        let Some(census) = self.census_mut().filter(|it| it.nonce == nonce && it.awaited.contains(&from)) else {
            return;
        };
        census.awaited.retain(|&awaited| awaited != from);
        let is_complete = census.awaited.is_empty();
        let epoch = core::mem::take(&mut answer.epoch);
        census.answers.insert(from, answer);
        self.learn_epoch(&epoch);
        if is_complete {
            self.query_next_sample();
        }
    }

    pub(super) fn on_ask(&mut self, leader: ServerId, nonce: Nonce, query: &CensusQuery, epoch: &Epoch) {
        self.learn_epoch(epoch);
        // An active leader postpones the next election.
        self.reset_interval();
        match query {
            CensusQuery::Load => self.expire_order(Purpose::Balance),
            CensusQuery::Doubled => self.expire_order(Purpose::Dedup),
            CensusQuery::Mark(page) => self.mark_tombstones(&page.items),
            CensusQuery::Purge(page) => self.purge_tombstones(&page.items),
            CensusQuery::Digests | CensusQuery::List(..) | CensusQuery::Tombstones(_) => {}
        }
        let store = &self.server.store;
        let has_tombstones = !store.tombstones().is_empty() && self.config.collects_tombstones();
        let mut answer =
            Answer { load: store.load(), has_tombstones, epoch: self.epoch().clone(), ..Answer::default() };
        match query {
            CensusQuery::Load | CensusQuery::Purge(_) => {}
            CensusQuery::Tombstones(after) => answer.listing = self.list_expired_tombstones(after),
            CensusQuery::Mark(_) => answer.incarnations = store.incarnations().clone(),
            CensusQuery::Doubled => answer.doubled = store.doubled().len(),
            CensusQuery::Digests => answer.digests = store.digests().clone(),
            CensusQuery::List(after, shards) => {
                let rest = Range::new(after, &Bound::Top);
                answer.listing =
                    Page::of(rest.of_ord_map(store.entries()), &rest.high, self.config.limits.page, |key, entry| {
                        let is_requested = shards.as_ref().is_none_or(|shards| shards.contains(&Shard::of(key)));
                        store
                            .get_copy_metadata(key, entry)
                            .filter(|_| is_requested)
                            .map(|copy| (copy, size_of::<CopyMetadata>()))
                    });
            }
        }
        self.send(leader, Message::Answer(nonce, Box::new(answer)));
    }
}
