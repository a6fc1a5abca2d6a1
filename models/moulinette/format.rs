//! Formats the Moulinette's messages and states, with its source's terms.

use crate::names::join_strings;
use rpstar_checker::{Picture, Tile};
use rpstar_protocol::moulinette::{
    Answer, CensusQuery, Command, Content, Correction, Counter, Entry, Epoch, Incarnations, Item, Message, Nonce,
    Order, Page, Pass, Phase, Report, Server, Span, Store, Timer, Version, View,
};
use rpstar_protocol::{Bound, Departure, Key, ServerId};

pub(super) const KINDS: [&str; 35] = [
    "elect",
    "volunteer",
    "appoint",
    "census",
    "census answer",
    "spread order",
    "shed order",
    "correction",
    "offer",
    "taken",
    "probe",
    "vouch",
    "announce",
    "announced",
    "catch-up",
    "supply",
    "read",
    "report",
    "write",
    "written",
    "refused",
    "gossip",
    "hand-over",
    "inspect",
    "inspected",
    "election timer",
    "census timer",
    "pause timer",
    "release timer",
    "catch-up timer",
    "retry timer",
    "grace timer",
    "hand-over timer",
    "scrub timer",
    "retention timer",
];

pub(super) fn get_message_kind(message: &Message) -> &'static str {
    match message {
        Message::Elect(_) => "elect",
        Message::Volunteer(..) => "volunteer",
        Message::Appoint(..) => "appoint",
        Message::Ask(..) => "census",
        Message::Answer(..) => "census answer",
        Message::Order(_, Order::Spread(_)) => "spread order",
        Message::Order(_, Order::Shed(..)) => "shed order",
        Message::Order(_, Order::Correct(_)) => "correction",
        Message::Offer(..) => "offer",
        Message::Taken(..) => "taken",
        Message::Probe(..) => "probe",
        Message::Vouch(..) => "vouch",
        Message::Announce(..) => "announce",
        Message::Announced(..) => "announced",
        Message::CatchUp(..) => "catch-up",
        Message::Supply(..) => "supply",
        Message::Read(..) => "read",
        Message::Report(..) => "report",
        Message::Write(..) => "write",
        Message::Written(..) => "written",
        Message::Refused(..) => "refused",
        Message::Gossip(_) => "gossip",
        Message::HandOver(..) => "hand-over",
        Message::Inspect(..) => "inspect",
        Message::Inspected { .. } => "inspected",
        Message::Command(_) => "command",
    }
}

pub(super) fn get_timer_kind(timer: Timer) -> &'static str {
    match timer {
        Timer::Election => "election timer",
        Timer::Census => "census timer",
        Timer::Pause | Timer::NextPage => "pause timer",
        Timer::Release => "release timer",
        Timer::CatchUp => "catch-up timer",
        Timer::Retry(_) | Timer::PageRetry(_) => "retry timer",
        Timer::Grace(_) => "grace timer",
        Timer::HandOver => "hand-over timer",
        Timer::Scrub => "scrub timer",
        Timer::Retention => "retention timer",
    }
}

/// Such as "#2", or "#2.1" after a restart.
fn format_nonce(Nonce { incarnation, boot, count }: &Nonce) -> String {
    let suffixes = [(boot.saturating_sub(1), "."), (incarnation.0, "/")].into_iter().filter(|(number, _)| *number > 0);
    format!("#{}{}", count + 1, join_strings(suffixes.map(|(number, mark)| format!("{mark}{number}")), ""))
}

/// A scenario's own copies have version 1, which is omitted.
fn format_version(version @ Version { number, writer }: &Version) -> String {
    match (number, writer) {
        (1, None) => String::new(),
        (_, None) => format!(" v{number}"),
        _ if version.is_recovery() => format!(" v{number}, as lost"),
        (_, Some(writer)) => format!(" v{number}.{}", writer.caller.0),
    }
}

fn format_counter(counter: Counter) -> String {
    if counter == Counter::ONE { String::new() } else { format!(" ×{}", counter.0) }
}

fn format_entry(key: &Key, Entry { version: it, content }: &Entry) -> String {
    match content {
        Content::Stub => format!("stub of {key}{}", format_version(it)),
        Content::Omitted => format!("a value of {key}{}", format_version(it)),
        Content::Tombstone => format!("{key} revoked{}", format_version(it)),
        Content::Value(_) if format_version(it).is_empty() => key.to_string(),
        Content::Value(value) => format!("{key}={value}{}", format_version(it)),
    }
}

fn format_set(members: impl IntoIterator<Item = String>) -> String {
    format!("{{{}}}", join_strings(members, ", "))
}

fn format_items(items: &[Item]) -> String {
    format_set(items.iter().map(|(key, it)| format_entry(key, it)))
}

fn format_copies(copies: &[(Key, Version)]) -> String {
    format_set(copies.iter().map(|(key, it)| format!("{key}{}", format_version(it))))
}

fn format_keys(keys: &[Key]) -> String {
    format_set(keys.iter().map(Key::to_string))
}

fn format_continuation<T>(page: &Page<T>) -> &'static str {
    if page.through == Bound::Top { "" } else { " so far" }
}

fn format_replacements(incarnations: &Incarnations) -> String {
    join_strings(incarnations.servers().map(|server| format!("; CL {server} was replaced")), "")
}

/// Only what has changed since the table was created.
fn format_epoch(Epoch { membership, purge_count, .. }: &Epoch) -> String {
    let added_ids = (0..membership.id_count).map(ServerId).filter(|&id| membership.is_added(id));
    let departures = membership.departures.iter().map(|(id, departure)| match departure {
        Departure::Leaving => format!("; CL {id} is leaving"),
        Departure::Retired => format!("; CL {id} has retired"),
    });
    let purge = (purge_count.0 > 0).then(|| format!("; purge {} has begun", purge_count.0));
    added_ids.map(|id| format!("; CL {id} was added")).chain(departures).chain(purge).collect()
}

fn format_view(view: &View) -> String {
    format_replacements(&view.incarnations) + &format_epoch(&view.epoch)
}

fn format_report(Report { page, view, .. }: &Report) -> String {
    let page = &page.decode();
    format!("I know {}{}{}", format_items(&page.items), format_continuation(page), format_view(view))
}

fn format_answer(Answer { load, doubled, digests, listing, .. }: &Answer) -> String {
    let listed = listing
        .items
        .iter()
        .map(|(key, it)| format!("{key}{}{}", format_version(&it.version), format_counter(it.counter)));
    match (listing.items.len(), doubled) {
        (1.., _) => format!("I hold {}{}", format_set(listed), format_continuation(listing)),
        _ if listing.through != Bound::Top => "nothing so far".to_owned(),
        (_, 1..) => format!("{doubled} doubled"),
        _ if *digests != Default::default() => "my digests".to_owned(),
        _ => format!("load {load}"),
    }
}

fn format_order(order: &Order) -> String {
    let format_correction = |(key, _, correction): &(Key, Version, Correction)| match correction {
        Correction::Release => format!("give up {key}"),
        Correction::SetCounter(counter) => format!("set the counter of {key} to {}", counter.0),
        Correction::AddOne => format!("add a copy of {key}"),
        Correction::RemoveOne => format!("delete a copy of {key}"),
    };
    match order {
        Order::Spread(to) => {
            format!("offer your doubles to {}", join_strings(to.iter().map(|it| format!("CL {it}")), ", then "))
        }
        Order::Shed(to, amount) => format!("move {amount} to CL {to}"),
        Order::Correct(corrections) => join_strings(corrections.iter().map(format_correction), "; "),
    }
}

fn format_pass(pass: Pass) -> &'static str {
    match pass {
        Pass::Watch => "lacks",
        Pass::Confirm => "still lacks",
    }
}

pub(super) fn format_message(message: &Message) -> String {
    match message {
        Message::Elect(term) => format!("election {}: will you lead?", format_nonce(term)),
        Message::Volunteer(term, _) => format!("election {}: I will", format_nonce(term)),
        Message::Appoint(term, _) => format!("election {}: you lead", format_nonce(term)),
        Message::Ask(number, question, _) => {
            let text = match question {
                CensusQuery::Load => "your load".to_owned(),
                CensusQuery::Doubled => "how many doubles".to_owned(),
                CensusQuery::Digests => "your digests".to_owned(),
                CensusQuery::List(Bound::Key(after), _) => format!("your entries after {after}"),
                CensusQuery::List(_, Some(_)) => "your entries in the changed shards".to_owned(),
                CensusQuery::List(..) => "your entries".to_owned(),
                CensusQuery::Tombstones(_) => "your tombstones".to_owned(),
                CensusQuery::Mark(page) => format!("will you store the tombstones {}", format_copies(&page.items)),
                CensusQuery::Purge(page) => format!("will you purge {}", format_copies(&page.items)),
            };
            format!("census {}: {text}?", format_nonce(number))
        }
        Message::Answer(number, it) => format!("census {}: {}", format_nonce(number), format_answer(it)),
        Message::Order(_, it) => format_order(it),
        Message::Offer(number, _, offered, _) => format!("offer {}: {}", format_nonce(number), format_items(offered)),
        Message::Taken(number, _, taken) => format!("offer {}: I took {}", format_nonce(number), format_copies(taken)),
        Message::Probe(number, probed) => {
            format!("release {}: who holds {}?", format_nonce(number), format_copies(probed))
        }
        Message::Vouch(number, vouched, view) => {
            format!("release {}: I vouch for {}{}", format_nonce(number), format_keys(vouched), format_view(view))
        }
        Message::Announce(it, incarnation) => {
            format!("announce {}: log incarnation {}", format_nonce(it), incarnation.0)
        }
        Message::Announced(it, view, _) => format!("announced {}{}", format_nonce(it), format_view(view)),
        Message::CatchUp(_, range) => format!("I was replaced: text is in {range}?"),
        Message::Supply(it, _) | Message::Report(_, it) => format_report(it),
        Message::Read(_, Span::Key(key), ..) => format!("read {key}"),
        Message::Read(_, Span::Keys(keys), ..) => format!("read {}", format_keys(keys)),
        Message::Read(_, Span::Range(range), ..) => format!("read {range}"),
        Message::Write(_, written, _) => format!("write {}", format_items(written)),
        Message::Written(_, written, incarnations) => {
            format!("written {}{}", format_keys(written), format_replacements(incarnations))
        }
        Message::Refused(_, epoch) => format!("refused{}", format_epoch(epoch)),
        Message::Gossip(epoch) => format!("your epoch is behind{}", format_epoch(epoch)),
        Message::HandOver(number, copies, _) => {
            format!("release {}: I am leaving; who holds {}?", format_nonce(number), format_copies(copies))
        }
        Message::Inspect(number, pass, stubs) => {
            format!("scrub {}: who {} {}?", format_nonce(number), format_pass(*pass), format_copies(stubs))
        }
        Message::Inspected { nonce, pass, missing, .. } => {
            format!("scrub {}: this CL {} {}", format_nonce(nonce), format_pass(*pass), format_keys(missing))
        }
        Message::Command(Command::Leave) => "leave".to_owned(),
        Message::Command(Command::AcceptLoss(_)) => "I accept the loss of your disk".to_owned(),
        Message::Command(Command::Clear(keys)) => format!("clear the lost keys {}", format_keys(keys)),
    }
}

/// An answer carries no trace of its query, so an empty one needs the leader's census to be read correctly.
pub(super) fn format_census_answer(leader: &Server, message: &Message) -> Option<String> {
    let Message::Answer(nonce, answer) = message else { return None };
    let text = match leader.get_census_query(*nonce) {
        Some(CensusQuery::Doubled) => format!("{} doubled", answer.doubled),
        Some(CensusQuery::Digests) => "my digests".to_owned(),
        Some(CensusQuery::Mark(_)) => format!("stored{}", format_replacements(&answer.incarnations)),
        Some(CensusQuery::Purge(_)) => "purged".to_owned(),
        Some(CensusQuery::List(..) | CensusQuery::Tombstones(_))
            if answer.listing.items.is_empty() && answer.listing.through == Bound::Top =>
        {
            "no entries to list".to_owned()
        }
        Some(CensusQuery::Load | CensusQuery::List(..) | CensusQuery::Tombstones(_)) => return None,
        None => format!("late answer ({})", format_answer(answer)),
    };
    Some(format!("census {}: {text}", format_nonce(nonce)))
}

pub(super) fn format_stored_entry(store: &Store, key: &Key, entry: &Entry) -> String {
    let counter = store.copy(key).map(|copy| format_counter(copy.counter)).unwrap_or_default();
    format_entry(key, entry) + &counter + if store.lost_keys().contains(key) { " (lost)" } else { "" }
}

fn format_entries(store: &Store) -> Vec<String> {
    store.entries().iter().map(|(key, entry)| format_stored_entry(store, key, entry)).collect()
}

fn format_roles(server: &Server) -> String {
    let role = match server.store().phase() {
        Phase::Serving if server.is_leader() => ", leads",
        Phase::Serving => "",
        Phase::CatchingUp => ", catching up",
        Phase::Joining => ", joining",
        Phase::Leaving => ", leaving",
        Phase::Retired => ", retired",
    };
    role.to_owned()
}

pub(super) fn format_server(server: &Server) -> String {
    format_set(format_entries(server.store())) + &format_roles(server)
}

/// Draws a tile for each CL.
pub(super) fn draw_table(servers: &[Option<&Server>]) -> Picture {
    let draw_tile = |(id, server): (usize, &Option<&Server>)| Tile {
        title: format!("CL {id}{}", server.map_or(", gone".to_owned(), format_roles)),
        lines: server.map_or_else(Vec::new, |server| format_entries(server.store())),
        columns: id..id + 1,
        is_ghost: server.is_none(),
        ..Tile::default()
    };
    Picture { tiles: servers.iter().enumerate().map(draw_tile).collect(), axis: Vec::new() }
}
