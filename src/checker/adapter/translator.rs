//! Exports and imports the codes of an actor system, by repeating the calls in its intern log.

use crate::reduction::dead_messages::DeadMessageAnalysis;
use crate::space::actor::handlers::{Handlers, get_action_index, parse_label};
use crate::space::actor::inbox::{self, InputId};
use crate::space::actor::intern_log::InternLogEntry;
use crate::space::actor::system::{ActorSystem, NetworkKind};
use crate::space::actor::tables::InternTables;
use crate::space::label::Label;
use crate::space::translation::{CodeTranslator, ExportOffset, Translation};
use crate::storage::interner::Code;
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
struct Definitions {
    /// Each call, with the codes that it returned and the digest of its result.
    calls: Vec<(InternLogEntry, Vec<Code>, u64)>,
    /// For each recipient, the code of its first new inbox, and the messages in each.
    inboxes: Vec<(Code, Vec<Vec<InputId>>)>,
}

/// The result of a logged call.
#[derive(Default)]
struct CallResult {
    /// Each returned code, with the index of its table.
    codes: Vec<(usize, Code)>,
    /// A hash of the rest of the result.
    flags: u64,
}

fn compute_fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The tables are those of the slots, followed by the inputs and the events.
pub struct ActorTranslator<S: ActorSystem> {
    pub tables: Arc<InternTables<S>>,
    pub dead_messages: Arc<DeadMessageAnalysis>,
}

impl<S: ActorSystem> ActorTranslator<S> {
    fn get_input_table(&self) -> usize {
        self.tables.slots.environment() + 1
    }

    fn get_event_table(&self) -> usize {
        self.tables.slots.environment() + 2
    }

    fn get_actor(&self, input: InputId) -> usize {
        self.tables.inputs.get(input.0).0.into()
    }

    /// Sorts `messages` in an order that is independent of their codes.
    fn sort_by_content(&self, messages: impl Iterator<Item = InputId>) -> impl Iterator<Item = (usize, Code)> {
        let mut messages = Vec::from_iter(messages);
        messages.sort_by_key(|&message| (self.tables.get_link(message), self.tables.get_envelope(message).msg));
        messages.into_iter().map(|message| (self.get_input_table(), message.0))
    }

    pub fn record_initial_state(&self, exact_codes: &[Code]) {
        let tables = &*self.tables;
        let slots = exact_codes.iter().copied().enumerate();
        let (inboxes, mut codes): (Vec<_>, Vec<_>) = slots.partition(|(slot, _)| tables.slots.inboxes().contains(slot));
        let messages = inboxes.iter().zip(&tables.inboxes).flat_map(|(&(_, code), all)| all.get(code));
        codes.extend(self.sort_by_content(messages.copied()));
        codes.push((self.get_input_table(), tables.get_placeholder_input().0));
        let result = CallResult { codes, flags: 0 };
        let digest = self.compute_digest(&result);
        tables.intern_log.record_initial_state(result.codes, digest);
    }

    /// The digest of a call's result. That of `Start` is a part of the search's identity instead.
    fn compute_call_digest(&self, entry: InternLogEntry, result: &CallResult) -> u64 {
        if entry == InternLogEntry::Start { 0 } else { self.compute_digest(result) }
    }

    /// Repeats a call. Returns `None` if it fails.
    fn execute(&self, entry: InternLogEntry) -> Option<CallResult> {
        let tables = &*self.tables;
        let slots = tables.slots;
        let mut result = CallResult::default();
        match entry {
            InternLogEntry::Start => result.codes = tables.intern_log.list_initial_codes(),
            InternLogEntry::EnvironmentRules(environment, idle) => {
                let rules = tables.get_rules(environment, idle);
                result.codes.extend(rules.after.into_iter().flatten().map(|code| (slots.environment(), code)));
                let enabled = rules.after.map(|after| after.is_some());
                result.flags = compute_fingerprint((rules.network_kind, rules.renumbers, enabled));
            }
            InternLogEntry::LocalInputs(actor, local) => {
                let inputs = tables.list_local_inputs(actor, local);
                result.codes.extend(inputs.iter().map(|(_, input)| (self.get_input_table(), input.0)));
                result.flags = compute_fingerprint(Vec::from_iter(inputs.iter().map(|(kind, _)| kind)));
            }
            InternLogEntry::Step(local, input) => {
                if let Some(step) = tables.step(local, input).ok()? {
                    result.codes.push((slots.local(self.get_actor(input)), step.local));
                    result.codes.extend(step.events.map(|events| (self.get_event_table(), events)));
                    result.codes.extend(self.sort_by_content(step.sends.iter().map(|&(_, message)| message)));
                    result.flags = step.no_op.into();
                }
            }
            InternLogEntry::Record(history, events) => {
                result.codes.push((slots.history(), tables.record(history, events).ok()?));
            }
            InternLogEntry::Renumber(actor, local) => {
                result.codes.push((slots.local(actor), tables.renumber_local(actor, local).ok()?));
            }
            InternLogEntry::Fairness(label) => {
                result.flags = compute_fingerprint(tables.get_constraint(label).map(|constraint| constraint.fairness));
            }
            InternLogEntry::Observers(message) => result.flags = self.dead_messages.find_observers(message).0,
            InternLogEntry::DropDead(local, message) => {
                result.flags = self.dead_messages.try_drop_dead(local, message).into();
            }
            InternLogEntry::DropAbandoned(sender, message) => {
                result.flags = self.dead_messages.try_drop_abandoned(sender, message).into();
            }
        }
        Some(result)
    }

    /// A hash of the values in `result`, which is equal only for a model that behaves the same.
    fn compute_digest(&self, result: &CallResult) -> u64 {
        let fingerprint = |&(table, code): &(usize, Code)| match table {
            // The histories that they produce are compared instead: the order of events is unspecified.
            _ if table == self.get_event_table() => 0,
            _ if table == self.get_input_table() => compute_fingerprint(self.tables.inputs.get(code)),
            _ => self.fingerprint(table, code),
        };
        compute_fingerprint((result.flags, Vec::from_iter(result.codes.iter().map(fingerprint))))
    }

    fn translate_inbox(&self, recipient: usize, remote: &[InputId], translation: &Translation) -> Option<Code> {
        let is_ordered = self.tables.get_initial_network_kind() == NetworkKind::Queues;
        let network_kind = if is_ordered { NetworkKind::Queues } else { NetworkKind::Bag };
        let mut translated = Vec::with_capacity(remote.len());
        for message in remote {
            let message = InputId(translation.get(self.get_input_table(), message.0)?);
            inbox::add(&mut translated, message, network_kind, |message| self.tables.get_link(message));
        }
        Some(self.tables.inboxes[recipient].intern_ref(&translated[..]))
    }

    fn translate_entry(&self, entry: InternLogEntry, translation: &Translation) -> Option<InternLogEntry> {
        use InternLogEntry as Entry;
        let slots = self.tables.slots;
        let local = |actor: usize, code| translation.get(slots.local(actor), code).filter(|_| actor < slots.actors);
        let input = |input: InputId| translation.get(self.get_input_table(), input.0).map(InputId);
        let recipient = |code, remote| local(self.get_actor(input(remote)?), code);
        Some(match entry {
            Entry::Start => Entry::Start,
            Entry::EnvironmentRules(environment, idle) => {
                Entry::EnvironmentRules(translation.get(slots.environment(), environment)?, idle)
            }
            Entry::LocalInputs(actor, code) => Entry::LocalInputs(actor, local(actor, code)?),
            Entry::Step(code, remote) => Entry::Step(recipient(code, remote)?, input(remote)?),
            Entry::Record(history, events) => Entry::Record(
                translation.get(slots.history(), history)?,
                translation.get(self.get_event_table(), events)?,
            ),
            Entry::Renumber(actor, code) => Entry::Renumber(actor, local(actor, code)?),
            Entry::Fairness(label) => Entry::Fairness(self.translate_action(label, translation)?),
            Entry::Observers(remote) => Entry::Observers(input(remote)?),
            Entry::DropDead(code, remote) => Entry::DropDead(recipient(code, remote)?, input(remote)?),
            Entry::DropAbandoned(code, remote) => {
                let message = input(remote)?;
                Entry::DropAbandoned(local(self.tables.get_link(message).0.into(), code)?, message)
            }
        })
    }
}

impl<S: ActorSystem> CodeTranslator for ActorTranslator<S> {
    fn export(&self, offset: &mut ExportOffset) -> Vec<u8> {
        offset.0.resize(1 + self.tables.inboxes.len(), 0);
        let entries = self.tables.intern_log.list_entries(offset.0[0]);
        offset.0[0] += entries.len();
        // A call that fails when repeated exports no codes, so the reader rejects the definitions.
        let export_call = |entry| {
            let result = self.execute(entry).unwrap_or_default();
            (entry, result.codes.iter().map(|&(_, code)| code).collect(), self.compute_call_digest(entry, &result))
        };
        let calls = entries.into_iter().map(export_call).collect();
        let inboxes = self.tables.inboxes.iter().zip(&mut offset.0[1..]).map(|(inboxes, exported_len)| {
            let new = std::mem::replace(exported_len, inboxes.len()) as u32..*exported_len as u32;
            (Code(new.start), new.map(|code| inboxes.get(Code(code)).to_vec()).collect())
        });
        postcard::to_stdvec(&Definitions { calls, inboxes: inboxes.collect() }).expect("every list has a known length")
    }

    fn import(&self, definitions: &[u8], translation: &mut Translation) -> Option<()> {
        let Definitions { calls, inboxes } = postcard::from_bytes(definitions).ok()?;
        for (entry, remote_codes, digest) in calls {
            // Replaying a counterexample interns values that no state has and no entry creates. Calls on those
            // values cannot be translated, and are not needed.
            let Some(entry) = self.translate_entry(entry, translation) else { continue };
            let result = self.execute(entry)?;
            if result.codes.len() != remote_codes.len() || self.compute_call_digest(entry, &result) != digest {
                return None;
            }
            for ((table, local), remote) in result.codes.into_iter().zip(remote_codes) {
                translation.insert(table, remote, local)?;
            }
        }
        for (recipient, (first, new)) in inboxes.into_iter().enumerate().take(self.tables.inboxes.len()) {
            for (remote, code) in new.into_iter().zip(first.0..) {
                if let Some(local) = self.translate_inbox(recipient, &remote, translation) {
                    translation.insert(self.tables.slots.inbox(recipient), Code(code), local)?;
                }
            }
        }
        Some(())
    }

    fn translate_action(&self, label: Label, translation: &Translation) -> Option<Label> {
        let (kind, input) = parse_label(label);
        let input = InputId(translation.get(self.get_input_table(), input.0)?);
        Some(Label::new(get_action_index(kind, input), false, false))
    }

    fn get_initial_digest(&self) -> u64 {
        self.tables.intern_log.get_initial_digest()
    }

    fn fingerprint(&self, slot: usize, code: Code) -> u64 {
        let tables = &*self.tables;
        let slots = tables.slots;
        let content = match slot {
            _ if slot < slots.actors => compute_fingerprint(tables.locals[slot].get(code)),
            _ if slot == slots.history() => compute_fingerprint(tables.histories.get(code)),
            _ if slot == slots.environment() => compute_fingerprint(tables.environments.get(code)),
            _ => {
                let messages = tables.inboxes[slot - slots.inbox(0)].get(code).iter();
                messages.map(|message| compute_fingerprint(tables.inputs.get(message.0))).fold(0, u64::wrapping_add)
            }
        };
        compute_fingerprint((slot, content))
    }
}
