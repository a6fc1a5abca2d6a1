//! Explains the violations of the Moulinette's own properties.

use super::format;
use crate::family::ViolationContext;
use crate::names::join_strings;
use rpstar_properties::moulinette::{CopyEvent, Procedures, Table};
use rpstar_properties::{Event, Property};
use rpstar_protocol::Key;
use rpstar_protocol::moulinette::{Counter, Moulinette, Phase, Server, Store};

/// An explanation lists the state of at most this many CLs.
const MAX_LISTED_SERVERS: usize = 8;

fn enumerate_stores<'a>(servers: &[Option<&'a Server>]) -> impl Iterator<Item = (usize, &'a Store)> {
    servers.iter().enumerate().filter_map(|(id, server)| Some((id, (*server)?.store())))
}

/// What each CL that knows `key` stores for it.
pub fn format_key_state(servers: &[Option<&Server>], key: &Key) -> String {
    let holders = enumerate_stores(servers).filter_map(|(id, store)| {
        Some(format!("CL {id} has {}", format::format_stored_entry(store, key, store.entries().get(key)?)))
    });
    match Vec::from_iter(holders.take(MAX_LISTED_SERVERS + 1)) {
        holders if holders.is_empty() => format!("no CL has {key}"),
        holders if holders.len() > MAX_LISTED_SERVERS => format!("{}, …", holders[..MAX_LISTED_SERVERS].join(", ")),
        holders if holders.len() == servers.len() => holders.join(", "),
        holders => format!("{}, and no other CL has {key}", holders.join(", ")),
    }
}

fn list_copy_events<'a>(
    context: &ViolationContext<'a, Moulinette>,
) -> impl DoubleEndedIterator<Item = (u64, &'a CopyEvent)> + use<'a> {
    context
        .events
        .iter()
        .filter_map(|(step, event)| if let Event::Moulinette(it) = event { Some((*step, it)) } else { None })
}

pub fn explain_violation(context: &ViolationContext<Moulinette>) -> Option<String> {
    match context.property {
        Property::CopiesKept | Property::EntrySurvives => explain_deletion(context),
        Property::StatusTruthful => {
            let can_lose = Table::new(context.config, context.list_stores()).evaluate_status().can_lose;
            let state = format_key_state(context.servers, context.key?);
            let time = context.format_time();
            let disks = if can_lose == 1 { "disk" } else { "disks" };
            Some(format!(
                "{time} `status` says that every key is served and {can_lose} {disks} can be lost, but {state}"
            ))
        }
        Property::CommandsTruthful => {
            let stores = Vec::from_iter(context.list_stores());
            let time = context.format_time();
            let procedures = Procedures::new(context.config, &stores);
            Some(match (procedures.find_premature_removal(), procedures.find_wrong_refusal()) {
                (Some(id), _) => format!("{time} `remove-node` says that CL {id} has retired"),
                (None, Some(id)) => format!("{time} `remove-node` miscounts the CLs that would remain without CL {id}"),
                _ if procedures.is_status_accurate() => format!("{time} `recover` says that it is done"),
                _ => format!("{time} `status` miscounts the disks that can be lost"),
            })
        }
        Property::CopiesBounded => {
            let table = Table::new(context.config, context.list_stores());
            let key = table.keys().max_by_key(|key| table.count_copies(key))?;
            let state = format_key_state(context.servers, key);
            Some(format!("{} {key} has {} copies: {state}", context.format_time(), table.count_copies(key)))
        }
        Property::OneLeaderPerTerm => explain_second_leader(context),
        Property::LeaderElected => Some(format!("no CL leads, and none is elected {}", context.format_time())),
        Property::CopiesConverge => explain_divergence(context),
        Property::LoadsEven => {
            let loads = || enumerate_stores(context.servers).map(|(id, store)| (store.load(), id));
            let [(min, lightest), (max, heaviest)] = [loads().min()?, loads().max()?];
            (max > min + 1)
                .then(|| format!("the loads never even out: CL {heaviest} has {max}, and CL {lightest} has {min}"))
        }
        Property::ReplacementServes => {
            let (id, _) = enumerate_stores(context.servers).find(|(_, store)| store.is_catching_up())?;
            Some(format!("CL {id} never finishes catching up"))
        }
        Property::MembershipSettles => {
            let unfinished = enumerate_stores(context.servers).find_map(|(id, store)| match store.phase() {
                Phase::Joining => Some(format!("CL {id} never finishes joining")),
                Phase::Leaving => Some(format!("CL {id} never finishes leaving")),
                _ => None,
            });
            Some(unfinished.unwrap_or_else(|| "a CL that the operator removes never begins to leave".into()))
        }
        Property::RecoveryEnds => {
            let problems = Table::new(context.config, context.list_stores()).evaluate_status().problems;
            Some(problems.first().map_or("`recover` never ends".into(), |it| format!("`status` keeps saying: {it}")))
        }
        Property::TombstonesCollected => {
            let key = context.list_stores().find_map(|store| store.tombstones().keys().next())?;
            Some(format!("{key} is never collected: {}", format_key_state(context.servers, key)))
        }
        Property::DeletesAreFinal => {
            let key = context.key?;
            let state = format_key_state(context.servers, key);
            Some(format!("a tombstone of {key} was purged, but {} {state}", context.format_time()))
        }
        Property::LossIsLoud => {
            let key = context.key?;
            let state = format_key_state(context.servers, key);
            Some(match enumerate_stores(context.servers).find(|(_, store)| store.lost_keys().contains(key)) {
                Some((id, _)) => format!("CL {id} has declared {key} lost, but {state}"),
                None => format!("a quorum would miss the last acknowledged write of {key}: {state}"),
            })
        }
        _ => None,
    }
}

fn explain_deletion(context: &ViolationContext<Moulinette>) -> Option<String> {
    let key = context.key?;
    let (step, server) = list_copy_events(context).rev().find_map(|(step, event)| match event {
        CopyEvent::Dropped(server, dropped, _) if dropped == key => Some((step, server)),
        _ => None,
    })?;
    let state = format_key_state(context.servers, key);
    let redundancy = context.config.redundancy;
    Some(format!("CL {server} deleted its copy of {key} at step {step}; now {state}, with R = {redundancy}"))
}

fn explain_second_leader(context: &ViolationContext<Moulinette>) -> Option<String> {
    let appointments = Vec::from_iter(list_copy_events(context).filter_map(|(step, event)| match event {
        CopyEvent::Appointed { term, leader, .. } => Some((step, term, leader)),
        _ => None,
    }));
    let (_, last_term, _) = appointments.last()?;
    let in_term = appointments.iter().filter(|(_, term, _)| term == last_term);
    let leaders = join_strings(in_term.map(|(step, _, leader)| format!("CL {leader} at step {step}")), ", and ");
    Some(format!("in one term, CL {} appointed {leaders}", last_term.0))
}

fn explain_divergence(context: &ViolationContext<Moulinette>) -> Option<String> {
    let expected = context.config.redundancy.min(context.list_stores().count());
    let has_diverged = |key: &&Key| {
        let copies = Vec::from_iter(context.list_stores().filter_map(|store| store.copy(key)));
        copies
            .iter()
            .any(|it| copies.len() != expected || it.counter != Counter::ONE || it.version != copies[0].version)
    };
    let key = context.list_stores().flat_map(|store| store.entries().keys()).find(has_diverged)?;
    let state = format_key_state(context.servers, key);
    Some(format!("{key} never converges to {expected} equal copies: {} {state}", context.format_time()))
}
