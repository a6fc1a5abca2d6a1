//! A range query: the client keeps track of what the pages have covered, and servers keep nothing.

use super::{Stage, Step};
use crate::machine::Effect;
use crate::rp::{Page, Query, Timer};
use crate::safeguard::Safeguard;
use crate::types::{CallerId, Outcome, Range, RangeSet, RequestId, Termination};
use alloc::vec::Vec;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    uncovered: RangeSet,
    termination: Termination,
}

impl Scan {
    pub fn list_gaps(&self) -> Vec<Query> {
        self.list_gaps_within(&Range::ALL)
    }

    pub fn get_first_gap(&self) -> Option<Range> {
        self.uncovered.first()
    }

    fn list_gaps_within(&self, range: &Range) -> Vec<Query> {
        self.uncovered.within(range).into_iter().map(|gap| Query::Scan(gap, self.termination)).collect()
    }

    pub fn get_timer(&self, caller: CallerId) -> Timer {
        match self.termination {
            Termination::Deterministic => Timer::Retry(caller),
            Termination::Probabilistic => Timer::Quiet(caller),
        }
    }
}

impl Step<'_> {
    pub(super) fn begin_scan(&mut self, id: RequestId, range: &Range, termination: Termination) {
        let scan = Scan { uncovered: RangeSet::of(range), termination };
        scan.list_gaps().into_iter().for_each(|whole| self.send_range(id, whole));
        self.continue_scan(id, scan);
    }

    pub(super) fn on_page(&mut self, id: RequestId, Page { covered, records, more_through }: Page) {
        let Some((_, Stage::Scanning(mut scan))) = self.client.pending.remove(&id.caller).map(|open| *open) else {
            return;
        };
        let mut records = records.to_vec();
        let new = scan.uncovered.remove(&covered);
        if self.config.has(Safeguard::ClipPages) && new != core::slice::from_ref(&covered) {
            records.retain(|(key, _)| new.iter().any(|part| part.contains(key)));
        }
        if !records.is_empty() {
            self.effects.push(Effect::Yield(id, records));
        }
        // A repeated page must not start a second chain of requests.
        if let Some(through) = more_through.filter(|_| !new.is_empty()) {
            scan.list_gaps_within(&Range::new(&covered.high, &through))
                .into_iter()
                .for_each(|rest| self.send(id, rest));
        }
        self.continue_scan(id, scan);
    }

    /// Slides 12 and 13.
    fn continue_scan(&mut self, id: RequestId, scan: Scan) {
        let termination = scan.termination;
        let covered = scan.uncovered.is_empty();
        self.client.pending.insert(id.caller, (id, Stage::Scanning(scan)).into());
        match termination {
            Termination::Deterministic if covered => self.complete(id.caller, Outcome::Done),
            Termination::Deterministic => self.await_reply(id.caller),
            Termination::Probabilistic => self.effects.push(Effect::SetTimer(Timer::Quiet(id.caller))),
        }
    }
}
