//! Formats RP\*'s messages and states, with the slides' terms.

use crate::names::join_strings;
use rpstar_protocol::rp::{
    Access, Answer, BatchAnswer, BatchQuery, Content, Iam, Image, Item, Level, Message, Node, Outbox, PathNode, Query,
    Reply, Request, RouteDirection, Row, State, Store, Timer, Variant,
};
use rpstar_protocol::{RangeVersion, Record, RequestId, Write};

const KINDS: [&str; 25] = [
    "get",
    "ticket request",
    "write",
    "scan",
    "get reply",
    "ticket",
    "write reply",
    "page",
    "offer",
    "in use",
    "pull",
    "chunk",
    "abort",
    "installed",
    "batch",
    "batch reply",
    "invite",
    "merge offer",
    "merge pull",
    "search timer",
    "offer timer",
    "pull timer",
    "retry timer",
    "quiet timer",
    "ticket timer",
];
const INDEX_KINDS: [&str; 3] = ["register", "registered", "register timer"];

pub(super) fn list_input_kinds(variant: Variant) -> Vec<&'static str> {
    KINDS.into_iter().chain(INDEX_KINDS.into_iter().filter(|_| variant == Variant::S)).collect()
}

pub(super) fn get_message_kind(message: &Message) -> &'static str {
    match message {
        Message::Request(request) => match request.query {
            Query::Get(_) => "get",
            Query::Ticket(_) => "ticket request",
            Query::Write(..) => "write",
            Query::Scan(..) => "scan",
            Query::Batch(_) => "batch",
        },
        Message::Reply(reply) => match reply.answer {
            Answer::Read(_) => "get reply",
            Answer::Ticket(_) => "ticket",
            Answer::Written(..) => "write reply",
            Answer::Page(_) => "page",
            Answer::Batch(_) => "batch reply",
        },
        Message::Offer(_) => "offer",
        Message::InUse => "in use",
        Message::Pull(..) => "pull",
        Message::Chunk(_) => "chunk",
        Message::Abort(_) => "abort",
        Message::Installed(_) => "installed",
        Message::Register(_) | Message::RegisterChecked(_) => "register",
        Message::Registered | Message::Listed(_) => "registered",
        Message::Invite => "invite",
        Message::OfferMerge(_) => "merge offer",
        Message::PullMerge(..) => "merge pull",
        Message::Leave => "leave",
    }
}

pub(super) fn get_timer_kind(timer: Timer) -> &'static str {
    match timer {
        Timer::Offer => "offer timer",
        Timer::Pull => "pull timer",
        Timer::Register => "register timer",
        Timer::Retry(_) => "retry timer",
        Timer::Quiet(_) => "quiet timer",
        Timer::Ticket => "ticket timer",
        Timer::Search => "search timer",
    }
}

pub(super) fn get_role(node: Option<&Node>) -> &'static str {
    match node.map(|node| &node.content) {
        None => "spare",
        Some(Content::Bucket(_)) => "bucket",
        Some(Content::Index(_)) => "index node",
    }
}

fn format_records(records: impl IntoIterator<Item = Record>) -> String {
    format!("{{{}}}", join_strings(records.into_iter().map(|(key, value)| format!("{key}={value}")), " "))
}

fn format_entries<'a>(entries: impl IntoIterator<Item = &'a Iam>) -> String {
    format!(
        "[{}]",
        join_strings(entries.into_iter().map(|entry| format!("{} {}", entry.address, entry.range.high)), " │ ")
    )
}

pub(super) fn format_items(items: &[Item]) -> String {
    let header = items.iter().find_map(|item| if let Item::Header(header) = item { Some(header) } else { None });
    let index_entries: Vec<_> =
        items.iter().filter_map(|item| if let Item::Entry(it) = item { Some(it) } else { None }).collect();
    let records: Vec<_> =
        items.iter().filter_map(|item| if let Item::Record(it) = item { Some(it.clone()) } else { None }).collect();
    let has_callers = items.iter().any(|item| matches!(item, Item::Caller(_) | Item::Floor(_)));
    let parts = [
        header.map(|header| header.range.to_string()),
        (!records.is_empty()).then(|| format_records(records)),
        (!index_entries.is_empty()).then(|| format_entries(index_entries)),
        has_callers.then(|| "+ callers".to_owned()),
    ];
    join_strings(parts.into_iter().flatten(), " ")
}

fn format_batch_query(BatchQuery { key, access, .. }: &BatchQuery) -> String {
    match access {
        Access::Get => format!("get {key}"),
        Access::Ticket => format!("ticket for {key}?"),
        Access::Write(kind, _) => Write { key: key.clone(), kind: kind.clone() }.to_string(),
    }
}

fn format_batch_answer(id: RequestId, BatchAnswer { outcomes, ticketed, .. }: &BatchAnswer) -> String {
    let outcomes = outcomes.iter().map(|(index, outcome)| (index, outcome.to_string()));
    let answers = outcomes.chain(ticketed.iter().map(|index| (index, "ticket".to_owned())));
    let answers = answers.map(|(index, text)| format!("{}: {text}", id.offset_by(index.0.into()).sequence.0 + 1));
    format!("batch [{}]", join_strings(answers, ", "))
}

fn format_iam(Iam { address, range, version }: &Iam) -> String {
    match *version {
        RangeVersion::INITIAL => format!("{address} {range}"),
        _ => format!("{address} {range} of version {}", version.0),
    }
}

fn format_request(Request { query, direction, hops, .. }: &Request) -> String {
    let text = match query {
        Query::Get(key) => format!("get {key}"),
        Query::Ticket(key) => format!("ticket for {key}?"),
        Query::Write(write, _) => write.to_string(),
        Query::Scan(range, _) => format!("scan {range}"),
        Query::Batch(queries) => format!("batch [{}]", join_strings(queries.iter().map(format_batch_query), ", ")),
    };
    match (direction, hops) {
        (RouteDirection::Multicast, 0) => format!("{text} (multicast)"),
        (RouteDirection::Multicast, _) => format!("{text} (redirected by multicast)"),
        (RouteDirection::Seek(_), _) => format!("{text} (seeking, hop {hops})"),
        (_, 0) => text,
        (RouteDirection::Up, _) => format!("{text} (climbing, hop {hops})"),
        (RouteDirection::Down, _) => format!("{text} (descending, hop {hops})"),
    }
}

fn format_reply(variant: Variant, Reply { id, answer, path }: &Reply) -> String {
    let text = match answer {
        Answer::Read(outcome) | Answer::Written(outcome, _) => outcome.to_string(),
        Answer::Ticket(clock) => format!("ticket {}", clock.0),
        Answer::Batch(batch) => format_batch_answer(*id, batch),
        Answer::Page(page) => {
            let more = if page.more_through.is_some() { ", with more to come" } else { "" };
            format!("page {} {}{more}", page.covered, format_records(page.records.to_vec()))
        }
    };
    let format_path_node = |PathNode { level, node, entries: index_entries }: &PathNode| match *level {
        Level::BUCKET => format!("IAM {}", format_iam(node)),
        _ => format!("index node {} {}", node.address, format_entries(index_entries)),
    };
    let path = path.iter().filter(|_| variant != Variant::N).map(format_path_node);
    join_strings([format!("reply to request {}: {text}", id.sequence.0 + 1)].into_iter().chain(path), "; ")
}

pub(super) fn format_message(variant: Variant, message: &Message) -> String {
    match message {
        Message::Request(it) => format_request(it),
        Message::Reply(it) => format_reply(variant, it),
        Message::Offer(attempt) => format!("offer of split {}", attempt.0 + 1),
        Message::InUse => "already in use".to_owned(),
        Message::Pull(attempt, 0) => format!("pull split {}", attempt.0 + 1),
        Message::Pull(attempt, offset) => format!("pull split {} after item {offset}", attempt.0 + 1),
        Message::Chunk(chunk) if chunk.items.len() == chunk.total => {
            format!("hand-over {}", format_items(&chunk.items))
        }
        Message::Chunk(chunk) => {
            format!("chunk at item {} of {}: {}", chunk.offset + 1, chunk.total, format_items(&chunk.items))
        }
        Message::Abort(attempt) => format!("abort split {}", attempt.0 + 1),
        Message::Installed(attempt) => format!("split {} installed", attempt.0 + 1),
        Message::Register(registration) => format!("register {}", format_iam(&registration.node)),
        Message::RegisterChecked(checked) => format!("register {}", format_iam(&checked.registration.node)),
        Message::Registered | Message::Listed(_) => "registered".to_owned(),
        Message::Invite => "invitation to merge".to_owned(),
        Message::OfferMerge(offer) => format!("offer of merge {}, above {}", offer.attempt.0 + 1, offer.low),
        Message::PullMerge(attempt, 0) => format!("pull merge {}", attempt.0 + 1),
        Message::PullMerge(attempt, offset) => format!("pull merge {} after item {offset}", attempt.0 + 1),
        Message::Leave => "leave the file".to_owned(),
    }
}

fn format_content(node: &Node) -> String {
    match &node.content {
        Content::Bucket(bucket) => format_records(bucket.records().iter()),
        Content::Index(index_entries) => format_entries(&Vec::from_iter(index_entries.entries())),
    }
}

/// A node's range, and its records or entries.
pub fn format_node(node: &Node) -> String {
    format!("{} {}", node.header.range, format_content(node))
}

pub(super) fn format_store(store: &Store) -> String {
    let format_outbox = |outbox: &Outbox| format!("handing {} to server {}", format_items(&outbox.items), outbox.to);
    let text = match &store.state {
        State::Free => "free".to_owned(),
        State::Reserved(id) => format!("reserved for split {} of server {}", id.attempt.0 + 1, id.source),
        State::Vacating(outbox) => format_outbox(outbox),
        State::Active(node) => {
            let parts = [
                Some(format_node(node)),
                node.outbox.as_ref().map(format_outbox),
                node.absorbing.map(|id| format!("reserved to absorb server {}", id.source)),
                node.registering.then(|| "not yet registered".to_owned()),
            ];
            join_strings(parts.into_iter().flatten(), ", ")
        }
    };
    text + if store.is_leaving { ", leaving" } else { "" }
}

/// An image as slide 20 writes it. Its upper levels follow after semicolons.
pub fn format_image(image: &Image) -> String {
    let format_row =
        |Row { high, address }: &Row| format!("{} {high}", address.map_or("*".to_owned(), |it| it.to_string()));
    join_strings(image.tables().iter().map(|table| join_strings(table.iter().map(format_row), " │ ")), "; ")
}
