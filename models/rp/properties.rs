//! Defines RP\*'s properties over its model.

use super::scenario::Setup;
use crate::family::{Formula, Invariants, ModelConfig, Predicate};
use rpstar_properties::rp::{File, messages};
use rpstar_properties::{Event, History, Property};
use rpstar_protocol::rp::{Config, Header, Iam, Level, Message, Rp, Store, Variant};
use rpstar_protocol::{Address, Bound, Operation, Outcome, Range};
use std::sync::Arc;

pub fn check_invariants(config: &Config, stores: &[&Store], invariants: &mut Invariants) {
    let file = File::new(stores.iter().copied());
    invariants.check_stores(Property::OneOwner, || file.has_one_owner_per_key());
    invariants.check_stores(Property::RecordsInRange, || file.has_records_in_range());
    if config.variant == Variant::S {
        invariants.check_stores(Property::IndexCovers, || file.index_covers());
    }
    invariants.check_stores(Property::StatusTruthful, || file.is_status_truthful(config));
    invariants.check_keys(Property::NoLostWrite, |history| file.find_lost_write(history));
}

pub fn create_history(stores: &[&Store]) -> History {
    let file = File::new(stores.iter().copied());
    let mut history = History::of_file(file.records());
    // The upper bound that a node was created with is not stored.
    for (address, node) in file.nodes() {
        history.record(&Event::NodeCreated(Iam::new(address, Range::new(&node.header.range.low, &Bound::Top))));
    }
    for entry in file.list_known_entries() {
        history.record(&Event::NodeCreated(entry));
    }
    history
}

fn test_file(test: impl Fn(&File) -> bool + Send + Sync + 'static) -> Predicate<Rp> {
    Predicate::on_stores(move |stores| test(&File::new(stores.iter().copied())))
}

/// Some hand-over passes `test`, which receives the headers of the new node and of its splitter.
fn test_hand_overs(test: fn(&Header, &Header) -> bool) -> Predicate<Rp> {
    test_file(move |file| file.outboxes().any(|(new, splitter)| test(new, splitter)))
}

pub fn define_property(setup: &Setup, model: &ModelConfig<Rp>, property: Property) -> Option<Formula<Rp>> {
    let can_split =
        setup.stores.iter().any(Store::is_free) && model.has_operation(|it| matches!(it, Operation::Write(_)));
    match property {
        Property::SplitsEnd | Property::NodesRegistered if !can_split && !setup.can_vacate() => return None,
        Property::ServersReclaimed if !setup.can_vacate() => return None,
        Property::CommandsTruthful if setup.removed_ids.is_empty() => return None,
        Property::PagesBounded if !setup.limits_messages() => return None,
        _ => {}
    }
    define_common_property(&model.config, property).or_else(|| match model.config.variant {
        Variant::N => None,
        Variant::C => define_image_property(model, property),
        Variant::S => define_image_property(model, property).or_else(|| define_index_property(&model.config, property)),
    })
}

fn define_common_property(config: &Config, property: Property) -> Option<Formula<Rp>> {
    let limits = config.limits;
    let test_bucket_split = || test_hand_overs(|new, _| new.level == Level::BUCKET);
    Some(Formula::State(match property {
        Property::WritesRunOnce => return Some(Formula::Witnessed),
        Property::SplitsEnd => {
            return Some(Formula::terminates(|expected| test_file(move |file| file.is_splitting(&limits) == expected)));
        }
        Property::ServersReclaimed => {
            return Some(Formula::EventuallyAlways(test_file(|file| file.find_unreclaimed_server().is_none())));
        }
        Property::CommandsTruthful => {
            let config = config.clone();
            test_file(move |file| file.find_misreported_removal(&config).or(file.find_wrong_refusal(&config)).is_none())
        }
        Property::PagesBounded => Predicate::no_message(move |it| messages::exceeds_limits(it, &limits)),
        Property::Merge => test_file(|file| file.list_merging_levels().any(|level| level == Level::BUCKET)),
        Property::ServerReused => {
            Predicate::on_stores(|stores: &[&Store]| stores.iter().any(|it| it.has_vacated() && it.node().is_some()))
        }
        Property::Split => test_bucket_split(),
        Property::RequestDuringSplit => test_bucket_split().and(Predicate::any_message(messages::is_single_key)),
        Property::ScanDuringSplit => test_bucket_split().and(Predicate::any_message(messages::is_scan)),
        Property::ConcurrentSplits => test_file(move |file| file.count_splitters(&limits) > 1),
        Property::SplitAborted => Predicate::any_message(messages::is_abort),
        Property::SecondWindow => Predicate::any_message(messages::is_later_pull),
        Property::TruncatedPage => Predicate::any_message(messages::is_truncated_page),
        Property::Eviction => test_file(|file| file.has_evicted()),
        Property::OutcomeUnknown => Predicate::any_message(|it| messages::has_write_outcome(it, &Outcome::Unknown)),
        Property::FileFull => Predicate::any_message(|it| messages::has_write_outcome(it, &Outcome::Full)),
        _ => return None,
    }))
}

fn define_image_property(model: &ModelConfig<Rp>, property: Property) -> Option<Formula<Rp>> {
    match property {
        Property::ImageNamesHolders | Property::ImageNeverRegresses => Some(Formula::Witnessed),
        Property::ImageConverges if model.repeats_last_request => {
            Some(Formula::EventuallyAlways(Predicate::no_message(messages::is_addressing_error)))
        }
        Property::Redirect => Some(Formula::State(Predicate::any_message(messages::is_redirect))),
        _ => None,
    }
}

fn define_index_property(config: &Config, property: Property) -> Option<Formula<Rp>> {
    Some(Formula::State(match property {
        Property::RoutesBounded => return Some(Formula::Witnessed),
        Property::NoMulticast if !config.multicast_ranges => return Some(Formula::Witnessed),
        Property::NodesRegistered => {
            return Some(Formula::terminates(|expected| test_file(move |file| file.is_registering() == expected)));
        }
        Property::IndexSplit => {
            test_hand_overs(|new, splitter| new.level == splitter.level && new.level > Level::BUCKET)
        }
        Property::NewRoot => test_hand_overs(|new, splitter| new.level > splitter.level),
        Property::IndexMerge => test_file(|file| file.list_merging_levels().any(|level| level > Level::BUCKET)),
        Property::Seek => Predicate::any_message(messages::is_seek),
        Property::SiblingHop => Predicate::any_message(messages::is_sibling_hop),
        Property::RequestToIndex => Predicate::any_message(messages::started_at_index),
        Property::RegistrationMoves => Predicate::AnyMessage(Arc::new(|sender, message: &Message| {
            message.registration().is_some_and(|it| Address::Server(it.node.address) != sender)
        })),
        _ => return None,
    }))
}
