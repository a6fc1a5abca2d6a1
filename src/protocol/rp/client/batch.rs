//! A batch: its requests share an id, a timer and, for each bucket, a message. Each completes by itself.

use super::{Stage, Step};
use crate::machine::Effect;
use crate::rp::{Access, BatchAnswer, BatchIndex, BatchQuery, Query};
use crate::types::{MAX_BATCH_LEN, Operation, Outcome, RequestId, Write};
use alloc::boxed::Box;
use alloc::vec::Vec;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct OpenRequest {
    query: BatchQuery,
    /// It is a write whose ticket is not fixed yet.
    awaits_ticket: bool,
}

impl OpenRequest {
    fn build_query(&self) -> BatchQuery {
        match self.awaits_ticket {
            true => BatchQuery { index: self.query.index, key: self.query.key.clone(), access: Access::Ticket },
            false => self.query.clone(),
        }
    }
}

/// The requests by index, with `None` for each that has completed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Batch(Vec<Option<OpenRequest>>);

impl Batch {
    /// The requests that have no answer yet.
    pub fn build_query(&self) -> Query {
        let mut queries = Vec::with_capacity(self.0.len());
        queries.extend(self.0.iter().flatten().map(OpenRequest::build_query));
        Query::Batch(queries)
    }

    pub fn list_open_ids(&self, first: RequestId) -> impl Iterator<Item = RequestId> {
        self.0.iter().flatten().map(move |request| first.offset_by(request.query.index.0.into()))
    }
}

impl Step<'_> {
    pub(super) fn begin_batch(&mut self, id: RequestId, operations: Vec<Operation>) {
        self.complete(id.caller, Outcome::Unknown);
        let open_request = |(index, operation)| {
            let (key, access) = match operation {
                Operation::Get(key) if index < MAX_BATCH_LEN => (key, Access::Get),
                Operation::Write(Write { key, kind }) if index < MAX_BATCH_LEN => {
                    (key, Access::Write(kind, self.client.clock()))
                }
                // No driver puts this in a batch.
                _ => {
                    self.effects.push(Effect::Complete(id.offset_by(index), Outcome::Unknown));
                    return None;
                }
            };
            let awaits_ticket = access != Access::Get && self.needs_ticket(&key);
            Some(OpenRequest { query: BatchQuery { index: BatchIndex(index as u8), key, access }, awaits_ticket })
        };
        let batch = Batch(operations.into_iter().enumerate().map(open_request).collect());
        self.enter_stage(id, Stage::Batched(batch));
    }

    pub(super) fn on_batch_answer(&mut self, id: RequestId, answer: BatchAnswer) {
        let clock = self.client.clock();
        let Some((_, Stage::Batched(batch))) = self.client.pending.get_mut(&id.caller).map(Box::as_mut) else { return };
        let reads =
            answer.values.into_iter().map(|(index, value)| (index, value.map_or(Outcome::Absent, Outcome::Found)));
        for (BatchIndex(index), outcome) in reads.chain(answer.outcomes) {
            if batch.0.get_mut(usize::from(index)).and_then(Option::take).is_some() {
                self.effects.push(Effect::Complete(id.offset_by(index.into()), outcome));
            }
        }
        let mut ticketed = Vec::new();
        for BatchIndex(index) in answer.ticketed {
            if let Some(Some(OpenRequest { query, awaits_ticket: awaits_ticket @ true })) =
                batch.0.get_mut(usize::from(index))
                && let Access::Write(_, ticket) = &mut query.access
            {
                *ticket = clock;
                *awaits_ticket = false;
                ticketed.push(query.clone());
            }
        }
        if batch.0.iter().all(Option::is_none) {
            self.complete(id.caller, Outcome::Done);
        } else if !ticketed.is_empty() {
            self.send(id, Query::Batch(ticketed));
        }
    }
}
