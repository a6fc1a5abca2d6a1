//! Executes a request that lies in a bucket's range.

use super::{Bucket, Change, Content, Node, Step};
use crate::rp::{
    Access, Answer, BatchAnswer, BatchIndex, BatchOutcomes, BatchQuery, Clock, Query, SavedOutcome, SavedResult,
};
use crate::safeguard::Safeguard;
use crate::types::{Key, Outcome, RequestId, Termination, Value, Write, WriteKind};
use alloc::vec::Vec;

/// What the table of callers knows of a request.
enum Lookup {
    /// Its caller has made a later one.
    Superseded,
    Saved(SavedResult),
    /// A write of it with a ticket below this may have run.
    Absent(Option<Clock>),
}

impl Step<'_> {
    fn bucket(&self) -> Option<(&Node, &Bucket)> {
        let node = self.node()?;
        if let Content::Bucket(bucket) = &node.content { Some((node, bucket)) } else { None }
    }

    pub(super) fn serve(&mut self, id: RequestId, query: Query) -> Option<Answer> {
        let (_, bucket) = self.bucket()?;
        match query {
            Query::Get(key) => {
                Some(Answer::Read(bucket.records().get(&key).map_or(Outcome::Absent, |it| Outcome::Found(it.into()))))
            }
            Query::Ticket(_) => Some(Answer::Ticket(bucket.callers.clock())),
            Query::Write(write, ticket) => self.write_once(id, write, ticket),
            Query::Scan(range, termination) => {
                let page = bucket.read_page(&range, self.config.limits.page);
                (termination == Termination::Deterministic || !page.records.is_empty()).then_some(Answer::Page(page))
            }
            Query::Batch(queries) => self.serve_batch(id, queries).map(Answer::Batch),
        }
    }

    /// The lowest ticket that proves that a write with no saved result has not run.
    fn get_min_ticket(&self, bucket: &Bucket, is_known: bool) -> Option<Clock> {
        let is_checked = !is_known || self.config.has(Safeguard::CheckEveryTicket);
        let is_checked = is_checked && self.config.has(Safeguard::ExactlyOnce) && self.config.has(Safeguard::Tickets);
        bucket.callers.floor().filter(|_| is_checked)
    }

    fn look_up(&self, bucket: &Bucket, id: RequestId) -> Lookup {
        match bucket.callers.last_write(id.caller).filter(|_| self.config.has(Safeguard::ExactlyOnce)) {
            Some(last) if last.id > id => Lookup::Superseded,
            Some(last) if last.id == id => Lookup::Saved(last.clone()),
            last => Lookup::Absent(self.get_min_ticket(bucket, last.is_some())),
        }
    }

    fn should_save(&self, outcome: &Outcome) -> bool {
        self.config.has(Safeguard::ExactlyOnce)
            && (*outcome == Outcome::Done || self.config.has(Safeguard::SaveRefusals))
    }

    /// Returns the row's stamp, which is above `ticket`.
    fn save_result(&mut self, id: RequestId, outcome: SavedOutcome, ticket: Clock) -> Option<Clock> {
        let stamp = Clock(self.bucket()?.1.callers.clock().max(ticket).0.saturating_add(1));
        self.log(Change::Save(SavedResult { id, outcome, stamp }));
        self.evict_excess_callers();
        self.repeat_search();
        Some(stamp)
    }

    pub(super) fn evict_excess_callers(&mut self) {
        while self.bucket().is_some_and(|(_, bucket)| bucket.callers.len() > self.config.limits.callers) {
            self.log(Change::Evict);
        }
    }

    fn write_once(&mut self, id: RequestId, Write { key, kind }: Write, ticket: Clock) -> Option<Answer> {
        let (_, bucket) = self.bucket()?;
        let clock = bucket.callers.clock();
        match self.look_up(bucket, id) {
            Lookup::Superseded => None,
            Lookup::Saved(saved) => Some(Answer::Written(saved.outcome.to_outcome(), saved.stamp)),
            Lookup::Absent(min_ticket) if Some(ticket) < min_ticket => Some(Answer::Written(Outcome::Unknown, clock)),
            Lookup::Absent(_) => {
                let outcome = self.execute(key, kind, None)?;
                if !self.should_save(&outcome) {
                    return Some(Answer::Written(outcome, clock));
                }
                let stamp = self.save_result(id, SavedOutcome::from_write(&outcome), ticket)?;
                Some(Answer::Written(outcome, stamp))
            }
        }
    }

    /// The writes of a batch share one row of the table of callers, which grows as their parts arrive.
    fn serve_batch(&mut self, id: RequestId, queries: Vec<BatchQuery>) -> Option<BatchAnswer> {
        let (_, bucket) = self.bucket()?;
        // The requests of a batch are concurrent, so its gets may all come first. This also prefetches for its writes.
        let mut answer = BatchAnswer::default();
        let found = queries.iter().zip(bucket.records().get_many(queries.iter().map(|query| &query.key)));
        let is_get = |query: &BatchQuery| matches!(query.access, Access::Get);
        answer.values.reserve_exact(queries.iter().filter(|query| is_get(query)).count());
        answer.values.extend(
            found.filter(|(query, _)| is_get(query)).map(|(query, value)| (query.index, value.map(Value::from))),
        );
        if answer.values.len() == queries.len() {
            return Some(answer);
        }
        answer.outcomes.reserve_exact(queries.len() - answer.values.len());
        let (saved, min_ticket) = match self.look_up(bucket, id) {
            Lookup::Superseded => return None,
            Lookup::Saved(SavedResult { outcome: SavedOutcome::Batch(saved), .. }) => {
                (saved, self.get_min_ticket(bucket, true))
            }
            Lookup::Saved(_) => return None,
            Lookup::Absent(min_ticket) => (BatchOutcomes::default(), min_ticket),
        };
        let mut unsaved = BatchOutcomes::default();
        let mut highest_ticket = None;
        for BatchQuery { index, key, access } in queries {
            let outcome = match (access, saved.get(index)) {
                (Access::Get, _) => None,
                (Access::Ticket, _) => {
                    answer.ticketed.push(index);
                    None
                }
                (Access::Write(..), Some(outcome)) => Some(outcome),
                (Access::Write(_, ticket), None) if Some(ticket) < min_ticket => Some(Outcome::Unknown),
                (Access::Write(kind, ticket), None) => self.execute(key, kind, Some(index)).inspect(|outcome| {
                    if self.should_save(outcome) {
                        unsaved.insert(index, outcome);
                        highest_ticket = highest_ticket.max(Some(ticket));
                    }
                }),
            };
            answer.outcomes.extend(outcome.map(|outcome| (index, outcome)));
        }
        if let Some(ticket) = highest_ticket {
            self.save_result(id, SavedOutcome::Batch(unsaved), ticket);
        }
        answer.clock = Some(self.bucket()?.1.callers.clock());
        (answer.values.len() + answer.outcomes.len() + answer.ticketed.len() > 0).then_some(answer)
    }

    /// `None` if the write has to wait for a split to make room.
    fn execute(&mut self, key: Key, kind: WriteKind, index: Option<BatchIndex>) -> Option<Outcome> {
        let (node, bucket) = self.bucket()?;
        let hard_cap = self.config.limits.hard_cap;
        let (value, must_exist) = match kind {
            WriteKind::Put(value) => (Some(value), None),
            WriteKind::Insert(value) => (Some(value), Some(false)),
            WriteKind::Update(value) => (Some(value), Some(true)),
            WriteKind::Delete => (None, Some(true)),
        };
        let new = value.as_ref().map(Value::bytes);
        // Most writes are puts far below the cap, whatever the key holds.
        if must_exist.is_some() || !bucket.has_room(hard_cap, key.bytes().len() + new.map_or(0, <[u8]>::len)) {
            let old = bucket.records().get(&key);
            if must_exist == Some(old.is_none()) {
                return Some(if old.is_some() { Outcome::Present } else { Outcome::Absent });
            }
            if bucket.would_exceed(hard_cap, &key, old, new) {
                return (!self.may_split(node)).then_some(Outcome::Full);
            }
        }
        self.log(match index {
            Some(index) => Change::BatchWrite(index, key, value),
            None => Change::Write(key, value),
        });
        Some(Outcome::Done)
    }
}
