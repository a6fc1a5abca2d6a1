//! Collects the steps that are relevant to a known failure, during a repeated run.

use crate::family::NumberedEvent;
use crate::trace::{Step, StepInput};
use crate::workload::Failure;
use rpstar_properties::Event;
use rpstar_protocol::{Key, Operation, RequestId};
use std::collections::{BTreeSet, VecDeque};

const MAX_STEPS: usize = 60;
/// Formatting is slow, so only this many steps before the failure are considered.
const LOOKBACK_STEPS: u64 = 100_000;
/// Keeps a large bucket from being listed in full.
const MAX_CHARACTERS: usize = 240;

pub struct FailureSlice {
    failure: Failure,
    /// The requests that concern the failure's key.
    requests: BTreeSet<RequestId>,
    steps: VecDeque<Step>,
    /// The events of those requests, and the recent events that belong to no request.
    events: Vec<NumberedEvent>,
    pub explanation: Option<String>,
}

fn truncate_text(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARACTERS) {
        text.replace_range(end.., "…");
    }
    text
}

impl FailureSlice {
    pub fn new(failure: &Failure) -> Self {
        Self {
            failure: failure.clone(),
            requests: failure.request.into_iter().collect(),
            steps: VecDeque::new(),
            events: Vec::new(),
            explanation: None,
        }
    }

    fn key(&self) -> Option<&Key> {
        self.failure.violation.key.as_ref()
    }

    pub fn record_request(&mut self, id: RequestId, operation: &Operation) {
        if self.key().is_some_and(|key| operation.concerns(key)) {
            self.requests.insert(id);
        }
    }

    pub fn record_events(&mut self, number: u64, events: &[Event]) {
        let is_relevant = |event: &&Event| match event {
            Event::Invoked(id, _) | Event::Completed(id, _) | Event::Executed(id) => self.requests.contains(id),
            Event::Received(_, (key, _)) => self.failure.violation.key.as_ref() == Some(key),
            _ => number + LOOKBACK_STEPS > self.failure.step,
        };
        self.events.extend(events.iter().filter(is_relevant).map(|event| (number, event.clone())));
    }

    pub fn events(&self) -> &[NumberedEvent] {
        &self.events
    }

    /// Whether step `number`, which may belong to `request`, should be formatted and passed to [`Self::record_step`].
    pub fn is_candidate(&self, number: u64, request: Option<RequestId>) -> bool {
        number + LOOKBACK_STEPS > self.failure.step
            && (number == self.failure.step || request.is_none_or(|request| self.requests.contains(&request)))
    }

    /// A background step belongs to no request and changes no store. It is kept only if it mentions the key.
    pub fn record_step(
        &mut self,
        number: u64,
        input: Option<StepInput>,
        text: String,
        results: Vec<String>,
        is_background: bool,
    ) {
        let mentions_key = || self.key().is_some_and(|key| text.contains(&key.to_string()));
        if is_background && number != self.failure.step && !mentions_key() {
            return;
        }
        if self.steps.len() == MAX_STEPS {
            self.steps.pop_front();
        }
        let results = results.into_iter().map(truncate_text).collect();
        self.steps.push_back(Step { action: number as usize, input, text: truncate_text(text), results });
    }

    pub fn take_steps(&mut self) -> Vec<Step> {
        std::mem::take(&mut self.steps).into()
    }
}
