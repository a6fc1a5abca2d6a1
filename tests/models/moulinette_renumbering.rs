//! Renumbering nonces, which makes endless rounds finite, changes no behaviour.

use crate::support::parse_scenario;
use rpstar_models::model::{Model, build_model};
use rpstar_models::moulinette;
use rpstar_protocol::Safeguards;
use rpstar_protocol::moulinette::Moulinette;
use stateright::Model as _;
use std::collections::HashSet;
use std::sync::Arc;

type State = <Model<Moulinette> as stateright::Model>::State;

fn compute_fingerprint(state: &State) -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(), state)
}

/// How many states there are, and those in which nothing is in flight, renumbered.
fn collect_idle_states(model: &Model<Moulinette>) -> (usize, HashSet<u64>) {
    let mut seen = HashSet::new();
    let mut idle = HashSet::new();
    let mut unvisited = model.init_states();
    while let Some(mut state) = unvisited.pop() {
        assert!(seen.len() < 1_000_000);
        unvisited.extend(model.next_states(&state).into_iter().filter(|next| seen.insert(compute_fingerprint(next))));
        if state.network.is_empty() {
            state
                .actors
                .iter_mut()
                .for_each(|it| moulinette::renumber_nonces(Arc::make_mut(&mut Arc::make_mut(it).state)));
            idle.insert(compute_fingerprint(&state));
        }
    }
    (seen.len(), idle)
}

#[test]
fn finite_rounds_come_to_the_same_idle_states_with_it_and_without() {
    let settings = [
        "leaders = [0]\nrounds = ['redundancy', 'dedup', 'balance']\nfaults = { drops = 1, timeouts = 1 }",
        "leaders = [1]\nrounds = ['balance', 'redundancy', 'redundancy']\nfaults = { duplicates = 1, crashes = 1 }",
    ];
    for settings in settings {
        let copies = "copies = { a = [1, 1, 1], b = [1, 0, 0], c = [1, 1, 0] }";
        let source = format!("protocol = 'moulinette'\nservers = 3\npauses = true\n{copies}\n{settings}");
        let setup = parse_scenario(&source).get_setup::<Moulinette>().unwrap().clone();
        let [plain, renumbered] = [None, Some(moulinette::renumber_nonces as fn(&mut _))].map(|renumber| {
            collect_idle_states(&Model { renumber, ..build_model::<Moulinette>(&setup, Safeguards::ALL, &[]) })
        });
        assert!(renumbered.0 != plain.0 && renumbered.1.len() > 20);
        assert!(renumbered.1 == plain.1, "{settings}");
    }
}
