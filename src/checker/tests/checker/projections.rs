//! A condition on parts of actors is evaluated less often, with the same results.

use crate::random::create_seeded_config;
use crate::test_actor::{TestActor, build_counters, create_search, get_outcome, on_values};
use proptest::prelude::*;
use rpstar_checker::faulty::{Faults, Faulty};
use rpstar_checker::{Claim, Condition, Outcome};
use stateright::actor::Id;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Selector = fn(&u32) -> Option<&u32>;
type Holds = Arc<dyn Fn(&[u32]) -> bool + Send + Sync>;

const LIMIT: u32 = 200;
const DIGITS: &[u32] = &[0, 1, 2, 3, 4, 5, 6];
const SELECTORS: [Selector; 4] = [
    |count| DIGITS.get(*count as usize % 5),
    |count| DIGITS.get(*count as usize / 30),
    |count| DIGITS.get(count.checked_sub(180)? as usize),
    |count| Some(count),
];

fn two_counters() -> Faulty<TestActor> {
    Faulty::new(build_counters(2, LIMIT), Faults::default(), ())
}

fn on_parts(selector: Selector, holds: Holds) -> Condition<Faulty<TestActor>> {
    Condition::on_parts(Id::vec_from(0..2), selector, move |view| holds(&Vec::from_iter(view.actors().copied())))
}

fn on_full_states(selector: Selector, holds: Holds) -> Condition<Faulty<TestActor>> {
    on_values(2, move |counts| holds(&Vec::from_iter(counts.iter().filter_map(selector).copied())))
}

proptest! {
    #![proptest_config(create_seeded_config(20))]

    #[test]
    fn parts_give_the_verdicts_and_paths_that_whole_actors_do(
        selectors in prop::array::uniform2(0..SELECTORS.len()),
        target_parts in prop::array::uniform2(prop::collection::vec(0..7u32, 1..=2)),
    ) {
        let [parts, wholes] = [on_parts, on_full_states].map(|condition| {
            let is = |number: usize, expected: bool| {
                let target_parts = target_parts[number].clone();
                condition(SELECTORS[selectors[number]], Arc::new(move |parts| (parts == target_parts) == expected))
            };
            let model = two_counters()
                .claim(Claim::always("never the first", is(0, false)))
                .claim(Claim::sometimes("both", is(0, true).and(is(1, true))))
                .claim(Claim::leads_to("the first leads to the second", is(0, true), is(1, true)))
                .claim(Claim::eventually_always("not the second", is(1, false)))
                .claim(Claim::always("keeps the search going", on_values(0, |_| true)));
            create_search(model).run()
        });
        prop_assert!(parts.is_complete());
        prop_assert_eq!(parts.verdicts(), wholes.verdicts());
        for verdict in wholes.verdicts() {
            let [one, other] = [&parts, &wholes].map(|it| it.discovery(verdict.name).map(|path| path.into_actions()));
            prop_assert!(one == other, "the paths of `{}` differ", verdict.name);
        }
    }
}

#[test]
fn a_late_violation_is_found_with_few_evaluations() {
    static EVALUATIONS: AtomicU64 = AtomicU64::new(0);
    let holds = |parts: &[u32]| {
        EVALUATIONS.fetch_add(1, Relaxed);
        parts != [6, 6]
    };
    let report =
        create_search(two_counters().claim(Claim::always("it", on_parts(SELECTORS[1], Arc::new(holds))))).run();
    assert_eq!(get_outcome(&report, "it"), Outcome::Violated);
    assert_eq!(report.discovery("it").unwrap().into_actions().len(), 360);
    assert!(EVALUATIONS.load(Relaxed) < report.unique_states() / 2, "{EVALUATIONS:?}");
}
