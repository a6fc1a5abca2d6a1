//! The state of a scan or of a batch of gets and writes. It alternates between a read phase and a write phase until
//! nothing is left. A single get or write is a batch of one.

use super::replication::Replication;
use crate::machine::{Effect, Effects};
use crate::moulinette::reports::Reports;
use crate::moulinette::{Attempt, Config, Incarnations, Moulinette, Timer, View};
use crate::safeguard::Safeguard;
use crate::types::{Operation, Outcome, Range, RequestId, ServerId, Write, WriteKind};
use alloc::vec::Vec;

/// What is left of a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    Scan(Range),
    /// Gets and writes, in key order.
    Keys(Vec<(RequestId, Operation)>),
}

impl Work {
    pub fn list_operations(&self) -> impl Iterator<Item = &Operation> {
        let requests = if let Self::Keys(requests) = self { &requests[..] } else { &[] };
        requests.iter().map(|(_, operation)| operation)
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Scan(range) => range.is_empty(),
            Self::Keys(requests) => requests.is_empty(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Reading(Reports),
    Writing(Replication),
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PendingRequest {
    pub attempt: Attempt,
    pub work: Work,
    /// The merged views of the replies. The reports and the write phase all belong to its epoch.
    pub view: View,
    /// Some CL was behind that epoch, so reads carry it.
    pub is_epoch_sent: bool,
    /// Its reads assume that every CL is up, and that copies are on the CLs that a put chooses.
    pub is_narrow: bool,
    /// The number of CLs that a narrow read of keys has asked.
    pub asked_count: usize,
    pub stage: Stage,
}

impl PendingRequest {
    pub fn new(id: RequestId, work: Work, is_narrow: bool) -> Self {
        Self {
            attempt: id.into(),
            work,
            view: View::default(),
            is_epoch_sent: false,
            is_narrow,
            asked_count: 0,
            stage: Stage::Done,
        }
    }
}

/// A request in the middle of a step.
pub struct Step<'a> {
    pub request: &'a mut PendingRequest,
    pub broad_request_count: &'a mut u32,
    pub config: &'a Config,
    pub effects: &'a mut Effects<Moulinette>,
}

impl Step<'_> {
    pub fn start(&mut self) {
        self.complete_requests(|operation| match operation {
            Operation::Write(Write { kind: WriteKind::Insert(_) | WriteKind::Update(_), .. }) => {
                Some(Outcome::NeedsConsensus)
            }
            _ => None,
        });
        self.begin_read();
    }

    pub fn abandon(&mut self) {
        match self.request.work {
            Work::Scan(_) => self.complete_scan(Outcome::Unknown),
            Work::Keys(_) => self.complete_requests(|_| Some(Outcome::Unknown)),
        }
    }

    /// Reads whatever is left.
    pub fn begin_read(&mut self) {
        if !self.request.work.is_empty() {
            self.request.stage = Stage::Reading(Reports::new());
            self.send_read();
        } else if let Work::Scan(_) = self.request.work {
            self.complete_scan(Outcome::Done);
        }
    }

    /// Reads whatever is left, and ignores the replies to all that was sent before.
    pub fn begin_attempt(&mut self) {
        self.request.attempt.number += 1;
        self.begin_read();
    }

    fn complete_scan(&mut self, outcome: Outcome) {
        self.request.stage = Stage::Done;
        self.set_only_timer(None);
        self.effects.push(Effect::Complete(self.request.attempt.request, outcome));
    }

    /// Completes the gets and writes that have an outcome. `get_outcome` receives them in key order.
    pub fn complete_requests(&mut self, mut get_outcome: impl FnMut(&Operation) -> Option<Outcome>) {
        let Work::Keys(requests) = &mut self.request.work else { return };
        let first_index = self.effects.len();
        requests.retain(|(id, operation)| {
            get_outcome(operation).map(|outcome| self.effects.push(Effect::Complete(*id, outcome))).is_none()
        });
        if requests.is_empty() {
            let completion_count = self.effects.len() - first_index;
            self.request.stage = Stage::Done;
            self.set_only_timer(None);
            // Recordings of format 1 have the timers first.
            self.effects[first_index..].rotate_left(completion_count);
        }
    }

    fn get_retry_timer(&self) -> Timer {
        let caller = self.request.attempt.request.caller;
        match self.request.work {
            Work::Scan(_) if self.config.narrow_reads => Timer::PageRetry(caller),
            _ => Timer::Retry(caller),
        }
    }

    pub fn await_replies(&mut self) {
        self.set_only_timer(self.config.has(Safeguard::RetryRequests).then(|| self.get_retry_timer()));
    }

    /// A request has one timer at most.
    pub fn set_only_timer(&mut self, timer: Option<Timer>) {
        let others = [self.get_retry_timer(), Timer::Grace(self.request.attempt.request.caller)].into_iter();
        self.effects.extend(others.filter(|&other| Some(other) != timer).map(Effect::CancelTimer));
        self.effects.extend(timer.map(Effect::SetTimer));
    }

    /// Discards the replies of superseded incarnations, and returns whether that of `from` is current.
    pub fn is_current(&mut self, from: ServerId, theirs: &Incarnations) -> bool {
        if !self.config.has(Safeguard::Incarnations) {
            return true;
        }
        let known = &mut self.request.view.incarnations;
        for (replaced, incarnation) in theirs.list_newer_than(known) {
            known.0.insert(replaced, incarnation);
            match &mut self.request.stage {
                Stage::Reading(reports) => drop(reports.remove(&replaced)),
                Stage::Writing(replication) => replication.discard_replica(replaced),
                Stage::Done => {}
            }
        }
        theirs.of(from) == known.of(from)
    }
}
