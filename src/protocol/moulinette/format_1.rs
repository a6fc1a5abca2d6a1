//! The stores and messages of format 1, and their conversions. Changes and timers are encoded alike in both formats.

use super::{
    Answer, CensusQuery, Change, CopyMetadata, Counter, Detail, Digests, Entry, Epoch, Incarnation, Incarnations, Item,
    Nonce, Order, Page, Phase, PurgeCount, Purpose, Readiness, ReplacementToken, Report, Span, Version, View,
};
use crate::types::{Key, Range, RequestId};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// A store of format 1.
#[derive(Deserialize)]
pub struct Store {
    entries: BTreeMap<Key, Entry>,
    doubled: BTreeMap<Key, Counter>,
    /// The load, the number of values and the digests, which are computed again.
    _derived: (usize, usize, Digests),
    boots: u64,
    incarnations: Incarnations,
    is_catching_up: bool,
}

impl From<Store> for super::Store {
    fn from(old: Store) -> Self {
        let mut store = Self::replacement(ReplacementToken(old.boots));
        let entries = old.entries.into_iter().map(|(key, entry)| Change::Set(key, entry));
        let counters = old.doubled.into_iter().map(|(key, counter)| Change::Count(key, counter));
        let incarnations = old.incarnations.0.into_iter().map(|(server, it)| Change::Learn(server, it));
        let phase = (!old.is_catching_up).then_some(Change::Phase(Phase::Serving));
        entries.chain(counters).chain(incarnations).chain(phase).for_each(|change| store.apply(&change));
        // Release 0.1.0 could lose every copy of an entry, and keep its stubs.
        store.apply(&Change::Unverified(true));
        store
    }
}

type OldReport = (Span, Page<Entry>, Incarnations);

/// A message of format 1.
#[derive(Clone, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant is that of the current message with the same name")]
pub enum Message {
    Elect(Nonce),
    Volunteer(Nonce),
    Appoint(Nonce),
    Ask(Nonce, CensusQuery),
    Answer(Nonce, (usize, usize, Digests, Page<CopyMetadata>)),
    Order(Order),
    Offer(Nonce, Purpose, Vec<Item>),
    Taken(Nonce, Purpose, Vec<(Key, Version)>),
    Probe(Nonce, Vec<(Key, Version)>),
    Vouch(Nonce, Vec<Key>),
    CatchUp(Incarnation, Range),
    Supply(OldReport),
    Read(RequestId, Span),
    Report(RequestId, OldReport),
    Write(RequestId, Vec<Item>),
    Written(RequestId, Vec<Key>, Incarnations),
}

fn convert_report((span, page, incarnations): OldReport) -> Report {
    Report { span, page: (&page).into(), view: View { incarnations, ..View::default() } }
}

impl From<Message> for super::Message {
    fn from(old: Message) -> Self {
        match old {
            Message::Elect(term) => Self::Elect(term),
            Message::Volunteer(term) => Self::Volunteer(term, None),
            Message::Appoint(term) => Self::Appoint(term, None),
            Message::Ask(nonce, query) => Self::Ask(nonce, query, Epoch::default()),
            Message::Answer(nonce, (load, doubled, digests, listing)) => {
                Self::Answer(nonce, Box::new(Answer { load, doubled, digests, listing, ..Answer::default() }))
            }
            Message::Order(order) => Self::Order(None, order),
            Message::Offer(nonce, purpose, items) => Self::Offer(nonce, purpose, items, PurgeCount::default()),
            Message::Taken(nonce, purpose, taken) => Self::Taken(nonce, purpose, taken),
            Message::Probe(nonce, copies) => Self::Probe(nonce, copies),
            Message::Vouch(nonce, keys) => Self::Vouch(nonce, keys, View::default()),
            Message::CatchUp(incarnation, range) => Self::CatchUp(incarnation, range),
            Message::Supply(report) => Self::Supply(convert_report(report), Readiness::Serving),
            Message::Read(id, span) => Self::Read(id.into(), span, Detail::Values, None),
            Message::Report(id, report) => Self::Report(id.into(), convert_report(report)),
            Message::Write(id, items) => Self::Write(id.into(), items, PurgeCount::default()),
            Message::Written(id, keys, incarnations) => Self::Written(id.into(), keys, incarnations),
        }
    }
}
