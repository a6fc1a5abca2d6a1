//! Predicates on messages in flight.

use rpstar_protocol::rp::{Answer, Item, Level, Limits, Message, PathNode, Query, Reply, Request, RouteDirection};
use rpstar_protocol::{Outcome, Size};

fn request(message: &Message) -> Option<&Request> {
    if let Message::Request(request) = message { Some(request) } else { None }
}

fn reply(message: &Message) -> Option<&Reply> {
    if let Message::Reply(reply) = message { Some(reply) } else { None }
}

/// A request that did not go straight to its bucket.
pub fn is_addressing_error(message: &Message) -> bool {
    request(message).is_some_and(|request| request.hops > 0 || request.direction == RouteDirection::Multicast)
}

/// A request that a server has forwarded.
pub fn is_redirect(message: &Message) -> bool {
    request(message).is_some_and(|request| request.hops > 0)
}

/// A range query.
pub fn is_scan(message: &Message) -> bool {
    request(message).is_some_and(|request| matches!(request.query, Query::Scan(..)))
}

/// A request for one key, or a batch of them.
pub fn is_single_key(message: &Message) -> bool {
    request(message).is_some() && !is_scan(message)
}

/// A request that a bucket has passed to its right sibling.
pub fn is_sibling_hop(message: &Message) -> bool {
    let from_bucket = |request: &Request| request.path.last().is_some_and(|last| last.level == Level::BUCKET);
    request(message).is_some_and(|request| request.direction == RouteDirection::Down && from_bucket(request))
}

/// A request that met an index node before any other.
pub fn started_at_index(message: &Message) -> bool {
    let from_index = |request: &Request| request.path.last().is_some_and(|last| last.level > Level::BUCKET);
    request(message).is_some_and(|request| request.hops == 1 && from_index(request))
}

/// An abort.
pub fn is_abort(message: &Message) -> bool {
    matches!(message, Message::Abort(_))
}

/// A request for more than the first window.
pub fn is_later_pull(message: &Message) -> bool {
    matches!(message, Message::Pull(_, 1..) | Message::PullMerge(_, 1..))
}

/// A truncated page.
pub fn is_truncated_page(message: &Message) -> bool {
    reply(message).is_some_and(|reply| matches!(&reply.answer, Answer::Page(page) if page.more_through.is_some()))
}

/// A reply that ends a write with `outcome`.
pub fn has_write_outcome(message: &Message, outcome: &Outcome) -> bool {
    reply(message).is_some_and(|reply| match &reply.answer {
        Answer::Written(actual, _) => actual == outcome,
        Answer::Batch(batch) => batch.outcomes.iter().any(|(_, actual)| actual == outcome),
        _ => false,
    })
}

/// Whether items with these numbers of bytes exceed `limit`. A single item never does.
fn exceeds_size(byte_counts: impl Iterator<Item = usize>, limit: Size) -> bool {
    let (item_count, total_bytes) = byte_counts.fold((0, 0), |(count, total), bytes| (count + 1, total + bytes));
    item_count > 1 && (item_count > limit.items || total_bytes > limit.bytes)
}

/// A message that violates [`PagesBounded`](crate::Property::PagesBounded).
pub fn exceeds_limits(message: &Message, limits: &Limits) -> bool {
    let is_too_long = |path: &[PathNode]| path.iter().map(|it| 1 + it.entries.len()).sum::<usize>() > limits.iams;
    match message {
        Message::Request(Request { path, .. }) | Message::Reply(Reply { path, .. }) if is_too_long(path) => true,
        Message::Reply(Reply { answer: Answer::Page(page), .. }) => {
            exceeds_size(page.records.pairs().map(|(key, value)| key.len() + value.len()), limits.page)
        }
        Message::Reply(Reply { answer: Answer::Batch(batch), .. }) => {
            let byte_counts = batch.values.iter().map(|(_, value)| value.as_ref().map_or(0, |it| it.bytes().len()));
            exceeds_size(byte_counts, limits.page)
        }
        Message::Chunk(chunk) => {
            let count_bytes = |item: &Item| match item {
                Item::Record((key, value)) => key.bytes().len() + value.bytes().len(),
                _ => 0,
            };
            exceeds_size(chunk.items.iter().map(count_bytes), limits.chunk)
                || chunk.window_end - chunk.offset > limits.window.saturating_mul(limits.chunk.items)
        }
        _ => false,
    }
}

/// A request that goes from server to server.
pub fn is_seek(message: &Message) -> bool {
    request(message).is_some_and(|request| matches!(request.direction, RouteDirection::Seek(_)))
}
