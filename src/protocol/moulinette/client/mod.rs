//! A client: it reads N − R + 1 CLs, and returns only versions that R CLs store.

mod read_phase;
mod replication;
mod request;
mod write_phase;

use super::entry::Version;
use super::message::{Attempt, Message};
use super::{Config, Moulinette, Timer};
use crate::machine::{Effects, Input, Machine};
use crate::types::{Address, CallerId, Key, Operation, Range, RequestId};
use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;
use request::{PendingRequest, Stage, Step, Work};

/// The state machine of one client. It has one request or batch in flight for each of its callers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Client {
    requests: BTreeMap<CallerId, PendingRequest>,
    /// The number of coming requests that ask every CL at once, because a narrow read has timed out.
    broad_request_count: u32,
}

impl Client {
    /// The versions that a caller's puts and revocations are writing.
    pub fn list_pending_writes(&self, caller: CallerId) -> impl Iterator<Item = (&Key, Version)> {
        let items = match self.requests.get(&caller) {
            Some(PendingRequest { stage: Stage::Writing(replication), .. }) if !replication.is_write_back => {
                &replication.result.items[..]
            }
            _ => &[],
        };
        items.iter().map(|(key, entry)| (key, entry.version))
    }

    /// The part of a caller's scan that is yet to be read.
    pub fn get_first_gap(&self, caller: CallerId) -> Option<Range> {
        if let Work::Scan(rest) = &self.requests.get(&caller)?.work { Some(rest.clone()) } else { None }
    }

    /// Whether an attempt is waiting for reports.
    pub fn is_reading(&self, attempt: Attempt) -> bool {
        self.requests
            .get(&attempt.request.caller)
            .is_some_and(|request| request.attempt == attempt && matches!(request.stage, Stage::Reading(_)))
    }

    /// Its state, without the replies that it has collected in the current phases.
    pub fn get_core(&self) -> impl core::hash::Hash {
        Vec::from_iter(self.requests.values().map(|request| {
            let written = if let Stage::Writing(it) = &request.stage { Some(&it.result) } else { None };
            (request.attempt, &request.work, &request.view, request.is_narrow, written)
        }))
    }

    /// Whether some read is writing back what it found.
    pub fn is_writing_back(&self) -> bool {
        self.requests.values().any(|request| matches!(&request.stage, Stage::Writing(it) if it.is_write_back))
    }

    fn start(&mut self, id: RequestId, work: Work, config: &Config, effects: &mut Effects<Moulinette>) {
        self.run_step(id.caller, config, effects, |step| step.abandon());
        let is_narrow = config.narrow_reads && self.broad_request_count == 0;
        self.broad_request_count = self.broad_request_count.saturating_sub(1);
        self.requests.insert(id.caller, PendingRequest::new(id, work, is_narrow));
        self.run_step(id.caller, config, effects, |step| step.start());
    }

    fn run_step(
        &mut self,
        caller: CallerId,
        config: &Config,
        effects: &mut Effects<Moulinette>,
        action: impl FnOnce(&mut Step),
    ) {
        let Some(request) = self.requests.get_mut(&caller) else { return };
        action(&mut Step { request, broad_request_count: &mut self.broad_request_count, config, effects });
        if request.stage == Stage::Done {
            self.requests.remove(&caller);
        }
    }
}

impl Machine<Moulinette> for Client {
    fn step(&mut self, config: &Config, input: Input<Moulinette>, effects: &mut Effects<Moulinette>) {
        match input {
            Input::Request(id, Operation::Scan(range, _)) => self.start(id, Work::Scan(range), config, effects),
            Input::Request(id, operation) => self.start(id, Work::Keys(vec![(id, operation)]), config, effects),
            Input::Batch(id, operations) => {
                let mut requests = Vec::from_iter((0..).map(|index| id.offset_by(index)).zip(operations));
                requests.sort_by(|a, b| a.1.key().cmp(&b.1.key()));
                self.start(id, Work::Keys(requests), config, effects);
            }
            Input::Message(Address::Server(from), Message::Report(attempt, report)) => {
                self.run_step(attempt.request.caller, config, effects, |step| step.on_report(attempt, from, report));
            }
            Input::Message(Address::Server(from), Message::Written(attempt, keys, incarnations)) => {
                let caller = attempt.request.caller;
                self.run_step(caller, config, effects, |step| step.on_written(attempt, from, &keys, &incarnations));
            }
            Input::Message(_, Message::Refused(attempt, epoch)) => {
                self.run_step(attempt.request.caller, config, effects, |step| step.on_refused(attempt, &epoch));
            }
            Input::Timer(Timer::Retry(caller) | Timer::PageRetry(caller) | Timer::Grace(caller)) => {
                self.run_step(caller, config, effects, |step| match step.request.stage {
                    Stage::Writing(_) => step.on_write_timeout(),
                    _ => step.on_read_timeout(),
                });
            }
            Input::Message(..) | Input::Timer(_) | Input::Choice(_) => {}
        }
    }
}
