//! Defines the Moulinette's properties over its model.

use super::predicates::{test_leader_count, test_procedures, test_table};
use super::scenario::Setup;
use crate::family::{Formula, Invariants, Predicate};
use rpstar_properties::moulinette::{CopyHistory, Table, TermCount, messages};
use rpstar_properties::{History, Property};
use rpstar_protocol::Key;
use rpstar_protocol::moulinette::{Config, Leadership, Limits, Moulinette, Round, Store};

pub fn check_invariants(config: &Config, stores: &[&Store], invariants: &mut Invariants) {
    let table = Table::new(config, stores.iter().copied());
    invariants.check_keys(Property::EntrySurvives, |history| table.find_lost_entry(history.copy_history()));
    invariants.check_keys(Property::CopiesKept, |history| table.find_under_replicated_key(history.copy_history()));
    invariants.check_keys(Property::NoLostWrite, |history| table.find_lost_write(history.copy_history()));
    invariants.check_keys(Property::Durability, |history| table.find_key_without_copy(history.copy_history()));
    invariants
        .check_keys(Property::StatusTruthful, |history| table.find_key_contradicting_status(history.copy_history()));
    invariants.check_keys(Property::LossIsLoud, |history| table.find_silent_loss(history.copy_history()));
    invariants.check_keys(Property::DeletesAreFinal, |history| table.find_revived_key(history.copy_history()));
    invariants.check_history(Property::OneLeaderPerTerm, |history| history.copy_history().has_one_leader_per_term());
}

/// A key is ambiguous if fewer than R CLs hold its newest version, because a read may or may not return it.
pub fn create_history(config: &Config, stores: &[&Store]) -> (History, Vec<Key>) {
    let table = Table::new(config, stores.iter().copied());
    let records = table.keys().filter_map(|key| Some((key.clone(), table.get_confirmed_entry(key)?.value()?.clone())));
    let ambiguous_keys = table.keys().filter(|key| table.get_confirmed_entry(key).is_none()).cloned().collect();
    (History::of_table(records, CopyHistory::new(TermCount::Several)), ambiguous_keys)
}

pub fn define_property(setup: &Setup, config: &Config, property: Property) -> Option<Formula<Moulinette>> {
    Some(Formula::State(match property {
        Property::CopiesBounded => {
            let max_copies = setup.max_copies?;
            test_table(config, move |table| table.keys().all(|key| table.count_copies(key) <= max_copies))
        }
        Property::CommandsTruthful if setup.accepts_loss || setup.changes_membership() => {
            test_procedures(config, |it| {
                it.find_premature_removal().or(it.find_wrong_refusal()).is_none()
                    && it.is_recovery_truthful()
                    && it.is_status_accurate()
            })
        }
        Property::PagesBounded
            if config.limits.page != Limits::default().page
                && (!setup.scripts.is_empty() || setup.replaces_lost_stores) =>
        {
            let limit = config.limits.page;
            Predicate::no_message(move |message| messages::exceeds_limit(message, limit))
        }
        Property::TwoLeaders => test_leader_count(|count| count > 1),
        Property::Release => Predicate::any_message(messages::is_vouch),
        Property::SurplusCopy => test_table(config, |table| table.has_surplus()),
        Property::SecondPage => Predicate::any_message(messages::is_later_census),
        Property::NarrowedCensus => Predicate::any_message(messages::is_narrowed_census),
        Property::StubRead => Predicate::any_message(messages::reports_stub),
        Property::ReadWritesBack => {
            Predicate::<Moulinette>::AnyClient(|state| state.client()?.is_writing_back().then_some(&()))
        }
        _ => return define_liveness_property(setup, config, property),
    }))
}

fn define_liveness_property(setup: &Setup, config: &Config, property: Property) -> Option<Formula<Moulinette>> {
    let must_converge = |round| setup.must_converge && config.rounds.contains(&round);
    Some(match property {
        // A CL with no peers finishes a round in the step that starts it, so no state shows it as leader.
        Property::LeaderElected
            if setup.is_endless && config.leadership == Leadership::Elected && config.servers > 1 =>
        {
            Formula::terminates(|is_vacant| test_leader_count(move |count| (count == 0) == is_vacant))
        }
        Property::CopiesConverge if must_converge(Round::Redundancy) => {
            // The CLs cannot list an entry that was lost with all of its holders.
            let entries = setup.entries.iter().filter(|entry| entry.min_holder_count > 0 && !setup.may_purge(entry));
            let keys = Vec::from_iter(entries.map(|entry| entry.key.clone()));
            Formula::EventuallyAlways(test_table(config, move |table| {
                table.is_settled() && keys.iter().all(|key| table.count_copies(key) > 0)
            }))
        }
        Property::LoadsEven if must_converge(Round::Balance) => {
            Formula::EventuallyAlways(test_table(config, |table| table.is_balanced()))
        }
        Property::TableRests if setup.is_endless => {
            Formula::EventuallyAlways(Predicate::no_message(messages::moves_copies))
        }
        Property::ReplacementServes if setup.replaces_lost_stores => {
            Formula::terminates(|expected| test_table(config, move |table| table.is_catching_up() == expected))
        }
        Property::MembershipSettles if setup.changes_membership() => Formula::terminates(|is_changing| {
            let removed_ids = setup.removed_ids.clone();
            test_procedures(config, move |it| it.is_membership_settled(&removed_ids) != is_changing)
        }),
        Property::RecoveryEnds if setup.accepts_loss => {
            Formula::EventuallyAlways(test_procedures(config, |it| it.is_recovered()))
        }
        Property::TombstonesCollected if must_converge(Round::Collect) => {
            Formula::EventuallyAlways(test_table(config, |table| table.is_collected()))
        }
        _ => return None,
    })
}
