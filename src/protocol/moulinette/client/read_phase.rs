//! The read phase of a request.
//!
//! A broad read asks every CL for everything, and takes the first N − R + 1 replies. A narrow read asks only the first
//! CLs of each key's ring, to which a put sends the copies, and the holders after the first omit the value. Whatever it
//! cannot decide is read again, broadly. A scan asks every CL either way, since each holds a part of any range.

use super::request::{Stage, Step, Work};
use crate::machine::Effect;
use crate::moulinette::reports::{self, NewestEntry};
use crate::moulinette::view::Members;
use crate::moulinette::{Attempt, Config, Detail, Epoch, Message, Page, Report, Shard, Span, Timer};
use crate::safeguard::Safeguard;
use crate::types::{Address, Key, Operation, Outcome, ServerId};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

fn build_span(mut keys: Vec<Key>) -> Span {
    keys.dedup();
    <[Key; 1]>::try_from(keys).map_or_else(Span::Keys, |[key]| Span::Key(key))
}

/// Looks keys up in sorted items, in ascending order.
pub struct ItemCursor<'a, T>(pub &'a [(Key, T)]);

impl<'a, T> ItemCursor<'a, T> {
    pub fn seek(&mut self, key: &Key) -> Option<&'a T> {
        self.0 = &self.0[self.0.iter().take_while(|(candidate, _)| candidate < key).count()..];
        self.0.first().filter(|(candidate, _)| candidate == key).map(|(_, item)| item)
    }
}

pub fn is_write(operation: &Operation) -> bool {
    matches!(operation, Operation::Write(_))
}

/// The keys that a narrow read asks each CL for. A get needs R replies too, to see that R CLs store its result.
fn assign_keys<'a>(config: &Config, keys: impl Iterator<Item = &'a Key>) -> BTreeMap<ServerId, Vec<Key>> {
    let membership = config.build_membership();
    let members = Members::new(config, &membership);
    let quorum = members.read_quorum().max(config.redundancy);
    let mut assignments: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for key in keys {
        for server in members.list_active(Shard::of(key).get_ring_start()).take(quorum) {
            assignments.entry(server).or_default().push(key.clone());
        }
    }
    assignments
}

impl Step<'_> {
    pub fn send_read(&mut self) {
        let request = &mut *self.request;
        let epoch = request.is_epoch_sent.then(|| Box::new(request.view.epoch.clone()));
        let detail = match &request.work {
            Work::Keys(_) if self.config.narrow_reads && request.work.list_operations().all(is_write) => {
                Detail::Versions
            }
            _ if request.is_narrow => Detail::PrimaryValues,
            _ => Detail::Values,
        };
        let attempt = request.attempt;
        let build_read = |span| Message::Read(attempt, span, detail, epoch.clone());
        let list_keys = || request.work.list_operations().filter_map(Operation::key);
        match &request.work {
            Work::Scan(range) => self.effects.push(Effect::Multicast(build_read(Span::Range(range.clone())))),
            Work::Keys(_) if request.is_narrow => {
                let assignments = assign_keys(self.config, list_keys());
                request.asked_count = assignments.len();
                let send = |(server, keys)| Effect::Send(Address::Server(server), build_read(build_span(keys)));
                self.effects.extend(assignments.into_iter().map(send));
            }
            Work::Keys(_) => {
                self.effects.push(Effect::Multicast(build_read(build_span(list_keys().cloned().collect()))))
            }
        }
        self.await_replies();
    }

    pub fn on_report(&mut self, attempt: Attempt, from: ServerId, Report { span, page, view }: Report) {
        let is_requested = match (&self.request.work, &span) {
            (Work::Scan(rest), Span::Range(range)) => rest == range,
            (work, _) => matches!(work, Work::Keys(_)),
        };
        if attempt == self.request.attempt
            && is_requested
            && self.is_current(from, &view.incarnations)
            && self.check_epoch(from, &view.epoch)
            && let Stage::Reading(reports) = &mut self.request.stage
        {
            reports.insert(from, page);
            if self.request.work.list_operations().any(is_write) {
                self.request.view.floor = self.request.view.floor.max(view.floor);
            }
            self.try_finish_read(false);
        }
    }

    /// Merges the epoch of a report, and returns whether the report counts. The CLs whose reports are of an earlier
    /// epoch are asked again, with this one.
    fn check_epoch(&mut self, from: ServerId, theirs: &Epoch) -> bool {
        let request = &mut *self.request;
        let Stage::Reading(reports) = &mut request.stage else { return false };
        let must_agree = self.config.has(Safeguard::SameEpoch);
        let mut has_discarded = false;
        if let Some(merged) = request.view.epoch.merge(theirs) {
            request.view.epoch = merged;
            request.is_epoch_sent = false;
            has_discarded = must_agree && !core::mem::take(reports).is_empty();
        }
        let is_behind = must_agree && *theirs != request.view.epoch;
        let members = Members::new(self.config, &request.view.epoch.membership);
        // A narrow read is a quorum only of the members that it has assumed.
        if request.is_narrow
            && !members.list_all().eq(Members::new(self.config, &self.config.build_membership()).list_all())
        {
            self.stop_narrow_reads();
            return false;
        }
        let is_member = members.contains(from);
        if (has_discarded || is_behind) && !core::mem::replace(&mut request.is_epoch_sent, true) {
            self.send_read();
        }
        is_member && !is_behind
    }

    pub fn on_read_timeout(&mut self) {
        if self.request.is_narrow {
            self.stop_narrow_reads();
        } else if !self.try_finish_read(true) {
            self.send_read();
        }
    }

    fn stop_narrow_reads(&mut self) {
        *self.broad_request_count = self.config.limits.broad_requests;
        self.begin_broad_read();
    }

    fn begin_broad_read(&mut self) {
        self.request.is_narrow = false;
        self.begin_attempt();
    }

    /// Ends the read phase if the reports suffice, and returns whether they do.
    fn try_finish_read(&mut self, has_waited: bool) -> bool {
        let config = self.config;
        let request = &*self.request;
        let Stage::Reading(reports) = &request.stage else { return false };
        let members = Members::new(config, &request.view.epoch.membership);
        let (quorum, asked_count) = match request.work {
            Work::Keys(_) if request.is_narrow => (request.asked_count, request.asked_count),
            _ if has_waited && !config.has(Safeguard::FixedQuorums) => (1, members.count()),
            _ => (members.read_quorum(), members.count()),
        };
        if reports.len() < quorum {
            return false;
        }
        let mut found = reports::merge_newest(reports, members);
        let responders = Vec::from_iter(reports.keys().copied());
        if !config.has(Safeguard::WriteBack) {
            found.items.iter_mut().for_each(|(_, newest)| newest.replicas = members.list_all().collect());
        }
        let is_scan = matches!(request.work, Work::Scan(_));
        let is_confirmed = |newest: &NewestEntry| newest.replicas.len() >= config.redundancy;
        let mut cursor = ItemCursor(&found.items);
        self.complete_requests(|operation| match operation {
            Operation::Get(key) if !found.through.is_below(key) => match cursor.seek(key) {
                None => Some(Outcome::Absent),
                Some(newest) => newest.entry.to_outcome().filter(|_| is_confirmed(newest)),
            },
            _ => None,
        });
        let is_read = |operation: &&Operation| operation.key().is_some_and(|key| !found.through.is_below(key));
        let undecided = Vec::from_iter(self.request.work.list_operations().filter(is_read));
        if undecided.iter().any(|operation| is_write(operation)) {
            self.begin_write(&found, &responders);
            return true;
        } else if !is_scan && undecided.is_empty() {
            self.begin_attempt();
            return true;
        } else if !is_scan {
            found.items.retain(|(key, _)| undecided.iter().any(|operation| operation.key() == Some(key)));
        }
        self.try_write_back(found, &responders, responders.len() >= asked_count, has_waited)
    }

    /// Decides on the entries of a scan's page, or on those of gets that lack R replicas.
    fn try_write_back(
        &mut self,
        found: Page<NewestEntry>,
        responders: &[ServerId],
        has_every_reply: bool,
        has_waited: bool,
    ) -> bool {
        // If a stub is newest, the copies have moved to CLs that are yet to answer, or that answered too early.
        let has_contents = found.items.iter().all(|(_, newest)| newest.entry.has_content());
        let is_confirmed = found.items.iter().all(|(_, newest)| newest.replicas.len() >= self.config.redundancy);
        if self.request.is_narrow && !(has_contents && is_confirmed) {
            if has_every_reply {
                self.begin_broad_read();
            }
            return has_every_reply;
        } else if !has_contents {
            return false;
        } else if !is_confirmed && !has_every_reply && !has_waited {
            self.set_only_timer(Some(Timer::Grace(self.request.attempt.request.caller)));
            return false;
        }
        self.begin_replication(found, responders, true);
        true
    }
}
