//! Derives history events from a machine's step.

use crate::catalogue::Property;
use crate::history::Event;
use rpstar_protocol::rp::{Change, Config, Iam, Image, Item, Message, Row, Rp, Variant};
use rpstar_protocol::{Bound, Effect, Input, Range, RangeVersion, ServerId};
use std::collections::{BTreeMap, BTreeSet};

/// The events of the step in which server `id` took `input`.
pub fn derive_server_events(
    config: &Config,
    id: ServerId,
    input: Option<&Input<Rp>>,
    effects: &[Effect<Rp>],
) -> Vec<Event> {
    let event = |effect: &Effect<Rp>| match (effect, input) {
        (Effect::Persist(Change::Write(..)), Some(Input::Message(_, Message::Request(request)))) => {
            Some(Event::Executed(request.id))
        }
        (Effect::Persist(Change::BatchWrite(index, ..)), Some(Input::Message(_, Message::Request(request)))) => {
            Some(Event::Executed(request.id.offset_by(index.0.into())))
        }
        (Effect::Persist(Change::Install(_, items) | Change::Absorb(_, items, _)), _) => match items.first() {
            Some(Item::Header(header)) => Some(Event::NodeCreated(Iam::new(id, header.range.clone()))),
            _ => None,
        },
        _ => derive_routing_event(config, effect),
    };
    effects.iter().filter_map(event).collect()
}

/// The events of a client's step, other than those that its user sees and those of its image.
pub fn derive_client_events(config: &Config, effects: &[Effect<Rp>]) -> Vec<Event> {
    effects.iter().filter_map(|effect| derive_routing_event(config, effect)).collect()
}

/// The events of an image's change, over one step or many.
pub fn derive_image_events(before: &Image, after: &Image) -> Vec<Event> {
    if before == after {
        return Vec::new();
    }
    let tables = after.tables();
    let [old_levels, new_levels] = [before, after].map(Image::list_levels);
    let lowers_version = old_levels.iter().zip(&new_levels).any(|(old, new)| lowers_version(old, new));
    let old = BTreeSet::from_iter(list_entries(before, old_levels));
    let new = list_entries(after, new_levels);
    let regresses =
        widens_initial_range(&old, &new) || lowers_version || !tables.iter().all(|table| is_well_formed(table));
    let named = new.into_iter().filter(|now| !old.contains(now) && !now.range.is_empty()).map(Event::ImageEntryAdded);
    regresses.then_some(Event::Witnessed(Property::ImageNeverRegresses)).into_iter().chain(named).collect()
}

fn derive_routing_event(config: &Config, effect: &Effect<Rp>) -> Option<Event> {
    match effect {
        Effect::Multicast(_) if config.variant == Variant::S => Some(Event::Witnessed(Property::NoMulticast)),
        Effect::Send(_, Message::Request(request)) if request.hops >= config.hop_limit() => {
            Some(Event::Witnessed(Property::RoutesBounded))
        }
        _ => None,
    }
}

fn is_well_formed(table: &[Row]) -> bool {
    table.is_sorted_by(|left, right| left.high < right.high) && table.last().is_some_and(|last| last.high == Bound::Top)
}

/// A range of the initial version only shrinks.
fn widens_initial_range(old: &BTreeSet<Iam>, new: &[Iam]) -> bool {
    let is_initial = |entry: &&Iam| entry.version == RangeVersion::INITIAL;
    let mut reaches = BTreeMap::new();
    for Iam { address, range, .. } in old.iter().filter(is_initial) {
        let reach = reaches.entry(*address).or_insert(&range.high);
        *reach = (*reach).max(&range.high);
    }
    new.iter().filter(is_initial).any(|now| reaches.get(&now.address).is_some_and(|reach| now.range.high > **reach))
}

/// Whether some key has an older entry in `new` than in `old`. Both are one level, in order.
fn lowers_version(old: &[Iam], new: &[Iam]) -> bool {
    new.iter().any(|now| {
        let from = &old[old.partition_point(|entry| entry.range.high <= now.range.low)..];
        from.iter().take_while(|entry| entry.range.low < now.range.high).any(|entry| entry.version > now.version)
    })
}

/// Each node that `image` names, with the keys that it names it for. `levels` are those of `image`.
fn list_entries(image: &Image, levels: Vec<Vec<Iam>>) -> Vec<Iam> {
    if !levels.is_empty() {
        return levels.into_iter().flatten().collect();
    }
    let tables = image.tables();
    let rows = tables.iter().flat_map(|table| {
        let lows = [&Bound::Bottom].into_iter().chain(table.iter().map(|row| &row.high));
        table.iter().zip(lows)
    });
    rows.filter_map(|(row, low)| Some(Iam::new(row.address?, Range::new(low, &row.high)))).collect()
}
