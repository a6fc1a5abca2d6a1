//! Predicates on messages in flight.

use rpstar_protocol::moulinette::{CensusQuery, Item, Message};
use rpstar_protocol::{Bound, Size};

/// An order, or a part of carrying one out.
pub fn moves_copies(message: &Message) -> bool {
    matches!(message, Message::Order(..) | Message::Offer(..) | Message::Probe(..))
}

/// A CL's confirmation that it holds an entry.
pub fn is_vouch(message: &Message) -> bool {
    matches!(message, Message::Vouch(..))
}

/// A census of more than the first page.
pub fn is_later_census(message: &Message) -> bool {
    matches!(message, Message::Ask(_, CensusQuery::List(Bound::Key(_), _), _))
}

/// A census of only the shards that have changed.
pub fn is_narrowed_census(message: &Message) -> bool {
    matches!(message, Message::Ask(_, CensusQuery::List(_, Some(_)), _))
}

/// A report that violates [`PagesBounded`](crate::Property::PagesBounded). Its last entry may exceed the bytes.
pub fn exceeds_limit(message: &Message, limit: Size) -> bool {
    let (Message::Report(_, report) | Message::Supply(report, _)) = message else { return false };
    let items = report.page.decode().items;
    let count_bytes = |(key, entry): &Item| key.bytes().len() + entry.value().map_or(0, |value| value.bytes().len());
    items.len() > limit.items || items.iter().rev().skip(1).map(count_bytes).sum::<usize>() >= limit.bytes
}

/// An answer to a client that holds a stub.
pub fn reports_stub(message: &Message) -> bool {
    matches!(message, Message::Report(_, report) if report.page.decode().items.iter().any(|(_, entry)| !entry.is_copy()))
}
