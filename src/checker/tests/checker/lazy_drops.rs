//! Omitting drops changes no verdict.

use crate::agreement::get_outcomes;
use crate::random::{create_seeded_config, generate_faults, generate_system};
use crate::reductions::{create_hinted_search, create_random_fairness, generate_fairness_levels};
use crate::test_actor::{Event, TestActor, build_actors, create_search, on_values};
use proptest::prelude::*;
use rpstar_checker::faulty::{Faults, Faulty, Network};
use rpstar_checker::{Claim, Outcome};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn random_systems_with_drops_have_the_same_verdicts_with_and_without() {
    let smaller_count = AtomicUsize::new(0);
    let network = prop::sample::select(vec![Network::Fifo, Network::Reordering]);
    let levels = prop::option::of(generate_fairness_levels());
    proptest!(create_seeded_config(300), |(system in generate_system(), faults in generate_faults(), network in network, drops in 1..3u8, levels in levels, observes_network: bool, is_finite: bool)| {
        let system = if is_finite { system.with_finite_exchanges() } else { system };
        let search = || {
            let search = create_hinted_search(&system, Faults { network, drops, ..faults }, [3, 3], observes_network);
            let search = search.max_states(10_000).only(|name| name != "no zero is ever sent");
            levels.into_iter().fold(search, |search, levels| search.fairness(create_random_fairness(levels)))
        };
        let plain = search().no_reduce().run();
        if plain.is_complete() {
            let reduced = search().run();
            prop_assert_eq!(get_outcomes(&plain), get_outcomes(&reduced));
            let is_smaller = reduced.reductions().lazy_drops && reduced.unique_states() < plain.unique_states();
            smaller_count.fetch_add(usize::from(is_smaller), Relaxed);
        }
    });
    assert!(smaller_count.load(Relaxed) > 20, "{smaller_count:?}");
}

/// Actor 0 sends message 0 to actor 1 once, and message 1 to itself for ever. That changes its state if `toggles`.
fn build_busy_model(toggles: bool, drops: u8) -> Faulty<TestActor> {
    let actors = build_actors(2, move |event, context| match event {
        Event::Start(_) if context.id == 0 => [(1, 0), (0, 1)].into_iter().for_each(|(to, it)| context.send(to, it)),
        Event::Message(0) => *context.state = 1,
        Event::Message(message) => {
            *context.state ^= u32::from(toggles);
            context.send(0, message);
        }
        _ => {}
    });
    let goal = Claim::eventually("received", on_values(2, |values| values[1] == 1));
    Faulty::new(actors, Faults { drops, ..Faults::default() }, ()).claim(goal)
}

#[test]
fn a_message_can_be_lost_in_a_network_that_is_never_idle() {
    for toggles in [false, true] {
        let [reliable, lossy] = [0, 1].map(|drops| create_search(build_busy_model(toggles, drops)).run());
        assert_eq!([get_outcomes(&reliable), get_outcomes(&lossy)], [[Outcome::Holds], [Outcome::Violated]]);
        assert_eq!(lossy.reductions().lazy_drops, !toggles);
    }
}

#[test]
fn a_message_can_overtake_a_lost_one_on_an_ordered_network() {
    let actors = build_actors(3, |event, context| match event {
        Event::Start(_) if context.id == 0 => {
            [(1, 0), (1, 1), (2, 0)].into_iter().for_each(|(to, it)| context.send(to, it))
        }
        Event::Message(message) if *context.state == 0 => *context.state = message + 1,
        _ => {}
    });
    let model = Faulty::new(actors, Faults { network: Network::Fifo, drops: 1, ..Faults::default() }, ());
    let report = create_search(model.claim(Claim::always("in order", on_values(3, |it| it[1..] != [2, 0])))).run();
    assert_eq!((get_outcomes(&report), report.reductions().lazy_drops), (vec![Outcome::Violated], true));
}
